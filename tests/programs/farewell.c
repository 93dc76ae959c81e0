/* Counts the signals that ask it to end, tidies up for a while, and says how many came. `stubborn` never ends. */
// build: cc -O2 -o $OUT $SRC
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t count, last;

static void note(int signal) {
    count++;
    last = signal;
}

__attribute__((noinline)) void work(void) {
    usleep(2000);
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < 3; i++)
        if (signal(signals[i], note) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    if (argc > 1 && strcmp(argv[1], "apart") == 0)
        setpgid(0, 0);
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (!count || (argc > 1 && strcmp(argv[1], "stubborn") == 0))
        work();
    for (int i = 0; i < 70; i++)
        work();
    dlopen("libm.so.6", RTLD_NOW);
    printf("saved after %d of %d\n", count, last);
}
