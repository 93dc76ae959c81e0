/* Gives up a firing that a signal handler interrupted and will never return to. Its data is not used again, since a
 * nested probe may have been left with a pointer to it. */
#include "cprobe/runtime/stacks.h"

static bool is_on_side_stack(uint64_t address) {
    return local.side_stack && address - (uintptr_t)local.side_stack <= SIDE_STACK_SIZE;
}

/* A handler's own stack may be a local array of the thread's, and so lie above the firing. */
static bool is_outside(const struct thread *thread, uint64_t from, uint64_t address) {
    uint64_t firing = thread->busy_at;
    bool is_firing_at_home = span_holds(thread->stack, firing);
    if (firing == BUSY_FOR_GOOD || is_on_side_stack(address))
        return false;
    bool is_beyond = span_holds(thread->stack, address)
                         ? address > firing || !is_firing_at_home
                         : address != from && !is_firing_at_home && address - firing < LARGEST_OTHER_STACK;
    if (!is_beyond)
        return false;
    struct stack_span handler = system_signal_stack(from);
    return !span_holds(handler, address) || (span_holds(handler, firing) && address > firing);
}

bool firing_abandon_if_left(struct thread *thread, uint64_t from, uint64_t address) {
    if (!is_outside(thread, from, address))
        return false;
    if (is_on_side_stack(thread->busy_at))
        local.left_at = 0;
    thread->busy_at = BUSY_FOR_GOOD;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_fetch_add(&runtime.control->cut_firings, 1, __ATOMIC_RELAXED);
    instances_mend(thread);
    struct activation *cut = thread->closing;
    if (!cut && thread->calls && !thread->calls->has_entered) {
        cut = thread->calls;
        thread->calls = cut->older;
    }
    if (thread->keeps_floats)
        pthread_setcancelstate(thread->cancel_state, NULL);
    *thread->running = thread->keeps_floats = thread->borrowed_count = 0;
    thread->closing = NULL;
    thread->frame = NULL;
    thread->guards[GUARD_HAS_CALLS] = thread->calls != NULL;
    if (cut) {
        instances_end(thread, cut);
        cut->instance->activations--;
    }
    if (thread->keeps_floats)
        floats_restore(thread);
    __atomic_store_n(&thread->busy_at, 0, __ATOMIC_RELEASE);
    return true;
}
