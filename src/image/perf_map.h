/* image/perf_map.h: the names that a JIT compiler writes to /tmp/perf-PID.map, a line `START SIZE NAME` for each. */
#pragma once

#include "image/image.h"

#include <sys/types.h>

struct perf_symbol {
    struct address_range range;
    const char *name;
    size_t line; /* where code was replaced, the later line holds */
};

struct perf_map;

/* Duplicates `root`, the process's root folder. The file need not exist yet. */
struct perf_map *perf_map_open(int root, pid_t inner_pid);
void perf_map_close(struct perf_map *map);
/* Reads what there is and closes its descriptors. */
bool perf_map_finish(struct perf_map *map); /* returns whether it has any symbols */
/* NULL if no line covers the address. The name lives as long as the map, the rest until the next call. */
const struct perf_symbol *perf_map_find(struct perf_map *map, uint64_t address);
