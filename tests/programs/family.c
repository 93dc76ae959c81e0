/* Starts threads and children, execs, sends signals and ends, in the way that its argument names.
 * build: gcc -O2 -pthread $SRC -o $OUT && gcc -O2 -static -s -pthread $SRC -o $OUT-stripped
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *nothing(void *unused) {
    return unused;
}

static void threads(void) {
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, nothing, NULL);
        pthread_join(thread, NULL);
    }
}

static void children(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
    child = (pid_t)syscall(SYS_fork);
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
    posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ);
    waitpid(child, NULL, 0);
}

static void signals(void) {
    pid_t child;
    signal(SIGUSR1, SIG_IGN);
    raise(SIGUSR1);
    posix_spawn(&child, "/bin/sleep", NULL, NULL, (char *[]){"sleep", "60", NULL}, environ);
    usleep(50000);
    kill(child, 0);
    kill(child, SIGCONT);
    syscall(SYS_pidfd_send_signal, syscall(SYS_pidfd_open, child, 0), SIGKILL, NULL, 0);
    waitpid(child, NULL, 0);
    kill(child, SIGTERM); /* it is gone */
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "threads") == 0)
        threads();
    if (strcmp(mode, "children") == 0)
        children();
    if (strcmp(mode, "signals") == 0)
        signals();
    if (strcmp(mode, "exec") == 0) {
        execl("/no/such/program", "nothing", NULL);
        execl("/bin/true", "true", NULL);
    }
    return 0;
}
