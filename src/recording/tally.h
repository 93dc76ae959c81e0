/* recording/tally.h: adds events up, in the same way for the writer's summaries and the reader's queries. */
#pragma once

#include "recording/format.h"
#include "recording/id_table.h"
#include "recording/query.h"
#include "recording/wire.h"

#define TALLY_EMPTY ((struct tally){.shortest = UINT64_MAX, .least = INT64_MAX, .greatest = INT64_MIN})
#define BUCKET_EMPTY ((struct block_bucket){.least = INT64_MAX, .greatest = INT64_MIN})

static inline void tally_count(struct tally *tally, int64_t weight) {
    tally->count++;
    tally->weight = add_wrapping(tally->weight, weight);
    tally->least = MIN(tally->least, weight);
    tally->greatest = MAX(tally->greatest, weight);
}

/* `within` is the part of the duration that lies in the range. */
static inline void tally_time(struct tally *tally, uint64_t duration, uint64_t within) {
    tally->time += within;
    tally->shortest = MIN(tally->shortest, duration);
    tally->longest = MAX(tally->longest, duration);
}

static inline void bucket_count(struct block_bucket *bucket, int64_t weight) {
    bucket->count++;
    bucket->weight = add_wrapping(bucket->weight, weight);
    bucket->least = MIN(bucket->least, weight);
    bucket->greatest = MAX(bucket->greatest, weight);
}

/* Shares the time from `start` to `end` among buckets that are 2^shift wide, the first of which starts at 0. */
static inline void buckets_cover(struct block_bucket *buckets, unsigned shift, uint64_t start, uint64_t end) {
    while (start < end) {
        uint64_t next = MIN(end, ((start >> shift) + 1) << shift);
        buckets[start >> shift].busy += next - start;
        start = next;
    }
}

/* A zeroed table is empty. */
struct group_table {
    group_vector groups;
    struct id_table numbers;
    struct event_group *latest;
};

struct event_group *group_table_find(struct group_table *table, uint32_t thread, uint32_t path, uint32_t stack);
void group_table_clear(struct group_table *table);
void group_table_free(struct group_table *table);

/* Valid until the next call. */
static inline struct tally *group_tally(struct group_table *table, uint32_t thread, uint32_t path, uint32_t stack) {
    struct event_group *group = table->latest;
    if (!group || group->thread != thread || group->path != path || group->stack != stack)
        group = group_table_find(table, thread, path, stack);
    return &group->tally;
}
