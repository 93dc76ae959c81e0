#include "provider/inlined.h"

#include "base/map.h"
#include "provider/inlined_flow.h"

#include <string.h>

/* As much DWARF as is read without being asked: about a tenth of a second's worth. */
enum { EAGER_DWARF_LIMIT = 8 << 20 };

static bool asks_for_boundary(const struct probe_name *description) {
    return probe_field_matches(description->name, "entry") || probe_field_matches(description->name, "return");
}

static void find_calls(const struct provider_query *query, const probed_name_vector *names, scope_vector *calls) {
    const struct probe_name *description = query->description;
    bool is_whole_module = !description->function[strspn(description->function, "*")];
    if (is_whole_module || !asks_for_boundary(description))
        return;
    struct debug_survey survey = debug_info_survey(query->image);
    bool is_exact = !probe_field_is_pattern(description->function);
    bool is_needed =
        is_exact && names->count == 0 && (query->is_executable || !probe_field_is_pattern(description->module));
    if (survey.size == 0 || (survey.is_installed && !is_needed))
        return;
    if (survey.size <= EAGER_DWARF_LIMIT || is_needed) {
        debug_inlined_calls(query->image, 0, calls);
        return;
    }
    if (names->count == 0)
        return;
    const function_vector *functions = &names->items[0].functions;
    if (is_exact && functions->count == 1)
        debug_inlined_calls(query->image, functions->items[0]->ranges[0].start, calls);
    notice(query->notices, "%s has so much DWARF that inlined calls of %s are %s", image_facts(query->image)->name,
           description->function,
           is_exact && functions->count == 1 ? "counted only within its own source file" : "not counted");
}

/* An inlined call may go by any alias, or by a name that only DWARF has. */
static void index_name(const struct provider_query *query, struct map *index, struct probed_name *probed) {
    scope_vector *calls = probed->detail = ARENA_NEW(query->arena, scope_vector);
    map_put_string(index, probed->name.function, calls);
    VECTOR_EACH (function, &probed->functions)
        for (size_t i = 0; i < (*function)->name_count; i++)
            if (!map_get_string(index, (*function)->names[i].symbol))
                map_put_string(index, (*function)->names[i].symbol, calls);
}

/* Such a name is no pattern, though it may look like one, as `(*Type).Method` does. */
static bool is_borne(const char *name, const probed_name_vector *names, const scope_vector *calls) {
    VECTOR_EACH (probed, names)
        if (string_equals(name, probed->name.function))
            return true;
    VECTOR_EACH (call, calls)
        if (string_equals(name, (*call)->name))
            return true;
    return false;
}

void inlined_match(const struct provider_query *query, probed_name_vector *names) {
    scope_vector calls = {0};
    find_calls(query, names, &calls);
    struct map index = {0};
    for (size_t i = 0; calls.count && i < names->count; i++)
        index_name(query, &index, &names->items[i]);
    const char *wanted = query->description->function;
    bool is_whole = is_borne(wanted, names, &calls);
    VECTOR_EACH (call, &calls) {
        scope_vector *own = map_get_string(&index, (*call)->symbol);
        bool matches = is_whole ? string_equals(wanted, (*call)->name) : probe_field_matches(wanted, (*call)->name);
        if (!own && !matches && !string_equals(wanted, (*call)->symbol))
            continue;
        own = own ? own : map_get_string(&index, (*call)->name);
        if (!own) {
            VECTOR_PUSH_IN(query->arena, names, {.name.function = (*call)->name});
            index_name(query, &index, &names->items[names->count - 1]);
            own = names->items[names->count - 1].detail;
        }
        VECTOR_PUSH_IN(query->arena, own, *call);
    }
    map_free(&index);
    VECTOR_FREE(&calls);
}

struct site_builder {
    const struct provider_query *query;
    bool is_return;
    VECTOR(struct site) sites;
    VECTOR(struct inlined_call) calls;
    address_vector all_entries;
    struct flow_graph graph;
};

static bool add_exits(struct site_builder *builder, const struct inlined_call *call) {
    inlined_exit_vector exits = {0};
    bool is_exact = inlined_find_exits(&builder->graph, call, &exits);
    VECTOR_EACH (exit, &exits) {
        struct site site = {SITE_INSTRUCTION, builder->graph.function, exit->address, .order = exit->order};
        typed_set_lost_result(builder->query, &site);
        VECTOR_PUSH_IN(builder->query->arena, &builder->sites, site);
    }
    VECTOR_FREE(&exits);
    return is_exact;
}

