/* The objc provider: a probe on each method's implementation, so that calls to super, through cached IMPs and to
 * swizzled methods are all seen. The module is the class, and the function is the selector with its sign. */
#include "image/objc.h"
#include "provider/common.h"

static bool objc_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "objc");
}

/* Skips the hidden result pointer, so that arg0 is always self. */
static void skip_result_pointer(const struct provider_query *query, const struct probed_name *probed,
                                struct provider_probe *probe) {
    (void)probed;
    struct site *site = arena_copy(query->arena, probe->sites, sizeof(*site));
    if (site->kind != SITE_EXITS) {
        site->arguments++;
        site->argument_count--;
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

static void mention_folded(const struct provider_query *query) {
    const struct objc_method *example = NULL, *example_twin = NULL;
    size_t count = 0;
    VECTOR_EACH (method, image_objc_methods(query->image)) {
        const struct objc_method *twin = twin_of(query, method);
        if (twin && method_matches(query, twin) && count++ == 0) {
            example = method;
            example_twin = twin;
        }
    }
    if (count)
        notice(query->notices,
               "gcc folded %zu method%s of %s into others with the same body, whose probes fire for "
               "both: %s's %s for %s's %s",
               count, count == 1 ? "" : "s", image_facts(query->image)->name, example_twin->owner,
               example_twin->selector, example->owner, example->selector);
}

static void objc_list_probes(const struct provider_query *query) {
    const char *provider = provider_name_for(query, "objc");
    bool has_match = false;
    VECTOR_EACH (method, image_objc_methods(query->image)) {
        if (!method_matches(query, method))
            continue;
        has_match = true;
        struct probed_name probed = {.name = {{{provider, method->owner, method->selector, ""}}}};
        const struct image_function *function = image_function_at(query->image, method->address);
        if (function && function->ranges[0].start == method->address)
            VECTOR_PUSH_IN(query->arena, &probed.functions, function);
        else
            probed.refusal = "its implementation is not the start of a function";
        probed.amend = objc_returns_in_memory(method->types) ? skip_result_pointer : NULL;
        probed_name_report(query, &probed);
    }
    if (has_match && query->pid)
        mention_folded(query);
}

static enum probe_field objc_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    enum probe_field furthest = PROBE_PROVIDER;
    VECTOR_EACH (method, image_objc_methods(query->image)) {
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
    .serves = objc_serves,
    .list_probes = objc_list_probes,
    .suggest = objc_suggest,
};
