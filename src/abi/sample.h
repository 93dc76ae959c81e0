/* abi/sample.h: a traced thread at some past moment. dowse fills one in to fire a probe on that thread's behalf, in its
 * own copy of the agent; no target ever sees one. */
#pragma once

#include "abi/context.h"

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
    struct abi_unwind_rule first_rule;
    struct abi_walk walk; /* where a trial walk ended */
};