static bool add_call(struct site_builder *builder, const struct inlined_call *call) {
    const struct provider_query *query = builder->query;
    const struct image_function *function = image_function_at(query->image, call->entries.items[0]);
    if (!function || function->hazard)
        return false;
    flow_graph_load(&builder->graph, query, function);
    if (!inlined_entries_are_exact(&builder->graph, call, &builder->all_entries))
        return false;
    if (builder->is_return)
        return add_exits(builder, call);
    VECTOR_EACH (entry, &call->entries)
        VECTOR_PUSH_IN(query->arena, &builder->sites, typed_site_in_scope(query, call->scope, *entry));
    return true;
}

static void locate_calls(struct site_builder *builder, const scope_vector *scopes) {
    VECTOR_EACH (scope, scopes) {
        struct inlined_call call = {.scope = *scope};
        call.is_marked = debug_inlined_entries(builder->query->image, *scope, &call.entries);
        VECTOR_EACH (entry, &call.entries)
            VECTOR_PUSH(&builder->all_entries, *entry);
        VECTOR_PUSH(&builder->calls, call);
    }
    addresses_sort(&builder->all_entries);
}

static void describe_call(struct text *text, const struct debug_scope *call) {
    struct source_position position = debug_call_position(call);
    text_printf(text, "%s%s", text->length ? ", " : "", call->caller->name);
    if (position.file)
        text_printf(text, " at %s:%u", path_basename(position.file), position.line);
}

static void warn_of_vectors(const struct provider_query *query, const struct probe_name *name,
                            const struct debug_scope *call) {
    struct text where = {0};
    describe_call(&where, call);
    notice(query->notices,
           "%s:%s may count too few: its inlined copy in %s is in a vectorised loop, where one firing can stand for "
           "several calls; mark it __attribute__((noinline)) for an exact count",
           name->function, name->name, text_string(&where));
    text_free(&where);
}

static void explain(const struct provider_query *query, struct provider_probe *probe, size_t total, size_t left_out,
                    const char *where) {
    const char *cure = "mark it __attribute__((noinline)) for an exact count";
    if (probe->site_count == 0 && left_out)
        probe->refusal = arena_printf(query->arena,
                                      "it exists only inlined (in %s), too mixed with its caller's code "
                                      "to be counted; %s",
                                      where, cure);
    else if (probe->site_count == 0)
        probe->refusal = "it exists only inlined, and never returns";
    else if (left_out)
        notice(query->notices,
               "%s:%s misses %zu of its %zu inlined copies (in %s), which are too mixed with their "
               "callers' code; %s",
               probe->name.function, probe->name.name, left_out, total, where, cure);
    else if (query->pid) /* the same words for every function, so that they are said once */
        notice(query->notices,
               "probes in %s cover inlined calls too, as the compiler left them: it may have merged, moved or removed "
               "some",
               probe->name.module);
}

void inlined_add_sites(const struct provider_query *query, const struct probed_name *probed,
                       struct provider_probe *probe, struct common_types *types) {
    enum { DESCRIBED_LIMIT = 3 };
    const scope_vector *scopes = probed->detail;
    struct site_builder builder = {.query = query, .is_return = string_equals(probe->name.name, "return")};
    if (!scopes || scopes->count == 0 || (!builder.is_return && !string_equals(probe->name.name, "entry")))
        return;
    for (size_t i = 0; i < probe->site_count; i++)
        VECTOR_PUSH_IN(query->arena, &builder.sites, probe->sites[i]);
    locate_calls(&builder, scopes);
    struct text where = {0};
    size_t left_out = 0;
    size_t vectorised = 0;
    VECTOR_EACH (call, &builder.calls) {
        if (query->with_types)
            common_types_add(query, types, call->scope);
        bool is_added = add_call(&builder, call);
        if (!is_added && left_out++ < DESCRIBED_LIMIT)
            describe_call(&where, call->scope);
        if (is_added && vectorised < DESCRIBED_LIMIT && inlined_may_be_vectorised(&builder.graph, call)) {
            warn_of_vectors(query, &probe->name, call->scope);
            vectorised++;
        }
        VECTOR_FREE(&call->entries);
    }
    if (left_out > DESCRIBED_LIMIT)
        text_append_string(&where, " and more");
    probe->sites = builder.sites.items;
    probe->site_count = builder.sites.count;
    explain(query, probe, scopes->count, left_out, text_string(&where));
    text_free(&where);
    VECTOR_FREE(&builder.calls);
    VECTOR_FREE(&builder.all_entries);
    flow_graph_free(&builder.graph);
}
