/* provider/profile.h: the profile provider's probes, which have a rate in place of sites. */
#pragma once

#include "base/probe_name.h"
#include "base/vector.h"

struct profile_probe {
    struct probe_name name; /* its last field may be the description's own */
    uint64_t interval;
    bool is_blocked; /* `blocked-N`, which samples the threads that are waiting, not those that run */
};

typedef VECTOR(struct profile_probe) profile_probe_vector;

/* Appends, on the heap, those that a description matches. */
void profile_match(const struct probe_name *description, profile_probe_vector *found);
bool profile_names_rate(const struct probe_name *description);
