/* Arms probes in programs' code. A return probe sits on each of its function's exits, so no return address changes. */
#include "engine/kernel/kernel.h"
#include "x86/jump.h"

#include <errno.h>
#include <unistd.h>

struct wanted_probe {
    uint32_t id;
    struct provider_probe probe;
    const struct ir_clause *clause; /* the last to want it */
};

struct placed_uprobe {
    uint64_t rank; /* of those at one address, the lowest fires first */
    struct uprobe uprobe;
    uint32_t probe;
    bool is_suspect; /* the kernel will probably refuse its instruction */
};

/* The work on one module. */
struct arming {
    struct kernel *kernel;
    const struct probed_module *module;
    const struct hook *hook;
    struct arena arena;
    const struct ir_clause *clause;
    uint32_t description;
    bool with_types, reads_caller, is_full, has_tail_calls;
    struct map places; /* probe id to its index in `probes`, plus one */
    VECTOR(struct wanted_probe) probes;
    VECTOR(struct placed_uprobe) uprobes;
    uint64_t prerequisite;
};

static void want_probe(void *self, const struct provider_probe *probe) {
    struct arming *arming = self;
    uint32_t id = probe_table_add(&arming->kernel->probes, &probe->name);
    struct map_entry *entry = map_insert(&arming->places, &id, sizeof(id));
    if (!entry->value) {
        VECTOR_PUSH_IN(&arming->arena, &arming->probes, {id, *probe, NULL});
        entry->value = (void *)(uintptr_t)arming->probes.count;
    }
    struct wanted_probe *wanted = &arming->probes.items[(uintptr_t)entry->value - 1];
    if (lookup_improves(probe, &wanted->probe, arming->with_types))
        wanted->probe = *probe;
    if (!probe->is_shared || wanted->clause != arming->clause)
        arming->is_full |= !kernel_enable_probe(arming->kernel, id, arming->description);
    wanted->clause = arming->clause;
}

static void find_probes(struct arming *arming) {
    VECTOR_EACH (clause, &arming->kernel->program->clauses) {
        arming->clause = clause;
        arming->with_types = ir_reads_typed_arguments(clause);
        VECTOR_EACH (instruction, &clause->instructions)
            arming->reads_caller |= instruction->opcode == IR_BUILTIN && instruction->id == IR_BUILTIN_UCALLER;
        VECTOR_EACH (description, &clause->descriptions) {
            struct lookup lookup = {&description->name, .with_types = arming->with_types, .arena = &arming->arena,
                                    .found = want_probe, .self = arming};
            kernel_lookup(arming->kernel, &lookup, arming->module);
            arming->description++;
        }
    }
}

static uint64_t file_offset(const struct arming *arming, uint64_t address) {
    const struct image_facts *facts = image_facts(arming->module->module.file->image);
    for (const struct image_segment *segment = facts->segments; segment < facts->segments + facts->segment_count;
         segment++)
        if (address && address - segment->address < segment->file_size)
            return address - segment->address + segment->file_offset;
    return 0;
}

static struct abi_location find_caller(const struct arming *arming, const struct site *site) {
    struct abi_unwind_rule rule = {8, .kind = ABI_UNWIND_REGISTER, .cfa_register = ABI_RSP};
    if (site->kind != SITE_ENTRY && site->kind != SITE_EXITS)
        rule = image_unwind_rule_at(arming->module->module.file->image, site->address);
    return (struct abi_location){rule.cfa_offset - 8,
                                 rule.kind == ABI_UNWIND_REGISTER ? ABI_LOCATION_MEMORY : ABI_LOCATION_UNREADABLE, 8,
                                 .base = rule.cfa_register, .index = ABI_NO_REGISTER};
}

