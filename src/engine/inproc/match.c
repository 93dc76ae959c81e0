/* Matches the script's descriptions against dowse's own probes and the targets'. */
#include "engine/inproc/inproc.h"
#include "engine/own_probes.h"

#include <errno.h>

/* Calls `visit` for each module of each target, and each file that is only listed. */
static void visit_modules(struct inproc *inproc, struct lookup *lookup,
                          void (*visit)(const struct lookup *lookup, const struct module *module, void *self),
                          void *self) {
    if (own_probes_claim(lookup->description))
        return;
    VECTOR_EACH (target, &inproc->targets) {
        lookup->subject = (*target)->subject;
        const struct target *known = (*target)->scout ?: *target;
        lookup->subject.process = &known->process;
        VECTOR_EACH (loaded, &known->modules) {
            struct module part = loaded->module;
            visit(lookup, &part, self);
            part.added.first = loaded->added_methods;
            if (part.added.first)
                visit(lookup, &part, self);
        }
    }
    lookup->subject = (struct subject){0};
    VECTOR_EACH (module, &inproc->listed_files)
        visit(lookup, module, self);
}

static void find_probes(const struct lookup *lookup, const struct module *module, void *self) {
    (void)self;
    lookup_probes(lookup, module);
}

static void find_near_names(const struct lookup *lookup, const struct module *module, void *self) {
    lookup_near_names(lookup, module, self);
}

const struct foreign_signature *match_signature(struct engine *engine, const struct probe_name *description,
                                                struct error *err) {
    struct inproc *inproc = (struct inproc *)engine;
    struct signature_finder finder = {0};
    struct lookup lookup = {description, {0}, true, &inproc->once, &inproc->arena, signature_finder_add, &finder};
    visit_modules(inproc, &lookup, find_probes, NULL);
    return signature_finder_result(&finder, err);
}

struct listing {
    struct inproc *inproc;
    struct map seen;
    void (*visit)(void *self, const struct engine_probe *probe);
    void *self;
};

static void list_once(struct listing *listing, uint32_t id, const struct foreign_signature *signature) {
    struct map_entry *entry = map_insert(&listing->seen, &id, sizeof(id));
    if (entry->value)
        return;
    entry->value = listing;
    listing->visit(listing->self,
                   &(struct engine_probe){id, probe_table_name(&listing->inproc->probes, id), signature});
}

static void list_probe(void *self, const struct provider_probe *probe) {
    struct listing *listing = self;
    list_once(listing, probe_table_add(&listing->inproc->probes, &probe->name), probe->signature);
}

static size_t list_matches(struct inproc *inproc, const struct probe_name *description, bool with_types,
                           void (*visit)(void *self, const struct engine_probe *probe), void *self) {
    struct arena arena = {0};
    struct listing listing = {inproc, .visit = visit, .self = self};
    own_probe_vector own = {0};
    own_probes_match(&inproc->probes, description, &own);
    VECTOR_EACH (probe, &own)
        list_once(&listing, probe->id, NULL);
    struct lookup lookup = {description, {0}, with_types, &inproc->once, &arena, list_probe, &listing};
    visit_modules(inproc, &lookup, find_probes, NULL);
    size_t count = listing.seen.entries.count;
    VECTOR_FREE(&own);
    map_free(&listing.seen);
    arena_free(&arena);
    return count;
}

static bool explain_no_match(struct inproc *inproc, const struct probe_name *description, struct error *err) {
    struct arena arena = {0};
    struct near_names near = {0};
    struct lookup lookup = {.description = description, .arena = &arena};
    visit_modules(inproc, &lookup, find_near_names, &near);
    lookup_fail(description, &near, inproc->targets.count + inproc->listed_files.count > 0, err);
    arena_free(&arena);
    return false;
}

bool match_list(struct engine *engine, const struct probe_name *description, bool with_types,
                void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err) {
    struct inproc *inproc = (struct inproc *)engine;
    return list_matches(inproc, description, with_types, visit, self) > 0 || explain_no_match(inproc, description, err);
}

