/* Spins inside the first five bytes of t_spin until SIGUSR1, so wherever it is stopped a patch would cut it. */
// build: cc -O2 -g -o $OUT $SRC
#include <signal.h>
#include <stdio.h>

void t_spin(volatile char *flag);
__asm__(".text; .p2align 4; .globl t_spin; .type t_spin, @function\n"
        "t_spin: .cfi_startproc\n"
        "nop; 1: cmpb $0, (%rdi); je 1b; ret\n"
        ".cfi_endproc; .size t_spin, . - t_spin; .p2align 4");

static volatile char is_told;

static void tell(int number) {
    is_told = (char)number;
}

int main(void) {
    signal(SIGUSR1, tell);
    puts("done");
    fflush(stdout);
    for (int i = 0; i < 3; i++)
        t_spin(&is_told);
    puts("ok");
}
