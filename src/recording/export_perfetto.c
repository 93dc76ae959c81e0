/* A report as a Perfetto trace of track events. Perfetto needs the slices of a track to nest, so each goes into the
 * first lane of its thread in which it does. */
#include "recording/exporter.h"

#include "recording/id_table.h"
#include "recording/protobuf.h"

enum { TRACE_PACKET = 1 };
enum { PACKET_TIME = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_DESCRIPTOR = 60 };
enum {
    DESCRIPTOR_UUID = 1,
    DESCRIPTOR_NAME,
    DESCRIPTOR_PROCESS,
    DESCRIPTOR_THREAD,
    DESCRIPTOR_PARENT,
    DESCRIPTOR_COUNTER = 8
};
enum { OWNER_PID = 1, OWNER_TID, OWNER_THREAD_NAME = 5, OWNER_PROCESS_NAME };
enum {
    SLICE_ANNOTATION = 4,
    SLICE_TYPE = 9,
    SLICE_TRACK = 11,
    SLICE_CATEGORY = 22,
    SLICE_NAME,
    SLICE_COUNTER_VALUE = 30
};
enum {
    ANNOTATION_UINT = 3,
    ANNOTATION_INT,
    ANNOTATION_DOUBLE,
    ANNOTATION_STRING,
    ANNOTATION_POINTER,
    ANNOTATION_NAME = 10
};
enum slice_type { SLICE_BEGIN = 1, SLICE_END, SLICE_INSTANT, SLICE_COUNTER };
enum { HEAP_READINGS = 4096 };

struct lane {
    uint64_t uuid, latest; /* the second is the time of its last packet */
    address_vector ends;   /* of the slices that are open */
};

typedef VECTOR(struct lane) lane_vector;

struct perfetto {
    struct report *report;
    const struct query *query;
    const char *category;
    struct text packet, body, part;
    uint32_t last_uuid;
    struct id_table uuids; /* of processes and counters; a thread's is its id */
    lane_vector *lanes;    /* of each thread */
};

static void end_packet(struct perfetto *trace, unsigned field) {
    protobuf_number(&trace->packet, PACKET_SEQUENCE, 1);
    protobuf_message(&trace->packet, field, &trace->body);
    protobuf_message(trace->report->out, TRACE_PACKET, &trace->packet);
}

/* Other fields of the event may have been added before. */
static void end_event(struct perfetto *trace, enum slice_type type, uint64_t uuid, uint64_t time) {
    protobuf_number(&trace->packet, PACKET_TIME, time);
    protobuf_number(&trace->body, SLICE_TYPE, type);
    protobuf_number(&trace->body, SLICE_TRACK, uuid);
    end_packet(trace, PACKET_EVENT);
}

static uint32_t add_track(struct perfetto *trace, uint64_t parent, const char *name, bool is_counter) {
    protobuf_number(&trace->body, DESCRIPTOR_UUID, ++trace->last_uuid);
    protobuf_string(&trace->body, DESCRIPTOR_NAME, name);
    if (parent)
        protobuf_number(&trace->body, DESCRIPTOR_PARENT, parent);
    if (is_counter)
        protobuf_message(&trace->body, DESCRIPTOR_COUNTER, &trace->part);
    end_packet(trace, PACKET_DESCRIPTOR);
    return trace->last_uuid;
}

static uint32_t process_uuid(struct perfetto *trace, const struct recording_thread *thread) {
    struct id_slot *slot = id_table_find(&trace->uuids, 0, thread->pid);
    if (slot->id)
        return slot->id;
    protobuf_number(&trace->body, DESCRIPTOR_UUID, ++trace->last_uuid);
    protobuf_number(&trace->part, OWNER_PID, thread->pid);
    protobuf_string(&trace->part, OWNER_PROCESS_NAME, thread->name);
    protobuf_message(&trace->body, DESCRIPTOR_PROCESS, &trace->part);
    end_packet(trace, PACKET_DESCRIPTOR);
    return id_table_fill(&trace->uuids, slot, 0, thread->pid, trace->last_uuid);
}

