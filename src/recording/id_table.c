#include "recording/id_table.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 64 };

void id_table_grow(struct id_table *table) {
    struct id_table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    table->slots = memory_alloc(table->capacity, sizeof(*table->slots));
    for (size_t i = 0; i < old.capacity; i++) {
        if (!old.slots[i].id)
            continue;
        size_t at = id_table_home(table, old.slots[i].first, old.slots[i].second);
        while (table->slots[at].id)
            at = (at + 1) & (table->capacity - 1);
        table->slots[at] = old.slots[i];
    }
    free(old.slots);
}

/* Later slots of the same run move back, so that no search stops short at the gap. */
void id_table_remove(struct id_table *table, struct id_slot *slot) {
    size_t mask = table->capacity - 1;
    size_t gap = (size_t)(slot - table->slots);
    for (size_t at = (gap + 1) & mask; table->slots[at].id; at = (at + 1) & mask) {
        size_t home = id_table_home(table, table->slots[at].first, table->slots[at].second);
        if (((at - home) & mask) >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].id = 0;
    table->count--;
}

void id_table_clear(struct id_table *table) {
    if (table->count)
        memset(table->slots, 0, table->capacity * sizeof(*table->slots));
    table->count = 0;
}

void id_table_free(struct id_table *table) {
    free(table->slots);
    *table = (struct id_table){0};
}
