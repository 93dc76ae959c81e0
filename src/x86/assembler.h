/* x86/assembler.h: appends instructions to a buffer that will lie at a known offset in dowse's region. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

#include <Zydis/Zydis.h>

typedef ZydisEncoderOperand asm_operand;
typedef uint32_t asm_label;

struct asm_jump {
    uint32_t end; /* of an instruction whose last four bytes are the distance */
    asm_label label;
};

struct assembler {
    struct text bytes;
    uint32_t origin;
    VECTOR(uint32_t) labels;
    VECTOR(struct asm_jump) jumps;
    bool failed; /* an instruction had no encoding: a fault in dowse */
};

#define RAX ZYDIS_REGISTER_RAX
#define RBX ZYDIS_REGISTER_RBX
#define RCX ZYDIS_REGISTER_RCX
#define RDX ZYDIS_REGISTER_RDX
#define RSP ZYDIS_REGISTER_RSP

/* ASM(a, ADD, asm_register(RAX), asm_immediate(1)) */
#define ASM(assembler, mnemonic, ...) ASM_WITH(assembler, 0, ZYDIS_MNEMONIC_##mnemonic, __VA_ARGS__)
#define ASM_WITH(assembler, prefixes, mnemonic, ...)                                                                   \
    asm_emit(assembler, prefixes, mnemonic, (const asm_operand[]){__VA_ARGS__},                                        \
             sizeof((const asm_operand[]){__VA_ARGS__}) / sizeof(asm_operand))
#define ASM_BARE(assembler, mnemonic) asm_emit(assembler, 0, ZYDIS_MNEMONIC_##mnemonic, NULL, 0)

void asm_emit(struct assembler *assembler, ZydisInstructionAttributes prefixes, ZydisMnemonic mnemonic,
              const asm_operand *operands, size_t count);
uint32_t asm_here(const struct assembler *assembler);
void asm_align(struct assembler *assembler, uint32_t alignment);
asm_label asm_new_label(struct assembler *assembler);
void asm_bind(struct assembler *assembler, asm_label label);
/* `mnemonic` is JMP or a conditional jump. */
void asm_jump(struct assembler *assembler, ZydisMnemonic mnemonic, asm_label label);
/* Fills in the jumps so far, and forgets their labels. */
void asm_resolve(struct assembler *assembler);
void asm_free(struct assembler *assembler);

/* The low `size` bytes of a 64-bit register. */
asm_operand asm_sized_register(ZydisRegister name, unsigned size);
asm_operand asm_register(ZydisRegister name);
asm_operand asm_immediate(int64_t value);
asm_operand asm_memory(ZydisRegister base, int64_t displacement, unsigned size);
asm_operand asm_indexed(ZydisRegister base, ZydisRegister index, unsigned scale, int64_t displacement, unsigned size);
/* Memory at an offset in the region. */
asm_operand asm_in_region(int64_t offset, unsigned size);
/* A register or memory operand, cut down to its low `size` bytes. */
asm_operand asm_resized(asm_operand operand, unsigned size);

/* Loads `size` bytes of a register or memory operand into all of `target`. */
void asm_extend(struct assembler *assembler, ZydisRegister target, asm_operand source, unsigned size, bool is_signed);
