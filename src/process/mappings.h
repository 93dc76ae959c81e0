/* process/mappings.h: reads /proc/PID/maps. Private to this folder. */
#pragma once

#include "process/process.h"

enum { PAGE_BYTES = 4096 };

/* Like `process_mappings`, for any thread. On failure errno has the cause. */
bool mappings_read(pid_t tid, struct arena *arena, mapping_vector *mappings);
