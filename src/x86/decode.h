/* x86/decode.h: one instruction, reduced to what flow analysis and relocation need. */
#pragma once

#include "base/memory.h"

#include <string.h>

enum instruction_kind {
    INSTRUCTION_INVALID, /* a byte that does not decode; with length 0, the guard at each end of an array */
    INSTRUCTION_PLAIN,
    INSTRUCTION_NOP,
    INSTRUCTION_SYSCALL,
    INSTRUCTION_BRANCH, /* conditional */
    INSTRUCTION_CALL,
    INSTRUCTION_CALL_INDIRECT,
    /* Control does not run on from these. */
    INSTRUCTION_JUMP,
    INSTRUCTION_JUMP_INDIRECT,
    INSTRUCTION_RETURN,
    INSTRUCTION_TRAP,
};

enum instruction_flag {
    /* Set by the decoder. */
    IS_RIP_RELATIVE = 1 << 0,
    IS_LEA = 1 << 1,
    HAS_CONSTANT = 1 << 2, /* moves or pushes a constant that is wide enough to be an address */
    HAS_MEMORY = 1 << 3,   /* an explicit operand in memory, other than a RIP-relative one */
    MAY_FAULT = 1 << 4,
    IS_ODD = 1 << 5,   /* decodes, but is far more likely to be data */
    IS_FIXED = 1 << 6, /* neither moved nor changed; flow analysis adds to these */
    /* Set by flow analysis. */
    IS_CODE = 1 << 7,
    IS_CERTAIN = 1 << 8,  /* code that something is seen to reach */
    IS_DEAD = 1 << 9,     /* padding that nothing reaches */
    IS_ENTERED = 1 << 10, /* control arrives in a way that cannot be redirected */
    IS_TARGET = 1 << 11,  /* of a direct jump or branch */
    IS_RESUMED = 1 << 12, /* follows a call or a trap */
    IS_DATA = 1 << 13,    /* code reads these bytes */
    IS_SWITCH = 1 << 14,  /* an indirect jump that stays in its function */
    IS_GO = 1 << 15,
};

struct instruction {
    uint64_t address;
    int32_t delta; /* from its end to the target of a direct branch or of a RIP-relative operand */
    uint8_t length : 4;
    uint8_t delta_at : 4; /* where `delta` is encoded */
    uint8_t kind : 6;
    bool is_breakpoint : 1;    /* a debugger is apt to put one here */
    bool is_in_subroutine : 1; /* only calls lead to it, so it is not its function that it returns from */
    uint16_t flags;
};

enum { INSTRUCTION_MAX_LENGTH = 15 };

/* Reads at most `size` bytes, which is not 0. What does not decode is one invalid byte. */
struct instruction decode_instruction(const uint8_t *bytes, size_t size, uint64_t address);
/* The same for the most common instructions only, but quicker. It may read INSTRUCTION_MAX_LENGTH bytes. */
bool decode_common(const uint8_t *bytes, uint64_t address, struct instruction *instruction);
/* The length of the nop or int3 that assemblers and linkers would pad with, or 0. */
size_t decode_padding(const uint8_t *bytes, size_t size);
/* Whether a linker's stub starts here, which only jumps through the pointer at `slot`. */
bool decode_stub(const uint8_t *bytes, size_t size, uint64_t address, uint64_t *slot);
/* Whether it computes on a vector's elements. Scalar code, too, moves and clears whole vector registers. */
bool decode_is_packed(const uint8_t *bytes, size_t size);
bool decode_is_endbr(const uint8_t *bytes, size_t size);

static inline int32_t decode_int32(const uint8_t *bytes) {
    int32_t value;
    memcpy(&value, bytes, sizeof(value));
    return value;
}

static inline uint64_t instruction_end(const struct instruction *instruction) {
    return instruction->address + instruction->length;
}

static inline uint64_t instruction_target(const struct instruction *instruction) {
    return instruction_end(instruction) + (uint64_t)(int64_t)instruction->delta;
}

static inline bool instruction_runs_on(const struct instruction *instruction) {
    return instruction->kind != INSTRUCTION_INVALID && instruction->kind < INSTRUCTION_JUMP;
}

static inline bool instruction_is_call(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_CALL_INDIRECT;
}

/* A direct jump, conditional or not. */
static inline bool instruction_is_branch(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH;
}

static inline bool instruction_is_short_branch(const struct instruction *instruction) {
    return instruction_is_branch(instruction) && instruction->length - instruction->delta_at == 1;
}

static inline bool instruction_is_padding(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_NOP ||
           (instruction->kind == INSTRUCTION_TRAP && instruction->length == 1 && !(instruction->flags & IS_ODD));
}
