/* Uses mutexes and read-write locks in known ways. With "hold", it prints how long it held one in each function.
 * build: gcc -O2 -pthread $SRC -o $OUT && gcc -O2 -static -pthread $SRC -o $OUT-static
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static long counter;

/* A trace looks only at the lock that this last named. */
OPAQUE void watch(void *lock) {
    __asm__ volatile("nop; nop; nop; nop; nop" : : "r"(lock));
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static struct timespec soon(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    long nanoseconds = time.tv_nsec + 50000000;
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

#define HOLDER(name, microseconds)                                                                                     \
    OPAQUE long name(void) {                                                                                           \
        pthread_mutex_lock(&mutex);                                                                                    \
        long start = now();                                                                                            \
        usleep(microseconds);                                                                                          \
        long held = now() - start;                                                                                     \
        pthread_mutex_unlock(&mutex);                                                                                  \
        return held;                                                                                                   \
    }
HOLDER(hold_long, 20000)
HOLDER(hold_briefly, 5000)

static void *take_mutex(void *unused) {
    struct timespec deadline = soon();
    pthread_mutex_trylock(&mutex);
    pthread_mutex_timedlock(&mutex, &deadline);
    __atomic_store_n(&counter, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void *take_rwlock(void *unused) {
    struct timespec deadline = soon();
    pthread_rwlock_timedwrlock(&rwlock, &deadline);
    __atomic_store_n(&counter, 1, __ATOMIC_SEQ_CST);
    pthread_rwlock_rdlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
    return unused;
}

static pthread_t contend(void *(*rival)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, rival, NULL);
    while (!__atomic_load_n(&counter, __ATOMIC_SEQ_CST))
        usleep(1000);
    usleep(200000);
    return thread;
}

static void kinds(void) {
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, robust;
    pthread_mutexattr_t attributes;
    watch(&recursive);
    pthread_mutex_lock(&recursive);
    pthread_mutex_trylock(&recursive);
    for (int i = 0; i < 3; i++)
        pthread_mutex_unlock(&recursive);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    watch(&robust);
    pthread_mutex_lock(&robust);
    struct timespec deadline = soon();
    pthread_cond_timedwait(&condition, &robust, &deadline);
    pthread_mutex_unlock(&robust);
}

static void *count(void *unused) {
    for (int i = 0; i < 100000; i++) {
        pthread_mutex_lock(&mutex);
        counter++;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t threads[4];
    watch(strcmp(mode, "rwlock") == 0 ? (void *)&rwlock : &mutex);
    if (strcmp(mode, "hold") == 0) {
        long held[2] = {0, 0};
        for (int i = 0; i < 5; i++) {
            held[0] += hold_long();
            held[1] += hold_briefly();
        }
        printf("hold_long %ld hold_briefly %ld\n", held[0], held[1]);
    } else if (strcmp(mode, "mutex") == 0) {
        pthread_mutex_lock(&mutex);
        pthread_t rival = contend(take_mutex);
        pthread_mutex_unlock(&mutex);
        pthread_join(rival, NULL);
    } else if (strcmp(mode, "rwlock") == 0) {
        pthread_rwlock_wrlock(&rwlock);
        pthread_t rival = contend(take_rwlock);
        pthread_rwlock_unlock(&rwlock);
        pthread_join(rival, NULL);
    } else if (strcmp(mode, "kinds") == 0) {
        kinds();
    } else {
        for (int i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, count, NULL);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
        return counter != 400000;
    }
    return 0;
}
