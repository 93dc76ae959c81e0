/* Reads the catalog's entries. An entry may refer only to what came before it, so stacks and paths have no cycles. */
#include "recording/reader.h"

#include "base/clock.h"

enum { KEY_COUNT_LIMIT = 1024 };

void catalog_start(struct recording *recording) {
    struct recording_contents *contents = &recording->contents;
    contents->run = (struct recording_run){.host = "", .directory = "", .under = ""};
    VECTOR_PUSH(&contents->threads, {.name = ""});
    VECTOR_PUSH(&contents->frames, {.function = "", .module = "", .file = ""});
    VECTOR_PUSH(&contents->stacks, {0});
    VECTOR_PUSH(&contents->paths, {.name = "", .module = ""});
    VECTOR_PUSH(&recording->names, {"", ""});
}

static const char *take_string(struct recording *recording, struct wire *wire) {
    const char *string = wire_get_string(wire);
    return *string ? arena_strdup(&recording->arena, string) : "";
}

static string_vector take_strings(struct recording *recording, struct wire *wire) {
    string_vector strings = {0};
    for (size_t left = wire_get_count(wire); left > 0; left--)
        VECTOR_PUSH_IN(&recording->arena, &strings, take_string(recording, wire));
    return strings;
}

static uint64_t take_time(struct recording *recording, struct wire *wire) {
    uint64_t time = wire_get_below(wire, TIME_LIMIT);
    recording->contents.duration = MAX(recording->contents.duration, time);
    return time;
}

static struct track_data *take_track(struct recording *recording, struct wire *wire) {
    uint32_t index = wire_get_id(wire, recording->contents.tracks.count);
    return wire->has_failed ? NULL : (struct track_data *)recording->contents.tracks.items[index];
}

static void read_run(struct recording *recording, struct wire *wire) {
    struct recording_run *run = &recording->contents.run;
    run->wall_time = wire_get(wire);
    run->has_no_stacks = wire_get(wire);
    run->duration_limit = wire_get(wire);
    run->ring_size = wire_get(wire);
    run->host = take_string(recording, wire);
    run->directory = take_string(recording, wire);
    run->under = take_string(recording, wire);
    run->command = take_strings(recording, wire);
    run->processes = take_strings(recording, wire);
    run->options = take_strings(recording, wire);
}

static void read_instrument(struct recording *recording, struct wire *wire) {
    struct recording_instrument instrument;
    instrument.id = take_string(recording, wire);
    instrument.name = take_string(recording, wire);
    instrument.category = take_string(recording, wire);
    instrument.description = take_string(recording, wire);
    instrument.source = take_string(recording, wire);
    instrument.probe_count = wire_get(wire);
    VECTOR_PUSH(&recording->contents.instruments, instrument);
}

static void read_track(struct recording *recording, struct wire *wire) {
    struct recording_contents *contents = &recording->contents;
    struct track_data *data = ARENA_NEW(&recording->arena, struct track_data);
    struct track_shape *shape = &data->track.shape;
    shape->name = take_string(recording, wire);
    data->track.index = (uint32_t)contents->tracks.count;
    data->track.instrument = wire_get_id(wire, contents->instruments.count);
    shape->kind = wire_get_id(wire, TRACK_KINDS);
    shape->column_count = wire_get_id(wire, COLUMN_LIMIT + 1);
    shape->begin_count = wire_get_id(wire, shape->column_count + 1);
    shape->key_column = (int)wire_get_id(wire, shape->begin_count + 1) - 1;
    shape->name_column = (int)wire_get_id(wire, shape->begin_count + 1) - 1;
    shape->weight_column = (int)wire_get_id(wire, shape->begin_count + 1) - 1;
    for (uint32_t i = 0; i < shape->column_count; i++) {
        shape->columns[i].name = take_string(recording, wire);
        shape->columns[i].type = wire_get_id(wire, (int)i == shape->weight_column ? COLUMN_DOUBLE : COLUMN_TYPES);
    }
    if (contents->tracks.count == TRACK_LIMIT)
        wire_fail(wire);
    if (!wire->has_failed)
        VECTOR_PUSH(&contents->tracks, &data->track);
}

