/* Turns the functions and lines that the run-time library asks for into patches, and describes each site to it. */
#include "cprobe/run.h"
#include "cprobe/variables.h"
#include "engine/lookup.h"

enum { REFUSALS_NAMED = 10 };

static const struct hook {
    const char *function, *module, *what;
    enum control_site_kind kind;
    const char *helper; /* a symbol that the hook needs, as its site's `destination` */
} hooks[] = {
    {"__ctype_init", "libc.so", "a thread's start", AT_THREAD_START, NULL},
    {"siglongjmp", "libc.so", "a longjmp", AT_LONGJMP, NULL},
    {"__longjmp_chk", "libc.so", "a longjmp", AT_LONGJMP, NULL},
    {"swapcontext", "libc.so", "a switch to a coroutine", AT_SWITCH, NULL},
    {"_Unwind_SetIP", "", "an exception", AT_LANDING_PAD, "_Unwind_GetCFA"},
    {"_Unwind_ForcedUnwind", "libgcc_s.so", "a thread's exit", AT_FORCED_UNWIND, NULL},
    {"_Unwind_Find_FDE", "", "an exception that passes through a probe", AT_FIND_FRAME, NULL},
    {"_dl_find_object", "", "an exception that passes through a probe", AT_FIND_OBJECT, NULL},
    {"_dl_debug_state", "ld-linux", "libraries that are loaded later", AT_LOADER, "_r_debug"},
    {"execve", "libc.so", "a child or an exec", AT_EXEC, NULL},
    {"mlockall", "libc.so", "a limit on memory", AT_LOCK_ALL, NULL},
    {"setrlimit", "libc.so", "a limit on memory", AT_SETRLIMIT, NULL},
    {"prlimit", "libc.so", "a limit on memory", AT_PRLIMIT, NULL},
    {"setns", "libc.so", "a change of clocks", AT_NAMESPACE, NULL},
    {"prctl", "libc.so", "a seccomp filter", AT_PRCTL, NULL},
    {"syscall", "libc.so", "a seccomp filter", AT_SYSCALL, NULL},
};

struct line_site {
    uint64_t key; /* the entry's place among this arming's sites, then the line */
    uint64_t address;
};

/* Its sites and locations follow those that the run has already. The first sites are those of `placed`. */
struct arming {
    struct probe_run *run;
    struct arena arena;
    struct calls calls; /* its points have the numbers of their sites */
    placed_slot_vector placed;
    VECTOR(struct control_site) sites;
    VECTOR(struct abi_location) locations;
    struct map entries; /* by module and function: the first of its sites, plus one */
    VECTOR(struct line_site) lines;
    size_t module; /* whose lines are being looked up */
};

struct entry_key {
    size_t module;
    const struct image_function *function;
};

static struct control_site *site_numbered(const struct arming *arming, size_t number) {
    return &arming->sites.items[number - arming->run->site_count];
}

static uint32_t add_locations(struct arming *arming, const struct call_point *point) {
    const struct module *module = &arming->run->modules.items[point->module];
    uint64_t address = point->instruction ? point->instruction - module->bias : point->function->ranges[0].start;
    uint32_t first = (uint32_t)(arming->run->location_count + arming->locations.count);
    VECTOR_EACH (name, &arming->run->variables) {
        struct debug_value value = variable_find(module->file->image, point->function, address, *name);
        if (value.type)
            value.location.unused = value.type->kind == FOREIGN_FLOAT ? LOCATION_IS_FLOAT : 0;
        if (value.location.base == ABI_MODULE_BASE) {
            value.location.base = ABI_NO_REGISTER;
            value.location.value += (int64_t)module->bias;
        }
        if (!value.location.size)
            value.location.size = sizeof(uint64_t);
        VECTOR_PUSH_IN(&arming->arena, &arming->locations, value.location);
    }
    return first;
}

static enum gate gate_for(enum control_site_kind kind) {
    switch (kind) {
    case AT_ENTRY:
        return GATE_ENTRY;
    case AT_FIND_FRAME:
        return GATE_FIND_FRAME;
    case AT_FIND_OBJECT:
        return GATE_FIND_OBJECT;
    default:
        return GATE_OTHER;
    }
}

