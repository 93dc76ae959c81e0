/* engine/inproc/lease.h: the sites and tables of one loaded module, which forked children share, and which are used
 * again once the last of them has let go. A silent child may still run such a site's trampoline, so the agent follows
 * nothing in a site before it knows that it is traced. */
#pragma once

#include "engine/inproc/store.h"

struct lease;

/* Start from zero. */
struct leases {
    struct map spare;            /* by kind of room: a vector of places */
    VECTOR(uint32_t) sites;      /* every one that was ever taken */
    address_vector early_probes; /* those of sites that fired early and have gone */
};

struct lease *lease_open(void);
struct lease *lease_share(struct lease *lease);
void lease_drop(struct leases *leases, struct store *store, struct lease *lease);
/* As the store's own. With no lease, the room is taken for good. */
bool lease_add_site(struct leases *leases, struct store *store, struct lease *lease, const struct abi_site *site,
                    uint32_t *index, struct error *err);
bool lease_add_table(struct leases *leases, struct store *store, struct lease *lease, const void *bytes, size_t size,
                     uint32_t *offset, struct error *err);
/* The sorted ids of the return probes that fired at a tail jump. They are a target's word. */
const address_vector *leases_early_probes(struct leases *leases, const struct store *store);
void leases_close(struct leases *leases);
