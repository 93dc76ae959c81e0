#include "engine/probe_ids.h"

struct search {
    uint64_t id;
    struct arena *arena;
    struct probe_name *found;
};

static void visit_probe(void *self, const struct engine_probe *probe) {
    struct search *search = self;
    if (probe->id != search->id)
        return;
    search->found = ARENA_NEW(search->arena, struct probe_name);
    for (int field = 0; field < PROBE_FIELDS; field++)
        search->found->fields[field] = arena_strdup(search->arena, probe->name->fields[field]);
}

static void walk_catalogue(struct engine *engine, struct search *search) {
    static const struct probe_name parts[] = {
        {.fields = {"", "", "", ""}},           {.fields = {"pid", "", "", "entry"}},
        {.fields = {"pid", "", "", "return"}},  {.fields = {"objc", "", "", "entry"}},
        {.fields = {"objc", "", "", "return"}},
    };
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(parts) && !search->found; i++)
        engine_list(engine, &parts[i], false, visit_probe, search, &ignored);
}

void probe_ids_assign(struct engine *engine) {
    walk_catalogue(engine, &(struct search){0});
}

const struct probe_name *probe_ids_find(struct engine *engine, uint64_t id, struct arena *arena) {
    struct search search = {.id = id, .arena = arena};
    walk_catalogue(engine, &search);
    return search.found;
}
