// Runs on other stacks than its threads' own, for tests/test_c_probes.py. The argument picks a mode.
// build: g++ -O2 -g -pthread -o $OUT $SRC
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <pthread.h>
#include <ucontext.h>

#define OPAQUE extern "C" __attribute__((noipa))

enum { SIZE = 1 << 17 };

static char stacks[2][SIZE];
static ucontext_t caller, coroutines[2];
static sigjmp_buf escape;

OPAQUE int step(int n) {
    return n;
}

OPAQUE int pause_for(int n, int which) {
    swapcontext(&coroutines[which], &caller);
    if (n < 0)
        throw n;
    return n;
}

OPAQUE int resume(int n, int which) {
    swapcontext(&caller, &coroutines[which]);
    return n;
}

OPAQUE int signal_self(int n) {
    raise(SIGUSR1);
    return n;
}

OPAQUE int jump_out() {
    siglongjmp(escape, 1);
}

static void prepare(int which, char *stack, void (*body)()) {
    getcontext(&coroutines[which]);
    coroutines[which].uc_stack = {stack, 0, SIZE};
    coroutines[which].uc_link = &caller;
    makecontext(&coroutines[which], body, 0);
}

static void *take_turns(void *stack) {
    prepare(0, (char *)stack, [] { step(pause_for(pause_for(10, 0) + 10, 0) + 10); });
    for (int n = 1; n <= 3; n++)
        resume(n, 0);
    return nullptr;
}

static void in_thread(void *(*body)(void *), void *argument, char *stack = nullptr) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    if (stack)
        pthread_attr_setstack(&attributes, stack, SIZE);
    pthread_create(&thread, &attributes, body, argument);
    pthread_join(thread, nullptr);
}

// The first call of pause_for starts here and ends elsewhere; the second starts there and ends here.
static void migrate() {
    prepare(0, stacks[0], [] {
        for (volatile int n = 10; n <= 20; n += 10)
            pause_for(n, 0);
    });
    resume(1, 0);
    in_thread([](void *) { return resume(2, 0), (void *)nullptr; }, nullptr);
    resume(3, 0);
}

static void throw_beside_another(int thrower) {
    static int which;
    which = thrower;
    prepare(which, stacks[which], [] {
        try {
            pause_for(-1, which);
        } catch (int) {
            step(5);
        }
    });
    prepare(!which, stacks[!which], [] { step(pause_for(10, !which)); });
    for (int turn : {0, 1, 0, 1})
        swapcontext(&caller, &coroutines[turn ^ which]);
}

static void handle_on(char *stack, void (*handler)(int)) {
    stack_t other = {stack, 0, SIZE};
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK;
    sigaltstack(&other, nullptr);
    sigaction(SIGUSR1, &action, nullptr);
    if (!sigsetjmp(escape, 1))
        signal_self(1);
    printf("back ");
}

int main(int, char **argv) {
    char inner[SIZE];
    auto is = [&](const char *mode) { return !strcmp(argv[1], mode); };
    if (is("inner"))
        take_turns(inner);
    if (is("below"))
        in_thread(take_turns, stacks[0], stacks[1]);
    if (is("migrate"))
        migrate();
    if (is("throw-low") || is("throw-high"))
        throw_beside_another(is("throw-high"));
    if (is("signal-inner"))
        handle_on(inner, [](int) { step(2); });
    if (is("jump") || is("jump-inner"))
        handle_on(is("jump") ? stacks[0] : inner, [](int) { jump_out(); });
    return 0;
}
