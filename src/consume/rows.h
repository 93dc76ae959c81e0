/* consume/rows.h: aggregations as a sorted table, with a row for each key and a column for each aggregation.
 * The rows point into the totals, which must not change meanwhile. */
#pragma once

#include "base/options.h"
#include "consume/totals.h"

struct row_order {
    bool by_key, reversed;
    uint64_t first_column, first_key; /* where comparing starts; it wraps around */
};

struct cell {
    const struct total *total; /* zeroes where this column lacks the key */
    int64_t ties;              /* orders equal weights */
    long double weight;
};

struct row {
    const void *key;
    size_t key_size;
    struct value *keys;
    struct cell cells[];
};

struct rows {
    struct totals *const *columns; /* with keys of the same kinds */
    size_t column_count;
    uint32_t key_count;
    struct row_order order;
    VECTOR(struct row *) sorted;
    struct arena arena;
};

struct row_order row_order_of(const struct options *options);
void rows_open(struct rows *rows, struct totals *const *columns, size_t column_count, const struct row_order *order);
void rows_close(struct rows *rows);
