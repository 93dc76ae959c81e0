/* agent/proc.c: the proc provider's probes, as the system calls that cause them show them. x86-64. */
#include "agent/events.h"

enum { CHILD_EXITED = 1, LAST_SIGNAL = 64 };

static void fire(struct abi_frame *frame, enum abi_event event, uint64_t first) {
    agent_fire_event(frame, agent_event(event), first, 0, 0);
}

static uint32_t own_pid(void) {
    long pid = agent_syscall3(__NR_getpid, 0, 0, 0);
    return pid > 0 ? (uint32_t)pid : agent_process.inner_pid;
}

static struct abi_exec *find_exec(uint32_t inner_pid) {
    for (struct abi_exec *exec = agent_shared.execs; exec < agent_shared.execs + ABI_EXEC_SLOTS; exec++)
        if (LOAD(&exec->inner_pid) == inner_pid)
            return exec;
    return NULL;
}

/* The block was taken by another program, which may have mapped more of the pool. */
static bool has_variables(uint32_t block) {
    return agent_reach(ABI_PART_POOL, (char *)agent_block(block)->words + agent_config.program.variables_size);
}

static void free_exec(struct abi_exec *exec) {
    uint32_t block = __atomic_exchange_n(&exec->variables_block, 0, __ATOMIC_SEQ_CST);
    if (block && has_variables(block))
        agent_give_block(block);
    STORE(&exec->inner_pid, 0);
}

/* The thread keeps its `self->` variables in the new program, as under DTrace. */
static OUT_OF_LINE void leave_for_exec(uint32_t number) {
    const struct abi_context *thread = agent_thread();
    uint32_t pid = thread ? own_pid() : 0;
    struct abi_exec *exec = pid ? find_exec(pid) : NULL;
    if (exec)
        free_exec(exec);
    while (pid && (exec = find_exec(0)) && !EXCHANGE_IF(&exec->inner_pid, 0, pid))
        continue;
    if (pid && !exec)
        agent_count(ABI_DROPPED_FIRINGS);
    if (!exec)
        return;
    uint64_t size = agent_config.program.variables_size;
    exec->token = agent_config.identity.token;
    exec->syscall = number;
    exec->held_since = 0;
    exec->thread_key = thread->thread_key;
    exec->variables_block = size ? agent_take_block(size, 0) : 0;
    if (exec->variables_block)
        agent_copy_bytes(NULL, (char *)agent_block(exec->variables_block)->words, thread->variables, size);
    else if (size)
        agent_count(ABI_DROPPED_VARIABLES);
}

void agent_note_exec_wait(uint64_t waited) {
    const struct abi_exec *exec = find_exec(own_pid());
    if (exec && exec->variables_block && has_variables(exec->variables_block))
        agent_block(exec->variables_block)->words[0] += waited;
}

/* Returns the number of the call that started this program, or 0 if nothing is owed. */
static OUT_OF_LINE uint32_t arrive_from_exec(void) {
    struct abi_exec *exec = agent_config.events ? find_exec(agent_process.inner_pid) : NULL;
    struct abi_context *thread = exec && exec->token != agent_config.identity.token ? agent_thread() : NULL;
    if (!thread)
        return 0;
    uint32_t number = exec->syscall == __NR_execveat ? __NR_execveat : __NR_execve;
    thread->thread_key = exec->thread_key;
    if (exec->variables_block && !has_variables(exec->variables_block))
        agent_count(ABI_DROPPED_VARIABLES);
    else if (exec->variables_block)
        agent_copy_bytes(NULL, thread->variables, (const char *)agent_block(exec->variables_block)->words,
                         agent_config.program.variables_size);
    if (agent_config.program.has_stopwatches)
        agent_resume_stopwatch(exec->held_since);
    free_exec(exec);
    return number;
}

void agent_on_program_start(struct abi_frame *frame) {
    uint32_t number = arrive_from_exec();
    if (!number)
        return;
    fire(frame, ABI_EVENT_EXEC_SUCCESS, 0);
    agent_fire_syscall_return(frame, number, 0);
}

static OUT_OF_LINE void fail_exec(struct abi_frame *frame) {
    struct abi_exec *exec = agent_thread() ? find_exec(own_pid()) : NULL;
    if (exec)
        free_exec(exec);
    fire(frame, ABI_EVENT_EXEC_FAILURE, -frame->rax);
}

