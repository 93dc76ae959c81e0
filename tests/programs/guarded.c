// Threads whose stacks are one mapping, with guard pages inside it, as glibc lays them out from 2.42. One of them is in
// a signal handler that interrupted t_load's second instruction, until a line comes on the standard input.
// With "overflow", that handler has run into the guard. With "errand", a thread only waits.
// build: gcc -O2 -g -pthread -Wl,-z,now $SRC -o $OUT
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, STACK = 1 << 20, STACKS = 5, GUARD_INSTALL = 102, PATTERN = 0x5a };

__asm__(".text; .p2align 4; .globl t_load; .type t_load, @function\n"
        "t_load: .cfi_startproc; nop; mov (%rdi), %eax; inc %eax; nop; nop; ret; .cfi_endproc\n"
        ".size t_load, . - t_load; .p2align 4");
int t_load(const int *);

static char *stacks;
static int *missing;
static volatile char is_waiting, may_go_on;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static char *stack_of(int index) {
    return stacks + (size_t)index * STACK + PAGE;
}

static void wait_in_handler(int number) {
    (void)number;
    is_waiting = 1;
    while (!may_go_on)
        usleep(1000);
    mprotect(missing, PAGE, PROT_READ);
}

static void *fault(void *unused) {
    assert(t_load(missing) == 1);
    return unused;
}

/* The first handler's frame is on the thread's own stack. The second runs on another, with the saved stack pointer in
 * the guard. */
static void wait_after_overflow(int number, siginfo_t *info, void *context) {
    (void)info;
    wait_in_handler(number);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

static void overflow(int number) {
    static char other_stack[64 << 10];
    (void)number;
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = wait_after_overflow, .sa_flags = SA_ONSTACK | SA_SIGINFO}, NULL);
    __asm__ volatile("xchg %0, %%rsp; ud2; xchg %0, %%rsp" : : "b"(stack_of(1) - 64) : "memory");
}

static void *await_line(void *unused) {
    char line[8];
    is_waiting = 1;
    assert(read(STDIN_FILENO, line, sizeof(line)) > 0);
    pthread_mutex_unlock(&lock);
    return unused;
}

static pthread_t start(int index, void *(*function)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack_of(index), STACK - PAGE);
    assert(pthread_create(&thread, &attributes, function, NULL) == 0);
    while (!is_waiting)
        usleep(1000);
    assert(write(STDOUT_FILENO, "done\n", 5) == 5);
    return thread;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    /* What lies below looks like the guard of an older glibc. */
    missing = mmap(NULL, 2 * PAGE + STACKS * STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stacks = (char *)missing + 2 * PAGE;
    mprotect(stacks, STACKS * STACK, PROT_READ | PROT_WRITE);
    memset(stacks, PATTERN, STACKS * STACK);
    for (int i = 0; i < STACKS; i++)
        if (madvise(stack_of(i) - PAGE, PAGE, GUARD_INSTALL) != 0)
            return puts("no guards") < 0;
    int used = 1;
    pthread_t thread;
    if (strcmp(mode, "errand") == 0) {
        pthread_mutex_lock(&lock);
        thread = start(used = STACKS - 1, await_line);
        pthread_mutex_lock(&lock); /* a thread that waits for a lock is not sent on an errand */
    } else {
        signal(SIGSEGV, strcmp(mode, "overflow") == 0 ? overflow : wait_in_handler);
        thread = start(used, fault);
        getchar();
        may_go_on = 1;
    }
    pthread_join(thread, NULL);
    for (int i = 0; i < STACKS; i++)
        for (int at = 0; i != used && at < STACK - PAGE; at++)
            assert(stack_of(i)[at] == PATTERN);
    puts("ok");
}
