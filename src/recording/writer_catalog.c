/* The catalog's entries: all that is not an event. */
#include "recording/writer_private.h"

/* Past these, names and paths that are new share one, so that memory stays bounded. */
enum { NAME_LIMIT = 1 << 18, PATH_LIMIT = 1 << 21, ATTACHMENT_PIECE = 1 << 20 };

static void put_strings(struct text *entry, const string_vector *strings) {
    wire_put(entry, strings->count);
    VECTOR_EACH (string, strings)
        wire_put_string(entry, *string);
}

void writer_put_run(struct writer *writer, const struct recording_run *run) {
    struct text *entry = writer_begin_entry(writer);
    WIRE_PUT(entry, run->wall_time, run->has_no_stacks, run->duration_limit, run->ring_size);
    wire_put_string(entry, run->host);
    wire_put_string(entry, run->directory);
    wire_put_string(entry, run->under);
    put_strings(entry, &run->command);
    put_strings(entry, &run->processes);
    put_strings(entry, &run->options);
    writer_end_entry(writer, ENTRY_RUN);
}

uint32_t writer_add_instrument(struct writer *writer, const struct recording_instrument *instrument) {
    struct text *entry = writer_begin_entry(writer);
    wire_put_string(entry, instrument->id);
    wire_put_string(entry, instrument->name);
    wire_put_string(entry, instrument->category);
    wire_put_string(entry, instrument->description);
    wire_put_string(entry, instrument->source);
    wire_put(entry, instrument->probe_count);
    writer_end_entry(writer, ENTRY_INSTRUMENT);
    return writer->instrument_count++;
}

struct track_writer *writer_add_track(struct writer *writer, uint32_t instrument, const struct track_shape *shape) {
    if (writer->tracks.count == TRACK_LIMIT)
        return NULL;
    struct text *entry = writer_begin_entry(writer);
    wire_put_string(entry, shape->name);
    WIRE_PUT(entry, instrument, shape->kind, shape->column_count, shape->begin_count, shape->key_column + 1,
             shape->name_column + 1, shape->weight_column + 1);
    for (uint32_t i = 0; i < shape->column_count; i++) {
        wire_put_string(entry, shape->columns[i].name);
        wire_put(entry, shape->columns[i].type);
    }
    writer_end_entry(writer, ENTRY_TRACK);
    struct track_writer *track = memory_alloc(1, sizeof(*track));
    *track = (struct track_writer){.writer = writer,
                                   .shape = shape,
                                   .index = (uint32_t)writer->tracks.count,
                                   .begin_count = shape->begin_count,
                                   .column_count = shape->column_count,
                                   .is_keyed = shape->key_column != NO_COLUMN,
                                   .is_calls = shape->kind == TRACK_CALLS,
                                   .has_name_column = shape->name_column != NO_COLUMN,
                                   .count_limit = writer->block_limit};
    for (uint32_t i = 0; i < shape->column_count; i++)
        track->text_columns |= (uint32_t)column_holds_text(shape->columns[i].type) << i;
    track->fields = memory_alloc((size_t)(FIELD_COLUMNS + shape->column_count) * FIELD_STRIDE, sizeof(uint64_t));
    VECTOR_PUSH(&writer->tracks, track);
    return track;
}

uint32_t writer_put_thread(struct writer *writer, uint32_t id, const struct recording_thread *thread) {
    if (id == 0) {
        id = (uint32_t)writer->pids.count;
        VECTOR_PUSH(&writer->pids, thread->pid);
    }
    WIRE_PUT(writer_begin_entry(writer), id, thread->pid, thread->tid);
    wire_put_string(&writer->entry, thread->name);
    writer_end_entry(writer, ENTRY_THREAD);
    return id;
}

void writer_add_module(struct writer *writer, const struct recording_module *module) {
    wire_put_string(writer_begin_entry(writer), module->name);
    wire_put_string(&writer->entry, module->path);
    wire_put_string(&writer->entry, module->build_id);
    writer_end_entry(writer, ENTRY_MODULE);
}

/* The id of the entry under way, which is added to the catalog unless `known` has its like. */
static uint32_t intern_entry(struct writer *writer, struct map *known, enum entry_kind kind) {
    struct map_entry *found = map_insert(known, writer->entry.bytes, writer->entry.length);
    if (!found->value) {
        found->value = writer;
        writer_end_entry(writer, kind);
    }
    return (uint32_t)(found - known->entries.items) + 1;
}

