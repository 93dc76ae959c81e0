/* process/spare.h: finds executable bytes that the program never uses. Private to this folder. */
#pragma once

#include "process/hold.h"

/* The address of room for a short stub between the end of a code segment and the end of its page, or 0. It is never
 * that of a killed dowse's stub that a held thread has yet to finish. */
uint64_t spare_find(const struct hold *hold, const mapping_vector *mappings);
/* The same for sequel.h's routine, which stays: in code that is not unloaded while a thread is blocked at `pc`. */
uint64_t spare_find_lasting(const struct process *process, const mapping_vector *mappings, uint64_t pc);
