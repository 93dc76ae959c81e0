/* Lets a launched program's loader run until its libraries are mapped. */
#include "base/clock.h"
#include "process/launch.h"
#include "process/tracee.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define PATIENCE (30 * SECOND)

/* x86-64: glibc's loader sets up the first thread once it has mapped every library, and before it runs any. */
bool launch_await_libraries(struct hold *hold, struct error *err) {
    struct held_thread *thread = &hold->threads.items[0];
    struct process_facts facts;
    if (!process_facts(hold->process, &facts, err))
        return false;
    if (!facts.loader_base)
        return true;
    uint64_t deadline = clock_now() + PATIENCE;
    bool loaded = false;
    for (int signal = thread->pending_signal; tracee_request(PTRACE_SYSCALL, thread->tid, 0, (uint64_t)signal);) {
        struct stop stop = tracee_wait(hold, thread->tid, deadline);
        signal = stop.signal;
        if (stop.kind == STOP_NONE || stop.kind == STOP_GONE)
            break;
        if (stop.kind != STOP_SYSCALL ||
            !tracee_request(PTRACE_GETREGS, thread->tid, 0, (uintptr_t)&thread->registers) ||
            thread->registers.orig_rax != SYS_set_tid_address)
            continue;
        thread->pending_signal = 0;
        tracee_resume_to_clean_stop(thread->tid, 0);
        if (tracee_settle(hold, thread->tid, deadline, &loaded) == STOP_CLEAN && tracee_capture(thread))
            return true;
        break;
    }
    return error_set(err, "it ended before its libraries were loaded");
}

static bool return_from_hook(const struct hold *hold, struct held_thread *thread, struct error *err) {
    struct user_regs_struct *registers = &thread->registers;
    if (!process_read(hold->process, registers->rsp, &registers->rip, sizeof(registers->rip)))
        return false;
    registers->rsp += sizeof(registers->rip);
    return hold_update(thread, err);
}

/* x86-64 */
bool launch_run_copy_to(struct hold *hold, uint64_t hook, struct error *err) {
    static const uint8_t trap = 0xcc;
    struct held_thread *thread = &hold->threads.items[0];
    uint64_t deadline = clock_now() + PATIENCE;
    bool ok = thread->registers.rip == hook + sizeof(trap)
                  ? return_from_hook(hold, thread, err)
                  : tracee_request(PTRACE_SETOPTIONS, thread->tid, 0, PTRACE_O_EXITKILL) &&
                        process_write(hold->process, hook, &trap, sizeof(trap));
    for (int signal = 0; ok && tracee_request(PTRACE_CONT, thread->tid, 0, (uint64_t)signal);) {
        struct stop stop = tracee_wait(hold, thread->tid, deadline);
        signal = stop.signal;
        ok = stop.kind != STOP_NONE && stop.kind != STOP_GONE &&
             tracee_request(PTRACE_GETREGS, thread->tid, 0, (uintptr_t)&thread->registers);
        if (ok && signal == SIGTRAP && thread->registers.rip == hook + sizeof(trap))
            return true;
    }
    return error_set(err, "it ended before its libraries were loaded");
}
