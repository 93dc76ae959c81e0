// Calls on stacks that have no room to spare: `fibres fibre|threads|carved|signal|filtered|storm SPARE_BYTES`.
// build: gcc -O2 -g -pthread -Wl,-z,now $SRC -o $OUT
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

enum { CALLS = 1000, MARGIN = 8192, LARGE = 1 << 16, FILL = 0x5a, THREADS = 80 };

void call_on(char *top, void (*function)(void));
__asm__(".text\ncall_on: push %rbp; mov %rsp, %rbp; mov %rdi, %rsp; call *%rsi; leave; ret");

static const char *const word = "cramped";
static size_t spare;
static __thread char *lowest;
static volatile long strays, interruptions;

__attribute__((noipa)) long t_leaf(const char *text, long number) {
    return text[0] + number;
}

__attribute__((noipa)) long t_tail(const char *text, long number) {
    return t_leaf(text, number + 1);
}

/* `lowest` is the stack pointer of its callees. */
__attribute__((noipa)) static void work(void) {
    long sum = 0;
    for (long i = 0; i < CALLS; i++) {
        __asm__ volatile("lea -8(%%rsp), %0" : "=r"(lowest));
        sum += t_tail(word, i);
    }
    if (sum != CALLS * 'c' + CALLS * (CALLS + 1L) / 2)
        abort();
}

static void check_below(const char *start, const char *end) {
    for (const char *at = start; at < end; at++) {
        if (*at != FILL) {
            printf("a byte %ld below the stack pointer was written\n", (long)(lowest - at));
            exit(1);
        }
    }
}

static void *on_fibre(void *unused) {
    char *stack = memset(malloc(MARGIN), FILL, MARGIN);
    call_on(stack + MARGIN, work);
    check_below(stack, lowest - spare);
    free(stack);
    return unused;
}

static void on_threads(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, on_fibre, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void on_local_array(void) {
    _Alignas(16) char stack[MARGIN];
    ucontext_t back, fibre;
    memset(stack, FILL, sizeof(stack));
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    fibre.uc_link = &back;
    makecontext(&fibre, work, 0);
    swapcontext(&back, &fibre);
    check_below(stack, lowest - spare);
}

static void handle(int number) {
    (void)number;
    work();
}

static void on_signal_stack(void) {
    char *stack = memset(malloc(LARGE), FILL, LARGE);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = LARGE}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    (void)raise(SIGUSR1);
    check_below(stack, lowest - spare);
}

static char roomy[LARGE] __attribute__((aligned(16)));
static volatile sig_atomic_t is_storming;

/* A garbage collector's handler scans from here to the top of the fibre's stack. */
static void look_around(int number) {
    (void)number;
    strays += is_storming && (uintptr_t)__builtin_frame_address(0) - (uintptr_t)roomy >= sizeof(roomy);
    interruptions++;
}

static void work_in_storm(void) {
    is_storming = 1;
    while (interruptions < 300)
        work();
    is_storming = 0;
}

static void in_storm(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = look_around}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    call_on(roomy + sizeof(roomy), work_in_storm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0}, {0}}, NULL);
}

static void under_filter(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}))
        abort();
    on_fibre(NULL);
}

int main(int argc, char **argv) {
    spare = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    if (strcmp(argv[1], "fibre") == 0)
        on_fibre(NULL);
    else if (strcmp(argv[1], "threads") == 0)
        on_threads();
    else if (strcmp(argv[1], "carved") == 0)
        on_local_array();
    else if (strcmp(argv[1], "signal") == 0)
        on_signal_stack();
    else if (strcmp(argv[1], "filtered") == 0)
        under_filter();
    else
        in_storm();
    puts(strays ? "a handler ran on a strange stack" : "ok");
}
