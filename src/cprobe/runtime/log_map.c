/* The files of the log lie in a row, where each can grow in place. Faults are dear, so the log is mapped and touched at
 * the start; but a program that limits or locks its memory gets the unused part back, which then comes as needed. */
#include "cprobe/runtime/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STEP = 256 << 10, MOST_WARMED = 64 << 20, PAUSE = 1024 };

static uint32_t lock;
static uint64_t sizes[LOG_FILE_LIMIT]; /* as mapped; never less than the header */
static uint32_t pause_left;            /* after a refusal, how many wishes to turn down without asking the kernel */

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static bool map_file(uint32_t index, char *address) {
    const struct control *control = runtime.control;
    struct log_header header;
    int file = open(control->text + control->log_paths[index], O_RDWR | O_CLOEXEC);
    if (file < 0)
        return false;
    void *bytes = MAP_FAILED;
    if (pread(file, &header, sizeof(header), 0) == sizeof(header)) {
        sizes[index] = control->forbids_growing ? log_file_size(&header) : LOG_HEADER_SIZE;
        bytes = mmap(address + index * log_file_size(&header), sizes[index], PROT_READ | PROT_WRITE, MAP_SHARED, file,
                     (off_t)header.body_at);
    }
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    madvise(bytes, sizes[index], MADV_DONTDUMP);
    runtime.logs[index] = bytes;
    return true;
}

bool log_map_open(void) {
    const struct control *control = runtime.control;
    for (uint32_t i = control->log_count; i-- > 0;)
        if (!map_file(i, (char *)(control + 1)))
            return fail("the program cannot map the log: %s%s", strerror(errno), limit_behind(errno));
    runtime.chunk_room = control->log_count ? runtime.logs[0]->chunk_size - (uint32_t)sizeof(struct log_chunk) : 0;
    runtime.counts_cycles = control->log_count && runtime.logs[0]->counts_cycles;
    return true;
}

/* How much of this file lies within the first `size` bytes of them all. */
static uint64_t share_of(uint32_t index, uint64_t size) {
    uint64_t whole = log_file_size(runtime.logs[0]), before = index * whole;
    return size < before + LOG_HEADER_SIZE ? LOG_HEADER_SIZE : least(size - before, whole);
}

/* The log keeps to its share, and grows only while as much again is free. The kernel tells that only by granting it. */
static bool can_spare(uint64_t size, uint64_t step, uint64_t limit) {
    if (limit == UINT64_MAX || size <= STEP)
        return true;
    uint64_t share = limit / ADDRESS_SHARE;
    return size <= share + STEP && system_has_room(step + share);
}

/* Returns 0, or the abi_refusal. */
static uint32_t grow(uint64_t size) {
    uint64_t total = log_file_size(runtime.logs[0]) * runtime.control->log_count, limit = system_address_limit();
    size = least(size, total);
    for (uint32_t i = 0; i < runtime.control->log_count; i++) {
        char *start = (char *)runtime.logs[i];
        uint64_t wanted = share_of(i, size);
        if (wanted <= sizes[i])
            continue;
        if (runtime.is_filtered)
            return ABI_REFUSED_FILTER;
        if (!can_spare(size, wanted - sizes[i], limit) || !system_extend(start, start + sizes[i], wanted - sizes[i]))
            return limit == UINT64_MAX ? ABI_REFUSED_NO_ROOM : ABI_REFUSED_ADDRESS_LIMIT;
        sizes[i] = wanted;
    }
    if (size > runtime.log_mapped)
        __atomic_store_n(&runtime.log_mapped, size == total ? UINT64_MAX : size, __ATOMIC_SEQ_CST);
    return 0;
}

void log_map_warm(void) {
    const struct control *control = runtime.control;
    if (!control->log_count || !control->catalogue_count || control->locks_memory ||
        system_address_limit() != UINT64_MAX)
        return;
    grow(UINT64_MAX);
    for (uint32_t i = 0; i < control->log_count; i++)
        system_populate(runtime.logs[i], least(sizes[i], share_of(i, MOST_WARMED)));
}

bool log_map_reach(uint64_t size) {
    uint32_t pause = __atomic_load_n(&pause_left, __ATOMIC_RELAXED);
    if (pause) {
        __atomic_store_n(&pause_left, pause - 1, __ATOMIC_RELAXED);
        return false;
    }
    system_lock(&lock);
    uint32_t refusal = size <= runtime.log_mapped ? 0 : grow((size + STEP - 1) / STEP * STEP);
    system_unlock(&lock);
    if (refusal) {
        runtime.control->log_refusal = refusal;
        __atomic_store_n(&pause_left, PAUSE, __ATOMIC_RELAXED);
    }
    return !refusal;
}

/* A signal handler may have interrupted the holder, and a fork may have copied the lock. */
static bool try_lock(void) {
    for (int tries = 0; runtime.logs[0] && tries < 100; tries++) {
        if (!__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE))
            return true;
        system_sleep(10000);
    }
    return false;
}

/* No probe fires in this thread meanwhile, since it would wait for the lock. */
static void with_lock(void (*work)(void)) {
    struct thread *thread = local.thread;
    uint64_t was_busy_at = thread ? thread->busy_at : 0;
    bool was_barred = local.is_barred;
    local.is_barred = true;
    if (thread)
        thread->busy_at = BUSY_FOR_GOOD;
    if (try_lock()) {
        work();
        system_unlock(&lock);
    }
    if (thread)
        __atomic_store_n(&thread->busy_at, was_busy_at, __ATOMIC_RELEASE);
    local.is_barred = was_barred;
}

/* A thread takes its chunk and then looks at what is mapped, and this does the opposite, so one sees the other. */
static void give_back(void) {
    __atomic_store_n(&runtime.log_mapped, 0, __ATOMIC_SEQ_CST);
    uint64_t used = log_end_of(runtime.logs[0], __atomic_load_n(&runtime.logs[0]->chunks_taken, __ATOMIC_SEQ_CST));
    for (uint32_t i = 0; i < runtime.control->log_count; i++) {
        uint64_t kept = least(sizes[i], share_of(i, used));
        if (kept < sizes[i])
            system_unmap((char *)runtime.logs[i] + kept, sizes[i] - kept, MEMORY_PLAIN);
        sizes[i] = kept;
    }
}

void log_map_give_back(void) {
    if (!runtime.is_filtered && !runtime.control->forbids_growing)
        with_lock(give_back);
}

static void take_reserve(void) {
    if (runtime.control->catalogue_count && grow(UINT64_MAX))
        grow(system_address_limit() / ADDRESS_SHARE / STEP * STEP);
}

void log_map_before_filter(void) {
    with_lock(take_reserve);
}
