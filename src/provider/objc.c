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

static void objc_list_probes(const struct provider_query *query) {
    const char *provider = provider_name_for(query, "objc");
    VECTOR_EACH (method, image_objc_methods(query->image)) {
        if (!probe_field_matches(query->description->module, method->owner) ||
            !probe_field_matches(query->description->function, method->selector))
            continue;
        struct probed_name probed = {.name = {{{provider, method->owner, method->selector, ""}}}};
        const struct image_function *function = image_function_at(query->image, method->address);
        if (function && function->ranges[0].start == method->address)
            VECTOR_PUSH_IN(query->arena, &probed.functions, function);
        else
            probed.refusal = "its implementation is not the start of a function";
        probed.amend = objc_returns_in_memory(method->types) ? skip_result_pointer : NULL;
        probed_name_report(query, &probed);
    }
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