static void read_thread(struct recording *recording, struct wire *wire) {
    struct recording_contents *contents = &recording->contents;
    uint32_t id = wire_get_id(wire, contents->threads.count + 1);
    struct recording_thread thread;
    thread.pid = (uint32_t)wire_get(wire);
    thread.tid = (uint32_t)wire_get(wire);
    thread.name = take_string(recording, wire);
    if (id == contents->threads.count)
        VECTOR_PUSH(&contents->threads, thread);
    else if (id > 0)
        contents->threads.items[id] = thread;
}

static void read_module(struct recording *recording, struct wire *wire) {
    struct recording_module module;
    module.name = take_string(recording, wire);
    module.path = take_string(recording, wire);
    module.build_id = take_string(recording, wire);
    VECTOR_PUSH(&recording->contents.modules, module);
}

static void read_frame(struct recording *recording, struct wire *wire) {
    struct recording_frame frame;
    frame.address = wire_get(wire);
    frame.line = (uint32_t)wire_get(wire);
    frame.is_inlined = wire_get(wire);
    frame.function = take_string(recording, wire);
    frame.module = take_string(recording, wire);
    frame.file = take_string(recording, wire);
    VECTOR_PUSH(&recording->contents.frames, frame);
}

static void read_stack(struct recording *recording, struct wire *wire) {
    struct recording_contents *contents = &recording->contents;
    uint32_t caller = wire_get_id(wire, contents->stacks.count);
    VECTOR_PUSH(&contents->stacks, {caller, wire_get_id(wire, contents->frames.count)});
}

static void read_name(struct recording *recording, struct wire *wire) {
    const char *module = take_string(recording, wire);
    VECTOR_PUSH(&recording->names, {module, take_string(recording, wire)});
}

static void read_path(struct recording *recording, struct wire *wire) {
    struct recording_contents *contents = &recording->contents;
    uint32_t parent = wire_get_id(wire, contents->paths.count);
    const struct recording_name *name = &recording->names.items[wire_get_id(wire, recording->names.count)];
    VECTOR_PUSH(&contents->paths,
                {parent, parent ? contents->paths.items[parent].depth + 1 : 0, name->text, name->module});
}

/* A writer that gives no span counted drops once a second, in rounds of up to 100 ms. */
#define UNSTATED_DROP_SPAN (1100 * MILLISECOND)

static void read_note(struct recording *recording, struct wire *wire) {
    struct recording_note note;
    note.kind = wire_get_id(wire, NOTE_KINDS);
    note.time = wire_get_below(wire, TIME_LIMIT);
    note.count = wire_get(wire);
    note.text = take_string(recording, wire);
    uint64_t span = wire_left(wire) ? wire_get(wire) : note.kind == NOTE_DROP ? UNSTATED_DROP_SPAN : 0;
    note.span = MIN(span, note.time);
    VECTOR_PUSH(&recording->contents.notes, note);
}

static struct aggregation_row take_row(struct recording *recording, struct wire *wire, uint32_t key_count) {
    struct aggregation_row row = {.keys = ARENA_ARRAY(&recording->arena, const char *, key_count + 1)};
    for (uint32_t i = 0; i < key_count; i++)
        row.keys[i] = take_string(recording, wire);
    row.value = wire_get_signed(wire);
    for (size_t left = wire_get_count(wire); left > 0; left--) {
        int64_t label = wire_get_signed(wire);
        VECTOR_PUSH_IN(&recording->arena, &row.buckets, {label, wire_get_signed(wire)});
    }
    return row;
}

static struct recording_aggregation *find_aggregation(struct recording *recording, uint32_t instrument,
                                                      const char *name) {
    struct recording_contents *contents = &recording->contents;
    VECTOR_EACH (known, &contents->aggregations)
        if (known->instrument == instrument && string_equals(known->name, name))
            return known;
    VECTOR_PUSH(&contents->aggregations, {.instrument = instrument, .name = name});
    return &contents->aggregations.items[contents->aggregations.count - 1];
}

static void begin_saving(struct recording *recording, struct recording_aggregation *aggregation, uint32_t key_count) {
    if (!recording->next_saving.until || key_count != aggregation->key_count)
        aggregation->savings.count = 0;
    if (recording->next_saving.until)
        VECTOR_PUSH_IN(&recording->arena, &aggregation->savings, recording->next_saving);
    recording->next_saving.until = 0;
    aggregation->rows = (aggregation_row_vector){0};
}