static void add_site(struct arming *arming, struct control_site site, struct call_point point) {
    point.site = (uint32_t)(arming->run->site_count + arming->sites.count);
    point.may_return = site.kind >= AT_FIND_FRAME;
    point.handler = arming->run->control->gates[gate_for(site.kind)];
    if (site.kind <= AT_LINE)
        site.locations = add_locations(arming, &point);
    VECTOR_PUSH_IN(&arming->arena, &arming->sites, site);
    VECTOR_PUSH_IN(&arming->arena, &arming->calls.points, point);
}

/* Several slots may name one function of a later library. It gets one point, which must not be skipped. */
static void add_sibling(struct arming *arming, struct call_point *point, struct control_site site, bool wants_exits) {
    struct control_site *last = site_numbered(arming, point->site);
    while (last->sibling)
        last = site_numbered(arming, last->sibling);
    last->sibling = (uint32_t)(arming->run->site_count + arming->sites.count);
    site.locations = last->locations;
    point->guard.word = GUARD_ALWAYS;
    point->with_exits |= wants_exits;
    VECTOR_PUSH_IN(&arming->arena, &arming->sites, site);
}

static void add_entry(struct arming *arming, const struct placed_slot *placed) {
    const struct probe_run *run = arming->run;
    const struct slot *slot = &run->slots.items[placed->slot];
    struct control_site site = {.slot = placed->slot};
    if (!placed->function) {
        VECTOR_PUSH_IN(&arming->arena, &arming->sites, site);
        return;
    }
    const struct image_function *first = image_functions(run->modules.items[placed->module].file->image)->items;
    site.function = (placed->module + 1) << 32 | (size_t)(placed->function - first);
    struct map_entry *known =
        map_insert(&arming->entries, &(struct entry_key){placed->module, placed->function}, sizeof(struct entry_key));
    if (known->value) {
        add_sibling(arming, &arming->calls.points.items[(uintptr_t)known->value - 1], site, slot->wants_exits);
        return;
    }
    /* The gate's quickest path takes a site's number for its slot. */
    uint32_t word = run->is_patched && slot->function ? GUARD_ALWAYS : GUARD_SLOTS + placed->slot;
    add_site(arming, site,
             (struct call_point){placed->module, placed->function, .guard = {run->control->guard_table, word},
                                 .with_exits = slot->wants_exits});
    known->value = (void *)arming->calls.points.count;
}

/* A line of a function that was inlined here is not this function's. */
static void found_line(void *self, const struct provider_probe *probe) {
    struct arming *arming = self;
    const struct module *module = &arming->run->modules.items[arming->module];
    uint64_t line = strtoul(strrchr(probe->name.name, '@') + 1, NULL, 10);
    for (const struct site *site = probe->sites; site && site < probe->sites + probe->site_count; site++) {
        uintptr_t point = (uintptr_t)map_get(&arming->entries, &(struct entry_key){arming->module, site->function},
                                             sizeof(struct entry_key));
        const struct debug_scope *scope = point ? debug_scope_at(module->file->image, site->address) : NULL;
        if (!point ||
            (scope && scope->caller && !string_equals(debug_scope_outermost(scope)->name, probe->name.function)))
            continue;
        for (const struct control_site *entry = site_numbered(arming, arming->calls.points.items[point - 1].site);
             entry; entry = entry->sibling ? site_numbered(arming, entry->sibling) : NULL) {
            const struct slot *slot = &arming->run->slots.items[entry->slot];
            if (slot->wants_lines || addresses_contain(&slot->lines, line))
                VECTOR_PUSH_IN(&arming->arena, &arming->lines,
                               {(uint64_t)(entry - arming->sites.items) << 32 | line, site->address + module->bias});
        }
    }
}

