/* base/memory.h: heap allocation that cannot fail, and small arithmetic helpers.
 * Out of memory, dowse aborts; a traced program survives that as it survives kill -9. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

/* Zeroed; release with free(). */
void *memory_alloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_strdup(const char *string) __attribute__((returns_nonnull));

/* `alignment` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment) {
    return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment) {
    return align_down(value + alignment - 1, alignment);
}

/* For qsort comparators. */
static inline int compare_u64(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}
