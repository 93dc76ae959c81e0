/* engine/known_ranges.h: the code that well-known libraries copy or check, found by their names and tables. */
#pragma once

#include "image/image.h"

#include <sys/types.h>

/* Start from zero. Processes that map the same file share one, so a range is spared only if all of them allow it. */
struct known_ranges {
    bool is_read, has_process;
    bool copies_builtins, checks_go_module; /* in some process */
    int has_short_calls;                    /* 0 until it is needed, then 1 or -1 */
    struct address_range fips_module, go_module;
    VECTOR(pid_t) unasked; /* on the heap */
};

/* Notes a process that has the file, or with 0 that any may have it. */
void known_ranges_add_process(struct known_ranges *known, pid_t pid);
/* NULL, or why no byte may change at the address, with the cure. */
const char *known_ranges_reason(struct known_ranges *known, struct image *image, uint64_t address);
