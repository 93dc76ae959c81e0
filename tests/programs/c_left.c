// build: cc -O2 -g -D_GNU_SOURCE -pthread -o $OUT $SRC
/* jumps STACK: a timer's handler leaves a busy loop by siglongjmp, on the "own" stack or an "alternate" one.
 * keys: the destructors of a thread's keys set them again, for as many rounds as the C library allows. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

enum { JUMPS = 300, CALM_CALLS = 500 };

static sigjmp_buf top;
static pthread_key_t keys[2];
static volatile long spins, cleanups;

__attribute__((noipa)) void spin(void) {
    spins++;
}

__attribute__((noipa)) void calm(void) {
    __asm__ volatile("");
}

__attribute__((noipa)) void cleanup(void) {
    cleanups++;
}

static void leave(int signal) {
    siglongjmp(top, signal);
}

static void jump_about(const char *stack) {
    static char room[1 << 16];
    static volatile int jumps;
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof(room)}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave, .sa_flags = strcmp(stack, "own") ? SA_ONSTACK : 0},
              NULL);
    sigsetjmp(top, 1);
    if (jumps++ < JUMPS)
        for (setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);;)
            spin();
    for (int i = 0; i < CALM_CALLS; i++)
        calm();
    printf("%ld\n", spins);
}

static void destroy(void *key) {
    cleanup();
    pthread_setspecific(*(pthread_key_t *)key, key);
}

static void *set_keys(void *unused) {
    for (int i = 0; i < 2; i++)
        pthread_setspecific(keys[i], &keys[i]);
    return unused;
}

int main(int count, char **words) {
    if (count > 2) {
        jump_about(words[2]);
        return 0;
    }
    pthread_t thread;
    for (int i = 0; i < 2; i++)
        pthread_key_create(&keys[i], destroy);
    pthread_create(&thread, NULL, set_keys, NULL);
    pthread_join(thread, NULL);
    printf("%ld\n", cleanups);
}
