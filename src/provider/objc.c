/* The objc provider: a probe on each method's implementation, so that calls to super, through cached IMPs and to
 * swizzled methods are all seen. The module is the class, and the function is the selector with its sign. */
#include "image/objc.h"
#include "provider/common.h"

static bool objc_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "objc");
}

struct method_detail {
    bool returns_in_memory;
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
    struct probed_name probed = {
        {{{provider, method->owner, method->selector, ""}}}, .amend = amend_site, .detail = detail};
    const struct image_function *function = image_function_at(query->image, method->address);
    if (function && function->ranges[0].start == method->address)
        VECTOR_PUSH_IN(query->arena, &probed.functions, function);
    else
        probed.refusal = "its implementation is not the start of a function";
    probed_name_report(query, &probed);
}

static void mention_sharing(const struct provider_query *query, const struct objc_methods *methods,
                            const struct objc_method *method) {
    const struct objc_method *other = NULL;
    if (method > methods->items && method[-1].address == method->address)
        other = method - 1;
    else if (method + 1 < methods->items + methods->count && method[1].address == method->address)
        other = method + 1;
    if (other)
        notice(query->notices,
               "the linker merged %s's %s with %s's %s, so its probes fire for both; link without --icf", method->owner,
               method->selector, other->owner, other->selector);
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
    VECTOR_EACH (method, methods) {
        if (!method_matches(query, method))
            continue;
        details = details ? details : find_details(query, methods);
        mention_sharing(query, methods, method);
        report_method(query, provider, method, &details[method - methods->items]);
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
