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

static void copy_item(uint64_t *to, const uint64_t *from, size_t words) {
    for (size_t i = 0; i < words; i++)
        memcpy(to + i, from + i, sizeof(*to));
}

static void sort_by_insertion(uint64_t *items, size_t count, size_t words) {
    uint64_t item[words];
    for (size_t i = 1, place; i < count; i++) {
        copy_item(item, items + i * words, words);
        for (place = i; place > 0 && items[(place - 1) * words] > item[0]; place--)
            copy_item(items + place * words, items + (place - 1) * words, words);
        copy_item(items + place * words, item, words);
    }
}

/* A radix sort, which skips the bytes that all the addresses share. */
void vector_sort_by_address(void *items, size_t count, size_t item_size) {
    enum { FEW = 48, DIGITS = 256 };
    size_t words = item_size / sizeof(uint64_t);
    uint64_t *from = items, differing = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing |= from[i * words] ^ from[0];
        is_sorted &= from[i * words] >= from[(i - 1) * words];
    }
    if (is_sorted)
        return;
    if (count <= FEW) {
        sort_by_insertion(from, count, words);
        return;
    }
    uint64_t *spare = memory_resize(NULL, count, item_size), *to = spare;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if ((differing >> shift) % DIGITS == 0)
            continue;
        size_t places[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            places[(from[i * words] >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            copy_item(to + places[(from[i * words] >> shift) % DIGITS]++ * words, from + i * words, words);
        uint64_t *filled = to;
        to = from;
        from = filled;
    }
    if (from == spare)
        memcpy(items, spare, count * item_size);
    free(spare);
}

void addresses_sort(address_vector *addresses) {
    VECTOR_SORT_BY_ADDRESS(addresses);
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++)
        if (kept == 0 || addresses->items[kept - 1] != addresses->items[i])
            addresses->items[kept++] = addresses->items[i];
    addresses->count = kept;
}

/* The halves are chosen without a branch, which would be mispredicted every other time. */
size_t vector_lower_bound(const void *items, size_t count, size_t item_size, uint64_t address) {
    size_t low = 0;
    for (size_t half; count > 0; count = half) {
        half = count / 2;
        bool is_below = *(const uint64_t *)((const char *)items + (low + half) * item_size) < address;
        low += (count - half) & -(size_t)is_below;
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
