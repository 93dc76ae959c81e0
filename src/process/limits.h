/* process/limits.h: another process's limits on memory. */
#pragma once

#include "process/process.h"

/* The soft limit RLIMIT_AS, RLIMIT_DATA or RLIMIT_MEMLOCK, in bytes; UINT64_MAX if there is none. */
uint64_t process_memory_limit(const struct process *process, int resource);
/* If `err` is of a mapping that one of those refused, makes it name that limit. Returns false. */
bool process_blame_memory_limit(const struct process *process, struct error *err);
/* For a failure inside the process whose cause is unknown: the name of a limit that may be behind it, or NULL. */
const char *process_nearest_limit(const struct process *process, bool locks_memory);
