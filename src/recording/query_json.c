#include "recording/query_json.h"

#include <inttypes.h>
#include <stdio.h>

static void json_strings(struct json_writer *json, const char *const *strings, size_t count) {
    json_begin_array(json);
    for (size_t i = 0; i < count; i++)
        json_write_string(json, strings[i]);
    json_end_array(json);
}

static void json_pointer(struct json_writer *json, uint64_t bits) {
    char text[sizeof("0xffffffffffffffff")];
    (void)snprintf(text, sizeof(text), "0x%" PRIx64, bits);
    json_write_string(json, text);
}

static void json_threads(struct json_writer *json, const struct recording_contents *contents) {
    json_begin_array(json);
    for (size_t id = 1; id < contents->threads.count; id++) {
        const struct recording_thread *thread = &contents->threads.items[id];
        json_begin_object(json);
        json_write_uint(json_key(json, "id"), id);
        json_write_uint(json_key(json, "pid"), thread->pid);
        json_write_uint(json_key(json, "tid"), thread->tid);
        json_write_string(json_key(json, "name"), thread->name);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_modules(struct json_writer *json, const struct recording_contents *contents) {
    json_begin_array(json);
    VECTOR_EACH (module, &contents->modules) {
        json_begin_object(json);
        json_write_string(json_key(json, "name"), module->name);
        json_write_string(json_key(json, "path"), module->path);
        json_write_string(json_key(json, "build_id"), module->build_id);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_notes(struct json_writer *json, const struct recording_contents *contents) {
    static const char *const kinds[NOTE_KINDS] = {"notice", "drop", "fault"};
    json_begin_array(json);
    VECTOR_EACH (note, &contents->notes) {
        json_begin_object(json);
        json_write_string(json_key(json, "kind"), kinds[note->kind]);
        json_write_uint(json_key(json, "time"), note->time);
        json_write_uint(json_key(json, "since"), note->time - note->span);
        json_write_uint(json_key(json, "count"), note->count);
        json_write_string(json_key(json, "text"), note->text);
        json_end_object(json);
    }
    json_end_array(json);
}

void json_recording_members(struct json_writer *json, const struct recording_contents *contents) {
    const struct recording_run *run = &contents->run;
    json_write_uint(json_key(json, "version"), contents->version);
    json_write_bool(json_key(json, "complete"), contents->is_complete);
    json_write_uint(json_key(json, "size"), contents->size);
    json_write_uint(json_key(json, "wall_time"), run->wall_time);
    json_write_uint(json_key(json, "duration"), contents->duration);
    json_write_string(json_key(json, "host"), run->host);
    json_write_string(json_key(json, "directory"), run->directory);
    json_strings(json_key(json, "command"), run->command.items, run->command.count);
    json_strings(json_key(json, "processes"), run->processes.items, run->processes.count);
    json_strings(json_key(json, "options"), run->options.items, run->options.count);
    json_write_string(json_key(json, "under"), *run->under ? run->under : NULL);
    json_threads(json_key(json, "threads"), contents);
    json_modules(json_key(json, "modules"), contents);
    json_notes(json_key(json, "notes"), contents);
}

void json_instrument_members(struct json_writer *json, const struct recording_instrument *instrument) {
    json_write_string(json_key(json, "id"), instrument->id);
    json_write_string(json_key(json, "name"), instrument->name);
    json_write_string(json_key(json, "category"), instrument->category);
    json_write_string(json_key(json, "description"), instrument->description);
    json_write_string(json_key(json, "source"), instrument->source);
    json_write_uint(json_key(json, "probes"), instrument->probe_count);
}

void json_track_members(struct json_writer *json, const struct recording_track *track) {
    const struct track_shape *shape = &track->shape;
    json_write_uint(json_key(json, "index"), track->index);
    json_write_string(json_key(json, "name"), shape->name);
    json_write_string(json_key(json, "kind"), track_kind_word(shape->kind));
    json_begin_array(json_key(json, "columns"));
    for (int i = 0; i < (int)shape->column_count; i++) {
        json_begin_object(json);
        json_write_string(json_key(json, "name"), shape->columns[i].name);
        json_write_string(json_key(json, "type"), column_type_word(shape->columns[i].type));
        json_write_bool(json_key(json, "is_key"), i == shape->key_column);
        json_write_bool(json_key(json, "is_name"), i == shape->name_column);
        json_write_bool(json_key(json, "is_weight"), i == shape->weight_column);
        json_end_object(json);
    }
    json_end_array(json);
    json_write_uint(json_key(json, "event_count"), track->event_count);
    json_write_uint(json_key(json, "unmatched"), track->unmatched);
    json_write_uint(json_key(json, "overwritten"), track->overwritten);
    if (shape->kind == TRACK_ALLOCATIONS)
        json_write_int(json_key(json, "peak"), track->peak);
}

static void json_tally_members(struct json_writer *json, const struct track_shape *shape, const struct tally *tally) {
    json_write_uint(json_key(json, "count"), tally->count);
    if (track_is_timed(shape)) {
        json_write_uint(json_key(json, "time"), tally->time);
        json_write_uint(json_key(json, "shortest"), tally->shortest);
        json_write_uint(json_key(json, "longest"), tally->longest);
    }
    if (shape->weight_column != NO_COLUMN) {
        json_write_int(json_key(json, "weight"), tally->weight);
        json_write_int(json_key(json, "least"), tally->least);
        json_write_int(json_key(json, "greatest"), tally->greatest);
    }
    if (shape->kind == TRACK_ALLOCATIONS) {
        json_write_uint(json_key(json, "live_count"), tally->live_count);
        json_write_int(json_key(json, "live_weight"), tally->live_weight);
        json_write_uint(json_key(json, "freed_count"), tally->freed_count);
        json_write_int(json_key(json, "freed_weight"), tally->freed_weight);
    }
}

void json_summary(struct json_writer *json, const struct query *query, const struct track_summary *summary) {
    const struct track_shape *shape = &query->track->shape;
    json_begin_object(json);
    json_tally_members(json, shape, &summary->all);
    json_begin_array(json_key(json, "names"));
    VECTOR_EACH (row, &summary->names) {
        json_begin_object(json);
        json_write_string(json_key(json, "name"), row->name);
        json_write_string(json_key(json, "module"), row->module);
        json_tally_members(json, shape, &row->tally);
        if (track_is_timed(shape))
            json_write_uint(json_key(json, "self_time"), row->self_time);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json_key(json, "threads"));
    VECTOR_EACH (row, &summary->threads) {
        json_begin_object(json);
        json_write_uint(json_key(json, "thread"), row->thread);
        json_write_uint(json_key(json, "tid"), recording_contents(query->recording)->threads.items[row->thread].tid);
        json_tally_members(json, shape, &row->tally);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void json_buckets(struct json_writer *json, const struct aggregation_row *row) {
    json_begin_array(json);
    VECTOR_EACH (bucket, &row->buckets) {
        json_begin_object(json);
        if (bucket->label == INT64_MIN)
            json_write_null(json_key(json, "from"));
        else
            json_write_int(json_key(json, "from"), bucket->label);
        json_write_int(json_key(json, "count"), bucket->count);
        json_end_object(json);
    }
    json_end_array(json);
}

void json_aggregation(struct json_writer *json, const struct aggregation_part *part) {
    const struct recording_aggregation *aggregation = &part->aggregation;
    json_begin_object(json);
    json_write_string(json_key(json, "name"), aggregation->name);
    json_write_string(json_key(json, "function"), aggregation->function);
    if (part->refusal)
        json_write_string(json_key(json, "unknown"), part->refusal);
    if (part->is_of_range) {
        json_write_uint(json_key(json, "from"), part->from);
        json_write_uint(json_key(json, "to"), part->to);
    }
    json_begin_array(json_key(json, "rows"));
    VECTOR_EACH (row, &aggregation->rows) {
        json_begin_object(json);
        json_strings(json_key(json, "keys"), row->keys, aggregation->key_count);
        json_write_int(json_key(json, "value"), row->value);
        if (row->buckets.count)
            json_buckets(json_key(json, "buckets"), row);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void json_stack(struct json_writer *json, const struct recording_contents *contents, uint32_t stack) {
    json_begin_array(json);
    for (; stack && stack < contents->stacks.count; stack = contents->stacks.items[stack].caller) {
        const struct recording_frame *frame = &contents->frames.items[contents->stacks.items[stack].frame];
        json_begin_object(json);
        json_write_string(json_key(json, "function"), frame->function);
        json_write_string(json_key(json, "module"), frame->module);
        json_pointer(json_key(json, "address"), frame->address);
        if (*frame->file) {
            json_write_string(json_key(json, "file"), frame->file);
            json_write_uint(json_key(json, "line"), frame->line);
        }
        if (frame->is_inlined)
            json_write_bool(json_key(json, "inlined"), true);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_datum(struct json_writer *json, enum column_type type, const struct datum *datum) {
    if (type >= COLUMN_STRING)
        json_write_string(json, datum->text);
    else if (type == COLUMN_DOUBLE)
        json_write_double(json, datum->real);
    else if (type == COLUMN_POINTER)
        json_pointer(json, datum->bits);
    else if (type == COLUMN_UINT)
        json_write_uint(json, datum->bits);
    else
        json_write_int(json, datum->integer);
}

void json_event(struct json_writer *json, const struct query *query, const struct event *event, bool expands_stack) {
    const struct recording_contents *contents = recording_contents(query->recording);
    const struct track_shape *shape = &query->track->shape;
    const struct recording_path *path = &contents->paths.items[event->path];
    json_begin_object(json);
    json_write_uint(json_key(json, "serial"), event->serial);
    json_write_uint(json_key(json, "time"), event->time);
    json_write_uint(json_key(json, "duration"), event->duration);
    json_write_uint(json_key(json, "thread"), event->thread);
    json_write_uint(json_key(json, "tid"), contents->threads.items[event->thread].tid);
    json_write_string(json_key(json, "name"), path->name);
    json_write_uint(json_key(json, "depth"), path->depth);
    json_write_string(json_key(json, "state"), event_state_word(event->state));
    json_begin_object(json_key(json, "values"));
    for (uint32_t i = 0; i < shape->column_count; i++) {
        json_key(json, shape->columns[i].name);
        if (event_has_value(shape, event, i))
            json_datum(json, shape->columns[i].type, &event->values[i]);
        else
            json_write_null(json);
    }
    json_end_object(json);
    if (expands_stack)
        json_stack(json_key(json, "stack"), contents, event->stack);
    else
        json_write_uint(json_key(json, "stack"), event->stack);
    json_end_object(json);
}

static void json_begin_node(struct json_writer *json, const struct tree_node *node) {
    json_write_uint(json_key(json, "count"), node->count);
    json_write_int(json_key(json, "total"), node->total);
    json_write_int(json_key(json, "self"), node->self);
    json_begin_array(json_key(json, "children"));
}

static void json_end_nodes(struct json_writer *json, size_t count) {
    for (; count > 0; count--) {
        json_end_array(json);
        json_end_object(json);
    }
}

void json_tree(struct json_writer *json, const struct tree *tree) {
    json_begin_object(json);
    json_write_string(json_key(json, "unit"), column_type_word(tree->unit));
    json_begin_node(json, &tree->root);
    size_t depth = 0, open_depth = 0;
    for (const struct tree_node *node = &tree->root; (node = tree_next(node, true, &depth)); open_depth = depth) {
        json_end_nodes(json, open_depth + 1 - depth);
        json_begin_object(json);
        json_write_string(json_key(json, "name"), node->name);
        json_write_string(json_key(json, "module"), node->module);
        if (*node->file) {
            json_write_string(json_key(json, "file"), node->file);
            json_write_uint(json_key(json, "line"), node->line);
        }
        if (node->thread)
            json_write_uint(json_key(json, "thread"), node->thread);
        json_begin_node(json, node);
    }
    json_end_nodes(json, open_depth + 1);
}
