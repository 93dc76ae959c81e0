/* agent/history.c: keeps what a thread's `self->` variables held before, for the profile probes that read them. */
#include "agent/agent.h"

/* Just before the variable at `offset` changes. `type` is its size, or ABI_VALUE_STRING. */
void agent_note_change(struct abi_context *context, uint64_t offset, uint64_t type) {
    while (context->outer)
        context = context->outer;
    if (!context->history_block)
        context->history_block = agent_take_block(ABI_HISTORY_LENGTH * sizeof(struct abi_change), 0);
    struct abi_change *changes = (struct abi_change *)agent_block(context->history_block)->words;
    uint64_t time = agent_now();
    uint64_t end = offset + (type & ABI_VALUE_STRING ? agent_packed_size(context->variables + offset) : type);
    for (; offset < end; offset += 8) {
        uint64_t serial = 1;
        __asm__ volatile("xadd %0, %1"
                         : "+r"(serial), "+m"(context->history_count)
                         :
                         : "memory"); /* x86-64: signal-safe */
        struct abi_change *change = &changes[serial % ABI_HISTORY_LENGTH];
        if (!context->history_block)
            return;
        change->time = time;
        change->earlier = *(const uint64_t *)(context->variables + offset);
        change->offset = (uint32_t)offset;
        STORE(&change->serial, (uint32_t)serial + 1);
    }
}
