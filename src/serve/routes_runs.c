/* Runs: listing, starting and stopping them, and a launched program's terminal. */
#include "serve/routes.h"

#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { OUTPUT_SHOWN = 128 << 10 };

static struct run named_run(struct call *call) {
    return runs_at(&call->server->runs, &call->arena, call_count(call, "run", INT64_MAX));
}

/* A file of the run's that holds JSON, or null. */
static void write_json_file(struct call *call, const struct run *run, const char *name) {
    json_t *value = json_load_file(run_path(run, name), JSON_DECODE_ANY, NULL);
    char *spelled = value ? json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;
    json_write_raw(json_key(&call->json, name), spelled ? spelled : "null", strlen(spelled ? spelled : "null"));
    free(spelled);
    json_decref(value);
}

static void write_run(struct call *call, const struct run *run) {
    struct json_writer *json = &call->json;
    struct stat about, file;
    if (stat(run_path(run, "about"), &about) != 0)
        return; /* it is still being made */
    json_begin_object(json);
    json_write_uint(json_key(json, "number"), run->number);
    json_write_int(json_key(json, "created"), about.st_mtime);
    /* In this order, so that a run that is over has its last size and its status. */
    json_write_bool(json_key(json, "recording"), run_is_recording(run));
    json_write_int(json_key(json, "size"), stat(run_recording_path(run), &file) == 0 ? file.st_size : 0);
    write_json_file(call, run, "status");
    write_json_file(call, run, "about");
    json_end_object(json);
}

bool route_runs(struct call *call) {
    address_vector numbers = runs_list(&call->server->runs, &call->arena);
    json_begin_array(json_key(&call->json, "runs"));
    VECTOR_EACH (number, &numbers) {
        struct run run = runs_at(&call->server->runs, &call->arena, *number);
        write_run(call, &run);
    }
    json_end_array(&call->json);
    return true;
}

static bool add_instruments(struct call *call, const struct run *run, struct child *command) {
    const json_t *instruments = json_object_get(call->parameters, "instruments");
    if (!json_array_size(instruments)) {
        error_set(&call->err, "there is nothing to record");
        return error_remedy(&call->err, "add an instrument from the library, or trace a symbol");
    }
    for (size_t i = 0; i < json_array_size(instruments); i++) {
        const json_t *instrument = json_array_get(instruments, i);
        const char *id = member_string(instrument, "id");
        const char *name = arena_printf(&call->arena, "%s.d", id);
        if (!instrument_id_check(id, &call->err) ||
            !run_write(run, name, member_string(instrument, "source"), &call->err))
            return false;
        child_add(command, "-i", run_path(run, name), NULL);
    }
    return true;
}

static void add_settings(struct call *call, struct child *command) {
    char *rest = arena_strdup(&call->arena, call_string(call, "settings"));
    for (const char *word; (word = strsep(&rest, " \t"));)
        if (*word && !string_equals(word, "-x")) /* a remedy spells it so */
            child_add(command, "-x", word, NULL);
}

static bool describe_recording(struct call *call, const struct run *run, struct child *command) {
    add_settings(call, command);
    if (call_flag(call, "no_stacks"))
        child_add(command, "--no-stacks", NULL);
    if (target_is_all(call)) {
        child_add(command, "--all", NULL);
        return add_instruments(call, run, command);
    }
    if (call_flag(call, "follow"))
        child_add(command, "--follow", NULL);
    if (call_flag(call, "keep_input") && *member_string(json_object_get(call->parameters, "target"), "command"))
        child_add(command, "--input", "terminal", NULL);
    return add_instruments(call, run, command) && target_describe(call, command);
}

static bool describe_replay(struct call *call, const struct run *run, struct child *command) {
    (void)run;
    struct run earlier = named_run(call);
    child_add(command, "--replay", run_recording_path(&earlier), NULL);
    return run_exists(&earlier, &call->err) && target_environment(call, command);
}

static bool write_about(struct call *call, const struct run *run) {
    json_t *about = json_pack("{ss sO*}", "title", call_string(call, "title"), "target",
                              json_object_get(call->parameters, "target"));
    char *spelled = json_dumps(about, JSON_COMPACT);
    bool ok = run_write(run, "about", spelled ? spelled : "{}", &call->err);
    free(spelled);
    json_decref(about);
    return ok;
}

static bool start(struct call *call, bool (*describe)(struct call *, const struct run *, struct child *)) {
    const struct runs *runs = &call->server->runs;
    struct run run = runs_at(runs, &call->arena, runs_create(runs, &call->arena, &call->err));
    if (!run.number)
        return false;
    struct child command = {.arena = &call->arena};
    child_add(&command, "record", "-o", run_recording_path(&run), NULL);
    if (!describe(call, &run, &command) || !run_start(&run, &command, &call->err)) {
        run_remove(&run);
        return false;
    }
    json_write_uint(json_key(&call->json, "run"), run.number);
    if (write_about(call, &run))
        return true;
    struct error ignored; /* nobody could see the run to stop it */
    run_send(&run, "control", "\n", &ignored);
    return false;
}

bool route_record(struct call *call) {
    return start(call, describe_recording);
}

bool route_replay(struct call *call) {
    return start(call, describe_replay);
}

bool route_stop(struct call *call) {
    struct run run = named_run(call);
    return run_exists(&run, &call->err) && (run_send(&run, "control", "\n", &call->err) || !run_is_recording(&run));
}

bool route_remove(struct call *call) {
    struct run run = named_run(call);
    if (run_is_recording(&run)) {
        error_set(&call->err, "run %" PRIu64 " is still recording", run.number);
        return error_remedy(&call->err, "stop it first");
    }
    readers_forget(&call->server->readers, run_recording_path(&run));
    run_remove(&run);
    return true;
}

bool route_output(struct call *call) {
    struct run run = named_run(call);
    char *text = arena_alloc(&call->arena, OUTPUT_SHOWN);
    off_t skipped = 0;
    ssize_t size = 0;
    int descriptor = open(run_path(&run, "output"), O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        off_t end = lseek(descriptor, 0, SEEK_END);
        skipped = MAX(end - OUTPUT_SHOWN, 0);
        size = pread(descriptor, text, OUTPUT_SHOWN, skipped);
        close(descriptor);
    }
    json_write_int(json_key(&call->json, "skipped"), skipped);
    json_write_string(json_key(&call->json, "path"), run_path(&run, "output"));
    json_write_text(json_key(&call->json, "text"), text, (size_t)MAX(size, 0));
    return run_exists(&run, &call->err);
}

bool route_input(struct call *call) {
    struct run run = named_run(call);
    return run_send(&run, "input", call_string(call, "text"), &call->err);
}