/* Two threads may call exit at once. A vfork child has its parent's token, and leaves no mark. */
static OUT_OF_LINE void end_process(struct abi_frame *frame) {
    const struct abi_context *thread = agent_thread();
    uint32_t token = agent_config.identity.token;
    fire(frame, ABI_EVENT_LWP_EXIT, 0);
    if (thread && (thread->pid != agent_config.identity.pid ||
                   __atomic_exchange_n(&agent_shared.exited[token % ABI_EXIT_SLOTS], token, __ATOMIC_SEQ_CST) != token))
        fire(frame, ABI_EVENT_EXIT, CHILD_EXITED);
}

static OUT_OF_LINE int32_t ask_for_pid(enum abi_process_fact fact, int32_t id) {
    struct abi_request *request = agent_thread() ? agent_request_open(ABI_REQUEST_PROCESS_FACT) : NULL;
    if (!request)
        return 0;
    request->values[1] = id;
    request->values[2] = fact;
    if (!agent_request_ask(request))
        return 0;
    int32_t pid = (int32_t)request->values[0];
    agent_request_close(request);
    return pid;
}

/* A thread that signals itself may never return, so this fires beforehand; signal 0 tells whether it would fail. */
static OUT_OF_LINE void send_signal(struct abi_frame *frame, uint32_t number) {
    bool names_both = number == __NR_tgkill || number == __NR_rt_tgsigqueueinfo;
    int32_t signal = (int32_t)(names_both ? frame->rdx : frame->rsi);
    int32_t pid = (int32_t)frame->rdi;
    int32_t tid = names_both ? (int32_t)frame->rsi : pid;
    if (!agent_event(ABI_EVENT_SIGNAL_SEND)->routine || signal <= 0 || signal > LAST_SIGNAL || !agent_thread())
        return;
    long trial = number == __NR_rt_tgsigqueueinfo ? __NR_tgkill : number == __NR_rt_sigqueueinfo ? __NR_kill : number;
    if (agent_may_call(trial) && agent_syscall3(trial, pid, names_both ? tid : 0, 0) < 0)
        return;
    if (number == __NR_pidfd_send_signal)
        pid = tid = ask_for_pid(ABI_FACT_PIDFD, pid);
    else if (number == __NR_tkill)
        pid = ask_for_pid(ABI_FACT_PROCESS, tid);
    agent_fire_event(frame, agent_event(ABI_EVENT_SIGNAL_SEND), (uint64_t)tid, (uint64_t)pid, (uint64_t)signal);
}

void agent_proc_entry(struct abi_frame *frame, uint32_t number) {
    switch (number) {
    case __NR_execve:
    case __NR_execveat:
        fire(frame, ABI_EVENT_EXEC, number == __NR_execve ? frame->rdi : frame->rsi);
        return leave_for_exec(number);
    case __NR_exit:
        return fire(frame, ABI_EVENT_LWP_EXIT, 0);
    case __NR_exit_group:
        return end_process(frame);
    case __NR_kill:
    case __NR_tkill:
    case __NR_tgkill:
    case __NR_rt_sigqueueinfo:
    case __NR_rt_tgsigqueueinfo:
    case __NR_pidfd_send_signal:
        return send_signal(frame, number);
    default:
        return;
    }
}

void agent_proc_birth(struct abi_frame *frame) {
    if (!agent_event(ABI_EVENT_START)->routine && !agent_event(ABI_EVENT_LWP_START)->routine)
        return;
    const struct abi_context *thread = agent_thread();
    if (thread && agent_site(frame)->ranges)
        frame->site = agent_site(frame)->ranges;
    if (thread && thread->tid == own_pid())
        fire(frame, ABI_EVENT_START, 0);
    fire(frame, ABI_EVENT_LWP_START, 0);
}

/* This runs before the hook that clears `clone_state`. */
static OUT_OF_LINE void announce_child(struct abi_frame *frame, uint64_t child) {
    const struct abi_context *thread = agent_thread();
    if (!thread)
        return;
    bool is_process = thread->clone_state & CLONE_IS_PROCESS;
    agent_fire_event(frame, agent_event(ABI_EVENT_LWP_CREATE), child, is_process ? child : thread->pid, 0);
    if (is_process)
        fire(frame, ABI_EVENT_CREATE, child);
}

bool agent_proc_return(struct abi_frame *frame, uint32_t number) {
    int64_t result = (int64_t)frame->rax;
    if (number == __NR_execve || number == __NR_execveat)
        fail_exec(frame);
    if (number != __NR_fork && number != __NR_vfork && number != __NR_clone && number != __NR_clone3)
        return true;
    if (result > 0)
        announce_child(frame, (uint64_t)result);
    else if (result == 0)
        agent_proc_birth(frame);
    return result != 0;
}
