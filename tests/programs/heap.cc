// Allocates in every way, with sizes that tell the ways apart. Its argument is how many times.
// build: g++ -std=c++17 -O1 -g -fno-builtin -fno-allocation-dce -w -pthread $SRC -o $OUT
#include <cstdint>
#include <cstdlib>
#include <malloc.h>
#include <new>
#include <thread>

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 4;

struct alignas(128) Wide {
    char bytes[1152];
};

static void allocate(int times) {
    for (int i = 0; i < times; i++) {
        free(malloc(1001));
        free(calloc(2, 501));
        void *block = realloc(nullptr, 1003);
        block = realloc(block, 100004);
        if (realloc(block, too_much) || malloc(too_much))
            abort();
        free(block);
        if (posix_memalign(&block, 64, 1005) == 0)
            free(block);
        delete[] new char[1006];
        delete new Wide;
        kept = malloc(1007);
    }
}

int main(int, char **argv) {
    int times = atoi(argv[1]);
    std::thread other(allocate, times);
    allocate(times);
    other.join();
}
