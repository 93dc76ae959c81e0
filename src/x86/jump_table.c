/* Finds where a body's indirect jumps may land.
 *
 * Compilers hoist a table's address out of loops and spill it, so the targets do not rest on tracing a jump back to
 * its table. Instead every address that the body takes is tried as a table of offsets: from the table itself, as gcc,
 * clang and rustc write a switch, or from a label, as a computed goto in a library has it. Tables of whole addresses
 * need no search, since their entries are relocated (the source's labels) or are found as words in the data.
 * Tracing back only tells a switch from a tail call, and both from arithmetic that could land anywhere. */
#include "x86/operands.h"

#include <string.h>

enum { TRACE_DISTANCE = 24, TABLE_ENTRY_LIMIT = 1 << 16, LABEL_LIMIT = 1024, STRIDE_SHIFT_LIMIT = 12 };

struct search {
    struct code *code;
    struct body *body;
    address_vector taken; /* sorted: the addresses that the body takes */
    address_vector *targets;
    bool has_table, takes_own_address, takes_label;
};

static bool starts_instruction(const struct body *body, uint64_t address) {
    const struct instruction *instruction = sweep_find_in(body, address);
    return instruction && instruction->address == address && instruction->kind != INSTRUCTION_INVALID;
}

static bool read_offset(const struct code *code, uint64_t at, uint64_t base, uint64_t *target) {
    const uint8_t *bytes = module_bytes(code, at, sizeof(int32_t));
    if (bytes)
        *target = base + (uint64_t)(int64_t)decode_int32(bytes);
    return bytes;
}

static bool starts_own_table(const struct search *search, uint64_t at) {
    uint64_t target;
    return addresses_contain(&search->taken, at) && read_offset(search->code, at, at, &target) &&
           starts_instruction(search->body, target);
}

/* No table says how long it is. Reading too far only adds targets, so where the next table merely seems to start,
 * this one goes on for as long as it leads to instructions of the body. */
static void read_switch_table(struct search *search, uint64_t table) {
    const address_vector *tables = &search->code->tables;
    size_t index = addresses_lower_bound(tables, table);
    if (index == tables->count || tables->items[index] != table)
        return;
    uint64_t next_table = index + 1 < tables->count ? tables->items[index + 1] : UINT64_MAX;
    uint64_t target;
    for (uint64_t at = table; at < table + TABLE_ENTRY_LIMIT * sizeof(int32_t); at += sizeof(int32_t)) {
        if (!read_offset(search->code, at, table, &target) || !module_piece_at(search->code, target))
            return;
        if (at >= next_table && starts_own_table(search, at))
            return;
        if (starts_instruction(search->body, target) && target != table) {
            VECTOR_PUSH(search->targets, target);
            search->has_table = true;
        } else if (at >= next_table || sweep_find_in(search->body, target)) {
            return;
        }
    }
}

static void read_label_table(struct search *search, uint64_t table, uint64_t label) {
    uint64_t target;
    for (uint64_t at = table; at < table + TABLE_ENTRY_LIMIT * sizeof(int32_t); at += sizeof(int32_t)) {
        if (!read_offset(search->code, at, label, &target) || !starts_instruction(search->body, target))
            return;
        VECTOR_PUSH(search->targets, target);
        search->has_table |= target != label;
    }
}

static void read_label_tables(struct search *search) {
    size_t labels = 0;
    VECTOR_EACH (label, &search->taken) {
        if (!starts_instruction(search->body, *label))
            continue;
        search->takes_own_address = true;
        search->takes_label |= *label != search->body->pieces->start;
        if (++labels > LABEL_LIMIT) {
            search->body->is_opaque = true;
            return;
        }
        VECTOR_EACH (table, &search->taken)
            if (*table != *label && *table % sizeof(int32_t) == 0)
                read_label_table(search, *table, *label);
    }
}

/* The nearest instruction in the straight line before `user` that sets the register, through any copies. */
static const struct instruction *find_setter(const struct code *code, const struct instruction *user,
                                             ZydisRegister wanted, struct operands *operands) {
    for (const struct instruction *at = user - 1; user - at <= TRACE_DISTANCE && instruction_runs_on(at); at--) {
        if (!operands_decode(code, at->address, operands) || !operands_change(operands, wanted))
            continue;
        if (operands->instruction.mnemonic != ZYDIS_MNEMONIC_MOV || !operands_register(operands, 1))
            return at;
        wanted = operands_register(operands, 1);
    }
    return NULL;
}

static bool is_signed_load(const struct code *code, const struct instruction *user, ZydisRegister wanted) {
    struct operands operands;
    if (!wanted || !find_setter(code, user, wanted, &operands))
        return false;
    if (operands.instruction.mnemonic != ZYDIS_MNEMONIC_MOVSXD && operands.instruction.mnemonic != ZYDIS_MNEMONIC_CDQE)
        return false;
    const struct instruction *extension = find_setter(code, user, wanted, &operands);
    if (extension->flags & HAS_MEMORY)
        return true;
    const struct instruction *load = find_setter(code, extension, operands_register(&operands, 1), &operands);
    return load && (load->flags & HAS_MEMORY);
}

