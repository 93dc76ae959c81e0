// Does the things at which a program waits for dowse, one for each line of its input, and answers each with "done".
// build: for p in 1 2; do gcc -O2 -shared -fPIC -DPLUGIN $SRC -o $OUT-$p.so || exit; done; gcc -O2 -pthread $SRC -o $OUT
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef PLUGIN

__attribute__((noipa)) long t_plugged(long x) { return x * x + 7; }

#else

static char **words;
static void *plugins[3];
static volatile int is_churning;
static pthread_t churner;

__attribute__((noipa)) long t_work(long x) { return x * 5 + 2; }

static void load(long which) {
    char name[4096];
    snprintf(name, sizeof name, "%s-%ld.so", words[0], which);
    plugins[which] = dlopen(name, RTLD_NOW);
    assert(plugins[which]);
}

static void call(long which, long times) {
    long (*function)(long) = (long (*)(long))dlsym(plugins[which], "t_plugged");
    for (long x = 0; x < times; x++)
        assert(function(x) == x * x + 7);
}

static void use(long which) {
    load(which);
    call(which, 10);
    assert(dlclose(plugins[which]) == 0);
}

static void *churn(void *unused) {
    for (long round = 0; is_churning; round++) {
        use(2);
        if (round % 4 == 0)
            assert(system("exit 3") == 3 << 8);
    }
    return unused;
}

/* Probes make no system call under a new filter, whatever it allows. */
static void install_filter(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

/* The child takes over the input. */
static void hand_over(int is_waited_for) {
    pid_t child = fork();
    int status = 0;
    if (child == 0)
        return;
    if (is_waited_for)
        waitpid(child, &status, 0);
    _exit(status != 0);
}

static void *serve(void *unused) {
    char line[64], command[32];
    while (puts("done"), fflush(stdout), fgets(line, sizeof line, stdin)) {
        long n = 0;
        sscanf(line, "%31s %ld", command, &n);
#define IS(word) (strcmp(command, word) == 0)
        if (IS("load"))
            load(n);
        if (IS("unload"))
            dlclose(plugins[n]);
        if (IS("call"))
            call(n, 10);
        for (long i = 0; IS("use") && i < n; i++)
            use(1);
        for (long i = 0; IS("work") && i < n; i++)
            assert(t_work(i) == i * 5 + 2);
        if (IS("fork") || IS("daemon"))
            hand_over(IS("fork"));
        if (IS("daemon")) {
            setsid();
            usleep(100000); /* for its parent to end */
            hand_over(0);
        }
        if (IS("filter"))
            install_filter();
        if (IS("exec"))
            execv(words[0], words);
        if (IS("churn") && (is_churning = n))
            pthread_create(&churner, NULL, churn, NULL);
        else if (IS("churn"))
            pthread_join(churner, NULL);
        if (IS("behead")) {
            pthread_create(&(pthread_t){0}, NULL, serve, NULL);
            pthread_exit(NULL);
        }
    }
    puts("ok");
    exit(0);
    return unused;
}

int main(int argc, char **argv) {
    (void)argc;
    words = argv;
    setvbuf(stdin, NULL, _IONBF, 0);
    serve(NULL);
}

#endif
