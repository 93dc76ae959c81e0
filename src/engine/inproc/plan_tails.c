/* Arms what a return probe needs to outlast a tail jump; agent/tail.c says how it then fires.
 * A landing is a function whose entry and exits all check for pending returns. A carrier is such a point. */
#include "engine/inproc/plan.h"

enum { DEEPEST_TAIL = 6 };

typedef VECTOR(struct function_place) place_vector;

static struct exit_function *find_exit_function(const struct module_plan *module,
                                                const struct image_function *function) {
    return map_get(&module->exit_functions, &function->ranges[0].start, sizeof(uint64_t));
}

struct exit_function *plan_exit_function(struct target_plan *plan, struct module_plan *module,
                                         const struct image_function *function) {
    struct map_entry *entry = map_insert(&module->exit_functions, &function->ranges[0].start, sizeof(uint64_t));
    if (entry->value)
        return entry->value;
    struct module_file *file = module->loaded->module.file;
    struct exit_function *result = entry->value = ARENA_NEW(&plan->arena, struct exit_function);
    struct error err;
    result->function = function;
    if (!code_exits(module_file_code(file), module_file_index(file, function), &result->exits, &err)) {
        result->refusal = arena_strdup(&plan->arena, err.message);
        result->exits.count = 0;
    }
    VECTOR_EACH (exit, &result->exits)
        result->has_tail |= exit->kind != CODE_EXIT_RETURN;
    if (result->has_tail)
        result->tails = ARENA_ARRAY(&plan->arena, struct tail_jump, result->exits.count);
    return result;
}

void plan_find_intruders(struct target_plan *plan, struct module_plan *module, struct exit_function *function) {
    struct module_file *file = module->loaded->module.file;
    address_vector jumps = {0};
    if (!function->function->is_go)
        code_jumps_in(module_file_code(file), module_file_index(file, function->function), &jumps);
    VECTOR_EACH (jump, &jumps) {
        const struct image_function *other = module_file_intruder(file, *jump);
        if (other)
            plan_exit_function(plan, module, other)->intrudes = function->has_intruders = true;
    }
    VECTOR_FREE(&jumps);
}

static struct function_place place_at(const struct target_plan *plan, uint64_t address) {
    VECTOR_EACH (loaded, &plan->target->modules) {
        const struct module *module = &loaded->module;
        if (address < module->extent.start || address >= module->extent.end || module->is_vdso)
            continue;
        struct function_place place = {NULL, loaded, image_function_at(module->file->image, address - module->bias)};
        for (struct module_plan *other = plan->modules; other < plan->modules + plan->module_count; other++)
            if (other->loaded == loaded)
                place.plan = other;
        return place;
    }
    return (struct function_place){0};
}

/* Lazy binding has yet to fill the slot, so find the function by name; unless two modules have it, and only the loader
 * knows which wins. */
static uint64_t find_definition(const struct target_plan *plan, const char *name) {
    uint64_t found = 0;
    VECTOR_EACH (loaded, &plan->target->modules) {
        uint64_t address =
            loaded->module.is_vdso || loaded->module.is_copy ? 0 : image_symbol(loaded->module.file->image, name);
        if (address && found && !loaded->module.is_loader)
            return 0;
        if (address && !found)
            found = address + loaded->module.bias;
    }
    return found;
}

static void add_landing(struct target_plan *plan, struct tail_jump *tail, uint64_t address) {
    VECTOR_PUSH_IN(&plan->arena, &tail->landings, place_at(plan, address));
}

static void resolve_slot(struct target_plan *plan, const struct module *module, uint64_t slot, struct tail_jump *tail) {
    process_read(&plan->target->process, slot + module->bias, &tail->destination, sizeof(tail->destination));
    tail->bound_destination = tail->destination;
    if (place_at(plan, tail->destination).function) {
        add_landing(plan, tail, tail->destination);
        return;
    }
    const char *name = image_lazy_symbol(module->file->image, slot);
    /* A static program fills the slots of its IFUNCs only once it runs. */
    uint64_t resolver = name ? 0 : image_ifunc_resolver(module->file->image, slot);
    uint64_t definition = name ? find_definition(plan, name) : resolver ? resolver + module->bias : 0;
    struct function_place place = place_at(plan, definition);
    if (!place.function)
        return;
    tail->destination = image_pointer(module->file->image, slot) + module->bias;
    tail->bound_destination = place.function->is_ifunc_resolver ? ABI_ANY_ENTRY : definition;
    if (!place.function->is_ifunc_resolver) {
        add_landing(plan, tail, definition);
        return;
    }
    struct module_file *file = place.loaded->module.file;
    address_vector choices = {0};
    code_ifunc_choices(module_file_code(file), module_file_index(file, place.function), &choices);
    VECTOR_EACH (choice, &choices)
        add_landing(plan, tail, *choice + place.loaded->module.bias);
    VECTOR_FREE(&choices);
    /* `time` and its kin may choose the vDSO's, which is not among the choices and cannot be armed. */
    if (name && (strstr(name, "time") || strstr(name, "getcpu")))
        add_landing(plan, tail, 0);
}

