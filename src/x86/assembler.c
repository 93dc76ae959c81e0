#include "x86/assembler.h"

#include <string.h>

uint32_t asm_here(const struct assembler *assembler) {
    return assembler->origin + (uint32_t)assembler->bytes.length;
}

static void encode(struct assembler *assembler, ZydisEncoderRequest *request) {
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZyanUSize length = sizeof(bytes);
    request->machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
    if (ZYAN_SUCCESS(ZydisEncoderEncodeInstructionAbsolute(request, bytes, &length, asm_here(assembler))))
        text_append(&assembler->bytes, bytes, length);
    else
        assembler->failed = true;
}

void asm_emit(struct assembler *assembler, ZydisInstructionAttributes prefixes, ZydisMnemonic mnemonic,
              const asm_operand *operands, size_t count) {
    ZydisEncoderRequest request = {.mnemonic = mnemonic, .prefixes = prefixes, .operand_count = (uint8_t)count};
    for (size_t i = 0; i < count; i++)
        request.operands[i] = operands[i];
    encode(assembler, &request);
}

void asm_align(struct assembler *assembler, uint32_t alignment) {
    enum { INT3 = 0xcc };
    text_repeat(&assembler->bytes, (char)INT3, align_up(asm_here(assembler), alignment) - asm_here(assembler));
}

asm_label asm_new_label(struct assembler *assembler) {
    VECTOR_PUSH(&assembler->labels, 0);
    return (asm_label)assembler->labels.count - 1;
}

void asm_bind(struct assembler *assembler, asm_label label) {
    assembler->labels.items[label] = (uint32_t)assembler->bytes.length;
}

void asm_jump(struct assembler *assembler, ZydisMnemonic mnemonic, asm_label label) {
    ZydisEncoderRequest request = {.mnemonic = mnemonic,
                                   .branch_type = ZYDIS_BRANCH_TYPE_NEAR,
                                   .branch_width = ZYDIS_BRANCH_WIDTH_32,
                                   .operand_count = 1,
                                   .operands = {asm_immediate(asm_here(assembler))}};
    encode(assembler, &request);
    VECTOR_PUSH(&assembler->jumps, {(uint32_t)assembler->bytes.length, label});
}

void asm_resolve(struct assembler *assembler) {
    VECTOR_EACH (jump, &assembler->jumps) {
        uint32_t distance = assembler->labels.items[jump->label] - jump->end;
        if (!assembler->failed)
            memcpy(assembler->bytes.bytes + jump->end - sizeof(distance), &distance, sizeof(distance));
    }
    assembler->jumps.count = assembler->labels.count = 0;
}

void asm_free(struct assembler *assembler) {
    text_free(&assembler->bytes);
    VECTOR_FREE(&assembler->labels);
    VECTOR_FREE(&assembler->jumps);
}

asm_operand asm_register(ZydisRegister name) {
    return (asm_operand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = name};
}

asm_operand asm_sized_register(ZydisRegister name, unsigned size) {
    enum { HIGH_BYTE_REGISTERS = 4 }; /* ah to bh come between bl and spl */
    int number = (int)name - RAX;
    if (size == 1)
        return asm_register(ZYDIS_REGISTER_AL + number + (number < 4 ? 0 : HIGH_BYTE_REGISTERS));
    if (size == 2)
        return asm_register(ZYDIS_REGISTER_AX + number);
    return asm_register(size == 4 ? (ZydisRegister)(ZYDIS_REGISTER_EAX + number) : name);
}

asm_operand asm_immediate(int64_t value) {
    return (asm_operand){.type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.s = value};
}

asm_operand asm_indexed(ZydisRegister base, ZydisRegister index, unsigned scale, int64_t displacement, unsigned size) {
    return (asm_operand){.type = ZYDIS_OPERAND_TYPE_MEMORY,
                         .mem = {base, index, (uint8_t)scale, displacement, (uint16_t)size}};
}

asm_operand asm_memory(ZydisRegister base, int64_t displacement, unsigned size) {
    return asm_indexed(base, ZYDIS_REGISTER_NONE, 0, displacement, size);
}

asm_operand asm_in_region(int64_t offset, unsigned size) {
    return asm_memory(ZYDIS_REGISTER_RIP, offset, size);
}

asm_operand asm_resized(asm_operand operand, unsigned size) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER)
        return asm_sized_register(operand.reg.value, size);
    operand.mem.size = (uint16_t)size;
    return operand;
}

void asm_extend(struct assembler *assembler, ZydisRegister target, asm_operand source, unsigned size, bool is_signed) {
    source = asm_resized(source, size);
    if (size == 8 && source.type == ZYDIS_OPERAND_TYPE_REGISTER && source.reg.value == target)
        return;
    if (size == 8 || (size == 4 && !is_signed))
        ASM(assembler, MOV, asm_sized_register(target, size), source);
    else if (size == 4)
        ASM(assembler, MOVSXD, asm_register(target), source);
    else if (is_signed)
        ASM(assembler, MOVSX, asm_register(target), source);
    else
        ASM(assembler, MOVZX, asm_sized_register(target, 4), source);
}
