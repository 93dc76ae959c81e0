/* The pid provider: the entry, the exits, every instruction and every source line of any function. */
#include "provider/inlined.h"
#include "provider/source_line.h"

#include <string.h>

static bool pid_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "pid");
}

static void add_what_dwarf_knows(const struct provider_query *query, const struct probed_name *probed,
                                 struct provider_probe *probe) {
    if (!query->with_types && !probed->detail)
        return;
    struct common_types types = {0};
    if (query->with_types) {
        struct site *sites = arena_copy(query->arena, probe->sites, probe->site_count * sizeof(*sites));
        for (size_t i = 0; i < probe->site_count; i++)
            typed_extend_site(query, &types, &sites[i]);
        probe->sites = sites;
    }
    inlined_add_sites(query, probed, probe, &types);
    probe->signature = common_types_signature(query, &types, string_equals(probe->name.name, "return"));
}

/* Whether the compiler made `name` as a copy of `original` for some of its callers. */
static bool is_clone_of(const char *name, const char *original) {
    if (!string_starts_with(name, original))
        return false;
    const char *suffix = name + strlen(original);
    return string_starts_with(suffix, ".constprop.") || string_starts_with(suffix, ".isra.") ||
           string_starts_with(suffix, ".part.") || string_starts_with(suffix, ".lto_priv.") ||
           string_starts_with(suffix, ".specialized.");
}

static const char *find_clone(const struct provider_query *query) {
    if (!image_may_have_function(query->image, query->description->function))
        return NULL;
    const function_vector *named = image_functions_named(query->image, query->description->function);
    const struct image_functions *all = image_functions(query->image);
    for (size_t i = 0; i < (named ? named->count : all->count); i++) {
        const struct image_name *name = named ? named->items[i]->names : all->items[i].names;
        if (is_clone_of(name->stem, query->description->function))
            return name->shown;
    }
    return NULL;
}

static void mention_clones(const struct provider_query *query) {
    const char *wanted = query->description->function;
    const char *clone = query->pid && !probe_field_is_pattern(wanted) ? find_clone(query) : NULL;
    if (clone)
        notice(query->notices, "some calls of %s go to a copy that the compiler made, %s; probe '%s.*' to see those",
               wanted, clone, wanted);
}

static void pid_list_probes(const struct provider_query *query) {
    if (!module_matches(query))
        return;
    if (source_line_is_asked(query->description)) {
        source_line_list_probes(query);
        return;
    }
    const char *provider = provider_name_for(query, "pid");
    probed_name_vector names = function_names_match(query);
    inlined_match(query, &names);
    mention_clones(query);
    VECTOR_EACH (probed, &names) {
        probed->name.provider = provider;
        probed->name.module = image_facts(query->image)->name;
        probed->amend = add_what_dwarf_knows;
        probed_name_report(query, probed);
    }
}

static enum probe_field pid_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    if (!module_matches(query)) {
        module_suggest(query, &suggestions[PROBE_MODULE]);
        return PROBE_MODULE;
    }
    bool has_function = function_names_match(query).count > 0;
    if (source_line_is_asked(query->description)) {
        source_line_suggest(query, &suggestions[PROBE_NAME]);
        if (has_function || suggestions[PROBE_NAME].count)
            return PROBE_NAME;
    }
    if (!has_function) {
        VECTOR_EACH (function, image_functions(query->image))
            for (size_t i = 0; i < function->name_count && !function->is_anonymous; i++)
                suggestions_offer(&suggestions[PROBE_FUNCTION], function->names[i].shown);
        return PROBE_FUNCTION;
    }
    suggestions_offer(&suggestions[PROBE_NAME], "entry");
    suggestions_offer(&suggestions[PROBE_NAME], "return");
    return PROBE_NAME;
}

const struct provider pid_provider = {
    .name = "pid",
    .only_by_name = true,
    .needs_symbols = true,
    .serves = pid_serves,
    .list_probes = pid_list_probes,
    .suggest = pid_suggest,
};
