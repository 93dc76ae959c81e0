// Fires probes in ways that strain the tracer: `firings MODE COUNT`. Prints how many calls it made, then `ok`.
// build: gcc -O2 -pthread $SRC -o $OUT
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

enum { THREADS = 4, PAGE = 4096 };

static _Atomic long calls;
static long count;
static sigjmp_buf escape;

TRACED long t_event(long x, const char *text) {
    __asm__ volatile("nop; nop; nop; nop; nop" ::: "memory");
    return x + (text != NULL);
}

TRACED long t_tail(long x, const char *text) { return t_event(x, text); }

static void *fire(void *times) {
    for (long i = 0; i < (long)times; i++)
        t_event(calls++, "text");
    return NULL;
}

static void in_threads(int threads, long times) {
    pthread_t ids[THREADS];
    for (int i = 0; i < threads; i++)
        assert(pthread_create(&ids[i], NULL, fire, (void *)times) == 0);
    for (int i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
}

static void on_fault(int number) { _exit(number); }

// A long string, one on a page never touched, one that ends just before a hole, one that runs into it, and none.
static void strings(const char *self) {
    sigset_t all;
    sigfillset(&all);
    signal(SIGSEGV, on_fault);
    sigprocmask(SIG_BLOCK, &all, NULL);
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 2 * PAGE, PAGE);
    t_event(calls++, memset(pages, 'x', 5000));
    FILE *file = fopen(self, "r");
    t_event(calls++, (char *)mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fileno(file), 0) + 1);
    mprotect(pages + 2 * PAGE, PAGE, PROT_NONE);
    t_event(calls++, strcpy(pages + 2 * PAGE - 5, "edge"));
    t_event(calls++, memset(pages + 2 * PAGE - 5, 'y', 5));
    t_event(calls++, NULL);
}

// Writes noise all over the parts of the tracer's memory that are in use, and leaves without firing again.
static void scribble(void) {
    char line[512];
    unsigned long starts[16], ends[16], parts = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (parts < 16 && fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:dowse") && sscanf(line, "%lx-%lx", &starts[parts], &ends[parts]) == 2)
            parts++;
    assert(parts);
    srandom((unsigned)count);
    for (int round = 0; round < 10; round++, usleep(5000))
        for (unsigned long part = 0; part < parts; part++)
            for (unsigned long page = starts[part] + (part ? 0 : PAGE); page < ends[part]; page += PAGE) {
                unsigned char resident = 0;
                assert(mincore((void *)page, PAGE, &resident) == 0);
                for (int i = 0; i < 40 && (resident & 1); i++)
                    ((unsigned *)page)[random() % (PAGE / 4)] = (unsigned)random() >> random() % 32;
            }
    printf("%ld\nok\n", calls);
    fflush(stdout);
    raise(SIGKILL);
}

static void on_timer(int number) { siglongjmp(escape, number); }

static void jump_out_of_firings(void) {
    static volatile int jumps;
    signal(SIGALRM, on_timer);
    if (!sigsetjmp(escape, 1))
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    else
        jumps++;
    while (jumps < 300)
        t_event(-1, NULL);
    signal(SIGALRM, SIG_IGN);
    fire((void *)count);
}

static char *lowest_stack_pointer;

static void on_painted_stack(void) {
    lowest_stack_pointer = (char *)__builtin_frame_address(0) - 8;
    t_tail(calls++, getenv("PATH"));
    __asm__ volatile("" ::: "memory");
}

// Prints how far below a function's stack pointer its probes wrote.
static void measure_stack(void) {
    static char stack[16384];
    ucontext_t home, painted;
    getenv("PATH");
    getcontext(&painted);
    painted.uc_stack = (stack_t){.ss_sp = memset(stack, 0x5a, sizeof stack), .ss_size = sizeof stack};
    painted.uc_link = &home;
    makecontext(&painted, on_painted_stack, 0);
    swapcontext(&home, &painted);
    printf("%ld\n", (long)(lowest_stack_pointer - (stack + strspn(stack, "\x5a"))));
}

int main(int argc, char **argv) {
    assert(argc == 3);
    count = atol(argv[2]);
    if (!strcmp(argv[1], "threads"))
        in_threads(THREADS, count);
    for (long i = 0; !strcmp(argv[1], "brief") && i < count; i++)
        in_threads(2, 3);
    if (!strcmp(argv[1], "strings"))
        strings(argv[0]);
    if (!strcmp(argv[1], "scribble")) {
        in_threads(2, 20000);
        scribble();
    }
    if (!strcmp(argv[1], "crash")) {
        fire((void *)count);
        raise(SIGKILL);
    }
    if (!strcmp(argv[1], "longjmp"))
        jump_out_of_firings();
    if (!strcmp(argv[1], "stack"))
        measure_stack();
    printf("%ld\nok\n", calls);
}
