/* Turns a recording back into the request that made it. */
#include "recording/input/steps.h"

#include <sys/stat.h>

void input_record(struct recorder_request *request, enum input_device device, struct arena *arena) {
    const struct recorder_native *native = device == INPUT_TERMINAL ? &terminal_native : &x11_native;
    VECTOR_EACH (known, &request->natives)
        if (*known == native)
            return;
    VECTOR_PUSH_IN(arena, &request->natives, native);
}

static bool take_command(struct recorder_request *request, const struct recording_run *run, struct arena *arena,
                         struct error *err) {
    if (request->targets.commands.count || request->targets.processes.count)
        return true;
    if (run->command.count == 0) {
        error_set(err, "it was made by attaching, so it has no command");
        return error_remedy(err, "give one after --, or a process with -p");
    }
    char **words = ARENA_ARRAY(arena, char *, run->command.count + 1);
    for (size_t i = 0; i < run->command.count; i++)
        words[i] = arena_strdup(arena, run->command.items[i]);
    VECTOR_PUSH_IN(arena, &request->targets.commands, words);
    struct stat folder; /* on another machine the present folder is the better guess */
    if (stat(run->directory, &folder) == 0 && S_ISDIR(folder.st_mode))
        request->targets.directory = arena_strdup(arena, run->directory);
    return true;
}

static bool take_instruments(struct recorder_request *request, const struct recording_contents *contents,
                             struct arena *arena, struct error *err) {
    VECTOR_EACH (recorded, &contents->instruments) {
        if (!*recorded->source || instrument_among(&request->instruments, recorded->id))
            continue;
        const struct instrument *instrument = instrument_parse(arena, arena_printf(arena, "%s.d", recorded->id),
                                                               arena_strdup(arena, recorded->source), err);
        if (!instrument)
            return false;
        VECTOR_PUSH_IN(arena, &request->instruments, instrument);
    }
    return true;
}

/* The request's own options come last, and so win. Recorded input knows by itself when to stop. */
static void take_settings(struct recorder_request *request, const struct recording_run *run, bool has_input,
                          struct arena *arena) {
    string_vector options = {0};
    VECTOR_EACH (option, &run->options)
        VECTOR_PUSH_IN(arena, &options, arena_strdup(arena, *option));
    VECTOR_EACH (option, &request->options)
        VECTOR_PUSH_IN(arena, &options, *option);
    request->options = options;
    request->has_no_stacks |= run->has_no_stacks;
    if (!request->under && *run->under)
        request->under = arena_strdup(arena, run->under);
    if (!request->ring_size)
        request->ring_size = run->ring_size;
    if (!request->duration && !has_input)
        request->duration = run->duration_limit;
}

static bool take_input(struct recorder_request *request, const struct recording *recording, struct arena *arena,
                       struct error *err) {
    struct input_scripts *scripts = ARENA_NEW(arena, struct input_scripts);
    for (enum input_device device = 0; device < INPUT_DEVICES; device++) {
        const struct text *kept =
            recording_attachment(recording, arena_printf(arena, INPUT_INSTRUMENT "/%s", input_device_words[device]));
        if (!kept)
            continue;
        step_vector *steps = ARENA_NEW(arena, step_vector);
        if (!steps_parse(arena, arena_strndup(arena, text_string(kept), kept->length), kept->length, steps))
            return error_set(err, "its recorded input is damaged");
        scripts->of[device] = steps;
        request->native_argument = scripts;
        input_record(request, device, arena);
    }
    return true;
}

bool input_replay(struct recorder_request *request, const char *path, struct arena *arena, struct error *err) {
    struct recording *recording = recording_open(path, err);
    if (!recording)
        return false;
    const struct recording_contents *contents = recording_contents(recording);
    bool is_taken = take_command(request, &contents->run, arena, err) &&
                    take_instruments(request, contents, arena, err) && take_input(request, recording, arena, err);
    take_settings(request, &contents->run, request->native_argument != NULL, arena);
    recording_close(recording);
    return is_taken || error_wrap(err, "cannot replay %s", path);
}