/* x86-64: a uprobe cannot step an instruction that has a lock prefix, or one for a segment other than fs and gs. */
static bool has_awkward_prefix(struct image *image, uint64_t address) {
    static const uint8_t awkward[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e}, harmless[] = {0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    const uint8_t *byte = image_bytes(image, address, 1);
    while (byte && memchr(harmless, *byte, sizeof(harmless)))
        byte = image_bytes(image, ++address, 1);
    return byte && memchr(awkward, *byte, sizeof(awkward));
}

static void add_uprobe(struct arming *arming, const struct site *site, struct ebpf_site placed, uint64_t semaphore) {
    placed.pid = (uint32_t)arming->module->subject.pid;
    if (site->function)
        placed.offset = (int64_t)(placed.address - site->function->ranges[0].start);
    if (arming->reads_caller)
        placed.caller = find_caller(arming, site);
    uint64_t cookie = kernel_publish(arming->kernel, &placed, sizeof(placed));
    bool is_last = site->kind == SITE_EXITS || placed.detour == EBPF_DETOUR_START;
    uint64_t rank = (uint64_t)is_last << 2 | (uint64_t)(site->order - SITE_EARLY);
    arming->is_full |= !cookie || !placed.arguments;
    VECTOR_PUSH_IN(&arming->arena, &arming->uprobes,
                   {rank << 32 | arming->uprobes.count,
                    {file_offset(arming, placed.address), file_offset(arming, semaphore), cookie},
                    placed.probe,
                    has_awkward_prefix(arming->module->module.file->image, placed.address)});
}

static uint32_t jump_test(struct code_jump jump, bool is_reversed) {
    return jump.condition < 0 ? EBPF_JUMP_ALWAYS : EBPF_JUMP_CONDITIONAL + (uint32_t)(jump.condition ^ is_reversed);
}

/* A loop may start at the entry. Another function may jump into this one and
 * return through it, and one that was folded into it is nothing but a jump. */
static void find_detours(struct module_file *file, const struct site *site, uint64_t entry, address_vector *jumps) {
    size_t function = module_file_index(file, site->function);
    flow_step_vector steps = {0};
    address_vector jumps_in = {0};
    if (site->kind == SITE_ENTRY)
        code_steps(module_file_code(file), function, &steps);
    else if (!site->function->is_go)
        code_jumps_in(module_file_code(file), function, &jumps_in);
    VECTOR_EACH (step, &steps)
        if (step->target == entry && !step->is_call)
            VECTOR_PUSH(jumps, step->address);
    VECTOR_EACH (jump, &jumps_in)
        if (module_file_intruder(file, *jump))
            VECTOR_PUSH(jumps, *jump);
    for (size_t i = 0; i < site->folded_count; i++)
        VECTOR_PUSH(jumps, site->folded[i]->ranges[0].start);
    VECTOR_FREE(&steps);
    VECTOR_FREE(&jumps_in);
}

static enum ebpf_detour add_detours(struct arming *arming, const struct site *site, struct ebpf_site placed) {
    struct module_file *file = arming->module->module.file;
    address_vector jumps = {0};
    find_detours(file, site, placed.address, &jumps);
    placed.detour = EBPF_DETOUR_START;
    VECTOR_EACH (jump, &jumps) {
        placed.address = *jump;
        placed.jump = jump_test(code_jump_at(module_file_code(file), *jump), false);
        add_uprobe(arming, site, placed, 0);
    }
    bool has_any = jumps.count > 0;
    VECTOR_FREE(&jumps);
    return has_any ? EBPF_DETOUR_END : EBPF_NO_DETOUR;
}

static uint64_t publish_arguments(struct arming *arming, const struct abi_location *arguments, size_t count) {
    size_t size = count * sizeof(*arguments);
    struct map_entry *shared = map_insert(&arming->kernel->argument_lists, size ? arguments : (const void *)"", size);
    if (!shared->value)
        shared->value = (void *)(uintptr_t)kernel_publish(arming->kernel, arguments, size);
    return (uintptr_t)shared->value;
}

static uint64_t publish_without_result(struct arming *arming, const struct site *site) {
    struct abi_location *arguments =
        arena_copy(&arming->arena, site->arguments, site->argument_count * sizeof(*arguments));
    for (size_t i = 0; i < site->argument_count; i++)
        if (arguments[i].kind != ABI_LOCATION_OFFSET)
            arguments[i].kind = ABI_LOCATION_UNREADABLE;
    return publish_arguments(arming, arguments, site->argument_count);
}

/* As in DTrace, a return by a tail call fires at the jump, where there is no result yet. */
static bool add_exits(struct arming *arming, const struct site *site, struct ebpf_site placed, struct error *err) {
    struct module_file *file = arming->module->module.file;
    code_exit_vector exits = {0};
    bool is_decoded = code_exits(module_file_code(file), module_file_index(file, site->function), &exits, err);
    for (size_t i = 0; is_decoded && i < exits.count; i++) {
        struct ebpf_site exit = placed;
        exit.address = exits.items[i].address;
        if (exits.items[i].kind != CODE_EXIT_RETURN) {
            struct code_jump jump = code_jump_at(module_file_code(file), exit.address);
            exit.arguments = publish_without_result(arming, site);
            exit.jump = exits.items[i].kind == CODE_EXIT_INDIRECT
                            ? EBPF_JUMP_INDIRECT
                            : jump_test(jump, exits.items[i].kind == CODE_EXIT_FALL);
            exit.destination = jump.destination;
            arming->has_tail_calls |= exits.items[i].kind != CODE_EXIT_INDIRECT;
            exit.ranges = kernel_publish(arming->kernel, site->function->ranges,
                                         site->function->range_count * sizeof(*site->function->ranges));
            exit.range_count = site->function->range_count;
        }
        add_uprobe(arming, site, exit, 0);
    }
    VECTOR_FREE(&exits);
    return is_decoded;
}

static bool add_site(struct arming *arming, uint32_t probe, const struct site *site, struct error *err) {
    struct ebpf_site placed = {probe, .address = site->address,
                               .arguments = publish_arguments(arming, site->arguments, site->argument_count),
                               .argument_count = site->argument_count};
    if (site->kind >= SITE_EVENT)
        return error_set(err, "only the in-process engine has it");
    const char *reason = code_untouchable(module_file_code(arming->module->module.file), site->address, 1);
    if (reason)
        return error_set(err, "%s", reason);
    if (site->kind == SITE_EXITS) {
        placed.detour = add_detours(arming, site, placed);
        return add_exits(arming, site, placed, err);
    }
    if (site->kind == SITE_ENTRY && site->function) {
        struct code *code = module_file_code(arming->module->module.file);
        placed.address = code_entry_point(code, site->function->ranges[0].start);
        placed.detour = add_detours(arming, site, placed);
    }
    add_uprobe(arming, site, placed, site->semaphore);
    return true;
}

static void tell_of_refusal(const struct arming *arming, uint32_t probe, const char *reason) {
    notice_unarmed(&arming->kernel->once, probe_table_name(&arming->kernel->probes, probe), reason);
}

/* A probe is armed at all its sites or none, since a count from some would be wrong. */
static void add_probe(struct arming *arming, const struct wanted_probe *wanted) {
    const struct provider_probe *probe = &wanted->probe;
    size_t before = arming->uprobes.count;
    struct error err;
    if (probe->refusal)
        tell_of_refusal(arming, wanted->id, probe->refusal);
    for (size_t i = 0; i < probe->site_count && !probe->refusal; i++) {
        if (!add_site(arming, wanted->id, &probe->sites[i], &err)) {
            tell_of_refusal(arming, wanted->id, err.message);
            arming->uprobes.count = before;
            return;
        }
    }
    if (probe->prerequisite_count)
        arming->prerequisite = probe->prerequisites[0];
}

/* The kernel raises a semaphore only for a uprobe, so this one goes where it costs nothing: on the file's entry point,
 * which runs once at most. Its site has no probe. */
static void add_prerequisite(struct arming *arming) {
    struct image *image = arming->module->module.file->image;
    uint64_t address = image_facts(image)->entry ? image_facts(image)->entry : image_section(image, ".init").start;
    if (arming->prerequisite && address)
        add_uprobe(arming, &(struct site){0}, (struct ebpf_site){.address = address, .arguments = 1},
                   arming->prerequisite);
}

static bool attach(struct arming *arming, const uint32_t *probes, size_t count, struct error *err) {
    VECTOR(struct uprobe) uprobes = {0};
    bool *is_chosen = memory_alloc(arming->kernel->probes.names.count + 1, sizeof(*is_chosen));
    for (size_t i = 0; i < count; i++)
        is_chosen[probes[i]] = true;
    for (size_t i = arming->uprobes.count; i-- > 0;)
        if (is_chosen[arming->uprobes.items[i].probe])
            VECTOR_PUSH(&uprobes, arming->uprobes.items[i].uprobe);
    bool is_attached =
        uprobes.count == 0 ||
        loader_attach_uprobes(arming->hook->program, arming->hook->attach_type, arming->module->descriptor,
                              arming->module->subject.pid, uprobes.items, uprobes.count, &arming->kernel->links, err);
    VECTOR_FREE(&uprobes);
    free(is_chosen);
    return is_attached;
}

/* The kernel does not say which instruction it refused, and each link takes it long to make and to remove. */
static bool attach_by_halves(struct arming *arming, const uint32_t *probes, size_t count, struct error *err) {
    if (attach(arming, probes, count, err))
        return true;
    if (err->cause) /* nothing to do with one instruction */
        return false;
    if (count == 1 && probes[0])
        tell_of_refusal(arming, probes[0], err->message);
    if (interruption_has_come(arming->kernel->request.interruption))
        return error_set(err, "interrupted");
    return count == 1 || (attach_by_halves(arming, probes + count / 2, count - count / 2, err) &&
                          attach_by_halves(arming, probes, count / 2, err));
}

static bool attach_all(struct arming *arming, struct error *err) {
    VECTOR(uint32_t) usual = {0}, suspects = {0};
    bool *is_suspect = ARENA_ARRAY(&arming->arena, bool, arming->kernel->probes.names.count + 1);
    VECTOR_SORT_BY_ADDRESS(&arming->uprobes);
    VECTOR_EACH (uprobe, &arming->uprobes)
        is_suspect[uprobe->probe] |= uprobe->is_suspect;
    VECTOR_PUSH_IN(&arming->arena, &usual, 0); /* the prerequisite */
    VECTOR_EACH (wanted, &arming->probes) {
        if (is_suspect[wanted->id])
            VECTOR_PUSH_IN(&arming->arena, &suspects, wanted->id);
        else
            VECTOR_PUSH_IN(&arming->arena, &usual, wanted->id);
    }
    VECTOR_EACH (probe, &suspects)
        if (!attach_by_halves(arming, probe, 1, err))
            return false;
    return attach_by_halves(arming, usual.items, usual.count, err);
}

static void tell_of_differences(const struct arming *arming) {
    const struct notices *once = &arming->kernel->once;
    if (arming->has_tail_calls)
        notice(once, "on the kernel engine, a return by a tail call fires at the jump, where its result is unreadable");
    if (arming->uprobes.count && image_facts(arming->module->module.file->image)->is_go)
        notice(once, "on the kernel engine, self-> in a Go program belongs to the thread, not the goroutine");
}

static bool arm(struct arming *arming, struct error *err) {
    find_probes(arming);
    VECTOR_EACH (wanted, &arming->probes)
        add_probe(arming, wanted);
    add_prerequisite(arming);
    tell_of_differences(arming);
    if (arming->is_full) {
        error_set(err, "the kernel engine's table of probes is full");
        return error_remedy(err, "start dowse once the module is loaded, or enable fewer of its probes");
    }
    return arming->uprobes.count == 0 || attach_all(arming, err);
}

bool kernel_arm_modules(struct kernel *kernel, bool is_late, struct error *err) {
    const struct hook *hook = NULL;
    VECTOR_EACH (known, &kernel->hooks)
        hook = known->kind == &uprobe_kind ? known : hook;
    VECTOR_EACH (module, &kernel->modules) {
        if (module->descriptor < 0 || !hook)
            continue;
        struct arming arming = {.kernel = kernel, .module = module, .hook = hook};
        bool is_armed = arm(&arming, err);
        if (!is_armed && err->cause == ESRCH) {
            notice(&kernel->once, "%s was not armed, since its process ended a moment after it was loaded",
                   module_name(&module->module));
            is_armed = true;
        } else if (is_armed && is_late && arming.uprobes.count) {
            notice(&kernel->once,
                   "%s is armed only from now on: the kernel engine sees a new module a moment after it loads",
                   module_name(&module->module));
        }
        map_free(&arming.places);
        arena_free(&arming.arena);
        close(module->descriptor);
        module->descriptor = -1;
        if (!is_armed)
            return error_wrap(err, "cannot probe %s", module_name(&module->module));
    }
    return true;
}