static void find_lines(struct arming *arming) {
    struct probe_run *run = arming->run;
    bool *is_wanted = ARENA_ARRAY(&arming->arena, bool, run->modules.count);
    VECTOR_EACH (placed, &arming->placed)
        if (placed->function)
            is_wanted[placed->module] |=
                run->slots.items[placed->slot].wants_lines || run->slots.items[placed->slot].lines.count;
    for (arming->module = 0; arming->module < run->modules.count; arming->module++) {
        const struct module *module = &run->modules.items[arming->module];
        struct probe_name description = {{{"pid", module_name(module), "", "*@*"}}};
        struct lookup lookup = {.description = &description,
                                .notices = run->notices,
                                .arena = &arming->arena,
                                .found = found_line,
                                .self = arming};
        if (is_wanted[arming->module])
            lookup_probes(&lookup, module);
    }
    VECTOR_SORT_BY_ADDRESS(&arming->lines);
}

/* Once the program is running, a missing line is no reason to leave the rest unprobed. */
static bool check_lines(struct arming *arming, size_t index, struct error *err) {
    const struct placed_slot *placed = &arming->placed.items[index];
    VECTOR_EACH (line, &arming->run->slots.items[placed->slot].lines) {
        size_t at = VECTOR_LOWER_BOUND(&arming->lines, index << 32 | *line);
        if (!placed->function || (at < arming->lines.count && arming->lines.items[at].key == (index << 32 | *line)))
            continue;
        error_set(err, "on_line(%u): %s has no code at that line", (uint32_t)*line, placed->function->names[0].shown);
        error_remedy(err, "check the number, and build the program with -g");
        if (!arming->run->is_patched)
            return false;
        unprobed_tell(arming->run, "%s; %s", err->message, err->remedy);
    }
    return true;
}

static bool add_lines(struct arming *arming, struct error *err) {
    find_lines(arming);
    for (size_t i = 0; i < arming->placed.count; i++)
        if (!check_lines(arming, i, err))
            return false;
    VECTOR_EACH (line, &arming->lines) {
        const struct placed_slot *entry = &arming->placed.items[line->key >> 32];
        const struct module *module = &arming->run->modules.items[entry->module];
        struct abi_unwind_rule rule = image_unwind_rule_at(module->file->image, line->address - module->bias);
        struct control_site site = {arming->sites.items[line->key >> 32].function, AT_LINE, .slot = entry->slot,
                                    .line = (uint32_t)line->key};
        if (rule.kind == ABI_UNWIND_REGISTER && rule.cfa_register < ABI_RIP) {
            site.frame_register = rule.cfa_register;
            site.frame_offset = rule.cfa_offset;
        }
        add_site(arming, site, (struct call_point){entry->module, entry->function, .instruction = line->address});
    }
    return true;
}

static void add_hooks(struct arming *arming, size_t index) {
    const struct module *module = &arming->run->modules.items[index];
    struct image *image = module->file->image;
    for (const struct hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        uint64_t address =
            string_starts_with(module_name(module), hook->module) ? image_symbol(image, hook->function) : 0;
        const struct image_function *function = address ? image_function_at(image, address) : NULL;
        uint64_t helper = function && hook->helper ? image_symbol(image, hook->helper) : 0;
        if (function)
            add_site(arming,
                     (struct control_site){.kind = hook->kind,
                                           .line = (uint32_t)(hook - hooks),
                                           .destination = helper ? helper + module->bias : 0},
                     (struct call_point){.module = index, .function = function});
    }
}

static void add_jumps(struct arming *arming) {
    VECTOR_EACH (jump, &arming->calls.jumps) {
        struct control_site site = {.kind = jump->is_computed ? AT_COMPUTED_JUMP : AT_JUMP,
                                    .lands = jump->lands,
                                    .destination = jump->destination};
        uint64_t bias = arming->run->modules.items[jump->module].bias;
        for (uint32_t i = 0; i < MIN(jump->function->range_count, COUNT_OF(site.ranges)); i++) {
            site.ranges[i][0] = jump->function->ranges[i].start + bias;
            site.ranges[i][1] = jump->function->ranges[i].end + bias;
        }
        VECTOR_PUSH_IN(&arming->arena, &arming->sites, site);
    }
}

