/* engine/inproc/region_place.h: where a region lies in a process, and which mappings within it are dowse's. */
#pragma once

#include "process/inject.h"

/* Maps the first `code_size` bytes of a region that may grow to `size`, with its header, and stores where. */
bool region_place(const struct process *process, struct injector *injector, const mapping_vector *mappings,
                  uint64_t size, uint64_t code_size, uint64_t *region, struct error *err);
/* Leaves whatever the program has mapped between the parts. The header goes last. */
void region_unmap(struct injector *injector, const mapping_vector *mappings, uint64_t region, uint64_t size);
