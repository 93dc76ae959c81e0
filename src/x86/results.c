/* Tells whether any caller reads a function's result. An optimiser that sees all the callers need not compute one that
 * none reads. A doubt resolves to "read". */
#include "x86/operands.h"

enum { VISIT_LIMIT = 256 };

static void note_way_in(struct code *code, uint64_t end, int64_t distance, enum reference_kind kind) {
    uint64_t target = end + (uint64_t)distance;
    if (module_is_entry(code, target))
        VECTOR_PUSH_IN(&code->arena, &code->ways_to_entries, {target, end - 1, kind});
}

static void list_ways_to_entries(struct code *code) {
    VECTOR_EACH (piece, &code->pieces) {
        for (uint64_t at = piece->start; at + 2 <= piece->end; at++) {
            const uint8_t *bytes = piece_bytes(piece, at);
            uint64_t left = piece->end - at;
            if (bytes[0] == 0xeb)
                note_way_in(code, at + 2, (int8_t)bytes[1], REFERENCE_BRANCH);
            else if (left >= 5 && (bytes[0] & 0xfe) == 0xe8)
                note_way_in(code, at + 5, decode_int32(bytes + 1),
                            bytes[0] == 0xe8 ? REFERENCE_CALL : REFERENCE_BRANCH);
            else if (left >= 6 && bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80)
                note_way_in(code, at + 6, decode_int32(bytes + 2), REFERENCE_BRANCH);
            else if (left >= 6 && bytes[0] == 0x8d && (bytes[1] & 0xc7) == 0x05)
                note_way_in(code, at + 6, decode_int32(bytes + 2), REFERENCE_ADDRESS);
        }
    }
    VECTOR_SORT_BY_ADDRESS(&code->ways_to_entries);
    code->has_ways_to_entries = true;
}

static bool is_part_of(ZydisRegister part, ZydisRegister whole) {
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part) == whole;
}

static bool reads(const struct operands *operands, ZydisRegister wanted) {
    ZydisMnemonic mnemonic = operands->instruction.mnemonic;
    bool clears = (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_XORPS) &&
                  operands_register(operands, 0) == operands_register(operands, 1);
    for (size_t i = 0; i < operands->instruction.operand_count && !clears && mnemonic != ZYDIS_MNEMONIC_NOP; i++) {
        const ZydisDecodedOperand *operand = &operands->items[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY
                ? is_part_of(operand->mem.base, wanted) || is_part_of(operand->mem.index, wanted)
                : operands_register(operands, i) == wanted && operand->actions != ZYDIS_OPERAND_ACTION_WRITE)
            return true;
    }
    return false;
}

struct search {
    struct code *code;
    ZydisRegister wanted;
    address_vector *heirs;
    uint64_t visited[VISIT_LIMIT];
    size_t count;
};

static bool is_read_from(struct search *search, uint64_t address) {
    for (;;) {
        for (size_t i = 0; i < search->count; i++)
            if (search->visited[i] == address)
                return false;
        struct operands operands;
        if (search->count == VISIT_LIMIT || !operands_decode(search->code, address, &operands) ||
            reads(&operands, search->wanted))
            return true;
        search->visited[search->count++] = address;
        const struct piece *piece = module_piece_at(search->code, address);
        struct instruction instruction =
            decode_instruction(piece_bytes(piece, address), piece->limit - address, address);
        const struct piece *to = instruction_is_branch(&instruction)
                                     ? module_piece_at(search->code, instruction_target(&instruction))
                                     : NULL;
        bool stays = to && to->body == piece->body;
        if (instruction_is_call(&instruction) || (instruction.kind == INSTRUCTION_JUMP && !stays))
            return search->wanted != ZYDIS_REGISTER_RAX; /* a float may be the next argument */
        if (instruction.kind == INSTRUCTION_RETURN)
            VECTOR_PUSH(search->heirs, piece->body->pieces->start);
        if (operands_change(&operands, search->wanted))
            return false;
        if (instruction.kind == INSTRUCTION_JUMP_INDIRECT ||
            (stays && is_read_from(search, instruction_target(&instruction))))
            return true;
        if (!instruction_runs_on(&instruction))
            return false;
        address = instruction_end(&instruction);
    }
}

bool code_result_is_read(struct code *code, uint64_t entry, bool is_float, address_vector *heirs) {
    if (!code->has_ways_to_entries)
        list_ways_to_entries(code);
    const reference_vector *ways = &code->ways_to_entries;
    size_t first = VECTOR_LOWER_BOUND(ways, entry), next = first;
    for (; next < ways->count && ways->items[next].target == entry; next++) {
        const struct reference *way = &ways->items[next];
        struct search search = {code, is_float ? ZYDIS_REGISTER_ZMM0 : ZYDIS_REGISTER_RAX, .heirs = heirs};
        uint64_t caller = module_piece_at(code, way->source)->body->pieces->start;
        if (way->kind == REFERENCE_ADDRESS || (way->kind == REFERENCE_CALL && is_read_from(&search, way->source + 1)))
            return true;
        if (way->kind == REFERENCE_BRANCH && caller != entry)
            VECTOR_PUSH(heirs, caller);
    }
    return next == first || (code->source.labels && addresses_contain(code->source.labels, entry));
}
