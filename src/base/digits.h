/* base/digits.h: integers as text, without the cost of printf. */
#pragma once

#include "base/text.h"

enum { DIGITS_LIMIT = 24 };

/* Writes the digits so that they end just before `end`, and returns the first. `base` is 8, 10 or 16. */
char *digits_before(char *end, uint64_t value, unsigned base, bool upper_case);
void digits_append_unsigned(struct text *text, uint64_t value);
void digits_append_signed(struct text *text, int64_t value);

static inline uint64_t magnitude_of(int64_t value) {
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}
