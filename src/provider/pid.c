/* The pid provider: the entry, the exits and every instruction of any function. */
#include "provider/function_names.h"

static bool pid_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "pid");
}

static void pid_list_probes(const struct provider_query *query) {
    if (!module_matches(query))
        return;
    const char *provider = provider_name_for(query, "pid");
    probed_name_vector names = function_names_match(query);
    VECTOR_EACH (probed, &names) {
        probed->name.provider = provider;
        probed->name.module = image_facts(query->image)->name;
        probed_name_report(query, probed);
    }
}

static enum probe_field pid_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    if (!module_matches(query)) {
        module_suggest(query, &suggestions[PROBE_MODULE]);
        return PROBE_MODULE;
    }
    if (function_names_match(query).count == 0) {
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
    .serves = pid_serves,
    .list_probes = pid_list_probes,
    .suggest = pid_suggest,
};
