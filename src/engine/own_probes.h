/* engine/own_probes.h: the probes that fire in dowse itself: BEGIN, END, ERROR and tick-N. */
#pragma once

#include "engine/probe_table.h"

struct own_probe {
    uint32_t id;
    uint64_t interval; /* of a tick; else 0 */
};

typedef VECTOR(struct own_probe) own_probe_vector;

/* Appends, on the heap, those that a description matches. */
void own_probes_match(struct probe_table *table, const struct probe_name *description, own_probe_vector *found);
/* Whether it spells out one of them, so that no process can have a match. */
bool own_probes_claim(const struct probe_name *description);

/* The clauses of one of them. */
struct own_firing {
    uint32_t probe;
    uint64_t interval, due; /* of a tick */
    VECTOR(uint32_t) clauses;
    uint32_t *routines; /* the in-process engine's code for each */
};

typedef VECTOR(struct own_firing) own_firing_vector;

/* Gives the clause to each of them that its description matches. */
void own_firings_add(own_firing_vector *firings, struct arena *arena, struct probe_table *table,
                     const struct probe_name *description, uint32_t clause);
/* NULL if the probe has no clause. */
const struct own_firing *own_firings_find(const own_firing_vector *firings, uint32_t probe);
void own_firings_start(own_firing_vector *firings, uint64_t now);
/* Shortens a wait so that it ends at the next tick. */
uint64_t own_firings_wait(const own_firing_vector *firings, uint64_t now, uint64_t timeout);
/* The next tick to fire, or NULL. Those that came due while dowse was busy still fire, in order; those of a long stop
 * do not. */
const struct own_firing *own_firings_due(own_firing_vector *firings, uint64_t now);
