// Functions that the compiler inlines, in loops, branches and each other. Each counts its own calls.
// build: gcc -O2 -g $SRC -o $OUT
#include <stdio.h>

#define INLINED static inline __attribute__((always_inline))
#define APART __attribute__((noinline))

#define COUNT_TURN(i) do { turns++; if (i == 7) sink = 0; sink++; } while (0)

static volatile long squares, clamps, spins, boths, odds, turns, sink;

INLINED long square(long x) {
    squares++;
    return x * x;
}

INLINED long clamp(long x, long limit) {
    clamps++;
    if (x > limit) {
        sink = square(x);
        return limit;
    }
    return x;
}

// Its first instruction is the head of its own loop.
INLINED void spin(volatile long *left) {
    do
        sink = 1;
    while (--*left > 0);
    spins++;
}

INLINED long both(long x) {
    boths++;
    return x + 3;
}

long (*volatile pointer)(long) = both;

APART long in_loop(long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) {
        COUNT_TURN(i); // line: turn
        if (i % 2) {
            odds++; // line: odd
            sum += clamp(i, 20);
        }

        sum += square(i); // line: after the blank
    }
    return sum;
}

APART long unrolled(long x) {
    long sum = 0;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        sum += square(x + i);
    return sum;
}

APART long nested(long x) { return square(square(x)) + both(x) + pointer(x); }

APART void spinner(volatile long *left) { spin(left); }

int main(int argc, char **argv) {
    for (long round = argc; round < 40; round++) {
        volatile long left = 5;
        sink = in_loop(round) + unrolled(round) + nested(round);
        spinner(&left);
    }
    printf("square %ld\nclamp %ld\nspin %ld\nboth %ld\nturn %ld\nodd %ld\n", squares, clamps, spins, boths, turns, odds);
}
