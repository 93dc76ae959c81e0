/* x86/jump.h: what decides whether a jump is taken, and where it goes, for an engine that stops just before it. */
#pragma once

#include "abi/location.h"
#include "x86/code.h"

struct code_jump {
    int condition;                   /* the low four bits of a jcc's opcode; -1 if it has none */
    struct abi_location destination; /* of a jump through a register or memory; else unreadable */
};

struct code_jump code_jump_at(const struct code *code, uint64_t address);
