/* The kernel maps a ring only for an inherited event that is bound to one CPU. So each thread has an event on each CPU,
 * and all on one CPU write to the ring of an event of dowse's own, which never counts. */
#include "process/perf_events.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "process/hold.h"
#include "process/proc.h"
#include "process/time_namespace.h"
#include "process/usage.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_ABSENCE (40 * MILLISECOND) /* of dowse, which a ring should outlast */

enum {
    PAGE = 4096,
    SMALLEST_RING = 64 << 10,
    USUAL_RING = 512 << 10,
    LARGEST_RING = 4 << 20,
    ALL_RINGS = 32 << 20,
    SMALLEST_STACK = 8 << 10,
};

/* x86-64: the registers of a sample, in the kernel's order. */
static const uint8_t register_order[] = {ABI_RAX, ABI_RBX, ABI_RCX, ABI_RDX,   ABI_RSI, ABI_RDI,
                                         ABI_RBP, ABI_RSP, ABI_RIP, ABI_FLAGS, ABI_R8,  ABI_R9,
                                         ABI_R10, ABI_R11, ABI_R12, ABI_R13,   ABI_R14, ABI_R15};
#define REGISTER_MASK (((UINT64_C(2) << PERF_REG_X86_FLAGS) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8)

/* Then, unless `abi` is 0: the registers, the room for the stack, that many bytes, and how many of them are used. */
struct sample_head {
    struct perf_event_header header;
    uint64_t pc;
    uint32_t pid, tid;
    uint64_t time;
    uint32_t cpu, unused;
    uint64_t abi;
};

static int open_event(const struct perf_events *events, pid_t tid, int cpu) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = events->interval,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_REGS_USER |
                       PERF_SAMPLE_STACK_USER,
        .disabled = tid == 0,
        .inherit = tid != 0,
        .inherit_thread = tid != 0 && events->can_spare_children && !events->follows_children,
        .exclude_kernel = !events->sees_kernel,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .sample_regs_user = REGISTER_MASK,
        .sample_stack_user = events->stack_size,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static void close_rings(struct perf_events *events) {
    VECTOR_EACH (ring, &events->rings) {
        if (ring->header)
            munmap(ring->header, PAGE + events->ring_size);
        close(ring->descriptor);
    }
    VECTOR_FREE(&events->rings);
}

/* Returns an errno value, or 0. A CPU that is offline gets no ring. */
static int open_rings(struct perf_events *events, int cpu_count) {
    uint64_t fitting = events->ring_size / (LONGEST_ABSENCE / events->interval + 2);
    events->stack_size = (uint32_t)align_down(MIN(MAX(fitting, SMALLEST_STACK), SNAPSHOT_STACK_SIZE), 8);
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        int descriptor = open_event(events, 0, cpu);
        if (descriptor < 0 && errno == ENODEV)
            continue;
        if (descriptor < 0)
            return errno;
        void *header = mmap(NULL, PAGE + events->ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        VECTOR_PUSH(&events->rings, {cpu, header == MAP_FAILED ? NULL : header, descriptor});
        if (header == MAP_FAILED)
            return ENOMEM;
    }
    return events->rings.count ? 0 : ENODEV;
}

bool perf_events_open(struct perf_events *events, size_t sharers, struct error *err) {
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    events->sees_kernel = events->can_spare_children = true;
    events->clock_lag = time_namespace_kernel_lag();
    events->ring_size = LARGEST_RING;
    while (events->ring_size > USUAL_RING && events->ring_size * (size_t)cpu_count * sharers > ALL_RINGS / sharers)
        events->ring_size /= 2;
    for (int cause; (cause = open_rings(events, cpu_count));) {
        close_rings(events);
        if (cause == ENOMEM && events->ring_size > SMALLEST_RING)
            events->ring_size /= 2; /* it is locked memory, of which a user has little */
        else if ((cause == EACCES || cause == EPERM) && events->sees_kernel)
            events->sees_kernel = false;
        else if (cause == ENOMEM && limit_behind(cause) < 0)
            return error_set(err, "`ulimit -l` leaves no room for their buffers");
        else
            return error_from_errno(err, cause, "perf_event_open");
    }
    return true;
}

/* A thread that has ended is no failure. */
static bool add_thread(struct perf_events *events, pid_t tid, struct error *err) {
    VECTOR_EACH (ring, &events->rings) {
        int descriptor = open_event(events, tid, ring->cpu);
        if (descriptor < 0 && errno == EINVAL && events->can_spare_children) {
            events->can_spare_children = false; /* before Linux 5.13 */
            descriptor = open_event(events, tid, ring->cpu);
        }
        if (descriptor >= 0)
            VECTOR_PUSH(&events->descriptors, descriptor);
        if (descriptor < 0 || ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) != 0)
            return errno == ESRCH || error_from_errno(err, errno, "perf_event_open");
    }
    return true;
}

static void close_from(struct perf_events *events, size_t first) {
    while (events->descriptors.count > first)
        close(events->descriptors.items[--events->descriptors.count]);
}

/* A thread born meanwhile may or may not have inherited an event, so then nothing is kept, and `err->cause` is EAGAIN.
 */
