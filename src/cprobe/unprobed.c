/* Counts what the probes do not see, and gives the cure. */
#include "cprobe/run.h"
#include "image/debug_info.h"

#include <inttypes.h>
#include <stdio.h>

enum { NAMED = 3, LARGEST_DWARF_READ = 8 << 20 };

void unprobed_tell(struct probe_run *run, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (!map_get_string(&run->told, message))
        notice(run->notices, "%s", message);
    map_put_string(&run->told, message, run);
}

/* Copies of instrumented functions, of one kind. */
struct tally {
    size_t count;
    struct map names;
    struct text list;
};

static void tally_add(struct tally *tally, const char *name) {
    tally->count++;
    if (map_get_string(&tally->names, name))
        return;
    map_put_string(&tally->names, name, tally);
    if (tally->names.entries.count <= NAMED)
        text_printf(&tally->list, "%s%s", tally->list.length ? ", " : "", name);
}

static void tally_tell(struct probe_run *run, struct tally *tally, const char *kind, const char *cure) {
    if (tally->names.entries.count > NAMED)
        text_printf(&tally->list, " and %zu more", tally->names.entries.count - NAMED);
    if (tally->count)
        unprobed_tell(run, "probes do not run in %zu %s%s (%s); %s", tally->count, kind, tally->count == 1 ? "" : "s",
                      text_string(&tally->list), cure);
    map_free(&tally->names);
    text_free(&tally->list);
}

/* `f.isra.0` and `f.constprop.0` are called in place of `f`. */
static void count_clones(struct image *image, const struct map *probed, struct tally *clones) {
    VECTOR_EACH (function, image_functions(image)) {
        const char *symbol = function->names[0].symbol;
        if ((strstr(symbol, ".isra") || strstr(symbol, ".constprop")) && !strstr(symbol, ".part") &&
            !map_get(probed, symbol, strlen(symbol)) && map_get(probed, symbol, strcspn(symbol, ".")))
            tally_add(clones, function->names[0].stem);
    }
}

static void count_inlined(struct probe_run *run, struct image *image, const struct map *probed, struct tally *inlined) {
    struct debug_survey survey = debug_info_survey(image);
    scope_vector calls = {0};
    if (survey.size == 0 || survey.is_installed)
        return;
    if (survey.size <= LARGEST_DWARF_READ)
        debug_inlined_calls(image, 0, &calls);
    else
        unprobed_tell(run, "%s has too much DWARF to count its inlined calls, in which probes do not run",
                      image_facts(image)->name);
    VECTOR_EACH (call, &calls)
        if ((*call)->range_count && map_get(probed, (*call)->symbol, strlen((*call)->symbol)))
            tally_add(inlined, (*call)->name);
    VECTOR_FREE(&calls);
}

void unprobed_tell_of_copies(struct probe_run *run, const placed_slot_vector *placed) {
    struct tally clones = {0}, inlined = {0};
    for (size_t module = 0; module < run->modules.count; module++) {
        struct map probed = {0};
        VECTOR_EACH (slot, placed)
            for (uint32_t i = 0; slot->function && slot->module == module && i < slot->function->name_count; i++)
                map_put(&probed, slot->function->names[i].symbol, strlen(slot->function->names[i].symbol), run);
        if (probed.entries.count) {
            count_clones(run->modules.items[module].file->image, &probed, &clones);
            count_inlined(run, run->modules.items[module].file->image, &probed, &inlined);
        }
        map_free(&probed);
    }
    tally_tell(run, &inlined, "inlined call", "build with -fno-inline, or use a D script, which sees them");
    tally_tell(run, &clones, "specialised clone", "probe those names too");
}

void unprobed_drop_copies(struct probe_run *run, module_vector *modules) {
    size_t kept = 0;
    VECTOR_EACH (module, modules) {
        if (module->is_copy)
            unprobed_tell(run,
                          "the program has mapped some code of %s a second time, where probes in C do not fire; a D "
                          "script sees those calls",
                          module_name(module));
        else
            modules->items[kept++] = *module;
    }
    modules->count = kept;
}

void unprobed_tell_of_overwritten(struct probe_run *run) {
    address_vector places = {0};
    for (size_t i = 0; i < run->module_states.count; i++) {
        const struct module *module = &run->modules.items[i];
        places.count = 0;
        calls_find_overwritten(&run->process, &run->module_states.items[i], &places);
        const struct image_function *first =
            places.count ? image_function_at(module->file->image, places.items[0] - module->bias) : NULL;
        if (places.count)
            unprobed_tell(run,
                          "the result is partial: the program or a debugger wrote over probes in %s, such as that of "
                          "%s; turn off its hot patching or hooking, or probe the callers",
                          module_name(module), first ? first->names[0].shown : "a jump between functions");
    }
    VECTOR_FREE(&places);
}

void unprobed_tell_at_end(struct probe_run *run) {
    const struct control *control = run->control;
    uint32_t children = control->children + control->forks;
    VECTOR_EACH (slot, &run->slots)
        if (slot->module && !slot->has_met_module)
            unprobed_tell(run, "the program never loaded %s, so %s was not probed; check the library's name",
                          slot->module, slot->query.name);
    if (control->loads_unanswered)
        notice(run->notices,
               "%u times the loader gave up waiting for dowse, which was stopped or blocked, so new libraries had no "
               "probes until it was back",
               control->loads_unanswered);
    if (children)
        notice(run->notices,
               "probes did not run in %u child process%s; keep the work in one process, as a server's "
               "foreground mode does, or use a D script with -x follow",
               children, children == 1 ? "" : "es");
    if (control->filtered_execs)
        notice(run->notices,
               "under its seccomp filter the program or its children tried exec %u times, and probes do not run in the "
               "new programs; run those themselves",
               control->filtered_execs);
    if (control->early_exits)
        notice(run->notices,
               "%u calls left by a jump that could not be followed, so on_exit ran early, with $return 0; "
               "instrument the functions that they jump to",
               control->early_exits);
    if (control->lost_calls)
        notice(run->notices,
               "%u calls on the stacks of coroutines or signal handlers were not seen to return, so on_exit ran late, "
               "with "
               "$return 0; if coroutines move between threads, use a D script",
               control->lost_calls);
    if (control->cut_firings)
        notice(run->notices,
               "%u firings were left half-way, as by a signal handler's longjmp, so an action of each may not have run "
               "to its end; a call whose on_entry was cut got no on_exit",
               control->cut_firings);
    if (control->early_thread_ends)
        notice(run->notices,
               "the probes of %u threads ended before the last round of their pthread keys' destructors; a D script "
               "sees those calls too",
               control->early_thread_ends);
    if (control->faults)
        notice(run->notices, "%" PRIu64 " uses of a $ name had no value or no effect; only the first was shown",
               control->faults);
    if (control->errors)
        notice(run->notices,
               "probes did not run in %u threads, for lack of memory; check the program's ulimits -v, -d and -l",
               control->errors);
}
