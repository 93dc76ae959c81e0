/* A recording's life: from instruments to a session and a file, and the chores between rounds of records. */
#include "recording/recorder_private.h"

#include "base/clock.h"
#include "engine/own_probes.h"

#include <limits.h>
#include <unistd.h>

#define FLUSH_INTERVAL (200 * MILLISECOND)
#define PROGRESS_INTERVAL (100 * MILLISECOND)
#define FAULTS_INTERVAL SECOND
#define LOADING_TIME (3 * SECOND)

enum { NOTE_LIMIT = 100000, BUFFER_SIZE = 4 << 20, DEEPEST_STACK = 512 };

static const struct track_shape log_shape = {.name = "log",
                                             .kind = TRACK_LOG,
                                             .columns = {{"text", COLUMN_STRING}},
                                             .column_count = 1,
                                             .begin_count = 1,
                                             .key_column = NO_COLUMN,
                                             .name_column = NO_COLUMN,
                                             .weight_column = NO_COLUMN};

const struct recorder_request *recorder_request_of(const struct recorder *recorder) {
    return &recorder->request;
}

const struct notices *recorder_notices(struct recorder *recorder) {
    return &recorder->notices;
}

struct writer *recorder_writer(struct recorder *recorder) {
    return recorder->writer;
}

struct engine *recorder_engine(struct recorder *recorder) {
    return recorder->session.engine;
}

void recorder_stop(struct recorder *recorder) {
    recorder->is_told_to_stop = true;
}

uint64_t recorder_now(const struct recorder *recorder) {
    return clock_now() - recorder->start;
}

struct track_writer *recorder_track(struct recorder *recorder, const struct instrument *instrument, const char *name) {
    VECTOR_EACH (state, &recorder->instruments)
        for (size_t i = 0; state->instrument == instrument && i < instrument->tracks.count; i++)
            if (string_equals(instrument->tracks.items[i].name, name))
                return recorder->tracks.items[state->first_track + i];
    return NULL;
}

static void say(void *self, const char *text) {
    struct recorder *recorder = self;
    struct recording_note note = recorder->next_note;
    if (recorder->request.notices)
        notice(recorder->request.notices, "%s", text);
    if (!recorder->writer) {
        VECTOR_PUSH_IN(&recorder->arena, &recorder->early_notices, arena_strdup(&recorder->arena, text));
    } else if (note.kind == NOTE_DROP || recorder->note_count++ < NOTE_LIMIT) {
        note.text = text;
        note.time = note.time ? note.time : recorder_now(recorder);
        writer_add_note(recorder->writer, &note);
    }
}

static bool set_options(struct recorder *recorder, struct error *err) {
    struct session *session = &recorder->session;
    struct options *options = &session->options;
    *options = options_default();
    options->bufpolicy = BUFFER_WAIT_IF_BUSY;
    options->bufsize = BUFFER_SIZE;
    options->ustackframes = DEEPEST_STACK;
    options->zdefs = options->empty = true;
    VECTOR_EACH (setting, &recorder->request.options) {
        char *value = arena_strdup(&recorder->arena, *setting);
        const char *name = strsep(&value, "=");
        if (!options_set(options, name, value, err))
            return error_wrap(err, "cannot set -x %s", *setting);
        VECTOR_PUSH_IN(&session->arena, &session->script.fixed_options, name);
    }
    return true;
}

/* After the pragmas: a log is plain text, and the file keeps every record that reaches it. */
static bool settle_options(struct options *options, struct error *err) {
    options->quiet = true;
    options->flowindent = false;
    options->oformat = OUTPUT_TEXT;
    if (options->bufpolicy != BUFFER_RING && options->bufpolicy != BUFFER_FILL)
        return true;
    error_set(err, "a recording's bufpolicy is wait or switch");
    return error_remedy(err, "--ring SIZE keeps only the latest events");
}

static bool add_script(struct recorder *recorder, const struct instrument *instrument, bool is_gate,
                       struct error *err) {
    struct session *session = &recorder->session;
    struct instrument_state state = {.instrument = instrument,
                                     .first_track = (uint32_t)recorder->tracks.count,
                                     .with_stacks = !instrument->has_no_stacks && !recorder->request.has_no_stacks,
                                     .is_gate = is_gate};
    VECTOR_EACH (other, &recorder->instruments)
        if (!other->is_gate && instrument->origin != INSTRUMENT_SYMBOLS &&
            string_equals(other->instrument->id, instrument->id))
            return error_set(err, "two instruments are called '%s'", instrument->id);
    for (size_t i = 0; i < instrument->tracks.count; i++)
        VECTOR_PUSH_IN(&recorder->arena, &recorder->tracks, NULL);
    VECTOR_PUSH_IN(&recorder->arena, &recorder->instruments, state);
    if (recorder->tracks.count + recorder->instruments.count > TRACK_LIMIT)
        return error_set(err, "a recording has at most %d tracks", TRACK_LIMIT);
    struct instrument_use use = {state.first_track, state.with_stacks};
    VECTOR_PUSH_IN(&session->arena, &session->script.scripts, instrument_script(&session->arena, instrument, use));
    return true;
}