static void add_threads(struct perfetto *trace) {
    const struct recording_contents *contents = trace->report->contents;
    struct id_table firsts = {0};
    trace->last_uuid = (uint32_t)contents->threads.count;
    for (size_t id = 1; id < contents->threads.count; id++) {
        const struct recording_thread *thread = &contents->threads.items[id];
        process_uuid(trace, thread);
        protobuf_number(&trace->body, DESCRIPTOR_UUID, id);
        struct id_slot *first = id_table_find(&firsts, thread->pid, thread->tid);
        if (first->id) { /* a coroutine's lane */
            protobuf_string(&trace->body, DESCRIPTOR_NAME,
                            arena_printf(&trace->report->arena, "%s %zu", thread->name, id));
            protobuf_number(&trace->body, DESCRIPTOR_PARENT, first->id);
        } else {
            id_table_fill(&firsts, first, thread->pid, thread->tid, (uint32_t)id);
            protobuf_number(&trace->part, OWNER_PID, thread->pid);
            protobuf_number(&trace->part, OWNER_TID, thread->tid);
            protobuf_string(&trace->part, OWNER_THREAD_NAME, thread->name);
            protobuf_message(&trace->body, DESCRIPTOR_THREAD, &trace->part);
        }
        end_packet(trace, PACKET_DESCRIPTOR);
    }
    id_table_free(&firsts);
}

static void end_slices(struct perfetto *trace, struct lane *lane, uint64_t until) {
    while (lane->ends.count && lane->ends.items[lane->ends.count - 1] <= until) {
        lane->latest = lane->ends.items[--lane->ends.count];
        end_event(trace, SLICE_END, lane->uuid, lane->latest);
    }
}

static struct lane *lane_for(struct perfetto *trace, uint32_t thread, uint64_t start, uint64_t end) {
    lane_vector *lanes = &trace->lanes[thread];
    VECTOR_EACH (lane, lanes) {
        end_slices(trace, lane, start);
        if (start >= lane->latest && (!lane->ends.count || end <= lane->ends.items[lane->ends.count - 1]))
            return lane;
    }
    VECTOR_PUSH(lanes, {.uuid = add_track(trace, thread, trace->category, false)});
    return &lanes->items[lanes->count - 1];
}

static void annotate(struct perfetto *trace, const char *name, enum column_type type, const struct datum *datum) {
    protobuf_string(&trace->part, ANNOTATION_NAME, name);
    if (type >= COLUMN_STRING)
        protobuf_string(&trace->part, ANNOTATION_STRING, datum->text);
    else if (type == COLUMN_DOUBLE)
        protobuf_double(&trace->part, ANNOTATION_DOUBLE, datum->real);
    else if (type == COLUMN_POINTER)
        protobuf_number(&trace->part, ANNOTATION_POINTER, datum->bits);
    else
        protobuf_number(&trace->part, type == COLUMN_UINT ? ANNOTATION_UINT : ANNOTATION_INT, datum->bits);
    protobuf_message(&trace->body, SLICE_ANNOTATION, &trace->part);
}

/* A sample is named by the function that it caught, and a line of a log by its text. */
static const char *slice_name(const struct perfetto *trace, const struct event *event) {
    const struct recording_contents *contents = trace->report->contents;
    const struct track_shape *shape = &trace->query->track->shape;
    if (shape->kind == TRACK_SAMPLES && event->stack)
        return contents->frames.items[contents->stacks.items[event->stack].frame].function;
    if (shape->kind == TRACK_LOG && shape->column_count && event->values[0].text)
        return event->values[0].text;
    return contents->paths.items[event->path].name;
}

