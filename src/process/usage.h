/* process/usage.h: the threads of a process, and the CPU time and memory that they have used. Nothing here stops one.
 */
#pragma once

#include "process/find.h"

struct thread_times {
    uint64_t total, kernel; /* the second only as exactly as the scheduler's tick counts it */
    uint32_t cpu;           /* where it ran last */
    bool is_runnable;
};

/* In bytes; all 0 once the process has ended. */
struct memory_use {
    uint64_t resident, anonymous, swapped, reserved;
};

struct memory_use usage_memory(pid_t pid);
/* R, S, D, T and so on; 0 if there is no such thread. */
char usage_thread_state(pid_t tid);
void usage_list_threads(pid_t pid, pid_vector *tids);
/* Its id in its own pid namespace; 0 if it has ended. */
pid_t usage_inner_tid(pid_t tid);
bool usage_thread_times(pid_t pid, pid_t tid, struct thread_times *times);
/* The CPU time of all its threads, those that have ended too; 0 once it is reaped. */
uint64_t usage_process_time(pid_t pid);
/* The part of that in the kernel, as the scheduler's tick counts it. */
uint64_t usage_process_kernel_time(pid_t pid);
