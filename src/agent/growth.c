/* agent/growth.c: maps more of a part of the region, when a firing first needs it.
 * It takes no lock, since a signal handler may come here too, and a fork may copy any moment. Instead every thread
 * takes the same steps from the same end, and one whose step fails asks whether another has taken it. */
#include "agent/agent.h"

#include <linux/errno.h>
#include <linux/mman.h>
#include <linux/resource.h>

enum {
    LEAST_STEP = 64 << 10,
    PAUSE = 255,
    /* Under a limit on address space, all parts together keep to one in this many of its bytes, and grow only while as
     * much again is free. Those that a thread cannot fire without may go on to twice that, regardless. */
    SHARE = 32,
    LEAST_SHARE = 2 * ABI_MEGABYTE,
    ALWAYS_SPARED = ABI_MEGABYTE,
};

#define NO_LIMIT UINT64_MAX
#define IMPOSSIBLE_SIZE INT64_C(0x7f0000000000) /* x86-64: a valid size, but it would reach past the stack */

static OUT_OF_LINE uint64_t limit_on(long resource) {
    uint64_t limits[2] = {NO_LIMIT, NO_LIMIT};
    agent_syscall(__NR_prlimit64, 0, resource, 0, (long)limits, 0, 0);
    return limits[0];
}

/* The kernel tells how much is left only by granting it. */
static bool has_room_for(uint64_t size) {
    if (!agent_may_call(__NR_mmap) || !agent_may_call(__NR_munmap))
        return true;
    long room = agent_syscall(__NR_mmap, 0, (long)size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room >= 0)
        agent_syscall3(__NR_munmap, room, (long)size, 0);
    return room != -ENOMEM;
}

static bool can_spare(enum abi_part part, uint64_t step, uint64_t limit) {
    uint64_t size = step;
    for (const struct abi_extent *extent = agent_config.extents; extent < agent_config.extents + ABI_PARTS; extent++)
        size += LOAD(&extent->end) - extent->start;
    uint64_t share = limit / SHARE > LEAST_SHARE ? limit / SHARE : LEAST_SHARE;
    if (part == ABI_PART_CONTEXTS || part == ABI_PART_PENDING)
        return size <= 2 * share;
    return size <= ALWAYS_SPARED || (size <= share && has_room_for(step + share));
}

/* Without changing anything: the kernel says EFAULT if the old range is not all in one mapping, before it finds that
 * there is no room for the new. */
static bool is_one_mapping(uint64_t start, uint64_t end) {
    long result = agent_syscall(__NR_mremap, (long)start, (long)(end - start), IMPOSSIBLE_SIZE, 0, 0, 0);
    return result == -ENOMEM || result == -EAGAIN;
}

/* Returns 0, or the abi_refusal. */
static uint32_t take_step(enum abi_part part, uint64_t end, uint64_t next) {
    if (!agent_may_call(__NR_mremap))
        return ABI_REFUSED_FILTER;
    uint64_t limit = limit_on(RLIMIT_AS);
    if (limit != NO_LIMIT && !can_spare(part, next - end, limit))
        return ABI_REFUSED_ADDRESS_LIMIT;
    /* After mlockall(), what is added would be pinned, and charged to the program. */
    uint64_t start = agent_config.extents[part].start, last_page = end - ABI_PAGE;
    agent_syscall3(__NR_munlock, (long)start, (long)(end - start), 0);
    long result = agent_syscall(__NR_mremap, (long)last_page, ABI_PAGE, (long)(next - last_page), 0, 0, 0);
    if (result >= 0 || is_one_mapping(last_page, next))
        return 0;
    if (result == -EAGAIN)
        return ABI_REFUSED_LOCK_LIMIT;
    if (limit != NO_LIMIT)
        return ABI_REFUSED_ADDRESS_LIMIT;
    return part == ABI_PART_PENDING && limit_on(RLIMIT_DATA) != NO_LIMIT ? ABI_REFUSED_DATA_LIMIT : ABI_REFUSED_NO_ROOM;
}

static uint32_t grow(enum abi_part part, uint64_t wanted) {
    struct abi_extent *extent = &agent_config.extents[part];
    if (wanted > extent->limit)
        return ABI_REFUSED_FULL;
    for (uint64_t end; (end = LOAD(&extent->end)) < wanted;) {
        uint64_t quarter = (end - extent->start) / 4 & -(uint64_t)ABI_PAGE;
        uint64_t next = LEAST(extent->limit, end + (quarter > LEAST_STEP ? quarter : LEAST_STEP));
        uint32_t refusal = take_step(part, end, next);
        if (!refusal)
            EXCHANGE_IF(&extent->end, end, next);
        else if (LOAD(&extent->end) == end)
            return refusal;
    }
    return 0;
}

bool agent_grow(enum abi_part part, uint64_t end) {
    struct abi_extent *extent = &agent_config.extents[part];
    uint64_t pause = LOAD(&extent->pause);
    if (pause) {
        STORE(&extent->pause, pause - 1);
        return false;
    }
    uint32_t refusal = grow(part, end);
    if (refusal & ~LOAD(&agent_shared.refusals))
        __atomic_fetch_or(&agent_shared.refusals, refusal, __ATOMIC_RELAXED);
    if (refusal && refusal != ABI_REFUSED_FULL)
        STORE(&extent->pause, PAUSE);
    return !refusal;
}

void agent_take_reserves(void) {
    for (int part = 0; part < ABI_PARTS; part++)
        grow(part, agent_config.extents[part].reserve);
}

uint32_t agent_pop(enum abi_part part, uint64_t *head, const char *items, uint64_t stride, uint64_t size) {
    uint32_t top = (uint32_t)LOAD(head);
    if (!top || !agent_reach(part, items + top * stride + size))
        return 0;
    return abi_stack_pop(head, items, stride, LOAD(&agent_config.extents[part].end) - size - (uint64_t)items);
}
