/* process/hold.h: holds threads still with ptrace, for as short a time as possible.
 * If dowse is killed at any instant, the threads run on as they would have. No signal is lost, a wait or a transfer
 * that the stop broke goes on, and a process that job control had stopped stays stopped.
 * One gap remains, for a thread that begins such a call just as it is stopped, or that parking.h may not move: if dowse
 * is killed before it has mended the call, the program sees what it would after Ctrl-Z. */
#pragma once

#include "process/process.h"

#include <sys/user.h>

struct held_thread {
    pid_t tid;
    struct user_regs_struct registers;
    int pending_signal;   /* it was about to be delivered, and will be on release */
    uint64_t deadline;    /* of its wait, if dowse keeps that; else 0 */
    bool is_mid_transfer; /* whatever call its registers show */
};

struct hold {
    const struct process *process;
    const struct notices *notices;
    VECTOR(struct held_thread) threads;
    bool defers_stops; /* of dowse itself, which would leave the threads held */
};

/* Stops every thread, those being born too. A debugger's hold gets the cause and the remedy, with `err->cause` EBUSY; a
 * process that has ended, ESRCH. A thread that cannot stop, such as a vfork parent, makes it give up after a bounded
 * time, with ETIMEDOUT; a process caught in an exec, with EAGAIN. */
bool hold_all(struct hold *hold, const struct process *process, const struct notices *notices, struct error *err);
/* Stops one thread: `tid`, or if that is 0 the one that it disturbs least. */
bool hold_one(struct hold *hold, const struct process *process, pid_t tid, const struct notices *notices,
              struct error *err);
/* Writes back `thread->registers`. */
bool hold_update(struct held_thread *thread, struct error *err);
/* Where the thread will next run: a system call that will be restarted counts from its own instruction. */
uint64_t hold_resume_address(const struct held_thread *thread);
/* Fine on a zeroed or already released hold. */
void hold_release(struct hold *hold);
/* The kernel lets go of a thread only once it has stopped, so one that a hold gave up on stops when it wakes. This lets
 * the next such thread go. Call it often, while there is no hold; it costs one system call. */
void hold_release_stragglers(void);

enum exec_outcome { EXEC_DONE, EXEC_FAILED, EXEC_PROCESS_GONE };

/* The one held thread is about to call execve. Lets it run, passing its signals on, until the new program is loaded
 * (EXEC_DONE: the hold then has its only thread, before its first instruction) or the call fails (the hold is
 * released). A program that would lose its privileges under ptrace is let go before it loads, with a notice: that is
 * EXEC_PROCESS_GONE, although the process lives on. */
enum exec_outcome hold_through_exec(struct hold *hold);

/* Each saved program counter in a signal frame on the held threads' stacks, alternate ones too: appends the addresses
 * where they are stored. */
void hold_signal_frames(const struct hold *hold, const mapping_vector *mappings, address_vector *slots);
/* A thread may be in an errand, or in the stub of a dowse that was killed. Each of those keeps the address at which the
 * thread will carry on: appends where. `frames` is from `hold_signal_frames`. Returns whether a stub is among them,
 * whose system calls may be still to come. */
bool hold_detours(const struct hold *hold, const mapping_vector *mappings, const address_vector *frames,
                  address_vector *exits);
/* Whether the address is in the routine that finishes a call which a stop cut. That calls nothing, and stays. */
bool hold_is_finishing_call(const struct hold *hold, uint64_t pc);
/* Whether any held thread's program counter, or any word on the live part of its stack, lies in one of the ranges:
 * `bounds` holds sorted starts and ends in turn. */
bool hold_refers_to(const struct hold *hold, const mapping_vector *mappings, const address_vector *bounds);
