/* process/exec.c: follows a held thread through execve, one system call at a time. */
#include "process/hold.h"

#include "base/clock.h"
#include "process/privilege.h"
#include "process/proc.h"
#include "process/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL_PATIENCE (5 * SECOND) /* a signal handler may have led the thread elsewhere */
#define LOAD_PATIENCE (60 * SECOND)

/* The file that an execve or execveat names, as dowse can reach it. x86-64. */
static void name_program(const struct process *process, const struct held_thread *thread, char *given,
                         struct text *path) {
    const struct user_regs_struct *registers = &thread->registers;
    bool at = registers->orig_rax == SYS_execveat;
    if (pread(process->memory, given, PATH_MAX - 1, (off_t)(at ? registers->rsi : registers->rdi)) < 0)
        return;
    if (given[0] == '/')
        text_printf(path, "/proc/%d/root%s", thread->tid, given);
    else if (at && (int)registers->rdi != AT_FDCWD)
        text_printf(path, "/proc/%d/fd/%d%s%s", thread->tid, (int)registers->rdi, given[0] ? "/" : "", given);
    else
        text_printf(path, "/proc/%d/cwd/%s", thread->tid, given);
}

static bool must_run_untraced(const struct hold *hold, const struct held_thread *thread) {
    char given[PATH_MAX] = "";
    struct text path = {0};
    name_program(hold->process, thread, given, &path);
    const char *privilege = privilege_lost_by_tracing(text_string(&path));
    text_free(&path);
    if (privilege)
        notice(hold->notices, "process %d runs %s untraced, since that is %s\n  run dowse as root to trace it",
               hold->process->pid, given, privilege);
    return privilege != NULL;
}

static enum exec_outcome let_go(struct hold *hold, enum exec_outcome outcome) {
    /* The release waits for a thread that is still running. */
    tracee_request(PTRACE_INTERRUPT, hold->threads.items[0].tid, 0, 0);
    hold_release(hold);
    return outcome;
}

static enum exec_outcome stop_in_new_program(struct hold *hold, struct held_thread *thread) {
    tracee_resume_to_clean_stop(thread->tid, 0);
    if (tracee_settle(hold, thread->tid, clock_now() + LOAD_PATIENCE, NULL) == STOP_CLEAN && tracee_capture(thread))
        return EXEC_DONE;
    return let_go(hold, EXEC_PROCESS_GONE);
}

/* An exec gives the thread the process's own id, after the main thread has ended. */
static struct stop next_stop(struct hold *hold, struct held_thread *thread, bool loading, uint64_t deadline) {
    struct stop stop = tracee_wait(hold, thread->tid, deadline);
    if (stop.kind != STOP_GONE || !loading || thread->tid == hold->process->pid)
        return stop;
    thread->tid = hold->process->pid;
    return tracee_wait(hold, thread->tid, deadline);
}

enum exec_outcome hold_through_exec(struct hold *hold) {
    struct held_thread *thread = &hold->threads.items[0];
    uint64_t deadline = clock_now() + CALL_PATIENCE;
    bool loading = false;
    for (struct stop stop = {STOP_CLEAN, 0};;) {
        tracee_request(PTRACE_SYSCALL, thread->tid, 0, (uint64_t)stop.signal);
        stop = next_stop(hold, thread, loading, deadline);
        if (stop.kind == STOP_EXEC)
            return stop_in_new_program(hold, thread);
        if (stop.kind == STOP_GONE)
            return let_go(hold, EXEC_PROCESS_GONE);
        if (stop.kind == STOP_NONE)
            return let_go(hold, EXEC_FAILED);
        if (stop.kind != STOP_SYSCALL || !tracee_request(PTRACE_GETREGS, thread->tid, 0, (uintptr_t)&thread->registers))
            continue;
        uint64_t number = thread->registers.orig_rax;
        if (loading && hold_resume_address(thread) != thread->registers.rip) {
            loading = false; /* a signal came first, and the call will be made again */
        } else if (loading || clock_now() > deadline) {
            return let_go(hold, EXEC_FAILED);
        } else if (number == SYS_execve || number == SYS_execveat) {
            if (must_run_untraced(hold, thread))
                return let_go(hold, EXEC_PROCESS_GONE);
            loading = true;
            deadline = clock_now() + LOAD_PATIENCE;
        }
    }
}
