// build: gcc -O2 -g $SRC -o $OUT
// Pairs of functions with equal bodies, beside a true alias and a true wrapper.
#include <stdio.h>
#include <string.h>

int total;
char text[6000];

#define STEP(n) for (int i = 0; i < x; i++) if ((total += i * n) == -1) printf("%d\n", i);
#define BODY(n) { STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) return total; }

static __attribute__((noinline)) int t_left(int x) BODY(3)
static __attribute__((noinline)) int t_right(int x) BODY(3)
int t_up(int x) BODY(5)
int t_down(int x) BODY(5)
__attribute__((noinline)) int t_real(int x) BODY(7)
int t_alias(int x) __attribute__((weak, alias("t_real")));
__attribute__((noinline)) int t_wrapper(int x) { return t_real(x); }

int main(int argc, char **argv) {
    for (int i = 0; i < 10; i++)
        total += t_left(argc + i) + t_up(argc + i) + t_real(argc + i);
    for (int i = 0; i < 3; i++)
        total += t_right(argc + i) + t_down(argc + i) + t_wrapper(argc + i);
    for (int i = 0; i < 5; i++)
        memmove(text, text + argc, 4320 + argc);
    return 0;
}
