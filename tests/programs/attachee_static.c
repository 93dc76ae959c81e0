// Obeys "call N" as attachee.c does, with no loader: $OUT has glibc and $OUT-musl has musl.
// It also holds 10,000 functions that nothing calls.
// build: musl-gcc -O2 -static $SRC -o $OUT-musl && gcc -O2 -static $SRC -o $OUT
#include <stdio.h>

__asm__(".macro filler\n"
        ".p2align 4; .type filler_\\@, @function\n"
        "filler_\\@: lea \\@+1000(%rdi), %rax; add %rsi, %rax; ret\n"
        ".size filler_\\@, . - filler_\\@\n"
        ".endm\n"
        ".pushsection .text; .rept 10000; filler; .endr; .popsection");

__attribute__((noipa)) long t_work(long sum, long i) {
    return sum + 1000 * i;
}

int main(void) {
    for (long times; puts("done"), fflush(stdout), scanf(" call %ld", &times) == 1;) {
        long sum = 0;
        for (long i = 0; i < times; i++)
            sum = t_work(sum, i);
        if (sum != 500 * times * (times - 1))
            return 1;
    }
    puts("ok");
}
