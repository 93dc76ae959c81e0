// What tests/test_c_probes.py probes. The argument picks a mode.
// build: g++ -O2 -g -pthread -o $OUT $SRC
#include <csetjmp>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <immintrin.h>
#include <pthread.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define OPAQUE extern "C" __attribute__((noipa))

static jmp_buf escape;

OPAQUE int step(int n) {
    return n + 1;
}

OPAQUE int tail(int n) {
    return step(n * 2);
}

OPAQUE int descend(int n) {
    return n ? step(descend(n - 1)) + 1 : 0;
}

OPAQUE int leave(int how) {
    if (how == 1)
        throw 1;
    if (how == 2)
        longjmp(escape, 1);
    if (how == 3)
        pthread_exit(nullptr);
    if (how == 4)
        exit(0);
    return 0;
}

OPAQUE long scaled_sum(double scale, int count, ...) {
    va_list more;
    va_start(more, count);
    long sum = 0;
    while (count--)
        sum += va_arg(more, long);
    va_end(more);
    return sum * scale;
}

extern "C" int twice(int n) {
    return 2 * step(n);
}

static ucontext_t caller, coroutine;

OPAQUE int pause_for(int n) {
    swapcontext(&coroutine, &caller);
    return n;
}

OPAQUE int resume(int n) {
    swapcontext(&caller, &coroutine);
    return n;
}

static void switch_stacks() {
    static char stack[1 << 16];
    getcontext(&coroutine);
    coroutine.uc_stack = {stack, 0, sizeof(stack)};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, [] { pause_for(pause_for(10) + 10); }, 0);
    for (int n = 1; n <= 3; n++)
        resume(n);
}

// Four arguments, so that one is in rcx; and the carry flag goes in and comes out.
asm(".text; .p2align 4; .type add_with_carry, @function\n"
    "add_with_carry: .cfi_startproc; nopl 0(%rax,%rax); adc %rdi, %rcx; nopl 0(%rax,%rax); ret; .cfi_endproc\n"
    ".size add_with_carry, . - add_with_carry");

OPAQUE void carry() {
    for (long i = 0; i < 3; i++) {
        long sum = -2;
        bool carried;
        asm volatile("lea -128(%%rsp), %%rsp; stc; call add_with_carry; lea 128(%%rsp), %%rsp" : "+c"(sum), "=@ccc"(carried) : "D"(i));
        printf("%ld,%d ", sum, carried);
    }
}

static void *allocate(void *) {
    for (size_t size = 0;; size = (size + 1000) % 300000) {
        void *volatile block = malloc(size);
        free(block);
    }
}

static void *leave_thread(void *) {
    leave(3);
    return nullptr;
}

static void *count_up(void *count) {
    for (long i = 0; i < (long)count; i++)
        step(0);
    return nullptr;
}

__attribute__((noipa, target("avx"))) static __m256d vectors(__m256d a, __m256d b) {
    return _mm256_add_pd(a, b);
}

__attribute__((noipa)) static long double extended(long double a) {
    return a / 3;
}

__attribute__((target("avx"))) static void floats() {
    double out[4];
    _mm256_storeu_pd(out, vectors(_mm256_set_pd(1, 2, 3, 4), _mm256_set_pd(10, 20, 30, 40)));
    printf("%g %g %g %g %.18Lf\n", out[0], out[1], out[2], out[3], extended(1));
}

OPAQUE double third(double a) {
    return a / 3;
}

// Only SSE is in use until the last call, which shows what a probe has left in the x87 unit.
static void rounding() {
    _mm_setcsr(0x5f80);
    double up = third(1);
    unsigned mode = _mm_getcsr();
    printf("%a %x %.18Lf\n", up, mode, extended(1));
}

static void leave_in_each_way() {
    pthread_t thread;
    leave(0);
    try {
        leave(1);
    } catch (int) {
        puts("caught");
    }
    if (!setjmp(escape))
        leave(2);
    puts("jumped");
    pthread_create(&thread, nullptr, leave_thread, nullptr);
    pthread_join(thread, nullptr);
    leave(4);
}

int main(int argc, char **argv) {
    pthread_t threads[100];
    char line[32];
    if (!strcmp(argv[1], "leave"))
        leave_in_each_way();
    if (!strcmp(argv[1], "floats"))
        floats();
    if (!strcmp(argv[1], "rounding"))
        rounding();
    if (!strcmp(argv[1], "calls"))
        printf("%d\n", descend(2) + tail(10));
    if (!strcmp(argv[1], "fork"))
        fork() ? (void)wait(nullptr) : exit(step(-1));
    if (!strcmp(argv[1], "bare-fork"))
        _Fork() ? (void)wait(nullptr) : exit(step(-1));
    if (!strcmp(argv[1], "spawn") && system("true") == 0)
        execlp("true", "true", nullptr);
    if (!strcmp(argv[1], "variadic"))
        printf("%ld\n", scaled_sum(2, 7, 1L, 2L, 3L, 4L, 5L, 6L, 7L));
    if (!strcmp(argv[1], "copies"))
        printf("%d\n", twice(argc));
    if (!strcmp(argv[1], "coroutine"))
        switch_stacks();
    if (!strcmp(argv[1], "carry"))
        carry();
    if (argc > 2)
        pthread_create(threads, nullptr, allocate, nullptr);
    for (long i = 0; !strcmp(argv[1], "threads") && i < 200; i++)
        i < 100 ? pthread_create(&threads[i], nullptr, count_up, (void *)(i + 1)) : pthread_join(threads[i - 100], nullptr);
    while (!strcmp(argv[1], "serve") && fgets(line, sizeof(line), stdin)) {
        printf("%d\n", step(atoi(line)));
        fflush(stdout);
    }
    return 0;
}
