/* Installs a seccomp filter that kills it at system calls that it does not need, and then starts threads.
 * With an argument it uses seccomp(2), and waits for a line before that and after; `strict` asks for strict mode. */
// build: cc -O2 -g -pthread -o $OUT $SRC
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KILL(name)                                                                                                     \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

__attribute__((noipa)) long descend(long depth) {
    volatile long kept = depth;
    return depth ? descend(depth - 1) + (kept > 0) : 0;
}

static void *work(void *unused) {
    descend(1999);
    return unused;
}

static void *idle(void *unused) {
    pause();
    return unused;
}

static void await_line(const char *state) {
    puts(state);
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        KILL(getpid), KILL(gettid), KILL(membarrier), KILL(ppoll), KILL(access), KILL(munmap), KILL(sched_yield),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof(code) / sizeof(*code), code};
    pthread_t thread;
    if (argc > 1 && strcmp(argv[1], "strict") == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0)
        syscall(SYS_exit, descend(7));
    pthread_create(&thread, NULL, idle, NULL);
    if (argc > 1)
        await_line("free");
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (argc > 1 ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter)
                 : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        return 1;
    if (argc > 1)
        await_line("filtered");
    for (int i = 0; i < 3; i++) {
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
    }
    execl("/nonexistent", "nonexistent", NULL);
    printf("%ld\n", descend(4));
    return 0;
}