static void read_aggregation(struct recording *recording, struct wire *wire) {
    const char *name = take_string(recording, wire);
    const char *function = take_string(recording, wire);
    uint32_t instrument = wire_get_id(wire, recording->contents.instruments.count);
    uint32_t key_count = wire_get_id(wire, KEY_COUNT_LIMIT);
    bool continues = wire_get(wire);
    if (wire->has_failed)
        return;
    struct recording_aggregation *aggregation = find_aggregation(recording, instrument, name);
    if (!continues || key_count != aggregation->key_count)
        begin_saving(recording, aggregation, key_count);
    aggregation->function = function;
    aggregation->key_count = key_count;
    while (wire_left(wire))
        VECTOR_PUSH_IN(&recording->arena, &aggregation->rows, take_row(recording, wire, key_count));
    if (aggregation->savings.count)
        aggregation->savings.items[aggregation->savings.count - 1].rows = aggregation->rows;
}

static void read_updates(struct recording *recording, struct wire *wire) {
    recording->next_saving.since = take_time(recording, wire);
    recording->next_saving.until = take_time(recording, wire);
}

static void read_attachment(struct recording *recording, struct wire *wire) {
    const char *name = wire_get_string(wire);
    struct wire bytes = wire_get_bytes(wire);
    if (!recording_attachment(recording, name))
        VECTOR_PUSH(&recording->contents.attachments, {arena_strdup(&recording->arena, name), {0}});
    text_append((struct text *)recording_attachment(recording, name), bytes.next, wire_left(&bytes));
}

static struct wire keep_part(struct recording *recording, struct wire *wire) {
    struct wire part = wire_get_bytes(wire);
    size_t size = wire_left(&part);
    return wire_of(size ? arena_copy(&recording->arena, part.next, size) : NULL, size);
}

static void read_block(struct recording *recording, struct wire *wire) {
    struct block block = {.offset = wire_get(wire)};
    struct track_data *data = take_track(recording, wire);
    block.first_serial = wire_get_below(wire, TIME_LIMIT);
    block.count = wire_get_id(wire, BLOCK_EVENTS + 1);
    block.open_count = wire_get_id(wire, block.count + 1);
    block.first_time = take_time(recording, wire);
    block.last_time = block.first_time + wire_get_below(wire, TIME_LIMIT - block.first_time);
    block.shift = wire_get_id(wire, 58);
    block.groups = keep_part(recording, wire);
    block.opens = keep_part(recording, wire);
    block.buckets = keep_part(recording, wire);
    if (wire->has_failed)
        return;
    struct recording_track *track = &data->track;
    if (data->blocks.count == 0)
        track->overwritten = block.first_serial;
    if (block.count == 0 || block.first_serial != track->overwritten + track->event_count) {
        wire_fail(wire);
        return;
    }
    track->event_count += block.count;
    recording->contents.duration = MAX(recording->contents.duration, block.last_time);
    VECTOR_PUSH(&data->blocks, block);
}

static const struct datum *take_end_values(struct recording *recording, struct wire *wire,
                                           const struct track_shape *shape) {
    if (shape->begin_count == shape->column_count)
        return NULL;
    struct datum *values = ARENA_ARRAY(&recording->arena, struct datum, shape->column_count - shape->begin_count);
    for (uint32_t i = shape->begin_count; i < shape->column_count; i++) {
        struct datum *value = &values[i - shape->begin_count];
        if (column_holds_text(shape->columns[i].type))
            value->text = take_string(recording, wire);
        else if (shape->columns[i].type == COLUMN_SYMBOL)
            value->bits = wire_get_id(wire, recording->contents.frames.count);
        else
            value->bits = wire_get(wire);
    }
    return values;
}

