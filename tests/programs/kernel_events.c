/* Does what its first argument names, for the kernel engine to see. Tests rename its provider in a copy.
 * build: gcc -O2 -g -fomit-frame-pointer -pthread -o $OUT $SRC
 */
#define _GNU_SOURCE
#define _SDT_HAS_SEMAPHORES 1
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

__attribute__((section(".probes"))) volatile unsigned short kernelevents_step_semaphore;
static volatile long sink;
static long count;

OPAQUE static long twice(long n) {
    return 2 * n;
}

OPAQUE static long by_tail_call(long n) {
    return twice(n + 1);
}

OPAQUE static long by_switch(long n) {
    switch (n % 6) {
    case 0: return sink + 10;
    case 1: return sink * 21;
    case 2: return sink - 32;
    case 3: return sink ^ 43;
    case 4: return sink | 54;
    default: return twice(n);
    }
}

long own_ending(long n), borrowed_ending(long n);
__asm__(".text; .p2align 4; .type own_ending, @function; own_ending: .cfi_startproc; mov %rdi, %rax\n"
        "1: inc %rax; ret; .cfi_endproc; .size own_ending, . - own_ending\n"
        ".p2align 4; .type borrowed_ending, @function; borrowed_ending: .cfi_startproc; lea 7(%rdi), %rax\n"
        "jmp 1b; .cfi_endproc; .size borrowed_ending, . - borrowed_ending\n"
        /* No uprobe can step the first instruction of these. */
        ".type by_lock, @function; by_lock: lock incl (%rdi); ret; .size by_lock, . - by_lock\n"
        ".type by_halt, @function; by_halt: hlt; ret; .size by_halt, . - by_halt");

OPAQUE static void innermost(void) {
    sink = getpgid(0);
}

OPAQUE static void middle(void) {
    volatile char large[20000];
    large[0] = 1;
    innermost();
    sink += large[0];
}

OPAQUE static void *outermost(void *unused) {
    for (long i = 0; i < count; i++)
        middle();
    return unused;
}

OPAQUE static void spin(void) {
    for (clock_t end = 2 * clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        for (int i = 0; i < 200000; i++)
            sink++;
}

static void handle(int signal) {
    (void)signal;
    innermost();
    sink++;
}

static void in_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, outermost, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void interrupted(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle}, NULL);
    ualarm(10000, 10000);
    pause();
    ualarm(0, 0);
    raise(SIGTERM);
}

/* Prints its CPU time in ns. */
static void work_and_sleep(void) {
    clock_t start = clock();
    for (long i = 0; i < count; i++) {
        for (int j = 0; j < 500000; j++)
            sink++;
        usleep(100);
    }
    printf("%ld\n", (clock() - start) * 1000);
}

static void *outlive(void *unused) {
    sink = puts("done") + fflush(stdout) + getchar();
    return unused;
}

static void family(char *self) {
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    if (fork() == 0) {
        execl(strdup("/no/such/program"), "none", NULL);
        execl(self, self, "die", NULL);
    }
    wait(NULL);
}

static void files(const char *path) {
    int ends[2];
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    sink = write(file, "12345", 5) + write(file, "678", 3) + fsync(file) + pipe(ends) + write(ends[1], "abc", 3);
    sink = open(strdup("/no/such/file"), O_RDONLY);
    sink = open(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), O_RDONLY);
}

static void nameless(const char *path) {
    int gone = open(path, O_WRONLY | O_CREAT, 0600);
    unlink(path);
    fsync(gone);
    fsync(memfd_create("mine", 0));
    fsync(open("/proc/self/ns/pid", O_RDONLY));
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    count = argc > 2 ? atol(argv[2]) : 1;
    if (!strcmp(mode, "deep"))
        outermost(NULL);
    if (!strcmp(mode, "threads"))
        in_threads();
    if (!strcmp(mode, "family"))
        family(argv[0]);
    if (!strcmp(mode, "die"))
        raise(SIGKILL);
    if (!strcmp(mode, "files"))
        files(argv[2]);
    if (!strcmp(mode, "interrupted"))
        interrupted();
    if (!strcmp(mode, "work"))
        work_and_sleep();
    if (!strcmp(mode, "leaderless") && pthread_create(&(pthread_t){0}, NULL, outlive, NULL) == 0)
        pthread_exit(NULL);
    for (long i = 0; i < count && !strcmp(mode, "areas"); i++)
        sink = (long)mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(mode, "areas"))
        middle();
    if (!strcmp(mode, "nameless"))
        nameless(argv[2]);
    if (!strcmp(mode, "spin"))
        spin();
    for (long i = 0; i < count && !strcmp(mode, "sleep"); i++)
        usleep(20000);
    for (long i = 0; i < count && !strcmp(mode, "calls"); i++) {
        twice(i);
        by_tail_call(i);
        by_switch(i);
    }
    for (long i = 0; i < count && !strcmp(mode, "endings"); i++)
        sink = borrowed_ending(i) + own_ending(i) + borrowed_ending(i);
    if (!strcmp(mode, "wait"))
        sink = puts("done") + fflush(stdout) + getchar();
    for (long i = 0; i < count && (!strcmp(mode, "steps") || !strcmp(mode, "wait")); i++)
        if (kernelevents_step_semaphore)
            DTRACE_PROBE3(kernelevents, step, (int)-i, mode, count);
    return 0;
}
