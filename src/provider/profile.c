/* The profile provider: samples at any rate. Its ticks belong to no process, and are in engine/own_probes.c. */
#include "provider/profile.h"

#include "base/clock.h"
#include "base/options.h"
#include "provider/common.h"

#include <string.h>

#define SHORTEST_INTERVAL (200 * MICROSECOND)

static const char *const listed[] = {"profile-97",   "profile-199",  "profile-499", "profile-997",
                                     "profile-1999", "profile-4001", "profile-4999"};

static void match_name(const struct probe_name *description, const char *name, profile_probe_vector *found) {
    struct profile_probe probe = {{{{"profile", "", "", name}}}, .is_blocked = string_starts_with(name, "blocked-")};
    if ((probe.is_blocked || string_starts_with(name, "profile-")) && probe_name_matches(description, &probe.name) &&
        options_parse_interval(strchr(name, '-') + 1, &probe.interval) && probe.interval >= SHORTEST_INTERVAL)
        VECTOR_PUSH(found, probe);
}

void profile_match(const struct probe_name *description, profile_probe_vector *found) {
    if (description->name[0] && !probe_field_is_pattern(description->name)) {
        match_name(description, description->name, found);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(listed); i++)
        match_name(description, listed[i], found);
    if (string_starts_with(description->name, "blocked"))
        match_name(description, "blocked-97", found);
}

bool profile_names_rate(const struct probe_name *description) {
    profile_probe_vector found = {0};
    profile_match(description, &found);
    bool has_any = found.count > 0;
    VECTOR_FREE(&found);
    return has_any;
}

static bool profile_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "profile");
}

static void profile_list_probes(const struct provider_query *query) {
    profile_probe_vector found = {0};
    if (query->is_executable && !query->names_pid)
        profile_match(query->description, &found);
    VECTOR_EACH (probe, &found)
        query->found(query->self, &(struct provider_probe){.name = probe->name});
    VECTOR_FREE(&found);
}

static enum probe_field profile_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    if (!query->description->provider[0] || query->names_pid)
        return PROBE_FIELDS;
    return probe_suggest(query, &(struct probe_name){{{"profile", "", "", "profile-997"}}}, suggestions, PROBE_MODULE);
}

const struct provider profile_provider = {
    .name = "profile",
    .serves = profile_serves,
    .list_probes = profile_list_probes,
    .suggest = profile_suggest,
};
