/* Finds what -u names, and makes it ready to load. */
#include "cprobe/library.h"

#include "base/file.h"
#include "base/map.h"
#include "process/launch.h"

#include <elf.h>
#include <stdio.h>
#include <sys/stat.h>

bool library_is_source(const char *path) {
    return strcasecmp(strrchr(path, '.') ?: "", ".apc") == 0;
}

static bool is_file(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISDIR(facts.st_mode);
}

/* Aprobe calls a library NAME.dll or NAME.ual. Unless there is such a file, that means NAME, however it is kept. */
static const char *find(struct arena *arena, const char *name) {
    if (embedded_probe(name) || is_file(name))
        return name;
    const char *dot = strrchr(name, '.');
    bool has_ending = dot && (string_equals(dot, ".dll") || string_equals(dot, ".ual") || string_equals(dot, ".so"));
    const char *stem = has_ending ? arena_strndup(arena, name, (size_t)(dot - name)) : name;
    const char *library = arena_printf(arena, "%s.so", stem), *source = arena_printf(arena, "%s.apc", stem);
    if (is_file(library))
        return library;
    if (embedded_probe(stem))
        return stem;
    return is_file(source) && !string_equals(library, name) ? source : name;
}

bool library_identify(struct probe_library *library, struct arena *arena, const struct cprobe_library *given,
                      struct error *err) {
    library->path = find(arena, given->name);
    const char *predefined = embedded_probe(library->path);
    struct text contents = {0};
    VECTOR(char *) words = {0};
    VECTOR_PUSH_IN(arena, &words, arena_strdup(arena, given->name));
    bool has_words = given->parameters && given->parameters[strspn(given->parameters, " \t\n")];
    char **word = has_words ? launch_split_words(arena, given->parameters, err) : NULL;
    if (has_words && !word)
        return error_set(err, "a quote in the parameters of %s is never closed", given->name);
    for (; word && *word; word++)
        VECTOR_PUSH_IN(arena, &words, *word);
    library->argc = (int)words.count;
    VECTOR_PUSH_IN(arena, &words, NULL);
    library->argv = words.items;
    if (predefined)
        text_append_string(&contents, predefined);
    bool ok = predefined || file_read(library->path, LARGEST_PROBE_FILE, &contents, err) ||
              error_remedy(err, "-u takes a library from dowse cc, an .apc file, or trace, profile or coverage");
    char *path = predefined ? NULL : realpath(library->path, NULL);
    library->origin = arena_strdup(arena, path ?: library->path);
    library->hash = hash_bytes(text_string(&contents), contents.length);
    free(path);
    text_free(&contents);
    return ok;
}

bool library_open(struct probe_library *library, struct image *program, struct error *err) {
    struct text contents = {0};
    const char *path = library->path, *predefined = embedded_probe(path);
    bool ok = predefined || library_is_source(path) ? compile_source(path, predefined, program, &contents, err)
                                                    : file_read(path, LARGEST_PROBE_FILE, &contents, err);
    if (ok && (!string_starts_with(text_string(&contents), ELFMAG) ||
               !memmem(contents.bytes, contents.length, "ap_Library", sizeof("ap_Library")))) {
        error_set(err, "%s is not a library of probes", path);
        ok = error_remedy(err, "build one with dowse cc, or give an .apc file");
    }
    char name[128];
    snprintf(name, sizeof(name), "dowse-%.100s", path_basename(library->origin));
    ok = ok && memory_file_open(&library->file, name, contents.bytes, contents.length, err);
    text_free(&contents);
    return ok;
}