static void report_refusals(struct arming *arming) {
    size_t count = 0;
    VECTOR_EACH (point, &arming->calls.points) {
        struct control_site *site = site_numbered(arming, point->site);
        const char *name = point->function->names[0].shown;
        site->is_refused = point->refusal != NULL;
        if (site->is_refused && site->kind > AT_LINE)
            unprobed_tell(arming->run, "cannot watch %s, so may miss %s: %s", name, hooks[site->line].what,
                          point->refusal);
        else if (site->is_refused && ++count <= REFUSALS_NAMED)
            unprobed_tell(arming->run, "cannot probe %s%s: %s",
                          site->kind == AT_LINE ? arena_printf(&arming->arena, "line %u of ", site->line) : "", name,
                          point->refusal);
    }
    if (count > REFUSALS_NAMED)
        unprobed_tell(arming->run, "cannot probe %zu more places", count - REFUSALS_NAMED);
}

/* Half of the set stays free, so that a search ends soon. */
static bool has_room(const struct arming *arming) {
    const struct probe_run *run = arming->run;
    return run->site_count + arming->sites.count < SITE_LIMIT &&
           run->landings.count + arming->calls.landings.count < LANDING_LIMIT / 2 &&
           run->location_count + arming->locations.count <= LOCATION_LIMIT;
}

/* Puts `value` in the first place along the address's search that holds at most `most`, or the address itself. */
static void set_landing(struct probe_run *run, uint64_t address, uint64_t most, uint64_t value) {
    for (uint32_t tries = 0; tries < run->landing_size; tries++) {
        uint64_t *place = &run->control->landings[landing_place(run->landing_size, address, tries)];
        if (*place <= most || *place == address) {
            run->landings_used += *place == LANDING_FREE;
            __atomic_store_n(place, value, __ATOMIC_RELAXED);
            return;
        }
    }
}

static bool make_room(void *self, struct error *err) {
    enum { FIRST_LANDING_SIZE = 1024 };
    const struct arming *arming = self;
    struct probe_run *run = arming->run;
    uint32_t size = MAX(run->landing_size, FIRST_LANDING_SIZE);
    while (size < LANDING_LIMIT && run->landings_used + arming->calls.landings.count >= size / 2)
        size *= 2;
    const uint64_t sizes[CONTROL_ARRAYS] = {
        [CONTROL_SITES] =
            (run->site_count + arming->sites.count + arming->calls.jumps.count) * sizeof(struct control_site),
        [CONTROL_LANDINGS] = 2 * sizeof(uint64_t) * size,
        [CONTROL_LOCATIONS] = (run->location_count + arming->locations.count) * sizeof(struct abi_location)};
    if (!control_make_room(run, sizes, err))
        return false;
    if (size == run->landing_size)
        return true;
    run->landing_size = size;
    run->landings_used = 0;
    VECTOR_EACH (address, &run->landings)
        set_landing(run, *address, LANDING_REMOVED, *address);
    __atomic_store_n(&run->control->landing_size, size, __ATOMIC_RELEASE);
    return true;
}

static bool publish(struct arming *arming, struct error *err) {
    struct probe_run *run = arming->run;
    if (!has_room(arming))
        return error_set(err, "there are too many places to probe");
    if (!make_room(arming, err))
        return false;
    for (size_t i = 0; i < arming->sites.count; i++)
        run->control->sites[run->site_count + i] = arming->sites.items[i];
    for (size_t i = 0; i < arming->locations.count; i++)
        run->control->locations[run->location_count + i] = arming->locations.items[i];
    VECTOR_EACH (address, &arming->calls.landings) {
        set_landing(run, *address, LANDING_REMOVED, *address);
        VECTOR_PUSH_IN(&run->arena, &run->landings, *address);
    }
    return true;
}

static void publish_trampolines(const struct probe_run *run) {
    uint32_t count = (uint32_t)MIN(run->module_states.count, MODULE_LIMIT);
    for (uint32_t i = 0; i < count; i++) {
        const struct call_module *module = &run->module_states.items[i];
        bool is_there = module->state == CALLS_ARMED && module->trampolines;
        run->control->trampolines[i].start = is_there ? module->trampolines : 0;
        run->control->trampolines[i].frame_index = is_there ? module->frame_index : 0;
        run->control->trampolines[i].relay_index = is_there ? module->relay_index : 0;
    }
    __atomic_store_n(&run->control->module_count, count, __ATOMIC_RELEASE);
}

