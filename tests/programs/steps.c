/* Calls step(0) to step(COUNT - 1) on each of THREADS threads. Usage: steps COUNT THREADS
 * build: cc -O1 -g -pthread -o $OUT $SRC
 */
#include <pthread.h>
#include <stdlib.h>

enum { THREAD_LIMIT = 16 };

static long count;

__attribute__((noipa)) static long step(long number) {
    return number * number + 12345;
}

static void *run(void *unused) {
    for (long i = 0; i < count; i++)
        step(i);
    return unused;
}

int main(int argc, char **argv) {
    long thread_count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > THREAD_LIMIT)
        return 2;
    count = strtol(argv[1], NULL, 10);
    pthread_t threads[THREAD_LIMIT];
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, run, NULL);
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
