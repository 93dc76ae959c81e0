/* Unpacks a block's summary, or its events with the ends that came later filled in. */
#include "recording/reader.h"

bool block_next_group(const struct recording *recording, const struct track_shape *shape, struct wire *wire,
                      struct event_group *group) {
    const struct recording_contents *contents = &recording->contents;
    if (!wire_left(wire))
        return false;
    struct tally *tally = &group->tally;
    *tally = (struct tally){.shortest = UINT64_MAX};
    group->thread = wire_get_id(wire, contents->threads.count);
    group->path = wire_get_id(wire, contents->paths.count);
    group->stack = wire_get_id(wire, contents->stacks.count);
    tally->count = wire_get_below(wire, BLOCK_EVENTS + 1);
    if (track_is_timed(shape)) {
        tally->time = wire_get(wire);
        tally->shortest = wire_get(wire) - 1;
        tally->longest = wire_get(wire);
    }
    if (shape->weight_column != NO_COLUMN) {
        tally->weight = wire_get_signed(wire);
        tally->least = wire_get_signed(wire);
        tally->greatest = wire_get_signed(wire);
    }
    return !wire->has_failed;
}

static uint64_t duration_until(uint64_t start, uint64_t end) {
    return MAX(start, end) - start;
}

bool block_next_open(const struct recording *recording, const struct track_data *data, const struct block *block,
                     struct wire *wire, struct event *event) {
    const struct recording_contents *contents = &recording->contents;
    if (!wire_left(wire))
        return false;
    *event = (struct event){.serial = block->first_serial + wire_get_below(wire, block->count), .state = EVENT_OPEN};
    event->thread = wire_get_id(wire, contents->threads.count);
    event->path = wire_get_id(wire, contents->paths.count);
    event->stack = wire_get_id(wire, contents->stacks.count);
    event->time = block->first_time + wire_get_below(wire, block->last_time - block->first_time + 1);
    size_t at = VECTOR_LOWER_BOUND(&data->ends, event->serial);
    bool has_ended = at < data->ends.count && data->ends.items[at].serial == event->serial;
    event->duration = duration_until(event->time, has_ended ? data->ends.items[at].time : contents->duration);
    if (has_ended)
        event->state = data->ends.items[at].state;
    return !wire->has_failed;
}

bool block_next_buckets(const struct recording *recording, const struct track_shape *shape, struct wire *wire,
                        uint32_t *thread, struct block_bucket buckets[BLOCK_BUCKETS]) {
    if (!wire_left(wire))
        return false;
    *thread = wire_get_id(wire, recording->contents.threads.count);
    uint64_t used = wire_get(wire);
    for (unsigned i = 0; i < BLOCK_BUCKETS; i++) {
        struct block_bucket *bucket = &buckets[i];
        *bucket = (struct block_bucket){0};
        if (!(used >> i & 1))
            continue;
        bucket->count = wire_get(wire);
        if (track_is_timed(shape))
            bucket->busy = wire_get(wire);
        if (shape->weight_column != NO_COLUMN && bucket->count) {
            bucket->weight = wire_get_signed(wire);
            bucket->least = wire_get_signed(wire);
            bucket->greatest = wire_get_signed(wire);
        }
        if (shape->kind == TRACK_ALLOCATIONS)
            bucket->released = wire_get_signed(wire);
    }
    return !wire->has_failed;
}

uint64_t block_end_time(const struct recording *recording, const struct track_data *data, const struct block *block) {
    if (!track_is_timed(&data->track.shape))
        return block->open_count ? recording->contents.duration : block->last_time;
    uint64_t end = block->last_time;
    struct event event;
    for (struct wire opens = block->opens; block_next_open(recording, data, block, &opens, &event);)
        end = MAX(end, event.time + event.duration);
    return end;
}

static bool are_below(const uint64_t *values, size_t count, uint64_t limit) {
    bool is_beyond = false;
    for (size_t i = 0; i < count; i++)
        is_beyond |= values[i] >= limit;
    return !is_beyond;
}

static bool unpack_strings(struct block_events *events, struct recording *recording, struct wire *wire) {
    size_t size = wire_get_below(wire, CHUNK_SIZE_LIMIT);
    text_truncate(&events->string_bytes, 0);
    char *bytes = text_extend(&events->string_bytes, size);
    if (size && !plane_unpack(&recording->codec, wire, bytes, size))
        return false;
    for (const char *next = bytes; next < bytes + size; next += strlen(next) + 1)
        VECTOR_PUSH(&events->strings, next);
    return !wire->has_failed && events->strings.count <= (size_t)BLOCK_EVENTS * COLUMN_LIMIT + 1;
}

