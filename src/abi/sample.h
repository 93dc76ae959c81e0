/* abi/sample.h: a traced thread at some past moment. dowse fills one in to fire a probe on that thread's behalf, in its
 * own copy of the agent; no target ever sees one. Targets only keep the history of their variables. */
#pragma once

#include "abi/context.h"

/* A word of a thread's `self->` variables was about to change. A context has a ring of these. */
struct abi_change {
    uint64_t time, earlier;
    uint32_t offset;
    uint32_t serial; /* written last: how many changes there have been, with this one */
};

enum { ABI_HISTORY_LENGTH = 1 << 15 };

struct abi_sample {
    struct abi_frame frame; /* its registers, with the stack pointer among them */
    uint64_t pc;            /* 0 if it has no stack */
    uint64_t marker;        /* 0, or an address to put in its stack as the innermost frame */
    const char *stack;      /* a copy, from the stack pointer up */
    uint64_t stack_size;
    uint64_t builtins[ABI_BUILTIN_VTIMESTAMP]; /* by abi_builtin */
    char *variables;
    uint64_t thread_key;
    uint64_t arguments[ABI_PLAIN_ARGUMENTS];
    /* The agent's. */
    bool is_forgotten; /* what a speculation was at the time is no longer known */
    struct abi_unwind_rule first_rule;
    struct abi_walk walk; /* where a trial walk ended */
};
