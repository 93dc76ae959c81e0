// Short statements for a debugger to stop at. It goes on once it has read a line.
// build: gcc -g $SRC -o $OUT
#include <stdio.h>

static volatile long total;

__attribute__((noinline)) void t_bare(void) {
    total += 3;
}

__attribute__((noinline)) void t_jumps(void) {
    t_bare();
}

__attribute__((noinline)) void t_calls(void) {
    t_jumps();
    __asm__ volatile("");
}

__attribute__((noinline)) int t_short(int number) {
    if (number & 1)
        return 0;
    t_calls();
    return number;
}

__attribute__((noinline)) int t_loop(int count) {
    int sum = 0;
    while (count-- > 0)
        sum += t_short(count);
    return sum;
}

int main(void) {
    puts("done");
    (void)fflush(stdout);
    (void)getchar();
    puts(t_loop(4) == 2 && total == 6 ? "ok" : "wrong");
}