static bool add_scripts(struct recorder *recorder, struct error *err) {
    const struct recorder_request *request = &recorder->request;
    recorder->session.script.separates_scripts = true;
    VECTOR_PUSH_IN(&recorder->session.arena, &recorder->session.script.arguments, "dowse");
    if (request->under) {
        const struct instrument *gate = instrument_for_under(&recorder->arena, request->under, err);
        if (!gate || !add_script(recorder, gate, true, err))
            return false;
    }
    VECTOR_EACH (instrument, &request->instruments)
        if (!add_script(recorder, *instrument, false, err))
            return false;
    return true;
}

static bool open_native(struct recorder *recorder, const struct recorder_native *native,
                        const struct instrument *instrument, struct error *err) {
    struct native_use use = {native, instrument, NULL};
    if (native->open && !native->open(&use.self, recorder, instrument, &recorder->session.targets, err))
        return false;
    VECTOR_PUSH_IN(&recorder->arena, &recorder->natives, use);
    return true;
}

static bool open_natives(struct recorder *recorder, struct error *err) {
    VECTOR_EACH (each, &recorder->request.instruments) {
        const struct instrument *instrument = *each;
        const struct recorder_native *native = instrument->native ? native_named(instrument->native) : NULL;
        if (instrument->native && !native)
            return error_set(err, "%s: this dowse has no native part '%s'", instrument->path, instrument->native);
        if (native && !open_native(recorder, native, instrument, err))
            return false;
    }
    VECTOR_EACH (native, &recorder->request.natives)
        if (!open_native(recorder, *native, NULL, err))
            return false;
    return true;
}

/* `probes` is "provider:module:function". */
static bool has_entry(struct recorder *recorder, const char *probes, bool in_categories, struct error *err) {
    char *function = arena_strdup(&recorder->arena, probes);
    const char *provider = strsep(&function, "$");
    strsep(&function, ":");
    const char *module = strsep(&function, ":");
    struct probe_name description = {
        .fields = {arena_printf(&recorder->arena, "%s%d", provider, recorder->status.target),
                   in_categories ? arena_printf(&recorder->arena, "%s(*)", module) : module, function, "entry"}};
    return engine_list(recorder->session.engine, &description, false, NULL, NULL, err);
}

static bool check_symbol(struct recorder *recorder, const char *symbol, struct error *err) {
    struct error ignored;
    const char *probes = instrument_symbol_probes(&recorder->arena, symbol, err);
    if (!probes)
        return false;
    if (has_entry(recorder, probes, false, err) ||
        (string_starts_with(probes, "objc") && has_entry(recorder, probes, true, &ignored)))
        return true;
    /* A remedy that points to -l is the general one, and record has no such option. */
    const char *hint = strstr(err->remedy, "-l lists") ? "" : arena_strdup(&recorder->arena, err->remedy);
    error_set(err, "no function matches '%s'", symbol);
    return error_remedy(err,
                        "%s%s-Z waits for it in libraries that are loaded later, and in programs that this one runs",
                        hint, *hint ? "\n  " : "");
}

static bool check_symbols(struct recorder *recorder, struct error *err) {
    VECTOR_EACH (state, &recorder->instruments)
        VECTOR_EACH (symbol, &state->instrument->symbols)
            if (!recorder->request.allows_unmatched && !check_symbol(recorder, *symbol, err))
                return false;
    return true;
}

static bool is_unmatched(const struct recorder *recorder, uint32_t script) {
    bool wants_probes = false;
    VECTOR_EACH (clause, &recorder->session.program->clauses) {
        const struct probe_name *first = &clause->descriptions.items[0].name;
        if (clause->source != script || own_probes_claim(first))
            continue;
        /* Every program has these, and instruments tidy up in them. */
        if (string_equals(first->provider, "proc") && recorder->session.matched[clause->id])
            continue;
        if (recorder->session.matched[clause->id])
            return false;
        wants_probes = true;
    }
    return wants_probes;
}

static bool has_events(const struct recorder *recorder, const struct instrument_state *state) {
    bool has_any = state->log && track_writer_count(state->log) > 0;
    for (size_t i = 0; i < state->instrument->tracks.count; i++)
        has_any |= track_writer_count(recorder->tracks.items[state->first_track + i]) > 0;
    return has_any;
}

