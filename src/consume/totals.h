/* consume/totals.h: the running totals of one aggregation, which printa(), clear() and trunc() act on. */
#pragma once

#include "consume/symbols.h"
#include "consume/value.h"

struct total {
    int64_t normal; /* the divisor from normalize(); as in DTrace, a key that came later has 1 */
    bool cleared;   /* nothing was merged since clear() */
    int64_t state[];
};

/* Set `aggregation`, and zero the rest. */
struct totals {
    const struct ir_aggregation *aggregation;
    struct map entries; /* from a packed key to its struct total */
    VECTOR(uint64_t) key;
    bool printed;
};

/* False if the words are not a key of this aggregation. Symbols that print alike become one key. */
bool totals_merge(struct totals *totals, struct symbols *symbols, const uint64_t *key, size_t key_words,
                  const int64_t *state);
/* Zeroes each total, and keeps its key. */
void totals_clear(struct totals *totals);
void totals_normalize(struct totals *totals, int64_t divisor);
/* Keeps the `count` greatest totals, or the least if it is negative. */
void totals_truncate(struct totals *totals, int64_t count);
void totals_free(struct totals *totals);

static inline bool aggregation_has_buckets(const struct ir_aggregation *aggregation) {
    return aggregation->function >= IR_QUANTIZE;
}

/* The result of a function without buckets. */
int64_t total_value(const struct ir_aggregation *aggregation, const int64_t *state, int64_t normal);
/* The number that labels a bucket. The lowest of lquantize() and llquantize() holds what is below its label. */
int64_t aggregation_bucket_label(const struct ir_aggregation *aggregation, uint32_t bucket);
/* Divides without overflow. */
int64_t total_divide(int64_t value, int64_t divisor);
