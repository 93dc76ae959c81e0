/* base/vector.h: growable arrays. A zeroed vector is empty.
 * A vector lives either on the heap (VECTOR_PUSH, VECTOR_FREE) or in one arena (VECTOR_PUSH_IN), never both.
 * A push may move the items. The macros evaluate `vector`, a pointer, more than once. */
#pragma once

#include "base/arena.h"

#include <stdlib.h>

#define VECTOR(type)                                                                                                   \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

#define VECTOR_PUSH_IN(arena, vector, ...)                                                                             \
    do {                                                                                                               \
        __typeof__(*(vector)->items) pushed_ = __VA_ARGS__;                                                            \
        if ((vector)->count == (vector)->capacity)                                                                     \
            (vector)->items = vector_grow(arena, (vector)->items, &(vector)->capacity, sizeof(pushed_));               \
        (vector)->items[(vector)->count++] = pushed_;                                                                  \
    } while (0)

/* The item is an expression or a braced initialiser: VECTOR_PUSH(&ranges, {start, end}). */
#define VECTOR_PUSH(vector, ...) VECTOR_PUSH_IN(NULL, vector, __VA_ARGS__)

#define VECTOR_FREE(vector)                                                                                            \
    do {                                                                                                               \
        free((void *)(vector)->items);                                                                                 \
        (vector)->items = NULL;                                                                                        \
        (vector)->count = (vector)->capacity = 0;                                                                      \
    } while (0)

/* Declares `item`, a pointer to each element in turn. The body must not push. */
#define VECTOR_EACH(item, vector)                                                                                      \
    for (__typeof__(&*(vector)->items) item = (vector)->items; item && item < (vector)->items + (vector)->count; item++)

#define VECTOR_SORT(vector, compare)                                                                                   \
    do {                                                                                                               \
        if ((vector)->count > 1)                                                                                       \
            qsort((void *)(vector)->items, (vector)->count, sizeof(*(vector)->items), compare);                        \
    } while (0)

typedef VECTOR(const char *) string_vector;
typedef VECTOR(uint64_t) address_vector;

/* Doubles a full vector; for the macros above. */
void *vector_grow(struct arena *arena, const void *items, size_t *capacity, size_t item_size)
    __attribute__((returns_nonnull));

/* These serve any items that start with a uint64_t, and order them by it. */
int compare_leading_address(const void *a, const void *b);
/* Stable, and on a module's worth of addresses several times as fast as qsort. */
#define VECTOR_SORT_BY_ADDRESS(vector)                                                                                 \
    do {                                                                                                               \
        _Static_assert(sizeof(*(vector)->items) % sizeof(uint64_t) == 0, "it moves words");                            \
        vector_sort_by_address((vector)->items, (vector)->count, sizeof(*(vector)->items));                            \
    } while (0)
void vector_sort_by_address(void *items, size_t count, size_t item_size);
/* The index of the first item that is at least `address`, in a sorted vector. */
#define VECTOR_LOWER_BOUND(vector, address)                                                                            \
    vector_lower_bound((vector)->items, (vector)->count, sizeof(*(vector)->items), address)
size_t vector_lower_bound(const void *items, size_t count, size_t item_size, uint64_t address);

/* Sorts and drops repeats. */
void addresses_sort(address_vector *addresses);
/* The index of the first item that is at least `address`, in a sorted vector. */
size_t addresses_lower_bound(const address_vector *addresses, uint64_t address);
bool addresses_contain(const address_vector *addresses, uint64_t address);
