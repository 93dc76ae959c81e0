/* x86/relocate.h: writes machine code that does, at another address, what an instruction did at its own.
 * None of it changes a flag or a register that the original leaves alone. */
#pragma once

#include "x86/decode.h"

/* The caller sees to it that there is room. */
struct writer {
    uint8_t *bytes;
    size_t size;
    uint64_t address; /* of the first byte, less the module's bias, so that it compares with the file's addresses */
    bool is_out_of_reach;
};

/* Never more than this is written for one instruction. */
enum { RELOCATE_LIMIT = 32 };

void writer_put(struct writer *writer, const void *bytes, size_t size);
void writer_put_byte(struct writer *writer, uint8_t byte);
void writer_put_int32(struct writer *writer, int32_t value);
/* Fills in the four bytes at `at`, which end an instruction, with the distance to `target`. */
void writer_aim(struct writer *writer, size_t at, uint64_t target);
/* Writes an opcode of one or two bytes, and returns where its distance is to be filled in. */
size_t writer_put_relative(struct writer *writer, uint16_t opcode);
void writer_move_stack(struct writer *writer, int32_t distance);
void writer_push(struct writer *writer, int32_t value);
/* By its number in machine code. */
void writer_push_register(struct writer *writer, unsigned number);
/* Of the word on top of the stack. */
void writer_set_high_half(struct writer *writer, uint64_t value);

enum opcode {
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    OPCODE_BRANCH = 0x0f80, /* plus the condition */
    OPCODE_CALL_SLOT = 0xff15,
    OPCODE_PUSH_SLOT = 0xff35,
};

/* Any instruction but a direct branch or a call. */
void relocate_copy(struct writer *writer, const struct instruction *instruction, const uint8_t *bytes);
/* A jump that is taken when the conditional branch would be, or when it would not. Returns where to aim it. */
size_t relocate_branch(struct writer *writer, const struct instruction *branch, const uint8_t *bytes, bool when_taken);

enum operand_use { OPERAND_JUMP = 4, OPERAND_PUSH = 6 };

/* Jumps to or pushes the destination of an indirect jump or call, with the stack pointer `depth` bytes lower. */
void relocate_operand(struct writer *writer, const struct instruction *instruction, const uint8_t *bytes,
                      enum operand_use use, int32_t depth);
