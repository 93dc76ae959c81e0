/* cprobe/variables.h: what a `$` name means at one place in a function. The translator takes its type from here, and
 * arming its location. */
#pragma once

#include "image/debug_info.h"

/* `name` is a number, a variable's name, or empty for the result. `address` is the function's entry, or the start of a
 * line in it. Without DWARF the type is NULL, and the calling convention's integer registers are assumed. */
struct debug_value variable_find(struct image *image, const struct image_function *function, uint64_t address,
                                 const char *name);
