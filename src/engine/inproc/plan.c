/* Turns enabled probes into patch points, each with its site and its compiled handler. */
#include "engine/inproc/plan.h"

#include "engine/inproc/agent_image.h"

#include <ctype.h>

uint32_t plan_gate(enum abi_entry_point gate) {
    return agent_image()->entry_points[gate];
}

/* Those of Go and of OCaml 5 have no red zone, and no room for a signal either. */
static bool runs_on_small_stacks(struct module_file *file, size_t function) {
    if (function == PATCH_NO_FUNCTION)
        return false;
    const struct image_function *known = module_file_function(file, function);
    const char *name = known->names->symbol;
    return known->is_go || (string_starts_with(name, "caml") && isupper((unsigned char)name[strlen("caml")]) &&
                            image_symbol(file->image, "caml_call_realloc_stack"));
}

bool plan_add_point(struct target_plan *plan, struct module_plan *module, struct patch_point point,
                    struct point_use use, uint32_t handler, struct error *err) {
    if (!module_holds(&module->loaded->module, point.address + module->loaded->module.bias))
        return true; /* a copy has only a part of its file */
    struct map_entry *entry = map_insert(&module->handler_indexes, &handler, sizeof(handler));
    if (!entry->value) {
        VECTOR_PUSH(&module->handlers, plan->target->region + handler);
        entry->value = (void *)(uintptr_t)module->handlers.count;
    }
    point.handler = (uint32_t)(uintptr_t)entry->value - 1;
    bool is_cramped = runs_on_small_stacks(module->loaded->module.file, point.function);
    point.red_zone = is_cramped ? PATCH_HAS_NO_RED_ZONE : PATCH_USES_FREE_RED_ZONE;
    use.site.bias = module->loaded->module.bias;
    use.site.flags |= is_cramped ? ABI_SITE_UNMASKED : 0;
    if (!plan_add_site(plan, module->loaded, &use.site, &point.site, err))
        return false;
    VECTOR_PUSH(&module->points, point);
    VECTOR_PUSH(&module->uses, use);
    return true;
}

static bool compile(struct target_plan *plan, const struct enabled_probe *probe, const struct site *site,
                    enum firing_kind kind, uint32_t *offset, struct error *err) {
    struct firing firing = {.kind = kind,
                            .clauses = probe->clauses.items,
                            .clause_count = probe->clauses.count,
                            .arguments = site->arguments,
                            .argument_count = site->argument_count,
                            .tid_word = plan->target->tid_word,
                            .in_goroutine = site->function && site->function->is_go};
    return firing_compile(plan->inproc->compiler, &firing, offset, err);
}

static struct point_use use_of(const struct enabled_probe *probe, const struct site *site, uint64_t address) {
    const struct image_function *function = site->function;
    struct point_use use = {.kind = USE_PROBE, .probe = probe, .site.probe = probe->id};
    use.site.offset = function ? (int32_t)(address - function->ranges[0].start) : 0;
    use.site.flags = function && function->is_go ? ABI_SITE_GO : 0;
    use.site.flags |= site->folded_count ? ABI_SITE_SHARED : 0;
    return use;
}

/* Where other methods run the same code, the agent decides whether the probe fires. */
static bool add_own_point(struct target_plan *plan, struct module_plan *module, const struct site *site,
                          struct patch_point point, struct point_use use, struct error *err) {
    uint32_t handler = plan_gate(ABI_AGENT_SHARED_CODE_GATE);
    bool is_shared = use.site.flags & ABI_SITE_SHARED;
    if (is_shared && point.moment == PATCH_ENTRY)
        use.site.destination = point.address + module->loaded->module.bias;
    bool compiled = is_shared ? compile(plan, use.probe, site, FIRING_TAIL_RETURN, &use.site.routine, err)
                              : compile(plan, use.probe, site, FIRING_HANDLER, &handler, err);
    return compiled && plan_add_point(plan, module, point, use, handler, err);
}

static bool add_exits(struct target_plan *plan, struct module_plan *module, const struct enabled_probe *probe,
                      const struct site *site, struct patch_point point, struct error *err) {
    const struct exit_function *function = plan_exit_function(plan, module, site->function);
    point.moment = PATCH_EXIT;
    for (size_t i = 0; i < function->exits.count; i++) {
        point.address = function->exits.items[i].address;
        struct point_use use = use_of(probe, site, point.address);
        use.site.flags |= ABI_SITE_NO_FRAME;
        use.site.flags |= function->has_intruders ? ABI_SITE_SHARED : 0;
        bool added = function->exits.items[i].kind == CODE_EXIT_RETURN
                         ? add_own_point(plan, module, site, point, use, err)
                         : plan_describe_tail(plan, module, function, i, &use, err) &&
                               compile(plan, probe, site, FIRING_TAIL_RETURN, &use.site.routine, err) &&
                               plan_add_point(plan, module, point, use, plan_gate(ABI_AGENT_TAIL_JUMP_GATE), err);
        if (!added)
            return false;
    }
    return true;
}

static bool add_site(struct target_plan *plan, struct module_plan *module, const struct enabled_probe *probe,
                     const struct site *site, uint32_t group, struct error *err) {
    struct module_file *file = module->loaded->module.file;
    struct patch_point point = {.address = site->address,
                                .function =
                                    site->function ? module_file_index(file, site->function) : PATCH_NO_FUNCTION,
                                .moment = PATCH_BEFORE,
                                .group = group};
    if (site->kind == SITE_EXITS)
        return add_exits(plan, module, probe, site, point, err);
    if (site->kind == SITE_ENTRY && site->function) {
        point.address = site->function->ranges[0].start;
        point.moment = PATCH_ENTRY;
    }
    return add_own_point(plan, module, site, point, use_of(probe, site, point.address), err);
}

