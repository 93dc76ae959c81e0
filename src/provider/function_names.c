#include "provider/function_names.h"

#include "base/map.h"
#include "image/demangle.h"

#include <fnmatch.h>

struct name_group {
    const char *name;
    function_vector bearers, resolvers;
    const struct image_sharing *sharing;
    bool is_partial; /* found by its mangled form, and another overload was not */
    bool is_taken;
};

struct ifunc {
    const struct image_function *resolver;
    const char *name;
    address_vector choices;
};

struct matcher {
    const struct provider_query *query;
    const struct image_functions *functions;
    const function_vector *candidates; /* NULL for all of them */
    const char *wanted;
    const char *exact;     /* the same, without the backslashes that quote characters */
    size_t literal_length; /* of what comes before the first wildcard */
    bool is_pattern, by_symbol, is_exact_only;
    struct map groups; /* by name */
    struct arena arena;
    struct best_names {
        struct name_group *own, *as_ifunc;
    } * best;                    /* for each candidate, the groups of its best names that matched */
    VECTOR(struct ifunc) ifuncs; /* all of the module's, once one has matched */
    bool *claimed;               /* for each function, whether a name that was taken stands for it */
    probed_name_vector found;
};

static size_t candidate_count(const struct matcher *matcher) {
    return matcher->candidates ? matcher->candidates->count : matcher->functions->count;
}

static const struct image_function *candidate(const struct matcher *matcher, size_t index) {
    return matcher->candidates ? matcher->candidates->items[index] : &matcher->functions->items[index];
}

static void set_candidates(struct matcher *matcher, const function_vector *candidates) {
    matcher->candidates = candidates;
    matcher->best = ARENA_ARRAY(&matcher->arena, struct best_names, candidate_count(matcher));
}

static bool text_matches(const struct matcher *matcher, const char *name) {
    const char *wanted = matcher->wanted;
    if (strncmp(wanted, name, matcher->literal_length) != 0)
        return false;
    return !wanted[0] || string_equals(wanted, name) || (matcher->is_pattern && fnmatch(wanted, name, 0) == 0);
}

/* `geo::scale(int)` names one overload. */
static bool overload_matches(const struct matcher *matcher, const struct image_name *name) {
    return string_starts_with(matcher->exact, name->stem) && matcher->exact[strlen(name->stem)] == '(' &&
           string_equals(matcher->exact, demangle(matcher->query->arena, name->symbol, DEMANGLE_OVERLOAD));
}

/* The end of the arguments of a template or a generic that start here: <...>, Rust's ::<...> or Go's [...]. */
static const char *after_type_arguments(const char *text) {
    text += string_starts_with(text, "::<") ? strlen("::") : 0;
    if (*text != '<' && *text != '[')
        return NULL;
    char closer = *text == '<' ? '>' : ']';
    int depth = 0;
    for (const char *next = text; *next; next++) {
        depth += (*next == *text) - (*next == closer && next[-1] != '-');
        if (depth == 0)
            return next + 1;
    }
    return NULL;
}

/* `std::vector::push_back` names every instance. */
static bool instance_matches(const char *wanted, const char *name) {
    if (*wanted != *name)
        return false;
    while (name && *name) {
        bool is_same = *name == *wanted && (!string_starts_with(name, "::<") || string_starts_with(wanted, "::<"));
        name = is_same ? name + 1 : after_type_arguments(name);
        wanted += is_same;
    }
    return name && !*wanted;
}

/* As `memcpy` is in `memcpy|memmove`. */
static bool is_listed(const char *name, const char *list) {
    for (const char *next = list; next; next = strchr(next, '|'), next += next != NULL)
        if (string_starts_with(next, name) && (!next[strlen(name)] || next[strlen(name)] == '|'))
            return true;
    return false;
}

static bool name_matches(const struct matcher *matcher, const struct image_name *name) {
    bool is_demangled = name->symbol != name->stem;
    if (string_equals(matcher->exact, name->shown) || (name->is_ifunc && is_listed(name->shown, matcher->exact)) ||
        (is_demangled && (string_equals(matcher->exact, name->stem) || overload_matches(matcher, name))))
        return true;
    /* A pattern does not reach into the parameters. */
    bool has_other_spelling = name->shown != name->stem && name->stem[0] == '<';
    const char *plain = has_other_spelling ? name->shown : name->stem;
    return !matcher->is_exact_only && (text_matches(matcher, plain) || instance_matches(matcher->exact, plain) ||
                                       (has_other_spelling && text_matches(matcher, name->stem)) ||
                                       (matcher->by_symbol && is_demangled && text_matches(matcher, name->symbol)));
}

static bool sharer_matches(const struct matcher *matcher, const struct image_function *function) {
    for (size_t i = 0; i < function->name_count; i++)
        if (name_matches(matcher, &function->names[i]))
            return true;
    return string_equals(matcher->exact, function->sharing->name);
}

