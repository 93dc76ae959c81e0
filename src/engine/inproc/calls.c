/* Plans the points of engine/calls.h. Following tail jumps and writing the patches are as for D. */
#include "engine/calls.h"

#include "engine/inproc/plan.h"
#include "engine/inproc/region_place.h"
#include "engine/inproc/undo_log.h"

bool calls_make_way(const struct process *process, const struct notices *notices, struct error *err) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    bool ok = process_mappings(process, &arena, &mappings, err);
    pid_t tracer = ok ? undo_other_tracer(process, &mappings) : 0;
    bool has_leftovers = ok && undo_has_leftovers(process, &mappings);
    arena_free(&arena);
    if (!tracer)
        return ok && (!has_leftovers || undo_everything(process, notices, err));
    error_set(err, "another dowse, process %d, is tracing it", tracer);
    return error_remedy(err, "end that one first");
}

bool calls_remove(const struct process *process, const struct notices *notices, struct error *err) {
    return undo_everything(process, notices, err);
}

bool calls_are_lost(const struct process *process, const struct call_module *module) {
    return module->trampolines && undo_is_lost(process, module->trampolines);
}

void calls_find_overwritten(const struct process *process, const struct call_module *module, address_vector *places) {
    struct text log = {0};
    if (module->state == CALLS_ARMED && module->trampolines && undo_log_read(process, module->trampolines, &log))
        undo_log_find_lost(process, &log, places);
    text_free(&log);
}

void calls_forget(const struct process *process, struct call_module *module) {
    struct error ignored;
    if (module->trampolines)
        undo_mapping(process, module->trampolines, &ignored);
    module->state = CALLS_UNLOADED;
}

/* The modules that are being planned, by their place among the caller's; NULL for the others. */
static struct module_plan **add_modules(const struct calls *calls, struct target_plan *plan) {
    size_t count = calls->modules->count;
    struct module_plan **plans = ARENA_ARRAY(&plan->arena, struct module_plan *, count);
    struct target *target = plan->target;
    plan->modules = ARENA_ARRAY(&plan->arena, struct module_plan, count);
    target->modules.items = ARENA_ARRAY(&plan->arena, struct loaded, count);
    for (size_t i = 0; i < count; i++) {
        if (calls->states[i].state == CALLS_UNLOADED)
            continue;
        struct loaded *loaded = &target->modules.items[target->modules.count++];
        loaded->module = calls->modules->items[i];
        if (calls->states[i].state == CALLS_NEW) {
            plans[i] = &plan->modules[plan->module_count++];
            plans[i]->loaded = loaded;
        }
    }
    return plans;
}

static void add_point(struct module_plan *module, const struct image_function *function, struct patch_point point,
                      uint64_t handler) {
    while (point.handler < module->handlers.count && module->handlers.items[point.handler] != handler)
        point.handler++;
    if (point.handler == module->handlers.count)
        VECTOR_PUSH(&module->handlers, handler);
    point.function = module_file_index(module->loaded->module.file, function);
    VECTOR_PUSH(&module->points, point);
}

static const struct exit_function *exits_of(const struct module_plan *module, const struct image_function *function) {
    return map_get(&module->exit_functions, &function->ranges[0].start, sizeof(uint64_t));
}

/* A function's entry and exits are armed all or none, so that every call that is seen to begin is seen to end. */
static uint32_t group_of(struct module_plan *module, const struct image_function *function) {
    return (uint32_t)module_file_index(module->loaded->module.file, function) + 1;
}

typedef VECTOR(const struct tail_jump *) tail_vector;

static void add_exits(struct calls *calls, struct target_plan *plan, struct module_plan *module, size_t index,
                      tail_vector *tails) {
    MAP_EACH (entry, &module->exit_functions) {
        const struct exit_function *function = entry->value;
        for (size_t i = 0; i < function->exits.count; i++) {
            enum code_exit_kind kind = function->exits.items[i].kind;
            struct patch_point point = {function->exits.items[i].address, .moment = PATCH_EXIT,
                                        .group = group_of(module, function->function)};
            if (kind == CODE_EXIT_RETURN) {
                point.guard = calls->return_guard;
                add_point(module, function->function, point, calls->return_handler);
                continue;
            }
            point.site = calls->first_jump_site + (uint32_t)calls->jumps.count;
            add_point(module, function->function, point, calls->jump_handler);
            VECTOR_PUSH_IN(&plan->arena, tails, &function->tails[i]);
            VECTOR_PUSH_IN(
                calls->arena, &calls->jumps,
                {index, function->function, kind == CODE_EXIT_INDIRECT, false, function->tails[i].destination});
        }
    }
}

