/* engine/probe_table.h: gives each distinct probe name an id, from 1. BEGIN, END and ERROR have DTrace's. */
#pragma once

#include "base/map.h"
#include "base/probe_name.h"
#include "base/text.h"

struct probe_table {
    struct arena arena;
    struct map ids;
    VECTOR(const struct probe_name *) names;
    struct map jumpers; /* by provider, module and function */
    struct text key;
};

void probe_table_open(struct probe_table *table);
void probe_table_close(struct probe_table *table);
/* Copies the name. */
uint32_t probe_table_add(struct probe_table *table, const struct probe_name *name);
/* NULL for an unknown id. */
const struct probe_name *probe_table_name(const struct probe_table *table, uint32_t id);
/* Notes that the probe's function can leave by a jump, and so can be entered again before it returns. */
void probe_table_note_jump(struct probe_table *table, const struct probe_name *name);
/* Whether that was noted for any probe of the same function. */
bool probe_table_has_jump(const struct probe_table *table, uint32_t id);
