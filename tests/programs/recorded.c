// Work with known answers, for instruments to record. The first argument picks it, and the second says how much.
// build: gcc -O2 -g -pthread $SRC -o $OUT
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

static volatile long sink;

TRACED long r_leaf(long x) {
    return 2 * x;
}
long twin(long x) __attribute__((alias("r_leaf")));
TRACED long r_tail(long x) {
    return r_leaf(x + 1);
}
TRACED long r_pair(long x) {
    return r_leaf(x) + r_tail(x) + 1;
}
TRACED long r_again(long left);
TRACED long bounce(long left) {
    return r_again(left - 1);
}
TRACED long r_again(long left) {
    return left ? bounce(left) : 7;
}
TRACED long r_nap(long microseconds) {
    return usleep(microseconds) + 1;
}
TRACED long r_deep(long depth) {
    return depth ? (sink = r_deep(depth - 1)) + 1 : 0;
}
TRACED void r_say(const char *text) {
    sink = text != NULL;
}
TRACED void r_take(long address, long size) {
    sink = address + size;
}
TRACED void r_give(long address) {
    sink = address;
}

static inline __attribute__((always_inline)) void r_inlined(long x) {
    sink = r_leaf(x);
    sink = x;
}

static void *r_worker(void *count) {
    for (long i = 0; i < (long)count; i++)
        sink = r_pair(i);
    return NULL;
}

TRACED long r_triple(long x) {
    return 3 * x;
}
TRACED void burst(long (*function)(long), long from, long count) {
    for (long i = 0; i < count; i++)
        sink = function(from + i);
}
TRACED void other_burst(long from, long count) {
    for (long i = 0; i < count; i++)
        sink = r_leaf(from + i);
}

// Loops of every length, next to one another, that differ in their function or their caller.
static void *bursts(void *count) {
    for (long i = 0; i < (long)count; i++) {
        burst(r_leaf, 1000 * i, i);
        burst(r_triple, 1000 * i, i);
        other_burst(1000 * i, i);
    }
    return NULL;
}

// Place i of 100 calls r_leaf once in each of the first i rounds.
#define PLACE sink = round < ++place ? r_leaf(0) : 0;
#define TEN(what) what what what what what what what what what what
TRACED void places(long round) {
    long place = 0;
    TEN(TEN(PLACE))
}

// Block i has i bytes. Odd ones are freed at once, and after a pause every fourth.
static void heap(long count) {
    for (long i = 1; i <= count; i++) {
        r_take(16 * i, i);
        if (i % 2)
            r_give(16 * i);
    }
    r_nap(20000);
    r_say("paused");
    r_nap(20000);
    for (long i = 4; i <= count; i += 4)
        r_give(16 * i);
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static volatile long signals;
TRACED void spin_5us(void) {
    for (long end = now() + 5000; now() < end;)
        continue;
}
static void on_alarm(int number) {
    spin_5us();
    signals++;
}

// Most of a traced loop's time is spent in firings, so that is where most signals arrive.
static void *loop_until_signalled(void *alarm) {
    pthread_sigmask(SIG_UNBLOCK, alarm, NULL);
    for (long enough = signals + 3; signals < enough;)
        burst(r_leaf, 0, 100);
    pthread_sigmask(SIG_BLOCK, alarm, NULL);
    return NULL;
}

// Each thread takes over the last one's context, whose records dowse may not have read yet.
static void interrupted(long threads) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (threads--) {
        pthread_t thread;
        pthread_create(&thread, NULL, loop_until_signalled, &alarm);
        pthread_join(thread, NULL);
    }
    printf("%ld\n", signals);
}

int main(int argc, char **argv) {
    const char *work = argv[1];
    long count = argc > 2 ? atol(argv[2]) : 0;
    if (!strcmp(work, "pairs") || !strcmp(work, "crash")) {
        sink = r_leaf(-1);
        r_worker((void *)count);
        if (!strcmp(work, "crash"))
            abort();
    } else if (!strcmp(work, "threads")) {
        pthread_t other;
        pthread_create(&other, NULL, r_worker, (void *)count);
        r_worker((void *)(2 * count));
        pthread_join(other, NULL);
    } else if (!strcmp(work, "bursts")) {
        pthread_t other;
        pthread_create(&other, NULL, bursts, (void *)count);
        bursts((void *)count);
        pthread_join(other, NULL);
    } else if (!strcmp(work, "interrupted")) {
        interrupted(count);
    } else if (!strcmp(work, "places")) {
        for (long round = 0; round < 100; round++)
            places(round);
    } else if (!strcmp(work, "naps")) {
        for (int i = 2; i < argc; i++)
            r_nap(atol(argv[i]));
    } else if (!strcmp(work, "deep")) {
        sink = r_deep(count);
    } else if (!strcmp(work, "again")) {
        for (int i = 2; i < argc; i++)
            sink = r_again(atol(argv[i]));
    } else if (!strcmp(work, "inlined")) {
        while (count--)
            r_inlined(count);
    } else if (!strcmp(work, "say")) {
        for (int i = 2; i < argc; i++)
            r_say(argv[i]);
        r_say(NULL);
    } else if (!strcmp(work, "heap")) {
        heap(count);
    } else if (!strcmp(work, "child")) {
        pid_t child = fork();
        r_worker((void *)count);
        if (child)
            r_nap(200000);
    } else { // "forever"
        puts("ready");
        fflush(stdout);
        for (;;) {
            r_worker((void *)count);
            r_nap(1000);
        }
    }
}
