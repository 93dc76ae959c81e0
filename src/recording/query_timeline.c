/* A track against time: buckets for a graph, and spans for a flame chart. Only the blocks that are wide on the screen
 * are unpacked, so the work depends on the screen and not on the recording. */
#include "recording/scan.h"

enum { BUCKET_LIMIT = 1 << 20, NARROW_BLOCK = 16 /* pixels */ };

struct graph {
    struct scan scan;
    uint64_t start, end;
    unsigned shift;
    struct block_bucket *buckets;
    struct block_bucket earlier, later; /* all that lies outside */
};

static struct block_bucket *bucket_at(struct graph *graph, uint64_t time) {
    if (time < graph->start || time >= graph->end)
        return time < graph->start ? &graph->earlier : &graph->later;
    return &graph->buckets[(time - graph->start) >> graph->shift];
}

static void cover(struct graph *graph, uint32_t path, uint64_t start, uint64_t duration) {
    uint64_t end = MIN(start + duration, graph->end);
    if (end > graph->start && graph->scan.contents->paths.items[path].depth == 0)
        buckets_cover(graph->buckets, graph->shift, MAX(start, graph->start) - graph->start, end - graph->start);
}

static void release(struct graph *graph, uint64_t time, int64_t weight) {
    struct block_bucket *bucket = bucket_at(graph, time);
    bucket->released = add_wrapping(bucket->released, weight);
}

static void merge_bucket(struct block_bucket *sum, const struct block_bucket *part) {
    if (part->count) {
        sum->least = MIN(sum->least, part->least);
        sum->greatest = MAX(sum->greatest, part->greatest);
    }
    sum->count += part->count;
    sum->busy += part->busy;
    sum->weight = add_wrapping(sum->weight, part->weight);
    sum->released = add_wrapping(sum->released, part->released);
}

static bool graph_summary(struct graph *graph, const struct block *block, struct error *err) {
    const struct scan *scan = &graph->scan;
    struct wire packed = block->buckets, opens = block->opens;
    struct block_bucket buckets[BLOCK_BUCKETS];
    for (uint32_t thread = 0; block_next_buckets(scan->recording, scan->shape, &packed, &thread, buckets);)
        for (uint64_t i = 0; i < BLOCK_BUCKETS && scan->thread_matches[thread]; i++)
            merge_bucket(bucket_at(graph, ((block->first_time >> block->shift) + i) << block->shift), &buckets[i]);
    for (struct event open; block_next_open(scan->recording, scan->data, block, &opens, &open);)
        if (scan->thread_matches[open.thread])
            cover(graph, open.path, open.time, open.duration);
    if (scan->shape->kind == TRACK_ALLOCATIONS) {
        const struct late_end *ends = scan->data->ends.items;
        size_t last = VECTOR_LOWER_BOUND(&scan->data->ends, block->first_serial + block->count);
        for (size_t i = VECTOR_LOWER_BOUND(&scan->data->ends, block->first_serial); i < last; i++)
            if (scan->thread_matches[ends[i].thread])
                release(graph, ends[i].time, ends[i].weight);
    }
    return (!packed.has_failed && !opens.has_failed) || scan_fail_summary(scan, block, err);
}

static bool graph_events(struct graph *graph, const struct block *block, struct error *err) {
    struct scan *scan = &graph->scan;
    if (!scan_load(scan, block, column_bit(scan->shape->weight_column), err))
        return false;
    for (size_t i = 0; i < scan->row_count; i++) {
        size_t row = scan->rows[i];
        uint64_t time = scan_field(scan, FIELD_TIME, row), duration = scan_field(scan, FIELD_DURATION, row);
        bucket_count(bucket_at(graph, time), scan_weight(scan, row));
        if (scan->is_timed)
            cover(graph, (uint32_t)scan_field(scan, FIELD_PATH, row), time, duration);
        else if (scan->shape->kind == TRACK_ALLOCATIONS && scan_field(scan, FIELD_STATE, row) != EVENT_OPEN)
            release(graph, time + duration, scan_weight(scan, row));
    }
    return true;
}

