/* Starts a command with the run-time library in LD_PRELOAD. The library takes itself out again. */
#include "cprobe/run.h"
#include "process/launch.h"

#include <elf.h>
#include <unistd.h>

static const char variable_name[] = "LD_PRELOAD=";

/* The loader heeds the last. */
static char **find_preload(void) {
    char **last = NULL;
    for (char **variable = environ; *variable; variable++)
        last = string_starts_with(*variable, variable_name) ? variable : last;
    return last;
}

static const char *first_needed(struct arena *arena, struct image *program) {
    size_t size = 0, names_size = 0;
    const uint8_t *entries = image_section_bytes(program, ".dynamic", &size);
    const char *names = (const char *)image_section_bytes(program, ".dynstr", &names_size);
    for (size_t at = 0; entries && names && at + sizeof(Elf64_Dyn) <= size; at += sizeof(Elf64_Dyn)) {
        Elf64_Dyn entry;
        memcpy(&entry, entries + at, sizeof(entry));
        size_t name = entry.d_un.d_val;
        if (entry.d_tag == DT_NEEDED && name < names_size)
            return arena_strndup(arena, names + name, strnlen(names + name, names_size - name));
    }
    return "";
}

/* The library that would be loaded first without dowse, if it insists on that, as AddressSanitizer's does. */
static const char *find_jealous_library(struct probe_run *run) {
    char **preload = find_preload();
    const char *list = preload ? *preload + strlen(variable_name) : "";
    list += strspn(list, ": ");
    const char *first = arena_strndup(&run->arena, list, strcspn(list, ": "));
    struct error ignored;
    if (!*first && process_facts(&run->process, &run->facts, &ignored) &&
        load_scan_modules(run, &run->modules, &ignored))
        first = first_needed(&run->arena, run->modules.items[0].file->image);
    const char *name = path_basename(first);
    return string_starts_with(name, "libasan.so") || string_starts_with(name, "libclang_rt.asan") ? first : NULL;
}

static bool launch_with(struct probe_run *run, const char *libraries, struct hold *hold, struct error *err) {
    VECTOR(char *) variables = {0};
    char **preload = find_preload();
    char *own = arena_printf(&run->arena, "%s%s%s%s", variable_name, libraries, preload ? ":" : "",
                             preload ? *preload + strlen(variable_name) : "");
    for (char **variable = environ; *variable; variable++)
        VECTOR_PUSH_IN(&run->arena, &variables, variable == preload ? own : *variable);
    if (!preload)
        VECTOR_PUSH_IN(&run->arena, &variables, own);
    VECTOR_PUSH_IN(&run->arena, &variables, NULL);
    struct launch_request request = {.argv = run->request->command, .environment = variables.items};
    bool ok = launch(&request, run->notices, &run->process, hold, err);
    run->control->preload_length = (uint32_t)strlen(libraries);
    run->control->launched_pid = (uint32_t)run->process.pid;
    return ok;
}

bool preload_launch(struct probe_run *run, struct hold *hold, struct error *err) {
    if (!launch_with(run, run->runtime.path, hold, err))
        return false;
    const char *jealous = find_jealous_library(run);
    if (!jealous)
        return true;
    /* Only the kernel could tell which program the command means. That has yet to run an instruction. */
    launch_kill(&run->process);
    hold_release(hold);
    process_close(&run->process);
    return launch_with(run, arena_printf(&run->arena, "%s:%s", jealous, run->runtime.path), hold, err);
}
