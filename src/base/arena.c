#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under ASan each allocation is a block of its own, so that overruns are seen. */
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
enum { BLOCK_SIZE = 0 };
#else
enum { BLOCK_SIZE = 32 * 1024 };
#endif

struct arena_block {
    struct arena_block *next;
    _Alignas(max_align_t) char bytes[];
};

static char *add_block(struct arena *arena, size_t size) {
    struct arena_block *block = memory_alloc(1, sizeof(*block) + size);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_alloc(struct arena *arena, size_t size) {
    if (size == 0 || size > BLOCK_SIZE / 4)
        return add_block(arena, size);
    size = align_up(size, _Alignof(max_align_t));
    if (size > arena->left) {
        arena->next = add_block(arena, BLOCK_SIZE);
        arena->left = BLOCK_SIZE;
    }
    void *result = arena->next;
    arena->next += size;
    arena->left -= size;
    return result;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size) {
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_strdup(struct arena *arena, const char *string) {
    return arena_copy(arena, string, strlen(string) + 1);
}

char *arena_strndup(struct arena *arena, const char *string, size_t length) {
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, string, length) : copy;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t size = (size_t)MAX(length, 0) + 1;
    char *result = arena_alloc(arena, size);
    vsnprintf(result, size, format, arguments);
    return result;
}

char *arena_printf(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *result = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return result;
}

void arena_free(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct arena){0};
}
