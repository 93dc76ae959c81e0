#include "x86/jump.h"

#include "x86/operands.h"

static uint8_t register_number(ZydisRegister machine) {
    static const uint8_t numbers[] = {ABI_RAX, ABI_RCX, ABI_RDX, ABI_RBX, ABI_RSP, ABI_RBP, ABI_RSI, ABI_RDI};
    if (machine < ZYDIS_REGISTER_RAX || machine > ZYDIS_REGISTER_R15)
        return ABI_NO_REGISTER;
    size_t index = (size_t)(machine - ZYDIS_REGISTER_RAX);
    return index < COUNT_OF(numbers) ? numbers[index] : (uint8_t)index;
}

struct code_jump code_jump_at(const struct code *code, uint64_t address) {
    struct code_jump jump = {-1, {.kind = ABI_LOCATION_UNREADABLE, .size = 8}};
    struct operands decoded;
    if (!operands_decode(code, address, &decoded))
        return jump;
    const ZydisDecodedOperand *operand = &decoded.items[0];
    uint8_t opcode = decoded.instruction.opcode;
    if (decoded.instruction.meta.category == ZYDIS_CATEGORY_COND_BR && (opcode >> 4 == 7 || opcode >> 4 == 8))
        jump.condition = opcode & 15;
    if (decoded.instruction.mnemonic != ZYDIS_MNEMONIC_JMP)
        return jump;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        jump.destination =
            (struct abi_location){0, ABI_LOCATION_REGISTER, 8, .base = register_number(operand->reg.value)};
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return jump;
    jump.destination = (struct abi_location){operand->mem.disp.value,
                                             ABI_LOCATION_MEMORY,
                                             8,
                                             .base = register_number(operand->mem.base),
                                             .index = register_number(operand->mem.index),
                                             .scale = operand->mem.scale};
    if (operand->mem.base == ZYDIS_REGISTER_RIP) {
        jump.destination.base = ABI_MODULE_BASE;
        jump.destination.value += (int64_t)(address + decoded.instruction.length);
    }
    return jump;
}
