// Frames that end in unusual ways. The argument picks one; each prints `ok` if it saw what it sees untraced.
// build: gcc -O2 -pthread -fexceptions $SRC -o $OUT
#define _GNU_SOURCE
#include <assert.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

static jmp_buf escape;
static ucontext_t coroutine, *scheduler;
static int cleanups;

TRACED static long finish(long x) {
    if (x < 0)
        longjmp(escape, 1);
    if (x == 1000)
        swapcontext(&coroutine, scheduler);
    if (x == 2000)
        usleep(30000);
    return x * 7;
}

TRACED static long relay(long x) { return finish(x); }
TRACED long t_tail(long x) { return relay(x); }
TRACED long t_computed(long (*next)(long), long x) { return next(x); }
TRACED char *t_copy(const char *text) { return strdup(text); }

static void in_coroutine(void) { assert(t_tail(1000) == 7000); }

static void *resume(void *unused) {
    ucontext_t here;
    scheduler = coroutine.uc_link = &here;
    swapcontext(&here, &coroutine);
    return unused;
}

static void migrate(void) {
    static char stack[65536];
    static ucontext_t home;
    pthread_t thread;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &home;
    makecontext(&coroutine, in_coroutine, 0);
    pthread_create(&thread, NULL, resume, NULL);
    pthread_join(thread, NULL);
    swapcontext(&home, &coroutine);
}

static void clean(int *unused) { cleanups += !*unused; }

TRACED void t_block(void) {
    __attribute__((cleanup(clean))) int guard = 0;
    for (;;)
        pause();
}

TRACED void *t_cancelled(void *unused) {
    __attribute__((cleanup(clean))) int guard = 0;
    t_block();
    return unused;
}

TRACED int t_depth(int levels) {
    void *frames[64];
    int depth = levels ? t_depth(levels - 1) : backtrace(frames, 64);
    __asm__ volatile("" ::: "memory");
    return depth;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (!strcmp(argv[1], "longjmp")) {
        for (volatile long x = 1; x <= 6; x++)
            if (!setjmp(escape))
                assert(t_tail(x % 2 ? -1 : x) == x * 7);
    } else if (!strcmp(argv[1], "coroutine")) {
        migrate();
    } else if (!strcmp(argv[1], "slow")) {
        t_tail(2000);
    } else if (!strcmp(argv[1], "computed")) {
        assert(t_computed(t_tail, 2) + t_computed(labs, -3) == 17);
    } else if (!strcmp(argv[1], "strdup")) {
        for (int i = 0; i < 3; i++)
            printf("%lx\n", (unsigned long)t_copy(argv[0]));
    } else if (!strcmp(argv[1], "cancel")) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, t_cancelled, NULL);
        usleep(20000);
        pthread_cancel(thread);
        assert(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED && cleanups == 2);
    } else {
        assert(t_depth(10) == t_depth(0) + 10);
    }
    puts("ok");
}
