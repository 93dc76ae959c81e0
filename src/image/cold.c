/* Joins the parts that a compiler moved out of a function to that function.
 *
 * With symbols, `f.cold` belongs to `f`. Without, a cold part is an unwind entry like any other, but compilers write it
 * straight after its parent's, while its code lies elsewhere. If it starts with a frame on the stack, that settles it.
 * If not, it may be a function that the other calls last, so one pass over the code looks for every 32-bit
 * displacement that leads to it: a cold part is jumped to by its parent, and referred to by nothing else. */
#include "image/pieces.h"

#include "base/map.h"
#include "base/text.h"

#include <emmintrin.h>

struct doubt {
    uint64_t address;
    struct piece *piece;
    struct piece *parent; /* NULL until one is seen to jump here */
    bool is_function;
};

struct joiner {
    struct image *image;
    piece_vector *pieces;
    struct map by_name;          /* to piece_list; made when first needed */
    struct arena arena;          /* of those lists */
    VECTOR(struct doubt) doubts; /* by address */
};

struct piece_list {
    struct piece *piece;
    struct piece_list *next;
};

static struct piece *piece_at(const struct joiner *joiner, uint64_t address) {
    const struct piece *piece = VECTOR_FIND(joiner->pieces, address);
    return piece && range_holds(piece->range, address) ? &joiner->pieces->items[piece - joiner->pieces->items] : NULL;
}

static struct piece *written_before(const struct joiner *joiner, const struct piece *piece) {
    struct piece *previous = piece->frame ? piece_at(joiner, piece->frame->previous) : NULL;
    return previous == piece ? NULL : previous;
}

/* Where `.cold` or `.cold.N` ends the name, or the `.__part.N` or `.eh` of clang's basic block sections; or NULL. */
static const char *cold_suffix(const char *name) {
    static const char *const suffixes[] = {".cold", ".__part", ".eh"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *suffix = strstr(name + 1, suffixes[i]);
        const char *rest = suffix ? suffix + strlen(suffixes[i]) : NULL;
        if (rest && (!rest[0] || (rest[0] == '.' && !rest[1 + strspn(rest + 1, "0123456789")])))
            return suffix;
    }
    return NULL;
}

static void index_names(struct joiner *joiner) {
    VECTOR_EACH (piece, joiner->pieces) {
        for (size_t i = 0; i < piece->name_count; i++) {
            struct map_entry *entry =
                map_insert(&joiner->by_name, piece->names[i].symbol, strlen(piece->names[i].symbol));
            struct piece_list link = {piece, entry->value};
            entry->value = arena_copy(&joiner->arena, &link, sizeof(link));
        }
    }
}

static struct piece *parent_by_name(struct joiner *joiner, const struct piece *part, const char *name, size_t length) {
    struct piece *previous = written_before(joiner, part);
    for (size_t i = 0; previous && i < previous->name_count; i++)
        if (strncmp(previous->names[i].symbol, name, length) == 0 && !previous->names[i].symbol[length])
            return previous;
    if (joiner->by_name.entries.count == 0)
        index_names(joiner);
    const struct piece_list *namesakes = map_get(&joiner->by_name, name, length);
    struct piece *found = namesakes && !namesakes->next ? namesakes->piece : NULL;
    for (; namesakes; namesakes = namesakes->next)
        if (namesakes->piece->source == part->source || (!found && namesakes->piece->source == 0))
            found = namesakes->piece;
    return found;
}

enum reference { REFERENCE_NONE, REFERENCE_JUMP, REFERENCE_AS_FUNCTION };

/* What the two bytes before a displacement would make of it. */
static enum reference reference_before(const uint8_t *displacement) {
    uint8_t first = displacement[-2], second = displacement[-1];
    if (second == 0xe9 || (first == 0x0f && (second & 0xf0) == 0x80))
        return REFERENCE_JUMP;
    bool takes_address = first == 0x8d && (second & 0xc7) == 0x05;
    return second == 0xe8 || takes_address ? REFERENCE_AS_FUNCTION : REFERENCE_NONE;
}

static uint64_t displacement_target(const uint8_t *displacement, uint64_t address) {
    int32_t distance;
    memcpy(&distance, displacement, sizeof(distance));
    return address + sizeof(distance) + (uint64_t)(int64_t)distance;
}

