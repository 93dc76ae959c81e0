/* process/cancellers.h: whether a process may cancel one of its threads by unwinding it. Private to this folder.
 * Up to 2.40 glibc unwinds a cancelled thread from wherever it is blocked. Later it does so only for a thread that has
 * asked for asynchronous cancellation, and musl never does. */
#pragma once

#include "process/process.h"

/* It goes by the names that the loaded modules import, so it misses a call that is made through dlsym. */
bool cancellers_may_unwind(const struct process *process, const mapping_vector *mappings);
