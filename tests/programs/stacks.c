// Stacks without frame pointers, through the frames that unwinders get wrong: `stacks MODE`.
// build: gcc -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread $SRC -o $OUT
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#define TRACED __attribute__((noipa))

static volatile int ticks;

TRACED int t_leaf(int x) {
    __asm__ volatile("push %%rbp; .cfi_adjust_cfa_offset 8; nop; pop %%rbp; .cfi_adjust_cfa_offset -8" ::: "memory");
    return x + 1;
}

TRACED int t_spin(int x) { return x * 3 + ticks; }

TRACED static int compare(const void *a, const void *b) { return t_leaf(a == b); }

TRACED static void realigned(int size) {
    _Alignas(64) int aligned[2] = {2, 1};
    memset(alloca(size), 0, size);
    qsort(aligned, 2, sizeof *aligned, compare);
}

TRACED static void on_signal(int number) { ticks += t_leaf(number) > 0; }

TRACED static void busy(void) {
    struct timespec now;
    while (ticks < 400)
        clock_gettime(t_spin(0) & 0, &now);
}

TRACED static void *in_thread(void *unused) {
    realigned(100);
    return unused;
}

TRACED static void in_coroutine(void) { t_leaf(0); }

void no_tables(void);
__asm__(".text; .p2align 4; .type no_tables, @function\n"
        "no_tables: push %rax; call t_leaf; pop %rax; ret; .size no_tables, . - no_tables; .p2align 4");

int main(int argc, char **argv) {
    static char stack[65536];
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "signals") || !strcmp(mode, "altstack")) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = mode[0] == 'a' ? SA_ONSTACK : 0}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 5000}}, NULL);
        busy();
        signal(SIGALRM, SIG_IGN);
    } else if (!strcmp(mode, "thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(mode, "coroutine")) {
        ucontext_t home, coroutine;
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        coroutine.uc_link = &home;
        makecontext(&coroutine, in_coroutine, 0);
        swapcontext(&home, &coroutine);
    } else if (!strcmp(mode, "no-tables")) {
        no_tables();
    } else {
        realigned(argc * 50);
    }
}
