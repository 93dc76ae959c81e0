#include "base/map.h"

static uint64_t mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size) {
    const char *next = bytes;
    uint64_t hash = size + 0x2545f4914f6cdd1dU;
    uint64_t word = 0;
    for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        hash = mix(hash, word);
    }
    word = 0;
    if (size)
        memcpy(&word, next, size);
    return mix(hash, word);
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *find_slot(const struct map *map, const void *key, size_t key_size, uint64_t hash) {
    for (size_t i = hash;; i++) {
        uint32_t *slot = &map->slots[i & (map->slot_count - 1)];
        if (*slot == 0)
            return slot;
        const struct map_entry *entry = &map->entries.items[*slot - 1];
        if (entry->hash == hash && entry->key_size == key_size && (!key_size || !memcmp(entry->key, key, key_size)))
            return slot;
    }
}

static void grow(struct map *map) {
    free(map->slots);
    map->slot_count = MAX(16, map->slot_count * 2);
    map->slots = memory_alloc(map->slot_count, sizeof(*map->slots));
    for (size_t i = 0; i < map->entries.count; i++) {
        const struct map_entry *entry = &map->entries.items[i];
        *find_slot(map, entry->key, entry->key_size, entry->hash) = (uint32_t)i + 1;
    }
}

void *map_get(const struct map *map, const void *key, size_t key_size) {
    if (map->slot_count == 0)
        return NULL;
    uint32_t index = *find_slot(map, key, key_size, hash_bytes(key, key_size));
    return index ? map->entries.items[index - 1].value : NULL;
}

struct map_entry *map_insert(struct map *map, const void *key, size_t key_size) {
    if (map->entries.count >= map->slot_count / 2)
        grow(map);
    uint64_t hash = hash_bytes(key, key_size);
    uint32_t *slot = find_slot(map, key, key_size, hash);
    if (*slot == 0) {
        VECTOR_PUSH(&map->entries, {arena_strndup(&map->keys, key, key_size), key_size, hash, NULL});
        *slot = (uint32_t)map->entries.count;
    }
    return &map->entries.items[*slot - 1];
}

void map_free(struct map *map) {
    VECTOR_FREE(&map->entries);
    free(map->slots);
    arena_free(&map->keys);
    *map = (struct map){0};
}