static bool jumps_into(const struct image *image, const struct piece *from, const struct piece *to,
                       bool conditionally) {
    size_t size = from->range.end - from->range.start;
    const uint8_t *code = image_bytes(image, from->range.start - 1, size + 1);
    for (size_t i = 2; code && i + 3 <= size; i++)
        if (range_holds(to->range, displacement_target(code + i, from->range.start - 1 + i)) &&
            reference_before(code + i) == REFERENCE_JUMP && (!conditionally || code[i - 1] != 0xe9))
            return true;
    return false;
}

/* A jump table's entries are addresses, or else distances from the table. It ends at the first that leads elsewhere. */
static bool table_leads_into(const struct image *image, uint64_t table, bool is_absolute, const struct piece *from,
                             const struct piece *to) {
    for (struct cursor entries = elf_loaded(&image->file, table); cursor_left(&entries);) {
        uint64_t target =
            is_absolute ? cursor_unsigned(&entries, 8) : table + (uint64_t)(int32_t)cursor_unsigned(&entries, 4);
        if (!range_holds(from->range, target) && target != from->range.end)
            return range_holds(to->range, target);
    }
    return false;
}

static bool switches_into(const struct image *image, const struct piece *from, const struct piece *to) {
    size_t size = from->range.end - from->range.start;
    const uint8_t *code = image_bytes(image, from->range.start, size);
    for (size_t i = 3; code && i + 4 <= size; i++) {
        bool is_lea = code[i - 2] == 0x8d && (code[i - 1] & 0xc7) == 0x05;
        bool is_indexed_jump = code[i - 3] == 0xff && code[i - 2] == 0x24 && (code[i - 1] & 0xc7) == 0xc5;
        uint64_t table = displacement_target(code + i, is_lea ? from->range.start + i : (uint64_t)-4);
        if ((is_lea || is_indexed_jump) && table_leads_into(image, table, is_indexed_jump, from, to))
            return true;
    }
    return false;
}

static bool starts_with_frame(const struct joiner *joiner, const struct piece *piece) {
    struct abi_unwind_rule rule = image_unwind_rule_at(joiner->image, piece->range.start);
    return (rule.kind == ABI_UNWIND_REGISTER || rule.kind == ABI_UNWIND_INDIRECT) && !unwind_rule_is_entry(rule);
}

static void consider_named(struct joiner *joiner, struct piece *piece) {
    const char *name = piece->names[0].symbol;
    const char *suffix = joiner->image->facts.is_go || !strchr(name, '.') ? NULL : cold_suffix(name);
    struct piece *parent = suffix ? parent_by_name(joiner, piece, name, (size_t)(suffix - name)) : NULL;
    if (!parent)
        return;
    /* LLVM also gives the name `f.cold.1` to code that it outlines into a real function. */
    if (!string_starts_with(suffix, ".cold.") || starts_with_frame(joiner, piece))
        piece->parent = parent;
    else
        VECTOR_PUSH(&joiner->doubts, {piece->range.start, piece, parent, false});
}

/* Functions are aligned; cold parts are packed, and most linkers gather them before the rest. */
static bool lies_among_cold(const struct joiner *joiner, const struct piece *piece, const struct piece *parent) {
    return piece < parent && (piece->range.start % 16 || (piece > joiner->pieces->items && piece[-1].parent));
}

static void consider_anonymous(struct joiner *joiner, struct piece *piece) {
    struct piece *previous = written_before(joiner, piece);
    if (starts_with_frame(joiner, piece)) {
        /* One that only a jump table leads to has no jump to show. */
        if (previous && (lies_among_cold(joiner, piece, previous) || jumps_into(joiner->image, previous, piece, false)))
            piece->parent = previous;
        else
            VECTOR_PUSH(&joiner->doubts, {piece->range.start, piece, NULL, false});
    } else if (previous && previous + 1 != piece &&
               (jumps_into(joiner->image, previous, piece, piece > previous) ||
                (piece < previous && switches_into(joiner->image, previous, piece)))) {
        VECTOR_PUSH(&joiner->doubts, {piece->range.start, piece, previous, false});
    }
}

