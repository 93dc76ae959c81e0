/* Follows the libraries that the program loads and unloads. The loader's hook makes its thread wait for the answer, so
 * a library is probed before its constructors run. */
#include "base/clock.h"
#include "cprobe/run.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct module *find_module(const module_vector *modules, const struct module *wanted) {
    VECTOR_EACH (module, modules)
        if (module_equals(module, wanted))
            return module;
    return NULL;
}

/* While dowse was away, it may have gone and come back without its patches. */
static bool is_still_there(const struct probe_run *run, const module_vector *found, size_t module) {
    return find_module(found, &run->modules.items[module]) &&
           !(run->control->loads_unanswered && calls_are_lost(&run->process, &run->module_states.items[module]));
}

/* One that comes back to the same place keeps its id. Returns whether any is new. */
static bool merge_modules(struct probe_run *run, const module_vector *found) {
    bool has_new = false;
    for (size_t i = 0; i < run->modules.count; i++) {
        if (run->module_states.items[i].state == CALLS_UNLOADED || is_still_there(run, found, i))
            continue;
        sites_forget(run, i);
        run->modules.items[i].extent = (struct address_range){0};
    }
    VECTOR_EACH (module, found) {
        struct module *known = find_module(&run->modules, module);
        if (known && known->extent.end)
            continue;
        has_new = true;
        if (known) {
            *known = *module;
            run->module_states.items[known - run->modules.items].state = CALLS_NEW;
        } else {
            VECTOR_PUSH(&run->modules, *module);
            VECTOR_PUSH_IN(&run->arena, &run->module_states, {.state = CALLS_NEW});
        }
    }
    return has_new;
}

void late_update(struct probe_run *run) {
    module_vector found = {0};
    struct error err;
    bool has_new = load_scan_modules(run, &found, &err) && merge_modules(run, &found);
    VECTOR_FREE(&found);
    if (!has_new || (symbol_table_publish(run, &err) && sites_arm(run, &err)) || !process_is_alive(&run->process))
        return;
    load_remedy_once_running(&err);
    unprobed_tell(run, "cannot probe a library that was loaded later: %s; %s", err.message,
                  *err.remedy ? err.remedy : "attach again once it is loaded");
}

void late_await(struct probe_run *run, int milliseconds) {
    struct control *control = run->control;
    uint32_t answered = control->loads_answered;
    syscall(SYS_futex, &control->loads_asked, FUTEX_WAIT, answered,
            &(struct timespec){.tv_nsec = milliseconds * (long)MILLISECOND});
    uint32_t asked = __atomic_load_n(&control->loads_asked, __ATOMIC_ACQUIRE);
    if (asked == answered)
        return;
    if (control->is_ending)
        unprobed_tell_of_overwritten(run);
    late_update(run);
    __atomic_store_n(&control->loads_answered, asked, __ATOMIC_RELEASE);
    syscall(SYS_futex, &control->loads_answered, FUTEX_WAKE, INT32_MAX);
}

void late_stop(struct probe_run *run) {
    __atomic_store_n(&run->control->ignores_loads, true, __ATOMIC_RELEASE);
}
