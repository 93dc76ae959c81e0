// Functions that go on after a trap, which a signal handler steps over.
// build: gcc -O2 $SRC -o $OUT
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

static void step_over(int number, siginfo_t *info, void *context) {
    (void)info;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += number == SIGILL ? 2 : 0;
}

__attribute__((noipa)) int t_breaks(int number) {
    __asm__ volatile("int3" : "+r"(number));
    return number * 5 + 1;
}

__attribute__((noipa)) int t_is_illegal(int number) {
    __asm__ volatile("ud2" : "+r"(number));
    return number * 7 + 1;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = step_over, .sa_flags = SA_SIGINFO};
    int sum = 0;
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGILL, &action, NULL);
    for (int i = 0; i < 10; i++)
        sum += t_breaks(i) + t_is_illegal(i);
    printf("expect t_breaks 10 10\nexpect t_is_illegal 10 10\n%s\n", sum == 560 ? "ok" : "wrong");
}