/* A summary's buckets know threads but no names, so they serve if the other filters keep every group. */
static bool keeps_every_group(const struct scan *scan, const struct block *block) {
    struct event_group group;
    struct wire groups = block->groups;
    while (scan->has_filters && block_next_group(scan->recording, scan->shape, &groups, &group))
        if (scan->thread_matches[group.thread] && !scan_group_matches(scan, group.thread, group.path, group.stack))
            return false;
    return !scan->query->least_duration;
}

static bool graph_blocks(struct graph *graph, struct error *err) {
    struct scan *scan = &graph->scan;
    scan->from = scan->shape->kind == TRACK_ALLOCATIONS ? 0 : graph->start;
    scan->to = graph->end;
    for (size_t i = 0; i < scan->data->blocks.count; i++) {
        const struct block *block = &scan->data->blocks.items[i];
        if (scan_reach(scan, block) == REACH_NONE)
            continue;
        bool is_fine_enough = block->shift <= graph->shift || block->last_time < graph->start;
        bool uses_summary = is_fine_enough && keeps_every_group(scan, block);
        if (!scan_proceed(scan, i, err) || !(uses_summary ? graph_summary : graph_events)(graph, block, err))
            return false;
    }
    return true;
}

static uint64_t range_end(const struct query *query) {
    uint64_t end = query->to ? MIN(query->to, TIME_LIMIT) : recording_contents(query->recording)->duration + 1;
    return MAX(end, MIN(query->from, TIME_LIMIT) + 1);
}

bool query_timeline(const struct query *query, size_t limit, struct arena *arena, struct timeline *timeline,
                    struct error *err) {
    struct graph graph = {0};
    uint64_t first = MIN(query->from, TIME_LIMIT), last = range_end(query) - 1;
    while ((last >> graph.shift) - (first >> graph.shift) >= MAX(1, MIN(limit, (size_t)BUCKET_LIMIT)))
        graph.shift++;
    size_t count = (last >> graph.shift) - (first >> graph.shift) + 1;
    graph.start = first >> graph.shift << graph.shift;
    graph.end = graph.start + (count << graph.shift);
    graph.buckets = memory_alloc(count, sizeof(*graph.buckets));
    for (size_t i = 0; i < count; i++)
        graph.buckets[i] = BUCKET_EMPTY;
    scan_open(&graph.scan, query, false);
    bool is_done = graph_blocks(&graph, err);
    *timeline = (struct timeline){graph.start, UINT64_C(1) << graph.shift, count,
                                  ARENA_ARRAY(arena, struct timeline_bucket, count)};
    int64_t live = subtract_wrapping(graph.earlier.weight, graph.earlier.released);
    for (size_t i = 0; i < count; i++) {
        const struct block_bucket *sum = &graph.buckets[i];
        live = add_wrapping(live, subtract_wrapping(sum->weight, sum->released));
        timeline->buckets[i] = (struct timeline_bucket){sum->count,
                                                        sum->busy,
                                                        sum->weight,
                                                        sum->count ? sum->least : 0,
                                                        sum->count ? sum->greatest : 0,
                                                        query->track->shape.kind == TRACK_ALLOCATIONS ? live : 0};
    }
    scan_close(&graph.scan);
    free(graph.buckets);
    return is_done;
}

struct chart {
    struct scan scan;
    struct arena *arena;
    chart_span_vector *spans;
    uint64_t pixel;
    struct id_table latest; /* from a thread and a depth, to its latest span */
};

/* Narrow events of one path merge while they are close; those of others, only while the span is still narrow. */
static bool can_merge(const struct chart *chart, const struct chart_span *latest, const struct chart_span *span) {
    uint64_t end = latest->time + latest->duration;
    bool are_narrow =
        (latest->count > 1 || latest->duration < chart->pixel) && (span->count > 1 || span->duration < chart->pixel);
    return are_narrow && span->time >= latest->time && span->time <= end + chart->pixel &&
           (latest->path == span->path || latest->duration < chart->pixel || span->time < end);
}

