/* Two threads that are inside the same nested calls at the same moment; with an argument, one thread alone.
 * build: cc -O1 -g -pthread -o $OUT $SRC
 */
#include <pthread.h>

static pthread_barrier_t barrier;

__attribute__((noipa)) static int nest_inner(int step) {
    pthread_barrier_wait(&barrier);
    return step + 1;
}

__attribute__((noipa)) static int nest_outer(int step) {
    pthread_barrier_wait(&barrier);
    return nest_inner(step) + 1;
}

static void *run(void *unused) {
    nest_outer(0);
    return unused;
}

int main(int argc, char **argv) {
    (void)argv;
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, argc > 1 ? 1 : 2);
    if (argc == 1)
        pthread_create(&thread, NULL, run, NULL);
    int result = nest_outer(0);
    if (argc == 1)
        pthread_join(thread, NULL);
    return result != 2;
}
