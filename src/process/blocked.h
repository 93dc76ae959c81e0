/* process/blocked.h: what a stop would do to the system call that a thread is in. Private to this folder. */
#pragma once

#include "process/hold.h"

/* From the least harm to the most. */
enum disturbance {
    DISTURBS_NOTHING,
    DISTURBS_TIMEOUT,  /* its timeout starts again */
    DISTURBS_TRANSFER, /* a transfer may come back short */
    DISTURBS_VFORK,    /* it cannot stop until its child execs or exits */
    DISTURBS_UNKNOWN,  /* it has ended, or is a worker of the kernel's */
};

/* Looks without stopping the thread. */
enum disturbance blocked_disturbance(const struct process *process, pid_t tid);
/* Tells the user if stopping this thread cut a transfer short. */
void blocked_report_cut(const struct hold *hold, const struct held_thread *thread);
