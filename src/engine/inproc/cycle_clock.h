/* engine/inproc/cycle_clock.h: keeps the conversion from CPU cycles to CLOCK_MONOTONIC that compiled clauses use.
 * It changes only its rate, never its reading, so time does not step. */
#pragma once

#include "abi/shared.h"

struct cycle_sample {
    uint64_t cycles, time;
};

struct cycle_clock {
    bool is_used; /* only where the kernel trusts the counter itself */
    struct cycle_sample first;
    struct abi_clock conversion;
    uint64_t adjusted_at;
    uint32_t slot;
};

void cycle_clock_open(struct cycle_clock *clock);
/* Call it before the first firing, and often from then on. */
void cycle_clock_adjust(struct cycle_clock *clock, struct abi_shared *shared);
/* The time as a clause would read it. */
uint64_t cycle_clock_now(const struct cycle_clock *clock);