/* Whether an indexed operand reads a table of the body's own addresses. */
static bool reads_address_table(const struct search *search, const struct instruction *reader,
                                const ZydisDecodedOperand *operand) {
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.scale != sizeof(uint64_t))
        return false;
    if (search->body->is_go)
        return true;
    uint64_t table = (uint64_t)operand->mem.disp.value;
    if (operand->mem.base != ZYDIS_REGISTER_NONE) {
        struct operands operands;
        const struct instruction *setter = find_setter(search->code, reader, operand->mem.base, &operands);
        uint64_t base = setter ? operands_address_taken(search->code, setter) : 0;
        if (!base)
            return false;
        table += base;
    }
    uint64_t first;
    const uint8_t *bytes = module_bytes(search->code, table, sizeof(first));
    if (!bytes)
        return false;
    memcpy(&first, bytes, sizeof(first));
    return first != search->body->pieces->start && starts_instruction(search->body, first);
}

/* What the register is known to be a multiple of. */
static uint64_t find_stride(const struct code *code, const struct instruction *user, ZydisRegister wanted) {
    struct operands operands;
    const struct instruction *setter = wanted ? find_setter(code, user, wanted, &operands) : NULL;
    if (!setter || operands.items[0].size < 32)
        return 1;
    const ZydisDecodedOperand *source = &operands.items[1];
    if (operands.instruction.mnemonic == ZYDIS_MNEMONIC_SHL && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return source->imm.value.u < STRIDE_SHIFT_LIMIT ? (uint64_t)1 << source->imm.value.u : 1;
    if (!(setter->flags & IS_LEA) || source->mem.disp.value || source->mem.base != source->mem.index)
        return 1;
    uint64_t stride = (source->mem.scale + 1U) * find_stride(code, setter, source->mem.base);
    return stride < 1 << STRIDE_SHIFT_LIMIT ? stride : 1;
}

/* A label plus a multiple of the size of an unrolled block, as in glibc's memmove. */
static bool read_blocks(struct search *search, const struct instruction *sum, ZydisRegister base,
                        ZydisRegister offset) {
    struct operands operands;
    const struct instruction *setter = base ? find_setter(search->code, sum, base, &operands) : NULL;
    uint64_t label = setter ? operands_address_taken(search->code, setter) : 0;
    uint64_t stride = find_stride(search->code, sum, offset);
    if (stride == 1 || !starts_instruction(search->body, label))
        return false;
    const struct piece *piece = module_piece_at(search->code, label);
    for (uint64_t at = piece->start + (label - piece->start) % stride; at < piece->end; at += stride)
        VECTOR_PUSH(search->targets, at);
    return true;
}

static void classify_sum(struct search *search, struct instruction *jump, const struct instruction *sum,
                         const struct operands *operands) {
    bool is_lea = sum->flags & IS_LEA;
    ZydisRegister left = is_lea ? operands->items[1].mem.base : operands_register(operands, 0);
    ZydisRegister right = is_lea ? operands->items[1].mem.index : operands_register(operands, 1);
    bool is_plain_sum = !is_lea || (operands->items[1].mem.scale == 1 && !operands->items[1].mem.disp.value);
    if ((search->has_table && (is_signed_load(search->code, sum, left) || is_signed_load(search->code, sum, right))) ||
        (is_plain_sum && (read_blocks(search, sum, left, right) || read_blocks(search, sum, right, left))))
        jump->flags |= IS_SWITCH;
    else if (search->has_table || search->takes_own_address || module_frame_is_gone(search->code, jump->address) == 0)
        search->body->is_opaque = true;
}

static void classify(struct search *search, struct instruction *jump) {
    struct operands operands;
    if (!operands_decode(search->code, jump->address, &operands))
        return;
    ZydisRegister destination = operands_register(&operands, 0);
    const struct instruction *setter = destination ? find_setter(search->code, jump, destination, &operands) : jump;
    search->body->is_opaque |= !setter && search->takes_label && !search->has_table;
    if (!setter || (setter->flags & IS_RIP_RELATIVE))
        return;
    ZydisMnemonic mnemonic = operands.instruction.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_LEA)
        classify_sum(search, jump, setter, &operands);
    else if (setter == jump || mnemonic == ZYDIS_MNEMONIC_MOV)
        jump->flags |= reads_address_table(search, setter, &operands.items[setter == jump ? 0 : 1]) ? IS_SWITCH : 0;
}

static bool is_computed_jump(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_JUMP_INDIRECT && !(instruction->flags & IS_RIP_RELATIVE);
}

/* Position-dependent code may also name a table or a label as a displacement, or as the operand of an addition. */
static uint64_t address_named(const struct code *code, const struct instruction *instruction) {
    uint64_t address = operands_address_taken(code, instruction);
    if (address || !code->source.is_position_dependent || instruction->kind != INSTRUCTION_PLAIN ||
        instruction->length <= sizeof(int32_t) || (instruction->flags & IS_RIP_RELATIVE))
        return address;
    address = operands_constant(code, instruction);
    return module_bytes(code, address, 1) ? address : 0;
}

void jump_table_targets(struct code *code, struct body *body, address_vector *targets) {
    struct search search = {.code = code, .body = body, .targets = targets};
    BODY_EACH (instruction, body) {
        uint64_t address = address_named(code, instruction);
        if (address)
            VECTOR_PUSH(&search.taken, address);
    }
    addresses_sort(&search.taken);
    VECTOR_EACH (table, &search.taken)
        read_switch_table(&search, *table);
    if (!body->is_stray)
        read_label_tables(&search);
    BODY_EACH (instruction, body)
        if (is_computed_jump(instruction))
            classify(&search, instruction);
    VECTOR_FREE(&search.taken);
}
