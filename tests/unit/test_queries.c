/* Queries answer from summaries where they can. On random recordings, each must agree with the events themselves. */
#include "recording/query.h"
#include "recording/writer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

enum { STEPS = 60000, THREADS = 3, QUERIES = 12 };

static const struct track_shape shapes[] = {
    {"nested", TRACK_INTERVAL, {{"n", COLUMN_INT}, {"end", COLUMN_STRING}}, 2, 1, NO_COLUMN, NO_COLUMN, NO_COLUMN},
    {"keyed", TRACK_INTERVAL, {{"key", COLUMN_INT}, {"size", COLUMN_INT}}, 2, 2, 0, NO_COLUMN, 1},
    {"heap", TRACK_ALLOCATIONS, {{"address", COLUMN_POINTER}, {"size", COLUMN_BYTES}}, 2, 2, 0, NO_COLUMN, 1},
    {"value", TRACK_VALUE, {{"n", COLUMN_INT}, {"level", COLUMN_INT}}, 2, 2, NO_COLUMN, NO_COLUMN, 1},
};

static uint64_t below(uint64_t *seed, uint64_t limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 24) % limit;
}

/* Returns how many events it began. */
static uint64_t write_random(const char *path, const struct track_shape *shape, uint64_t *seed) {
    struct error err;
    struct writer *writer = writer_open(&(struct writer_request){path, true, 0, &(struct recording_run){0}}, &err);
    assert_non_null(writer);
    struct track_writer *track =
        writer_add_track(writer, writer_add_instrument(writer, &(struct recording_instrument){0}), shape);
    for (uint32_t i = 1; i <= THREADS; i++)
        writer_put_thread(writer, 0, &(struct recording_thread){1, i, "thread"});
    uint64_t time = 0, count = 0;
    for (int step = 0; step < STEPS; step++) {
        time += 1 + below(seed, below(seed, 1000) ? 50 : 100000);
        struct datum values[] = {{.bits = 1 + below(seed, 3000)}, {.bits = below(seed, 500), .text = "done"}};
        struct event_input event = {time, 1 + (uint32_t)below(seed, THREADS), .values = values};
        event.name = writer_name(writer, "", below(seed, 2) ? "one" : "other");
        bool begins = shape->kind == TRACK_VALUE || below(seed, 100) < 48;
        count += begins;
        if (shape->kind == TRACK_VALUE)
            track_add(track, &event, 0);
        else
            (begins ? track_begin : track_end)(track, &event);
        if (below(seed, 20000) == 0)
            writer_flush(writer, time);
    }
    writer_finish(writer, time + 1);
    writer_close(writer);
    return count;
}

struct truth {
    VECTOR(struct event) events;
    VECTOR(int64_t) weights;
    int weight_column;
};

static bool keep(void *self, const struct event *event) {
    struct truth *truth = self;
    VECTOR_PUSH(&truth->events, *event);
    VECTOR_PUSH(&truth->weights, truth->weight_column == NO_COLUMN ? 0 : event->values[truth->weight_column].integer);
    return true;
}

static struct truth events_of(const struct query *query) {
    struct truth truth = {.weight_column = query->track->shape.weight_column};
    struct error err;
    assert_true(query_each(query, keep, &truth, &err));
    return truth;
}

static void forget(struct truth *truth) {
    VECTOR_FREE(&truth->events);
    VECTOR_FREE(&truth->weights);
}

static uint64_t overlap(const struct event *event, uint64_t from, uint64_t to) {
    uint64_t start = MAX(event->time, from), end = MIN(event->time + event->duration, to);
    return end > start ? end - start : 0;
}

