// Green threads that a timer's handler switches between. It speaks as attachee.c does, and ends with its input.
// build: gcc -O2 -g $SRC -o $OUT
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { FIBRES = 6, STACK_SIZE = 1 << 16, BATCH = 1000 };

static ucontext_t contexts[FIBRES + 1];
static volatile int running = FIBRES;
static volatile long turns;
static sigset_t alarm_only;

static void switch_fibres(int number) {
    (void)number;
    int old = running;
    running = (old + 1) % FIBRES;
    turns++;
    swapcontext(&contexts[old], &contexts[running]);
}

// A thread can be suspended between the short instructions that a jump covers.
long t_work(const char *text, long number);
__asm__(".text\n.globl t_work\n.type t_work, @function\nt_work: .cfi_startproc\n"
        "nop; pause; nop; nop; movzbl (%rdi), %eax; add %rsi, %rax; ret\n.cfi_endproc\n.size t_work, . - t_work");

// A line is answered once every fibre has run twice more.
static void answer(void) {
    static long due = 1;
    char byte;
    if (due && turns >= due && write(1, "done\n", 5) == 5)
        due = 0;
    if (due || poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) != 1)
        return;
    if (read(0, &byte, 1) != 1)
        _exit(write(1, "ok\n", 3) != 3);
    due = byte == '\n' ? turns + 2L * FIBRES : 0;
}

static void work(void) {
    for (;;) {
        sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
        for (long i = 0; i < BATCH; i++)
            if (t_work("green", i) != 'g' + i)
                abort();
        sigprocmask(SIG_BLOCK, &alarm_only, NULL);
        answer();
    }
}

int main(void) {
    sigaddset(&alarm_only, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarm_only, NULL);
    for (int i = 0; i < FIBRES; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
        makecontext(&contexts[i], work, 0);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = switch_fibres}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    switch_fibres(0);
}
