/* process/time_namespace.h: a time namespace shifts CLOCK_MONOTONIC for its processes, and dowse keeps all times on its
 * own clock. These are what to add to another's reading, in nanoseconds and modulo 2^64. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* For the clock of perf events and eBPF, which is in no namespace. */
uint64_t time_namespace_kernel_lag(void);
uint64_t time_namespace_lag(pid_t pid);
