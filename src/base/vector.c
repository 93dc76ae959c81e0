#include "base/vector.h"

#include <string.h>

void *vector_grow(struct arena *arena, const void *items, size_t *capacity, size_t item_size) {
    size_t old_capacity = *capacity;
    *capacity = MAX(4, old_capacity * 2);
    if (!arena)
        return memory_resize((void *)items, *capacity, item_size);
    void *grown = arena_alloc(arena, *capacity * item_size);
    return old_capacity ? memcpy(grown, items, old_capacity * item_size) : grown;
}

int compare_leading_address(const void *a, const void *b) {
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

void addresses_sort(address_vector *addresses) {
    VECTOR_SORT(addresses, compare_leading_address);
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++)
        if (kept == 0 || addresses->items[kept - 1] != addresses->items[i])
            addresses->items[kept++] = addresses->items[i];
    addresses->count = kept;
}

size_t vector_lower_bound(const void *items, size_t count, size_t item_size, uint64_t address) {
    size_t low = 0;
    size_t high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size) < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t addresses_lower_bound(const address_vector *addresses, uint64_t address) {
    return VECTOR_LOWER_BOUND(addresses, address);
}

bool addresses_contain(const address_vector *addresses, uint64_t address) {
    size_t index = addresses_lower_bound(addresses, address);
    return index < addresses->count && addresses->items[index] == address;
}
