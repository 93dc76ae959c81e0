/* A retpoline makes an indirect jump out of a call and a return, which the processor does not predict:
 *         call 2f
 *     1:  pause; lfence; jmp 1b
 *     2:  mov %REGISTER, (%rsp); ret
 * It stands inline, or in a thunk that functions jump to. Either way the jump is where it is entered. */
#include "x86/module.h"

enum { CALL_SIZE = 5, STORE_SIZE = 4, LONGEST_TRAP = 64 };

/* Returns the register's number in machine code, if `mov %REGISTER, (%rsp); ret` is here; else -1. */
static int stored_register(const struct code *code, uint64_t address) {
    const uint8_t *bytes = module_bytes(code, address, STORE_SIZE + 1);
    if (!bytes || (bytes[0] & 0xfb) != 0x48 || bytes[1] != 0x89 || (bytes[2] & 0xc7) != 4 || bytes[3] != 0x24 ||
        bytes[STORE_SIZE] != 0xc3)
        return -1;
    return (bytes[0] & 4) << 1 | (bytes[2] >> 3 & 7);
}

int retpoline_register(const struct code *code, uint64_t address) {
    const uint8_t *bytes = module_bytes(code, address, CALL_SIZE + 2);
    if (!bytes || bytes[0] != 0xe8 || bytes[CALL_SIZE] != 0xf3 || bytes[CALL_SIZE + 1] != 0x90)
        return -1;
    uint32_t distance = (uint32_t)decode_int32(bytes + 1);
    return distance < LONGEST_TRAP ? stored_register(code, address + CALL_SIZE + distance) : -1;
}

uint64_t retpoline_entered_by(const struct code *code, const struct instruction *instruction) {
    if (instruction->kind == INSTRUCTION_CALL)
        return (uint32_t)instruction->delta < LONGEST_TRAP && retpoline_register(code, instruction->address) >= 0
                   ? instruction->address
                   : 0;
    uint64_t target = instruction_is_branch(instruction) ? instruction_target(instruction) : 0;
    return target && module_is_entry(code, target) && retpoline_register(code, target) >= 0 ? target : 0;
}

bool retpoline_ends_at(const struct code *code, const struct instruction *ret) {
    if (ret[-1].length != STORE_SIZE)
        return false;
    for (const struct instruction *at = ret - 2; at->length && ret->address - at->address < LONGEST_TRAP; at--)
        if (at->kind == INSTRUCTION_CALL && instruction_target(at) == ret[-1].address)
            return retpoline_register(code, at->address) >= 0;
    return false;
}
