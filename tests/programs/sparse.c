// Keeps blocks alive only through pointers in awkward places, and loses one of 333 bytes and one of 444.
// It prints how many KB of page tables it has, waits for a line, and prints that again.
// build: gcc -O2 -pthread -Wl,-z,now $SRC -o $OUT && gcc -O2 -pthread -fsanitize=address $SRC -o $OUT-asan
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, STACK = 1 << 20, GUARD_INSTALL = 102 };

static pthread_barrier_t ready;

static void *volatile *map(size_t size, int flags, int file) {
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
    assert(bytes != MAP_FAILED);
    return bytes;
}

/* Leaves the only pointer far down the stack. */
__attribute__((noipa)) static void lose(size_t size) {
    void *volatile deep[2000];
    deep[0] = malloc(size);
    (void)deep;
}

__attribute__((noipa)) static void wipe(void) {
    char shallow[8000];
    explicit_bzero(shallow, sizeof shallow);
}

__attribute__((noipa)) static void lose_deeply(size_t size) {
    volatile char gap[40000];
    gap[0] = 0;
    lose(size + gap[0]);
    gap[1] = 0;
}

static void *keep_and_lose(void *size) {
    void *volatile kept = malloc(100);
    lose_deeply((size_t)size);
    wipe();
    free(malloc(1));
    pthread_barrier_wait(&ready);
    pause();
    return kept;
}

static void print_page_tables(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmPTE:", 6) == 0)
            printf("%d\n", atoi(line + 6));
    fclose(status);
    fflush(stdout);
}

int main(void) {
    size_t vast = (size_t)4 << 40, words = vast / sizeof(void *);
    void *volatile *reserved = map(vast, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    reserved[0] = malloc(101);
    reserved[1 << 27] = malloc(102);
    reserved[words - 1] = malloc(103);

    /* Written, and then gone from the page tables. */
    int file = fileno(tmpfile());
    assert(ftruncate(file, 1 << 30) == 0);
    void *volatile *shared = map(1 << 30, MAP_SHARED, file);
    shared[1 << 20] = malloc(104);
    madvise((void *)shared, 1 << 30, MADV_DONTNEED);

    /* Two stacks in one mapping, as glibc 2.42 makes them. */
    char *stacks = (char *)map(2 * STACK, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1);
    pthread_barrier_init(&ready, NULL, 3);
    for (size_t i = 0; i < 2; i++) {
        pthread_attr_t attributes;
        if (madvise(stacks + i * STACK, PAGE, GUARD_INSTALL) != 0)
            mprotect(stacks + i * STACK, PAGE, PROT_NONE);
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stacks + i * STACK + PAGE, STACK - PAGE);
        pthread_create(&(pthread_t){0}, &attributes, keep_and_lose, (void *)(333 + 111 * i));
    }
    pthread_barrier_wait(&ready);
    wipe();
    print_page_tables();
    getchar();
    print_page_tables();
    _exit(0);
}
