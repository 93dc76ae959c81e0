#include "provider/source_line.h"

#include "base/map.h"
#include "provider/flow_graph.h"
#include "provider/function_names.h"
#include "provider/typed.h"

#include <stdio.h>
#include <string.h>

struct wanted_line {
    const char *file, *line; /* patterns */
    uint64_t number;         /* of the line, or 0 if it is a pattern */
};

struct line_probe {
    struct probe_name name;
    VECTOR(struct site) sites;
    struct common_types types;
    const char *refusal;
};

bool source_line_is_asked(const struct probe_name *description) {
    return strchr(description->name, '@') != NULL;
}

static struct wanted_line parse_name(const struct provider_query *query) {
    const char *name = query->description->name;
    const char *at = strrchr(name, '@');
    char *end;
    uint64_t number = strtoull(at + 1, &end, 10);
    return (struct wanted_line){arena_strndup(query->arena, name, (size_t)(at - name)), at + 1, *end ? 0 : number};
}

static bool wants_file(void *self, const char *path) {
    const struct wanted_line *wanted = self;
    return probe_field_matches(wanted->file, path_basename(path));
}

static bool wants_line(void *self, uint32_t line) {
    const struct wanted_line *wanted = self;
    if (wanted->number)
        return line == wanted->number;
    char text[sizeof("4294967295")];
    snprintf(text, sizeof(text), "%u", line);
    return probe_field_matches(wanted->line, text);
}

/* The name that the description knows the line's function by: its own, or that of one that it is inlined in. */
static const char *matching_function(const struct provider_query *query, const struct line_start *start) {
    const char *wanted = query->description->function;
    const struct image_function *function = image_function_at(query->image, start->address);
    if (!function)
        return NULL;
    for (const struct debug_scope *scope = start->scope; scope; scope = scope->caller)
        if (probe_field_matches(wanted, scope->name) || string_equals(wanted, scope->symbol))
            return scope->name;
    for (size_t i = 0; i < function->name_count; i++)
        if (probe_field_matches(wanted, function->names[i].stem) ||
            probe_field_matches(wanted, function->names[i].shown))
            return function->names[i].shown;
    return NULL;
}

/* A distribution's DWARF is large, and is read only for a module that the description names. */
static line_start_vector find_starts(const struct provider_query *query, struct wanted_line *wanted) {
    line_start_vector starts = {0};
    struct line_filter filter = {wants_file, wants_line, wanted};
    if (query->is_executable || query->description->module[0] || !debug_info_survey(query->image).is_installed ||
        (query->description->function[0] && function_names_match(query).count))
        debug_line_starts(query->image, &filter, &starts);
    return starts;
}

static struct line_probe *probe_for(const struct provider_query *query, struct map *probes, const char *function,
                                    struct source_position position) {
    const char *name = arena_printf(query->arena, "%s@%u", path_basename(position.file), position.line);
    const char *key = arena_printf(query->arena, "%s:%s", function, name);
    struct map_entry *entry = map_insert(probes, key, strlen(key));
    struct line_probe fresh = {
        .name = {{{provider_name_for(query, "pid"), image_facts(query->image)->name, function, name}}}};
    if (!entry->value)
        entry->value = arena_copy(query->arena, &fresh, sizeof(fresh));
    return entry->value;
}

static void push_predecessors(flow_node_vector *nodes, const struct flow_node *node) {
    VECTOR_EACH (from, &node->predecessors) {
        if (!(*from)->marks)
            VECTOR_PUSH(nodes, *from);
        (*from)->marks = 1;
    }
}

/* A macro's statements all have one line and column, as the copies of a statement in an unrolled loop do. But only
 * they follow each other with no other statement between. */