/* The entries are described before they are patched, since the program may have stopped waiting. */
static bool arm(struct arming *arming, struct error *err) {
    struct probe_run *run = arming->run;
    slots_place(run, &arming->arena, &arming->placed);
    VECTOR_EACH (placed, &arming->placed)
        add_entry(arming, placed);
    if (!add_lines(arming, err))
        return false;
    for (size_t i = 0; i < run->modules.count; i++)
        if (run->module_states.items[i].state == CALLS_NEW)
            add_hooks(arming, i);
    if (!publish(arming, err))
        return false;
    unprobed_tell_of_copies(run, &arming->placed);
    arming->calls.first_jump_site = (uint32_t)(run->site_count + arming->sites.count);
    run->is_patched = true;
    bool ok = calls_arm(&arming->calls, err);
    publish_trampolines(run);
    add_jumps(arming);
    report_refusals(arming);
    ok = ok && publish(arming, err);
    run->site_count = MIN(run->site_count + arming->sites.count, SITE_LIMIT - 1);
    run->location_count += arming->locations.count;
    __atomic_store_n(&run->control->site_count, (uint32_t)run->site_count, __ATOMIC_RELEASE);
    return ok;
}

bool sites_arm(struct probe_run *run, struct error *err) {
    const struct control *control = run->control;
    struct arming arming = {.run = run};
    while (run->site_uses.count < run->modules.count)
        VECTOR_PUSH_IN(&run->arena, &run->site_uses, {0});
    while (run->module_states.count < run->modules.count)
        VECTOR_PUSH_IN(&run->arena, &run->module_states, {.state = CALLS_NEW});
    arming.calls = (struct calls){.process = &run->process,
                                  .modules = &run->modules,
                                  .states = run->module_states.items,
                                  .notices = run->notices,
                                  .arena = &arming.arena,
                                  .owner = run->is_patched ? -1 : run->control_file.descriptor,
                                  .make_room = make_room,
                                  .self = &arming,
                                  .return_handler = control->gates[GATE_RETURN],
                                  .jump_handler = control->gates[GATE_OTHER],
                                  .return_guard = {control->guard_table, GUARD_HAS_CALLS}};
    VECTOR(size_t) fresh = {0};
    for (size_t i = 0; i < run->modules.count; i++)
        if (run->module_states.items[i].state == CALLS_NEW)
            VECTOR_PUSH_IN(&arming.arena, &fresh, i);
    bool ok = arm(&arming, err), has_lines = false;
    VECTOR_EACH (site, &arming.sites)
        has_lines |= site->kind == AT_LINE;
    VECTOR_EACH (module, &fresh) {
        struct site_use *use = &run->site_uses.items[*module];
        *use = (struct site_use){run->site_count, run->location_count, use->is_kept || has_lines};
    }
    map_free(&arming.entries);
    arena_free(&arming.arena);
    return ok;
}

/* Plugins mostly come and go last in, first out. */
static void give_back_sites(struct probe_run *run) {
    run->site_count = run->location_count = 0;
    for (size_t i = 0; i < run->site_uses.count; i++) {
        const struct site_use *use = &run->site_uses.items[i];
        if (use->is_kept || run->module_states.items[i].state != CALLS_UNLOADED) {
            run->site_count = MAX(run->site_count, use->sites);
            run->location_count = MAX(run->location_count, use->locations);
        }
    }
    __atomic_store_n(&run->control->site_count, (uint32_t)run->site_count, __ATOMIC_RELEASE);
}

void sites_forget(struct probe_run *run, size_t module) {
    struct address_range extent = run->modules.items[module].extent;
    size_t kept = 0;
    VECTOR_EACH (address, &run->landings) {
        if (*address >= extent.start && *address < extent.end)
            set_landing(run, *address, LANDING_FREE, LANDING_REMOVED);
        else
            run->landings.items[kept++] = *address;
    }
    run->landings.count = kept;
    calls_forget(&run->process, &run->module_states.items[module]);
    give_back_sites(run);
}
