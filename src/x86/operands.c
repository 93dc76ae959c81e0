#include "x86/operands.h"

#include <string.h>

enum { USE_DISTANCE = 12 };

bool operands_decode(const struct code *code, uint64_t address, struct operands *operands) {
    const struct piece *piece = module_piece_at(code, address);
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return piece && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, piece_bytes(piece, address), piece->limit - address,
                                                        &operands->instruction, operands->items));
}

static ZydisRegister whole(ZydisRegister part) {
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

ZydisRegister operands_register(const struct operands *operands, size_t index) {
    if (index >= operands->instruction.operand_count || operands->items[index].type != ZYDIS_OPERAND_TYPE_REGISTER)
        return ZYDIS_REGISTER_NONE;
    return whole(operands->items[index].reg.value);
}

static bool survives_call(ZydisRegister wanted) {
    return wanted == ZYDIS_REGISTER_RBX || wanted == ZYDIS_REGISTER_RBP ||
           (wanted >= ZYDIS_REGISTER_R12 && wanted <= ZYDIS_REGISTER_R15);
}

bool operands_change(const struct operands *operands, ZydisRegister wanted) {
    ZydisMnemonic mnemonic = operands->instruction.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_CALL)
        return !survives_call(wanted);
    if ((mnemonic == ZYDIS_MNEMONIC_SYSCALL || mnemonic == ZYDIS_MNEMONIC_INT) && wanted == ZYDIS_REGISTER_RAX)
        return true;
    for (size_t i = 0; i < operands->instruction.operand_count; i++)
        if ((operands->items[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) && operands_register(operands, i) == wanted)
            return true;
    return false;
}

static enum address_use use_of(const struct operands *operands, ZydisRegister held) {
    ZydisMnemonic mnemonic = operands->instruction.mnemonic;
    for (size_t i = 0; i < operands->instruction.operand_count && mnemonic != ZYDIS_MNEMONIC_NOP; i++) {
        const ZydisDecodedOperand *operand = &operands->items[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
            (whole(operand->mem.base) == held || whole(operand->mem.index) == held))
            return ADDRESS_USE_DATA;
    }
    bool goes_there =
        mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_CALL || mnemonic == ZYDIS_MNEMONIC_PUSH;
    if (goes_there && operands_register(operands, 0) == held)
        return ADDRESS_USE_CODE;
    /* As __builtin_setjmp keeps the place to resume at, perhaps by way of a vector register. */
    bool keeps_it = mnemonic == ZYDIS_MNEMONIC_MOVQ ||
                    (mnemonic == ZYDIS_MNEMONIC_MOV && operands->items[0].type == ZYDIS_OPERAND_TYPE_MEMORY);
    return keeps_it && operands_register(operands, 1) == held ? ADDRESS_USE_CODE : ADDRESS_USE_UNKNOWN;
}

enum address_use operands_address_use(const struct code *code, const struct instruction *taker) {
    struct operands operands;
    if (!operands_decode(code, taker->address, &operands))
        return ADDRESS_USE_UNKNOWN;
    ZydisRegister held =
        operands.instruction.mnemonic == ZYDIS_MNEMONIC_PUSH ? ZYDIS_REGISTER_NONE : operands_register(&operands, 0);
    if (held == ZYDIS_REGISTER_NONE)
        return ADDRESS_USE_CODE;
    for (const struct instruction *next = taker + 1; next <= taker + USE_DISTANCE; next++) {
        if (next->kind == INSTRUCTION_INVALID || !operands_decode(code, next->address, &operands))
            break;
        enum address_use use = use_of(&operands, held);
        if (use != ADDRESS_USE_UNKNOWN)
            return use;
        bool is_indexed = operands.instruction.mnemonic == ZYDIS_MNEMONIC_ADD;
        if (!instruction_runs_on(next) || (!is_indexed && operands_change(&operands, held)))
            break;
    }
    return ADDRESS_USE_UNKNOWN;
}

uint64_t operands_constant(const struct code *code, const struct instruction *instruction) {
    const uint8_t *bytes = instruction_bytes(code, instruction);
    uint64_t value = 0;
    bool is_wide = instruction->length == 10 && (bytes[0] & 0xf8) == 0x48 && (bytes[1] & 0xf8) == 0xb8;
    size_t size = is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
    memcpy(&value, bytes + instruction->length - size, size);
    return value;
}

uint64_t operands_address_taken(const struct code *code, const struct instruction *instruction) {
    if ((instruction->flags & IS_LEA) && (instruction->flags & IS_RIP_RELATIVE))
        return instruction_target(instruction);
    if ((instruction->flags & HAS_CONSTANT) && code->source.is_position_dependent)
        return operands_constant(code, instruction);
    return 0;
}