static bool continues_line(const struct provider_query *query, struct flow_graph *graph,
                           const struct line_start *start) {
    if (!start->row)
        return false;
    flow_graph_load(graph, query, image_function_at(query->image, start->address));
    struct flow_node *first = flow_graph_node(graph, start->address);
    if (!first)
        return false;
    flow_node_vector nodes = {0};
    VECTOR_PUSH(&nodes, first);
    first->marks = 1;
    enum earlier_statement earlier = EARLIER_NONE;
    for (size_t i = 0; i < nodes.count && earlier != EARLIER_SAME; i++) {
        earlier = debug_earlier_statement(query->image, start, nodes.items[i]->step.address);
        if (earlier == EARLIER_NONE)
            push_predecessors(&nodes, nodes.items[i]);
    }
    VECTOR_EACH (node, &nodes)
        (*node)->marks = 0;
    VECTOR_FREE(&nodes);
    return earlier == EARLIER_SAME;
}

static void add_start(const struct provider_query *query, struct line_probe *probe, const struct line_start *start) {
    struct site site = typed_site_in_scope(query, start->scope, start->address);
    VECTOR_PUSH_IN(query->arena, &probe->sites, site);
    if (query->with_types)
        common_types_add(query, &probe->types, start->scope);
    if (site.function->hazard)
        probe->refusal = site.function->hazard;
    if (start->is_optimised && query->pid)
        notice(query->notices,
               "%s is optimised, so a line may run more or less often than its source says; build it "
               "with -O0 for exact counts",
               probe->name.module);
}

static void report(const struct provider_query *query, const struct line_probe *found) {
    struct provider_probe probe = {.name = found->name, .refusal = found->refusal};
    if (!probe.refusal) {
        probe.sites = found->sites.items;
        probe.site_count = found->sites.count;
        probe.signature = common_types_signature(query, &found->types, false);
    }
    query->found(query->self, &probe);
}

void source_line_list_probes(const struct provider_query *query) {
    struct wanted_line wanted = parse_name(query);
    line_start_vector starts = find_starts(query, &wanted);
    struct map probes = {0};
    struct flow_graph graph = {0};
    VECTOR_EACH (start, &starts) {
        const char *function = matching_function(query, start);
        if (function && !continues_line(query, &graph, start))
            add_start(query, probe_for(query, &probes, function, start->position), start);
    }
    MAP_EACH (entry, &probes)
        report(query, entry->value);
    if (starts.count == 0 && (query->is_executable || query->description->module[0]) &&
        debug_info_survey(query->image).size == 0)
        notice(query->notices,
               "%s has no DWARF, which probes on lines need; build it with -g, or install its debug file",
               image_facts(query->image)->name);
    flow_graph_free(&graph);
    map_free(&probes);
    VECTOR_FREE(&starts);
}

static void offer_first(const struct provider_query *query, struct suggestions *suggestions,
                        struct source_position at) {
    if (!at.file || suggestions->count == SUGGESTION_LIMIT)
        return;
    suggestions->distances[suggestions->count] = 0;
    suggestions->names[suggestions->count++] = arena_printf(query->arena, "%s@%u", path_basename(at.file), at.line);
}

void source_line_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    struct wanted_line wanted = parse_name(query);
    /* Within one function, its lines are worth offering whatever the file is called. */
    struct wanted_line any = {probe_field_is_pattern(query->description->function) ? wanted.file : "", "", 0};
    line_start_vector starts = find_starts(query, &any);
    struct source_position before = {0}, after = {0};
    VECTOR_EACH (start, &starts) {
        struct source_position at = start->position;
        if (!matching_function(query, start))
            continue;
        if (!wants_file(&wanted, at.file))
            suggestions_offer(suggestions, arena_printf(query->arena, "%s@%s", path_basename(at.file), wanted.line));
        else if (at.line < wanted.number && at.line > before.line)
            before = at;
        else if (at.line > wanted.number && (!after.file || at.line < after.line))
            after = at;
    }
    offer_first(query, suggestions, after);
    offer_first(query, suggestions, before);
    VECTOR_FREE(&starts);
}
