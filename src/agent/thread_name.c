/* agent/thread_name.c: leaves a thread's name for a recording, since the thread may be gone before dowse looks. */
#include "agent/agent.h"

#include <linux/prctl.h>

void agent_note_name(const struct abi_context *context, uint64_t new_name) {
    if (!agent_config.program.is_recording || agent_config.answer || !agent_may_call(__NR_prctl))
        return;
    struct abi_thread_name *name = &agent_shared.thread_names[context->tid % ABI_THREAD_NAMES];
    STORE(&name->tid, 0);
    name->pid = context->pid;
    if ((new_name && agent_peek(context->tid, name->text, new_name, sizeof(name->text))) ||
        agent_syscall3(__NR_prctl, PR_GET_NAME, (long)name->text, 0) == 0)
        STORE(&name->tid, context->tid);
}

/* An exec gives the thread another. */
void agent_forget_name(uint32_t tid) {
    EXCHANGE_IF(&agent_shared.thread_names[tid % ABI_THREAD_NAMES].tid, tid, 0);
}
