/* process/mend.h: undoes what a stop did to a thread's system call. A transfer goes on to its full count, and a wait
 * ends when it would have. Private to this folder. */
#pragma once

#include "process/timeouts.h"

/* What the threads of one process share. Start with the first two set. */
struct mender {
    const struct process *process;
    const struct notices *notices;
    bool parks;       /* a thread whose call a stop breaks first waits a moment in one that a stop does not */
    uint64_t routine; /* where sequel.h's is, once it has been needed */
    uint64_t wrapper; /* the last pc that was found to be in a C library's wrapper */
    bool has_sought_routine;
    mapping_vector mappings; /* once they have been needed */
    struct arena arena;
};

/* For a thread that `tracee_capture` has just read. `sleep` is from before the stop, or NULL. */
void mend_thread(struct mender *mender, struct held_thread *thread, const struct sleep *sleep);
void mender_free(struct mender *mender);
/* Takes the time that the thread has been held off its timeout, if that is known. */
void mend_timeout(const struct process *process, struct held_thread *thread);
