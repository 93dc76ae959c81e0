/* Queries over one recording. Every answer is bounded by what a screen can show, however large the file. */
#include "serve/routes.h"

#include "base/clock.h"
#include "base/map.h"
#include "recording/query_json.h"

enum { PIXEL_LIMIT = 8192, SERIES_LIMIT = 8, PAGE_LIMIT = 1000, ROW_LIMIT = 1000, AGGREGATION_ROWS = 100 };

struct recording *call_recording(struct call *call, const char *parameter) {
    struct run run = runs_at(&call->server->runs, &call->arena, call_count(call, parameter, INT64_MAX));
    struct reader *reader = run_exists(&run, &call->err)
                                ? readers_borrow(&call->server->readers, run_recording_path(&run), &call->err)
                                : NULL;
    if (!reader)
        return NULL;
    VECTOR_PUSH_IN(&call->arena, &call->readers, reader);
    return reader->recording;
}

static const char *optional_string(const struct call *call, const char *name) {
    return *call_string(call, name) ? call_string(call, name) : NULL;
}

bool call_filters(struct call *call, struct query *query) {
    *query = (struct query){
        .recording = call_recording(call, "run"),
        .from = call_count(call, "from", INT64_MAX),
        .to = call_count(call, "to", INT64_MAX),
        .thread = (uint32_t)call_count(call, "thread", UINT32_MAX),
        .pid = (uint32_t)call_count(call, "pid", UINT32_MAX),
        .name = optional_string(call, "name"),
        .text = optional_string(call, "text"),
        .depth = (uint32_t)call_count(call, "depth", UINT32_MAX),
        .progress = call_is_wanted,
        .self = call,
    };
    return query->recording && (!query->to || query->from < query->to || error_set(&call->err, "the range is empty"));
}

bool call_query(struct call *call, struct query *query) {
    if (!call_filters(call, query))
        return false;
    const struct recording_contents *contents = recording_contents(query->recording);
    uint64_t track = (uint64_t)call_integer(call, "track");
    if (track < contents->tracks.count)
        query->track = contents->tracks.items[track];
    else
        error_set(&call->err, "the recording has no such track");
    return query->track != NULL;
}

