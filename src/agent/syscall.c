/* agent/syscall.c: syscall probes where a compiled handler will not do: the number is known only now, or the call makes
 * or ends a thread or a program. x86-64. */
#include "agent/events.h"

enum { LARGEST_ERRNO = 4095, SIDE_STACK_SIZE = 30 << 10 /* with room for a signal's frame */ };

void agent_call_on_stack(struct abi_frame *frame, void (*function)(struct abi_frame *), char *top);

static OUT_OF_LINE void fire_entry(struct abi_frame *frame, const struct abi_firing *firing) {
    static const uint8_t registers[] = {ABI_RDI, ABI_RSI, ABI_RDX, ABI_R10, ABI_R8, ABI_R9};
    struct abi_context *context = agent_begin_event(frame, firing);
    if (!context)
        return;
    for (size_t i = 0; i < sizeof(registers); i++)
        context->arguments[i] = frame->registers[registers[i]];
    agent_finish_as(context, (uint32_t)frame->site, *firing);
}

void agent_fire_syscall_return(struct abi_frame *frame, uint32_t number, int64_t result) {
    const struct abi_firing *firing = agent_event(ABI_EVENT_SYSCALL_RETURN + number);
    struct abi_context *context = agent_begin_event(frame, firing);
    if (!context)
        return;
    bool has_failed = result < 0 && result >= -LARGEST_ERRNO;
    context->error_number = has_failed ? (int32_t)-result : 0;
    context->arguments[0] = context->arguments[1] = (uint64_t)(has_failed ? -1 : result);
    agent_finish_as(context, (uint32_t)frame->site, *firing);
}

/* The result will take the number's register. A clone's child has no memory of the call, but inherits the config. */
static OUT_OF_LINE void remember_number(const struct abi_frame *frame) {
    enum { SYSCALL_SIZE = 2 };
    uint32_t number = (uint32_t)frame->registers[ABI_RAX];
    struct abi_context *thread = agent_thread();
    if (thread)
        agent_open_call(thread, frame)->what = number;
    if (number == __NR_fork || number == __NR_vfork || number == __NR_clone || number == __NR_clone3)
        STORE(&agent_config.cloning_site, agent_site(frame)->pc + SYSCALL_SIZE);
}

static OUT_OF_LINE void enter(struct abi_frame *frame) {
    uint32_t number = (uint32_t)frame->registers[ABI_RAX];
    if (agent_site(frame)->flags & ABI_SITE_REMEMBERS)
        remember_number(frame);
    if (number >= ABI_SYSCALL_LIMIT)
        return;
    fire_entry(frame, agent_event(ABI_EVENT_SYSCALL_ENTRY + number));
    agent_proc_entry(frame, number);
}

/* ABI_SYSCALL_LIMIT if the thread was already in the call when the probes were armed, or has just been born. */
static OUT_OF_LINE uint32_t recall_number(struct abi_frame *frame) {
    struct abi_context *thread = agent_thread();
    struct abi_open_call *call = thread ? agent_find_call(thread, frame, false) : NULL;
    if (!call) {
        if (thread && frame->registers[ABI_RAX] == 0 && LOAD(&agent_config.cloning_site) == agent_site(frame)->pc)
            agent_proc_birth(frame);
        return ABI_SYSCALL_LIMIT;
    }
    uint32_t number = call->what;
    agent_close_call(thread, call);
    return number;
}

static OUT_OF_LINE void leave(struct abi_frame *frame) {
    int32_t constant = agent_site(frame)->syscall;
    uint32_t number = constant >= 0 ? (uint32_t)constant : recall_number(frame);
    if (number < ABI_SYSCALL_LIMIT && agent_proc_return(frame, number))
        agent_fire_syscall_return(frame, number, (int64_t)frame->registers[ABI_RAX]);
}

/* Go makes its calls from functions that may have only a few hundred bytes of stack left. A signal handler that comes
 * meanwhile has a large stack of its own. */
static void call_with_room(struct abi_frame *frame, void (*function)(struct abi_frame *)) {
    struct abi_context *thread = agent_thread();
    if (!thread)
        return;
    if (thread->is_on_side_stack)
        return function(frame);
    thread->is_on_side_stack = true;
    COMPILER_FENCE();
    if (!thread->side_stack_block)
        thread->side_stack_block = agent_take_block(SIDE_STACK_SIZE, 0);
    if (thread->side_stack_block)
        agent_call_on_stack(frame, function, (char *)agent_block(thread->side_stack_block)->words + SIDE_STACK_SIZE);
    else
        agent_count(ABI_DROPPED_FIRINGS);
    thread->is_on_side_stack = false;
}

void agent_on_event_entry(struct abi_frame *frame) {
    if (agent_site(frame)->flags & ABI_SITE_CRAMPED)
        return call_with_room(frame, enter);
    enter(frame);
}

void agent_on_event_return(struct abi_frame *frame) {
    if (agent_site(frame)->flags & ABI_SITE_CRAMPED)
        return call_with_room(frame, leave);
    leave(frame);
}
