/* agent/request.c: asking dowse for something, and waiting for as long as it is there to answer. */
#include "agent/agent.h"

#include <linux/futex.h>

/* In dozes, even for a dowse that is there. Arming a large library takes it seconds. */
enum { LONGEST_WAIT = 60000 };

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
    abi_presence_spin(&agent_shared.presence, word, value);
}

/* Moving a sleeper to the futex that it is on changes nothing. */
static long count_sleepers(uint32_t *word) {
    return agent_syscall(__NR_futex, (long)word, FUTEX_CMP_REQUEUE, 0, 1, (long)word, 0);
}

bool agent_await_dowse(uint32_t *word, uint32_t value) {
    return abi_presence_await(&agent_shared.presence, count_sleepers, agent_doze, word, value);
}

/* The process's own note comes first, since the counter makes dowse look there. */
static void note_missed(enum abi_request_kind kind) {
    struct abi_missed *missed = &agent_config.missed;
    if (agent_is_quiet())
        return;
    if (kind == ABI_REQUEST_LOADER || kind == ABI_REQUEST_MAPPED || kind == ABI_REQUEST_CODE_MAPPED)
        __atomic_fetch_add(&missed->libraries, 1, __ATOMIC_SEQ_CST);
    else if (kind == ABI_REQUEST_FORKED)
        STORE(&missed->birth, true);
    else if (kind == ABI_REQUEST_ADD_METHOD || kind == ABI_REQUEST_SET_METHOD)
        STORE(&missed->methods, true);
    agent_count(ABI_UNANSWERED_REQUESTS);
}

static bool may_wait(int dozes) {
    return !agent_is_quiet() && (dozes < LONGEST_WAIT || !LOAD(&agent_shared.presence.is_bounded));
}

struct abi_request *agent_request_open(enum abi_request_kind kind) {
    uint32_t *first = &agent_shared.requests[0].state;
    for (int dozes = 0; may_wait(dozes) && (agent_config.answer || !abi_presence_is_lost(&agent_shared.presence));) {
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
        if (!agent_await_dowse(first, LOAD(first)))
            break;
        dozes += dozes < LONGEST_WAIT;
    }
    note_missed(kind);
    return NULL;
}

static void make_syscall(struct abi_request *request) {
    int64_t *values = request->values;
    bool is_expected = values[0] == __NR_mmap || values[0] == __NR_munmap || values[0] == __NR_mremap ||
                       values[0] == __NR_munlock || values[0] == __NR_mprotect;
    values[0] = is_expected ? agent_syscall(values[0], values[1], values[2], values[3], values[4], values[5], values[6])
                            : -AGENT_EPERM;
    EXCHANGE_IF(&request->state, ABI_REQUEST_SYSCALL, ABI_REQUEST_KEPT);
    wake(&request->state);
}

static bool await_answer(struct abi_request *request) {
    enum abi_request_kind kind = request->kind;
    STORE(&request->state, ABI_REQUEST_ASKED);
    agent_ring();
    for (int dozes = 0;; dozes += dozes < LONGEST_WAIT) {
        uint32_t state = LOAD(&request->state);
        if (state == ABI_REQUEST_ANSWERED)
            return true;
        if (state == ABI_REQUEST_SYSCALL) {
            make_syscall(request);
        } else if (state == ABI_REQUEST_KEPT && may_wait(dozes)) {
            agent_doze(&request->state, state);
        } else if ((!may_wait(dozes) || !agent_await_dowse(&request->state, state)) &&
                   EXCHANGE_IF(&request->state, state,
                               state == ABI_REQUEST_ASKED ? ABI_REQUEST_FREE : ABI_REQUEST_ABANDONED)) {
            note_missed(kind);
            return false;
        }
    }
}

/* If this fails, the request is already closed. */
bool agent_request_ask(struct abi_request *request) {
    if (agent_config.answer) {
        agent_config.answer(agent_config.answer_self, request);
        return true;
    }
    bool is_exec = request->kind == ABI_REQUEST_EXEC;
    uint64_t paused_at = agent_pause_stopwatch();
    bool is_answered = await_answer(request);
    uint64_t waited = agent_resume_stopwatch(paused_at);
    if (is_exec && waited)
        agent_note_exec_wait(waited);
    return is_answered;
}

void agent_request_close(struct abi_request *request) {
    STORE(&request->state, ABI_REQUEST_FREE);
}
