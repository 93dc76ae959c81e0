// Parameters and results of every class of the calling convention.
// build: gcc -O2 -g $SRC -o $OUT
#include <assert.h>
#include <stddef.h>

#ifdef __clang__
#define TRACED __attribute__((noinline))
#else
#define TRACED __attribute__((noipa))
#endif

typedef struct node {
    const char *name;
    struct node *next;
    short weight;
    unsigned flag : 1;
    int level : 5;
    union {
        long whole;
        unsigned char bytes[8];
    };
    char label[8];
} node;

struct pair {
    long count;
    double mean;
};

struct box {
    long x, y, z;
};

volatile long sink;

TRACED node *visit(node *item, signed char step) {
    sink = step;
    return item->next;
}

TRACED double blend(int a, double x, float y, unsigned char b) { return a + x + y + b; }

TRACED struct box spread(struct pair pair, struct box box, long double wide, int a, double x) {
    return (struct box){pair.count + box.x, a + (long)x, (long)wide};
}

TRACED int crowd(int a, int b, int c, int d, int e, int f, short g, long h) { return a + b + c + d + e + f + g + h; }

int main(void) {
    node last = {"last", NULL, 9}, first = {"first", &last, -300, 1, -7, {0x0102}, "tag"};
    assert(visit(&first, -2) == &last);
    assert(blend(-1, 2.5, 0.25f, 200) == 201.75);
    assert(spread((struct pair){1, 0.5}, (struct box){10, 20, 30}, 4, 5, 6.5).y == 11);
    assert(crowd(1, 2, 3, 4, 5, 6, -7, -80) == -66);
}
