#include "x86/decode.h"

#include <Zydis/Zydis.h>
#include <string.h>

enum { RM_SIB = 4, RM_RIP = 5, MOD_REGISTER = 3, REGISTER_RSP = 4 };

bool decode_is_endbr(const uint8_t *bytes, size_t size) {
    return size >= 4 && memcmp(bytes, "\xf3\x0f\x1e\xfa", 4) == 0;
}

bool decode_is_packed(const uint8_t *bytes, size_t size) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)) ||
        decoded.operand_count_visible < 2 || decoded.meta.category == ZYDIS_CATEGORY_DATAXFER ||
        decoded.meta.category == ZYDIS_CATEGORY_LOGICAL_FP)
        return false;
    const ZydisDecodedOperand *last = &operands[decoded.operand_count_visible - 1];
    if (decoded.meta.category == ZYDIS_CATEGORY_LOGICAL) /* these take the register as one element */
        return operands[0].size >= 128 &&
               (last->type != ZYDIS_OPERAND_TYPE_REGISTER || last->reg.value != last[-1].reg.value);
    return operands[0].element_count > 1 && (last->element_count > 1 || last->type == ZYDIS_OPERAND_TYPE_IMMEDIATE);
}

size_t decode_padding(const uint8_t *bytes, size_t size) {
    if (size && bytes[0] == 0xcc)
        return 1;
    size = MIN(size, INSTRUCTION_MAX_LENGTH);
    size_t at = 0;
    while (at < size && (bytes[at] == 0x66 || bytes[at] == 0x2e))
        at++;
    if (at < size && bytes[at] == 0x90)
        return at + 1;
    if (at + 3 > size || bytes[at] != 0x0f || bytes[at + 1] != 0x1f)
        return 0;
    static const uint8_t forms[][2] = {{0x00, 3}, {0x40, 4}, {0x44, 5}, {0x80, 7}, {0x84, 8}};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (bytes[at + 2] == forms[i][0] && at + forms[i][1] <= size)
            return at + forms[i][1];
    return 0;
}

bool decode_stub(const uint8_t *bytes, size_t size, uint64_t address, uint64_t *slot) {
    size_t at = decode_is_endbr(bytes, size) ? 4 : 0;
    if (at + 6 <= size && bytes[at] == 0x41 && bytes[at + 1] == 0xbb) /* mold: mov $index, %r11d */
        at += 6;
    if (at < size && bytes[at] == 0xf2) /* bnd */
        at++;
    if (at + 6 > size || bytes[at] != 0xff || bytes[at + 1] != 0x25)
        return false;
    *slot = address + at + 6 + (uint64_t)(int64_t)decode_int32(bytes + at + 2);
    return true;
}

static bool is_on_stack(const ZydisDecodedInstruction *decoded) {
    bool extended = decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY
                        ? decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_VEX || !decoded->raw.vex.B
                        : decoded->raw.rex.B || decoded->raw.rex.X;
    return decoded->raw.modrm.rm == RM_SIB && decoded->raw.sib.base == REGISTER_RSP &&
           decoded->raw.sib.index == REGISTER_RSP && !extended;
}

static bool is_thread_local(const ZydisDecodedInstruction *decoded, const uint8_t *bytes) {
    return bytes[0] == 0x64 && decoded->raw.modrm.mod == 0 && decoded->raw.modrm.rm == RM_SIB &&
           decoded->raw.sib.base == RM_RIP && decoded->raw.sib.index == REGISTER_RSP;
}

static void describe_operand(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                             const uint8_t *bytes) {
    if (!decoded->raw.modrm.offset || decoded->raw.modrm.mod == MOD_REGISTER)
        return;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA)
        instruction->flags |= IS_LEA;
    if (decoded->raw.modrm.mod == 0 && decoded->raw.modrm.rm == RM_RIP) {
        instruction->flags |= IS_RIP_RELATIVE | (decoded->address_width == 64 ? 0 : IS_FIXED | IS_ODD);
        instruction->delta = (int32_t)decoded->raw.disp.value;
        instruction->delta_at = decoded->raw.disp.offset;
    } else if (decoded->mnemonic != ZYDIS_MNEMONIC_LEA) {
        instruction->flags |= HAS_MEMORY | (is_on_stack(decoded) || is_thread_local(decoded, bytes) ? 0 : MAY_FAULT);
    }
}

