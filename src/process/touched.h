/* process/touched.h: finds the pages of a mapping that hold anything. To read the others would give the process page
 * tables for them, and take seconds for each terabyte that it has only reserved. */
#pragma once

#include "process/process.h"

struct touched_run {
    uint64_t start, end;
    bool is_swapped; /* or else it is a guard, if it cannot be read: see process/guards.h */
};

typedef VECTOR(struct touched_run) touched_vector;

/* Appends runs by address. The process is held. Where the kernel will not tell, the whole mapping counts. */
void touched_find(const struct process *process, const struct mapping *mapping, touched_vector *runs);
