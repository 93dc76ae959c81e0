/* cprobe/runtime/stacks.h: which stack an address is on. Depths compare only within one stack, and coroutines and
 * signal handlers have their own. */
#pragma once

#include "cprobe/runtime/runtime.h"

enum { LARGEST_OTHER_STACK = 8 << 20 };

/* Of the calling thread. */
struct stack_span stack_find_own(void);
/* A call has begun on a stack that is not the thread's own. */
void stack_note_call(struct thread *thread);
/* Whether that call is over, and the frame at its place is another's: its coroutine has run on another thread. */
bool stack_is_reused(const struct thread *thread, const struct activation *call);

static inline bool span_holds(struct stack_span span, uint64_t address) {
    return address >= span.bottom && address < span.top;
}

/* Whether code with this stack pointer runs within the call. gates.S has the same test. */
static inline bool is_under(const struct thread *thread, const struct activation *call, uint64_t address) {
    return call->stack_pointer > address && call->stack_pointer < thread->stack.top && address >= thread->stack.bottom;
}

static inline void count_if_lost(const struct activation *call) {
    if (call->caller)
        __atomic_fetch_add(&runtime.control->lost_calls, 1, __ATOMIC_RELAXED);
}
