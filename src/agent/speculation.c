/* agent/speculation.c: hands out speculations. Each has a word that counts its beginnings and ends, and a ticket names
 * one use of it. A sample is fired late, so it looks up the ticket of its own moment in a log of the changes. */
#include "agent/agent.h"

static OUT_OF_LINE void log_change(uint32_t index, uint32_t earlier) {
    uint64_t serial = __atomic_fetch_add(&agent_shared.speculation_change_count, 1, __ATOMIC_SEQ_CST);
    struct abi_speculation_change *change = &agent_shared.speculation_changes[serial % ABI_SPECULATION_HISTORY];
    change->index = index;
    change->earlier = earlier;
    STORE(&change->time, agent_now());
    /* Until a change is written out, it must not pass for an old one. */
    STORE(&agent_shared.speculation_changes[(serial + ABI_SPECULATION_HISTORY / 8) % ABI_SPECULATION_HISTORY].time, 0);
}

/* Samples come in order, so their own changes need no undoing. */
static bool advance(uint32_t index, uint32_t use) {
    if (agent_config.program.samples_speculate && !agent_config.sample)
        log_change(index, use);
    return EXCHANGE_IF(&agent_shared.speculations[index], use, use + 1);
}

static OUT_OF_LINE uint32_t use_at_sample(uint32_t index, uint32_t use) {
    enum { KEPT = ABI_SPECULATION_HISTORY - ABI_SPECULATION_HISTORY / 8 };
    uint64_t count = LOAD(&agent_shared.speculation_change_count), serial = count, sampled_at = agent_now();
    for (; serial > 0 && count - serial < KEPT; serial--) {
        const struct abi_speculation_change *change =
            &agent_shared.speculation_changes[(serial - 1) % ABI_SPECULATION_HISTORY];
        uint64_t time = LOAD(&change->time);
        if (time && time <= sampled_at)
            break;
        if (time && change->index == index)
            use = change->earlier;
    }
    if (LOAD(&agent_shared.speculation_change_count) - serial < KEPT)
        return use;
    agent_config.sample->is_forgotten = true;
    return 0;
}

uint64_t agent_speculation(struct abi_call *call) {
    (void)call;
    for (uint32_t i = 0; i < agent_config.program.speculation_count; i++) {
        uint32_t use = LOAD(&agent_shared.speculations[i]);
        if (use % 2 == 0 && advance(i, use))
            return i + 1;
    }
    agent_count(ABI_DROPPED_SPECULATIONS);
    return 0;
}

uint64_t agent_speculation_ticket(struct abi_call *call) {
    uint64_t id = (uint64_t)call->arguments[0].integer;
    if (!id || id > agent_config.program.speculation_count)
        return 0;
    uint32_t use = LOAD(&agent_shared.speculations[id - 1]);
    if (agent_config.sample)
        use = use_at_sample((uint32_t)id - 1, use);
    return use % 2 ? (uint64_t)use << 32 | id : 0;
}

uint64_t agent_speculation_release(struct abi_call *call) {
    if ((uint64_t)call->arguments[0].integer > agent_config.program.speculation_count)
        return agent_set_fault(call, ABI_FAULT_ILLEGAL_OPERATION, 0);
    uint64_t ticket = agent_speculation_ticket(call);
    return ticket && advance((uint32_t)ticket - 1, (uint32_t)(ticket >> 32)) ? ticket : 0;
}
