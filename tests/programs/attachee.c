// A program to attach to. It obeys one command a line, answers "done", and checks its own work all along.
// At the end of its input it prints "ok", or what went wrong.
// build: gcc -O2 -pthread $SRC -o $OUT
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static atomic_bool finishing;
static atomic_long signals_taken;
static pthread_t threads[64];
static int thread_count, wake[2];

static void fail(const char *what) {
    printf("failed: %s (errno %d)\n", what, errno);
    fflush(stdout);
    _exit(1);
}

static inline unsigned long mix(unsigned long sum, unsigned long i) {
    return (sum ^ i) * 0x9e3779b97f4a7c15UL + (sum >> 29);
}

OPAQUE unsigned long t_work(unsigned long sum, unsigned long i) {
    return mix(sum, i);
}

// Several short instructions first, so that a thread is often stopped inside the bytes that a probe replaces.
OPAQUE unsigned long t_spin(unsigned long sum, unsigned long i) {
    __asm__ volatile("push %%rbx; pause; pop %%rbx; nop" ::: "memory");
    return mix(sum, i);
}

OPAQUE long t_block(void) {
    char byte;
    return read(wake[0], &byte, 1) + 1;
}

static void call(unsigned long (*function)(unsigned long, unsigned long), long times) {
    unsigned long sum = 1, expected = 1;
    for (long i = 0; i < times; i++) {
        sum = function(sum, i);
        expected = mix(expected, i);
    }
    CHECK(sum == expected);
}

static void *spin(void *unused) {
    while (!finishing)
        call(t_spin, 10000);
    return unused;
}

static void *allocate(void *unused) {
    for (size_t i = 0; !finishing; i++) {
        char *volatile block = malloc(2000 + i % 5000); // too large for the thread's cache, so it takes the lock
        block[0] = 1;
        free(block);
    }
    return unused;
}

static void *wait_in_epoll(void *unused) {
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, wake[0], &event);
    CHECK(epoll_wait(poller, &event, 1, -1) == 1);
    return unused;
}

static void *wait_in_read(void *unused) {
    CHECK(t_block() == 1);
    return unused;
}

static void *wait_in_nanosleep(void *unused) {
    while (!finishing)
        CHECK(nanosleep(&(struct timespec){0, 50000000}, NULL) == 0);
    return unused;
}

static void take_signal(int number) {
    call(t_spin, 1);
    signals_taken += number == SIGRTMIN;
}

static void *take_signals(void *unused) {
    sigset_t realtime;
    sigemptyset(&realtime);
    sigaddset(&realtime, SIGRTMIN);
    pthread_sigmask(SIG_UNBLOCK, &realtime, NULL);
    return spin(unused);
}

static void *send_signals(void *unused) {
    long sent = 0;
    for (; !finishing; usleep(100))
        sent += sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0;
    take_signals(NULL);
    for (int i = 0; i < 10000 && signals_taken != sent; i++)
        usleep(1000);
    CHECK(signals_taken == sent);
    sigset_t pending;
    sigpending(&pending);
    CHECK(sigismember(&pending, SIGUSR1));
    return unused;
}

static void start(void *(*body)(void *), long count) {
    while (count-- > 0)
        CHECK(pthread_create(&threads[thread_count++], NULL, body, NULL) == 0);
}

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define ALLOW_CALL(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), ALLOW

static void install(struct sock_filter *code, size_t size) {
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){size / sizeof(*code), code}) == 0);
}

static void allow_only_input_and_output(void) {
    struct sock_filter code[] = {LOAD(nr), ALLOW_CALL(read), ALLOW_CALL(write), ALLOW_CALL(close), ALLOW_CALL(exit_group), KILL};
    install(code, sizeof(code));
}

static void forbid_executable_mappings(void) {
    struct sock_filter code[] = {LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3), LOAD(args[2]),
                                 BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1), KILL, ALLOW};
    install(code, sizeof(code));
}

static void *sandboxed_reader(void *unused) {
    forbid_executable_mappings();
    return wait_in_read(unused);
}

static void forbid_an_unrelated_call(void) {
    struct sock_filter code[] = {LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_reboot, 0, 1), KILL, ALLOW};
    install(code, sizeof(code));
}

static void call_in_child(int shares_memory, long times) {
    pid_t child = shares_memory ? vfork() : fork();
    if (child == 0) {
        call(t_work, times);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *serve(void *unused);

static void obey(const char *command, long number, const char *rest) {
#define IS(word) (strcmp(command, word) == 0)
    if (IS("call")) {
        call(t_work, number);
    } else if (IS("spin")) {
        start(spin, number);
    } else if (IS("allocate")) {
        start(allocate, number);
    } else if (IS("wait")) {
        start(wait_in_epoll, 1);
        start(wait_in_read, 1);
        start(wait_in_nanosleep, 1);
    } else if (IS("block")) {
        start(wait_in_read, 1);
    } else if (IS("signals")) {
        kill(getpid(), SIGUSR1);
        start(take_signals, 1);
        start(send_signals, 1);
    } else if (IS("sandbox")) {
        allow_only_input_and_output();
    } else if (IS("sandbox-thread")) {
        start(sandboxed_reader, 1);
    } else if (IS("sandbox-loosely")) {
        forbid_an_unrelated_call();
    } else if (IS("no-executable-mappings")) {
        forbid_executable_mappings();
    } else if (IS("undumpable")) {
        prctl(PR_SET_DUMPABLE, 0);
    } else if (IS("fork") || IS("vfork")) {
        call_in_child(IS("vfork"), number);
    } else if (IS("exec")) {
        execl(rest, rest, NULL);
    } else if (IS("end-main-thread")) {
        pthread_t heir;
        pthread_create(&heir, NULL, serve, NULL);
        pthread_exit(NULL);
    } else {
        fail(command);
    }
}

static void *serve(void *unused) {
    char line[4096];
    while (puts("done"), fflush(stdout), fgets(line, sizeof(line), stdin)) {
        char *rest = line;
        line[strcspn(line, "\n")] = '\0';
        const char *command = strsep(&rest, " ");
        obey(command, rest ? atol(rest) : 0, rest);
    }
    finishing = 1;
    close(wake[1]);
    while (thread_count > 0)
        pthread_join(threads[--thread_count], NULL);
    puts("ok");
    exit(0);
    return unused;
}

int main(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigaddset(&blocked, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGRTMIN, take_signal);
    CHECK(pipe2(wake, O_CLOEXEC) == 0);
    serve(NULL);
}