/* The file gets this note only once the program has had time to load its libraries. */
static void note_unmatched(struct recorder *recorder) {
    VECTOR_EACH (state, &recorder->instruments) {
        if (state->was_unmatched && !has_events(recorder, state)) {
            const char *text =
                arena_printf(&recorder->arena, "%s matches no probe in the code that was loaded at the start",
                             state->instrument->id);
            writer_add_note(recorder->writer, &(struct recording_note){.text = text});
        }
        state->was_unmatched = false;
    }
}

static struct recording_run describe_run(struct recorder *recorder) {
    const struct recorder_request *request = &recorder->request;
    char host[HOST_NAME_MAX + 1] = "", directory[PATH_MAX] = "";
    gethostname(host, sizeof(host) - 1);
    if (!request->targets.directory && !getcwd(directory, sizeof(directory)))
        directory[0] = '\0';
    struct recording_run run = {.wall_time = clock_read(CLOCK_REALTIME),
                                .host = arena_strdup(&recorder->arena, host),
                                .directory = request->targets.directory ? request->targets.directory
                                                                        : arena_strdup(&recorder->arena, directory),
                                .processes = request->targets.processes,
                                .options = request->options,
                                .under = request->under,
                                .has_no_stacks = request->has_no_stacks,
                                .duration_limit = request->duration,
                                .ring_size = request->ring_size};
    for (char **word = request->targets.commands.count ? request->targets.commands.items[0] : NULL; word && *word;
         word++)
        VECTOR_PUSH_IN(&recorder->arena, &run.command, *word);
    return run;
}

static void add_tracks(struct recorder *recorder, uint32_t script) {
    struct instrument_state *state = &recorder->instruments.items[script];
    const struct instrument *instrument = state->instrument;
    struct recording_instrument described = {instrument->id,       instrument->name,
                                             instrument->category, instrument->description,
                                             instrument->source,   session_matched(&recorder->session, script)};
    state->index = writer_add_instrument(recorder->writer, &described);
    for (size_t i = 0; i < instrument->tracks.count; i++)
        recorder->tracks.items[state->first_track + i] =
            writer_add_track(recorder->writer, state->index, &instrument->tracks.items[i]);
    if (instrument_prints(recorder, script))
        state->log = writer_add_track(recorder->writer, state->index, &log_shape);
    state->was_unmatched = is_unmatched(recorder, script);
    if (state->was_unmatched && recorder->request.notices)
        notice(recorder->request.notices,
               "%s matches no probe so far; it records only if a library loaded later has some", instrument->id);
}

static bool open_file(struct recorder *recorder, struct error *err) {
    const struct recorder_request *request = &recorder->request;
    struct recording_run run = describe_run(recorder);
    recorder->start = clock_now();
    recorder->writer =
        writer_open(&(struct writer_request){request->path, request->overwrites, request->ring_size, &run}, err);
    if (!recorder->writer)
        return false;
    VECTOR_EACH (text, &recorder->early_notices)
        writer_add_note(recorder->writer, &(struct recording_note){.text = *text});
    for (uint32_t i = 0; i < recorder->instruments.count; i++)
        if (!recorder->instruments.items[i].is_gate)
            add_tracks(recorder, i);
    sink_plan(recorder);
    writer_flush(recorder->writer, 0);
    return true;
}

static int64_t answer(void *self, const struct engine_question *question) {
    struct recorder *recorder = self;
    int64_t result = 0;
    VECTOR_EACH (use, &recorder->natives)
        if (use->native->answer && recorder->writer)
            result |= use->native->answer(use->self, question);
    return result;
}

/* Gives the request a list of its own, with the instruments that the others need. */
static bool add_needed(struct recorder *recorder, struct error *err) {
    instrument_vector all = {0};
    VECTOR_EACH (instrument, &recorder->request.instruments)
        VECTOR_PUSH_IN(&recorder->arena, &all, *instrument);
    for (size_t i = 0; i < all.count; i++) {
        const char *id = all.items[i]->needs;
        if (!id || instrument_among(&all, id))
            continue;
        const struct instrument *needed = instrument_find(&recorder->arena, id, err);
        if (!needed)
            return error_wrap(err, "%s needs another instrument", all.items[i]->id);
        VECTOR_PUSH_IN(&recorder->arena, &all, needed);
    }
    recorder->request.instruments = all;
    return true;
}

