// Interpreters whose handlers are a few bytes long, and are reached by tables of labels or of offsets between labels.
// build: gcc -O2 $SRC -o $OUT
#include <assert.h>
#include <stdio.h>

#define HANDLERS                                                                                                       \
    NEXT;                                                                                                              \
    twice:                                                                                                             \
    x++;                                                                                                               \
    once:                                                                                                              \
    x++;                                                                                                               \
    NEXT;                                                                                                              \
    negate:                                                                                                            \
    x = -x;                                                                                                            \
    NEXT;                                                                                                              \
    zero:                                                                                                              \
    x = 0;                                                                                                             \
    stop:                                                                                                              \
    return x

__attribute__((noinline)) int t_by_label(const unsigned char *program, int x) {
    static const void *const labels[] = {&&twice, &&once, &&negate, &&zero, &&stop};
#define NEXT goto *labels[*program++]
    HANDLERS;
#undef NEXT
}

__attribute__((noinline)) int t_by_offset(const unsigned char *program, int x) {
    static const int offsets[] = {0, &&once - &&twice, &&negate - &&twice, &&zero - &&twice, &&stop - &&twice};
#define NEXT goto *(&&twice + offsets[*program++])
    HANDLERS;
}

__attribute__((noinline)) int by_hand(const unsigned char *program, int x) {
    for (; *program != 4; program++)
        x = *program == 0 ? x + 2 : *program == 1 ? x + 1 : *program == 2 ? -x : 0;
    return x;
}

int main(void) {
    int calls = 0;
    for (; calls < 500; calls++) {
        unsigned char program[] = {calls % 3, calls / 3 % 3, calls / 9 % 5, 4};
        int want = by_hand(program, calls);
        assert(t_by_label(program, calls) == want && t_by_offset(program, calls) == want);
    }
    printf("expect t_by_label %d %d\nexpect t_by_offset %d %d\nok\n", calls, calls, calls, calls);
}
