/* x86/operands.h: instructions decoded in full, for the few places that follow a value from register to register. */
#pragma once

#include "x86/module.h"

#include <Zydis/Zydis.h>

struct operands {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand items[ZYDIS_MAX_OPERAND_COUNT];
};

bool operands_decode(const struct code *code, uint64_t address, struct operands *operands);
/* The 64-bit register that an operand is all or part of; ZYDIS_REGISTER_NONE if it is no register. */
ZydisRegister operands_register(const struct operands *operands, size_t index);
/* Whether it may change any part of a 64-bit register. A call may change all that the ABI lets it. */
bool operands_change(const struct operands *operands, ZydisRegister wanted);

enum address_use { ADDRESS_USE_UNKNOWN, ADDRESS_USE_DATA, ADDRESS_USE_CODE };

/* What the next few instructions do with the address that this one puts in a register. */
enum address_use operands_address_use(const struct code *code, const struct instruction *taker);
/* The last four bytes of an instruction, or the eight of a movabs: what it moves or pushes, if HAS_CONSTANT. */
uint64_t operands_constant(const struct code *code, const struct instruction *instruction);
/* The address that an instruction takes, by lea or, in position-dependent code, as a constant; else 0. */
uint64_t operands_address_taken(const struct code *code, const struct instruction *instruction);
