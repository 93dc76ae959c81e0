/* Makes known system calls in awkward ways, and checks that each behaves as it should.
 * build: gcc -O2 -pthread $SRC -o $OUT && gcc -O2 -static -pthread $SRC -o $OUT-static && musl-gcc -O2 -static $SRC -o $OUT-musl
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

static int ends[2];

__attribute__((noinline)) long inline_call(void) {
    long result = SYS_getpgid;
    __asm__ volatile("syscall" : "+a"(result) : "D"(0) : "rcx", "r11", "memory");
    return result;
}

__attribute__((noinline)) void after_failure(void) {
    __asm__ volatile("nop; nop; nop; nop; nop");
}

static void plain(void) {
    for (int i = 0; i < 5; i++)
        CHECK(inline_call() > 0);
    CHECK(syscall(SYS_sched_rr_get_interval, -11, 22, 33, 44, 55, 66) == -1 && errno == EINVAL);
    CHECK(syscall(9999) == -1 && errno == ENOSYS);
    CHECK(openat(AT_FDCWD, "/no/such/file", O_RDONLY) == -1 && errno == ENOENT);
    after_failure();
    int descriptor = openat(AT_FDCWD, "/dev/null", O_WRONLY);
    CHECK(write(descriptor, "abc", 3) == 3);
}

/* Its own call comes between the entry and the return of the one that it interrupts. */
static void on_alarm(int signal) {
    (void)signal;
    syscall(SYS_getsid, 0);
    CHECK(write(ends[1], "x", 1) == 1);
}

static void interrupted(int flags) {
    char byte;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = flags}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 150000}, NULL);
    long result = syscall(SYS_read, ends[0], &byte, 1);
    CHECK(flags ? result == 1 : result == -1 && errno == EINTR);
}

static void clean_up(void *flag) {
    *(int *)flag = 1;
}

static void *block(void *flag) {
    pthread_cleanup_push(clean_up, flag);
    pause();
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancelled(void) {
    pthread_t thread;
    int is_clean = 0;
    void *result = NULL;
    pthread_create(&thread, NULL, block, &is_clean);
    usleep(20000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    CHECK(result == PTHREAD_CANCELED && is_clean);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "blocked") == 0) {
        CHECK(pipe(ends) == 0);
        interrupted(SA_RESTART);
        interrupted(0);
        cancelled();
    } else {
        plain();
    }
    puts("ok");
    return 0;
}
