/* Spins until SIGUSR1 on a stack with little room, and then checks the memory below it. The argument says which stack:
 * a "thread"'s, or a coroutine's that is "static" or "local" to main. */
// build: cc -O2 -g -pthread -Wl,-z,now -o $OUT $SRC
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

enum { BELOW = 64 << 10, ROOM = 2 << 10, THREAD_STACK = 24 << 10, THREAD_USES = 14 << 10, PATTERN = 0x5a };

static volatile char is_told;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void tell(int number) {
    is_told = (char)number;
}

static void spin(void) {
    static char handler_stack[BELOW];
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof(handler_stack)}, NULL);
    write(STDOUT_FILENO, "done\n", 5);
    while (!is_told)
        continue;
}

static void *in_thread(void *unused) {
    volatile char used[THREAD_USES];
    used[0] = 0;
    spin();
    pthread_mutex_unlock(&lock);
    return used[0] ? unused : NULL;
}

int main(int argc, char **argv) {
    static char in_data[BELOW + ROOM];
    char in_frame[BELOW + ROOM], *memory = strcmp(argv[argc - 1], "local") == 0 ? in_frame : in_data;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = tell, .sa_flags = SA_ONSTACK}, NULL);
    memset(memory, PATTERN, BELOW);
    if (strcmp(argv[argc - 1], "thread") == 0) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, THREAD_STACK);
        pthread_mutex_lock(&lock);
        pthread_create(&thread, &attributes, in_thread, NULL);
        pthread_mutex_lock(&lock); /* a thread that waits for a lock is not chosen */
    } else {
        ucontext_t caller, coroutine;
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = memory + BELOW, .ss_size = ROOM};
        coroutine.uc_link = &caller;
        makecontext(&coroutine, spin, 0);
        swapcontext(&caller, &coroutine);
    }
    int changed = 0;
    for (int i = 0; i < BELOW; i++)
        changed += memory[i] != PATTERN;
    printf("%d bytes changed\n", changed);
}