static void describe_relative(struct instruction *instruction, const ZydisDecodedInstruction *decoded) {
    instruction->delta = (int32_t)decoded->raw.imm[0].value.s;
    instruction->delta_at = decoded->raw.imm[0].offset;
    instruction->kind = decoded->mnemonic == ZYDIS_MNEMONIC_CALL  ? INSTRUCTION_CALL
                        : decoded->mnemonic == ZYDIS_MNEMONIC_JMP ? INSTRUCTION_JUMP
                                                                  : INSTRUCTION_BRANCH;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_XBEGIN)
        instruction->flags |= IS_FIXED;
}

static void describe_indirect(struct instruction *instruction, const ZydisDecodedInstruction *decoded) {
    bool is_call = decoded->mnemonic == ZYDIS_MNEMONIC_CALL;
    instruction->kind = is_call ? INSTRUCTION_CALL_INDIRECT : INSTRUCTION_JUMP_INDIRECT;
    if (decoded->raw.modrm.reg & 1) /* far */
        instruction->flags |= IS_FIXED | IS_ODD;
    if (decoded->raw.modrm.rm != RM_SIB || decoded->raw.rex.B)
        return;
    /* A copy runs with a lower stack pointer, and a copied call has already pushed when it reads its operand. */
    bool reads_red_zone = decoded->raw.sib.base == REGISTER_RSP && decoded->raw.disp.value < 0;
    if (decoded->raw.modrm.mod == MOD_REGISTER || (is_call && reads_red_zone))
        instruction->flags |= IS_FIXED;
}

/* By the one-byte opcode, for what has no operand that tells. */
static uint16_t opcode_flags(const ZydisDecodedInstruction *decoded) {
    uint8_t opcode = decoded->opcode;
    if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
        return 0;
    switch (opcode) {
    case 0x00:
        return decoded->length == 2 && decoded->raw.modrm.mod == 0 ? IS_ODD : 0;
    case 0x68:
    case 0xb8 ... 0xbf:
    case 0xc7:
        return decoded->raw.imm[0].size >= 32 ? HAS_CONSTANT : 0;
    case 0xa4 ... 0xa7: /* string instructions */
    case 0xaa ... 0xaf:
        return MAY_FAULT | HAS_MEMORY;
    case 0xa0 ... 0xa3: /* absolute moves, xlat, port input and output, cli and sti */
    case 0xd7:
    case 0x6c ... 0x6f:
    case 0xe4 ... 0xe7:
    case 0xec ... 0xef:
    case 0xfa ... 0xfb:
        return MAY_FAULT | HAS_MEMORY | IS_ODD;
    case 0xca ... 0xcb: /* far returns */
    case 0xcf:
        return IS_ODD | IS_FIXED;
    default:
        return 0;
    }
}

static void describe_mnemonic(struct instruction *instruction, const ZydisDecodedInstruction *decoded) {
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        instruction->kind = INSTRUCTION_NOP;
        break;
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_JMP:
        describe_indirect(instruction, decoded);
        break;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        instruction->kind = INSTRUCTION_RETURN;
        break;
    case ZYDIS_MNEMONIC_SYSCALL:
        instruction->kind = INSTRUCTION_SYSCALL;
        instruction->flags |= IS_FIXED;
        break;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_SYSENTER:
        instruction->flags |= IS_FIXED;
        break;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT1:
        instruction->flags |= IS_ODD; /* which also tells them from int3 */
        __attribute__((fallthrough));
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        instruction->kind = INSTRUCTION_TRAP;
        instruction->flags |= MAY_FAULT;
        break;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        instruction->flags |= MAY_FAULT;
        break;
    default:
        break;
    }
}

struct instruction decode_instruction(const uint8_t *bytes, size_t size, uint64_t address) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded)))
        return (struct instruction){.address = address, .length = 1, .flags = IS_FIXED};
    struct instruction instruction = {
        .address = address, .length = decoded.length, .kind = INSTRUCTION_PLAIN, .flags = opcode_flags(&decoded)};
    describe_operand(&instruction, &decoded, bytes);
    if (decoded.raw.imm[0].is_relative)
        describe_relative(&instruction, &decoded);
    else
        describe_mnemonic(&instruction, &decoded);
    return instruction;
}
