/* The system calls that the library makes while the program runs. They bypass libc, whose wrappers may be probed and
 * change errno. Once the program has a seccomp filter any of them may kill it, so each has a way to do without. */
#include "abi/seccomp.h"
#include "cprobe/runtime/runtime.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { PAGE = 4096, LARGEST_ERRNO = 4095, RESERVE_SIZE = 32 << 20, NANOSECONDS_IN_SPIN = 10, MILLISECOND = 1000000 };

struct spare {
    struct spare *next;
    size_t size;
};

/* What stands in for mmap under a filter, by kind. */
static struct reserve {
    char *room;
    size_t left;
    struct spare *spares;
} reserves[MEMORY_KINDS];

static uint32_t reserves_lock;
static uint32_t *is_parent; /* a fork wipes it */

/* x86-64. The last two arguments suit an anonymous mmap, or else repeat the first, which suits a futex. */
static long system_call(long number, const void *first, long second, long third, const void *fourth) {
    register const void *r10 __asm__("r10") = fourth;
    register long r8 __asm__("r8") = number == SYS_mmap ? -1 : (long)first;
    register long r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static bool is_filtered(void) {
    return __atomic_load_n(&runtime.is_filtered, __ATOMIC_ACQUIRE);
}

uint32_t system_pid(void) {
    if (is_filtered())
        return !is_parent || *is_parent ? runtime.pid : 0;
    return (uint32_t)system_call(SYS_getpid, NULL, 0, 0, NULL);
}

/* The id of a thread's clock is made from the tid that libc keeps. */
uint32_t system_tid(void) {
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(uint32_t)clock >> 3;
}

bool system_has_file(const char *path) {
    return !is_filtered() && system_call(SYS_access, path, 0, 0, NULL) == 0;
}

struct stack_span system_signal_stack(uint64_t address) {
    stack_t stack = {0};
    if (is_filtered() || system_call(SYS_sigaltstack, NULL, (long)&stack, 0, NULL) ||
        address - (uintptr_t)stack.ss_sp >= stack.ss_size)
        return (struct stack_span){0};
    return (struct stack_span){(uintptr_t)stack.ss_sp, (uintptr_t)stack.ss_sp + stack.ss_size};
}

static void system_wait(const uint32_t *word, uint32_t value, long nanoseconds) {
    const struct timespec pause = {.tv_nsec = nanoseconds};
    if (!is_filtered()) {
        system_call(SYS_futex, word, FUTEX_WAIT, value, &pause);
        return;
    }
    for (; nanoseconds > 0 && __atomic_load_n(word, __ATOMIC_RELAXED) == value; nanoseconds -= NANOSECONDS_IN_SPIN)
        __builtin_ia32_pause(); /* x86-64 */
}

static long count_sleepers(uint32_t *word) {
    return is_filtered() ? -1 : system_call(SYS_futex, word, FUTEX_CMP_REQUEUE, 0, (void *)1);
}

static void doze(uint32_t *word, uint32_t value) {
    if (is_filtered())
        abi_presence_spin(&runtime.control->presence, word, value);
    else
        system_wait(word, value, MILLISECOND);
}

bool system_await_dowse(uint32_t *word, uint32_t value) {
    return abi_presence_await(&runtime.control->presence, count_sleepers, doze, word, value);
}

void system_wake(const uint32_t *word) {
    if (!is_filtered())
        system_call(SYS_futex, word, FUTEX_WAKE, 1, NULL);
}

/* With ppoll, which unlike a timed futex leaves alone the kernel's note of a wait that attaching has interrupted. */
void system_sleep(long nanoseconds) {
    if (is_filtered())
        system_wait(&(uint32_t){0}, 0, nanoseconds);
    else
        system_call(SYS_ppoll, NULL, 0, (long)&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

/* No CPU keeps a store to itself for a millisecond. */
void system_fence_all(void) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (is_filtered() || system_call(SYS_membarrier, (void *)MEMBARRIER_CMD_GLOBAL, 0, 0, NULL) != 0)
        system_sleep(MILLISECOND);
}

void system_lock(uint32_t *lock) {
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
        if (!is_filtered())
            system_call(SYS_sched_yield, NULL, 0, 0, NULL);
}

void system_unlock(uint32_t *lock) {
    __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

static bool may_grow(void) {
    return !is_filtered() && !runtime.control->forbids_growing;
}

uint64_t system_address_limit(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    if (may_grow())
        system_call(SYS_prlimit64, NULL, RLIMIT_AS, 0, &limit);
    return limit.rlim_cur;
}

bool system_has_room(size_t size) {
    long room =
        system_call(SYS_mmap, NULL, (long)size, PROT_NONE, (void *)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    if (room >= 0)
        system_call(SYS_munmap, (void *)room, (long)size, 0, NULL);
    return room != -ENOMEM;
}

bool system_extend(char *start, char *end, size_t more) {
    if (!may_grow())
        return false;
    system_call(SYS_munlock, start, end - start, 0, NULL);
    return system_call(SYS_mremap, end - PAGE, PAGE, PAGE + (long)more, NULL) > 0;
}

void system_populate(void *start, size_t size) {
    enum { POPULATE_WRITE = 23 };
    if (!is_filtered())
        system_call(SYS_madvise, start, (long)size, POPULATE_WRITE, NULL);
}

/* If its threads cannot be asked, the kernel's clock is the safe one. */
bool system_forbids_cycles(void) {
    int mode = PR_TSC_ENABLE;
    if (runtime.control->forbids_prctl)
        return !runtime.control->forbids_clock;
    if (!is_filtered())
        system_call(SYS_prctl, (void *)PR_GET_TSC, (long)&mode, 0, NULL);
    return mode == PR_TSC_SIGSEGV;
}

uint64_t system_time(void) {
    struct timespec time = {0};
    if (!is_filtered() && !runtime.control->forbids_clock)
        system_call(SYS_clock_gettime, (void *)CLOCK_MONOTONIC, (long)&time, 0, NULL);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

static void *take_reserved(struct reserve *reserve, size_t size) {
    struct spare **link = &reserve->spares;
    while (*link && (*link)->size != size)
        link = &(*link)->next;
    char *block = (char *)*link;
    if (block) {
        *link = (*link)->next;
        for (size_t i = 0; i < size; i += sizeof(uint64_t))
            *(uint64_t *)(block + i) = 0;
    } else if (size <= reserve->left) {
        reserve->left -= size;
        block = reserve->room + reserve->left;
    }
    return block;
}

static size_t whole_pages(size_t size) {
    return (size + PAGE - 1) / PAGE * PAGE;
}

void *system_map(size_t size, enum memory_kind kind) {
    if (is_filtered()) {
        system_lock(&reserves_lock);
        void *block = take_reserved(&reserves[kind], whole_pages(size));
        system_unlock(&reserves_lock);
        return block;
    }
    long address = system_call(SYS_mmap, NULL, (long)size, PROT_READ | PROT_WRITE,
                               (void *)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    if (address < 0 && address >= -LARGEST_ERRNO)
        return NULL;
    if (kind == MEMORY_WIPED_IN_CHILD)
        system_call(SYS_madvise, (void *)address, (long)size, MADV_WIPEONFORK, NULL);
    return (void *)address;
}

void system_unmap(void *block, size_t size, enum memory_kind kind) {
    if (!is_filtered()) {
        system_call(SYS_munmap, block, (long)size, 0, NULL);
        return;
    }
    system_lock(&reserves_lock);
    *(struct spare *)block = (struct spare){reserves[kind].spares, whole_pages(size)};
    reserves[kind].spares = block;
    system_unlock(&reserves_lock);
}

/* x86-64 */
static bool peek(uint32_t tid, void *to, uint64_t from, uint64_t size) {
    struct iovec here = {to, size}, there = {(void *)from, size};
    register const void *r10 __asm__("r10") = &there;
    register long r8 __asm__("r8") = 1;
    register long r9 __asm__("r9") = 0;
    long result = SYS_process_vm_readv;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(tid), "S"(&here), "d"(1), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result == (long)size;
}

void system_expect_filter(uint64_t filter) {
    /* The last is for reading the next filter. */
    static const uint16_t side_stack_calls[] = {SYS_rt_sigprocmask, SYS_mmap, SYS_process_vm_readv};
    static uint32_t lock;
    system_lock(&lock);
    for (size_t i = 0; i < sizeof(side_stack_calls) / sizeof(*side_stack_calls) && !runtime.forbids_side_stacks; i++)
        runtime.forbids_side_stacks = !abi_filter_allows(peek, system_tid(), filter, side_stack_calls[i]);
    if (!is_filtered()) {
        uint64_t share = system_address_limit() / ADDRESS_SHARE / MEMORY_KINDS / PAGE * PAGE;
        size_t size = share < RESERVE_SIZE ? share : RESERVE_SIZE;
        for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
            reserves[kind].room = system_map(size, kind);
            reserves[kind].left = reserves[kind].room ? size : 0;
        }
        is_parent = system_map(sizeof(*is_parent), MEMORY_WIPED_IN_CHILD);
        if (is_parent)
            *is_parent = !is_in_child();
        __atomic_store_n(&runtime.is_filtered, true, __ATOMIC_RELEASE);
    }
    system_unlock(&lock);
}
