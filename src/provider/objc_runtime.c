/* The objc_runtime provider: each message to nil, as GCC's runtime looks up its method. */
#include "provider/common.h"

static const char *const lookups[] = {"objc_msg_lookup", "objc_msg_lookup_super"};

#define TEXT(type) (&(const struct foreign_type){.kind = FOREIGN_TEXT, .name = (type)})

static const struct foreign_argument arguments[] = {{TEXT("string"), NULL, 0}, {TEXT("void *"), NULL, 1}};
static const struct foreign_signature signature = {.arguments = arguments, .count = COUNT_OF(arguments)};

static bool objc_runtime_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "objc_runtime");
}

static void objc_runtime_list_probes(const struct provider_query *query) {
    if (!probe_field_matches(query->description->name, "nil-message") || !module_matches(query))
        return;
    for (uint32_t is_super = 0; is_super < COUNT_OF(lookups); is_super++) {
        const char *name = lookups[is_super];
        uint64_t address =
            probe_field_matches(query->description->function, name) ? image_symbol(query->image, name) : 0;
        const struct image_function *function = address ? image_function_at(query->image, address) : NULL;
        if (!function)
            continue;
        struct site site = {SITE_NIL_MESSAGE, function, address, .operation = is_super};
        struct provider_probe probe = {
            {{{provider_name_for(query, "objc_runtime"), image_facts(query->image)->name, name, "nil-message"}}},
            arena_copy(query->arena, &site, sizeof(site)),
            1,
            .signature = query->with_types ? &signature : NULL};
        query->found(query->self, &probe);
    }
}

static enum probe_field objc_runtime_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    if (!query->description->provider[0] || !image_symbol(query->image, lookups[0]))
        return PROBE_FIELDS;
    struct probe_name name = {{{"objc_runtime", image_facts(query->image)->name, lookups[0], "nil-message"}}};
    return probe_suggest(query, &name, suggestions, PROBE_MODULE);
}

const struct provider objc_runtime_provider = {
    .name = "objc_runtime",
    .serves = objc_runtime_serves,
    .list_probes = objc_runtime_list_probes,
    .suggest = objc_runtime_suggest,
};
