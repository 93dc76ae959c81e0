/* musl, and glibc from 2.41, make every cancellable system call in one stub: it tests the thread's flag, moves its
 * arguments into place, and makes the call. Their signal handler cancels a thread that it finds in the stub, and
 * otherwise leaves that to the test. A thread that was in a trampoline between the two would sleep for good, so the
 * stub is never patched, and its callers are probed instead. */
#include "x86/module.h"

enum { MOVES = 9, LONGEST_TEST = 4 /* instructions */, NEAR_SIZE = 5 };

static const uint8_t moves[] = {0x49, 0x89, 0xfb, 0x48, 0x89, 0xf0, 0x48, 0x89, 0xd7, 0x48, 0x89,
                                0xce, 0x4c, 0x89, 0xc2, 0x4d, 0x89, 0xca, 0x4c, 0x8b, 0x44, 0x24,
                                0x08, 0x4c, 0x8b, 0x4c, 0x24, 0x10, 0x4c, 0x89, 0x5c, 0x24, 0x08};

struct instruction *cancellable_stub(const struct code *code, struct instruction *syscall) {
    const struct piece *piece = module_piece_at(code, syscall->address);
    if (syscall->address - piece->start <= sizeof(moves) || syscall - piece->instructions <= MOVES ||
        memcmp(piece_bytes(piece, syscall->address - sizeof(moves)), moves, sizeof(moves)) != 0)
        return NULL;
    struct instruction *branch = syscall - MOVES - 1;
    struct instruction *first = branch;
    while (!(first->flags & IS_ENTERED) && branch - first < LONGEST_TEST && instruction_runs_on(first - 1))
        first--;
    return branch->kind == INSTRUCTION_BRANCH ? first : NULL;
}

/* glibc tests one bit of the flag, with `testb $bit, (%rdi)`. */
static uint32_t cancelled_bits(const struct code *code, const struct instruction *syscall) {
    const struct instruction *test = syscall - MOVES - 2;
    const uint8_t *bytes = test->length == 3 ? instruction_bytes(code, test) : NULL;
    return bytes && bytes[0] == 0xf6 && bytes[1] == 0x07 ? bytes[2] : UINT32_MAX;
}

void code_cancellable_calls(struct code *code, const struct code_syscall *found, code_cancellable_vector *calls) {
    struct instruction *syscall = flow_instruction_at(code, found->address);
    uint64_t stub = cancellable_stub(code, syscall)->address;
    VECTOR_EACH (piece, &code->pieces) {
        for (uint64_t at = piece->start; at + NEAR_SIZE <= piece->end; at++) {
            const uint8_t *bytes = piece_bytes(piece, at);
            if (at + NEAR_SIZE + (uint64_t)(int64_t)decode_int32(bytes + 1) != stub)
                continue;
            const struct instruction *call = flow_instruction_at(code, at);
            if ((call->kind == INSTRUCTION_CALL || call->kind == INSTRUCTION_JUMP) && instruction_target(call) == stub)
                VECTOR_PUSH(calls,
                            {call->address, piece->body->is_stray ? SIZE_MAX : (size_t)(piece->body - code->bodies),
                             call->kind == INSTRUCTION_JUMP, cancelled_bits(code, syscall), instruction_end(call)});
        }
    }
}
