/* engine/probe_table.h: gives each distinct probe name an id, from 1. BEGIN, END and ERROR have DTrace's. */
#pragma once

#include "base/map.h"
#include "base/probe_name.h"
#include "base/text.h"

struct probe_table {
    struct arena arena;
    struct map ids;
    VECTOR(const struct probe_name *) names;
    struct text key;
};

void probe_table_open(struct probe_table *table);
void probe_table_close(struct probe_table *table);
/* Copies the name. */
uint32_t probe_table_add(struct probe_table *table, const struct probe_name *name);
/* NULL for an unknown id. */
const struct probe_name *probe_table_name(const struct probe_table *table, uint32_t id);
