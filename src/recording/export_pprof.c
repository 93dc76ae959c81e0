/* A report as a pprof profile (profile.proto, not compressed). Each track adds its own sample types: a count, and its
 * time or weight; allocations also what is live. */
#include "recording/exporter.h"

#include "base/file.h"
#include "base/map.h"
#include "recording/protobuf.h"
#include "recording/scan.h"

enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION, PROFILE_STRING };
enum { PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_DEFAULT_TYPE = 14 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };
enum { DEEPEST_SAMPLE = 4096, MOST_TYPES = 4 /* of one track */ };

struct profile {
    struct report *report;
    struct map strings, functions, locations;
    struct text message, part, locations_of_sample;
    size_t type_count, first_type, own_types; /* the last two are the present track's */
};

/* Counts from 0. */
static uint64_t number_in(struct map *map, const void *key, size_t size, bool *is_new) {
    struct map_entry *entry = map_insert(map, key, size);
    *is_new = !entry->value;
    entry->value = map;
    return (uint64_t)(entry - map->entries.items);
}

static uint64_t string_number(struct profile *profile, const char *text) {
    bool is_new = false;
    uint64_t number = number_in(&profile->strings, text, strlen(text), &is_new);
    if (is_new)
        protobuf_string(profile->report->out, PROFILE_STRING, text);
    return number;
}

static uint64_t function_id(struct profile *profile, const struct recording_frame *frame) {
    bool is_new = false;
    uint64_t key[] = {string_number(profile, frame->function), string_number(profile, frame->file)};
    uint64_t id = number_in(&profile->functions, key, sizeof(key), &is_new) + 1;
    if (is_new) {
        protobuf_number(&profile->message, FUNCTION_ID, id);
        protobuf_number(&profile->message, FUNCTION_NAME, key[0]);
        protobuf_number(&profile->message, FUNCTION_FILE, key[1]);
        protobuf_message(profile->report->out, PROFILE_FUNCTION, &profile->message);
    }
    return id;
}

static uint64_t mapping_id(const struct recording_contents *contents, const char *module) {
    for (size_t i = 0; i < contents->modules.count; i++)
        if (string_equals(contents->modules.items[i].name, module))
            return i + 1;
    return 0;
}

/* Adds the next frame outwards to the sample under way. */
static void add_frame(struct profile *profile, const struct recording_frame *frame) {
    bool is_new = false;
    uint64_t key[] = {function_id(profile, frame), frame->line, string_number(profile, frame->module)};
    uint64_t id = number_in(&profile->locations, key, sizeof(key), &is_new) + 1;
    wire_put(&profile->locations_of_sample, id);
    if (!is_new)
        return;
    protobuf_number(&profile->message, LOCATION_ID, id);
    protobuf_number(&profile->message, LOCATION_MAPPING, mapping_id(profile->report->contents, frame->module));
    protobuf_number(&profile->part, LINE_FUNCTION, key[0]);
    protobuf_number(&profile->part, LINE_NUMBER, frame->line);
    protobuf_message(&profile->message, LOCATION_LINE, &profile->part);
    protobuf_message(profile->report->out, PROFILE_LOCATION, &profile->message);
}

static void add_label(struct profile *profile, const char *key, unsigned field, uint64_t value) {
    protobuf_number(&profile->part, LABEL_KEY, string_number(profile, key));
    protobuf_number(&profile->part, field, value);
    protobuf_message(&profile->message, SAMPLE_LABEL, &profile->part);
}

/* Labels may have been added before. */
static void end_sample(struct profile *profile, const int64_t values[MOST_TYPES]) {
    protobuf_message(&profile->message, SAMPLE_LOCATIONS, &profile->locations_of_sample);
    for (size_t i = 0; i < profile->type_count; i++)
        wire_put(&profile->part,
                 i - profile->first_type < profile->own_types ? (uint64_t)values[i - profile->first_type] : 0);
    protobuf_message(&profile->message, SAMPLE_VALUES, &profile->part);
    protobuf_message(profile->report->out, PROFILE_SAMPLE, &profile->message);
    output_flush_if_full(profile->report->output);
}

static bool add_nested(struct profile *profile, const struct query *query, struct error *err) {
    struct tree tree;
    if (!query_tree(query, &(struct tree_request){.by_thread = true}, &profile->report->arena, &tree, err))
        return false;
    size_t depth = 0;
    uint32_t tid = 0;
    for (const struct tree_node *node = &tree.root; (node = tree_next(node, true, &depth));) {
        if (node->thread) {
            tid = profile->report->contents->threads.items[node->thread].tid;
            continue;
        }
        size_t left = DEEPEST_SAMPLE;
        for (const struct tree_node *up = node; up->parent && !up->thread && left > 0; up = up->parent, left--)
            add_frame(profile, &(struct recording_frame){.function = up->name, .module = up->module, .file = ""});
        add_label(profile, "thread", LABEL_NUMBER, tid);
        end_sample(profile, (int64_t[MOST_TYPES]){(int64_t)node->count, node->self});
    }
    return true;
}

