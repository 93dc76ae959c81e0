/* Loads the probes' libraries, and describes what is in them to dowse. */
#include "cprobe/runtime/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>

uint32_t publish_text(const char *text) {
    struct control *control = runtime.control;
    size_t size = strlen(text) + 1;
    if (size > TEXT_LIMIT - control->text_size)
        return fail("the probes have more than 1 MiB of constant text");
    memcpy(control->text + control->text_size, text, size);
    control->text_size += (uint32_t)size;
    return control->text_size - (uint32_t)size;
}

static int compare_types(const void *a, const void *b) {
    return (int)((*(struct ap_ProbeType *const *)a)->number - (*(struct ap_ProbeType *const *)b)->number);
}

static int compare_logs(const void *a, const void *b) {
    return (int)((*(struct ap_LogSite *const *)a)->number - (*(struct ap_LogSite *const *)b)->number);
}

/* A compiler lists the probes and the logs in any order; their first numbers give that of the source. */
bool library_adopt(const struct ap_Library *library, int argc, char **argv) {
#define X(name) (void (*)(void)) name,
    static void (*const imports[])(void) = {CPROBE_IMPORTS(X)};
#undef X
    if (library->version != ap_InterfaceVersion || library->import_count != sizeof(imports) / sizeof(imports[0]))
        return false;
    memcpy((void *)library->imports, (const void *)imports, sizeof(imports));
    qsort((void *)library->types, (size_t)(library->types_end - library->types), sizeof(void *), compare_types);
    qsort((void *)library->logs, (size_t)(library->logs_end - library->logs), sizeof(void *), compare_logs);
    *library->argc = argc;
    *library->argv = argv;
    runtime.libraries[runtime.library_count++] = library;
    return true;
}

static bool publish_logs(const struct ap_Library *library, uint32_t index) {
    struct control *control = runtime.control;
    for (struct ap_LogSite **site = library->logs; site < library->logs_end; site++) {
        if (control->catalogue_count == LOG_SITE_LIMIT)
            return fail("the probes have more than %d log statements", LOG_SITE_LIMIT);
        (*site)->number = control->catalogue_count++;
        struct catalogue_entry *entry = &control->catalogue[(*site)->number];
        *entry =
            (struct catalogue_entry){index, (uint32_t)(site - library->logs), (*site)->count, !!(*site)->format, {{0}}};
        for (uint32_t i = 0; i < entry->count; i++) {
            const struct ap_LogValue *value = &(*site)->values[i];
            entry->values[i].kind = value->kind;
            entry->values[i].size = value->size;
            entry->values[i].constant = value->constant ? publish_text(value->constant) : 0;
        }
    }
    return true;
}

static bool load_library(uint32_t index) {
    struct control *control = runtime.control;
    uint32_t argc = control->libraries[index].word_count;
    char **argv = (char **)pool_take(runtime.program, (argc + 1) * sizeof(*argv));
    char *word = control->text + control->libraries[index].words;
    for (uint32_t i = 0; argv && i < argc; i++, word += strlen(word) + 1)
        argv[i] = word;
    if (!argv)
        return false;
    void *handle = dlopen(control->text + control->libraries[index].path, RTLD_NOW);
    if (!handle)
        return fail("cannot load %s: %s", argv[0], dlerror());
    const struct ap_Library *library = dlsym(handle, "ap_Library");
    control->storage.libraries[index + 1] = (uintptr_t)library;
    if (!library || !library_adopt(library, (int)argc, argv))
        return fail("%s was built by another version of dowse; run dowse cc again", argv[0]);
    for (struct ap_ProbeType **type = library->types; type < library->types_end; type++)
        control->libraries[index].has_format_probe |= (*type)->kind == ap_FormatProbe;
    return publish_logs(library, index);
}

static bool publish_variable(struct ap_Variable *variable) {
    struct control *control = runtime.control;
    for (variable->index = 0; variable->index < control->variable_count; variable->index++)
        if (strcmp(control->text + control->variables[variable->index], variable->name) == 0)
            return true;
    if (control->variable_count == VARIABLE_LIMIT)
        return fail("the probes use more than %d different $names", VARIABLE_LIMIT);
    control->variables[control->variable_count++] = publish_text(variable->name);
    return true;
}

static bool publish_types(void) {
    struct control *control = runtime.control;
    EACH_TYPE(type) {
        if (control->type_count == TYPE_LIMIT)
            return fail("there are more than %d probes", TYPE_LIMIT);
        control->types[control->type_count] = publish_text(type->where);
        type->number = ++control->type_count;
        type->is_momentary =
            type->data_size == sizeof(void *) && !type->on_exit && !type->line_count && !type->object_count;
        runtime.open_types_need_exits |= type->kind >= ap_AllProbe && !type->is_momentary;
        for (uint32_t i = 0; i < type->variable_count; i++)
            publish_variable(&type->variables[i]);
    }
    return !runtime.has_failed;
}

bool libraries_load(void) {
    for (uint32_t i = 0; i < runtime.control->library_count; i++)
        if (!load_library(i))
            return false;
    return publish_types();
}
