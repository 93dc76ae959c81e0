/* Waits once, in the call that the first argument names, and says how that ended. The second picks a variation. */
// build: cc -O2 -g -D_GNU_SOURCE -pthread -o $OUT $SRC
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <unistd.h>

static const char *variation = "";
static sigjmp_buf escape;
static pthread_t first_thread;

static bool is(const char *name) {
    return strcmp(variation, name) == 0;
}

static void handle(int number) {
    (void)number;
    if (write(STDOUT_FILENO, "handled\n", 8) > 0 && is("jump"))
        siglongjmp(escape, 1);
}

/* Answers SIGHUP as a garbage collector stops a thread. */
static void *collect(void *hangup) {
    for (int number; sigwait(hangup, &number) == 0;)
        pthread_kill(first_thread, SIGUSR1);
    return NULL;
}

static int wait_in(const char *call, const sigset_t *mask) {
    char byte;
    if (strcmp(call, "pause") == 0)
        return pause();
    if (strcmp(call, "nanosleep") == 0)
        return nanosleep(&(struct timespec){.tv_sec = 1000}, NULL);
    if (strcmp(call, "epoll_wait") == 0)
        return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    if (strcmp(call, "sigsuspend") == 0)
        return sigsuspend(mask);
    if (strcmp(call, "ppoll") == 0)
        return ppoll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, NULL, mask);
    if (strcmp(call, "pselect") == 0) {
        fd_set input;
        FD_ZERO(&input);
        FD_SET(STDIN_FILENO, &input);
        return pselect(1, &input, NULL, NULL, NULL, mask);
    }
    if (strcmp(call, "epoll_pwait") == 0) {
        int epoll = epoll_create1(0);
        struct epoll_event event = {.events = EPOLLIN};
        epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
        return epoll_pwait(epoll, &event, 1, -1, mask);
    }
    return (int)read(STDIN_FILENO, &byte, 1);
}

int main(int argc, char **argv) {
    static sigset_t hangup, all, after;
    pthread_t other;
    variation = argc > 2 ? argv[2] : "";
    first_thread = pthread_self();
    alarm(30); /* a wait that never ends fails the test */
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = is("restart") ? SA_RESTART : 0}, NULL);
    static const int others[] = {SIGUSR2, SIGINT, SIGCHLD, SIGPROF};
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        sigaction(others[i], &(struct sigaction){.sa_handler = handle}, NULL);
    sigaddset(&hangup, SIGHUP);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, is("deaf-thread") ? &all : &hangup, NULL);
    if (is("deaf-thread") || is("collector"))
        pthread_create(&other, NULL, collect, &hangup);
    pthread_sigmask(SIG_SETMASK, &hangup, NULL);
    puts("waiting");
    fflush(stdout);

    const char *ending;
    if (sigsetjmp(escape, 1))
        ending = "jumped";
    else
        ending = wait_in(argv[1], is("masked") ? &all : &hangup) < 0 && errno == EINTR ? "EINTR" : "returned";
    pthread_sigmask(SIG_SETMASK, NULL, &after);
    printf("%s, %s mask\n", ending, memcmp(&after, &hangup, sizeof(after)) == 0 ? "same" : "another");
    fflush(stdout);
    return 0;
}
