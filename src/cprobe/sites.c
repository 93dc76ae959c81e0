/* Turns the functions and lines that the run-time library asks for into patches, and describes each site to it. */
#include "cprobe/run.h"
#include "cprobe/variables.h"
#include "engine/calls.h"
#include "engine/lookup.h"

enum { REFUSALS_NAMED = 10 };

static const struct hook {
    const char *function, *module, *what;
    enum control_site_kind kind;
} hooks[] = {
    {"__ctype_init", "libc.so", "a thread's start", AT_THREAD_START},
    {"siglongjmp", "libc.so", "a longjmp", AT_LONGJMP},
    {"__longjmp_chk", "libc.so", "a longjmp", AT_LONGJMP},
    {"_Unwind_SetIP", "", "an exception", AT_LANDING_PAD},
    {"_Unwind_ForcedUnwind", "libgcc_s.so", "a thread's exit", AT_FORCED_UNWIND},
};

struct line_site {
    uint64_t key; /* the slot, then the line */
    uint64_t address;
};

struct arming {
    struct probe_run *run;
    struct calls calls; /* its points have the numbers of their sites */
    VECTOR(struct control_site) sites;
    VECTOR(struct abi_location) locations;
    string_vector variables;
    uint32_t slot_count;
    struct map slots;            /* by function: plus one */
    address_vector wanted_lines; /* sorted keys, as above */
    VECTOR(struct line_site) lines;
    const struct module *module; /* whose lines are being looked up */
};

static uint32_t add_locations(struct arming *arming, const struct call_point *point) {
    const struct module *module = &arming->run->modules.items[point->module];
    uint64_t address = point->instruction ? point->instruction - module->bias : point->function->ranges[0].start;
    uint32_t first = (uint32_t)arming->locations.count;
    VECTOR_EACH (name, &arming->variables) {
        struct debug_value value = variable_find(module->file->image, point->function, address, *name);
        value.location.unused = value.type && value.type->kind == FOREIGN_FLOAT ? LOCATION_IS_FLOAT : 0;
        if (value.location.base == ABI_MODULE_BASE) {
            value.location.base = ABI_NO_REGISTER;
            value.location.value += (int64_t)module->bias;
        }
        if (!value.location.size)
            value.location.size = sizeof(uint64_t);
        VECTOR_PUSH_IN(&arming->run->arena, &arming->locations, value.location);
    }
    return first;
}

static void add_site(struct arming *arming, struct control_site site, struct call_point point) {
    point.site = (uint32_t)arming->sites.count;
    point.handler = arming->run->control->gates[site.kind == AT_ENTRY ? GATE_ENTRY : GATE_OTHER];
    if (site.kind <= AT_LINE)
        site.locations = add_locations(arming, &point);
    VECTOR_PUSH_IN(&arming->run->arena, &arming->sites, site);
    VECTOR_PUSH_IN(&arming->run->arena, &arming->calls.points, point);
}

static bool add_entries(struct arming *arming, struct error *err) {
    const module_vector *modules = &arming->run->modules;
    for (uint32_t slot = 0; slot < arming->slot_count; slot++) {
        const struct control_site *asked = &arming->run->control->sites[slot];
        struct control_site site = {.function = asked->function, .slot = slot};
        size_t module = (site.function >> 32) - 1;
        const struct image_functions *functions =
            module < modules->count ? image_functions(modules->items[module].file->image) : NULL;
        if (!functions || (uint32_t)site.function >= functions->count)
            return error_set(err, "it has damaged the list of functions to probe");
        const struct image_function *function = &functions->items[(uint32_t)site.function];
        site.wants_lines = *(const uint8_t *)&asked->wants_lines != 0;
        map_put(&arming->slots, (const void *)&function, sizeof(uintptr_t), (void *)(uintptr_t)(slot + 1));
        add_site(arming, site,
                 (struct call_point){module, function, .with_exits = *(const uint8_t *)&asked->wants_exits != 0});
    }
    return true;
}

/* A line of a function that was inlined here is not this function's. */
static void found_line(void *self, const struct provider_probe *probe) {
    struct arming *arming = self;
    uint64_t line = strtoul(strrchr(probe->name.name, '@') + 1, NULL, 10);
    for (const struct site *site = probe->sites; site && site < probe->sites + probe->site_count; site++) {
        uint64_t slot = (uintptr_t)map_get(&arming->slots, (const void *)&site->function, sizeof(uintptr_t));
        uint64_t key = (slot - 1) << 32 | line;
        if (!slot || !(arming->sites.items[slot - 1].wants_lines || addresses_contain(&arming->wanted_lines, key)))
            continue;
        const struct debug_scope *scope = debug_scope_at(arming->module->file->image, site->address);
        if (!scope || !scope->caller || string_equals(debug_scope_outermost(scope)->name, probe->name.function))
            VECTOR_PUSH_IN(&arming->run->arena, &arming->lines, {key, site->address + arming->module->bias});
    }
}