static bool prepare(struct recorder *recorder, struct error *err) {
    struct session *session = &recorder->session;
    session->notices = &recorder->notices;
    session->targets = recorder->request.targets;
    session->targets.answer = answer;
    session->targets.answer_self = recorder;
    if (!writer_check_path(recorder->request.path, recorder->request.overwrites, err) || !set_options(recorder, err) ||
        !add_needed(recorder, err) || !add_scripts(recorder, err) || !open_natives(recorder, err) ||
        !session_open(session, err))
        return false;
    if (session->targets.records_all && !recorder->request.targets.records_all)
        notice(session->notices, "an instrument sets engine=kernel, so this records every process, as --all does");
    recorder->status.target = engine_target(session->engine);
    return settle_options(&session->options, err) && sink_open(recorder, err) && check_symbols(recorder, err) &&
           session_enable(session, &recorder->sink, err) && open_file(recorder, err);
}

struct recorder *recorder_open(const struct recorder_request *request, struct text *diagnostics, struct error *err) {
    struct recorder *recorder = memory_alloc(1, sizeof(*recorder));
    recorder->request = *request;
    recorder->notices = (struct notices){say, recorder};
    bool is_ready = prepare(recorder, err);
    text_append_string(diagnostics, text_string(&recorder->session.diagnostics));
    if (is_ready)
        return recorder;
    recorder_close(recorder);
    return NULL;
}

struct recorder_status recorder_status(const struct recorder *recorder) {
    struct recorder_status status = recorder->status;
    struct writer_totals totals = writer_totals(recorder->writer);
    status.events = totals.events;
    status.assertions = totals.assertions;
    status.bytes = totals.bytes;
    return status;
}

static void save_progress(struct recorder *recorder, uint64_t now) {
    if (now - recorder->faults_told_at >= FAULTS_INTERVAL) {
        sink_report_faults(recorder);
        recorder->faults_told_at = now;
    }
    /* Each saving stays in the file, so they grow rarer. */
    if (now - recorder->totals_saved_at >= now / 32)
        totals_save(recorder, false);
    names_refresh_threads(recorder);
    if (now >= LOADING_TIME)
        note_unmatched(recorder);
    writer_flush(recorder->writer, now);
    recorder->flushed_at = now;
}

static bool keep_recording(void *self, bool stopping) {
    struct recorder *recorder = self;
    VECTOR_EACH (use, &recorder->natives) {
        void (*hook)(void *) = stopping ? use->native->stopping : use->native->poll;
        if (hook)
            hook(use->self);
    }
    uint64_t now = recorder->status.elapsed = recorder_now(recorder);
    if (stopping) {
        names_refresh_threads(recorder);
        return false;
    }
    recorder->running_since = recorder->running_since ? recorder->running_since : now;
    drops_poll(recorder);
    if (now - recorder->flushed_at >= FLUSH_INTERVAL)
        save_progress(recorder, now);
    struct error ignored;
    if (recorder->is_told_to_stop || !writer_is_sound(recorder->writer, &ignored) ||
        (recorder->request.duration && now - recorder->running_since >= recorder->request.duration))
        return false;
    if (!recorder->progress || now - recorder->shown_at < PROGRESS_INTERVAL)
        return true;
    recorder->shown_at = now;
    struct recorder_status status = recorder_status(recorder);
    return recorder->progress(recorder->progress_self, &status);
}

static bool start_natives(struct recorder *recorder, struct error *err) {
    VECTOR_EACH (use, &recorder->natives)
        if (use->native->start && !use->native->start(use->self, err))
            return false;
    return true;
}

bool recorder_run(struct recorder *recorder, recorder_progress *progress, void *self, struct error *err) {
    recorder->progress = progress;
    recorder->progress_self = self;
    bool has_run = start_natives(recorder, err) &&
                   session_run(&recorder->session, keep_recording, recorder, &recorder->status.exit_status, err);
    VECTOR_EACH (use, &recorder->natives)
        if (has_run && use->native->finish)
            use->native->finish(use->self);
    drops_finish(recorder);
    sink_report_faults(recorder);
    totals_save(recorder, true);
    note_unmatched(recorder);
    recorder->status.elapsed = recorder_now(recorder);
    writer_finish(recorder->writer, recorder->status.elapsed);
    return has_run && writer_is_sound(recorder->writer, err);
}

void recorder_close(struct recorder *recorder) {
    if (!recorder)
        return;
    session_close_engine(&recorder->session);
    VECTOR_EACH (use, &recorder->natives)
        if (use->native->close)
            use->native->close(use->self);
    sink_close(recorder);
    names_close(recorder);
    writer_close(recorder->writer);
    session_close(&recorder->session);
    arena_free(&recorder->arena);
    free(recorder);
}