uint32_t writer_frame(struct writer *writer, const struct recording_frame *frame) {
    struct text *entry = writer_begin_entry(writer);
    WIRE_PUT(entry, frame->address, frame->line, frame->is_inlined);
    wire_put_string(entry, frame->function);
    wire_put_string(entry, frame->module);
    wire_put_string(entry, frame->file);
    return intern_entry(writer, &writer->frames, ENTRY_FRAME);
}

uint32_t writer_stack(struct writer *writer, uint32_t caller, uint32_t frame) {
    struct id_slot *slot = id_table_find(&writer->stacks, caller, frame);
    if (slot->id)
        return slot->id;
    WIRE_PUT(writer_begin_entry(writer), caller, frame);
    writer_end_entry(writer, ENTRY_STACK);
    return id_table_fill(&writer->stacks, slot, caller, frame, (uint32_t)writer->stacks.count + 1);
}

static void spell_name(struct writer *writer, const char *module, const char *text) {
    wire_put_string(writer_begin_entry(writer), module);
    wire_put_string(&writer->entry, text);
}

static uint32_t stand_in_name(struct writer *writer, const char *text) {
    spell_name(writer, "", text);
    return intern_entry(writer, &writer->names, ENTRY_NAME);
}

uint32_t writer_name(struct writer *writer, const char *module, const char *text) {
    spell_name(writer, module, text);
    if (writer->names.entries.count >= NAME_LIMIT &&
        !map_get(&writer->names, writer->entry.bytes, writer->entry.length))
        return stand_in_name(writer, "(too many names)");
    return intern_entry(writer, &writer->names, ENTRY_NAME);
}

static uint32_t add_path(struct writer *writer, uint32_t parent, uint32_t name) {
    WIRE_PUT(writer_begin_entry(writer), parent, name);
    writer_end_entry(writer, ENTRY_PATH);
    VECTOR_PUSH(&writer->is_top_path, parent == 0);
    return (uint32_t)writer->is_top_path.count - 1;
}

uint32_t writer_new_path(struct writer *writer, struct id_slot *slot, uint32_t parent, uint32_t name) {
    if (writer->paths.count >= PATH_LIMIT && parent != 0 && parent != writer->other_path) {
        if (!writer->other_path)
            writer->other_path = add_path(writer, 0, stand_in_name(writer, "(too many call paths)"));
        parent = writer->other_path;
        slot = id_table_find(&writer->paths, parent, name);
    }
    return slot->id ? slot->id : id_table_fill(&writer->paths, slot, parent, name, add_path(writer, parent, name));
}

void writer_add_note(struct writer *writer, const struct recording_note *note) {
    WIRE_PUT(writer_begin_entry(writer), note->kind, note->time, note->count);
    wire_put_string(&writer->entry, note->text);
    wire_put(&writer->entry, note->span);
    writer_end_entry(writer, ENTRY_NOTE);
}

static void put_row(struct text *entry, const struct aggregation_row *row, uint32_t key_count) {
    for (uint32_t i = 0; i < key_count; i++)
        wire_put_string(entry, row->keys[i]);
    WIRE_PUT(entry, zigzag(row->value), row->buckets.count);
    VECTOR_EACH (bucket, &row->buckets)
        WIRE_PUT(entry, zigzag(bucket->label), zigzag(bucket->count));
}

/* A large one takes several entries; the first replaces what came before. */
void writer_put_aggregation(struct writer *writer, const struct recording_aggregation *aggregation) {
    size_t done = 0;
    do {
        struct text *entry = writer_begin_entry(writer);
        wire_put_string(entry, aggregation->name);
        wire_put_string(entry, aggregation->function);
        WIRE_PUT(entry, aggregation->instrument, aggregation->key_count, done > 0);
        while (done < aggregation->rows.count && entry->length < ATTACHMENT_PIECE * (size_t)8)
            put_row(entry, &aggregation->rows.items[done++], aggregation->key_count);
        writer_end_entry(writer, ENTRY_AGGREGATION);
    } while (done < aggregation->rows.count);
}

void writer_date_aggregation(struct writer *writer, uint64_t since, uint64_t until) {
    WIRE_PUT(writer_begin_entry(writer), since, until);
    writer_end_entry(writer, ENTRY_UPDATES);
}

void writer_attach(struct writer *writer, const char *name, const void *bytes, size_t size) {
    size_t done = 0;
    do {
        size_t piece = MIN(size - done, (size_t)ATTACHMENT_PIECE);
        wire_put_string(writer_begin_entry(writer), name);
        wire_put_bytes(&writer->entry, piece ? (const char *)bytes + done : "", piece);
        writer_end_entry(writer, ENTRY_ATTACHMENT);
        done += piece;
    } while (done < size);
}
