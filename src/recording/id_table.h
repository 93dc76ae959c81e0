/* recording/id_table.h: a hash table from pairs of words to ids. Unlike base/map.h it copies no key, can forget, and
 * is quick enough to use for every event. A zeroed table is empty. */
#pragma once

#include "base/memory.h"

struct id_slot {
    uint64_t first;
    uint32_t second;
    uint32_t id; /* 0 while the slot is free */
};

struct id_table {
    struct id_slot *slots;
    size_t capacity, count; /* the first is a power of two */
};

void id_table_grow(struct id_table *table);
/* Frees a slot that is in use. */
void id_table_remove(struct id_table *table, struct id_slot *slot);
void id_table_clear(struct id_table *table);
void id_table_free(struct id_table *table);

static inline size_t id_table_home(const struct id_table *table, uint64_t first, uint32_t second) {
    uint64_t hash = (first + second * UINT64_C(0xd6e8feb86659fd93)) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> (__builtin_clzll(table->capacity) + 1);
}

/* The key's slot, or the free one where it belongs. It is valid until the next call. */
static inline struct id_slot *id_table_find(struct id_table *table, uint64_t first, uint32_t second) {
    if (table->count * 2 >= table->capacity)
        id_table_grow(table);
    for (size_t at = id_table_home(table, first, second);; at = (at + 1) & (table->capacity - 1)) {
        struct id_slot *slot = &table->slots[at];
        if (!slot->id || (slot->first == first && slot->second == second))
            return slot;
    }
}

/* Fills the free slot that was just found for the key, and returns `id`. */
static inline uint32_t id_table_fill(struct id_table *table, struct id_slot *slot, uint64_t first, uint32_t second,
                                     uint32_t id) {
    *slot = (struct id_slot){first, second, id};
    table->count++;
    return id;
}

static inline uint64_t id_pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}
