#include "x86/self_reads.h"

#include "base/text.h"
#include "x86/operands.h"
#include "x86/pointer_tables.h"

#include <limits.h>

enum {
    REGISTER_COUNT = 16,
    SLOT_COUNT = 8,
    LEAD_IN = 4, /* instructions before an address is taken, where a length may be set */
    CALL_DEPTH = 2,
    CALLEE_FUEL = 48,
    WALK_FUEL = 3000,
    TABLE_FUEL = 64,
    VISITS = 2,
    LARGEST_CALLEE = 2048,
    SMALL_LEAF = 128, /* bytes */
};

enum value_kind { VALUE_UNKNOWN, VALUE_CONSTANT, VALUE_CODE, VALUE_LENGTH, VALUE_TABLE };

/* What a value has come past. A branch may never go that way, and a call may never return. */
enum doubt { DOUBT_NONE, DOUBT_BRANCH, DOUBT_CALL };

/* Code keeps the address that it started from, however far it has moved. So does a length. A place in a table of
 * pointers moves by constants only, so it stays in the first row. */
struct value {
    enum value_kind kind;
    uint64_t number;
    enum doubt doubt;
    bool has_moved;
    uint64_t row; /* 0, or the slot that the code came from, for which any later one of its table may stand */
};

struct slot {
    ZydisRegister base;
    int64_t offset;
    struct value value;
};

struct state {
    const struct instruction *at;
    struct value registers[REGISTER_COUNT];
    struct slot slots[SLOT_COUNT];
};

struct read {
    uint64_t address, length, row;
    bool is_by_call, is_doubtful;
    bool is_backward; /* it may start from the end of its range */
};

struct walk {
    struct code *code;
    VECTOR(struct code_range) pairs;
    VECTOR(struct read) reads;
    unsigned fuel;
};

static const ZydisRegister argument_registers[] = {ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
                                                   ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9};

static bool is_in_text(const struct code *code, uint64_t address) {
    return (address >= code->extent.start && address <= code->extent.end) || address == code->source.segments->address;
}

bool self_reads_is_landmark(const struct code *code, uint64_t address) {
    if (!is_in_text(code, address))
        return false;
    const struct piece *piece = module_piece_at(code, address);
    return !piece || piece->start == address || piece->end == address ||
           (code->source.labels && addresses_contain(code->source.labels, address));
}

uint64_t self_reads_slot_target(const struct code *code, uint64_t slot) {
    const struct code_range *table = &code->source.offset_table;
    uint64_t target = slot >= table->start && slot < table->end ? code->source.pointer_at(code->source.self, slot) : 0;
    return target && is_in_text(code, target) ? target : 0;
}

static struct value *register_value(struct state *state, ZydisRegister part) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? &state->registers[whole - ZYDIS_REGISTER_RAX]
                                                                      : NULL;
}

static bool is_followed(const struct value *value) {
    return value && value->kind >= VALUE_CODE;
}

static bool follows_any(const struct state *state) {
    bool any = false;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        any |= is_followed(&state->registers[i]);
    for (size_t i = 0; i < SLOT_COUNT; i++)
        any |= is_followed(&state->slots[i].value);
    return any;
}

/* With `makes`, a free one if there is none yet. */
static struct value *slot_value(struct state *state, const ZydisDecodedOperandMem *memory, bool makes) {
    if ((memory->base != ZYDIS_REGISTER_RSP && memory->base != ZYDIS_REGISTER_RBP) || memory->index)
        return NULL;
    struct slot *spare = NULL;
    for (struct slot *slot = state->slots; slot < state->slots + SLOT_COUNT; slot++) {
        if (slot->base == memory->base && slot->offset == memory->disp.value)
            return &slot->value;
        spare = is_followed(&slot->value) ? spare : slot;
    }
    if (!makes || !spare)
        return NULL;
    *spare = (struct slot){memory->base, memory->disp.value, {0}};
    return &spare->value;
}

static struct value constant_value(const struct code *code, uint64_t number) {
    bool is_code = code->source.is_position_dependent && self_reads_is_landmark(code, number);
    bool is_table = code->source.is_position_dependent && pointer_tables_start_at(code, number);
    return (struct value){is_code ? VALUE_CODE : is_table ? VALUE_TABLE : VALUE_CONSTANT, number, .doubt = DOUBT_NONE};
}

static struct value moved(struct value value) {
    value.has_moved = true;
    return value;
}

