/* The objc provider: a probe on each method's implementation, so that calls to super, through cached IMPs and to
 * swizzled methods are all seen. The module is the class, and the function is the selector with its sign. */
#include "image/objc.h"
#include "base/map.h"
#include "provider/common.h"

static bool objc_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "objc");
}

struct method_detail {
    bool returns_in_memory, is_shared;
    function_vector folded;
};

static void amend_site(const struct provider_query *query, const struct probed_name *probed,
                       struct provider_probe *probe) {
    const struct method_detail *detail = probed->detail;
    struct site *site = arena_copy(query->arena, probe->sites, sizeof(*site));
    if (detail->returns_in_memory && site->kind != SITE_EXITS) { /* so that arg0 is self, not the hidden pointer */
        site->arguments++;
        site->argument_count--;
    }
    if (site->kind != SITE_INSTRUCTION) {
        site->folded = detail->folded.items;
        site->folded_count = detail->folded.count;
    }
    probe->sites = site;
}

/* gcc turns a method whose body equals another's into a jump to it. No source can call an implementation directly, so
 * such a jump is never a message. */
static const struct objc_method *twin_of(const struct provider_query *query, const struct objc_method *method) {
    enum { LONGEST_JUMP = 9 }; /* with a branch target mark before it */
    const struct image_function *function = image_function_at(query->image, method->address);
    if (!query->code || !function || function->ranges[0].end - method->address > LONGEST_JUMP)
        return NULL;
    flow_step_vector steps = {0};
    query->code->steps(query->code->self, function, &steps);
    uint64_t target = steps.count && steps.count <= 2 ? steps.items[steps.count - 1].target : 0;
    VECTOR_FREE(&steps);
    return target == method->address ? NULL : image_objc_method_at(query->image, target);
}

static bool method_matches(const struct provider_query *query, const struct objc_method *method) {
    return probe_field_matches(query->description->module, method->owner) &&
           probe_field_matches(query->description->function, method->selector);
}

/* An element for each method. */
static struct method_detail *find_details(const struct provider_query *query, const struct objc_methods *methods) {
    struct method_detail *details = ARENA_ARRAY(query->arena, struct method_detail, methods->count);
    VECTOR_EACH (method, methods) {
        details[method - methods->items].returns_in_memory = objc_returns_in_memory(method->types);
        const struct objc_method *twin = twin_of(query, method);
        if (twin)
            VECTOR_PUSH_IN(query->arena, &details[twin - methods->items].folded,
                           image_function_at(query->image, method->address));
    }
    return details;
}

static void report_method(const struct provider_query *query, const char *provider, const struct objc_method *method,
                          struct method_detail *detail) {
    struct probed_name probed = {{{{provider, method->owner, method->selector, ""}}},
                                 .is_shared = detail->is_shared,
                                 .amend = amend_site,
                                 .detail = detail};
    const struct image_function *function = image_function_at(query->image, method->address);
    if (function && function->ranges[0].start == method->address)
        VECTOR_PUSH_IN(query->arena, &probed.functions, function);
    else
        probed.refusal = "its implementation is not the start of a function";
    probed_name_report(query, &probed);
}

static const char *join_names(const struct provider_query *query, const struct objc_method *first, size_t count,
                              bool of_owners) {
    struct map seen = {0};
    const char **names = ARENA_ARRAY(query->arena, const char *, count);
    for (const struct objc_method *method = first; method < first + count; method++) {
        const char *name = of_owners ? method->owner : method->selector;
        if (!map_get_string(&seen, name))
            names[seen.entries.count] = name;
        map_put_string(&seen, name, names);
    }
    const char *joined = image_shared_name(query->arena, names, seen.entries.count);
    map_free(&seen);
    return joined;
}

/* Methods that the linker folded are one probe, named for all of them. Returns how many there are from `first` on. */
static size_t join_methods(const struct provider_query *query, const struct objc_methods *methods,
                           const struct objc_method *first, struct objc_method *joined) {
    size_t count = 1;
    while (first + count < methods->items + methods->count && first[count].address == first->address)
        count++;
    *joined = *first;
    if (count > 1) {
        joined->owner = join_names(query, first, count, true);
        joined->selector = join_names(query, first, count, false);
    }
    return count;
}

static void list_added(const struct provider_query *query, const char *provider) {
    for (const struct objc_added_method *added = query->added.first; added != query->added.end; added = added->next) {
        struct method_detail *detail = ARENA_NEW(query->arena, struct method_detail);
        detail->returns_in_memory = objc_returns_in_memory(added->method.types);
        if (method_matches(query, &added->method))
            report_method(query, provider, &added->method, detail);
    }
}

static void objc_list_probes(const struct provider_query *query) {
    const char *provider = provider_name_for(query, "objc");
    if (query->added.first)
        return list_added(query, provider);
    const struct objc_methods *methods = image_objc_methods(query->image);
    struct method_detail *details = NULL;
    for (size_t i = 0, count; i < methods->count; i += count) {
        struct objc_method joined;
        count = join_methods(query, methods, &methods->items[i], &joined);
        bool is_wanted = count > 1 && method_matches(query, &joined);
        for (size_t j = i; j < i + count; j++)
            is_wanted |= method_matches(query, &methods->items[j]);
        if (!is_wanted)
            continue;
        details = details ? details : find_details(query, methods);
        details[i].is_shared = count > 1;
        report_method(query, provider, &joined, &details[i]);
    }
}

static bool is_category_of(const char *owner, const char *class) {
    return string_starts_with(owner, class) && owner[strlen(class)] == '(';
}

static enum probe_field objc_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    enum probe_field furthest = PROBE_PROVIDER;
    VECTOR_EACH (method, image_objc_methods(query->image)) {
        const struct probe_name *wanted = query->description;
        if (is_category_of(method->owner, wanted->module) && probe_field_matches(wanted->function, method->selector) &&
            *wanted->function && !string_equals(wanted->function, "*")) {
            suggestions_settle(&suggestions[PROBE_MODULE], method->owner);
            return PROBE_MODULE;
        }
        if (probe_field_matches(wanted->module, method->owner) &&
            probe_field_matches(wanted->function, method->selector + 1))
            suggestions_settle(&suggestions[PROBE_FUNCTION], method->selector); /* the sign was left out */
        enum probe_field field = PROBE_NAME;
        if (!probe_field_matches(query->description->module, method->owner))
            field = PROBE_MODULE;
        else if (!probe_field_matches(query->description->function, method->selector))
            field = PROBE_FUNCTION;
        if (field != PROBE_NAME)
            suggestions_offer(&suggestions[field], field == PROBE_MODULE ? method->owner : method->selector);
        furthest = MAX(furthest, field);
    }
    suggestions_offer(&suggestions[PROBE_NAME], "entry");
    suggestions_offer(&suggestions[PROBE_NAME], "return");
    return furthest == PROBE_PROVIDER ? PROBE_FIELDS : furthest;
}

const struct provider objc_provider = {
    .name = "objc",
    .lists_added = true,
    .serves = objc_serves,
    .list_probes = objc_list_probes,
    .suggest = objc_suggest,
};
