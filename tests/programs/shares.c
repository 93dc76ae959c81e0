/* Spends known shares of its CPU time: shares cpu|kernel|threads|blocked SECONDS [wait]
 * build: gcc -O2 -pthread $SRC -o $OUT && gcc -O0 -fno-omit-frame-pointer -pthread $SRC -o $OUT-frames
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")
#define SPIN(rounds)                                                                                                   \
    for (long i = 0, x = 1; i < (rounds); i++, x = x * 3 + 1)                                                          \
    __asm__ volatile("" : "+r"(x))

enum { UNIT = 2000000 };

static double seconds;

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

OPAQUE void spin(long rounds) {
    SPIN(rounds);
}

OPAQUE void seventy(void) {
    spin(7 * UNIT);
    NO_TAIL_CALL();
}

OPAQUE void twenty(void) {
    spin(2 * UNIT);
    NO_TAIL_CALL();
}

OPAQUE void ten(void) {
    spin(UNIT);
    NO_TAIL_CALL();
}

OPAQUE void *work(void *unused) {
    for (double end = now(CLOCK_THREAD_CPUTIME_ID) + seconds; now(CLOCK_THREAD_CPUTIME_ID) < end;) {
        seventy();
        twenty();
        ten();
    }
    return unused;
}

/* Half of its time is the kernel's. */
OPAQUE void in_kernel(void) {
    static char bytes[4096];
    int random = open("/dev/urandom", O_RDONLY);
    double start = now(CLOCK_THREAD_CPUTIME_ID);
    while (now(CLOCK_THREAD_CPUTIME_ID) < start + seconds / 2)
        for (int i = 0; i < 50; i++)
            if (read(random, bytes, sizeof(bytes)) < 0)
                exit(1);
    while (now(CLOCK_THREAD_CPUTIME_ID) < start + seconds)
        ten();
}

OPAQUE void doze(void) {
    char room[200];
    __asm__ volatile("" : : "r"(room) : "memory");
    if (usleep((useconds_t)(seconds * 1e6)) != 0)
        exit(1);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    seconds = atof(argv[2]);
    if (argc > 3) {
        puts("done");
        fflush(stdout);
        getchar();
    }
    pthread_t other;
    if (strcmp(argv[1], "threads") == 0)
        pthread_create(&other, NULL, work, NULL);
    if (strcmp(argv[1], "kernel") == 0)
        in_kernel();
    else if (strcmp(argv[1], "blocked") == 0)
        doze();
    else
        work(NULL);
    if (strcmp(argv[1], "threads") == 0)
        pthread_join(other, NULL);
    return 0;
}