static bool add_slice(void *self, const struct event *event) {
    struct perfetto *trace = self;
    const struct track_shape *shape = &trace->query->track->shape;
    bool is_timed = track_is_timed(shape);
    uint64_t end = event->time + (is_timed ? event->duration : 0);
    struct lane *lane = lane_for(trace, event->thread, event->time, end);
    protobuf_string(&trace->body, SLICE_NAME, slice_name(trace, event));
    protobuf_string(&trace->body, SLICE_CATEGORY, trace->category);
    for (uint32_t i = 0; i < shape->column_count; i++)
        if (event_has_value(shape, event, i))
            annotate(trace, shape->columns[i].name, shape->columns[i].type, &event->values[i]);
    if (event->state != EVENT_WHOLE)
        annotate(trace, "event_state", COLUMN_STRING, &(struct datum){.text = event_state_word(event->state)});
    end_event(trace, is_timed ? SLICE_BEGIN : SLICE_INSTANT, lane->uuid, event->time);
    if (is_timed) {
        lane->latest = event->time;
        VECTOR_PUSH(&lane->ends, end);
    }
    output_flush_if_full(trace->report->output);
    return !trace->report->output->failure;
}

static void close_lanes(struct perfetto *trace) {
    for (size_t i = 0; i < trace->report->contents->threads.count; i++) {
        VECTOR_EACH (lane, &trace->lanes[i]) {
            end_slices(trace, lane, UINT64_MAX);
            VECTOR_FREE(&lane->ends);
        }
        VECTOR_FREE(&trace->lanes[i]);
    }
}

static bool add_reading(void *self, const struct event *event) {
    struct perfetto *trace = self;
    const struct recording_contents *contents = trace->report->contents;
    const struct recording_track *track = trace->query->track;
    uint32_t process = process_uuid(trace, &contents->threads.items[event->thread]);
    uint64_t series = id_pair(track->index + 1, track->shape.name_column == NO_COLUMN ? 0 : event->path);
    struct id_slot *slot = id_table_find(&trace->uuids, series, process);
    if (!slot->id) {
        const char *name =
            track->shape.name_column == NO_COLUMN
                ? trace->category
                : arena_printf(&trace->report->arena, "%s %s", trace->category, slice_name(trace, event));
        id_table_fill(&trace->uuids, slot, series, process, add_track(trace, process, name, true));
    }
    protobuf_number(&trace->body, SLICE_COUNTER_VALUE, event->values[track->shape.weight_column].bits);
    end_event(trace, SLICE_COUNTER, slot->id, event->time);
    output_flush_if_full(trace->report->output);
    return !trace->report->output->failure;
}

static bool add_live_bytes(struct perfetto *trace, struct error *err) {
    struct timeline timeline;
    if (!query_timeline(trace->query, HEAP_READINGS, &trace->report->arena, &timeline, err))
        return false;
    uint32_t uuid = add_track(trace, 0, arena_printf(&trace->report->arena, "%s live bytes", trace->category), true);
    for (size_t i = 0; i < timeline.count; i++) {
        if (i > 0 && timeline.buckets[i].live == timeline.buckets[i - 1].live)
            continue;
        protobuf_number(&trace->body, SLICE_COUNTER_VALUE, (uint64_t)timeline.buckets[i].live);
        end_event(trace, SLICE_COUNTER, uuid, timeline.start + (i + 1) * timeline.width);
    }
    return true;
}

static bool write_perfetto(struct report *report, struct error *err) {
    struct perfetto trace = {.report = report,
                             .lanes = ARENA_ARRAY(&report->arena, lane_vector, report->contents->threads.count)};
    add_threads(&trace);
    bool is_done = true;
    for (size_t i = 0; is_done && i < report->queries.count; i++) {
        trace.query = &report->queries.items[i];
        trace.category = report_track_name(report, trace.query);
        const struct track_shape *shape = &trace.query->track->shape;
        bool is_graph = shape->kind == TRACK_VALUE && shape->weight_column != NO_COLUMN;
        if (shape->kind == TRACK_ALLOCATIONS)
            is_done = add_live_bytes(&trace, err);
        else
            is_done = query_each(trace.query, is_graph ? add_reading : add_slice, &trace, err);
        close_lanes(&trace);
    }
    text_free(&trace.packet);
    text_free(&trace.body);
    text_free(&trace.part);
    id_table_free(&trace.uuids);
    return is_done;
}

const struct exporter perfetto_exporter = {VIEW_EVENTS, 1U << VIEW_EVENTS, write_perfetto};