/* Before 2.34, glibc's malloc and realloc leave through a hook the first time, and that comes back to them. */
static void add_hook(struct target_plan *plan, struct function_place from, struct tail_jump *tail) {
    const struct module *module = &from.loaded->module;
    const char *name = from.function->names[0].shown;
    if (!string_equals(name, "malloc") && !string_equals(name, "realloc"))
        return;
    uint64_t hook = image_symbol(module->file->image, arena_printf(&plan->arena, "__%s_hook", name));
    uint64_t first = hook ? image_pointer(module->file->image, hook) : 0;
    if (first)
        add_landing(plan, tail, first + module->bias);
}

/* Go moves its stacks, so a stack pointer does not name a frame there. */
static bool can_land(const struct function_place *place) {
    return place->plan && place->function && !place->function->is_go && !place->function->hazard &&
           !place->function->is_signal_stub;
}

static void follow(struct target_plan *plan, struct function_place from, place_vector *queue) {
    const struct module *module = &from.loaded->module;
    struct exit_function *function = find_exit_function(from.plan, from.function);
    for (size_t i = 0; i < function->exits.count; i++) {
        const struct code_exit *exit = &function->exits.items[i];
        if (exit->kind == CODE_EXIT_RETURN || from.function->is_go)
            continue;
        struct tail_jump *tail = &function->tails[i];
        if (exit->kind == CODE_EXIT_SLOT) {
            resolve_slot(plan, module, exit->target, tail);
        } else if (exit->kind != CODE_EXIT_INDIRECT) {
            tail->destination = exit->target + module->bias;
            add_landing(plan, tail, tail->destination);
        }
        plan->target->has_computed_tails |= tail->landings.count == 0;
        if (exit->kind == CODE_EXIT_INDIRECT)
            add_hook(plan, from, tail);
        VECTOR_EACH (place, &tail->landings) {
            if (!can_land(place) || function->depth >= DEEPEST_TAIL)
                continue;
            struct exit_function *landing = plan_exit_function(plan, place->plan, place->function);
            if (!landing->is_landing && !landing->has_probe) {
                landing->depth = function->depth + 1;
                VECTOR_PUSH(queue, *place);
            }
            landing->is_landing = true;
        }
    }
}

void plan_follow_tails(struct target_plan *plan) {
    struct module_plan *end = plan->modules + plan->module_count;
    place_vector queue = {0};
    for (struct module_plan *module = plan->modules; module < end; module++)
        MAP_EACH (entry, &module->exit_functions)
            VECTOR_PUSH(&queue, {module, module->loaded, ((struct exit_function *)entry->value)->function});
    for (size_t next = 0; next < queue.count; next++)
        follow(plan, queue.items[next], &queue);
    VECTOR_FREE(&queue);
    /* A computed jump may go to any function; those with return probes of their own cost little more to arm. */
    for (struct module_plan *module = plan->modules; module < end && plan->target->has_computed_tails; module++) {
        MAP_EACH (entry, &module->exit_functions) {
            struct exit_function *function = entry->value;
            function->is_landing |= !function->function->is_go;
        }
    }
}

bool plan_describe_tail(struct target_plan *plan, struct module_plan *module, const struct exit_function *function,
                        size_t exit, struct point_use *use, struct error *err) {
    enum code_exit_kind kind = function->exits.items[exit].kind;
    use->tail = &function->tails[exit];
    use->site.destination = use->tail->destination;
    use->site.bound_destination = use->tail->bound_destination;
    use->site.flags |= kind == CODE_EXIT_SLOT || kind == CODE_EXIT_INDIRECT ? ABI_SITE_COMPUTED : 0;
    if (kind != CODE_EXIT_INDIRECT)
        return true;
    const struct image_function *known = function->function;
    struct abi_range *ranges = ARENA_ARRAY(&plan->arena, struct abi_range, known->range_count);
    for (uint32_t i = 0; i < known->range_count; i++)
        ranges[i] = (struct abi_range){known->ranges[i].start + module->loaded->module.bias,
                                       known->ranges[i].end + module->loaded->module.bias};
    use->site.range_count = known->range_count;
    return plan_add_table(plan, module->loaded, ranges, known->range_count * sizeof(*ranges), &use->site.ranges, err);
}