static struct value address_value(const struct code *code, struct state *state, const ZydisDecodedOperandMem *memory) {
    if (memory->base == ZYDIS_REGISTER_RIP) {
        uint64_t target = instruction_target(state->at);
        enum value_kind kind = pointer_tables_start_at(code, target) ? VALUE_TABLE : VALUE_UNKNOWN;
        return (struct value){is_in_text(code, target) ? VALUE_CODE : kind, target, .doubt = DOUBT_NONE};
    }
    const struct value *base = register_value(state, memory->base), *index = register_value(state, memory->index);
    struct value offset = constant_value(code, (uint64_t)memory->disp.value);
    if (base && base->kind == VALUE_CODE)
        return index ? moved(*base) : *base;
    if (index && index->kind == VALUE_CODE && memory->scale <= 1)
        return moved(*index);
    const struct value *table = index && index->kind == VALUE_TABLE ? index : base;
    if (table && table->kind == VALUE_TABLE)
        return (struct value){VALUE_TABLE, table->number + offset.number, .doubt = DOUBT_NONE};
    return is_followed(&offset) ? offset : base && is_followed(base) ? *base : (struct value){0};
}

static struct value loaded_value(const struct code *code, struct state *state, const ZydisDecodedOperand *operand) {
    bool is_direct = operand->mem.base == ZYDIS_REGISTER_RIP;
    struct value place = address_value(code, state, &operand->mem);
    uint64_t target = is_direct ? self_reads_slot_target(code, place.number) : 0;
    if (!target && place.kind == VALUE_TABLE && operand->size == sizeof(target) * CHAR_BIT)
        target = pointer_tables_entry(code, place.number);
    if (target)
        return (struct value){VALUE_CODE, target, .row = is_direct ? 0 : place.number};
    const struct value *kept = slot_value(state, &operand->mem, false);
    return kept ? *kept : (struct value){0};
}

static struct value operand_value(const struct code *code, struct state *state, const ZydisDecodedOperand *operand) {
    const struct value *value = NULL;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return constant_value(code, operand->imm.value.u);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        value = register_value(state, operand->reg.value);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        return loaded_value(code, state, operand);
    }
    return value ? *value : (struct value){0};
}

static void assign(struct state *state, const ZydisDecodedOperand *operand, struct value value) {
    struct value *place = NULL;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        place = register_value(state, operand->reg.value);
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        place = slot_value(state, &operand->mem, is_followed(&value));
    if (place)
        *place = value;
}

/* Returns the length between them. */
static struct value pair_up(struct walk *walk, struct value first, struct value second) {
    if (first.number == second.number)
        return (struct value){0};
    VECTOR_PUSH(&walk->pairs, {MIN(first.number, second.number), MAX(first.number, second.number)});
    return (struct value){VALUE_LENGTH, MIN(first.number, second.number), .doubt = DOUBT_NONE};
}

/* What the first operand becomes. An address that is rounded to a page is lost, as it is for the kernel. */
static struct value compute(struct walk *walk, struct state *state, const struct operands *operands) {
    const ZydisDecodedOperand *items = operands->items;
    struct value first = operand_value(walk->code, state, &items[0]), second = {0};
    if (operands->instruction.operand_count_visible > 1)
        second = operand_value(walk->code, state, &items[1]);
    bool are_code = first.kind == VALUE_CODE && second.kind == VALUE_CODE;
    switch (operands->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
        return second;
    case ZYDIS_MNEMONIC_LEA:
        first = address_value(walk->code, state, &items[1].mem);
        return register_value(state, items[1].mem.base) ? moved(first) : first;
    case ZYDIS_MNEMONIC_CMP:
        if (are_code)
            pair_up(walk, first, second);
        return first;
    case ZYDIS_MNEMONIC_SUB:
        if (second.kind == VALUE_CODE)
            return are_code ? pair_up(walk, first, second) : (struct value){0};
        return is_followed(&first) ? moved(first) : (struct value){0};
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        /* The large code model finds its table of offsets by adding a constant to the function's own address. */
        if (((first.kind == VALUE_CODE && second.kind == VALUE_CONSTANT) ||
             (first.kind == VALUE_CONSTANT && second.kind == VALUE_CODE)) &&
            !is_in_text(walk->code, first.number + second.number))
            return (struct value){0};
        if (first.kind == VALUE_TABLE && second.kind == VALUE_CONSTANT)
            first.number += second.number;
        first = second.kind == VALUE_CODE || !is_followed(&first) ? second : first;
        return is_followed(&first) ? moved(first) : (struct value){0};
    default:
        return (struct value){0};
    }
}