static void read_endings(struct recording *recording, struct wire *wire) {
    struct track_data *data = take_track(recording, wire);
    while (wire_left(wire)) {
        struct late_end end = {.serial = wire_get(wire)};
        end.time = take_time(recording, wire);
        end.thread = wire_get_id(wire, recording->contents.threads.count);
        end.weight = wire_get_signed(wire);
        end.state = wire_get_id(wire, EVENT_STATES);
        end.values = end.state == EVENT_WHOLE ? take_end_values(recording, wire, &data->track.shape) : NULL;
        if (end.serial - data->track.overwritten < data->track.event_count) /* else the ring has dropped its event */
            VECTOR_PUSH(&data->ends, end);
    }
}

static void read_counts(struct recording *recording, struct wire *wire) {
    struct track_data *data = take_track(recording, wire);
    if (data) {
        data->track.unmatched = wire_get(wire);
        data->track.peak = wire_get_signed(wire);
    }
}

static void read_clock(struct recording *recording, struct wire *wire) {
    take_time(recording, wire);
}

bool catalog_read(struct recording *recording, struct wire entries) {
    static void (*const readers[ENTRY_KINDS])(struct recording *,
                                              struct wire *) = {[ENTRY_RUN] = read_run,
                                                                [ENTRY_INSTRUMENT] = read_instrument,
                                                                [ENTRY_TRACK] = read_track,
                                                                [ENTRY_THREAD] = read_thread,
                                                                [ENTRY_MODULE] = read_module,
                                                                [ENTRY_FRAME] = read_frame,
                                                                [ENTRY_STACK] = read_stack,
                                                                [ENTRY_NAME] = read_name,
                                                                [ENTRY_PATH] = read_path,
                                                                [ENTRY_NOTE] = read_note,
                                                                [ENTRY_AGGREGATION] = read_aggregation,
                                                                [ENTRY_ATTACHMENT] = read_attachment,
                                                                [ENTRY_BLOCK] = read_block,
                                                                [ENTRY_ENDINGS] = read_endings,
                                                                [ENTRY_COUNTS] = read_counts,
                                                                [ENTRY_CLOCK] = read_clock,
                                                                [ENTRY_UPDATES] = read_updates};
    while (wire_left(&entries)) {
        uint64_t kind = wire_get(&entries);
        struct wire entry = wire_get_bytes(&entries);
        if (kind == 0 || entry.has_failed)
            return false;
        if (kind < ENTRY_KINDS)
            readers[kind](recording, &entry);
        if (entry.has_failed)
            return false;
    }
    return true;
}

/* Sorts the new ends, and merges them in from the back. */
static void sort_ends(struct track_data *data) {
    size_t old_count = data->sorted_ends, new_count = data->ends.count - old_count;
    if (new_count == 0)
        return;
    struct late_end *ends = data->ends.items;
    qsort(ends + old_count, new_count, sizeof(*ends), compare_leading_address);
    data->sorted_ends = data->ends.count;
    if (old_count == 0)
        return;
    struct late_end *fresh =
        memcpy(memory_alloc(new_count, sizeof(*ends)), ends + old_count, new_count * sizeof(*ends));
    for (size_t place = data->ends.count; new_count > 0;) {
        bool takes_old = old_count > 0 && ends[old_count - 1].serial > fresh[new_count - 1].serial;
        ends[--place] = takes_old ? ends[--old_count] : fresh[--new_count];
    }
    free(fresh);
}

void catalog_settle(struct recording *recording) {
    VECTOR_EACH (track, &recording->contents.tracks)
        sort_ends((struct track_data *)*track);
}

void catalog_free(struct recording *recording) {
    struct recording_contents *contents = &recording->contents;
    VECTOR_EACH (track, &contents->tracks) {
        struct track_data *data = (struct track_data *)*track;
        VECTOR_FREE(&data->blocks);
        VECTOR_FREE(&data->ends);
    }
    VECTOR_EACH (attachment, &contents->attachments)
        text_free(&attachment->bytes);
    VECTOR_FREE(&contents->instruments);
    VECTOR_FREE(&contents->tracks);
    VECTOR_FREE(&contents->threads);
    VECTOR_FREE(&contents->modules);
    VECTOR_FREE(&contents->frames);
    VECTOR_FREE(&contents->stacks);
    VECTOR_FREE(&contents->paths);
    VECTOR_FREE(&contents->notes);
    VECTOR_FREE(&contents->aggregations);
    VECTOR_FREE(&contents->attachments);
    VECTOR_FREE(&recording->names);
}
