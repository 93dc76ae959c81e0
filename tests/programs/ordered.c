/* Workloads whose results depend on what dowse keeps, and in what order. The first argument chooses one.
 * build: gcc -O1 -g -pthread $SRC -o $OUT -ldl && gcc -O1 -shared -fPIC -DPLUGIN $SRC -o libordered.so
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define PROBED __attribute__((noipa))

#ifdef PLUGIN
int from_plugin(int (*callee)(int)) {
    return callee(1) + 1;
}
#else
static volatile int sink;

PROBED int mark(int value) {
    return sink += value;
}

static void flood(void) {
    for (int i = 0; i < 100000; i++)
        mark(0);
    mark(1);
    usleep(300000);
    for (int i = 0; i < 7; i++)
        mark(0);
}

#define BURN(rounds)                                                                                                   \
    for (int i = 0; i < (rounds); i++)                                                                                 \
    sink += i

PROBED void wanted_work(void) {
    BURN(6000000);
}

PROBED void other_work(void) {
    BURN(400000);
}

PROBED int serve(int is_wanted) {
    (is_wanted ? wanted_work : other_work)();
    return is_wanted;
}

static void requests(void) {
    for (int i = 1; i <= 160; i++)
        serve(i % 16 == 0);
}

static void *named(void *late) {
    if (!late)
        pthread_setname_np(pthread_self(), "early");
    mark(0);
    if (late)
        pthread_setname_np(pthread_self(), "late");
    return NULL;
}

static void threads(void) {
    for (long i = 0; i < 30; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, named, (void *)(i % 2));
        pthread_join(thread, NULL);
    }
}

PROBED void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    sink++;
    return library;
}

/* Each time at another address. */
static void reload(const char *path) {
    for (int i = 0; i < 6; i++) {
        void *library = load(path);
        int (*function)(int (*)(int)) = dlsym(library, "from_plugin");
        function(mark);
        dlclose(library);
        mmap((void *)((long)function & -4096), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
}

static void *descriptors(void *unused) {
    int sockets[2], pipes[2];
    usleep(20000);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) || pipe(pipes))
        exit(1);
    mark(sockets[0]);
    mark(pipes[0]);
    mark(eventfd(0, 0));
    mark(fileno(fopen("/proc/version", "r")));
    return unused;
}

enum { FIBRES = 3, FIBRE_STACK = 32 << 10 };
static ucontext_t scheduler, fibres[FIBRES];

static inline __attribute__((always_inline)) void yield(int fibre) {
    swapcontext(&fibres[fibre], &scheduler);
    sink++;
}

PROBED void step(int fibre) {
    sink++;
    yield(fibre);
    sink++;
}

PROBED void task(int fibre) {
    for (int i = 0; i < 4; i++)
        step(fibre);
    sink++;
}

PROBED void resume(int fibre) {
    swapcontext(&scheduler, &fibres[fibre]);
    sink++;
}

PROBED void schedule(int is_on_heap) {
    char own[FIBRES * FIBRE_STACK], *stacks = is_on_heap ? malloc(sizeof(own)) : own;
    for (int i = 0; i < FIBRES; i++) {
        getcontext(&fibres[i]);
        fibres[i].uc_stack = (stack_t){.ss_sp = stacks + i * FIBRE_STACK, .ss_size = FIBRE_STACK};
        fibres[i].uc_link = &scheduler;
        makecontext(&fibres[i], (void (*)(void))task, 1, i);
    }
    for (int i = 0; i < 5 * FIBRES; i++)
        resume(i % FIBRES);
    sink++;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (!strcmp(argv[1], "flood"))
        flood();
    if (!strcmp(argv[1], "requests"))
        requests();
    if (!strcmp(argv[1], "threads"))
        threads();
    if (!strcmp(argv[1], "reload"))
        reload(argv[2]);
    if (!strcmp(argv[1], "load"))
        load(argv[2]);
    if (!strcmp(argv[1], "fibres"))
        schedule(argc > 2);
    if (!strcmp(argv[1], "phases"))
        mark(9), usleep(900000), mark(2);
    if (!strcmp(argv[1], "descriptors") && pthread_create(&thread, NULL, descriptors, NULL) == 0)
        pthread_exit(NULL);
    return 0;
}
#endif
