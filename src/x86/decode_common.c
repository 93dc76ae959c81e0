/* Decodes the few dozen forms that make up nine tenths of compiled code, several times faster than Zydis does.
 * It is only a shortcut: tests/unit/test_decode.c holds it to the same answers. */
#include "x86/decode.h"

enum form {
    FORM_RARE,
    FORM_BARE,
    FORM_BYTE, /* an immediate of one byte */
    FORM_WORD, /* of four */
    FORM_CONSTANT,
    FORM_RETURN,
    FORM_SHORT_BRANCH,
    FORM_SHORT_JUMP,
    FORM_BRANCH,
    FORM_JUMP,
    FORM_CALL,
    /* These have a ModRM byte. */
    FORM_OPERAND,
    FORM_OPERAND_BYTE,
    FORM_OPERAND_WORD,
    FORM_OPERAND_CONSTANT,
    FORM_LEA,
};

enum { REX_B = 1, REX_X = 2, REX_W = 8, RM_SIB = 4, RM_RIP = 5, SIB_PLAIN_RSP = 0x24, MOD_REGISTER = 3 };

/* clang-format off */
static const uint8_t ONE_BYTE_FORMS[256] = {
    [0x01 ... 0x03] = FORM_OPERAND, [0x08 ... 0x0b] = FORM_OPERAND, [0x20 ... 0x23] = FORM_OPERAND,
    [0x28 ... 0x2b] = FORM_OPERAND, [0x30 ... 0x33] = FORM_OPERAND, [0x38 ... 0x3b] = FORM_OPERAND,
    [0x63] = FORM_OPERAND, [0x84 ... 0x85] = FORM_OPERAND, [0x88 ... 0x8b] = FORM_OPERAND, [0x8d] = FORM_LEA,
    [0x80] = FORM_OPERAND_BYTE, [0x83] = FORM_OPERAND_BYTE, [0xc1] = FORM_OPERAND_BYTE,
    [0x69] = FORM_OPERAND_WORD, [0x81] = FORM_OPERAND_WORD, [0xc7] = FORM_OPERAND_CONSTANT,
    [0x50 ... 0x5f] = FORM_BARE, [0x98 ... 0x99] = FORM_BARE, [0xc9] = FORM_BARE,
    [0x3c] = FORM_BYTE, [0x6a] = FORM_BYTE, [0xa8] = FORM_BYTE,
    [0x05] = FORM_WORD, [0x25] = FORM_WORD, [0x3d] = FORM_WORD, [0xb8 ... 0xbf] = FORM_CONSTANT,
    [0x70 ... 0x7f] = FORM_SHORT_BRANCH, [0xeb] = FORM_SHORT_JUMP, [0xe9] = FORM_JUMP, [0xe8] = FORM_CALL,
    [0xc3] = FORM_RETURN,
};

static const uint8_t TWO_BYTE_FORMS[256] = {
    [0x10 ... 0x11] = FORM_OPERAND, [0x28 ... 0x29] = FORM_OPERAND, [0x40 ... 0x4f] = FORM_OPERAND,
    [0x90 ... 0x9f] = FORM_OPERAND, [0xaf] = FORM_OPERAND, [0xb6 ... 0xb7] = FORM_OPERAND,
    [0xbe ... 0xbf] = FORM_OPERAND, [0x80 ... 0x8f] = FORM_BRANCH,
};

static const struct {
    uint8_t kind, immediate_size;
    uint16_t flags;
} MEANINGS[] = {
    [FORM_BARE] = {INSTRUCTION_PLAIN, 0, 0},
    [FORM_BYTE] = {INSTRUCTION_PLAIN, 1, 0},
    [FORM_WORD] = {INSTRUCTION_PLAIN, 4, 0},
    [FORM_CONSTANT] = {INSTRUCTION_PLAIN, 4, HAS_CONSTANT},
    [FORM_RETURN] = {INSTRUCTION_RETURN, 0, 0},
    [FORM_SHORT_BRANCH] = {INSTRUCTION_BRANCH, 1, 0},
    [FORM_SHORT_JUMP] = {INSTRUCTION_JUMP, 1, 0},
    [FORM_BRANCH] = {INSTRUCTION_BRANCH, 4, 0},
    [FORM_JUMP] = {INSTRUCTION_JUMP, 4, 0},
    [FORM_CALL] = {INSTRUCTION_CALL, 4, 0},
    [FORM_OPERAND] = {INSTRUCTION_PLAIN, 0, 0},
    [FORM_OPERAND_BYTE] = {INSTRUCTION_PLAIN, 1, 0},
    [FORM_OPERAND_WORD] = {INSTRUCTION_PLAIN, 4, 0},
    [FORM_OPERAND_CONSTANT] = {INSTRUCTION_PLAIN, 4, HAS_CONSTANT},
    [FORM_LEA] = {INSTRUCTION_PLAIN, 0, IS_LEA},
};
/* clang-format on */

/* Returns where the operand, whose ModRM byte is at `at`, ends. */
static unsigned read_operand(const uint8_t *bytes, unsigned at, uint8_t rex, struct instruction *instruction) {
    unsigned mod = bytes[at] >> 6;
    unsigned rm = bytes[at++] & 7;
    if (mod == MOD_REGISTER)
        return at;
    if (mod == 0 && rm == RM_RIP) {
        instruction->flags |= IS_RIP_RELATIVE;
        instruction->delta = decode_int32(bytes + at);
        instruction->delta_at = at;
        return at + 4;
    }
    bool has_sib = rm == RM_SIB;
    bool is_on_stack = has_sib && (bytes[at] & 0x3f) == SIB_PLAIN_RSP && !(rex & (REX_B | REX_X));
    if (!(instruction->flags & IS_LEA))
        instruction->flags |= HAS_MEMORY | (is_on_stack ? 0 : MAY_FAULT);
    bool is_absolute = has_sib && mod == 0 && (bytes[at] & 7) == RM_RIP;
    return at + has_sib + (mod == 2 || is_absolute ? 4 : mod);
}

bool decode_common(const uint8_t *bytes, uint64_t address, struct instruction *instruction) {
    uint8_t rex = (bytes[0] & 0xf0) == 0x40 ? bytes[0] : 0;
    unsigned at = rex != 0;
    bool is_escaped = bytes[at] == 0x0f;
    at += is_escaped;
    enum form form = (is_escaped ? TWO_BYTE_FORMS : ONE_BYTE_FORMS)[bytes[at++]];
    if (form == FORM_RARE || (form == FORM_CONSTANT && (rex & REX_W)) ||
        (form == FORM_OPERAND_CONSTANT && (bytes[at] & 0x38)) || (form == FORM_LEA && bytes[at] >> 6 == MOD_REGISTER))
        return false;
    *instruction = (struct instruction){.address = address, .kind = MEANINGS[form].kind, .flags = MEANINGS[form].flags};
    if (form >= FORM_OPERAND) {
        at = read_operand(bytes, at, rex, instruction);
    } else if (form >= FORM_SHORT_BRANCH) {
        instruction->delta = form <= FORM_SHORT_JUMP ? (int8_t)bytes[at] : decode_int32(bytes + at);
        instruction->delta_at = at;
    }
    instruction->length = at + MEANINGS[form].immediate_size;
    return true;
}
