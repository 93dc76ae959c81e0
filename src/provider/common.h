/* provider/common.h: what the providers of a module's code share: its names, and where arguments are. */
#pragma once

#include "provider/provider.h"

/* `libc`, `libc.so` and `libc.so.6` all name libc.so.6, and `a.out` or its command names the executable. */
bool module_matches(const struct provider_query *query);
void module_suggest(const struct provider_query *query, struct suggestions *suggestions);
/* The provider's name with the pid, if there is one. */
const char *provider_name_for(const struct provider_query *query, const char *provider);

/* For a provider whose name takes no pid: `syscall$target` asks for it, but `*$target` does not. */
bool provider_is_meant(const struct provider_query *query, const char *provider);
/* Offers `candidate`'s name in the first field where it differs from the description. Returns the later of that field
 * and `furthest`. */
enum probe_field probe_suggest(const struct provider_query *query, const struct probe_name *candidate,
                               struct suggestions *suggestions, enum probe_field furthest);

/* One function name, and the code that goes by it. */
struct probed_name {
    struct probe_name name; /* but for its last field */
    function_vector functions;
    const char *refusal;
    bool is_shared;
    /* NULL, or amends each probe before it is reported. */
    void (*amend)(const struct provider_query *query, const struct probed_name *probed, struct provider_probe *probe);
    void *detail; /* for `amend` */
};

/* Reports those of its entry, return and offset probes that the description's last field matches. */
void probed_name_report(const struct provider_query *query, const struct probed_name *probed);
