// build: gcc -O2 -g -pthread -o $OUT $SRC
// Obeys commands, from its arguments and then a line at a time, that set limits on itself and then make work.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

enum { PAGE = 4096, NEW_TIME = 0x80 };

static long calls;
static char *neighbours[16];
static int neighbour_count;

KEPT long l_event(long number) {
    __asm__ volatile("nop; nop; nop; nop; nop");
    return number;
}

KEPT long l_tail(long number) { return l_event(number); }

static void event(void) { l_event(__atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED)); }

static void events(long count) {
    while (count-- > 0)
        event();
}

// Every path through these is another stack.
static long left(long depth), right(long depth);
#define BRANCH(name)                                                                                                   \
    KEPT static long name(long depth) {                                                                                \
        volatile long result = depth ? left(depth - 1) + right(depth - 1) : (event(), 0);                              \
        return result;                                                                                                 \
    }
BRANCH(left)
BRANCH(right)

// A tail call at each of many depths.
KEPT static long descend(long depth) {
    volatile long result = l_tail(++calls);
    result += depth > 1 ? descend(depth - 1) : 0;
    return result;
}

static long status_field(const char *name) {
    char text[4096] = "";
    int file = open("/proc/self/status", O_RDONLY);
    assert(read(file, text, sizeof text - 1) > 0);
    close(file);
    return atol(strstr(text, name) + strlen(name) + 1);
}

static void limit(int resource, long kilobytes) {
    assert(setrlimit(resource, &(struct rlimit){kilobytes << 10, kilobytes << 10}) == 0);
}

static void filter(long forbidden) {
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, forbidden, 0, 1),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

// Puts a page of its own right after each of the tracer's shared mappings.
static void move_in(void) {
    char line[512];
    unsigned long ends[16], start;
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (count < 16 && fgets(line, sizeof line, maps))
        count += strstr(line, "memfd:dowse") && sscanf(line, "%lx-%lx", &start, &ends[count]) == 2;
    fclose(maps);
    for (int i = 0; i < count; i++) {
        char *page = mmap((void *)ends[i], PAGE, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        assert(page != MAP_FAILED);
        neighbours[neighbour_count++] = memset(page, 'n', PAGE);
    }
    assert(count);
}

static void *work(void *count) {
    events((long)count);
    return NULL;
}

static void on_timer(int number) { event(); }

// Threads and signal handlers all at once.
static void crowd(long count) {
    pthread_t threads[100];
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int i = 0; i < 100; i++)
        assert(pthread_create(&threads[i], NULL, work, (void *)count) == 0);
    for (int i = 0; i < 100; i++)
        pthread_join(threads[i], NULL);
    signal(SIGALRM, SIG_IGN);
}

static void *work_without_cycles(void *count) {
    event();
    assert(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    return work(count);
}

static void in_thread(void *(*function)(void *), long count) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, function, (void *)count) == 0);
    pthread_join(thread, NULL);
}

static void await_child(pid_t child) {
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void in_child(long count) {
    pid_t child = fork();
    if (!child) {
        events(count);
        _exit(0);
    }
    calls += count;
    await_child(child);
}

// Children will be born this many seconds away.
static void shift_children(long seconds) {
    assert(unshare(NEW_TIME) == 0);
    int file = open("/proc/self/timens_offsets", O_WRONLY);
    assert(dprintf(file, "1 %ld 0", seconds) > 0);
    close(file);
}

static void obey(const char *command) {
    long number = strchr(command, '=') ? atol(strchr(command, '=') + 1) : 0;
#define IS(name) (strcspn(command, "=\n") == strlen(name) && !strncmp(command, name, strlen(name)))
    if (IS("events"))
        events(number);
    else if (IS("stacks"))
        left(number);
    else if (IS("tails"))
        descend(number);
    else if (IS("crowd"))
        crowd(number);
    else if (IS("child"))
        in_child(number);
    else if (IS("thread"))
        in_thread(work, number);
    else if (IS("space"))
        limit(RLIMIT_AS, number);
    else if (IS("data"))
        limit(RLIMIT_DATA, number);
    else if (IS("lock")) {
        limit(RLIMIT_MEMLOCK, number);
        assert(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    } else if (IS("allocate"))
        assert(mmap(NULL, number << 10, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    else if (IS("size"))
        printf("%ld\n", status_field("VmSize"));
    else if (IS("load"))
        assert(dlopen("libm.so.6", RTLD_NOW));
    else if (IS("filter"))
        filter(number);
    else if (IS("neighbours"))
        move_in();
    else if (IS("no-cycles"))
        assert(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    else if (IS("no-cycles-in-thread"))
        in_thread(work_without_cycles, number);
    else if (IS("shift"))
        shift_children(number);
    else if (IS("enter"))
        assert(setns(open("/proc/self/ns/time_for_children", O_RDONLY), NEW_TIME) == 0);
    else if (IS("spin"))
        for (long end = clock() + number * 1000; clock() < end;)
            for (volatile int i = 0; i < 10000; i++) {
            }
    else if (IS("calls"))
        printf("%ld\n", calls);
    else
        abort();
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    for (int i = 1; i < argc; i++)
        obey(argv[i]);
    for (char line[64]; argc == 1 && puts("done") && fgets(line, sizeof line, stdin);)
        obey(line);
    for (int i = 0; i < neighbour_count; i++)
        for (int at = 0; at < PAGE; at++)
            assert(neighbours[i][at] == 'n');
    puts("ok");
}
