/* agent/hooks.c: what dowse must know of a process even where no probe is: libraries, threads, children, exec,
 * seccomp and clocks. */
#include "agent/events.h"

#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>

static void ask(enum abi_request_kind kind) {
    struct abi_request *request = agent_request_open(kind);
    if (request && agent_request_ask(request))
        agent_request_close(request);
}

/* Runs before there is a script too, so it needs no context. */
void agent_on_loader(struct abi_frame *frame) {
    agent_go_quiet();
    if (LOAD(&agent_process.state) == ABI_PROCESS_FORKED)
        agent_thread();
    if (LOAD(&agent_process.state) == ABI_PROCESS_TRACED)
        ask(ABI_REQUEST_LOADER);
    agent_on_program_start(frame);
}

/* For a thread that gives up its stack before the system call that ends it. */
void agent_on_thread_end(struct abi_frame *frame) {
    agent_fire_last_call(frame);
    agent_end_thread();
}

/* makecontext */
void agent_on_new_stack(struct abi_frame *frame) {
    enum { STACK_WORD = 2, SIZE_WORD = 4 };
    const uint64_t *words = (const uint64_t *)frame->rdi;
    agent_note_fibre(words[STACK_WORD], words[SIZE_WORD]);
}

/* The argument may be a bad pointer. */
static void before_sigaltstack(uint64_t argument) {
    const struct abi_context *context = argument ? agent_thread() : NULL;
    uint64_t start = 0;
    if (context && agent_peek(context->tid, &start, argument, sizeof(start)))
        agent_note_stack(start);
}

static void before_naming(uint64_t name) {
    const struct abi_context *context = agent_thread();
    if (context)
        agent_note_name(context, name);
}

void agent_on_mapped(void) {
    if (agent_thread())
        ask(ABI_REQUEST_MAPPED);
}

static void ask_about_code(enum abi_request_kind kind, uint64_t start, uint64_t end) {
    struct abi_request *request = agent_thread() ? agent_request_open(kind) : NULL;
    if (!request)
        return;
    request->values[1] = (int64_t)start;
    request->values[2] = (int64_t)end;
    if (agent_request_ask(request))
        agent_request_close(request);
}

/* At its return, where the arguments are still in their registers. */
void agent_on_mmap(struct abi_frame *frame) {
    if (!(frame->rdx & PROT_EXEC) || (frame->r10 & (MAP_ANONYMOUS | MAP_SHARED)) || (int64_t)frame->rax < 0 ||
        !agent_may_call(__NR_futex))
        return;
    ask_about_code(ABI_REQUEST_CODE_MAPPED, frame->rax,
                   frame->rax + ((frame->rsi + ABI_PAGE - 1) & -(uint64_t)ABI_PAGE));
}

/* Whoever writes to code makes it executable again afterwards, or leaves it so while writing. */
static void before_mprotect(const struct abi_frame *frame) {
    if (!(frame->rdx & PROT_EXEC) || !agent_module_at(frame->rdi) || !agent_may_call(__NR_futex))
        return;
    STORE(&agent_config.writes_code, true);
    ask_about_code(ABI_REQUEST_CODE_WRITTEN, frame->rdi, frame->rdi + frame->rsi);
}

static void before_program_ends(void) {
    if (LOAD(&agent_config.writes_code) && agent_may_call(__NR_futex))
        ask_about_code(ABI_REQUEST_CODE_WRITTEN, 0, UINT64_MAX);
}

/* A clone that shares memory but gets no thread pointer of its own reads its parent's tid word. */
static void before_clone(uint64_t flags) {
    struct abi_context *context = agent_thread();
    if (!context)
        return;
    context->clone_state = CLONE_UNDER_WAY | (flags & CLONE_THREAD ? 0 : CLONE_IS_PROCESS);
    if ((flags & CLONE_VM) && !(flags & CLONE_SETTLS)) {
        context->clone_state |= flags & CLONE_VFORK ? CLONE_BORROWS_WORD : CLONE_KEEPS_WORD;
        context->shared_word++;
        COMPILER_FENCE();
        context->key = ABI_NO_KEY;
    }
}

