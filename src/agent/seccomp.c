/* agent/seccomp.c: the program is about to install a seccomp filter, which may kill for any call that the agent makes.
 * So it makes no more, except those that grow the region or guard a side stack, if the filter plainly allows them.
 * x86-64. */
#include "abi/seccomp.h"
#include "agent/agent.h"

static const uint16_t growth_calls[] = {__NR_mremap, __NR_munlock, __NR_prlimit64};

enum { GROWTH_CALLS = sizeof(growth_calls) / sizeof(*growth_calls) };

/* A filter that comes on top of another cannot be read, so the reserves are taken then. */
static bool plainly_allows(const struct abi_context *context, uint64_t filter, uint32_t number) {
    return context && abi_filter_allows(agent_peek, context->tid, filter, number);
}

void agent_before_seccomp(uint64_t filter) {
    struct abi_context *context = agent_thread();
    bool may_grow = true, may_mask = plainly_allows(context, filter, __NR_rt_sigprocmask);
    for (int i = 0; i < GROWTH_CALLS; i++)
        may_grow &= plainly_allows(context, filter, growth_calls[i]);
    if (context) {
        agent_count(ABI_SECCOMP_FILTERS);
        agent_config.least_time = agent_now();
    }
    if (context && !may_grow)
        agent_take_reserves();
    /* Strict mode also forbids reading the cycle counter, so that thread fires nothing. */
    if (context && !filter) {
        context->silenced = true;
        context->key = ABI_NO_KEY;
    }
    for (int word = 0; word < ABI_SYSCALL_LIMIT / 64; word++) {
        uint64_t kept = (uint64_t)(may_mask && word == 0) << __NR_rt_sigprocmask;
        for (int i = 0; i < GROWTH_CALLS && may_grow; i++)
            kept |= (uint64_t)(growth_calls[i] / 64 == word) << growth_calls[i] % 64;
        __atomic_fetch_and(&agent_config.allowed_syscalls[word], kept, __ATOMIC_RELEASE);
    }
}
