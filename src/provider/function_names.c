#include "provider/function_names.h"

#include "base/map.h"
#include "image/demangle.h"

#include <fnmatch.h>

struct name_group {
    const char *name;
    function_vector bearers;
    bool is_partial; /* found by its mangled form, and another overload was not */
    bool is_taken;
};

struct matcher {
    const struct provider_query *query;
    const struct image_functions *functions;
    const char *wanted;
    size_t literal_length; /* of what comes before the first wildcard */
    bool is_pattern, by_symbol;
    struct map groups; /* by name */
    struct arena arena;
    struct name_group **best; /* for each function, the group of its best name that matched */
    bool *claimed;            /* for each function, whether a name that was taken stands for it */
    probed_name_vector found;
};

static bool text_matches(const struct matcher *matcher, const char *name) {
    const char *wanted = matcher->wanted;
    if (strncmp(wanted, name, matcher->literal_length) != 0)
        return false;
    return !wanted[0] || string_equals(wanted, name) || (matcher->is_pattern && fnmatch(wanted, name, 0) == 0);
}

/* `geo::scale(int)` names one overload. */
static bool overload_matches(const struct matcher *matcher, const struct image_name *name) {
    return string_starts_with(matcher->wanted, name->shown) && matcher->wanted[strlen(name->shown)] == '(' &&
           string_equals(matcher->wanted, demangle(matcher->query->arena, name->symbol, DEMANGLE_OVERLOAD));
}

static bool name_matches(const struct matcher *matcher, const struct image_name *name) {
    return text_matches(matcher, name->shown) ||
           (matcher->by_symbol && name->symbol != name->shown &&
            (text_matches(matcher, name->symbol) || overload_matches(matcher, name)));
}

static struct name_group *join_group(struct matcher *matcher, const char *name, const struct image_function *function) {
    struct map_entry *entry = map_insert(&matcher->groups, name, strlen(name));
    if (!entry->value)
        entry->value = arena_copy(&matcher->arena, &(struct name_group){.name = name}, sizeof(struct name_group));
    struct name_group *group = entry->value;
    if (group->bearers.count == 0 || group->bearers.items[group->bearers.count - 1] != function)
        VECTOR_PUSH_IN(&matcher->arena, &group->bearers, function);
    return group;
}

static void collect_groups(struct matcher *matcher) {
    VECTOR_EACH (function, matcher->functions) {
        /* Nothing calls a signal stub, so only its own name asks for it. */
        if (function->is_signal_stub && matcher->is_pattern)
            continue;
        struct name_group **best = &matcher->best[function - matcher->functions->items];
        *best = NULL;
        for (const struct image_name *name = function->names; name < function->names + function->name_count; name++) {
            if (!name_matches(matcher, name))
                continue;
            const char *shown = name->shown;
            const struct name_group *known = matcher->by_symbol ? map_get_string(&matcher->groups, shown) : NULL;
            if (known && known->is_partial)
                shown = demangle(matcher->query->arena, name->symbol, DEMANGLE_OVERLOAD);
            struct name_group *group = join_group(matcher, shown, function);
            *best = *best ? *best : group;
        }
    }
}

/* A mangled name may pick one overload out of several, which then needs a name of its own. */
static void separate_overloads(struct matcher *matcher) {
    bool any = false;
    VECTOR_EACH (function, matcher->functions) {
        for (size_t i = 0; i < function->name_count && !matcher->best[function - matcher->functions->items]; i++) {
            struct name_group *group = map_get_string(&matcher->groups, function->names[i].shown);
            if (group)
                any = group->is_partial = true;
        }
    }
    if (!any)
        return;
    MAP_EACH (entry, &matcher->groups)
        ((struct name_group *)entry->value)->bearers.count = 0;
    collect_groups(matcher);
}

static void add_function(struct matcher *matcher, struct probed_name *probed, const struct image_function *function,
                         uint64_t choice_slot, bool check_repeats) {
    for (size_t i = 0; check_repeats && i < probed->functions.count; i++) {
        if (probed->functions.items[i] == function) {
            probed->choice_slots.items[i] = 0; /* it has a second way to run */
            return;
        }
    }
    VECTOR_PUSH_IN(matcher->query->arena, &probed->functions, function);
    VECTOR_PUSH_IN(matcher->query->arena, &probed->choice_slots, choice_slot);
    if (function->hazard)
        probed->refusal = function->hazard;
}

static void add_choices(struct matcher *matcher, struct probed_name *probed, const struct image_function *resolver) {
    const struct provider_query *query = matcher->query;
    address_vector entries = {0};
    if (query->code)
        query->code->ifunc_choices(query->code->self, resolver, &entries);
    uint64_t slot = image_ifunc_slot(query->image, resolver->ranges[0].start);
    bool has_choice = false;
    VECTOR_EACH (entry, &entries) {
        const struct image_function *choice = image_function_at(query->image, *entry);
        if (choice && choice->ranges[0].start == *entry && !choice->is_ifunc_resolver) {
            add_function(matcher, probed, choice, slot, true);
            has_choice = true;
        }
    }
    VECTOR_FREE(&entries);
    if (!has_choice)
        probed->refusal = "it is an IFUNC whose choices are not in its file; probe the implementation by its own name";
}

/* glibc's resolvers of these look the kernel's code up by name, and return their own only if there is none. */
static bool resolves_into_vdso(const struct image_function *resolver) {
    const char *name = resolver->names[0].symbol + strspn(resolver->names[0].symbol, "_");
    return string_equals(name, "time") || string_equals(name, "gettimeofday");
}

static void take_group(struct matcher *matcher, struct name_group *group) {
    group->is_taken = true;
    struct probed_name probed = {.name.function = group->name};
    bool has_resolver = false;
    VECTOR_EACH (bearer, &group->bearers) {
        has_resolver |= (*bearer)->is_ifunc_resolver;
        if (!(*bearer)->is_ifunc_resolver)
            add_function(matcher, &probed, *bearer, 0, has_resolver);
        else if (resolves_into_vdso(*bearer))
            probed.refusal = "its code is in the vDSO, which belongs to the kernel and is not patched";
        else
            add_choices(matcher, &probed, *bearer);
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
    for (size_t i = 0; i < matcher->functions->count; i++) {
        struct name_group *group = matcher->best[i];
        if (group && !group->is_taken && !matcher->claimed[i] &&
            matcher->functions->items[i].is_ifunc_resolver == of_resolvers)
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
                              .literal_length = strcspn(wanted, "*?[\\"),
                              .is_pattern = probe_field_is_pattern(wanted),
                              .by_symbol = wanted[0] == '_' || strchr(wanted, '(')};
    matcher.best = ARENA_ARRAY(&matcher.arena, struct name_group *, matcher.functions->count);
    matcher.claimed = ARENA_ARRAY(&matcher.arena, bool, matcher.functions->count);
    collect_groups(&matcher);
    /* Mangled names spell out the parameters too, so `*Shape*` would find more in them than was meant. */
    if (matcher.groups.entries.count == 0 && !matcher.by_symbol && matcher.literal_length == 0) {
        matcher.by_symbol = true;
        collect_groups(&matcher);
    }
    if (matcher.by_symbol && matcher.groups.entries.count)
        separate_overloads(&matcher);
    take_groups(&matcher, true); /* first, so that calls count as `strlen`, not `__strlen_avx2` */
    take_groups(&matcher, false);
    map_free(&matcher.groups);
    arena_free(&matcher.arena);
    return matcher.found;
}
