/* base/limits.h: dowse's own resource limits, by the names that a shell gives them. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

/* The soft limit; UINT64_MAX if there is none. */
uint64_t limit_of(int resource);
/* Such as "ulimit -v". */
const char *limit_name(int resource);
/* Such as "`ulimit -v` is 1000 KB". It allocates nothing. */
struct limit_text {
    char text[64];
} limit_describe(int resource);
/* The limit on descriptors or on memory that dowse is right up against, or -1. */
int limit_at_hand(void);
/* The limit that is set and would explain this errno value, or -1. */
int limit_behind(int cause);
