#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block) {
    if (!block) {
        fputs("dowse: out of memory\n", stderr);
        abort();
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
