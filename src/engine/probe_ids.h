/* engine/probe_ids.h: ids that mean the same in two runs on the same programs, for -l to print and -i to take.
 * An engine numbers probes as it meets them, so both first walk the same catalogue: every probe that needs no
 * parameter, such as an offset or a rate. Neither may follow a call that lists or matches other probes. */
#pragma once

#include "engine/engine.h"

void probe_ids_assign(struct engine *engine);
/* NULL unless the catalogue has that id. */
const struct probe_name *probe_ids_find(struct engine *engine, uint64_t id, struct arena *arena);