/* A probe is armed at all its sites or none, since a count from some would be wrong. */
static bool add_probes(struct target_plan *plan, struct module_plan *module, struct error *err) {
    uint32_t first_group = plan->last_group + 1;
    plan->last_group += (uint32_t)module->enabled.count;
    for (enum site_order order = SITE_EARLY; order <= SITE_LATE; order++) {
        VECTOR_EACH (probe, &module->enabled) {
            for (size_t i = 0; i < probe->probe.site_count && !probe->probe.refusal; i++) {
                const struct site *site = &probe->probe.sites[i];
                uint32_t group = first_group + (uint32_t)(probe - module->enabled.items);
                if (site->order == order && site->kind < SITE_EVENT && !add_site(plan, module, probe, site, group, err))
                    return false;
            }
        }
    }
    return true;
}

static void note_exit_functions(struct target_plan *plan, struct module_plan *module) {
    VECTOR_EACH (probe, &module->enabled) {
        for (size_t i = 0; i < probe->probe.site_count; i++) {
            for (size_t j = 0; j < probe->probe.sites[i].folded_count; j++)
                plan_exit_function(plan, module, probe->probe.sites[i].folded[j])->is_folded = true;
            if (probe->probe.sites[i].kind != SITE_EXITS)
                continue;
            struct exit_function *function = plan_exit_function(plan, module, probe->probe.sites[i].function);
            if (!function->has_probe)
                plan_find_intruders(plan, module, function);
            function->has_probe = true;
            if (function->has_tail && !function->function->is_go)
                probe_table_note_jump(&plan->inproc->probes, &probe->probe.name);
            if (function->refusal)
                probe->probe.refusal = function->refusal;
        }
    }
}

void plan_patches(struct target_plan *plan, struct module_plan *module) {
    if (module->points.count == 0)
        return;
    module->patches = patch_plan(&plan->arena, module_file_code(module->loaded->module.file), module->points.items,
                                 module->points.count, &module->avoid);
    plan_settle_landings(module);
}

void plan_finish_sites(struct target_plan *plan) {
    for (struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++) {
        for (size_t i = 0; i < module->points.count; i++) {
            const struct patch_point *point = &module->points.items[i];
            struct abi_site site = module->uses.items[i].site;
            const struct tail_jump *tail = module->uses.items[i].tail;
            site.pc = (point->moment == PATCH_EXIT ? point->address : point->fires_at) + site.bias;
            site.flags |= point->is_in_red_zone ? 0 : ABI_SITE_RED_ZONE;
            if (tail && plan_tail_lands(tail))
                site.flags |= ABI_SITE_LANDS;
            *store_site(&plan->inproc->store, point->site) = site;
        }
    }
}

static bool add_points(struct target_plan *plan, struct module_plan *module, struct error *err) {
    return add_probes(plan, module, err) && plan_add_carriers(plan, module, err) &&
           (plan->part || (plan_syscalls(plan, module, err) && plan_locks(plan, module, err) &&
                           plan_objc(plan, module, err) && plan_hooks(plan, module, err)));
}

bool plan_make(struct target_plan *plan, struct error *err) {
    struct target *target = plan->target;
    plan->modules = ARENA_ARRAY(&plan->arena, struct module_plan, target->modules.count);
    for (size_t i = 0; i < (plan->part ? 1 : target->modules.count); i++) {
        struct loaded *loaded = plan->part ? plan->part : &target->modules.items[i];
        if (loaded->is_armed)
            continue;
        struct module_plan *module = &plan->modules[plan->module_count++];
        module->loaded = loaded;
        if (!plan->is_loader_only)
            match_module(plan->inproc, target, &loaded->module, &plan->arena, &module->enabled);
        note_exit_functions(plan, module);
    }
    plan_follow_tails(plan);
    for (struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++) {
        if (inproc_is_interrupted(plan->inproc))
            return error_set(err, "interrupted");
        if (!add_points(plan, module, err))
            return false;
        plan_patches(plan, module);
    }
    plan_finish_sites(plan);
    return true;
}

static void report_refusal(struct inproc *inproc, uint32_t id, const char *reason) {
    notice_unarmed(&inproc->once, probe_table_name(&inproc->probes, id), reason);
}

void plan_report_refusals(const struct target_plan *plan) {
    struct inproc *inproc = plan->inproc;
    for (const struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++) {
        VECTOR_EACH (probe, &module->enabled)
            if (probe->probe.refusal)
                report_refusal(inproc, probe->id, probe->probe.refusal);
        for (size_t i = 0; i < module->points.count; i++) {
            const struct patch_point *point = &module->points.items[i];
            const struct point_use *use = &module->uses.items[i];
            if (point->refusal && use->kind == USE_PROBE)
                report_refusal(inproc, use->probe->id, point->refusal);
            else if (point->refusal && use->kind == USE_HOOK)
                notice(&inproc->once, "cannot watch %s+0x%zx, so may miss %s: %s", module_name(&module->loaded->module),
                       (size_t)point->address, use->hook, point->refusal);
        }
    }
}

void plan_free(struct target_plan *plan) {
    for (struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++) {
        MAP_EACH (entry, &module->exit_functions)
            VECTOR_FREE(&((struct exit_function *)entry->value)->exits);
        map_free(&module->exit_functions);
        map_free(&module->handler_indexes);
        VECTOR_FREE(&module->points);
        VECTOR_FREE(&module->uses);
        VECTOR_FREE(&module->handlers);
        VECTOR_FREE(&module->avoid);
        text_free(&module->log);
    }
    arena_free(&plan->arena);
}
