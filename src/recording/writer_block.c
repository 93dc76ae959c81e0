/* Seals a block: packs its events into a chunk, and describes them in a summary from which most queries answer. */
#include "recording/tally.h"
#include "recording/writer_private.h"

/* When events come this few ns apart, the time that dowse takes to pack them holds the program up. */
#define HURRIED_GAP UINT64_C(150)

struct thread_buckets {
    uint32_t thread;
    struct block_bucket buckets[BLOCK_BUCKETS];
};

/* Kept from block to block only for its memory. */
struct block_summary {
    struct group_table groups;
    struct id_table thread_numbers;
    VECTOR(struct thread_buckets) threads;
    struct text events, entry, part, opens;
    uint64_t first_time, last_time, origin;
    unsigned shift;
    size_t open_count;
};

static void measure(struct block_summary *summary, const struct track_writer *track) {
    const uint64_t *times = track_field(track, FIELD_TIME), *durations = track_field(track, FIELD_DURATION);
    uint64_t first = UINT64_MAX, last = 0;
    for (size_t row = 0; row < track->count; row++) {
        first = MIN(first, times[row]);
        last = MAX(last, times[row] + durations[row]);
    }
    unsigned shift = 0;
    while ((last >> shift) - (first >> shift) >= BLOCK_BUCKETS)
        shift++;
    summary->first_time = first;
    summary->last_time = last;
    summary->shift = shift;
    summary->origin = first >> shift << shift;
}

static struct block_bucket *buckets_of(struct block_summary *summary, uint32_t thread) {
    struct id_slot *slot = id_table_find(&summary->thread_numbers, thread, 0);
    if (!slot->id) {
        struct thread_buckets fresh = {.thread = thread};
        for (size_t i = 0; i < BLOCK_BUCKETS; i++)
            fresh.buckets[i] = BUCKET_EMPTY;
        VECTOR_PUSH(&summary->threads, fresh);
        id_table_fill(&summary->thread_numbers, slot, thread, 0, (uint32_t)summary->threads.count);
    }
    return summary->threads.items[slot->id - 1].buckets;
}

/* Adds the rows from `row` on that are whole, have no weight, and lie in one group and one bucket, as most of a busy
 * track's do. Returns the first that it left. */
static size_t add_up_run(const struct block_summary *summary, const struct track_writer *track, size_t row,
                         struct tally *tally, struct block_bucket *buckets) {
    const uint64_t *times = track_field(track, FIELD_TIME), *durations = track_field(track, FIELD_DURATION);
    const uint64_t *threads = track_field(track, FIELD_THREAD), *paths = track_field(track, FIELD_PATH);
    const uint64_t *stacks = track_field(track, FIELD_STACK), *states = track_field(track, FIELD_STATE);
    uint64_t bucket_start = times[row] >> summary->shift << summary->shift;
    struct tally run = {.shortest = UINT64_MAX};
    size_t end = row;
    for (; end < track->count && states[end] != EVENT_OPEN; end++) {
        uint64_t differences = (threads[end] ^ threads[row]) | (paths[end] ^ paths[row]) | (stacks[end] ^ stacks[row]);
        if (differences || times[end] < bucket_start || (times[end] + durations[end] - bucket_start) >> summary->shift)
            break;
        tally_time(&run, durations[end], durations[end]);
    }
    struct block_bucket *bucket = &buckets[(bucket_start - summary->origin) >> summary->shift];
    tally->count += end - row;
    tally->time += run.time;
    tally->shortest = MIN(tally->shortest, run.shortest);
    tally->longest = MAX(tally->longest, run.longest);
    bucket->count += end - row;
    bucket->busy += track->writer->is_top_path.items[paths[row]] ? run.time : 0;
    return end;
}

static void add_up(struct block_summary *summary, const struct track_writer *track) {
    const struct track_shape *shape = track->shape;
    const uint64_t *times = track_field(track, FIELD_TIME), *durations = track_field(track, FIELD_DURATION);
    const uint64_t *threads = track_field(track, FIELD_THREAD), *paths = track_field(track, FIELD_PATH);
    const uint64_t *stacks = track_field(track, FIELD_STACK), *states = track_field(track, FIELD_STATE);
    const uint64_t *weights =
        shape->weight_column == NO_COLUMN ? NULL : track_field(track, FIELD_COLUMNS + (size_t)shape->weight_column);
    const bool *is_top = track->writer->is_top_path.items;
    bool is_timed = track_is_timed(shape);
    struct block_bucket *buckets = buckets_of(summary, (uint32_t)threads[0]);
    for (size_t row = 0; row < track->count; row++) {
        if (row > 0 && threads[row] != threads[row - 1])
            buckets = buckets_of(summary, (uint32_t)threads[row]);
        struct tally *tally =
            group_tally(&summary->groups, (uint32_t)threads[row], (uint32_t)paths[row], (uint32_t)stacks[row]);
        size_t run_end = is_timed && !weights ? add_up_run(summary, track, row, tally, buckets) : row;
        if (run_end > row) {
            row = run_end - 1;
            continue;
        }
        int64_t weight = weights ? (int64_t)weights[row] : 0;
        uint64_t start = times[row] - summary->origin, end = start + durations[row];
        tally_count(tally, weight);
        bucket_count(&buckets[start >> summary->shift], weight);
        if (states[row] == EVENT_OPEN) {
            summary->open_count++;
            if (is_timed)
                WIRE_PUT(&summary->opens, row, threads[row], paths[row], stacks[row], times[row] - summary->first_time);
        } else if (is_timed) {
            tally_time(tally, durations[row], durations[row]);
            if (is_top[paths[row]])
                buckets_cover(buckets, summary->shift, start, end);
        } else if (shape->kind == TRACK_ALLOCATIONS) {
            struct block_bucket *last = &buckets[end >> summary->shift];
            last->released = add_wrapping(last->released, weight);
        }
    }
}