static void forget(struct state *state, struct value value) {
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        if (state->registers[i].number == value.number)
            state->registers[i].kind = VALUE_UNKNOWN;
    for (size_t i = 0; i < SLOT_COUNT; i++)
        if (state->slots[i].value.number == value.number)
            state->slots[i].value.kind = VALUE_UNKNOWN;
}

/* A callback is loaded through only on a path that it never takes. Such a path reads fields, and does not walk. */
static void note_access(struct walk *walk, struct state *state, const ZydisDecodedOperand *operand) {
    struct value address = address_value(walk->code, state, &operand->mem);
    int64_t offset = operand->mem.disp.value;
    bool walks = address.has_moved || (operand->size == CHAR_BIT && offset == 0);
    bool is_doubtful = address.doubt > (walks ? DOUBT_BRANCH : DOUBT_NONE);
    if (address.kind == VALUE_CODE)
        VECTOR_PUSH(&walk->reads,
                    {address.number, .row = address.row, .is_backward = offset < 0, .is_doubtful = is_doubtful});
}

/* Optimised code reuses a slot: as part of something wider, or through its address. */
static void spoil_slots(struct state *state, const ZydisDecodedOperand *operand) {
    bool is_taken = operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN;
    if (operand->mem.index || !(is_taken || (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)))
        return;
    uint64_t size = is_taken ? 1 : operand->size / CHAR_BIT;
    for (struct slot *slot = state->slots; slot < state->slots + SLOT_COUNT; slot++)
        if (slot->base == operand->mem.base && (uint64_t)(slot->offset - operand->mem.disp.value) < size)
            slot->value.kind = VALUE_UNKNOWN;
}

