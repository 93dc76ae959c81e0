/* consume/moments.h: exact arithmetic on the states of avg() and stddev(), which ir/output.h lays out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void moments_merge(uint64_t *total, const uint64_t *state, bool with_squares);
/* Both drop the fraction, and are 0 if there were no values. */
int64_t moments_mean(const uint64_t *state);
uint64_t moments_deviation(const uint64_t *state);
