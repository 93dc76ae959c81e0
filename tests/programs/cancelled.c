// Makes cancellable system calls, and is cancelled from within the clause of one: `cancelled`.
// build: gcc -O2 -pthread $SRC -o $OUT
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 77, THREADS = 20 };

static int ends[2];
static volatile int is_about_to_read;

static void *reader(void *unused) {
    char bytes[SIZE];
    is_about_to_read = 1;
    recvfrom(ends[0], bytes, SIZE, 0, NULL, NULL);
    return unused;
}

int main(void) {
    char bytes[SIZE] = {0};
    int hung = 0;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    sendto(ends[1], bytes, 5, MSG_NOSIGNAL, NULL, 9);
    recvfrom(ends[0], bytes, 6, MSG_DONTWAIT, NULL, NULL);
    for (int i = 0; i < THREADS && !hung; i++) {
        pthread_t thread;
        is_about_to_read = 0;
        pthread_create(&thread, NULL, reader, NULL);
        while (!is_about_to_read)
            sched_yield();
        usleep(1000);
        pthread_cancel(thread);
        hung = pthread_timedjoin_np(thread, NULL, &(struct timespec){.tv_sec = time(NULL) + 10}) != 0;
    }
    puts(hung ? "hung" : "ok");
}
