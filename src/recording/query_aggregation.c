/* An aggregation over a range of time: the difference between the savings on either side of it. */
#include "recording/query.h"

#include "base/map.h"
#include "recording/tally.h"
#include "recording/wire.h"

static bool is_additive(const char *function) {
    return string_equals(function, "count") || string_equals(function, "sum") || string_ends_with(function, "quantize");
}

static struct map_entry *entry_of(struct map *rows, const struct aggregation_row *row, uint32_t key_count) {
    struct text key = {0};
    for (uint32_t i = 0; i < key_count; i++)
        wire_put_string(&key, row->keys[i]);
    struct map_entry *entry = map_insert(rows, text_string(&key), key.length);
    text_free(&key);
    return entry;
}

/* Buckets are in ascending order, and may be missing from either end of either row. */
static void add_buckets(struct aggregation_row *sum, const struct aggregation_row *row, bool subtracts,
                        struct arena *arena) {
    const struct aggregation_bucket *old = sum->buckets.items, *added = row->buckets.items;
    size_t old_count = sum->buckets.count;
    sum->buckets = (typeof(sum->buckets)){0};
    for (size_t i = 0, j = 0; i < old_count || j < row->buckets.count;) {
        bool takes_old = j == row->buckets.count || (i < old_count && old[i].label <= added[j].label);
        struct aggregation_bucket bucket = takes_old ? old[i++] : (struct aggregation_bucket){added[j].label, 0};
        if (j < row->buckets.count && added[j].label == bucket.label)
            bucket.count = (subtracts ? subtract_wrapping : add_wrapping)(bucket.count, added[j++].count);
        VECTOR_PUSH_IN(arena, &sum->buckets, bucket);
    }
}

/* Several rows may have the same keys as text, such as two addresses in one function. */
static void add_rows(struct map *sums, const aggregation_row_vector *rows, uint32_t key_count, bool subtracts,
                     struct arena *arena) {
    VECTOR_EACH (row, rows) {
        struct map_entry *entry = entry_of(sums, row, key_count);
        struct aggregation_row *sum = entry->value = entry->value ?: ARENA_NEW(arena, struct aggregation_row);
        sum->keys = row->keys;
        sum->value = (subtracts ? subtract_wrapping : add_wrapping)(sum->value, row->value);
        add_buckets(sum, row, subtracts, arena);
    }
}

static void trim_buckets(struct aggregation_row *row) {
    while (row->buckets.count && !row->buckets.items[row->buckets.count - 1].count)
        row->buckets.count--;
    for (; row->buckets.count && !row->buckets.items[0].count; row->buckets.count--)
        row->buckets.items++;
}

static int compare_rows(const void *a, const void *b) {
    int64_t first = ((const struct aggregation_row *)a)->value, second = ((const struct aggregation_row *)b)->value;
    return (first < second) - (first > second);
}

static void narrow(struct aggregation_part *part, struct arena *arena) {
    struct recording_aggregation *aggregation = &part->aggregation;
    const struct aggregation_saving *savings = aggregation->savings.items;
    size_t first = 0, end = aggregation->savings.count;
    while (first < end && savings[first].until <= part->from)
        first++;
    while (end > first && savings[end - 1].since >= part->to)
        end--;
    aggregation->rows = (aggregation_row_vector){0};
    if (first == end)
        return;
    if (first && !is_additive(aggregation->function)) {
        part->refusal =
            arena_printf(arena, "what %s() had gathered before the range cannot be taken out", aggregation->function);
        return;
    }
    part->from = MIN(part->from, savings[first].since);
    part->to = MAX(part->to, savings[end - 1].until);
    if (!is_additive(aggregation->function)) {
        aggregation->rows = savings[end - 1].rows;
        return;
    }
    struct map sums = {0};
    add_rows(&sums, &savings[end - 1].rows, aggregation->key_count, false, arena);
    if (first)
        add_rows(&sums, &savings[first - 1].rows, aggregation->key_count, true, arena);
    MAP_EACH (entry, &sums) {
        struct aggregation_row *row = entry->value;
        trim_buckets(row);
        if (row->value || row->buckets.count)
            VECTOR_PUSH_IN(arena, &aggregation->rows, *row);
    }
    map_free(&sums);
    VECTOR_SORT(&aggregation->rows, compare_rows);
}

static void keep_text(struct recording_aggregation *aggregation, const char *text, struct arena *arena) {
    aggregation_row_vector kept = {0};
    VECTOR_EACH (row, &aggregation->rows) {
        bool has_text = false;
        for (uint32_t i = 0; i < aggregation->key_count && !has_text; i++)
            has_text = strcasestr(row->keys[i], text) != NULL;
        if (has_text)
            VECTOR_PUSH_IN(arena, &kept, *row);
    }
    aggregation->rows = kept;
}

struct aggregation_part query_aggregation(const struct query *query, const struct recording_aggregation *whole,
                                          struct arena *arena) {
    uint64_t duration = recording_contents(query->recording)->duration;
    bool has_range = query->from || (query->to && query->to < duration);
    struct aggregation_part part = {
        .aggregation = *whole,
        .is_of_range = (query->from || query->to) && whole->savings.count,
        .from = query->from,
        .to = query->to ?: duration,
    };
    if (query->thread || query->tid)
        part.refusal = "an aggregation does not tell threads apart";
    else if (part.is_of_range)
        narrow(&part, arena);
    else if (has_range)
        part.refusal = "the recording does not say when it changed";
    if (part.refusal) {
        part.aggregation.rows = (aggregation_row_vector){0};
        part.is_of_range = false;
    }
    if (query->text && !strcasestr(whole->name, query->text))
        keep_text(&part.aggregation, query->text, arena);
    return part;
}