static struct doubt *doubt_at(const struct joiner *joiner, uint64_t address) {
    const struct doubt *doubt = VECTOR_FIND(&joiner->doubts, address);
    return doubt && doubt->address == address ? &joiner->doubts.items[doubt - joiner->doubts.items] : NULL;
}

static void note_reference(struct joiner *joiner, uint64_t address, uint64_t target, enum reference reference) {
    struct doubt *doubt = doubt_at(joiner, target);
    struct piece *from = doubt ? piece_at(joiner, address) : NULL;
    if (!doubt || (from == doubt->piece && reference == REFERENCE_JUMP))
        return;
    if (reference == REFERENCE_JUMP && from && (!doubt->parent || doubt->parent == from))
        doubt->parent = from;
    else
        doubt->is_function = true;
}

/* A bit for each of 16 bytes that `reference_before` may accept. */
static unsigned displacement_mask(const uint8_t *bytes) {
    uint8_t __attribute__((vector_size(sizeof(__m128i)))) first, second;
    memcpy(&first, bytes - 2, sizeof(first));
    memcpy(&second, bytes - 1, sizeof(second));
    return (unsigned)_mm_movemask_epi8((__m128i)(((second & 0xfe) == 0xe8) |
                                                 ((first == 0x0f) & ((second & 0xf0) == 0x80)) |
                                                 ((first == 0x8d) & ((second & 0xc7) == 0x05))));
}

static void scan_references(struct joiner *joiner, const struct image_segment *segment) {
    uint64_t lowest = joiner->doubts.items[0].address;
    uint64_t span = joiner->doubts.items[joiner->doubts.count - 1].address - lowest;
    for (size_t block = 2; block + 4 <= segment->file_size; block += sizeof(__m128i)) {
        size_t left = segment->file_size - 3 - block;
        unsigned mask = left >= sizeof(__m128i) ? displacement_mask(segment->bytes + block) : (1U << left) - 1;
        for (; mask; mask &= mask - 1) {
            size_t i = block + (unsigned)__builtin_ctz(mask);
            uint64_t target = displacement_target(segment->bytes + i, segment->address + i);
            enum reference reference = target - lowest <= span ? reference_before(segment->bytes + i) : REFERENCE_NONE;
            if (reference != REFERENCE_NONE)
                note_reference(joiner, segment->address + i, target, reference);
        }
    }
}

static void settle_doubts(struct joiner *joiner) {
    const struct image_facts *facts = &joiner->image->facts;
    for (size_t i = 0; i < facts->segment_count; i++)
        if (facts->segments[i].executable)
            scan_references(joiner, &facts->segments[i]);
    VECTOR_EACH (relocation, image_relocations(joiner->image)) {
        struct doubt *doubt = doubt_at(joiner, relocation->target);
        if (doubt)
            doubt->is_function = true;
    }
    VECTOR_EACH (piece, joiner->pieces) {
        struct doubt *doubt = piece->parent ? doubt_at(joiner, piece->parent->range.start) : NULL;
        if (doubt) /* it has a cold part of its own */
            doubt->is_function = true;
    }
    VECTOR_EACH (doubt, &joiner->doubts)
        if (!doubt->is_function)
            doubt->piece->parent = doubt->parent;
}

/* The function at the end of a chain of parts; NULL for a function, or for a chain that damage made circular. */
static struct piece *owner_of(const struct piece *piece) {
    enum { CHAIN_LIMIT = 8 };
    struct piece *owner = piece->parent;
    for (int i = 0; owner && owner->parent && i < CHAIN_LIMIT; i++)
        owner = owner->parent;
    return owner && !owner->parent ? owner : NULL;
}

void pieces_join_cold(struct image *image, piece_vector *pieces) {
    struct joiner joiner = {.image = image, .pieces = pieces};
    VECTOR_EACH (piece, pieces) {
        if (piece->name_count)
            consider_named(&joiner, piece);
        else
            consider_anonymous(&joiner, piece);
    }
    if (joiner.doubts.count)
        settle_doubts(&joiner);
    VECTOR_EACH (piece, pieces)
        piece->parent = owner_of(piece);
    VECTOR_FREE(&joiner.doubts);
    map_free(&joiner.by_name);
    arena_free(&joiner.arena);
}
