/* Arms the plockstat probes: each lock function's entry, the returns that end it, and the library's futex calls.
 * agent/lock.c pairs them by the stack pointer, so a return may lie in a helper that the function jumps to. */
#include "engine/inproc/plan.h"

#include <sys/syscall.h>

enum { DEEPEST_JUMP = 4 };

struct lock_plan {
    struct target_plan *plan;
    struct module_plan *module;
    struct module_file *file;
    struct map functions; /* an abi_lock_function for each image_function */
    struct map returning; /* the functions whose returns are armed */
};

static bool add_point(const struct lock_plan *locks, struct patch_point point, struct abi_site site,
                      enum abi_entry_point gate, struct error *err) {
    struct point_use use = {.kind = USE_HOOK, .hook = "some of plockstat's probes", .site = site};
    return plan_add_point(locks->plan, locks->module, point, use, plan_gate(gate), err);
}

static bool add_returns(struct lock_plan *locks, const struct image_function *function, int depth, struct error *err) {
    if (!function || depth > DEEPEST_JUMP || map_get(&locks->returning, &function, sizeof(void *)))
        return true;
    map_put(&locks->returning, &function, sizeof(void *), locks);
    size_t index = module_file_index(locks->file, function);
    code_exit_vector exits = {0};
    bool ok = code_exits(module_file_code(locks->file), index, &exits, err);
    VECTOR_EACH (exit, &exits) {
        if (exit->kind == CODE_EXIT_RETURN)
            ok = ok && add_point(locks, (struct patch_point){exit->address, index, .moment = PATCH_EXIT},
                                 (struct abi_site){.flags = ABI_SITE_NO_FRAME}, ABI_AGENT_LOCK_RETURN_GATE, err);
        else if (exit->kind == CODE_EXIT_JUMP || exit->kind == CODE_EXIT_FALL)
            ok = ok && add_returns(locks, image_function_at(locks->file->image, exit->target), depth + 1, err);
    }
    VECTOR_FREE(&exits);
    return ok;
}

static bool add_function(struct lock_plan *locks, const struct image_function *function,
                         const struct abi_lock_function *table, struct error *err) {
    bool needs_returns = false;
    for (int event = 0; event < ABI_LOCK_EVENT_COUNT; event++)
        needs_returns |= event != ABI_LOCK_RELEASE && table->firings[event].routine;
    struct abi_site site = {.flags = needs_returns ? ABI_SITE_REMEMBERS : 0};
    struct patch_point entry = {function->ranges[0].start, module_file_index(locks->file, function),
                                .moment = PATCH_ENTRY};
    return plan_table(locks->plan, table, sizeof(*table), &site.ranges, err) &&
           add_point(locks, entry, site, ABI_AGENT_LOCK_ENTRY_GATE, err) &&
           (!needs_returns || add_returns(locks, function, 0, err));
}

static bool add_waits(const struct lock_plan *locks, struct error *err) {
    code_syscall_vector syscalls = {0};
    bool ok = true;
    code_syscalls(module_file_code(locks->file), &syscalls);
    VECTOR_EACH (syscall, &syscalls)
        if (ok && syscall->number == SYS_futex)
            ok = add_point(locks, (struct patch_point){syscall->address, syscall->function, .moment = PATCH_BEFORE},
                           (struct abi_site){0}, ABI_AGENT_LOCK_WAIT_GATE, err);
    VECTOR_FREE(&syscalls);
    return ok;
}

bool plan_locks(struct target_plan *plan, struct module_plan *module, struct error *err) {
    struct lock_plan locks = {plan, module, .file = module->loaded->module.file};
    bool ok = true;
    bool needs_waits = false;
    VECTOR_EACH (enabled, &module->enabled) {
        const struct site *site = enabled->probe.sites;
        if (enabled->probe.site_count == 0 || site->kind != SITE_LOCK)
            continue;
        struct map_entry *entry = map_insert(&locks.functions, &site->function, sizeof(void *));
        struct abi_lock_function *table = entry->value =
            entry->value ?: ARENA_NEW(&plan->arena, struct abi_lock_function);
        table->operation = site->operation;
        needs_waits |= site->event == ABI_LOCK_BLOCK || site->event == ABI_LOCK_BLOCKED;
        ok = ok && plan_firing(plan, enabled, &table->firings[site->event], err);
    }
    MAP_EACH (entry, &locks.functions)
        ok = ok && add_function(&locks, *(const struct image_function *const *)entry->key, entry->value, err);
    ok = ok && (!needs_waits || add_waits(&locks, err));
    map_free(&locks.functions);
    map_free(&locks.returning);
    return ok;
}