static void step(struct walk *walk, struct state *state, const struct operands *operands) {
    const ZydisDecodedOperand *items = operands->items, *end = items + operands->instruction.operand_count;
    ZydisInstructionCategory category = operands->instruction.meta.category;
    if (items == end || category == ZYDIS_CATEGORY_WIDENOP || category == ZYDIS_CATEGORY_PREFETCH)
        return;
    for (const ZydisDecodedOperand *item = items; item < end; item++)
        if (item->type == ZYDIS_OPERAND_TYPE_MEMORY && item->mem.type == ZYDIS_MEMOP_TYPE_MEM)
            note_access(walk, state, item);
    /* C++ tests the low bit of a pointer to a member, and loads through it only if it is no address. */
    ZydisMnemonic mnemonic = operands->instruction.mnemonic;
    if ((mnemonic == ZYDIS_MNEMONIC_TEST || mnemonic == ZYDIS_MNEMONIC_AND) &&
        items[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && (mnemonic == ZYDIS_MNEMONIC_TEST || items[1].imm.value.u == 1))
        forget(state, operand_value(walk->code, state, items));
    struct value result = compute(walk, state, operands);
    for (const ZydisDecodedOperand *item = items; item < end; item++)
        if (item->type == ZYDIS_OPERAND_TYPE_MEMORY)
            spoil_slots(state, item);
    for (const ZydisDecodedOperand *item = items; item < end; item++)
        if (item->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            assign(state, item, item == items ? result : (struct value){0});
    for (size_t i = 0; i < SLOT_COUNT; i++)
        if (is_followed(&state->slots[i].value) && operands_change(operands, state->slots[i].base))
            state->slots[i].value.kind = VALUE_UNKNOWN;
    /* Most addresses are callbacks, and are either stored or put in a vector to be. */
    bool is_stored = items->type == ZYDIS_OPERAND_TYPE_MEMORY && !slot_value(state, &items->mem, false);
    if (mnemonic == ZYDIS_MNEMONIC_MOVQ || (mnemonic == ZYDIS_MNEMONIC_MOV && is_stored)) {
        struct value stored = operand_value(walk->code, state, &items[1]);
        if (stored.kind == VALUE_TABLE || (stored.kind == VALUE_CODE && module_is_entry(walk->code, stored.number)))
            forget(state, stored);
    }
}

static bool has_any(const char *name, const char *const *parts) {
    for (; name && *parts; parts++)
        if (strcasestr(name, *parts))
            return true;
    return false;
}

static bool is_reader(const char *name) {
    static const char *const parts[] = {"memcpy", "mempcpy", "memmove",      "memcmp",      "bcmp",
                                        "bcopy",  "crc32",   "adler32",      "sha1",        "sha256",
                                        "sha512", "md5",     "DigestUpdate", "HMAC_Update", NULL};
    return has_any(name, parts) || (name && (string_equals(name, "write") || string_equals(name, "fwrite")));
}

/* These take a start and a length, and leave the bytes alone. */
static bool only_takes_range(const char *name) {
    static const char *const parts[] = {"protect", "madvise", "lock",   "map", "msync",
                                        "mincore", "print",   "profil", NULL};
    return has_any(name, parts);
}

static void follow(struct walk *walk, struct state start, int depth, uint8_t *visits);

static void follow_callee(struct walk *walk, uint64_t entry, struct state *caller, int depth) {
    struct piece *piece = module_piece_at(walk->code, entry);
    if (depth == CALL_DEPTH || !module_is_entry(walk->code, entry) || piece->end - piece->start > LARGEST_CALLEE)
        return;
    sweep_piece(walk->code, piece);
    struct state state = {.at = piece->instructions};
    for (size_t i = 0; i < COUNT_OF(argument_registers); i++)
        *register_value(&state, argument_registers[i]) = *register_value(caller, argument_registers[i]);
    unsigned kept = walk->fuel - MIN(walk->fuel, CALLEE_FUEL);
    walk->fuel -= kept;
    follow(walk, state, depth + 1, NULL);
    walk->fuel += kept;
}

static const char *callee_name(const struct code *code, const struct instruction *call) {
    uint64_t target = instruction_target(call), slot = 0;
    const struct piece *piece = module_piece_at(code, target);
    if (call->flags & IS_RIP_RELATIVE)
        slot = target;
    else if (piece)
        decode_stub(piece_bytes(piece, target), piece->limit - target, target, &slot);
    return code->source.name_of(code->source.self, slot ?: target);
}

static void note_call(struct walk *walk, struct state *state, int depth) {
    const struct instruction *call = state->at;
    bool is_direct = call->kind == INSTRUCTION_CALL || call->kind == INSTRUCTION_JUMP;
    size_t first_read = walk->reads.count;
    uint64_t length = 0;
    bool passes_code = false;
    /* A length follows its pointer, or the second of two. */
    for (size_t i = 0; i + 1 < COUNT_OF(argument_registers); i++) {
        const struct value *pointer = register_value(state, argument_registers[i]);
        const struct value *next = register_value(state, argument_registers[i + 1]);
        passes_code |= pointer->kind == VALUE_CODE || pointer->kind == VALUE_TABLE;
        if (pointer->kind != VALUE_CODE)
            continue;
        length = next->kind == VALUE_CONSTANT && next->number <= SELF_READ_LENGTH_LIMIT ? next->number : length;
        const char *name = is_direct || (call->flags & IS_RIP_RELATIVE) ? callee_name(walk->code, call) : NULL;
        bool has_length = next->kind == VALUE_LENGTH && next->number == pointer->number;
        if (has_length ? !only_takes_range(name) : i < 2 && pointer->doubt < DOUBT_CALL && is_reader(name))
            VECTOR_PUSH(&walk->reads, {pointer->number, .row = pointer->row, .is_by_call = true});
    }
    if (passes_code && is_direct && walk->reads.count == first_read)
        follow_callee(walk, instruction_target(call), state, depth);
    for (size_t i = first_read; i < walk->reads.count; i++)
        walk->reads.items[i].length = MAX(walk->reads.items[i].length, length);
}

/* gcc keeps a value in any register that it knows the callee to leave alone. */
static bool is_spared(struct code *code, const struct instruction *call, ZydisRegister wanted) {
    if (call->kind != INSTRUCTION_CALL || !module_is_entry(code, instruction_target(call)))
        return false;
    struct piece *callee = module_piece_at(code, instruction_target(call));
    if (callee->end - callee->start > SMALL_LEAF)
        return false;
    sweep_piece(code, callee);
    struct operands operands;
    for (const struct instruction *at = callee->instructions; at->length; at++)
        if (at->kind == INSTRUCTION_JUMP_INDIRECT ||
            (instruction_is_branch(at) && !piece_holds(callee, instruction_target(at))) ||
            !operands_decode(code, at->address, &operands) || operands_change(&operands, wanted))
            return false;
    return true;
}

/* Unoptimised code keeps each variable in a slot of its own, whatever the path. */
static void add_doubt(struct state *state, enum doubt doubt) {
    for (struct value *value = state->registers; value < state->registers + REGISTER_COUNT; value++)
        value->doubt = MAX(value->doubt, doubt);
    for (struct slot *slot = state->slots; slot < state->slots + SLOT_COUNT; slot++)
        slot->value.doubt = MAX(slot->value.doubt, slot->base == ZYDIS_REGISTER_RBP ? DOUBT_BRANCH : doubt);
}

/* A leaf that is known to spare a register is known to return too. */
static void pass_call(struct code *code, struct state *state, const struct operands *call) {
    const struct state before = *state;
    add_doubt(state, DOUBT_CALL);
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        if (!operands_change(call, ZYDIS_REGISTER_RAX + i))
            continue;
        bool is_kept = is_followed(&state->registers[i]) && is_spared(code, state->at, ZYDIS_REGISTER_RAX + i);
        state->registers[i] = is_kept ? before.registers[i] : (struct value){0};
    }
}

static bool is_due(const struct piece *piece, const struct instruction *at, uint8_t *visits) {
    return at->length && visits[at - piece->instructions]++ < VISITS;
}

/* Goes down each path through the piece where it starts, for as long as something is worth following. */
static void follow(struct walk *walk, struct state start, int depth, uint8_t *visits) {
    const struct piece *piece = module_piece_at(walk->code, start.at->address);
    uint8_t *own_visits = visits ? NULL : memory_alloc(piece->instruction_count + 1, 1);
    VECTOR(struct state) paths = {0};
    VECTOR_PUSH(&paths, start);
    for (int lead_in = depth ? 0 : LEAD_IN + 1; paths.count > 0;) {
        struct state state = paths.items[--paths.count];
        for (struct operands operands;
             walk->fuel && (lead_in-- > 0 || follows_any(&state)) && is_due(piece, state.at, visits ?: own_visits) &&
             operands_decode(walk->code, state.at->address, &operands);
             state.at++) {
            const struct instruction *at = state.at;
            bool stays = instruction_is_branch(at) && piece_holds(piece, instruction_target(at));
            walk->fuel--;
            if (at->kind == INSTRUCTION_BRANCH)
                add_doubt(&state, DOUBT_BRANCH);
            if (stays) {
                VECTOR_PUSH(&paths, state);
                paths.items[paths.count - 1].at = sweep_find(piece, instruction_target(at));
            } else if (instruction_is_call(at) || at->kind == INSTRUCTION_JUMP) {
                note_call(walk, &state, depth);
                pass_call(walk->code, &state, &operands);
            } else {
                step(walk, &state, &operands);
            }
            if (!instruction_runs_on(at))
                break;
        }
    }
    VECTOR_FREE(&paths);
    free(own_visits);
}

static void conclude(const struct walk *walk, const struct read *read) {
    struct code *code = walk->code;
    bool is_paired = false;
    VECTOR_EACH (pair, &walk->pairs) {
        if (pair->start == read->address || (pair->end == read->address && read->is_backward)) {
            VECTOR_PUSH(&code->read_ranges, *pair);
            is_paired = true;
        }
    }
    /* Assembly keeps tables among its code, and reads those. */
    const struct piece *piece = module_piece_at(code, read->address);
    if (!piece || piece->body->is_stray ||
        !(read->is_by_call || (!read->is_doubtful && module_is_entry(code, read->address))))
        return;
    address_vector starts = {0};
    if (!is_paired)
        VECTOR_PUSH(&starts, read->address);
    if (read->row)
        pointer_tables_rest(code, read->row, &starts);
    VECTOR_EACH (start, &starts)
        VECTOR_PUSH(&code->read_ranges, {*start, MAX(module_piece_at(code, *start)->end, *start + read->length)});
    VECTOR_FREE(&starts);
}

static void follow_sources(struct code *code, struct piece *piece, const uint64_t *sources, size_t count,
                           unsigned fuel) {
    struct walk walk = {.code = code};
    sweep_piece(code, piece);
    uint8_t *visits = memory_alloc(piece->instruction_count + 1, 1);
    for (size_t i = 0; i < count; i++) {
        const struct instruction *at = sweep_find(piece, sources[i]);
        if (visits[at - piece->instructions])
            continue;
        for (int back = 0; back < LEAD_IN && instruction_runs_on(at - 1) && !visits[at - 1 - piece->instructions];
             back++)
            at--;
        walk.fuel = fuel;
        follow(&walk, (struct state){.at = at}, 0, visits);
    }
    VECTOR_EACH (read, &walk.reads)
        conclude(&walk, read);
    free(visits);
    VECTOR_FREE(&walk.pairs);
    VECTOR_FREE(&walk.reads);
}

void self_reads_follow(struct code *code, struct piece *piece, const uint64_t *sources, size_t count) {
    follow_sources(code, piece, sources, count, WALK_FUEL);
}

void self_reads_follow_table(struct code *code, struct piece *piece, uint64_t source) {
    follow_sources(code, piece, &source, 1, TABLE_FUEL);
}
