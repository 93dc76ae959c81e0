#include "x86/pointer_tables.h"

#include <emmintrin.h>

enum {
    WORD = 8,
    ROW_LIMIT = 64, /* bytes between one pointer of a table and the next */
    TABLE_LIMIT = 16 << 10,
    VECTOR_BYTES = 16,
    SEARCHES_BEFORE_SORTING = 32,
    OPCODE_LEA = 0x8d,
};

struct user_scan {
    struct code *code;
    uint64_t start, size; /* of the data that has pointers */
    uint8_t *is_near;     /* for each ROW_LIMIT bytes of it */
};

static void note_pointer(struct code *code, struct code_pointer pointer) {
    const struct code_range *offsets = &code->source.offset_table;
    if (pointer.target >= code->extent.start && pointer.target < code->extent.end &&
        (pointer.slot < offsets->start || pointer.slot >= offsets->end))
        VECTOR_PUSH(&code->pointer_tables.pointers, pointer);
}

static void find_pointers(struct code *code) {
    const struct code_source *source = &code->source;
    if (!source->is_position_dependent) {
        size_t count;
        const struct code_pointer *relocations = source->relocations(source->self, &count);
        for (size_t i = 0; i < count; i++)
            note_pointer(code, relocations[i]);
        return;
    }
    for (const struct code_segment *data = source->segments; data < source->segments + source->segment_count; data++) {
        for (uint64_t at = -data->address % WORD; !data->executable && at + WORD <= data->size; at += WORD) {
            uint64_t word;
            memcpy(&word, data->bytes + at, WORD);
            note_pointer(code, (struct code_pointer){data->address + at, word});
        }
    }
}

/* A bit for each of 16 bytes that may start an operand: after a RIP-relative ModRM byte, or in position-dependent code
 * one whose upper half suits the data. Reads from the byte before to the third after. */
static unsigned operand_mask(const struct user_scan *scan, const uint8_t *bytes) {
    __m128i before = _mm_and_si128(_mm_loadu_si128((const __m128i *)(bytes - 1)), _mm_set1_epi8((char)0xc7));
    __m128i found = _mm_cmpeq_epi8(before, _mm_set1_epi8(0x05));
    if (!scan->code->source.is_position_dependent)
        return (unsigned)_mm_movemask_epi8(found);
    __m128i low = _mm_set1_epi16((short)(scan->start >> 16));
    __m128i span = _mm_set1_epi16((short)((scan->size >> 16) + 1));
    unsigned mask = (unsigned)_mm_movemask_epi8(found);
    for (int odd = 0; odd < 2; odd++) {
        __m128i above = _mm_sub_epi16(_mm_loadu_si128((const __m128i *)(bytes + 2 + odd)), low);
        __m128i suits = _mm_cmpeq_epi16(_mm_subs_epu16(above, span), _mm_setzero_si128());
        mask |= (unsigned)_mm_movemask_epi8(suits) & (0x5555U << odd);
    }
    return mask;
}

static void note_user(struct user_scan *scan, struct pointer_user user) {
    uint64_t offset = user.address - scan->start;
    if (offset < scan->size && scan->is_near[offset / ROW_LIMIT])
        VECTOR_PUSH(&scan->code->pointer_tables.users, user);
}

static void scan_segment(struct user_scan *scan, const struct code_segment *text) {
    for (uint64_t from = 2; from + VECTOR_BYTES + sizeof(int32_t) <= text->size; from += VECTOR_BYTES) {
        for (unsigned mask = operand_mask(scan, text->bytes + from); mask; mask &= mask - 1) {
            uint64_t at = from + (unsigned)__builtin_ctz(mask), source = text->address + at;
            const uint8_t *bytes = text->bytes + at;
            uint64_t operand = (uint64_t)(int64_t)decode_int32(bytes);
            if ((bytes[-1] & 0xc7) == 0x05)
                note_user(scan, (struct pointer_user){source + sizeof(int32_t) + operand, source,
                                                      .is_load = bytes[-2] != OPCODE_LEA});
            if (scan->code->source.is_position_dependent)
                note_user(scan, (struct pointer_user){operand, .source = source});
        }
    }
}

