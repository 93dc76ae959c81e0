/* engine/inproc/threads.h: where the threads of a held process will carry on, and moving them. */
#pragma once

#include "process/hold.h"

/* A thread's program counter, or one that a signal frame, a stub or an errand saved. */
struct resume_point {
    uint64_t pc;
    struct held_thread *thread; /* NULL for a saved one */
    uint64_t slot;              /* where that is kept */
};

typedef VECTOR(struct resume_point) resume_vector;

/* Appends on the heap. Returns whether a killed dowse's stub has yet to finish. */
bool threads_resume_points(struct hold *hold, const mapping_vector *mappings, resume_vector *resumes);
/* `translate` returns the same address for one that stays. */
bool threads_move(struct hold *hold, resume_vector *resumes, uint64_t (*translate)(void *self, uint64_t pc), void *self,
                  struct error *err);