static void add_span(struct chart *chart, struct chart_span span) {
    span.depth = chart->scan.contents->paths.items[span.path].depth;
    struct id_slot *slot = id_table_find(&chart->latest, span.thread, span.depth);
    struct chart_span *latest = slot->id ? &chart->spans->items[slot->id - 1] : NULL;
    if (slot->id && can_merge(chart, latest, &span)) {
        latest->duration = MAX(latest->duration, span.time + span.duration - latest->time);
        latest->count += span.count;
        return;
    }
    VECTOR_PUSH_IN(chart->arena, chart->spans, span);
    if (slot->id)
        slot->id = (uint32_t)chart->spans->count;
    else
        id_table_fill(&chart->latest, slot, span.thread, span.depth, (uint32_t)chart->spans->count);
}

static void chart_open_events(struct chart *chart, const struct block *block, struct group_table *open_counts) {
    const struct scan *scan = &chart->scan;
    struct event open;
    for (struct wire opens = block->opens; block_next_open(scan->recording, scan->data, block, &opens, &open);) {
        if (!scan_group_matches(scan, open.thread, open.path, open.stack) || open.time + open.duration <= scan->from)
            continue;
        add_span(chart, (struct chart_span){open.time, open.duration, 1, open.serial, open.thread, open.path, 0});
        group_tally(open_counts, open.thread, open.path, open.stack)->count++;
    }
}

static void chart_summary(struct chart *chart, const struct block *block) {
    const struct scan *scan = &chart->scan;
    struct group_table open_counts = {0};
    chart_open_events(chart, block, &open_counts);
    struct event_group group;
    struct wire groups = block->groups;
    while (block->last_time >= scan->from && block_next_group(scan->recording, scan->shape, &groups, &group)) {
        uint64_t open = block->open_count ? group_tally(&open_counts, group.thread, group.path, group.stack)->count : 0;
        if (group.tally.count > open && scan_group_matches(scan, group.thread, group.path, group.stack))
            add_span(chart,
                     (struct chart_span){block->first_time, block->last_time - block->first_time,
                                         group.tally.count - open, block->first_serial, group.thread, group.path, 0});
    }
    group_table_free(&open_counts);
}

static bool chart_blocks(struct chart *chart, struct error *err) {
    struct scan *scan = &chart->scan;
    for (size_t i = 0; i < scan->data->blocks.count; i++) {
        const struct block *block = &scan->data->blocks.items[i];
        if (scan_reach(scan, block) == REACH_NONE)
            continue;
        bool is_narrow =
            block->count > BLOCK_EVENTS / 8 && (block->last_time - block->first_time) / NARROW_BLOCK < chart->pixel;
        if ((is_narrow || block->last_time < scan->from) && !scan->text_columns && !scan->query->least_duration) {
            chart_summary(chart, block);
            continue;
        }
        if (!scan_proceed(scan, i, err) || !scan_load(scan, block, 0, err))
            return false;
        for (size_t j = 0; j < scan->row_count; j++) {
            size_t row = scan->rows[j];
            add_span(chart,
                     (struct chart_span){scan_field(scan, FIELD_TIME, row),
                                         scan->is_timed ? scan_field(scan, FIELD_DURATION, row) : 0, 1,
                                         block->first_serial + row, (uint32_t)scan_field(scan, FIELD_THREAD, row),
                                         (uint32_t)scan_field(scan, FIELD_PATH, row), 0});
        }
    }
    return true;
}

bool query_chart(const struct query *query, size_t pixels, struct arena *arena, chart_span_vector *spans,
                 struct error *err) {
    uint64_t width = range_end(query) - MIN(query->from, TIME_LIMIT);
    struct chart chart = {.arena = arena, .spans = spans, .pixel = MAX(1, width / MAX(1, pixels))};
    *spans = (chart_span_vector){0};
    scan_open(&chart.scan, query, false);
    bool is_done = chart_blocks(&chart, err);
    scan_close(&chart.scan);
    id_table_free(&chart.latest);
    return is_done;
}
