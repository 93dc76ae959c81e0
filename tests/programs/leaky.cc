// Loses some blocks and keeps others, each of its own size. With an argument, it then waits for lines, and loses a
// block after each.
// build: g++ -O1 -g -fno-builtin -fno-allocation-dce -w -pthread $SRC -o $OUT
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noipa))

namespace zoo {
struct Animal {
    virtual ~Animal() {}
    char name[120];
};
}

static void *volatile global, *volatile interior, *volatile freed_at_exit;
static void **volatile mapped;
static __thread void *volatile per_thread;

APART static void **block(size_t size, void *next = nullptr) {
    void **words = (void **)calloc(1, size);
    words[2] = next;
    return words;
}

APART static void lose() {
    for (int i = 0; i < 10; i++)
        block(100);
    block(200, block(208, block(216)));
    void **ring = block(304);
    ring[2] = block(304, ring);
    block(1 << 20);
    free(block(400, block(408)));
    realloc(block(24), 5000);
    global = new zoo::Animal();
    global = nullptr;
}

APART static void keep() {
    global = block(600, block(608));
    interior = (char *)block(704, block(712)) + 40;
    per_thread = block(800);
    mapped = (void **)mmap(nullptr, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mapped[1 << 20] = block(808);
    freed_at_exit = block(816);
    atexit([] { free(freed_at_exit); });
}

APART static void *lose_in_thread(void *) {
    free(block(904, block(912)));
    return nullptr;
}

APART static void clear_stack() {
    char zeroes[16384];
    explicit_bzero(zeroes, sizeof(zeroes));
}

int main(int argc, char **) {
    pthread_t thread;
    pthread_create(&thread, nullptr, lose_in_thread, nullptr);
    pthread_join(thread, nullptr);
    lose();
    keep();
    for (char line; argc > 1; block(3000)) {
        clear_stack();
        if (write(1, "ready\n", 6) < 0 || read(0, &line, 1) != 1)
            break;
    }
}
