/* Matches the script's descriptions against dowse's own probes, the kernel's, and those in programs. */
#include "engine/kernel/kernel.h"

static const char no_blocked_samples[] = "the kernel engine samples only running threads, not blocked ones";

bool kernel_may_probe_programs(const struct probe_name *description) {
    return !own_probes_claim(description) && !catalog_claims(description) && !catalog_lacks(description);
}

static void pass_on_sites_in_code(void *self, const struct provider_probe *probe) {
    const struct lookup *lookup = self;
    if (!catalog_claims(&probe->name))
        lookup->found(lookup->self, probe);
}

/* In every process, only a description that asks for all of a provider's instances has probes. */
void kernel_lookup(struct kernel *kernel, struct lookup *lookup, const struct probed_module *module) {
    bool is_everywhere = kernel->searches_all && !module->subject.pid;
    if (!kernel_may_probe_programs(lookup->description) ||
        (is_everywhere && !lookup_names_every_process(lookup->description)))
        return;
    struct lookup filtered = *lookup;
    filtered.subject = module->subject;
    filtered.notices = &kernel->once;
    filtered.found = pass_on_sites_in_code;
    filtered.self = lookup;
    lookup_probes(&filtered, &module->module);
}

/* One pass over the probes of a description. */
struct visit {
    struct kernel *kernel;
    bool with_types, is_listing;
    /* `kernel_probe` is NULL unless it is one. */
    void (*found)(struct visit *visit, const struct engine_probe *probe, const struct kernel_probe *kernel_probe);
    void *self;
    struct map seen;
    uint64_t site_count;
};

static void visit_once(struct visit *visit, const struct probe_name *name, const struct foreign_signature *signature,
                       const struct kernel_probe *kernel_probe) {
    uint32_t id = probe_table_add(&visit->kernel->probes, name);
    struct map_entry *entry = map_insert(&visit->seen, &id, sizeof(id));
    if (entry->value)
        return;
    entry->value = visit;
    visit->found(visit, &(struct engine_probe){id, probe_table_name(&visit->kernel->probes, id), signature},
                 kernel_probe);
}

static void visit_kernel_probe(void *self, const struct kernel_probe *probe) {
    struct visit *visit = self;
    const struct foreign_signature *signature = NULL;
    if (visit->with_types)
        signature = probe->tracepoint ? kernel_types_signature(&visit->kernel->types, probe->tracepoint)
                                      : probe->kind->signature;
    visit_once(visit, &probe->name, signature, probe);
}

static void visit_program_probe(void *self, const struct provider_probe *probe) {
    struct visit *visit = self;
    visit->site_count += probe->site_count;
    visit_once(visit, &probe->name, probe->signature, NULL);
}

/* Returns how many there are. */
static size_t visit_probes(struct visit *visit, const struct probe_name *description) {
    struct kernel *kernel = visit->kernel;
    struct arena arena = {0};
    struct lookup lookup = {description, .with_types = visit->with_types,
                            .arena = visit->with_types ? &kernel->arena : &arena, .found = visit_program_probe,
                            .self = visit};
    own_probe_vector own = {0};
    own_probes_match(&kernel->probes, description, &own);
    VECTOR_EACH (probe, &own)
        visit_once(visit, probe_table_name(&kernel->probes, probe->id), NULL, NULL);
    if (!own_probes_claim(description) || catalog_claims(description) || !description->name[0] ||
        probe_field_is_pattern(description->name))
        catalog_match(&kernel->types, description, visit->is_listing, visit_kernel_probe, visit);
    VECTOR_EACH (module, &kernel->modules)
        kernel_lookup(kernel, &lookup, module);
    size_t count = visit->seen.entries.count;
    VECTOR_FREE(&own);
    map_free(&visit->seen);
    visit->seen = (struct map){0};
    arena_free(&arena);
    return count;
}

static bool explain_no_match(struct kernel *kernel, const struct probe_name *description, struct error *err) {
    struct arena arena = {0};
    struct near_names near = {0};
    struct lookup lookup = {.description = description, .arena = &arena};
    catalog_near_names(&kernel->types, description, &near);
    VECTOR_EACH (module, &kernel->modules) {
        lookup.subject = module->subject;
        if (kernel_may_probe_programs(description))
            lookup_near_names(&lookup, &module->module, &near);
    }
    lookup_fail(description, &near, kernel->modules.count > 0 || catalog_claims(description), err);
    if (lookup_names_every_process(description) && near.furthest <= 1)
        error_remedy(err, "no running process has that provider; start one first, or use -Z to wait for it");
    if (!description->provider[0] && kernel_types_tracepoint(&kernel->types, description->name))
        error_remedy(err, "a tracepoint needs its provider: sdt:::%s", description->name);
    else if (catalog_claims(description) && description->provider[0] && strstr(err->remedy, "-Z"))
        error_remedy(err, "-l -P %s lists its probes", description->provider);
    if (catalog_lacks(description))
        error_remedy(err, "%s; sched:::off-cpu fires as one blocks", no_blocked_samples);
    arena_free(&arena);
    return false;
}

