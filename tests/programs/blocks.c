// build: musl-gcc -O2 -fno-builtin $SRC -o $OUT
// Prints each block that it gets.
#include <stdio.h>
#include <stdlib.h>

static void *show(void *block, size_t size) {
    printf("%p %zu\n", block, size);
    return block;
}

int main(void) {
    for (int i = 0; i < 20; i++) {
        void *aligned = NULL;
        free(show(realloc(show(malloc(301), 301), 300002), 300002));
        free(show(realloc(NULL, 303), 303));
        free(show(calloc(4, 76), 304));
        free(show(aligned_alloc(256, 512), 512));
        if (posix_memalign(&aligned, 64, 306) == 0)
            free(show(aligned, 306));
    }
}
