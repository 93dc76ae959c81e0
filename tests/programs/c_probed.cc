// What tests/test_c_probes.py probes. The argument picks a mode.
// build: g++ -O2 -g -pthread -o $OUT $SRC
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <immintrin.h>
#include <pthread.h>
#include <sys/wait.h>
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

int main(int, char **argv) {
    pthread_t threads[100];
    char line[32];
    if (!strcmp(argv[1], "leave"))
        leave_in_each_way();
    if (!strcmp(argv[1], "floats"))
        floats();
    if (!strcmp(argv[1], "calls"))
        printf("%d\n", descend(2) + tail(10));
    if (!strcmp(argv[1], "fork"))
        fork() ? (void)wait(nullptr) : exit(step(-1));
    for (long i = 0; !strcmp(argv[1], "threads") && i < 200; i++)
        i < 100 ? pthread_create(&threads[i], nullptr, count_up, (void *)(i + 1)) : pthread_join(threads[i - 100], nullptr);
    while (!strcmp(argv[1], "serve") && fgets(line, sizeof(line), stdin)) {
        printf("%d\n", step(atoi(line)));
        fflush(stdout);
    }
    return 0;
}
