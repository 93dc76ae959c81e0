/* agent/syscall.c: syscall probes where a compiled handler will not do: the number is known only now, or the call makes
 * or ends a thread or a program. x86-64. */
#include "agent/events.h"

enum { LARGEST_ERRNO = 4095, ARGUMENTS = 6 };

/* The kernel ignores the upper half. */
static uint32_t number_in(uint64_t word) {
    return LEAST((uint32_t)word, (uint32_t)ABI_SYSCALL_OTHER);
}

static OUT_OF_LINE void fire_entry(struct abi_frame *frame, uint32_t number, const uint64_t arguments[ARGUMENTS]) {
    const struct abi_firing *firing = agent_event(ABI_EVENT_SYSCALL_ENTRY + number);
    struct abi_context *context = agent_begin_event(frame, firing);
    if (!context)
        return;
    for (size_t i = 0; i < ARGUMENTS; i++)
        context->arguments[i] = arguments[i];
    agent_finish_as(context, frame->site, *firing);
}

void agent_fire_syscall_return(struct abi_frame *frame, uint32_t number, int64_t result) {
    const struct abi_firing *firing = agent_event(ABI_EVENT_SYSCALL_RETURN + number);
    struct abi_context *context = agent_begin_event(frame, firing);
    if (!context)
        return;
    bool has_failed = result < 0 && result >= -LARGEST_ERRNO;
    context->error_number = has_failed ? (int32_t)-result : 0;
    context->arguments[0] = context->arguments[1] = (uint64_t)(has_failed ? -1 : result);
    agent_finish_as(context, frame->site, *firing);
}

/* The result will take the number's register. A clone's child has no memory of the call, but inherits the config. */
static OUT_OF_LINE void remember_number(const struct abi_frame *frame) {
    enum { SYSCALL_SIZE = 2 };
    uint32_t number = number_in(frame->rax);
    struct abi_context *thread = agent_thread();
    if (thread)
        agent_open_call(thread, frame->rsp)->what = number;
    if (number == __NR_fork || number == __NR_vfork || number == __NR_clone || number == __NR_clone3)
        STORE(&agent_config.cloning_site, agent_site(frame)->pc + SYSCALL_SIZE);
}

void agent_on_event_entry(struct abi_frame *frame) {
    uint32_t number = number_in(frame->rax);
    if (agent_site(frame)->flags & ABI_SITE_REMEMBERS)
        remember_number(frame);
    fire_entry(frame, number, (const uint64_t[]){frame->rdi, frame->rsi, frame->rdx, frame->r10, frame->r8, frame->r9});
    agent_proc_entry(frame, number);
}

/* Both musl and Go pass 0. musl gives up the stack by the call at this frame, whose return no probe can see. */
void agent_fire_last_call(struct abi_frame *frame) {
    static const uint64_t arguments[ARGUMENTS];
    if (!agent_config.events || !agent_thread())
        return;
    if (frame->rax == __NR_munmap && agent_event(ABI_EVENT_SYSCALL_RETURN + __NR_munmap)->probe)
        agent_count(ABI_UNSEEN_RETURNS);
    fire_entry(frame, __NR_exit, arguments);
    agent_proc_entry(frame, __NR_exit);
}

/* At a struct code_cancellable_call, whose bits are the site's `destination`. */
void agent_on_cancellable_entry(struct abi_frame *frame) {
    const struct abi_site *site = agent_site(frame);
    const uint64_t *stack = (const uint64_t *)frame->rsp - !(site->flags & ABI_SITE_NO_FRAME);
    uint32_t number = number_in(frame->rsi);
    if (*(const uint32_t *)frame->rdi & site->destination)
        return;
    struct abi_context *thread = site->flags & ABI_SITE_REMEMBERS ? agent_thread() : NULL;
    if (thread)
        agent_open_call(thread, frame->rsp)->what = number;
    fire_entry(frame, number, (const uint64_t[]){frame->rdx, frame->rcx, frame->r8, frame->r9, stack[1], stack[2]});
}

/* ABI_SYSCALL_COUNT if the thread was already in the call when the probes were armed, or has just been born. */
static OUT_OF_LINE uint32_t recall_number(struct abi_frame *frame) {
    struct abi_context *thread = agent_thread();
    struct abi_open_call *call = thread ? agent_find_call(thread, frame, false) : NULL;
    if (!call) {
        if (thread && frame->rax == 0 && LOAD(&agent_config.cloning_site) == agent_site(frame)->pc)
            agent_proc_birth(frame);
        return ABI_SYSCALL_COUNT;
    }
    uint32_t number = call->what;
    agent_close_call(thread, call);
    return number;
}

void agent_on_event_return(struct abi_frame *frame) {
    int32_t constant = agent_site(frame)->syscall;
    uint32_t number = constant >= 0 ? (uint32_t)constant : recall_number(frame);
    if (number < ABI_SYSCALL_COUNT && agent_proc_return(frame, number))
        agent_fire_syscall_return(frame, number, (int64_t)frame->rax);
}
