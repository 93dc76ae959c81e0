/* engine/kernel/catalog.h: the probes that the kernel has: syscall, profile, proc, sched, io and sdt. */
#pragma once

#include "engine/kernel/types.h"
#include "engine/lookup.h"

enum hook_type { HOOK_TRACEPOINT, HOOK_NEXT_THREAD, HOOK_SYSCALL, HOOK_PROFILE, HOOK_UPROBE };

/* How probes come to fire. Those on one tracepoint fire in the order of their kinds' addresses. */
struct hook_kind {
    const char *provider, *name;
    enum hook_type type;
    const char *tracepoint, *routine, *filter;
    const struct foreign_signature *signature;
    const char *older_tracepoint; /* for kernels that lack the first */
};

struct kernel_probe {
    struct probe_name name;
    const struct hook_kind *kind;
    const struct tracepoint *tracepoint; /* of an sdt probe */
    uint64_t number;                     /* of a system call, twice over and plus 1 for its return; or an interval */
};

extern const struct hook_kind uprobe_kind;

/* Only a description that names sdt matches its probes, unless it is for a listing. */
void catalog_match(struct kernel_types *types, const struct probe_name *description, bool is_listing,
                   void (*found)(void *self, const struct kernel_probe *probe), void *self);
void catalog_near_names(struct kernel_types *types, const struct probe_name *description, struct near_names *near);
/* Whether the description spells out one of these providers, or a profile probe. */
bool catalog_claims(const struct probe_name *description);
/* The same for those that the in-process engine lacks. */
bool catalog_alone_has(const struct probe_name *description);
/* Whether it asks for samples of blocked threads, which only the in-process engine takes. */
bool catalog_lacks(const struct probe_name *description);
