/* Told to by a line of input, parks a thread after each of the first instructions of a call, in a signal handler.
 * The end of input lets them go on. */
// build: cc -O2 -g -pthread -mno-red-zone -fno-ipa-cp -D_GNU_SOURCE -o $OUT $SRC
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

enum { THREADS = 64, TRAP_FLAG = 0x100 };

static pthread_barrier_t parked, freed;
static __thread volatile long steps_left;

__attribute__((noinline)) long t_step(long number) {
    __asm__ volatile("" : "+r"(number));
    return number * number + 12345;
}

static void on_step(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    if (steps_left-- > 0)
        return;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    pthread_barrier_wait(&parked);
    pthread_barrier_wait(&freed);
}

static void *call(void *steps) {
    steps_left = (long)steps;
    long expected = t_step(3);
    __asm__ volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "memory");
    long result = t_step(3);
    while (steps_left >= 0)
        continue;
    return (void *)(result - expected);
}

int main(void) {
    pthread_t threads[THREADS];
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    pthread_barrier_init(&parked, NULL, THREADS + 1);
    pthread_barrier_init(&freed, NULL, THREADS + 1);
    setlinebuf(stdout);
    puts("done");
    getchar();
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, call, (void *)i);
    pthread_barrier_wait(&parked);
    puts("0");
    while (getchar() != EOF)
        continue;
    pthread_barrier_wait(&freed);
    int wrong = 0;
    for (int i = 0; i < THREADS; i++) {
        void *difference;
        pthread_join(threads[i], &difference);
        wrong += difference != NULL;
    }
    printf("%d wrong\n", wrong);
}