static void ignore_probe(void *self, const struct engine_probe *probe) {
    (void)self;
    (void)probe;
}

bool match_program(struct inproc *inproc, uint32_t *matched, struct error *err) {
    VECTOR_EACH (clause, &inproc->program->clauses) {
        matched[clause->id] = 0;
        VECTOR_EACH (description, &clause->descriptions) {
            size_t count = list_matches(inproc, &description->name, false, ignore_probe, NULL);
            if (count == 0 && !inproc->options->zdefs)
                return explain_no_match(inproc, &description->name, err);
            matched[clause->id] += (uint32_t)count;
            own_firings_add(&inproc->own_firings, &inproc->arena, &inproc->probes, &description->name, clause->id);
        }
    }
    return true;
}

static void note_any(void *self, const struct provider_probe *probe) {
    (void)probe;
    *(bool *)self = true;
}

bool match_any(const struct target *target, const struct probe_name *description) {
    struct arena arena = {0};
    bool is_found = false;
    struct lookup lookup = {description, target->subject, false, NULL, &arena, note_any, &is_found};
    VECTOR_EACH (loaded, &target->modules)
        if (!is_found)
            lookup_probes(&lookup, &loaded->module);
    arena_free(&arena);
    return is_found;
}

struct module_match {
    struct inproc *inproc;
    struct arena *arena;
    enabled_vector *enabled;
    struct map places; /* probe id to its index in `enabled`, plus one */
    uint32_t clause;
    bool with_types;
    bool only_events; /* the program's own probes wait until its loader has finished */
};

static void enable_probe(void *self, const struct provider_probe *probe) {
    struct module_match *match = self;
    if (match->only_events && (probe->site_count == 0 || probe->sites->kind != SITE_EVENT))
        return;
    uint32_t id = probe_table_add(&match->inproc->probes, &probe->name);
    struct map_entry *entry = map_insert(&match->places, &id, sizeof(id));
    if (!entry->value) {
        VECTOR_PUSH_IN(match->arena, match->enabled, {.id = id, .probe = *probe});
        entry->value = (void *)(uintptr_t)match->enabled->count;
    }
    struct enabled_probe *enabled = &match->enabled->items[(uintptr_t)entry->value - 1];
    if (lookup_improves(probe, &enabled->probe, match->with_types))
        enabled->probe = *probe;
    size_t count = enabled->clauses.count;
    if (!probe->is_shared || count == 0 || enabled->clauses.items[count - 1] != match->clause)
        VECTOR_PUSH_IN(match->arena, &enabled->clauses, match->clause);
}

void match_module(struct inproc *inproc, const struct target *target, const struct module *module, struct arena *arena,
                  enabled_vector *enabled) {
    struct module_match match = {.inproc = inproc, .arena = arena, .enabled = enabled};
    match.only_events = target->state == TARGET_LOADING;
    VECTOR_EACH (clause, &inproc->program->clauses) {
        match.clause = clause->id;
        match.with_types = ir_reads_typed_arguments(clause);
        VECTOR_EACH (description, &clause->descriptions) {
            struct lookup lookup = {&description->name, target->subject, match.with_types, &inproc->once, arena,
                                    enable_probe,       &match};
            if (match.only_events ? system_probes_fire_at_syscalls(&description->name)
                                  : !own_probes_claim(&description->name))
                lookup_probes(&lookup, module);
        }
    }
    map_free(&match.places);
}

bool match_publish_names(struct inproc *inproc, struct error *err) {
    while (inproc->reads_probe_names && inproc->store.probe_count < inproc->probes.names.count)
        if (!store_add_probe(&inproc->store, probe_table_name(&inproc->probes, inproc->store.probe_count + 1),
                             inproc->program->string_size, err))
            return false;
    if (inproc->local.config)
        inproc->local.config->probes = store_probes(&inproc->store, (uintptr_t)inproc->local.region);
    return true;
}
