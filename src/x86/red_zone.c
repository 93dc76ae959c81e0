/* Tells where the 128 bytes below the stack pointer hold nothing, so that a firing can use them rather than go below.
 * They are all that the ABI promises a function, and on a fibre's stack may be all that there is. */
#include "x86/module.h"

/* A ModRM byte with a displacement and a SIB byte, the base rsp, and a negative displacement. Other bytes that look
 * like this only cost the red zone. */
static bool may_reach_below_stack(const uint8_t *bytes, size_t length) {
    for (size_t at = 1; at + 2 < length; at++) {
        size_t sign_at = (bytes[at] & 0xc7) == 0x44 ? at + 2 : (bytes[at] & 0xc7) == 0x84 ? at + 5 : length;
        if (sign_at < length && (bytes[at + 1] & 7) == 4 && bytes[sign_at] >= 0x80)
            return true;
    }
    return false;
}

/* What nothing calls may be a cold part, or a label in assembly, that carries on with what its parent left there. */
bool red_zone_is_free_at_entry(struct code *code, uint64_t entry) {
    if (!module_is_entry(code, entry))
        return false;
    struct piece *first = module_piece_at(code, entry);
    flow_analyse(code, first->body);
    if (first->is_called)
        return true;
    BODY_EACH (instruction, first->body) {
        const struct piece *to =
            instruction_is_branch(instruction) ? module_piece_at(code, instruction_target(instruction)) : NULL;
        if (to && to->body != first->body && !to->body->is_stray &&
            !module_is_entry(code, instruction_target(instruction)))
            return false;
        if (may_reach_below_stack(piece_bytes(piece_, instruction->address), instruction->length))
            return false;
    }
    return true;
}

bool red_zone_is_free_at_exit(struct code *code, const struct code_exit *exit) {
    return exit->kind == CODE_EXIT_RETURN || exit->kind == CODE_EXIT_SLOT ||
           (exit->kind == CODE_EXIT_JUMP && red_zone_is_free_at_entry(code, exit->target));
}
