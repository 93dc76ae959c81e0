/* process/guards.h: memory that may have guard pages inside its mapping, where /proc/PID/maps does not show them.
 * From 2.42 glibc guards threads' stacks so (MADV_GUARD_INSTALL), and neighbouring stacks are then one mapping. */
#pragma once

#include "process/process.h"

/* Like `process_read`, but a page that cannot be read is filled with zeroes, and hides nothing after it. */
void guards_read_around(const struct process *process, uint64_t address, void *bytes, size_t size);
/* The end of the highest guard page in the mapping below `address`, or 0 if there is none. */
uint64_t guards_find_below(const struct process *process, const struct mapping *mapping, uint64_t address);
