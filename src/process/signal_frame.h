/* process/signal_frame.h: recognises the context that the kernel saves for a signal's handler. x86-64.
 * Private to this folder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#define CONTEXT_WORD(member) (offsetof(ucontext_t, member) / sizeof(uint64_t))

enum {
    WORD_FLAGS = CONTEXT_WORD(uc_flags),
    WORD_LINK = CONTEXT_WORD(uc_link),
    WORD_SP = CONTEXT_WORD(uc_mcontext.gregs[REG_RSP]),
    WORD_PC = CONTEXT_WORD(uc_mcontext.gregs[REG_RIP]),
    WORD_SEGMENTS = CONTEXT_WORD(uc_mcontext.gregs[REG_CSGSFS]),
    WORD_FPU = CONTEXT_WORD(uc_mcontext.fpregs), /* the last that is read */
};

/* The kernel puts the floating-point state, aligned, just above the context that points to it. */
static inline bool is_signal_context(const uint64_t *words, uint64_t address) {
    enum { USER_CODE_SEGMENT = 0x33, KNOWN_CONTEXT_FLAGS = 7, FPU_STATE_DISTANCE = 1024 };
    return address % 16 == 0 && (uint16_t)words[WORD_SEGMENTS] == USER_CODE_SEGMENT &&
           words[WORD_FLAGS] <= KNOWN_CONTEXT_FLAGS && words[WORD_LINK] == 0 && words[WORD_FPU] % 64 == 0 &&
           words[WORD_FPU] - address < FPU_STATE_DISTANCE;
}

/* By the alternate stack that the thread had when the context was saved. */
static inline bool is_on_alternate_stack(const uint64_t *words, uint64_t address) {
    return address - words[CONTEXT_WORD(uc_stack.ss_sp)] < words[CONTEXT_WORD(uc_stack.ss_size)];
}
