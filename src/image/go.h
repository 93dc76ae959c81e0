/* image/go.h: the function table (pclntab) that Go's runtime keeps for itself, and that `strip` therefore leaves.
 * It is read as Go 1.18 and later lay it out. */
#pragma once

#include "image/frames.h"

struct go_function {
    struct address_range range;
    const char *name;
    struct cursor stack_sizes; /* the frame's size at each address */
    uint8_t flags;
};

struct go_table {
    const struct go_function *items; /* by address */
    size_t count;
};

/* Empty for a file that Go did not build, or whose table is not understood. */
const struct go_table *image_go_table(struct image *image);
const struct go_function *image_go_function_at(struct image *image, uint64_t address);
void go_visit_rules(const struct go_function *function, unwind_visitor *visit, void *self);
/* Sets `is_go` and `hazard`. */
void go_classify(struct image *image, struct image_function *function);
