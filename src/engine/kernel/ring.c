#include "engine/kernel/ring.h"

#include "base/clock.h"
#include "engine/kernel/loader.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATIENCE (50 * MILLISECOND)

enum { PAGE_BYTES = 4096, LARGEST_RING = 1 << 30 };

bool ring_open(struct ring *ring, uint64_t size, struct error *err) {
    size = MIN(UINT64_C(2) << (63 - __builtin_clzll(MAX(size, PAGE_BYTES) - 1)), LARGEST_RING);
    int map = loader_map(BPF_MAP_TYPE_RINGBUF, 0, 0, (uint32_t)size, err);
    if (map < 0)
        return false;
    void *consumed = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
    void *produced = mmap(NULL, PAGE_BYTES + 2 * size, PROT_READ, MAP_SHARED, map, PAGE_BYTES);
    *ring = (struct ring){map, size, consumed, produced};
    return (consumed != MAP_FAILED && produced != MAP_FAILED) ||
           error_from_errno(err, errno, "cannot map the kernel's buffer");
}

void ring_close(struct ring *ring) {
    if (!ring->size)
        return;
    if (ring->consumed != MAP_FAILED)
        munmap(ring->consumed, PAGE_BYTES);
    if (ring->produced != MAP_FAILED)
        munmap((void *)ring->produced, PAGE_BYTES + 2 * ring->size);
    close(ring->map);
}

/* An event is written within one call of a helper, so the wait is short unless its thread was preempted. */
static uint32_t await_length(const uint32_t *header) {
    uint32_t length = __atomic_load_n(header, __ATOMIC_ACQUIRE);
    for (uint64_t start = 0; length & BPF_RINGBUF_BUSY_BIT; length = __atomic_load_n(header, __ATOMIC_ACQUIRE)) {
        start = start ? start : clock_now();
        if (clock_now() - start > PATIENCE)
            break;
    }
    return length;
}

void ring_drain(struct ring *ring, void (*visit)(void *self, const struct ebpf_event *event, size_t size), void *self) {
    if (!ring->size)
        return;
    uint64_t end = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
    for (uint64_t at = *ring->consumed; at < end;) {
        const char *header = (const char *)ring->produced + PAGE_BYTES + (at & (ring->size - 1));
        uint32_t length = await_length((const uint32_t *)header);
        if (length & BPF_RINGBUF_BUSY_BIT)
            return;
        visit(self, (const struct ebpf_event *)(header + BPF_RINGBUF_HDR_SZ), length);
        at += align_up(BPF_RINGBUF_HDR_SZ + length, 8);
        __atomic_store_n(ring->consumed, at, __ATOMIC_RELEASE);
    }
}
