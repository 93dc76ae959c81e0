/* Finds instruments: by path, in the user's folder, and among those built in. */
#include "recording/instrument.h"

#include "base/file.h"
#include "base/suggest.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

static const struct built_in {
    const char *id, *source;
} built_ins[] = {
#include "built_in_instruments.inc"
};

const char *instrument_user_folder(struct arena *arena) {
    const char *configuration = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    if (configuration && configuration[0] == '/')
        return arena_printf(arena, "%s/dowse/instruments", configuration);
    return home && *home ? arena_printf(arena, "%s/.config/dowse/instruments", home) : NULL;
}

static const struct instrument *load_file(struct arena *arena, const char *path, struct error *err) {
    struct text source = {0};
    const struct instrument *instrument = NULL;
    if (file_read(path, SCRIPT_SIZE_LIMIT, &source, err)) {
        if (strlen(text_string(&source)) == source.length)
            instrument = instrument_parse(arena, path, text_string(&source), err);
        else
            error_set(err, "%s is not an instrument: it is not text", path);
    }
    text_free(&source);
    return instrument;
}

static const struct instrument *load_built_in(struct arena *arena, const struct built_in *file, struct error *err) {
    struct instrument *instrument = instrument_parse(arena, arena_printf(arena, "%s.d", file->id), file->source, err);
    if (instrument)
        instrument->origin = INSTRUMENT_BUILT_IN;
    return instrument;
}

static void fail_unknown(struct arena *arena, const char *name, struct error *err) {
    struct suggestions suggestions = {.wanted = name};
    instrument_vector library = instrument_library(arena, NULL);
    VECTOR_EACH (instrument, &library)
        suggestions_offer(&suggestions, (*instrument)->id);
    struct text hint = {0};
    suggestions_describe(&suggestions, &hint);
    error_set(err, "there is no instrument '%s'", name);
    error_remedy(err, "%s%s'dowse record --list' shows the library", text_string(&hint), hint.length ? " " : "");
    text_free(&hint);
}

const struct instrument *instrument_find(struct arena *arena, const char *name, struct error *err) {
    if (strchr(name, '/') || string_ends_with(name, ".d"))
        return load_file(arena, name, err);
    const char *folder = instrument_user_folder(arena);
    const char *path = folder ? arena_printf(arena, "%s/%s.d", folder, name) : NULL;
    if (path && access(path, F_OK) == 0)
        return load_file(arena, path, err);
    for (size_t i = 0; i < COUNT_OF(built_ins); i++)
        if (string_equals(built_ins[i].id, name))
            return load_built_in(arena, &built_ins[i], err);
    fail_unknown(arena, name, err);
    return NULL;
}

/* The first of an id hides the others. */
static void add(struct arena *arena, instrument_vector *library, const struct instrument *instrument,
                const struct notices *notices, const struct error *err) {
    if (!instrument) {
        if (notices)
            notice_error(notices, err);
        return;
    }
    VECTOR_EACH (known, library)
        if (string_equals((*known)->id, instrument->id))
            return;
    VECTOR_PUSH_IN(arena, library, instrument);
}

static int compare_instruments(const void *a, const void *b) {
    const struct instrument *first = *(const struct instrument *const *)a;
    const struct instrument *second = *(const struct instrument *const *)b;
    int order = strcmp(first->category, second->category);
    return order ? order : strcmp(first->id, second->id);
}

instrument_vector instrument_library(struct arena *arena, const struct notices *notices) {
    instrument_vector library = {0};
    struct error err;
    const char *folder = instrument_user_folder(arena);
    DIR *listing = folder ? opendir(folder) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && string_ends_with(entry->d_name, ".d"))
            add(arena, &library, load_file(arena, arena_printf(arena, "%s/%s", folder, entry->d_name), &err), notices,
                &err);
    if (listing)
        closedir(listing);
    for (size_t i = 0; i < COUNT_OF(built_ins); i++)
        add(arena, &library, load_built_in(arena, &built_ins[i], &err), notices, &err);
    VECTOR_SORT(&library, compare_instruments);
    return library;
}

const struct instrument *instrument_among(const instrument_vector *instruments, const char *id) {
    VECTOR_EACH (instrument, instruments)
        if (string_equals((*instrument)->id, id))
            return *instrument;
    return NULL;
}
