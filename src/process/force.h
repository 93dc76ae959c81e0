/* process/force.h: writes to memory that the process itself may not write. Private to this folder.
 * /proc/TID/mem overrides a page's protection always, never, or only for the very thread that is ptracing TID, as the
 * kernel was built or booted (proc_mem.force_override). PTRACE_POKETEXT always does. */
#pragma once

#include "process/process.h"

/* For a write that `process->memory` refused. If this thread holds none of the process's, it holds one meanwhile. */
bool force_write(const struct process *process, uint64_t address, const void *bytes, size_t size);
