#include "cli/ulimits.h"

#include "base/clock.h"
#include "base/limits.h"
#include "base/memory.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { MAIN_STACK = 8 << 20, THREAD_STACK = 2 << 20, GUARD = 64 << 10, LONGEST_CPU_LIMIT = 1 << 30 };

#define LONGEST_ENDING (5 * SECOND)

static void do_nothing(int signal) {
    (void)signal;
}

/* A write past `ulimit -f` is then an error like a full disk. The signal is caught, not ignored, so that the commands
 * of system() start with its default action. */
static void survive_file_limit(void) {
    struct sigaction before;
    if (sigaction(SIGXFSZ, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL);
}

static void end_in_time(int signal) {
    static const char words[] = "dowse: stopping, since its CPU time is near `ulimit -t`\n  raise that limit\n";
    static volatile sig_atomic_t is_ending;
    (void)signal;
    if (is_ending)
        return;
    is_ending = true;
    (void)!write(STDERR_FILENO, words, strlen(words));
    kill(getpid(), SIGTERM);
}

/* A shell sets the hard limit too, at which the kernel sends SIGKILL with no warning. */
static void watch_cpu_limit(void) {
    uint64_t seconds = limit_of(RLIMIT_CPU);
    if (seconds > LONGEST_CPU_LIMIT)
        return;
    uint64_t end = seconds * SECOND - MIN(seconds * SECOND / 4, LONGEST_ENDING);
    uint64_t used = clock_read(CLOCK_PROCESS_CPUTIME_ID), left = MAX(end, used + MICROSECOND) - used;
    const struct sigaction action = {.sa_handler = end_in_time, .sa_flags = SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    sigaction(SIGXCPU, &action, NULL);
    const struct timeval when = {(time_t)(left / SECOND), (suseconds_t)(left % SECOND / MICROSECOND)};
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = when}, NULL);
}

/* A thread's stack would be as large as `ulimit -s`, which may be too little, or more than `ulimit -v`. */
static void size_thread_stacks(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, MIN(MAX(limit_of(RLIMIT_STACK), THREAD_STACK), MAIN_STACK));
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

struct call {
    int (*main)(int argc, char **argv);
    int argc;
    char **argv;
    int status;
};

static void make_call(struct call *call) {
    call->status = call->main(call->argc, call->argv);
}

static bool call_on_new_stack(struct call *call) {
    ucontext_t caller, callee;
    char *stack = mmap(NULL, GUARD + MAIN_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack + GUARD, MAIN_STACK, PROT_READ | PROT_WRITE) != 0 ||
        getcontext(&callee) != 0)
        return false;
    callee.uc_stack = (stack_t){.ss_sp = stack + GUARD, .ss_size = MAIN_STACK};
    callee.uc_link = &caller;
    makecontext(&callee, (void (*)(void))make_call, 1, call); /* x86-64: glibc passes a whole pointer */
    return swapcontext(&caller, &callee) == 0;
}

int ulimits_run(int (*main)(int argc, char **argv), int argc, char **argv) {
    struct call call = {main, argc, argv, 0};
    survive_file_limit();
    watch_cpu_limit();
    size_thread_stacks();
    if (limit_of(RLIMIT_STACK) >= MAIN_STACK || !call_on_new_stack(&call))
        make_call(&call);
    return call.status;
}
