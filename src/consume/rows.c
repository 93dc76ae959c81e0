#include "consume/rows.h"

struct row_order row_order_of(const struct options *options) {
    return (struct row_order){options->aggsortkey, options->aggsortrev, options->aggsortpos, options->aggsortkeypos};
}

static long double bucket_weight(const struct ir_aggregation *aggregation, uint32_t bucket) {
    long double label = (long double)aggregation_bucket_label(aggregation, bucket);
    if (aggregation->function != IR_QUANTIZE && bucket == 0)
        return label - 1;
    return aggregation->function == IR_LQUANTIZE && bucket + 1 == aggregation->word_count ? label + 1 : label;
}

/* A histogram weighs the sum of its values; of two that weigh the same, the one with more zeroes is greater. */
static struct cell weigh(const struct ir_aggregation *aggregation, const struct total *total) {
    struct cell cell = {.total = total};
    if (!aggregation_has_buckets(aggregation)) {
        cell.weight = (long double)total_value(aggregation, total->state, 1);
        return cell;
    }
    for (uint32_t i = 0; i < aggregation->word_count; i++) {
        if (total->state[i] == 0)
            continue;
        long double weight = bucket_weight(aggregation, i);
        cell.weight += weight * (long double)total->state[i];
        if (weight == 0)
            cell.ties = total->state[i];
    }
    return cell;
}

static const struct total *find_total(struct rows *rows, const struct totals *column, const struct map_entry *entry) {
    struct total *total = map_get(&column->entries, entry->key, entry->key_size);
    if (!total) {
        total = arena_alloc(&rows->arena, sizeof(*total) + column->aggregation->word_count * sizeof(int64_t));
        total->normal = 1;
    }
    return total;
}

static void add_row(struct rows *rows, size_t source, const struct map_entry *entry) {
    for (size_t i = 0; i < source; i++)
        if (map_get(&rows->columns[i]->entries, entry->key, entry->key_size))
            return;
    struct row *row = arena_alloc(&rows->arena, sizeof(*row) + rows->column_count * sizeof(struct cell));
    *row = (struct row){entry->key, entry->key_size, ARENA_ARRAY(&rows->arena, struct value, rows->key_count)};
    const uint64_t *words = entry->key;
    struct value_reader reader = {words, words + entry->key_size / sizeof(*words)};
    for (uint32_t i = 0; i < rows->key_count; i++)
        value_read(&reader, &rows->columns[source]->aggregation->keys[i], &row->keys[i]);
    for (size_t i = 0; i < rows->column_count; i++) {
        const struct totals *column = rows->columns[i];
        row->cells[i] = weigh(column->aggregation, i == source ? entry->value : find_total(rows, column, entry));
    }
    VECTOR_PUSH(&rows->sorted, row);
}

static int compare_keys(const struct rows *rows, const struct row *a, const struct row *b) {
    int order = 0;
    for (size_t i = 0; !order && i < rows->key_count; i++) {
        size_t position = (rows->order.first_key + i) % rows->key_count;
        order = value_compare(&a->keys[position], &b->keys[position]);
    }
    return order;
}

static int compare_cells(const struct rows *rows, const struct row *a, const struct row *b) {
    for (size_t i = 0; i < rows->column_count; i++) {
        size_t position = (rows->order.first_column + i) % rows->column_count;
        const struct cell *x = &a->cells[position];
        const struct cell *y = &b->cells[position];
        if (x->weight != y->weight)
            return x->weight < y->weight ? -1 : 1;
        if (x->ties != y->ties)
            return x->ties < y->ties ? -1 : 1;
    }
    return 0;
}

static int compare_rows(const void *left, const void *right, void *context) {
    const struct rows *rows = context;
    const struct row *a = *(struct row *const *)(rows->order.reversed ? right : left);
    const struct row *b = *(struct row *const *)(rows->order.reversed ? left : right);
    int order = rows->order.by_key ? 0 : compare_cells(rows, a, b);
    return order ? order : compare_keys(rows, a, b);
}

void rows_open(struct rows *rows, struct totals *const *columns, size_t column_count, const struct row_order *order) {
    *rows = (struct rows){columns, column_count, columns[0]->aggregation->key_count, .order = *order};
    if (order->first_key >= rows->key_count)
        rows->order.first_key = 0;
    if (order->first_column >= column_count)
        rows->order.first_column = 0;
    for (size_t i = 0; i < column_count; i++)
        MAP_EACH (entry, &columns[i]->entries)
            add_row(rows, i, entry);
    if (rows->sorted.count > 1)
        qsort_r((void *)rows->sorted.items, rows->sorted.count, sizeof(struct row *), compare_rows, rows);
}

void rows_close(struct rows *rows) {
    VECTOR_FREE(&rows->sorted);
    arena_free(&rows->arena);
}