static struct name_group *join_group(struct matcher *matcher, const char *name, const struct image_function *function,
                                     bool is_ifunc) {
    struct map_entry *entry = map_insert(&matcher->groups, name, strlen(name));
    if (!entry->value)
        entry->value = arena_copy(&matcher->arena, &(struct name_group){.name = name}, sizeof(struct name_group));
    struct name_group *group = entry->value;
    function_vector *members = is_ifunc ? &group->resolvers : &group->bearers;
    if (members->count == 0 || members->items[members->count - 1] != function)
        VECTOR_PUSH_IN(&matcher->arena, members, function);
    return group;
}

static void collect_groups(struct matcher *matcher) {
    for (size_t index = 0; index < candidate_count(matcher); index++) {
        const struct image_function *function = candidate(matcher, index);
        /* Nothing calls a signal stub, so only its own name asks for it. */
        if ((function->is_signal_stub && matcher->is_pattern) || function->is_guessed)
            continue;
        struct best_names *names = &matcher->best[index];
        *names = (struct best_names){0};
        if (function->sharing && sharer_matches(matcher, function)) {
            names->own = join_group(matcher, function->sharing->name, function, false);
            names->own->sharing = function->sharing;
            continue;
        }
        for (const struct image_name *name = function->names; name < function->names + function->name_count; name++) {
            if (!name_matches(matcher, name))
                continue;
            const char *shown = name->shown;
            const struct name_group *known = matcher->by_symbol ? map_get_string(&matcher->groups, shown) : NULL;
            if (known && known->is_partial)
                shown = demangle(matcher->query->arena, name->symbol, DEMANGLE_OVERLOAD);
            struct name_group *group = join_group(matcher, shown, function, name->is_ifunc);
            struct name_group **best = name->is_ifunc ? &names->as_ifunc : &names->own;
            *best = *best ? *best : group;
        }
    }
}

/* A mangled name may pick one overload out of several, which then needs a name of its own. */
static void separate_overloads(struct matcher *matcher) {
    bool any = false;
    for (size_t index = 0; index < candidate_count(matcher); index++) {
        const struct image_function *function = candidate(matcher, index);
        const struct best_names *best = &matcher->best[index];
        for (size_t i = 0; i < function->name_count && !best->own && !best->as_ifunc; i++) {
            struct name_group *group = map_get_string(&matcher->groups, function->names[i].shown);
            if (group)
                any = group->is_partial = true;
        }
    }
    if (!any)
        return;
    MAP_EACH (entry, &matcher->groups) {
        struct name_group *group = entry->value;
        group->bearers.count = group->resolvers.count = 0;
    }
    collect_groups(matcher);
}

static void add_function(struct matcher *matcher, struct probed_name *probed, const struct image_function *function) {
    VECTOR_PUSH_IN(matcher->query->arena, &probed->functions, function);
    if (function->hazard)
        probed->refusal = function->hazard;
}

static bool has_function(const struct probed_name *probed, const struct image_function *function) {
    VECTOR_EACH (known, &probed->functions)
        if (*known == function)
            return true;
    return false;
}

/* Once the loader has chosen, the implementations for other CPUs, which may be beyond patching, do not matter. */
static address_vector list_choices(const struct provider_query *query, const struct image_function *resolver) {
    address_vector entries = {0};
    if (query->code)
        query->code->ifunc_choices(query->code->self, resolver, &entries);
    uint64_t slot = query->read_pointer ? image_ifunc_slot(query->image, resolver->ranges[0].start) : 0;
    uint64_t chosen = slot ? query->read_pointer(query->memory, slot) : 0;
    if (entries.items && addresses_contain(&entries, chosen)) {
        entries.items[0] = chosen;
        entries.count = 1;
    }
    return entries;
}

static void add_choices(struct matcher *matcher, struct probed_name *probed, const struct image_function *resolver) {
    address_vector entries = list_choices(matcher->query, resolver);
    bool has_choice = false;
    VECTOR_EACH (entry, &entries) {
        const struct image_function *choice = image_function_at(matcher->query->image, *entry);
        if (!choice || choice->ranges[0].start != *entry || choice->is_ifunc_resolver)
            continue;
        has_choice = true;
        if (!has_function(probed, choice))
            add_function(matcher, probed, choice);
    }
    VECTOR_FREE(&entries);
    if (!has_choice)
        probed->refusal = "it is an IFUNC whose choices are not in its file; probe the implementation by its own name";
}

/* glibc's resolvers of these look the kernel's code up by name, and return their own only if there is none. */
static bool resolves_into_vdso(const char *name) {
    name += strspn(name, "_");
    return string_equals(name, "time") || string_equals(name, "gettimeofday");
}

static void list_ifuncs(struct matcher *matcher) {
    VECTOR_EACH (function, matcher->functions) {
        if (!function->is_ifunc_resolver)
            continue;
        const struct image_name *name = function->names;
        while (!name->is_ifunc && name + 1 < function->names + function->name_count)
            name++;
        VECTOR_PUSH_IN(&matcher->arena, &matcher->ifuncs,
                       {function, name->shown, list_choices(matcher->query, function)});
    }
}

static bool shares_choice(const struct matcher *matcher, const struct name_group *group, const struct ifunc *other) {
    VECTOR_EACH (resolver, &group->resolvers)
        VECTOR_EACH (own, &matcher->ifuncs)
            for (size_t i = 0; own->resolver == *resolver && i < own->choices.count; i++)
                if (addresses_contain(&other->choices, own->choices.items[i]))
                    return true;
    return false;
}

