/* agent/seccomp.c: the program is about to install a seccomp filter, which may kill for any call that the agent makes.
 * So it makes no more, except those that the region grows by, if the filter plainly allows them. x86-64. */
#include "agent/agent.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

static const uint16_t growth_calls[] = {__NR_mremap, __NR_munlock, __NR_prlimit64};

enum { GROWTH_CALLS = sizeof(growth_calls) / sizeof(*growth_calls) };

static bool is_taken(const struct sock_filter *jump, uint32_t value) {
    uint32_t test = BPF_OP(jump->code);
    return test == BPF_JEQ   ? value == jump->k
           : test == BPF_JGT ? value > jump->k
           : test == BPF_JGE ? value >= jump->k
                             : (value & jump->k) != 0;
}

/* False too if the filter looks at more than the architecture and the call's number. Jumps only go forward. */
static bool plainly_allows(uint32_t tid, const struct sock_fprog *filter, uint32_t number) {
    uint32_t value = 0;
    struct sock_filter step;
    for (uint64_t at = 0; at < filter->len && agent_peek(tid, &step, (uint64_t)(filter->filter + at), sizeof(step));
         at++) {
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, nr))
            value = number;
        else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, arch))
            value = AUDIT_ARCH_X86_64;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
            at += is_taken(&step, value) ? step.jt : step.jf;
        else
            return step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_ALLOW;
    }
    return false;
}

/* A filter that comes on top of another cannot be read, so the reserves are taken then. */
static bool allows_growth(uint32_t tid, uint64_t address) {
    struct sock_fprog filter;
    bool is_allowed = address && agent_peek(tid, &filter, address, sizeof(filter));
    for (int i = 0; i < GROWTH_CALLS && is_allowed; i++)
        is_allowed = plainly_allows(tid, &filter, growth_calls[i]);
    return is_allowed;
}

void agent_before_seccomp(uint64_t filter) {
    struct abi_context *context = agent_thread();
    bool may_grow = context && allows_growth(context->tid, filter);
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
        uint64_t kept = 0;
        for (int i = 0; i < GROWTH_CALLS && may_grow; i++)
            kept |= (uint64_t)(growth_calls[i] / 64 == word) << growth_calls[i] % 64;
        __atomic_fetch_and(&agent_config.allowed_syscalls[word], kept, __ATOMIC_RELEASE);
    }
}
