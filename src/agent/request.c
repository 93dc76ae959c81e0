/* agent/request.c: asking dowse for something, and waiting a bounded time for it. */
#include "agent/agent.h"

#include <linux/futex.h>

/* In dozes. dowse may be stopped, or stuck behind a pager; arming a large library takes it seconds. */
enum { PATIENCE = 5000, PATIENCE_ONCE_TAKEN = 60000, SPINS_IN_A_DOZE = 20000 };

static void wake(uint32_t *word) {
    agent_syscall3(__NR_futex, (long)word, FUTEX_WAKE, INT32_MAX);
}

void agent_ring(void) {
    if (!__atomic_exchange_n(&agent_shared.doorbell, 1, __ATOMIC_SEQ_CST))
        wake(&agent_shared.doorbell);
}

void agent_doze(uint32_t *word, uint32_t value) {
    if (agent_may_call(__NR_futex)) {
        const long timeout[2] = {0, AGENT_MILLISECOND};
        agent_syscall(__NR_futex, (long)word, FUTEX_WAIT, value, (long)timeout, 0, 0);
        return;
    }
    for (int i = 0; i < SPINS_IN_A_DOZE && LOAD(word) == value; i++)
        __builtin_ia32_pause(); /* x86-64 */
}

struct abi_request *agent_request_open(enum abi_request_kind kind) {
    for (int dozes = 0; dozes < PATIENCE && !agent_is_quiet(); dozes++) {
        for (int i = 0; i < ABI_REQUEST_SLOTS; i++) {
            struct abi_request *request = &agent_shared.requests[i];
            if (!EXCHANGE_IF(&request->state, ABI_REQUEST_FREE, ABI_REQUEST_CLAIMED))
                continue;
            request->kind = kind;
            request->token = agent_config.identity.token;
            request->inner_pid = (uint32_t)agent_syscall3(__NR_getpid, 0, 0, 0);
            request->inner_tid = (uint32_t)agent_syscall3(__NR_gettid, 0, 0, 0);
            request->text[0] = '\0';
            return request;
        }
        agent_doze(&agent_shared.requests[0].state, LOAD(&agent_shared.requests[0].state));
    }
    if (!agent_is_quiet())
        agent_count(ABI_UNANSWERED_REQUESTS);
    return NULL;
}

static void make_syscall(struct abi_request *request) {
    int64_t *values = request->values;
    bool is_expected = values[0] == __NR_mmap || values[0] == __NR_munmap || values[0] == __NR_mremap ||
                       values[0] == __NR_munlock || values[0] == __NR_mprotect;
    values[0] = is_expected ? agent_syscall(values[0], values[1], values[2], values[3], values[4], values[5], values[6])
                            : -AGENT_EPERM;
    EXCHANGE_IF(&request->state, ABI_REQUEST_SYSCALL, ABI_REQUEST_TAKEN);
    wake(&request->state);
}

/* If this fails, the request is already closed. */
bool agent_request_ask(struct abi_request *request) {
    if (agent_config.answer) {
        agent_config.answer(agent_config.answer_self, request);
        return true;
    }
    STORE(&request->state, ABI_REQUEST_ASKED);
    agent_ring();
    for (int dozes = 0;; dozes++) {
        uint32_t state = LOAD(&request->state);
        if (state == ABI_REQUEST_ANSWERED)
            return true;
        if (state == ABI_REQUEST_SYSCALL) {
            make_syscall(request);
            continue;
        }
        bool is_late = dozes > (state == ABI_REQUEST_ASKED ? PATIENCE : PATIENCE_ONCE_TAKEN);
        if ((is_late || agent_is_quiet()) && EXCHANGE_IF(&request->state, state, ABI_REQUEST_FREE)) {
            if (is_late)
                agent_count(ABI_UNANSWERED_REQUESTS);
            return false;
        }
        agent_doze(&request->state, state);
    }
}

void agent_request_close(struct abi_request *request) {
    STORE(&request->state, ABI_REQUEST_FREE);
}
