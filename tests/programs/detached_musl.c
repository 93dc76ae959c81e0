// Detached musl threads, each of which unmaps its own stack and only then makes the system call that ends it.
// build: musl-gcc -O2 -static $SRC -o $OUT
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 300 };

static sem_t finished;

__attribute__((noipa)) void *t_thread(void *unused) {
    sem_post(&finished);
    return unused;
}

int main(void) {
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    sem_init(&finished, 0, 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        assert(pthread_create(&thread, &detached, t_thread, NULL) == 0);
        sem_wait(&finished);
    }
    usleep(10000);
    puts("ok");
}
