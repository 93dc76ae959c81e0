/* Instruments: the library, Trace Symbol, and the builder's checking and saving. */
#include "serve/routes.h"

#include "base/file.h"
#include "recording/instrument.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

enum { ID_LIMIT = 100 };

bool instrument_id_check(const char *id, struct error *err) {
    bool is_plain = isalnum((unsigned char)*id) && strlen(id) <= ID_LIMIT;
    for (const char *next = id; *next; next++)
        is_plain &= (unsigned char)*next >= ' ' && *next != '/';
    if (is_plain)
        return true;
    error_set(err, "'%s' cannot be an instrument's id", id);
    return error_remedy(err, "start it with a letter or a digit, and leave out slashes");
}

static void write_instrument(struct json_writer *json, const struct instrument *instrument) {
    json_begin_object(json);
    json_write_string(json_key(json, "id"), instrument->id);
    json_write_string(json_key(json, "name"), instrument->name);
    json_write_string(json_key(json, "category"), instrument->category);
    json_write_string(json_key(json, "description"), instrument->description);
    json_write_string(json_key(json, "source"), instrument->source);
    json_write_bool(json_key(json, "needs_target"), instrument->needs_target);
    json_write_string(json_key(json, "path"), instrument->origin == INSTRUMENT_USER ? instrument->path : NULL);
    json_end_object(json);
}

static void write_problem(void *self, const char *message) {
    json_write_string(self, message);
}

bool route_library(struct call *call) {
    struct json_writer *json = &call->json;
    json_begin_array(json_key(json, "problems"));
    instrument_vector library = instrument_library(&call->arena, &(struct notices){write_problem, json});
    json_end_array(json);
    json_begin_array(json_key(json, "instruments"));
    VECTOR_EACH (instrument, &library)
        write_instrument(json, *instrument);
    json_end_array(json);
    return true;
}

bool route_symbol(struct call *call) {
    const char *symbol = call_string(call, "symbol");
    const struct instrument *instrument = instrument_for_symbols(&call->arena, &symbol, 1, &call->err);
    if (instrument)
        write_instrument(json_key(&call->json, "instrument"), instrument);
    return instrument != NULL;
}

bool route_check(struct call *call) {
    struct text diagnostics = {0};
    struct error err = {0};
    const struct instrument *instrument = instrument_parse(&call->arena, "draft.d", call_string(call, "source"), &err);
    if (!instrument)
        text_printf(&diagnostics, "%s\n%s", err.message, err.remedy);
    json_write_bool(json_key(&call->json, "ok"), instrument && instrument_check(instrument, &diagnostics));
    json_write_string(json_key(&call->json, "diagnostics"), text_string(&diagnostics));
    text_free(&diagnostics);
    return true;
}

/* Where the user's instrument of the call's id belongs. */
static const char *user_path(struct call *call) {
    const char *id = call_string(call, "id");
    const char *folder = instrument_user_folder(&call->arena);
    if (!folder) {
        error_set(&call->err, "there is no home folder to keep instruments in");
        error_remedy(&call->err, "set XDG_CONFIG_HOME, and start 'dowse ui' again");
        return NULL;
    }
    if (!instrument_id_check(id, &call->err) || !file_make_folders(folder, 0700, &call->err))
        return NULL;
    return arena_printf(&call->arena, "%s/%s.d", folder, id);
}

bool route_save_instrument(struct call *call) {
    const char *source = call_string(call, "source");
    const char *path = user_path(call);
    const struct instrument *instrument = path ? instrument_parse(&call->arena, path, source, &call->err) : NULL;
    if (!instrument)
        return false;
    if (!call_flag(call, "replace") && access(path, F_OK) == 0)
        return error_from_errno(&call->err, EEXIST, "cannot save %s", path);
    write_instrument(json_key(&call->json, "instrument"), instrument);
    return file_replace(path, source, strlen(source), &call->err);
}

bool route_remove_instrument(struct call *call) {
    const char *path = user_path(call);
    return path && (unlink(path) == 0 || error_from_errno(&call->err, errno, "cannot delete %s", path));
}
