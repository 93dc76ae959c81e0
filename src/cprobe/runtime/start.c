/* Loads the probe libraries, tells dowse what to patch, and starts and ends the program probes. */
#include "cprobe/runtime/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct runtime runtime;
__thread struct local local;

static volatile char control_path[] = CONTROL_PATH_MARK;
/* Program and format probes belong to no thread, and this stands in for one. */
static struct thread program = {.running = &program.spare_running};

__attribute__((format(printf, 1, 2))) static bool fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!runtime.has_failed)
        vsnprintf(runtime.control->failure, sizeof(runtime.control->failure), format, arguments);
    va_end(arguments);
    runtime.has_failed = true;
    return false;
}

void ap_Error(ap_SeverityT severity, const char *format, ...) {
    static const char *const words[] = {"note", "warning", "error", "fatal"};
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (severity >= ap_FatalSev && runtime.may_instrument) {
        fail("%s", message);
        return;
    }
    dprintf(STDERR_FILENO, "dowse: probe %s: %s\n", words[severity & 3], message);
    if (severity >= ap_FatalSev)
        runtime.is_running = false;
}

static void *map_file(const char *path) {
    int file = open(path, O_RDWR | O_CLOEXEC);
    struct stat facts;
    if (file < 0)
        return NULL;
    void *bytes = fstat(file, &facts) == 0
                      ? mmap(NULL, (size_t)facts.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                      : MAP_FAILED;
    close(file);
    if (bytes == MAP_FAILED)
        return NULL;
    madvise(bytes, (size_t)facts.st_size, MADV_DONTDUMP);
    return bytes;
}

/* With ppoll, which unlike a sleep leaves alone the kernel's note of a wait that attaching has interrupted. */
static bool ask(enum control_step question) {
    __atomic_store_n(&runtime.control->step, question, __ATOMIC_RELEASE);
    while (__atomic_load_n(&runtime.control->step, __ATOMIC_ACQUIRE) == question && !dowse_is_gone())
        ppoll(NULL, 0, &(struct timespec){.tv_nsec = 500000}, NULL);
    return runtime.control->step == question + 1;
}

static uint32_t publish_text(const char *text) {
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
static bool adopt(const struct ap_Library *library, int argc, char **argv) {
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
    char **argv = (char **)pool_take(&program, (argc + 1) * sizeof(*argv));
    char *word = control->text + control->libraries[index].words;
    for (uint32_t i = 0; argv && i < argc; i++, word += strlen(word) + 1)
        argv[i] = word;
    if (!argv)
        return false;
    void *handle = dlopen(control->text + control->libraries[index].path, RTLD_NOW);
    if (!handle)
        return fail("cannot load %s: %s", argv[0], dlerror());
    const struct ap_Library *library = dlsym(handle, "ap_Library");
    if (!library || !adopt(library, (int)argc, argv))
        return fail("%s was built by another version of dowse; run dowse cc again", argv[0]);
    for (struct ap_ProbeType **type = library->types; type < library->types_end && runtime.logs[0]; type++)
        runtime.logs[0]->libraries[index].has_format_probe |= (*type)->kind == ap_FormatProbe;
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

static void add_slot(struct ap_Object *object, ap_ProbeVectorIndexT slot) {
    struct control *control = runtime.control;
    for (uint32_t i = 0; i < object->slot_count; i++)
        if (object->slots[i] == (uint32_t)slot)
            return;
    object->slots[object->slot_count++] = (uint32_t)slot;
    control->sites[slot].wants_exits |= !object->type->is_momentary;
    for (uint32_t i = 0; i < object->type->line_count && control->line_count < TYPE_LIMIT; i++) {
        control->lines[control->line_count].slot = (uint32_t)slot;
        control->lines[control->line_count++].line = object->type->lines[i].line;
    }
}

/* A name stands for every function that has it in the first module that has any: overloads, versions and statics. */
static bool instrument_object(struct ap_Object *object) {
    ap_ModuleIdT module = ap_ModuleNameToId(object->module);
    if (object->module && !module)
        return fail("%s: the program has not loaded %s; a library that it loads later cannot be probed in C",
                    object->where, object->module);
    ap_SymbolIdT first = ap_SymbolNameToId(module, object->function, object->file, ap_FunctionSymbol);
    size_t count = 0;
    for (ap_SymbolIdT id = first; id; id = symbol_find(0, object->function, object->file, ap_FunctionSymbol, id))
        count++;
    object->slots = pool_take(&program, count * sizeof(*object->slots));
    for (ap_SymbolIdT id = first; id; id = symbol_find(0, object->function, object->file, ap_FunctionSymbol, id)) {
        ap_ProbeVectorIndexT slot = ap_InstrumentFunction(ap_SymbolToFunction(id));
        if (slot != ap_NoProbeVectorIndex && object->slots)
            add_slot(object, slot);
    }
    return object->slot_count > 0 || fail("%s: %s has no function %s%s%s; it may be inlined, stripped or misspelt",
                                          object->where, object->module ?: "the program", object->function,
                                          object->file && *object->file ? " from " : "", object->file ?: "");
}

static bool check_variables(const struct ap_Object *object, const struct control_site *site) {
    const struct ap_ProbeType *type = object->type;
    for (const struct ap_Variable *used = type->variables; used < type->variables + type->variable_count; used++) {
        if (site->kind == AT_ENTRY ? used->place > 0 : used->place != (int32_t)site->line)
            continue;
        const struct abi_location *location = values_location(site, used);
        const char *name = *used->name ? used->name : "return";
        if (location->kind == ABI_LOCATION_UNREADABLE)
            return fail(
                "%s: cannot find $%s in %s; check the name, and build the program with -g and less optimisation",
                object->where, name, object->function);
        if ((location->unused == LOCATION_IS_FLOAT) != used->is_float)
            return fail("%s: $%s of %s has another type than the probe was compiled for; give dowse cc -x PROGRAM",
                        object->where, name, object->function);
    }
    return true;
}

static bool check_object(struct ap_Object *object) {
    const struct control *control = runtime.control;
    for (const uint32_t *slot = object->slots; slot < object->slots + object->slot_count; slot++) {
        if (control->sites[*slot].is_refused)
            return fail("%s: %s cannot be probed", object->where, object->function);
        for (const struct control_site *site = control->sites; site < control->sites + control->site_count; site++)
            if (site->kind <= AT_LINE && site->slot == *slot && !check_variables(object, site))
                return false;
    }
    return true;
}

static bool each_object(bool (*visit)(struct ap_Object *object)) {
    EACH_TYPE(type)
    for (struct ap_Object *object = type->objects; object < type->objects + type->object_count; object++)
        if (object->function && !visit(object))
            return false;
    return true;
}

static void open_probes(enum ap_ProbeKind kind) {
    EACH_TYPE(type) {
        struct ap_ProbeInstance *instance =
            type->kind == kind && !runtime.has_failed ? instance_create(&program, type, NO_SLOT, NULL) : NULL;
        if (instance)
            activation_open(&program, instance, NO_SLOT, &program.own);
    }
}

static void close_probes(void) {
    while (program.own)
        activation_close(&program, &program.own, ap_ThreadExiting);
}

/* At the program's exit, or called by dowse as it detaches. */
static void finish(void) {
    static bool has_begun;
    if (!runtime.is_running || dowse_is_gone() || __atomic_exchange_n(&has_begun, true, __ATOMIC_ACQ_REL))
        return;
    threads_finish();
    close_probes();
    __atomic_store_n(&runtime.control->step, STEP_FINISHED, __ATOMIC_RELEASE);
}

static void silence_child(void) {
    if (runtime.is_running)
        __atomic_fetch_add(&runtime.control->children, 1, __ATOMIC_RELAXED);
    runtime.is_running = false;
    runtime.logs[0] = NULL;
    if (local.thread)
        local.thread->running = &local.thread->spare_running;
}

/* dowse put this library first in the last LD_PRELOAD, with a colon only if there was one before. */
static void restore_environment(void) {
    char **entry = NULL;
    for (char **at = environ; at && *at; at++)
        if (strncmp(*at, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0)
            entry = at;
    const char *rest = entry ? strchr(*entry, ':') : NULL;
    if (rest)
        memmove(*entry + strlen("LD_PRELOAD="), rest + 1, strlen(rest));
    for (; entry && !rest && *entry; entry++)
        entry[0] = entry[1];
}

static bool open_logs(void) {
    const struct control *control = runtime.control;
    for (uint32_t i = control->log_count; i-- > 0;)
        if (!(runtime.logs[i] = map_file(control->text + control->log_paths[i])))
            return fail("the program cannot map the log: %s", strerror(errno));
    runtime.chunk_room = control->log_count ? runtime.logs[0]->chunk_size - (uint32_t)sizeof(struct log_chunk) : 0;
    runtime.counts_cycles = control->log_count && runtime.logs[0]->counts_cycles;
    return true;
}

/* The first write to a page of a file costs microseconds, so take those faults before the program runs. */
static void warm_logs(void) {
    enum { POPULATE_WRITE = 23, MOST_WARMED = 64 << 20 };
    const struct control *control = runtime.control;
    size_t left = control->catalogue_count ? MOST_WARMED : 0;
    for (uint32_t i = 0; left && i < control->log_count; i++) {
        size_t size = LOG_HEADER_SIZE + (size_t)runtime.logs[0]->chunks_in_file * runtime.logs[0]->chunk_size;
        size = size < left ? size : left;
        madvise(runtime.logs[i], size, POPULATE_WRITE);
        left -= size;
    }
}

static bool prepare(void) {
    struct control *control = runtime.control;
    /* glibc would load the unwinder only once a thread exits, too late for its hooks. */
    dlopen("libgcc_s.so.1", RTLD_NOW);
    bool ok = open_logs();
    for (uint32_t i = 0; ok && i < control->library_count; i++)
        ok = load_library(i);
    if (!ok || !publish_types() || !ask(STEP_WANTS_SYMBOLS))
        return false;
    warm_logs();
    runtime.symbols = (const struct symbol_table *)control->symbols;
    runtime.slots = pool_take(&program, runtime.symbols->symbol_count * sizeof(*runtime.slots));
    runtime.may_instrument = true;
    if (each_object(instrument_object))
        open_probes(ap_ProgramProbe);
    runtime.may_instrument = false;
    return !runtime.has_failed && ask(STEP_WANTS_PATCHES) && each_object(check_object) &&
           (pthread_key_create(&runtime.key, thread_end) == 0 || fail("the program has used up its pthread keys"));
}

__attribute__((constructor)) static void start(void) {
    int saved_errno = errno;
    struct control *control = runtime.control = control_path[0] == '/' ? map_file((const char *)control_path) : NULL;
    if (!control)
        return;
    if (control->is_launched)
        restore_environment();
    floats_detect();
    local.is_barred = true;
    program.running = &control->running[0].type;
    control->gates[GATE_ENTRY] = (uintptr_t)gate_entry;
    control->gates[GATE_RETURN] = (uintptr_t)gate_return;
    control->gates[GATE_OTHER] = (uintptr_t)gate_other;
    control->finish = (uintptr_t)finish;
    if (prepare()) {
        pthread_atfork(NULL, NULL, silence_child);
        atexit(finish);
        __atomic_store_n(&control->step, STEP_RUNNING, __ATOMIC_RELEASE);
        __atomic_store_n(&runtime.is_running, true, __ATOMIC_RELEASE);
        local.is_barred = false;
        thread_begin();
    } else {
        __atomic_store_n(&control->step, STEP_FAILED, __ATOMIC_RELEASE);
        if (control->is_launched && !dowse_is_gone())
            _exit(EXIT_FAILURE);
    }
    errno = saved_errno;
}

static void use_symbols(const struct symbol_table *table) {
    runtime.symbols = table;
}

static void begin_formatting(void) {
    open_probes(ap_FormatProbe);
}

__attribute__((visibility("default")))
const struct formatter dowse_formatter = {use_symbols, adopt, begin_formatting, close_probes};