static bool add_stacks(struct profile *profile, const struct query *query, struct error *err) {
    const struct recording_contents *contents = profile->report->contents;
    const struct track_shape *shape = &query->track->shape;
    group_vector groups;
    if (!query_groups(query, &profile->report->arena, &groups, err))
        return false;
    VECTOR_EACH (group, &groups) {
        const struct recording_path *path = &contents->paths.items[group->path];
        const struct tally *tally = &group->tally;
        size_t left = DEEPEST_SAMPLE;
        for (uint32_t stack = group->stack; stack && left > 0; stack = contents->stacks.items[stack].caller, left--)
            add_frame(profile, &contents->frames.items[contents->stacks.items[stack].frame]);
        if (!group->stack)
            add_frame(profile, &(struct recording_frame){.function = path->name, .module = path->module, .file = ""});
        add_label(profile, "thread", LABEL_NUMBER, contents->threads.items[group->thread].tid);
        if (shape->name_column != NO_COLUMN)
            add_label(profile, shape->columns[shape->name_column].name, LABEL_TEXT, string_number(profile, path->name));
        end_sample(profile, (int64_t[MOST_TYPES]){(int64_t)tally->count, measure_of(shape, MEASURE_NATURAL, tally),
                                                  (int64_t)tally->live_count, tally->live_weight});
    }
    return true;
}

static size_t type_count_of(const struct track_shape *shape) {
    if (shape->kind == TRACK_VALUE || shape->kind == TRACK_LOG)
        return 0;
    return shape->kind == TRACK_ALLOCATIONS ? MOST_TYPES
                                            : 1 + (track_is_timed(shape) || shape->weight_column != NO_COLUMN);
}

/* Returns its name's number. */
static uint64_t add_type(struct profile *profile, const char *name, enum column_type unit) {
    static const char *const units[COLUMN_TYPES] = {
        [COLUMN_INT] = "count", [COLUMN_TIME] = "nanoseconds", [COLUMN_BYTES] = "bytes"};
    uint64_t number = string_number(profile, name);
    protobuf_number(&profile->message, TYPE_NAME, number);
    protobuf_number(&profile->message, TYPE_UNIT, string_number(profile, units[unit]));
    protobuf_message(profile->report->out, PROFILE_SAMPLE_TYPE, &profile->message);
    profile->type_count++;
    return number;
}

/* pprof shows the time or weight of the first track that has events, unless it is told otherwise. */
static void add_types(struct profile *profile) {
    struct report *report = profile->report;
    uint64_t shown = 0;
    VECTOR_EACH (query, &report->queries) {
        const struct track_shape *shape = &query->track->shape;
        const char *measure = shape->weight_column == NO_COLUMN || track_is_timed(shape)
                                  ? "time"
                                  : shape->columns[shape->weight_column].name;
        const char *const names[MOST_TYPES] = {"count", measure, "live_count", "live_size"};
        uint64_t natural = 0;
        for (size_t i = 0; i < type_count_of(shape); i++) {
            uint64_t type = add_type(profile, arena_printf(&report->arena, "%s_%s", shape->name, names[i]),
                                     measure_unit(shape, i % 2 ? MEASURE_NATURAL : MEASURE_COUNT));
            natural = i < 2 ? type : natural;
        }
        shown = shown || !query->track->event_count ? shown : natural;
    }
    if (profile->type_count == 0)
        add_type(profile, "events", COLUMN_INT);
    protobuf_number(report->out, PROFILE_DEFAULT_TYPE, shown);
}

static void add_mapping(struct profile *profile, size_t index, const char *path, const char *build_id) {
    protobuf_number(&profile->message, MAPPING_ID, index + 1);
    protobuf_number(&profile->message, MAPPING_FILE, string_number(profile, path));
    protobuf_number(&profile->message, MAPPING_BUILD_ID, string_number(profile, build_id));
    protobuf_number(&profile->message, MAPPING_HAS_FUNCTIONS, true);
    protobuf_message(profile->report->out, PROFILE_MAPPING, &profile->message);
}

static bool is_library(const char *name) {
    return name[0] == '[' || string_ends_with(name, ".so") || strstr(name, ".so.");
}

/* The module that the command names, else the first program; the count of modules if no stack passed through one. */
static size_t find_program(const struct recording_contents *contents, const char *command) {
    size_t found = contents->modules.count;
    for (size_t i = found; i-- > 0;) {
        if (string_equals(path_basename(contents->modules.items[i].path), path_basename(command)))
            return i;
        found = is_library(contents->modules.items[i].name) ? found : i;
    }
    return found;
}

/* pprof takes the first mapping for the program's. */
static void add_mappings(struct profile *profile) {
    const struct recording_contents *contents = profile->report->contents;
    const struct recording_module *modules = contents->modules.items;
    const char *command = contents->run.command.count ? contents->run.command.items[0] : "";
    size_t program = find_program(contents, command);
    if (program < contents->modules.count)
        add_mapping(profile, program, modules[program].path, modules[program].build_id);
    else
        add_mapping(profile, program, command, "");
    for (size_t i = 0; i < contents->modules.count; i++)
        if (i != program)
            add_mapping(profile, i, modules[i].path, modules[i].build_id);
}

static bool write_pprof(struct report *report, struct error *err) {
    struct profile profile = {.report = report};
    string_number(&profile, "");
    protobuf_number(report->out, PROFILE_TIME, report->contents->run.wall_time);
    protobuf_number(report->out, PROFILE_DURATION, report->contents->duration);
    add_types(&profile);
    add_mappings(&profile);
    bool is_done = true;
    for (size_t i = 0; is_done && i < report->queries.count; i++, profile.first_type += profile.own_types) {
        const struct query *query = &report->queries.items[i];
        profile.own_types = type_count_of(&query->track->shape);
        if (profile.own_types)
            is_done = (track_nests(&query->track->shape) ? add_nested : add_stacks)(&profile, query, err);
    }
    map_free(&profile.strings);
    map_free(&profile.functions);
    map_free(&profile.locations);
    text_free(&profile.message);
    text_free(&profile.part);
    text_free(&profile.locations_of_sample);
    return is_done;
}

const struct exporter pprof_exporter = {VIEW_TOP_DOWN, 1U << VIEW_TOP_DOWN, write_pprof};
