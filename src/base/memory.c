#include "base/memory.h"

#include "base/limits.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block) {
    if (!block) {
        int limit = limit_behind(ENOMEM);
        fprintf(stderr, limit < 0 ? "dowse: out of memory\n" : "dowse: out of memory, and %s\n  raise that limit\n",
                limit < 0 ? "" : limit_describe(limit).text);
        quick_exit(EXIT_FAILURE);
    }
    return block;
}

void *memory_alloc(size_t count, size_t size) {
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *memory_resize(void *block, size_t count, size_t size) {
    return checked(reallocarray(block, MAX(count, 1), MAX(size, 1)));
}

char *memory_strdup(const char *string) {
    return checked(strdup(string));
}
