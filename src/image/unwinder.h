/* image/unwinder.h: steps through a copy of a thread's stack, a frame at a time. x86-64 only. */
#pragma once

#include "abi/unwind.h"

#include <stdbool.h>
#include <stddef.h>

struct unwinder {
    uint64_t pc, sp, rbp, rbx;
    bool is_exact; /* `pc` is where the thread was interrupted, not a return address */
    uint64_t copy_start;
    const uint8_t *copy;
    size_t copy_size;
};

/* Goes to the caller's frame by the rule for `pc`. Returns false where the rule or the copy does not say how. */
bool unwinder_step(struct unwinder *walk, const struct abi_unwind_rule *rule);