bool route_contents(struct call *call) {
    const struct recording *recording = call_recording(call, "run");
    if (!recording)
        return false;
    struct json_writer *json = &call->json;
    const struct recording_contents *contents = recording_contents(recording);
    json_recording_members(json, contents);
    json_begin_array(json_key(json, "instruments"));
    VECTOR_EACH (instrument, &contents->instruments) {
        json_begin_object(json);
        json_instrument_members(json, instrument);
        json_begin_array(json_key(json, "tracks"));
        VECTOR_EACH (track, &contents->tracks) {
            if ((*track)->instrument != (size_t)(instrument - contents->instruments.items))
                continue;
            json_begin_object(json);
            json_track_members(json, *track);
            json_end_object(json);
        }
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
    return true;
}

static size_t pixels_of(const struct call *call) {
    uint64_t pixels = call_count(call, "pixels", PIXEL_LIMIT);
    return MAX(pixels, 16);
}

static bool write_series(struct call *call, const struct query *query) {
    struct json_writer *json = &call->json;
    struct timeline timeline;
    if (!query_timeline(query, pixels_of(call), &call->arena, &timeline, &call->err))
        return false;
    json_begin_object(json);
    json_write_string(json_key(json, "name"), query->name ? query->name : "");
    json_write_uint(json_key(json, "start"), timeline.start);
    json_write_uint(json_key(json, "width"), timeline.width);
    json_begin_array(json_key(json, "buckets"));
    for (const struct timeline_bucket *bucket = timeline.buckets; bucket < timeline.buckets + timeline.count;
         bucket++) {
        json_begin_array(json);
        json_write_uint(json, bucket->count);
        json_write_uint(json, bucket->busy);
        json_write_int(json, bucket->weight);
        json_write_int(json, bucket->live);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
    return true;
}

/* The names come from the whole recording, so that a series does not come and go with the zoom. */
static bool write_each_series(struct call *call, struct query *query, size_t *left_out) {
    struct query whole = *query;
    struct track_summary summary;
    whole.from = whole.to = 0;
    if (!query_summary(&whole, &call->arena, &summary, &call->err))
        return false;
    size_t count = MIN(summary.names.count, SERIES_LIMIT);
    *left_out = summary.names.count - count;
    for (size_t i = 0; i < count; i++) {
        query->name = summary.names.items[i].name;
        if (!write_series(call, query))
            return false;
    }
    return true;
}

bool route_timeline(struct call *call) {
    struct query query;
    if (!call_query(call, &query))
        return false;
    size_t left_out = 0;
    json_begin_array(json_key(&call->json, "series"));
    bool ok = call_flag(call, "by_name") ? write_each_series(call, &query, &left_out) : write_series(call, &query);
    json_end_array(&call->json);
    json_write_uint(json_key(&call->json, "left_out"), left_out);
    return ok;
}

/* Each name is sent once, and a span has its index. */
bool route_chart(struct call *call) {
    struct json_writer *json = &call->json;
    struct query query;
    chart_span_vector spans = {0};
    if (!call_query(call, &query) || !query_chart(&query, pixels_of(call), &call->arena, &spans, &call->err))
        return false;
    const struct recording_path *paths = recording_contents(query.recording)->paths.items;
    struct map names = {0};
    json_begin_array(json_key(json, "spans"));
    VECTOR_EACH (span, &spans) {
        const char *name = paths[span->path].name;
        const struct map_entry *entry = map_insert(&names, name, strlen(name));
        uint64_t numbers[] = {span->time, span->duration, span->count, span->depth,
                              (uint64_t)(entry - names.entries.items)};
        json_begin_array(json);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            json_write_uint(json, numbers[i]);
        json_end_array(json);
    }
    json_end_array(json);
    json_begin_array(json_key(json, "names"));
    MAP_EACH (name, &names)
        json_write_string(json, name->key);
    json_end_array(json);
    map_free(&names);
    return true;
}

bool route_events(struct call *call) {
    struct json_writer *json = &call->json;
    struct query query;
    if (!call_query(call, &query))
        return false;
    int64_t sort = json_object_get(call->parameters, "sort") ? call_integer(call, "sort") : SORT_BY_TIME;
    if (sort < SORT_BY_NAME || sort >= query.track->shape.column_count)
        return error_set(&call->err, "the track has no such column to sort by");
    struct page_request request = {
        .offset = call_count(call, "offset", INT64_MAX),
        .limit = (uint32_t)call_count(call, "limit", PAGE_LIMIT),
        .sort = (int)sort,
        .is_descending = call_flag(call, "descending"),
        .patience = call_count(call, "patience", INT32_MAX) * MILLISECOND,
    };
    struct event_page page;
    if (!query_page(&query, &request, &call->arena, &page, &call->err))
        return false;
    json_write_uint(json_key(json, "offset"), request.offset);
    json_write_uint(json_key(json, "total"), page.total);
    json_write_bool(json_key(json, "partial"), page.is_partial);
    json_begin_array(json_key(json, "events"));
    VECTOR_EACH (event, &page.events)
        json_event(json, &query, event, false);
    json_end_array(json);
    return true;
}

bool route_stack(struct call *call) {
    const struct recording *recording = call_recording(call, "run");
    if (!recording)
        return false;
    const struct recording_contents *contents = recording_contents(recording);
    uint64_t stack = (uint64_t)call_integer(call, "stack");
    if (stack >= contents->stacks.count)
        return error_set(&call->err, "the recording has no such stack");
    json_stack(json_key(&call->json, "frames"), contents, (uint32_t)stack);
    return true;
}

bool route_summary(struct call *call) {
    struct query query;
    struct track_summary summary;
    if (!call_query(call, &query) || !query_summary(&query, &call->arena, &summary, &call->err))
        return false;
    uint64_t limit = call_count(call, "limit", ROW_LIMIT);
    json_write_uint(json_key(&call->json, "rows"), summary.names.count);
    summary.names.count = MIN(summary.names.count, limit);
    json_summary(json_key(&call->json, "summary"), &query, &summary);
    return true;
}

static void write_part(struct json_writer *json, struct aggregation_part *part) {
    json_begin_object(json);
    json_write_uint(json_key(json, "rows"), part->aggregation.rows.count);
    if (part->is_of_range) {
        json_write_uint(json_key(json, "from"), part->from);
        json_write_uint(json_key(json, "to"), part->to);
    }
    part->aggregation.rows.count = MIN(part->aggregation.rows.count, AGGREGATION_ROWS);
    json_aggregation(json_key(json, "aggregation"), part);
    json_end_object(json);
}

bool route_aggregations(struct call *call) {
    struct query query;
    if (!call_filters(call, &query))
        return false;
    json_begin_array(json_key(&call->json, "aggregations"));
    VECTOR_EACH (aggregation, &recording_contents(query.recording)->aggregations) {
        if (aggregation->instrument != call_integer(call, "instrument"))
            continue;
        struct aggregation_part part = query_aggregation(&query, aggregation, &call->arena);
        write_part(&call->json, &part);
    }
    json_end_array(&call->json);
    return true;
}
