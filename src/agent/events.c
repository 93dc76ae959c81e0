/* agent/events.c: firing a probe from a table, and remembering a call from its entry to its return. */
#include "agent/events.h"

struct abi_context *agent_begin_event(struct abi_frame *frame, const struct abi_firing *firing) {
    struct abi_context *context = firing->routine ? agent_begin(frame) : NULL;
    for (int i = 0; context && i < ABI_PLAIN_ARGUMENTS; i++)
        context->arguments[i] = 0;
    return context;
}

void agent_fire_event(struct abi_frame *frame, const struct abi_firing *firing, uint64_t first, uint64_t second,
                      uint64_t third) {
    struct abi_context *context = agent_begin_event(frame, firing);
    if (!context)
        return;
    context->arguments[0] = first;
    context->arguments[1] = second;
    context->arguments[2] = third;
    agent_finish_as(context, frame->site, *firing);
}

struct abi_open_call *agent_open_call(struct abi_context *thread, uint64_t stack_pointer) {
    uint32_t count = thread->open_call_count++;
    COMPILER_FENCE();
    struct abi_open_call *call = &thread->open_calls[count % ABI_OPEN_CALLS];
    call->stack_pointer = stack_pointer;
    call->lock = 0;
    call->has_blocked = call->is_writer = false;
    return call;
}

struct abi_open_call *agent_find_call(struct abi_context *thread, const struct abi_frame *frame, bool is_lock) {
    uint32_t count = thread->open_call_count;
    for (uint32_t depth = 1; depth <= LEAST(count, ABI_OPEN_CALLS); depth++) {
        struct abi_open_call *call = &thread->open_calls[(count - depth) % ABI_OPEN_CALLS];
        if (call->stack_pointer == frame->rsp && (call->lock != 0) == is_lock)
            return call;
    }
    return NULL;
}

void agent_close_call(struct abi_context *thread, struct abi_open_call *call) {
    call->stack_pointer = 0;
    COMPILER_FENCE();
    if (call == &thread->open_calls[(thread->open_call_count - 1) % ABI_OPEN_CALLS])
        thread->open_call_count--;
}