static void note_signature(struct visit *visit, const struct engine_probe *probe, const struct kernel_probe *unused) {
    (void)unused;
    signature_finder_add(visit->self, &(struct provider_probe){.signature = probe->signature});
}

const struct foreign_signature *kernel_signature(struct engine *engine, const struct probe_name *description,
                                                 struct error *err) {
    struct signature_finder finder = {0};
    visit_probes(&(struct visit){(struct kernel *)engine, true, false, note_signature, .self = &finder}, description);
    return signature_finder_result(&finder, err);
}

struct listener {
    void (*visit)(void *self, const struct engine_probe *probe);
    void *self;
};

static void list_probe(struct visit *visit, const struct engine_probe *probe, const struct kernel_probe *unused) {
    const struct listener *listener = visit->self;
    (void)unused;
    listener->visit(listener->self, probe);
}

bool kernel_list(struct engine *engine, const struct probe_name *description, bool with_types,
                 void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err) {
    struct kernel *kernel = (struct kernel *)engine;
    struct visit listing = {kernel, with_types, true, list_probe, .self = &(struct listener){visit, self}};
    return visit_probes(&listing, description) > 0 || explain_no_match(kernel, description, err);
}

static void add_step(struct kernel *kernel, struct hook wanted, const struct ebpf_step *step) {
    struct hook *hook = NULL;
    VECTOR_EACH (known, &kernel->hooks)
        if (known->kind == wanted.kind && known->probe == wanted.probe)
            hook = known;
    if (!hook) {
        VECTOR_PUSH_IN(&kernel->arena, &kernel->hooks, wanted);
        hook = &kernel->hooks.items[kernel->hooks.count - 1];
    }
    if (!hook->steps.count || hook->steps.items[hook->steps.count - 1].description != step->description)
        VECTOR_PUSH_IN(&kernel->arena, &hook->steps, *step);
}

static void enable_probe(struct visit *visit, const struct engine_probe *probe, const struct kernel_probe *found) {
    const struct ebpf_step *step = visit->self;
    if (!found)
        return;
    bool is_syscall = found->kind->type == HOOK_SYSCALL;
    add_step(visit->kernel,
             (struct hook){found->kind, found->tracepoint, is_syscall ? 0 : probe->id, .interval = found->number},
             step);
    VECTOR_PUSH_IN(&visit->kernel->arena, &visit->kernel->enablings,
                   {probe->id, step->description, is_syscall ? (int32_t)found->number : -1});
}

static int compare_hooks(const void *a, const void *b) {
    return compare_u64((uintptr_t)((const struct hook *)a)->kind, (uintptr_t)((const struct hook *)b)->kind);
}

/* The in-process engine would have kept such a clause to the processes named. */
static void tell_of_scope(struct kernel *kernel, const struct ir_clause *clause, const struct probe_name *description) {
    if (kernel->processes.count && kernel->options->engine == ENGINE_AUTOMATIC && catalog_claims(description) &&
        !catalog_alone_has(description) && !ir_limits_itself(kernel->program, clause))
        notice(&kernel->once, "on the kernel engine, %s probes fire in every process; /pid == $target/ limits them",
               description->provider[0] ? description->provider : "profile");
}

bool kernel_match(struct kernel *kernel, uint32_t *matched, uint64_t *site_count, struct error *err) {
    struct ebpf_step step = {0};
    struct visit visit = {kernel, .found = enable_probe, .self = &step};
    VECTOR_EACH (clause, &kernel->program->clauses) {
        step.clause = clause->id;
        matched[clause->id] = 0;
        VECTOR_EACH (description, &clause->descriptions) {
            size_t count = visit_probes(&visit, &description->name);
            if (count == 0 && !kernel->options->zdefs)
                return explain_no_match(kernel, &description->name, err);
            if (catalog_lacks(&description->name))
                notice(&kernel->once, "%s", no_blocked_samples);
            tell_of_scope(kernel, clause, &description->name);
            matched[clause->id] += (uint32_t)count;
            own_firings_add(&kernel->own_firings, &kernel->arena, &kernel->probes, &description->name, clause->id);
            if (kernel->probes_programs && kernel_may_probe_programs(&description->name))
                add_step(kernel, (struct hook){.kind = &uprobe_kind}, &step);
            step.description++;
        }
    }
    VECTOR_SORT(&kernel->hooks, compare_hooks);
    *site_count = visit.site_count;
    return true;
}
