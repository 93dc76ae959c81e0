#include "x86/relocate.h"

#include <string.h>

enum { MOD_SHIFT = 6, MOD_DISP8 = 1, MOD_DISP32 = 2, MOD_REGISTER = 3, RM_SIB = 4, BASE_RSP = 4, REX_B = 1 };

void writer_put(struct writer *writer, const void *bytes, size_t size) {
    memcpy(writer->bytes + writer->size, bytes, size);
    writer->size += size;
}

void writer_put_byte(struct writer *writer, uint8_t byte) {
    writer->bytes[writer->size++] = byte;
}

void writer_put_int32(struct writer *writer, int32_t value) {
    writer_put(writer, &value, sizeof(value));
}

static void aim_from(struct writer *writer, size_t at, size_t end, uint64_t target) {
    int64_t distance = (int64_t)(target - (writer->address + end));
    int32_t narrow = (int32_t)distance;
    writer->is_out_of_reach |= narrow != distance;
    memcpy(writer->bytes + at, &narrow, sizeof(narrow));
}

void writer_aim(struct writer *writer, size_t at, uint64_t target) {
    aim_from(writer, at, at + sizeof(int32_t), target);
}

size_t writer_put_relative(struct writer *writer, uint16_t opcode) {
    if (opcode > UINT8_MAX)
        writer_put_byte(writer, opcode >> 8);
    writer_put_byte(writer, (uint8_t)opcode);
    writer_put_int32(writer, 0);
    return writer->size - sizeof(int32_t);
}

void writer_move_stack(struct writer *writer, int32_t distance) {
    if (distance == (int8_t)distance) {
        writer_put(writer, "\x48\x8d\x64\x24", 4); /* lea disp8(%rsp), %rsp */
        writer_put_byte(writer, (uint8_t)distance);
    } else {
        writer_put(writer, "\x48\x8d\xa4\x24", 4);
        writer_put_int32(writer, distance);
    }
}

void writer_push(struct writer *writer, int32_t value) {
    bool is_small = value == (int8_t)value;
    writer_put_byte(writer, is_small ? 0x6a : 0x68);
    writer_put(writer, &value, is_small ? 1 : sizeof(value));
}

void writer_push_register(struct writer *writer, unsigned number) {
    if (number >= 8)
        writer_put_byte(writer, 0x40 | REX_B);
    writer_put_byte(writer, 0x50 | (number & 7));
}

void writer_set_high_half(struct writer *writer, uint64_t value) {
    writer_put(writer, "\xc7\x44\x24\x04", 4); /* movl $high, 4(%rsp) */
    writer_put_int32(writer, (int32_t)(value >> 32));
}

void relocate_copy(struct writer *writer, const struct instruction *instruction, const uint8_t *bytes) {
    size_t start = writer->size;
    writer_put(writer, bytes, instruction->length);
    if (instruction->flags & IS_RIP_RELATIVE)
        aim_from(writer, start + instruction->delta_at, writer->size, instruction_target(instruction));
}

size_t relocate_branch(struct writer *writer, const struct instruction *branch, const uint8_t *bytes, bool when_taken) {
    uint8_t opcode = bytes[branch->delta_at - 1];
    if ((opcode & 0xf0) != 0xe0)
        return writer_put_relative(writer, OPCODE_BRANCH | ((opcode & 0x0f) ^ !when_taken));
    /* loop and jrcxz have neither a long form nor an opposite, so they hop over a jump. */
    writer_put(writer, bytes, branch->delta_at);
    if (when_taken)
        writer_put(writer, "\x02\xeb", 2);
    writer_put_byte(writer, 5);
    return writer_put_relative(writer, OPCODE_JUMP);
}

/* Copies the prefixes that bear on the operand. Returns the REX prefix, or 0, and moves `bytes` to the opcode. */
static uint8_t copy_prefixes(struct writer *writer, const uint8_t **bytes) {
    uint8_t rex = 0;
    for (; **bytes != 0xff; ++*bytes) {
        uint8_t prefix = **bytes;
        rex = (prefix & 0xf0) == 0x40 ? prefix : 0;
        if (prefix == 0x64 || prefix == 0x65 || prefix == 0x67)
            writer_put_byte(writer, prefix);
    }
    if (rex)
        writer_put_byte(writer, rex);
    return rex;
}

void relocate_operand(struct writer *writer, const struct instruction *instruction, const uint8_t *bytes,
                      enum operand_use use, int32_t depth) {
    const uint8_t *end = bytes + instruction->length;
    uint8_t rex = copy_prefixes(writer, &bytes);
    unsigned mod = bytes[1] >> MOD_SHIFT;
    uint8_t modrm = (uint8_t)((bytes[1] & 0xc7) | use << 3);
    writer_put_byte(writer, 0xff);
    if (mod != MOD_REGISTER && (modrm & 7) == RM_SIB && (bytes[2] & 7) == BASE_RSP && !(rex & REX_B)) {
        int32_t offset = mod == MOD_DISP8 ? (int8_t)bytes[3] : mod == MOD_DISP32 ? decode_int32(bytes + 3) : 0;
        writer_put_byte(writer, (modrm & 0x3f) | MOD_DISP32 << MOD_SHIFT);
        writer_put_byte(writer, bytes[2]);
        writer_put_int32(writer, (int32_t)((uint32_t)offset + (uint32_t)depth));
        return;
    }
    writer_put_byte(writer, modrm);
    writer_put(writer, bytes + 2, (size_t)(end - bytes - 2));
    if (instruction->flags & IS_RIP_RELATIVE)
        writer_aim(writer, writer->size - sizeof(int32_t), instruction_target(instruction));
}