static void after_clone(int64_t result) {
    if (result == 0) {
        if (LOAD(&agent_process.state) == ABI_PROCESS_FORKED)
            agent_thread();
        return;
    }
    struct abi_context *context = agent_thread();
    if (!context || !context->clone_state)
        return;
    if (result > 0 && (context->clone_state & CLONE_IS_PROCESS))
        agent_count(ABI_CHILDREN);
    if ((context->clone_state & CLONE_BORROWS_WORD) || ((context->clone_state & CLONE_KEEPS_WORD) && result < 0))
        context->shared_word--;
    context->clone_state = 0;
}

/* `clone3` keeps its flags in memory. If that cannot be read, assume the worst that a vfork does. */
static uint64_t clone3_flags(uint64_t arguments) {
    const struct abi_context *context = agent_thread();
    uint64_t flags = 0;
    return context && agent_peek(context->tid, &flags, arguments, sizeof(flags)) ? flags : CLONE_VM | CLONE_VFORK;
}

static void before_exec(uint64_t path) {
    struct abi_context *context = agent_thread();
    if (!context)
        return;
    uint32_t tid = context->tid;
    /* A search of PATH tries many that do not exist. */
    enum { NO_SUCH_FILE = -2, WORKING_DIRECTORY = -100 };
    if (!path || agent_syscall3(__NR_faccessat, WORKING_DIRECTORY, (long)path, 0) != NO_SUCH_FILE) {
        before_program_ends();
        struct abi_request *request = agent_request_open(ABI_REQUEST_EXEC);
        if (request)
            request->values[1] = (int64_t)path;
        if (request && agent_request_ask(request))
            agent_request_close(request);
    }
    if (context->pid != agent_config.identity.pid)
        agent_end_thread(); /* a vfork child, about to leave its parent's memory */
    agent_forget_name(tid);
}

void agent_on_syscall_entry(struct abi_frame *frame) {
    uint64_t first = frame->rdi;
    switch ((uint32_t)frame->rax) {
    case __NR_fork:
        before_clone(0);
        break;
    case __NR_vfork:
        before_clone(CLONE_VM | CLONE_VFORK);
        break;
    case __NR_clone:
        before_clone(first);
        break;
    case __NR_clone3:
        before_clone(clone3_flags(first));
        break;
    case __NR_execve:
        before_exec(first);
        break;
    case __NR_execveat:
        before_exec(0);
        break;
    case __NR_exit:
        agent_end_thread();
        break;
    case __NR_exit_group:
        before_program_ends();
        agent_end_thread();
        break;
    case __NR_mprotect:
        before_mprotect(frame);
        break;
    case __NR_sigaltstack:
        before_sigaltstack(first);
        break;
    case __NR_seccomp:
        if ((uint32_t)first == SECCOMP_SET_MODE_STRICT ? !(uint32_t)frame->rsi
                                                       : (uint32_t)first == SECCOMP_SET_MODE_FILTER && frame->rdx)
            agent_before_seccomp((uint32_t)first == SECCOMP_SET_MODE_STRICT ? 0 : frame->rdx);
        break;
    case __NR_setns:
        agent_before_namespace();
        break;
    case __NR_prctl:
        if ((uint32_t)first == PR_SET_NAME)
            before_naming(frame->rsi);
        if ((uint32_t)first == PR_SET_TSC && (uint32_t)frame->rsi == PR_TSC_SIGSEGV)
            STORE(&agent_config.forbids_cycles, true);
        if ((uint32_t)first == PR_SET_SECCOMP && (frame->rsi == SECCOMP_MODE_STRICT || frame->rdx))
            agent_before_seccomp(frame->rsi == SECCOMP_MODE_STRICT ? 0 : frame->rdx);
        break;
    default:
        break;
    }
}

void agent_on_syscall_return(struct abi_frame *frame) {
    agent_after_namespace();
    after_clone((int64_t)frame->rax);
}
