#include "lang/unit.h"

#include "lang/check.h"
#include "lang/library.h"
#include "lang/parser.h"
#include "lang/source.h"

/* A string holds `strsize` bytes of text, as DTrace's variables and records do, and a NUL. */
static uint64_t string_size(const struct compile_request *request) {
    return request->options->strsize + 1;
}

static void start(struct unit *unit, struct arena *arena, struct compile_request *request, struct text *errors) {
    *unit = (struct unit){
        .arena = arena,
        .request = request,
        .diagnostics = {.arena = arena, .options = request->options, .errors = errors, .warnings = &request->warnings},
        .arguments_used = ARENA_ARRAY(arena, bool, request->arguments.count),
    };
    if (request->separates_scripts)
        unit->parked = ARENA_ARRAY(arena, struct parked_names, request->scripts.count);
    types_open(&unit->types, arena, string_size(request));
    map_put_string(&unit->library.tags, unit->types.kernel_thread->name, unit->types.kernel_thread);
}

void unit_enter_script(struct unit *unit, uint32_t index) {
    if (unit->parked && index != unit->current_script) {
        unit->parked[unit->current_script] =
            (struct parked_names){unit->script, unit->thread_variables, unit->firing_variables, unit->aggregation_names,
                                  unit->assigned_names};
        const struct parked_names *names = &unit->parked[index];
        unit->script = names->script;
        unit->thread_variables = names->thread_variables;
        unit->firing_variables = names->firing_variables;
        unit->aggregation_names = names->aggregation_names;
        unit->assigned_names = names->assigned_names;
    }
    unit->current_script = index;
}

static bool read_scripts(struct unit *unit) {
    if (!library_read_folders(unit))
        return false;
    for (size_t i = 0; i < unit->request->scripts.count; i++) {
        struct script *script = &unit->request->scripts.items[i];
        unit_enter_script(unit, (uint32_t)i);
        if (!script->preprocessed)
            script->preprocessed = source_prepare(unit, script);
        if (!script->preprocessed || !parse_script(unit, script, (uint32_t)i))
            return false;
    }
    return true;
}

static void check_pragma_subjects(struct unit *unit) {
    VECTOR_EACH (subject, &unit->pragma_subjects)
        if (!unit_find_symbol(unit, subject->name))
            diagnostics_error(&unit->diagnostics, subject->span, "D_PRAGMA_UNUSED",
                              "this pragma is about '%s', which is never declared", subject->name);
}

/* An argument that no script uses is more likely a mistyped command line than something to ignore. */
static void check_arguments_used(struct unit *unit) {
    const struct compile_request *request = unit->request;
    if (request->options->argref || request->scripts.count == 0)
        return;
    const struct script *script = &request->scripts.items[0];
    for (size_t i = 1; i < request->arguments.count; i++) {
        if (unit->arguments_used[i])
            continue;
        struct span span = {script->name, script->preprocessed, script->preprocessed, 1, 0};
        diagnostics_error(&unit->diagnostics, span, "D_MACRO_UNUSED", "extra argument '%s': the script never uses $%zu",
                          request->arguments.items[i], i);
        diagnostics_hint(&unit->diagnostics, "a command to trace goes after -c or --; -x argref ignores extra ones");
    }
}

static bool check_scripts(struct unit *unit, struct arena *arena, struct compile_request *request, struct text *errors,
                          const bool *is_wide, size_t wide_count) {
    start(unit, arena, request, errors);
    bool ok = read_scripts(unit);
    if (ok && unit->types.string->count != string_size(request)) {
        /* A pragma changed the size of strings, which every declaration must agree on. */
        unit_close(unit);
        start(unit, arena, request, errors);
        ok = read_scripts(unit);
    }
    if (!ok)
        return false;
    unit->is_wide = is_wide;
    unit->wide_count = wide_count;
    check_pragma_subjects(unit);
    check_clauses(unit);
    return true;
}

/* The clauses before the one that widened a variable have taken it for narrower. Each round settles one more link of a
 * chain that runs backwards through the text, so the last round widens all that are undeclared. */
static bool check_until_settled(struct unit *unit, struct arena *arena, struct compile_request *request,
                                struct text *errors) {
    enum { ROUNDS = 4 };
    bool ok = check_scripts(unit, arena, request, errors, NULL, 0);
    for (int round = 1; ok && unit->has_widened && unit->diagnostics.error_count == 0 && round <= ROUNDS; round++) {
        size_t count = unit->variables.count;
        bool *is_wide = ARENA_ARRAY(arena, bool, count);
        for (size_t i = 0; i < count; i++)
            is_wide[i] = round == ROUNDS || unit->variables.items[i]->type == unit->types.int64;
        unit_close(unit);
        ok = check_scripts(unit, arena, request, errors, is_wide, count);
    }
    return ok;
}

bool unit_open(struct unit *unit, struct arena *arena, struct compile_request *request, struct text *errors) {
    if (!check_until_settled(unit, arena, request, errors))
        return false;
    if (unit->diagnostics.error_count == 0)
        check_arguments_used(unit);
    return unit->diagnostics.error_count == 0;
}

static void free_script_names(struct unit *unit) {
    struct map *maps[] = {&unit->script.symbols,   &unit->script.tags,       &unit->thread_variables,
                          &unit->firing_variables, &unit->aggregation_names, &unit->assigned_names};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
}

void unit_close(struct unit *unit) {
    for (uint32_t i = 0; unit->parked && i < unit->request->scripts.count; i++) {
        unit_enter_script(unit, i);
        free_script_names(unit);
    }
    free_script_names(unit);
    map_free(&unit->library.symbols);
    map_free(&unit->library.tags);
    map_free(&unit->loaded);
    types_close(&unit->types);
}
