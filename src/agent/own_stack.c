/* agent/own_stack.c: where a thread's own stack is, and how much of it is known to have room for the agent. */
#include "agent/agent.h"

static bool holds(struct abi_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* glibc and musl keep a thread's descriptor at the top of its stack, and in it the start and size of that block, side
 * by side. Where varies by version, so look for a pair that describes a block with the descriptor at its top. glibc
 * has the size of the guard next; musl's is two pages unless the program chose another, and comes two words later. */
static void read_descriptor(struct abi_context *context) {
    enum { GLIBC_WORDS = 256, MUSL_WORDS = 16, LEAST_STACK = 2 * ABI_PAGE };
    bool is_musl = agent_config.tid_word < 8 * MUSL_WORDS;
    const uint64_t *words;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(words)); /* x86-64 */
    uint64_t descriptor = (uint64_t)words;
    for (int i = 0; i < (is_musl ? MUSL_WORDS : GLIBC_WORDS); i++) {
        uint64_t start = words[i];
        uint64_t end = start + words[i + 1];
        if (!start || start % ABI_PAGE || start >= descriptor - LEAST_STACK || end - descriptor > 2 * ABI_PAGE)
            continue;
        uint64_t guard = words[i + (is_musl ? 4 : 2)];
        if (guard % ABI_PAGE || guard >= descriptor - start)
            continue;
        context->stack = (struct abi_range){start + guard, descriptor};
        context->room = (struct abi_range){start + guard + ABI_PAGE, descriptor};
        return;
    }
}

/* The only thread of a forked child stays on the stack that it had in the parent. */
void agent_find_stack(struct abi_context *context) {
    context->stack = context->room = (struct abi_range){0};
    context->fibres_end = 0;
    if (context->key == context->tid && agent_config.tid_word > ABI_NO_TID_WORD)
        read_descriptor(context);
    if (context->tid == agent_process.inner_pid &&
        (!context->stack.end || holds(agent_config.main_stack, context->stack.end))) {
        context->stack = agent_config.main_stack;
        context->room = agent_config.main_room;
    }
}

uint64_t agent_stack_end(const struct abi_context *context) {
    const struct abi_frame *frame = context->busy;
    bool is_go = agent_config.sites[context->site].flags & ABI_SITE_GO;
    struct abi_range stack = is_go ? *(const struct abi_range *)frame->r14 : context->stack;
    return holds(stack, frame->rsp) ? stack.end : 0;
}

/* The thread's own frames then lie below it, for as long as it is in use. */
void agent_note_stack(uint64_t start) {
    if (holds(agent_config.main_room, start))
        agent_config.main_room.end = start;
    for (struct abi_context *context = agent_thread(); context; context = context->nested)
        if (holds(context->room, start))
            context->room.end = start;
}

void agent_note_fibre(uint64_t start, uint64_t size) {
    agent_note_stack(start);
    for (struct abi_context *context = agent_thread(); context; context = context->nested)
        if (holds(context->stack, start) && start + size > context->fibres_end)
            context->fibres_end = start + size;
}

static bool may_be_coroutine(const struct abi_context *context, uint64_t address) {
    return holds(context->stack, address) ? address >= context->room.end && address <= context->fibres_end
                                          : context->stack.end != 0;
}

/* A coroutine is known by where its frames end. Those of a signal handler lead back to the stack that it interrupted.
 */
uint64_t agent_stack_place(struct abi_context *context) {
    if (agent_config.answer)
        return agent_config.sample ? context->busy->rsp : 0;
    const struct abi_frame *frame = context->busy;
    if (agent_config.sites[context->site].flags & ABI_SITE_GO) {
        uint64_t end = agent_stack_end(context);
        uint64_t goroutine = end ? *(const uint64_t *)(frame->r14 + agent_config.goroutine_id) : 0;
        return goroutine ? abi_stack_place(goroutine, frame->rsp, end) : frame->rsp;
    }
    uint64_t base = may_be_coroutine(context, frame->rsp) ? agent_stack_base(context) : 0;
    return base && may_be_coroutine(context, base) ? abi_stack_place(base >> 4, frame->rsp, base) : frame->rsp;
}

/* The runtimes of unmasked sites never switch in a signal's handler. */
void agent_note_place(struct abi_context *context, const struct abi_frame *frame) {
    if (!holds(context->room, frame->rsp) && frame->site && !(agent_site(frame)->flags & ABI_SITE_UNMASKED))
        context->has_fibres = true;
}