static void put_groups(struct text *out, const struct block_summary *summary, const struct track_shape *shape) {
    VECTOR_EACH (group, &summary->groups.groups) {
        const struct tally *tally = &group->tally;
        WIRE_PUT(out, group->thread, group->path, group->stack, tally->count);
        if (track_is_timed(shape))
            WIRE_PUT(out, tally->time, tally->shortest + 1, tally->longest);
        if (shape->weight_column != NO_COLUMN)
            WIRE_PUT(out, zigzag(tally->weight), zigzag(tally->least), zigzag(tally->greatest));
    }
}

static void put_buckets(struct text *out, const struct block_summary *summary, const struct track_shape *shape) {
    VECTOR_EACH (thread, &summary->threads) {
        uint32_t used = 0;
        for (unsigned i = 0; i < BLOCK_BUCKETS; i++)
            used |= (uint32_t)(thread->buckets[i].count || thread->buckets[i].busy || thread->buckets[i].released) << i;
        WIRE_PUT(out, thread->thread, used);
        for (; used; used &= used - 1) {
            const struct block_bucket *bucket = &thread->buckets[__builtin_ctz(used)];
            wire_put(out, bucket->count);
            if (track_is_timed(shape))
                wire_put(out, bucket->busy);
            if (shape->weight_column != NO_COLUMN && bucket->count)
                WIRE_PUT(out, zigzag(bucket->weight), zigzag(bucket->least), zigzag(bucket->greatest));
            if (shape->kind == TRACK_ALLOCATIONS)
                wire_put(out, zigzag(bucket->released));
        }
    }
}

static void end_part(struct text *entry, struct text *part) {
    wire_put_bytes(entry, part->bytes, part->length);
    text_truncate(part, 0);
}

static void describe(struct block_summary *summary, const struct track_writer *track) {
    struct text *entry = &summary->entry;
    group_table_clear(&summary->groups);
    id_table_clear(&summary->thread_numbers);
    summary->threads.count = summary->open_count = 0;
    measure(summary, track);
    add_up(summary, track);
    text_truncate(entry, 0);
    WIRE_PUT(entry, track->index, track->first_serial, track->count, summary->open_count, summary->first_time,
             summary->last_time - summary->first_time, summary->shift);
    put_groups(&summary->part, summary, track->shape);
    end_part(entry, &summary->part);
    end_part(entry, &summary->opens);
    put_buckets(&summary->part, summary, track->shape);
    end_part(entry, &summary->part);
}

void track_seal(struct track_writer *track) {
    struct writer *writer = track->writer;
    if (track->count == 0)
        return;
    if (!writer->summary)
        writer->summary = memory_alloc(1, sizeof(*writer->summary));
    struct text *events = &writer->summary->events;
    describe(writer->summary, track);
    text_truncate(events, 0);
    writer->codec.is_hurried =
        track->count == BLOCK_EVENTS &&
        track_field(track, FIELD_TIME)[BLOCK_EVENTS - 1] - writer->summary->first_time < BLOCK_EVENTS * HURRIED_GAP;
    for (size_t field = 0; field < FIELD_COLUMNS + track->shape->column_count; field++)
        field_pack(&writer->codec, events, track_field(track, field), track->count);
    writer->codec.is_hurried = false;
    wire_put(events, track->strings.length);
    if (track->strings.length)
        plane_pack(&writer->codec, events, track->strings.bytes, track->strings.length);
    writer_put_events(writer, ENTRY_BLOCK, events, &writer->summary->entry);
    track->first_serial += track->count;
    track->count = 0;
    text_truncate(&track->strings, 0);
    map_free(&track->string_numbers);
}

void track_flush_endings(struct track_writer *track) {
    if (track->endings.length)
        writer_put_events(track->writer, ENTRY_ENDINGS, NULL, &track->endings);
    text_truncate(&track->endings, 0);
}

void block_summary_close(struct block_summary *summary) {
    if (!summary)
        return;
    group_table_free(&summary->groups);
    id_table_free(&summary->thread_numbers);
    VECTOR_FREE(&summary->threads);
    text_free(&summary->events);
    text_free(&summary->entry);
    text_free(&summary->part);
    text_free(&summary->opens);
    free(summary);
}
