/* x86/cycles.h: the CPU's cycle counter. */
#pragma once

#include <stdint.h>

/* The kernel's name for it. */
#define CYCLES_CLOCKSOURCE "tsc"

/* After every earlier instruction has finished. */
static inline uint64_t cycles_read(void) {
    __builtin_ia32_lfence();
    return __builtin_ia32_rdtsc();
}
