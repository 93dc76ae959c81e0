/* process/tracee.h: one thread under ptrace, and its stops. Private to this folder.
 * A stop is only ever looked at (WNOWAIT): collecting it would lose the signal that it carries, should dowse die
 * before passing that on. Waits name one thread, and never collect the status of dowse's own child. */
#pragma once

#include "process/hold.h"

#include <signal.h>

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
/* Were one of these raised while it is blocked, the kernel would reset the program's handler for it. */
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL))

/* The kernel's own results for an interrupted call, which only a tracer sees. */
enum { RESTART_SYS = 512, RESTART_NO_INTR = 513, RESTART_NO_HANDLER = 514, RESTART_BLOCK = 516 };

/* Whether a signal handler would end the thread's system call with EINTR. */
enum breakage { BROKEN_NEVER, BROKEN_WITHOUT_RESTART_FLAG, BROKEN_ALWAYS };

enum stop_kind {
    STOP_NONE,    /* it is still running */
    STOP_GONE,    /* it has ended, or is not ours */
    STOP_CLEAN,   /* on its way back to user space: its registers may be changed, and the kernel will restart a call */
    STOP_SIGNAL,  /* `signal` is about to be delivered */
    STOP_SYSCALL, /* at the entry or the exit of a system call */
    STOP_EXEC,    /* it has loaded a new program */
};

struct stop {
    enum stop_kind kind;
    int signal; /* to pass on when it is resumed */
};

/* ptrace(), with integers for its arguments. On failure errno has the cause. */
bool tracee_request(int request, pid_t tid, uint64_t address, uint64_t data);
bool tracee_seize(pid_t tid);
/* In a call such as sigsuspend, these concern the mask that the call will put back. */
bool tracee_get_mask(pid_t tid, uint64_t *mask);
bool tracee_set_mask(pid_t tid, uint64_t mask);
struct stop tracee_poll(pid_t pid, pid_t tid);
/* Waits for a stop until `deadline`. Meanwhile it reaps those of the hold's threads that die, since a main thread's
 * end and an exec both wait for that. */
struct stop tracee_wait(const struct hold *hold, pid_t tid, uint64_t deadline);
/* Resumes a stopped thread so that it stops again before it runs an instruction. */
void tracee_resume_to_clean_stop(pid_t tid, int signal);
/* Passes signals on until the thread, already interrupted, is in a clean stop. Sets `*loaded` if it met an exec. */
enum stop_kind tracee_settle(const struct hold *hold, pid_t tid, uint64_t deadline, bool *loaded);
/* Whether a mere stop ends that call with EINTR, having done nothing: see signal(7). The socket calls do so only when
 * the socket has a timeout. */
bool tracee_stop_breaks(uint64_t number);
/* Fills in the registers of a thread in a clean stop, and arranges for a wait that the stop broke to restart. */
bool tracee_capture(struct held_thread *thread);
/* The registers as they will be once the kernel has rewound an interrupted system call. */
struct user_regs_struct tracee_rewound(const struct user_regs_struct *registers);
enum breakage tracee_breakage(const struct user_regs_struct *registers);
/* The signals that a call such as ppoll was told to block while it waits. */
uint64_t tracee_mask_of_call(const struct process *process, const struct user_regs_struct *registers);
/* Where they are; 0 if it was told none. */
uint64_t tracee_mask_address(const struct process *process, const struct user_regs_struct *registers);
/* For a thread that is about to be sent elsewhere: the kernel aborts a restartable sequence only if it finds the thread
 * inside it. Changes only `thread->registers`. */
void tracee_abort_restartable_sequence(const struct process *process, struct held_thread *thread);
