#include "lang/library.h"

#include "base/file.h"
#include "lang/check.h"
#include "lang/parser.h"
#include "lang/source.h"

#include <dirent.h>
#include <unistd.h>

enum { DEPENDENCY_LIMIT = 64 };

static const char builtin_name[] = "the built-in library";

static bool load_constant(struct unit *unit, const char *name) {
    for (const struct library_constant *constant = library_constants; constant->name; constant++) {
        if (constant->name[0] == name[0] && string_equals(constant->name, name)) {
            struct type *type = constant->value > INT32_MAX ? unit->types.int64 : unit->types.integer;
            struct span span = {builtin_name, constant->name, constant->name, 1, 0};
            unit_add_symbol(unit, constant->name, SYMBOL_INLINE, type)->value =
                node_constant(unit, type, constant->value, span);
            return true;
        }
    }
    return false;
}

static bool load_definition(struct unit *unit, const char *name) {
    for (const struct library_definition *definition = library_definitions; definition->name; definition++) {
        if (definition->name[0] == name[0] && string_equals(definition->name, name)) {
            if (map_get_string(&unit->loaded, name))
                return false; /* it is being read, and has come to its own name */
            map_put_string(&unit->loaded, name, unit);
            return parse_library(unit, builtin_name, definition->text);
        }
    }
    return false;
}

bool library_load(struct unit *unit, const char *name) {
    bool was_in_library = unit->in_library;
    unit->in_library = true;
    bool found = load_constant(unit, name) || load_definition(unit, name);
    unit->in_library = was_in_library;
    return found;
}

void library_suggest(struct suggestions *suggestions) {
    for (const struct library_constant *constant = library_constants; constant->name; constant++)
        suggestions_offer(suggestions, constant->name);
    for (const struct library_definition *definition = library_definitions; definition->name; definition++)
        if (string_starts_with(definition->text, "inline"))
            suggestions_offer(suggestions, definition->name);
}

static bool report(struct unit *unit, const struct error *err) {
    text_printf(unit->diagnostics.errors, "error: %s\n", err->message);
    unit->diagnostics.error_count++;
    return false;
}

/* A file hides those of the same name in later folders. */
static bool read_file(struct unit *unit, const char *folder, const char *name) {
    if (map_get_string(&unit->loaded, name))
        return true;
    map_put_string(&unit->loaded, name, unit);
    struct script script = {.name = arena_printf(unit->arena, "%s/%s", folder, name)};
    struct text contents = {0};
    struct error err = {0};
    const char *text = NULL;
    if (file_read(script.name, SCRIPT_SIZE_LIMIT, &contents, &err) || report(unit, &err)) {
        script.text = text_string(&contents);
        script.length = contents.length;
        text = source_clean(unit, &script);
    }
    text_free(&contents);
    unit->library_depth++;
    bool ok = text && parse_library(unit, script.name, text);
    unit->library_depth--;
    return ok;
}

static int is_library_file(const struct dirent *entry) {
    return entry->d_name[0] != '.' && string_ends_with(entry->d_name, ".d");
}

static bool read_folder(struct unit *unit, const char *folder) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_library_file, alphasort);
    bool ok = true;
    if (count < 0) {
        const char *warning = arena_printf(unit->arena, "warning: cannot read the library folder %s: %m\n", folder);
        diagnostics_pass_on(&unit->diagnostics, warning);
    }
    for (int i = 0; i < count; i++) {
        ok = ok && read_file(unit, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return ok;
}

bool library_read_folders(struct unit *unit) {
    VECTOR_EACH (folder, &unit->request->library_folders)
        if (!unit->request->options->nolibs && !read_folder(unit, *folder))
            return false;
    return true;
}

bool library_require(struct unit *unit, const char *name) {
    static const char *const built_in[] = {"errno.d",  "signal.d", "procfs.d", "io.d",     "regs.d",
                                           "unistd.d", "net.d",    "socket.d", "darwin.d", "sched.d"};
    VECTOR_EACH (folder, &unit->request->library_folders)
        if (access(arena_printf(unit->arena, "%s/%s", *folder, name), F_OK) == 0)
            return unit->library_depth < DEPENDENCY_LIMIT && read_file(unit, *folder, name);
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (string_equals(name, built_in[i]))
            return true;
    return false;
}