/* What every value of the field is below, or 0 for one that may hold anything. */
static uint64_t limit_of(const struct block_events *events, const struct recording *recording, size_t field) {
    const struct recording_contents *contents = &recording->contents;
    const uint64_t limits[FIELD_COLUMNS] = {
        TIME_LIMIT, TIME_LIMIT, contents->threads.count, contents->paths.count, contents->stacks.count, EVENT_STATES};
    if (field < FIELD_COLUMNS)
        return limits[field];
    enum column_type type = events->shape->columns[field - FIELD_COLUMNS].type;
    if (column_holds_text(type))
        return events->strings.count;
    return type == COLUMN_SYMBOL ? contents->frames.count : 0;
}

static bool unpack(struct block_events *events, struct recording *recording, uint32_t columns) {
    const struct track_shape *shape = events->shape;
    struct wire wire = wire_of(recording->chunk.bytes, recording->chunk.length);
    struct wire fields[FIELD_COLUMNS + COLUMN_LIMIT];
    size_t field_count = FIELD_COLUMNS + shape->column_count;
    bool needs_strings = false;
    for (size_t i = 0; i < field_count; i++)
        fields[i] = wire_get_bytes(&wire);
    for (uint32_t i = 0; i < shape->column_count; i++)
        needs_strings |= (columns >> i & 1) && column_holds_text(shape->columns[i].type);
    events->strings.count = 0;
    VECTOR_PUSH(&events->strings, "");
    if (needs_strings && !unpack_strings(events, recording, &wire))
        return false;
    for (size_t i = 0; i < field_count; i++) {
        uint64_t *values = block_field(events, i);
        uint64_t limit = limit_of(events, recording, i);
        if (i >= FIELD_COLUMNS && !(columns >> (i - FIELD_COLUMNS) & 1))
            memset(values, 0, events->count * sizeof(*values));
        else if (!field_unpack(&recording->codec, fields[i], values, events->count) ||
                 (limit && !are_below(values, events->count, limit)))
            return false;
    }
    return true;
}

static void apply_end(struct block_events *events, const struct late_end *end) {
    const struct track_shape *shape = events->shape;
    size_t row = end->serial - events->first_serial;
    block_field(events, FIELD_DURATION)[row] = duration_until(block_field(events, FIELD_TIME)[row], end->time);
    block_field(events, FIELD_STATE)[row] = end->state;
    for (uint32_t i = shape->begin_count; end->values && i < shape->column_count; i++) {
        const struct datum *value = &end->values[i - shape->begin_count];
        block_field(events, FIELD_COLUMNS + i)[row] = value->text ? events->strings.count : value->bits;
        if (value->text)
            VECTOR_PUSH(&events->strings, value->text);
    }
}

static void apply_ends(struct block_events *events, const struct recording *recording, const struct track_data *data) {
    const uint64_t *times = block_field(events, FIELD_TIME), *states = block_field(events, FIELD_STATE);
    for (size_t row = 0; row < events->count; row++)
        if (states[row] == EVENT_OPEN)
            block_field(events, FIELD_DURATION)[row] = duration_until(times[row], recording->contents.duration);
    for (size_t at = VECTOR_LOWER_BOUND(&data->ends, events->first_serial);
         at < data->ends.count && data->ends.items[at].serial < events->first_serial + events->count; at++)
        apply_end(events, &data->ends.items[at]);
}

bool block_events_load(struct block_events *events, struct recording *recording, const struct track_data *data,
                       const struct block *block, uint32_t columns, struct error *err) {
    events->shape = &data->track.shape;
    events->first_serial = block->first_serial;
    events->count = block->count;
    if (!events->fields)
        events->fields =
            memory_alloc((size_t)(FIELD_COLUMNS + events->shape->column_count) * EVENTS_STRIDE, sizeof(uint64_t));
    if (!reader_load_chunk(recording, block->offset, CHUNK_EVENTS, err))
        return false;
    if (!unpack(events, recording, columns))
        return reader_fail_damaged(recording, block->offset, "some events make no sense", err);
    if (block->open_count)
        apply_ends(events, recording, data);
    return true;
}

struct event block_events_get(struct block_events *events, const struct recording *recording, size_t row) {
    for (uint32_t i = 0; i < events->shape->column_count; i++) {
        enum column_type type = events->shape->columns[i].type;
        struct datum value = {.bits = block_field(events, FIELD_COLUMNS + i)[row]};
        if (column_holds_text(type))
            value = (struct datum){.text = events->strings.items[value.bits]};
        else if (type == COLUMN_SYMBOL)
            value.text = recording->contents.frames.items[value.bits].function;
        events->values[i] = value;
    }
    return (struct event){.serial = events->first_serial + row,
                          .time = block_field(events, FIELD_TIME)[row],
                          .duration = block_field(events, FIELD_DURATION)[row],
                          .thread = (uint32_t)block_field(events, FIELD_THREAD)[row],
                          .path = (uint32_t)block_field(events, FIELD_PATH)[row],
                          .stack = (uint32_t)block_field(events, FIELD_STACK)[row],
                          .state = (enum event_state)block_field(events, FIELD_STATE)[row],
                          .values = events->values};
}

void block_events_free(struct block_events *events) {
    free(events->fields);
    text_free(&events->string_bytes);
    VECTOR_FREE(&events->strings);
}
