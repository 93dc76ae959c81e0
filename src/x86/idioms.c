#include "x86/idioms.h"

#include "x86/operands.h"

enum { LONGEST_PROLOGUE = 32 }; /* instructions */

static bool ends_prologue(const struct operands *operands) {
    ZydisMnemonic mnemonic = operands->instruction.mnemonic;
    return mnemonic == ZYDIS_MNEMONIC_CALL || mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_RET ||
           mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_LEAVE;
}

/* How far the instruction lowers the stack pointer; negative if it raises it, or if that is not a constant. */
static int64_t stack_growth(const struct operands *operands) {
    ZydisMnemonic mnemonic = operands->instruction.mnemonic;
    const ZydisDecodedOperand *source = &operands->items[1];
    if (mnemonic == ZYDIS_MNEMONIC_PUSH)
        return 8;
    if (operands_register(operands, 0) != ZYDIS_REGISTER_RSP || !operands_change(operands, ZYDIS_REGISTER_RSP))
        return 0;
    if (source->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return -1;
    return mnemonic == ZYDIS_MNEMONIC_SUB   ? source->imm.value.s
           : mnemonic == ZYDIS_MNEMONIC_ADD ? -source->imm.value.s
                                            : -1;
}

int64_t idiom_frame_pointer_height(const struct code *code, uint64_t entry) {
    int64_t height = -1;
    struct operands operands;
    for (int count = 0; count < LONGEST_PROLOGUE && operands_decode(code, entry, &operands); count++) {
        const ZydisDecodedOperand *source = &operands.items[1];
        int64_t growth = stack_growth(&operands);
        if (ends_prologue(&operands) || growth < 0)
            break;
        if (height >= 0)
            height += growth;
        else if (operands_register(&operands, 0) == ZYDIS_REGISTER_RBP &&
                 operands.instruction.mnemonic == ZYDIS_MNEMONIC_MOV)
            height = operands_register(&operands, 1) == ZYDIS_REGISTER_RSP ? 0 : -1;
        else if (operands_register(&operands, 0) == ZYDIS_REGISTER_RBP &&
                 operands.instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
            height = source->mem.base == ZYDIS_REGISTER_RSP ? source->mem.disp.value : -1;
        entry += operands.instruction.length;
    }
    return height;
}

void idiom_loaded_variables(const struct code *code, uint64_t start, uint64_t end, address_vector *addresses) {
    for (struct operands operands; start < end && operands_decode(code, start, &operands);) {
        const ZydisDecodedOperand *source = &operands.items[1];
        start += operands.instruction.length;
        if (operands.instruction.mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            source->mem.base == ZYDIS_REGISTER_RIP && source->size == 64)
            VECTOR_PUSH(addresses, start + (uint64_t)source->mem.disp.value);
    }
}

uint32_t idiom_loaded_member(const uint8_t *bytes, size_t size) {
    enum { WIDE = 0x48, LOAD = 0x8b, SHORT_OFFSET = 1, LONG_OFFSET = 2, STACK = 4, FRAME = 5 };
    int32_t offset = 0;
    for (size_t at = 0, length; at < size; at += length) {
        const uint8_t *next = bytes + at;
        length = decode_instruction(next, size - at, at).length;
        if (length < 4 || next[0] != WIDE || next[1] != LOAD || (next[2] & 7) == STACK || (next[2] & 7) == FRAME)
            continue;
        if (offset)
            return 0;
        if (next[2] >> 6 == SHORT_OFFSET || next[2] >> 6 == LONG_OFFSET)
            offset = next[2] >> 6 == SHORT_OFFSET ? (int8_t)next[3] : decode_int32(next + 3);
    }
    return (uint32_t)MAX(offset, 0);
}