static void find_lines(struct arming *arming) {
    struct probe_run *run = arming->run;
    bool *is_wanted = ARENA_ARRAY(&run->arena, bool, run->modules.count);
    VECTOR_EACH (key, &arming->wanted_lines)
        is_wanted[arming->calls.points.items[*key >> 32].module] = true;
    for (uint32_t slot = 0; slot < arming->slot_count; slot++)
        is_wanted[arming->calls.points.items[slot].module] |= arming->sites.items[slot].wants_lines;
    VECTOR_EACH (module, &run->modules) {
        struct probe_name description = {{{"pid", module_name(module), "", "*@*"}}};
        struct lookup lookup = {.description = &description,
                                .notices = run->notices,
                                .arena = &run->arena,
                                .found = found_line,
                                .self = arming};
        arming->module = module;
        if (is_wanted[module - run->modules.items])
            lookup_probes(&lookup, module);
    }
    VECTOR_SORT(&arming->lines, compare_leading_address);
}

static bool add_lines(struct arming *arming, struct error *err) {
    const struct control *control = arming->run->control;
    for (uint32_t i = 0, count = control->line_count; i < MIN(count, TYPE_LIMIT); i++) {
        uint64_t slot = control->lines[i].slot;
        if (slot < arming->slot_count)
            VECTOR_PUSH_IN(&arming->run->arena, &arming->wanted_lines, slot << 32 | control->lines[i].line);
    }
    addresses_sort(&arming->wanted_lines);
    find_lines(arming);
    VECTOR_EACH (key, &arming->wanted_lines) {
        size_t at = VECTOR_LOWER_BOUND(&arming->lines, *key);
        if (at < arming->lines.count && arming->lines.items[at].key == *key)
            continue;
        error_set(err, "on_line(%u): %s has no code at that line", (uint32_t)*key,
                  arming->calls.points.items[*key >> 32].function->names[0].shown);
        return error_remedy(err, "check the number, and build the program with -g");
    }
    VECTOR_EACH (line, &arming->lines) {
        uint32_t slot = (uint32_t)(line->key >> 32);
        const struct call_point *entry = &arming->calls.points.items[slot];
        add_site(arming,
                 (struct control_site){arming->sites.items[slot].function, AT_LINE, .slot = slot,
                                       .line = (uint32_t)line->key},
                 (struct call_point){entry->module, entry->function, .instruction = line->address});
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
        uint64_t frame_reader = function && hook->kind == AT_LANDING_PAD ? image_symbol(image, "_Unwind_GetCFA") : 0;
        if (function)
            add_site(arming,
                     (struct control_site){.kind = hook->kind,
                                           .line = (uint32_t)(hook - hooks),
                                           .destination = frame_reader ? frame_reader + module->bias : 0},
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
        VECTOR_PUSH_IN(&arming->run->arena, &arming->sites, site);
    }
}

static void report_refusals(struct arming *arming) {
    const struct notices *notices = arming->run->notices;
    size_t count = 0;
    VECTOR_EACH (point, &arming->calls.points) {
        struct control_site *site = &arming->sites.items[point->site];
        const char *name = point->function->names[0].shown;
        site->is_refused = point->refusal != NULL;
        if (site->is_refused && site->kind > AT_LINE)
            notice(notices, "cannot watch %s, so may miss %s: %s", name, hooks[site->line].what, point->refusal);
        else if (site->is_refused && ++count <= REFUSALS_NAMED)
            notice(notices, "cannot probe %s%s: %s",
                   site->kind == AT_LINE ? arena_printf(&arming->run->arena, "line %u of ", site->line) : "", name,
                   point->refusal);
    }
    if (count > REFUSALS_NAMED)
        notice(notices, "cannot probe %zu more places", count - REFUSALS_NAMED);
}

static bool publish(const struct arming *arming, struct error *err) {
    struct control *control = arming->run->control;
    const address_vector *landings = &arming->calls.landings;
    if (MAX(arming->sites.count, landings->count) >= SITE_LIMIT || arming->locations.count > LOCATION_LIMIT)
        return error_set(err, "there are too many places to probe");
    for (size_t i = 0; i < arming->sites.count; i++)
        control->sites[i] = arming->sites.items[i];
    for (size_t i = 0; i < arming->locations.count; i++)
        control->locations[i] = arming->locations.items[i];
    for (size_t i = 0; i < landings->count; i++)
        control->landings[i] = landings->items[i];
    control->site_count = (uint32_t)arming->sites.count;
    control->landing_count = (uint32_t)landings->count;
    return true;
}

bool sites_arm(struct probe_run *run, struct error *err) {
    const struct control *control = run->control;
    uint32_t slot_count = control->slot_count, variable_count = control->variable_count;
    struct arming arming = {.run = run, .slot_count = MIN(slot_count, SITE_LIMIT)};
    arming.calls = (struct calls){&run->process,
                                  &run->modules,
                                  run->notices,
                                  &run->arena,
                                  run->control_file.descriptor,
                                  control->gates[GATE_RETURN],
                                  control->gates[GATE_OTHER],
                                  .first_jump_site = 0};
    for (uint32_t i = 0; i < MIN(variable_count, VARIABLE_LIMIT); i++)
        VECTOR_PUSH_IN(&run->arena, &arming.variables, control_text(run, control->variables[i]));
    bool ok = add_entries(&arming, err) && add_lines(&arming, err);
    map_free(&arming.slots);
    if (!ok)
        return false;
    for (size_t i = 0; i < run->modules.count; i++)
        add_hooks(&arming, i);
    arming.calls.first_jump_site = (uint32_t)arming.sites.count;
    run->is_patched = true;
    if (!calls_arm(&arming.calls, err))
        return false;
    add_jumps(&arming);
    report_refusals(&arming);
    return publish(&arming, err);
}
