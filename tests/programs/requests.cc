// build: g++ -O0 -fno-builtin -w $SRC -o $OUT
// Requests for memory that fail or that allocate nothing, and calls whose results cannot be seen.
#include <cstdlib>
#include <new>

extern "C" __attribute__((optimize("O2"), noipa)) long t_forward(long (*next)(long), long x) { return next(x); }

int main() {
    static char room[1234];
    struct Large { char bytes[1234]; };
    new (room) Large;
    bool any = calloc(1UL << 32, 1UL << 32) || calloc((1UL << 63) + 1, 2) || reallocarray(nullptr, 1UL << 40, 1UL << 30) ||
               malloc(-1UL);
    for (long i = 1; i <= 5000; i++)
        any |= t_forward(labs, -i) != i;
    return any;
}