static bool has_name(const string_vector *names, const char *name) {
    VECTOR_EACH (known, names)
        if (string_equals(*known, name))
            return true;
    return false;
}

/* IFUNCs that choose the same code, as memcpy and memmove do, are one probe. */
static bool join_ifuncs(struct matcher *matcher, struct name_group *group) {
    if (matcher->ifuncs.count == 0)
        list_ifuncs(matcher);
    string_vector names = {0};
    VECTOR_EACH (other, &matcher->ifuncs)
        if (!has_name(&names, other->name) && shares_choice(matcher, group, other))
            VECTOR_PUSH_IN(&matcher->arena, &names, other->name);
    if (names.count < 2)
        return false;
    group->name = image_shared_name(matcher->query->arena, names.items, names.count);
    group->bearers.count = group->resolvers.count = 0;
    VECTOR_EACH (function, matcher->functions) {
        size_t i = 0;
        while (i < function->name_count && !has_name(&names, function->names[i].shown))
            i++;
        if (i < function->name_count)
            VECTOR_PUSH_IN(&matcher->arena, function->names[i].is_ifunc ? &group->resolvers : &group->bearers,
                           function);
    }
    return true;
}

static void take_group(struct matcher *matcher, struct name_group *group) {
    group->is_taken = true;
    bool is_shared = group->sharing || (group->resolvers.count && join_ifuncs(matcher, group));
    if (group->sharing)
        group->bearers = (function_vector){group->sharing->functions.items, group->sharing->functions.count, 0};
    struct probed_name probed = {.name.function = group->name, .is_shared = is_shared};
    VECTOR_EACH (bearer, &group->bearers)
        add_function(matcher, &probed, *bearer);
    VECTOR_EACH (resolver, &group->resolvers) {
        if (resolves_into_vdso(group->name))
            probed.refusal = "its code is in the vDSO, which belongs to the kernel and is not patched";
        else
            add_choices(matcher, &probed, *resolver);
    }
    bool is_new = probed.refusal != NULL;
    VECTOR_EACH (function, &probed.functions) {
        bool *claimed = &matcher->claimed[*function - matcher->functions->items];
        is_new |= !*claimed;
        *claimed = true;
    }
    if (is_new)
        VECTOR_PUSH_IN(matcher->query->arena, &matcher->found, probed);
}

static void take_groups(struct matcher *matcher, bool of_resolvers) {
    for (size_t i = 0; i < candidate_count(matcher); i++) {
        struct name_group *group = of_resolvers ? matcher->best[i].as_ifunc : matcher->best[i].own;
        bool is_claimed = matcher->claimed[candidate(matcher, i) - matcher->functions->items];
        if (group && !group->is_taken && (of_resolvers || !is_claimed))
            take_group(matcher, group);
    }
}

probed_name_vector function_names_match(const struct provider_query *query) {
    const char *wanted = query->description->function;
    if (!image_may_have_function(query->image, wanted))
        return (probed_name_vector){0};
    struct matcher matcher = {.query = query,
                              .functions = image_functions(query->image),
                              .wanted = wanted,
                              .exact = probe_field_unquoted(query->arena, wanted),
                              .literal_length = strcspn(wanted, "*?[\\"),
                              .is_pattern = probe_field_is_pattern(wanted),
                              .by_symbol = wanted[0] == '_' || strchr(wanted, '(')};
    const function_vector *named =
        wanted[0] && !strchr(wanted, '|') ? image_functions_named(query->image, matcher.exact) : NULL;
    /* The index has parameters only for the functions that are overloaded. */
    set_candidates(&matcher, named && (named->count || !strchr(wanted, '(')) ? named : NULL);
    matcher.claimed = ARENA_ARRAY(&matcher.arena, bool, matcher.functions->count);
    /* A name such as `operator*` or `Box<char*>::get` is no pattern, and names no template, where a function has it. */
    matcher.is_exact_only = wanted[0];
    if (matcher.is_exact_only)
        collect_groups(&matcher);
    if (matcher.groups.entries.count == 0) {
        matcher.is_exact_only = false;
        if (matcher.candidates)
            set_candidates(&matcher, NULL);
        collect_groups(&matcher);
    }
    /* Mangled names spell out the parameters too, so `*Shape*` would find more in them than was meant. */
    if (matcher.groups.entries.count == 0 && !matcher.by_symbol && matcher.literal_length == 0) {
        matcher.by_symbol = true;
        collect_groups(&matcher);
    }
    if (matcher.by_symbol && matcher.groups.entries.count)
        separate_overloads(&matcher);
    take_groups(&matcher, true); /* first, so that calls count as `strlen`, not `__strlen_avx2` */
    take_groups(&matcher, false);
    VECTOR_EACH (ifunc, &matcher.ifuncs)
        VECTOR_FREE(&ifunc->choices);
    map_free(&matcher.groups);
    arena_free(&matcher.arena);
    return matcher.found;
}
