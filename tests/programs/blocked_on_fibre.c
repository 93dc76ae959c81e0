/* Waits again and again on a tiny stack that has data below it, until its input ends. The argument says where they
 * lie: on the `heap`, in a `local` array, or in a local array of another `thread`. */
// build: cc -O2 -Wl,-z,now -pthread -o $OUT $SRC
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <ucontext.h>

struct fibre {
    char data[4096], stack[256];
};

static int poller;

static void await_input(void) {
    struct epoll_event event;
    while (epoll_wait(poller, &event, 1, 60000) == 0)
        continue;
}

static void *run(void *elsewhere) {
    static const char zeroes[sizeof(((struct fibre *)0)->data)];
    static ucontext_t home, away;
    struct fibre local = {0}, *fibre = elsewhere ?: &local;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = fibre->stack, .ss_size = sizeof(fibre->stack)};
    away.uc_link = &home;
    makecontext(&away, await_input, 0);
    puts("moved");
    swapcontext(&home, &away);
    puts(memcmp(fibre->data, zeroes, sizeof(zeroes)) == 0 ? "intact" : "overwritten");
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    setvbuf(stdout, NULL, _IOLBF, 0);
    poller = epoll_create(1);
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &(struct epoll_event){.events = EPOLLIN});
    if (strcmp(argv[argc - 1], "thread") != 0)
        run(strcmp(argv[argc - 1], "heap") == 0 ? calloc(1, sizeof(struct fibre)) : NULL);
    else if (pthread_create(&thread, NULL, run, NULL) == 0)
        pthread_join(thread, NULL);
}