static bool is_intrusion(const struct module_plan *module, const struct code_exit *exit) {
    const struct image_function *host = image_function_at(module->loaded->module.file->image, exit->target);
    const struct exit_function *known = host ? find_exit_function(module, host) : NULL;
    return known && known->has_intruders && exit->target != host->ranges[0].start;
}

static bool add_folded_jumps(struct target_plan *plan, struct module_plan *module, const struct exit_function *function,
                             struct patch_point point, struct error *err) {
    for (size_t i = 0; i < function->exits.count; i++) {
        const struct code_exit *exit = &function->exits.items[i];
        if (exit->kind != CODE_EXIT_JUMP ||
            !(function->is_folded || (function->intrudes && is_intrusion(module, exit))))
            continue;
        point.address = exit->address;
        struct point_use use = {.kind = USE_CARRIER};
        if (!plan_describe_tail(plan, module, function, i, &use, err))
            return false;
        use.site.bound_destination = function->is_folded ? use.site.destination : 0; /* the entry that it will pass */
        if (!plan_add_point(plan, module, point, use, plan_gate(ABI_AGENT_FOLDED_JUMP_GATE), err))
            return false;
    }
    return true;
}

static bool add_carriers(struct target_plan *plan, struct module_plan *module, const struct exit_function *function,
                         struct error *err) {
    const struct module *loaded = &module->loaded->module;
    uint64_t entry = function->function->ranges[0].start;
    struct patch_point point = {entry, module_file_index(loaded->file, function->function), PATCH_ENTRY,
                                .group = ++plan->last_group};
    struct point_use use = {.kind = USE_CARRIER, .site.destination = entry + loaded->bias};
    /* A jump through a thunk is on its way to another entry. */
    bool is_thunk =
        function->exits.count == 1 && function->exits.items->is_retpoline && function->exits.items->target == entry;
    if (!is_thunk && !plan_add_point(plan, module, point, use, plan_gate(ABI_AGENT_TAIL_ENTRY_GATE), err))
        return false;
    point.moment = PATCH_EXIT;
    for (size_t i = 0; i < function->exits.count && function->is_landing; i++) {
        bool is_tail = function->exits.items[i].kind != CODE_EXIT_RETURN;
        point.address = function->exits.items[i].address;
        use = (struct point_use){.kind = USE_CARRIER};
        if (is_tail && !plan_describe_tail(plan, module, function, i, &use, err))
            return false;
        enum abi_entry_point gate = is_tail ? ABI_AGENT_TAIL_PASS_GATE : ABI_AGENT_TAIL_RETURN_GATE;
        if (!plan_add_point(plan, module, point, use, plan_gate(gate), err))
            return false;
    }
    return add_folded_jumps(plan, module, function, point, err);
}

bool plan_add_carriers(struct target_plan *plan, struct module_plan *module, struct error *err) {
    MAP_EACH (entry, &module->exit_functions) {
        const struct exit_function *function = entry->value;
        bool is_source = (function->has_probe || function->is_folded || function->intrudes) && function->has_tail &&
                         !function->function->is_go;
        if (!function->refusal && (function->is_landing || is_source) && !add_carriers(plan, module, function, err))
            return false;
    }
    return true;
}

void plan_settle_landings(struct module_plan *module) {
    struct loaded *loaded = module->loaded;
    loaded->landings.count = 0;
    for (size_t i = 0; i < module->points.count; i++) {
        const struct patch_point *point = &module->points.items[i];
        if (module->uses.items[i].kind != USE_CARRIER || point->moment != PATCH_ENTRY || point->refusal)
            continue;
        if (find_exit_function(module, module_file_function(loaded->module.file, point->function))->is_landing)
            VECTOR_PUSH(&loaded->landings, point->address);
    }
    addresses_sort(&loaded->landings);
}

bool plan_tail_lands(const struct tail_jump *tail) {
    VECTOR_EACH (place, &tail->landings)
        if (!place->function || !addresses_contain(&place->loaded->landings, place->function->ranges[0].start))
            return false;
    return tail->landings.count > 0;
}
