/* Gives an instrument's script the actions of its tracks. */
#include "recording/instrument.h"

#include "ir/compile.h"

/* What follows the track's name in the action for each verb; NULL where it has none. */
static const char *const suffixes[TRACK_KINDS][EVENT_VERBS] = {
    [TRACK_POINT] = {[EVENT_POINT] = ""},
    [TRACK_VALUE] = {[EVENT_POINT] = ""},
    [TRACK_ASSERTION] = {[EVENT_POINT] = ""},
    [TRACK_SAMPLES] = {[EVENT_POINT] = ""},
    [TRACK_INTERVAL] = {[EVENT_BEGIN] = "_begin", [EVENT_END] = "_end", [EVENT_ENDED] = "_ended"},
    [TRACK_CALLS] = {[EVENT_BEGIN] = "_enter", [EVENT_END] = "_return", [EVENT_UNWIND] = "_unwind"},
    [TRACK_ALLOCATIONS] = {[EVENT_BEGIN] = "_alloc", [EVENT_END] = "_free", [EVENT_UNWIND] = "_resizing"},
};

size_t event_arguments(const struct track_shape *shape, enum event_verb verb, int columns[COLUMN_LIMIT + 1]) {
    size_t count = 0;
    if (verb == EVENT_ENDED || verb == EVENT_UNWIND)
        columns[count++] = NO_COLUMN;
    if (verb == EVENT_END && shape->key_column != NO_COLUMN)
        columns[count++] = shape->key_column;
    uint32_t first = verb == EVENT_END ? shape->begin_count : shape->kind == TRACK_CALLS;
    uint32_t end = verb == EVENT_BEGIN ? shape->begin_count : shape->column_count;
    for (uint32_t i = first; i < end && verb != EVENT_UNWIND; i++)
        columns[count++] = (int)i;
    return count;
}

static const char *parameters_of(struct arena *arena, const struct track_shape *shape, enum event_verb verb) {
    static const char letters[COLUMN_TYPES] = {'l', 'l', 'l', 'l', 'l', 'd', 's', 'A', 'A'};
    int columns[COLUMN_LIMIT + 1];
    size_t count = event_arguments(shape, verb, columns);
    char *parameters = arena_alloc(arena, count + 1);
    for (size_t i = 0; i < count; i++)
        parameters[i] = letters[columns[i] == NO_COLUMN ? COLUMN_UINT : shape->columns[columns[i]].type];
    return parameters;
}

/* A result that was not seen must not cost a return its other columns. */
static uint32_t optional_parameters(const struct track_shape *shape, enum event_verb verb) {
    int columns[COLUMN_LIMIT + 1];
    size_t count = verb == EVENT_END ? event_arguments(shape, verb, columns) : 0;
    uint32_t optional = 0;
    for (size_t i = 0; i < count && count > 1; i++)
        optional |= (uint32_t)column_may_be_unseen(shape, (uint32_t)columns[i]) << i;
    return optional;
}

static struct script_action action_of(struct arena *arena, const struct track_shape *shape, enum event_verb verb,
                                      struct instrument_use use) {
    struct script_action action = {.name = arena_printf(arena, "%s%s", shape->name, suffixes[shape->kind][verb]),
                                   .parameters = parameters_of(arena, shape, verb),
                                   .optional = optional_parameters(shape, verb)};
    bool starts = verb != EVENT_END && verb != EVENT_UNWIND;
    bool is_call = shape->kind == TRACK_CALLS && verb != EVENT_UNWIND;
    if (shape->kind == TRACK_CALLS)
        VECTOR_PUSH_IN(arena, &action.extra_values, "__stack_place");
    if (shape->kind == TRACK_CALLS && verb == EVENT_UNWIND)
        VECTOR_PUSH_IN(arena, &action.extra_values, "uregs[R_SP]");
    if (starts && (use.with_stacks || is_call)) /* two frames give the caller */
        VECTOR_PUSH_IN(arena, &action.extra_values, use.with_stacks ? "ustack()" : "ustack(2)");
    return action;
}

struct script instrument_script(struct arena *arena, const struct instrument *instrument, struct instrument_use use) {
    struct script script = {.name = instrument->path,
                            .text = instrument->source,
                            .length = strlen(instrument->source),
                            .stacks_printf = use.with_stacks};
    for (uint32_t i = 0; i < instrument->tracks.count; i++) {
        const struct track_shape *shape = &instrument->tracks.items[i];
        for (enum event_verb verb = 0; verb < EVENT_VERBS; verb++) {
            if (!suffixes[shape->kind][verb])
                continue;
            struct script_action action = action_of(arena, shape, verb, use);
            action.tag = (use.first_track + i) * EVENT_VERBS + verb;
            VECTOR_PUSH_IN(arena, &script.actions, action);
        }
    }
    return script;
}

bool instrument_check(const struct instrument *instrument, struct text *diagnostics) {
    struct arena arena = {0};
    struct options options = options_default();
    options.empty = true;
    struct compile_request request = {.options = &options, .draft = true, .has_target = true};
    VECTOR_PUSH_IN(&arena, &request.arguments, "dowse");
    VECTOR_PUSH_IN(&arena, &request.scripts, instrument_script(&arena, instrument, (struct instrument_use){0}));
    bool is_sound = compile(&arena, &request, diagnostics) != NULL;
    arena_free(&arena);
    return is_sound;
}