static bool add_threads(struct perf_events *events, pid_t pid, struct error *err) {
    pid_vector before = {0}, after = {0};
    size_t first = events->descriptors.count;
    bool ok = true;
    usage_list_threads(pid, &before);
    VECTOR_EACH (tid, &before)
        ok = ok && add_thread(events, *tid, err);
    usage_list_threads(pid, &after);
    if (ok && after.count > 0 &&
        (after.count != before.count || memcmp(before.items, after.items, after.count * sizeof(pid_t)) != 0))
        ok = error_from_errno(err, EAGAIN, "its threads keep changing");
    if (!ok)
        close_from(events, first);
    VECTOR_FREE(&before);
    VECTOR_FREE(&after);
    return ok;
}

bool perf_events_add(struct perf_events *events, const struct process *process, struct error *err) {
    if (add_threads(events, process->pid, err))
        return true;
    struct hold hold = {0};
    bool ok = err->cause == EAGAIN && hold_all(&hold, process, NULL, err) && add_threads(events, process->pid, err);
    hold_release(&hold);
    return ok;
}

/* `offset` counts from the oldest record. */
static void read_ring(const struct perf_events *events, const struct perf_ring *ring, uint64_t offset, void *to,
                      size_t size) {
    const char *bytes = (const char *)ring->header + PAGE;
    size_t start = (ring->header->data_tail + offset) % events->ring_size;
    size_t first = MIN(size, events->ring_size - start);
    memcpy(to, bytes + start, first);
    memcpy((char *)to + first, bytes, size - first);
}

static void release(const struct perf_ring *ring, const struct perf_event_header *header) {
    __atomic_store_n(&ring->header->data_tail, ring->header->data_tail + header->size, __ATOMIC_RELEASE);
}

static bool peek_ring(struct perf_events *events, const struct perf_ring *ring, struct sample_head *head) {
    while (ring->header->data_tail < __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE)) {
        read_ring(events, ring, 0, &head->header, sizeof(head->header));
        if (head->header.type == PERF_RECORD_SAMPLE) {
            read_ring(events, ring, 0, head, sizeof(*head));
            head->time += events->clock_lag;
            return true;
        }
        uint64_t lost = 0;
        if (head->header.type == PERF_RECORD_LOST)
            read_ring(events, ring, sizeof(head->header) + sizeof(uint64_t), &lost, sizeof(lost));
        events->lost += lost;
        release(ring, &head->header);
    }
    return false;
}

static const struct perf_ring *oldest_ring(struct perf_events *events, struct sample_head *oldest) {
    const struct perf_ring *found = NULL;
    VECTOR_EACH (ring, &events->rings) {
        struct sample_head head;
        if (peek_ring(events, ring, &head) && (!found || head.time < oldest->time)) {
            found = ring;
            *oldest = head;
        }
    }
    return found;
}

uint64_t perf_events_peek(struct perf_events *events) {
    struct sample_head head = {0};
    return oldest_ring(events, &head) ? head.time : UINT64_MAX;
}

static void read_user_state(const struct perf_events *events, const struct perf_ring *ring, struct snapshot *snapshot) {
    uint64_t words[COUNT_OF(register_order) + 1];
    uint64_t stack_at = sizeof(struct sample_head) + sizeof(words);
    read_ring(events, ring, sizeof(struct sample_head), words, sizeof(words));
    for (size_t i = 0; i < COUNT_OF(register_order); i++)
        snapshot->registers[register_order[i]] = words[i];
    uint64_t room = words[COUNT_OF(register_order)];
    uint64_t used = 0;
    if (room)
        read_ring(events, ring, stack_at + room, &used, sizeof(used));
    snapshot->stack_size = MIN(used, sizeof(snapshot->stack));
    read_ring(events, ring, stack_at, snapshot->stack, snapshot->stack_size);
}

void perf_events_take(struct perf_events *events, struct snapshot *snapshot) {
    struct sample_head head = {0};
    const struct perf_ring *ring = oldest_ring(events, &head);
    memset(snapshot, 0, offsetof(struct snapshot, stack));
    if (!ring)
        return;
    snapshot->pid = (pid_t)head.pid;
    snapshot->tid = (pid_t)head.tid;
    snapshot->cpu = head.cpu;
    snapshot->time = head.time;
    snapshot->syscall = -1;
    if ((head.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
        snapshot->kernel_pc = head.pc;
    if (head.abi != PERF_SAMPLE_REGS_ABI_NONE)
        read_user_state(events, ring, snapshot);
    release(ring, &head.header);
}

void perf_events_close(struct perf_events *events) {
    close_from(events, 0);
    VECTOR_FREE(&events->descriptors);
    close_rings(events);
}

bool perf_events_are_for_root_only(void) {
    enum { OWN_PROGRAMS = 2 };
    struct text level = {0};
    struct error ignored;
    file_read("/proc/sys/kernel/perf_event_paranoid", 64, &level, &ignored);
    bool is_strict = strtol(text_string(&level), NULL, 10) > OWN_PROGRAMS;
    text_free(&level);
    return is_strict && !proc_we_can(CAP_SYS_ADMIN);
}
