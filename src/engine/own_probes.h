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
