#include "consume/totals.h"

#include "base/digits.h"
#include "consume/moments.h"
#include "consume/rows.h"

/* Copies the key into `totals->key`, with clean padding and canonical symbols and stacks. */
static bool copy_key(struct totals *totals, struct symbols *symbols, const uint64_t *key, size_t key_words) {
    struct value_reader reader = {key, key_words ? key + key_words : key};
    totals->key.count = 0;
    for (uint32_t i = 0; i < totals->aggregation->key_count; i++) {
        struct value value;
        if (!value_read(&reader, &totals->aggregation->keys[i], &value))
            return false;
        size_t word_count = (size_t)(reader.next - value.words);
        if (value.type->kind == IR_VALUE_SYMBOL)
            value.words = symbols_name(symbols, value.words[0], value.words[1], value.type->symbol_style)->canonical;
        else if (value.type->kind == IR_VALUE_USER_STACK)
            value.words = symbols_first_stack(symbols, value.words[0]);
        for (size_t j = 0; j < word_count; j++) {
            uint64_t word = 0;
            memcpy(&word, &value.words[j], MIN(sizeof(word), value.length - j * sizeof(word)));
            VECTOR_PUSH(&totals->key, word);
        }
    }
    return reader.next == reader.end;
}

static void merge_state(const struct ir_aggregation *aggregation, int64_t *total, const int64_t *state) {
    if (aggregation->function == IR_MIN) {
        total[0] = MIN(total[0], state[0]);
    } else if (aggregation->function == IR_MAX) {
        total[0] = MAX(total[0], state[0]);
    } else if (aggregation->function == IR_AVG || aggregation->function == IR_STDDEV) {
        moments_merge((uint64_t *)total, (const uint64_t *)state, aggregation->function == IR_STDDEV);
    } else {
        uint64_t *sums = (uint64_t *)total;
        for (uint32_t i = 0; i < aggregation->word_count; i++)
            sums[i] += (uint64_t)state[i];
    }
}

bool totals_merge(struct totals *totals, struct symbols *symbols, const uint64_t *key, size_t key_words,
                  const int64_t *state) {
    if (!copy_key(totals, symbols, key, key_words))
        return false;
    size_t state_size = totals->aggregation->word_count * sizeof(*state);
    const void *clean_key = key_words ? (const void *)totals->key.items : "";
    struct map_entry *entry = map_insert(&totals->entries, clean_key, key_words * sizeof(*key));
    struct total *total = entry->value;
    if (!total) {
        total = entry->value = arena_alloc(&totals->entries.keys, sizeof(*total) + state_size);
        *total = (struct total){.normal = 1, .cleared = true};
    }
    if (total->cleared)
        memcpy(total->state, state, state_size);
    else
        merge_state(totals->aggregation, total->state, state);
    total->cleared = false;
    return true;
}

void totals_clear(struct totals *totals) {
    MAP_EACH (entry, &totals->entries) {
        struct total *total = entry->value;
        memset(total->state, 0, totals->aggregation->word_count * sizeof(*total->state));
        total->cleared = true;
    }
}

void totals_normalize(struct totals *totals, int64_t divisor) {
    MAP_EACH (entry, &totals->entries)
        ((struct total *)entry->value)->normal = divisor;
}

void totals_truncate(struct totals *totals, int64_t count) {
    if (magnitude_of(count) >= totals->entries.entries.count)
        return;
    struct map kept = {0};
    if (count != 0) {
        size_t size = sizeof(struct total) + totals->aggregation->word_count * sizeof(int64_t);
        struct rows rows;
        rows_open(&rows, &totals, 1, &(struct row_order){.reversed = count > 0});
        for (size_t i = 0; i < magnitude_of(count); i++) {
            const struct row *row = rows.sorted.items[i];
            map_put(&kept, row->key, row->key_size, arena_copy(&kept.keys, row->cells[0].total, size));
        }
        rows_close(&rows);
    }
    map_free(&totals->entries);
    totals->entries = kept;
}

void totals_free(struct totals *totals) {
    map_free(&totals->entries);
    VECTOR_FREE(&totals->key);
}

int64_t total_divide(int64_t value, int64_t divisor) {
    if (divisor == -1)
        return (int64_t)(0 - (uint64_t)value);
    return divisor ? value / divisor : 0;
}

int64_t total_value(const struct ir_aggregation *aggregation, const int64_t *state, int64_t normal) {
    if (aggregation->function == IR_AVG)
        return total_divide(moments_mean((const uint64_t *)state), normal);
    if (aggregation->function == IR_STDDEV)
        return normal ? (int64_t)(moments_deviation((const uint64_t *)state) / magnitude_of(normal)) : 0;
    return total_divide(state[0], normal);
}

int64_t aggregation_bucket_label(const struct ir_aggregation *aggregation, uint32_t bucket) {
    if (aggregation->function != IR_QUANTIZE)
        return aggregation->bounds[bucket ? bucket - 1 : 0];
    if (bucket < IR_QUANTIZE_ZERO_BUCKET)
        return -(INT64_C(1) << (IR_QUANTIZE_ZERO_BUCKET - 1 - bucket));
    return bucket == IR_QUANTIZE_ZERO_BUCKET ? 0 : INT64_C(1) << (bucket - IR_QUANTIZE_ZERO_BUCKET - 1);
}
