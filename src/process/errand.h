/* process/errand.h: has a held thread call one of the program's own functions, once it is released.
 * The thread saves and restores all its state itself, so dowse may die at any step. The caller must know that the
 * call cannot deadlock where the thread stands. Signals that can safely wait are handled once the function has
 * returned, and may then end the system call that the thread was in. */
#pragma once

#include "process/hold.h"

struct errand {
    uint64_t function;
    uint64_t errno_location; /* libc's function of that name */
    const char *text;        /* the first argument; shorter than a page */
    uint64_t number;         /* the second */
    uint64_t outcome;        /* set by `errand_send`: where the thread leaves word */
};

bool errand_send(struct errand *errand, struct hold *hold, struct held_thread *thread, const mapping_vector *mappings,
                 struct error *err);
/* Whether the function has returned, and if so what. */
bool errand_is_done(const struct errand *errand, const struct process *process, uint64_t *result);

/* What an errand has left in a process, whichever dowse sent it. */
struct errand_trace {
    uint64_t code;          /* its page */
    uint64_t exit;          /* where it keeps the address that the thread goes back to */
    uint64_t stack_pointer; /* that it goes back with */
    bool is_done;           /* the function has returned; the thread may still be in `code` */
};

typedef VECTOR(struct errand_trace) errand_trace_vector;

void errand_find_all(const struct process *process, const mapping_vector *mappings, errand_trace_vector *errands);
