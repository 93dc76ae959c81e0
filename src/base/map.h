/* base/map.h: a hash map from byte strings to pointers. A zeroed map is empty.
 * The map copies its keys, and iterates in the order of insertion. It never owns its values. */
#pragma once

#include "base/vector.h"

#include <string.h>

struct map_entry {
    const void *key; /* followed by a NUL */
    size_t key_size;
    uint64_t hash;
    void *value;
};

struct map {
    VECTOR(struct map_entry) entries;
    uint32_t *slots; /* index into `entries`, plus one */
    size_t slot_count;
    struct arena keys;
};

uint64_t hash_bytes(const void *bytes, size_t size);
/* NULL if the key is absent. */
void *map_get(const struct map *map, const void *key, size_t key_size);
/* Adds the key with a NULL value if it is absent. The entry is valid until the next insertion. */
struct map_entry *map_insert(struct map *map, const void *key, size_t key_size);
void map_free(struct map *map);

static inline void map_put(struct map *map, const void *key, size_t key_size, void *value) {
    map_insert(map, key, key_size)->value = value;
}

static inline void *map_get_string(const struct map *map, const char *key) {
    return map_get(map, key, strlen(key));
}

static inline void map_put_string(struct map *map, const char *key, void *value) {
    map_put(map, key, strlen(key), value);
}

#define MAP_EACH(entry, map) VECTOR_EACH (entry, &(map)->entries)