/* Returns where each of the caller's points is among its module's. */
static size_t *add_wanted(struct calls *calls, struct target_plan *plan, struct module_plan **plans) {
    size_t *places = ARENA_ARRAY(&plan->arena, size_t, calls->points.count);
    VECTOR_EACH (wanted, &calls->points) {
        struct module_plan *module = plans[wanted->module];
        const struct image_function *function = wanted->function;
        wanted->refusal = function->is_signal_stub ? "signal handlers return through it" : function->hazard;
        if (wanted->with_exits && !wanted->refusal) {
            struct exit_function *exits = plan_exit_function(plan, module, function);
            exits->has_probe = true;
            wanted->refusal = exits->refusal ? arena_strdup(calls->arena, exits->refusal) : NULL;
        }
        if (wanted->refusal)
            continue;
        struct patch_point point = {function->ranges[0].start,
                                    .moment = PATCH_ENTRY,
                                    .site = wanted->site,
                                    .guard = wanted->guard,
                                    .may_return = wanted->may_return,
                                    .group = wanted->with_exits ? group_of(module, function) : 0};
        if (wanted->instruction) {
            point.address = wanted->instruction - module->loaded->module.bias;
            point.moment = PATCH_BEFORE;
        }
        places[wanted - calls->points.items] = module->points.count;
        add_point(module, function, point, wanted->handler);
    }
    return places;
}

static void settle_landings(struct calls *calls, struct module_plan *module) {
    struct loaded *loaded = module->loaded;
    VECTOR_EACH (point, &module->points) {
        const struct image_function *function = module_file_function(loaded->module.file, point->function);
        if (point->moment != PATCH_EXIT || point->refusal || !exits_of(module, function))
            continue;
        VECTOR_PUSH(&loaded->landings, function->ranges[0].start);
        VECTOR_PUSH_IN(calls->arena, &calls->landings, function->ranges[0].start + loaded->module.bias);
    }
    addresses_sort(&loaded->landings);
}

/* An empty region, in which another dowse finds only the owner. */
static bool claim(const struct calls *calls, struct hold *hold, const mapping_vector *mappings, struct error *err) {
    uint64_t region = 0;
    if (undo_other_tracer(calls->process, mappings))
        return error_set(err, "another dowse has begun to trace it");
    struct injector *injector = inject_open(hold, mappings, err);
    if (!injector)
        return false;
    bool ok =
        region_place(calls->process, injector, mappings, ABI_SHARED_AT + ABI_PAGE, ABI_PAGE, &region, err) &&
        inject_map_shared(injector, calls->owner, region + ABI_SHARED_AT, &(struct file_window){0, ABI_PAGE}, 1, err);
    inject_close(injector);
    return ok;
}

static void unmap_unloaded(struct calls *calls, struct hold *hold, const mapping_vector *mappings) {
    struct error ignored;
    struct injector *injector = inject_open(hold, mappings, &ignored);
    if (!injector)
        return;
    for (struct call_module *module = calls->states; module < calls->states + calls->modules->count; module++) {
        if (module->state != CALLS_UNLOADED || !module->trampolines)
            continue;
        inject_unmap(injector, module->trampolines, module->trampolines_size, &ignored);
        module->trampolines = 0;
    }
    inject_close(injector);
}

static bool commit(struct calls *calls, struct target_plan *plan, struct error *err) {
    struct hold hold = {0};
    mapping_vector mappings = {0};
    bool ok = hold_all(&hold, calls->process, calls->notices, err) &&
              process_mappings(calls->process, &plan->arena, &mappings, err) &&
              (calls->owner < 0 || claim(calls, &hold, &mappings, err));
    if (ok && calls->owner < 0)
        unmap_unloaded(calls, &hold, &mappings);
    ok = ok && arm_calls(plan, &hold, &mappings, err);
    hold_release(&hold);
    return ok;
}

bool calls_arm(struct calls *calls, struct error *err) {
    struct target target = {.process = *calls->process};
    struct target_plan plan = {.target = &target};
    tail_vector tails = {0};
    struct module_plan **plans = add_modules(calls, &plan);
    const size_t *places = add_wanted(calls, &plan, plans);
    plan_follow_tails(&plan);
    for (size_t i = 0; i < calls->modules->count; i++) {
        struct module_plan *module = plans[i];
        if (module)
            add_exits(calls, &plan, module, i, &tails);
        if (module && module->points.count)
            module->patches = patch_plan(&plan.arena, module_file_code(module->loaded->module.file),
                                         module->points.items, module->points.count, NULL);
    }
    bool ok = (calls->points.count == 0 && calls->owner < 0) ||
              (calls->make_room(calls->self, err) && commit(calls, &plan, err));
    for (size_t i = 0; i < calls->points.count; i++) {
        struct call_point *wanted = &calls->points.items[i];
        const char *refusal = wanted->refusal ? NULL : plans[wanted->module]->points.items[places[i]].refusal;
        if (refusal)
            wanted->refusal = arena_strdup(calls->arena, refusal);
    }
    for (size_t i = 0; i < calls->modules->count; i++) {
        if (!plans[i])
            continue;
        const struct loaded *loaded = plans[i]->loaded;
        calls->states[i] = (struct call_module){CALLS_ARMED, loaded->trampolines, loaded->trampolines_size,
                                                plan_address(plans[i], plans[i]->code.frame_index),
                                                plan_address(plans[i], plans[i]->code.relay_index)};
        settle_landings(calls, plans[i]);
    }
    for (size_t i = 0; i < tails.count; i++)
        calls->jumps.items[i].lands = plan_tail_lands(tails.items[i]);
    VECTOR_EACH (loaded, &target.modules)
        VECTOR_FREE(&loaded->landings);
    plan_free(&plan);
    return ok;
}
