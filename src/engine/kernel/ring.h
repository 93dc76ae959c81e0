/* engine/kernel/ring.h: reads an eBPF ring buffer in place. A zeroed ring is closed, and empty. */
#pragma once

#include "bpf/layout.h"

struct ring {
    int map;
    uint64_t size;
    uint64_t *consumed;
    const uint64_t *produced; /* the data follows, a page later and twice over, so that no event wraps */
};

/* Its size is at least `size`. */
bool ring_open(struct ring *ring, uint64_t size, struct error *err);
void ring_close(struct ring *ring);
/* Visits, in order, the events that were begun before the call. */
void ring_drain(struct ring *ring, void (*visit)(void *self, const struct ebpf_event *event, size_t size), void *self);
