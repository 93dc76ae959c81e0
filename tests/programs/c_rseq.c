/* Its only thread that can load probes spins in a restartable sequence, until SIGUSR1. The kernel clears `rseq_cs` when
 * it finds a thread outside the sequence, so to see it cleared inside is to have been moved out and back in. */
// build: cc -O2 -g -pthread -o $OUT $SRC
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/rseq.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile char is_told, is_locked, is_broken;

static void tell(int number) {
    is_told = (char)number;
}

static void *spin(void *unused) {
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    pthread_mutex_lock(&lock);
    for (is_locked = 1; !is_told;)
        __asm__ volatile(".pushsection .data; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection\n"
                         "lea 3b(%%rip), %%rax; mov %%rax, %0\n"
                         "1: cmpq $0, %0; sete %%al; or %%al, %1; cmpb $0, %2; je 1b\n"
                         "2: jmp 4f; .long %c3; 4:"
                         : "+m"(area->rseq_cs), "+m"(is_broken)
                         : "m"(is_told), "i"(RSEQ_SIG)
                         : "rax", "cc", "memory");
    pthread_mutex_unlock(&lock);
    return unused;
}

int main(void) {
    pthread_t thread;
    signal(SIGUSR1, tell);
    pthread_create(&thread, NULL, spin, NULL);
    while (!is_locked)
        continue;
    puts(__rseq_size ? "spinning" : "no rseq");
    fflush(stdout);
    pthread_mutex_lock(&lock);
    puts(is_broken ? "broken" : "whole");
}