static void find_users(struct code *code) {
    struct pointer_tables *tables = &code->pointer_tables;
    uint64_t start = tables->pointers.items[0].slot - MIN(tables->pointers.items[0].slot, ROW_LIMIT);
    uint64_t size = tables->pointers.items[tables->pointers.count - 1].slot + WORD - start;
    struct user_scan scan = {code, start, size, memory_alloc(size / ROW_LIMIT + 1, 1)};
    VECTOR_EACH (pointer, &tables->pointers) {
        size_t row = (pointer->slot - start) / ROW_LIMIT;
        scan.is_near[row] = scan.is_near[row - (row > 0)] = true;
    }
    for (size_t i = 0; i < code->source.segment_count; i++)
        if (code->source.segments[i].executable)
            scan_segment(&scan, &code->source.segments[i]);
    VECTOR_SORT_BY_ADDRESS(&tables->users);
    free(scan.is_near);
}

/* Those that load the slot itself, and those that take an address in the first row of its table. */
static void add_users_of(struct code *code, uint64_t slot, address_vector *users) {
    struct pointer_tables *tables = &code->pointer_tables;
    if (!tables->has_users)
        find_users(code);
    tables->has_users = true;
    uint64_t nearest = 0;
    for (size_t i = VECTOR_LOWER_BOUND(&tables->users, slot + 1); i-- > 0;) {
        struct pointer_user *user = &tables->users.items[i];
        if (user->address + TABLE_LIMIT < slot || user->address + ROW_LIMIT <= nearest)
            break;
        if (user->is_load && user->address != slot)
            continue;
        nearest = nearest || user->is_load ? nearest : user->address;
        if (!user->is_given)
            VECTOR_PUSH(users, user->source);
        user->is_given = true;
    }
}

void pointer_tables_users(struct code *code, const struct piece *piece, address_vector *users) {
    struct pointer_tables *tables = &code->pointer_tables;
    if (tables->searches++ == 0)
        find_pointers(code);
    if (tables->searches <= SEARCHES_BEFORE_SORTING) {
        VECTOR_EACH (pointer, &tables->pointers)
            if (pointer->target == piece->start)
                add_users_of(code, pointer->slot, users);
        return;
    }
    if (tables->by_target.count == 0) {
        VECTOR_EACH (pointer, &tables->pointers)
            VECTOR_PUSH(&tables->by_target, {pointer->target, pointer->slot});
        VECTOR_SORT_BY_ADDRESS(&tables->by_target);
    }
    for (size_t i = VECTOR_LOWER_BOUND(&tables->by_target, piece->start);
         i < tables->by_target.count && tables->by_target.items[i].target == piece->start; i++)
        add_users_of(code, tables->by_target.items[i].slot, users);
}

bool pointer_tables_start_at(const struct code *code, uint64_t address) {
    size_t i = VECTOR_LOWER_BOUND(&code->pointer_tables.users, address);
    return i < code->pointer_tables.users.count && code->pointer_tables.users.items[i].address == address;
}

uint64_t pointer_tables_entry(const struct code *code, uint64_t slot) {
    const struct pointer_tables *tables = &code->pointer_tables;
    size_t i = VECTOR_LOWER_BOUND(&tables->pointers, slot);
    uint64_t target =
        i < tables->pointers.count && tables->pointers.items[i].slot == slot ? tables->pointers.items[i].target : 0;
    return target && module_is_entry(code, target) ? target : 0;
}

static bool is_taken_within(const struct pointer_tables *tables, uint64_t after, uint64_t last) {
    for (size_t i = VECTOR_LOWER_BOUND(&tables->users, after + 1);
         i < tables->users.count && tables->users.items[i].address <= last; i++)
        if (!tables->users.items[i].is_load)
            return true;
    return false;
}

void pointer_tables_rest(const struct code *code, uint64_t slot, address_vector *entries) {
    const struct pointer_tables *tables = &code->pointer_tables;
    const struct code_pointer *first = tables->pointers.items + VECTOR_LOWER_BOUND(&tables->pointers, slot);
    const struct code_pointer *end = tables->pointers.items + tables->pointers.count;
    for (const struct code_pointer *at = first + 1; at < end && at->slot - at[-1].slot <= ROW_LIMIT; at++) {
        /* The other fields of the first row are named too, as bases for the same index. */
        if (is_taken_within(tables, at == first + 1 ? at->slot - 1 : at[-1].slot, at->slot))
            break;
        bool is_in_step = (at->slot - first->slot) % (first[1].slot - first->slot) == 0;
        if (!is_in_step && pointer_tables_start_at(code, at->slot))
            break; /* a variable of its own */
        if (module_is_entry(code, at->target))
            VECTOR_PUSH(entries, at->target);
    }
}