static void check_timeline(const struct query *query, size_t limit, struct arena *arena) {
    const struct track_shape *shape = &query->track->shape;
    struct query all_time = *query;
    all_time.from = all_time.to = 0;
    struct truth truth = events_of(&all_time);
    struct timeline timeline;
    struct error err;
    assert_true(query_timeline(query, limit, arena, &timeline, &err));
    assert_true(timeline.count <= limit && timeline.start <= query->from);
    assert_true(timeline.start + timeline.count * timeline.width >= query->to);
    for (size_t i = 0; i < timeline.count; i++) {
        uint64_t from = timeline.start + i * timeline.width, to = from + timeline.width;
        struct timeline_bucket sum = {0};
        VECTOR_EACH (event, &truth.events) {
            int64_t weight = truth.weights.items[event - truth.events.items];
            if (event->time >= from && event->time < to) {
                sum.least = sum.count++ ? MIN(sum.least, weight) : weight;
                sum.greatest = MAX(sum.greatest, weight);
                sum.weight += weight;
            }
            if (track_is_timed(shape) && !recording_contents(query->recording)->paths.items[event->path].depth)
                sum.busy += overlap(event, from, to);
            if (shape->kind == TRACK_ALLOCATIONS && event->time < to &&
                (event->state == EVENT_OPEN || event->time + event->duration >= to))
                sum.live += weight;
        }
        assert_memory_equal(&timeline.buckets[i], &sum, sizeof(sum));
    }
    forget(&truth);
}

static void check_totals(const struct query *query, const struct truth *truth, struct arena *arena) {
    struct error err;
    group_vector groups;
    struct tally sum = {0}, expected = {0};
    assert_true(query_groups(query, arena, &groups, &err));
    VECTOR_EACH (group, &groups)
        tally_merge(&sum, &group->tally);
    VECTOR_EACH (event, &truth->events) {
        expected.weight += truth->weights.items[event - truth->events.items];
        expected.time += track_is_timed(&query->track->shape) ? overlap(event, query->from, query->to) : 0;
    }
    assert_int_equal(sum.count, truth->events.count);
    assert_int_equal(sum.weight, expected.weight);
    assert_int_equal(sum.time, expected.time);

    chart_span_vector spans;
    uint64_t charted = 0;
    assert_true(query_chart(query, 50, arena, &spans, &err));
    VECTOR_EACH (span, &spans)
        charted += span->count;
    assert_true(charted >= sum.count && charted <= query->track->event_count);
}

static void check_page(const struct query *query, const struct truth *truth, uint64_t offset, struct arena *arena) {
    struct error err;
    struct event_page page;
    assert_true(query_page(query, &(struct page_request){offset, 20, .sort = SORT_BY_TIME}, arena, &page, &err));
    assert_int_equal(page.total, truth->events.count);
    assert_int_equal(page.events.count, MIN(20, page.total - offset));
    for (size_t i = 0; i < page.events.count; i++)
        assert_int_equal(page.events.items[i].serial, truth->events.items[offset + i].serial);

    assert_true(query_page(query, &(struct page_request){offset, 1, SORT_BY_DURATION, true, 0}, arena, &page, &err));
    assert_int_equal(page.total, truth->events.count);
    if (page.events.count) {
        const struct event *found = page.events.items;
        uint64_t before = 0;
        VECTOR_EACH (event, &truth->events)
            before += event->duration > found->duration ||
                      (event->duration == found->duration && event->serial < found->serial);
        assert_int_equal(before, offset);
    }
}

static void test_queries_agree_with_the_events(void **state) {
    (void)state;
    char path[] = "/tmp/dowse-queries-XXXXXX";
    close(mkstemp(path));
    uint64_t seed = 1;
    for (size_t kind = 0; kind < COUNT_OF(shapes); kind++) {
        struct error err;
        uint64_t count = write_random(path, &shapes[kind], &seed);
        struct recording *recording = recording_open(path, &err);
        assert_non_null(recording);
        const struct recording_contents *contents = recording_contents(recording);
        assert_int_equal(contents->tracks.items[0]->event_count, count);
        for (int i = 0; i < QUERIES; i++) {
            struct arena arena = {0};
            struct query query = {recording, contents->tracks.items[0],
                                  .from = i % 3 ? below(&seed, contents->duration) : 0};
            query.to = query.from + 1 + (i ? below(&seed, contents->duration >> i % 4 * 2) : contents->duration);
            query.thread = i % 2 ? 1 + (uint32_t)below(&seed, THREADS) : 0;
            query.name = i % 5 == 4 ? "one" : NULL;
            struct truth truth = events_of(&query);
            check_timeline(&query, 2 + below(&seed, 60), &arena);
            check_totals(&query, &truth, &arena);
            check_page(&query, &truth, below(&seed, MIN(truth.events.count, i % 2 ? 30 : STEPS) + 1), &arena);
            forget(&truth);
            arena_free(&arena);
        }
        recording_close(recording);
    }
    unlink(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_queries_agree_with_the_events)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
