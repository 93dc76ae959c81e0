/* process/spare.h: finds executable bytes that the program never uses. Private to this folder. */
#pragma once

#include "process/hold.h"

/* The address of `size` bytes between the end of a code segment and the end of its page, or 0. No held thread is in
 * them, as one may be in the stub of a dowse that was killed. */
uint64_t spare_find(const struct hold *hold, const mapping_vector *mappings, size_t size);
