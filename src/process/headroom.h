/* process/headroom.h: the part of a thread's own stack that nothing has ever used. Private to this folder. x86-64
 * What lies just below the stack pointer is not known to be free: the thread may be running a small fibre, even one in
 * a local array, with the program's data or the thread's outer frames below it. */
#pragma once

#include "process/hold.h"

struct headroom {
    uint64_t bottom; /* of the stack, as far as it may grow */
    uint64_t top;    /* the lowest word that is not zero, or else the stack pointer */
};

/* False if the thread is on another stack, or the bounds of its own are not known. */
bool headroom_find(const struct process *process, const mapping_vector *mappings, pid_t tid,
                   const struct user_regs_struct *registers, struct headroom *headroom);
