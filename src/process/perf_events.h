/* process/perf_events.h: has the kernel copy a process's running threads at a rate, with no signal and no stop. */
#pragma once

#include "process/snapshot.h"

struct perf_ring {
    int cpu;
    struct perf_event_mmap_page *header; /* NULL until an event is open on that CPU */
    int descriptor;
};

struct perf_events {
    uint64_t interval;
    bool follows_children;
    /* Set by `perf_events_open`. */
    bool sees_kernel;
    bool can_spare_children;
    uint64_t clock_lag;
    size_t ring_size;
    uint32_t stack_size;
    VECTOR(struct perf_ring) rings;
    VECTOR(int) descriptors;
    uint64_t lost;
};

/* Set the first two fields beforehand. `sharers` is how many of these there will be. Fails where perf events are
 * denied. */
bool perf_events_open(struct perf_events *events, size_t sharers, struct error *err);
/* Takes in each of its threads, and those that they start later. */
bool perf_events_add(struct perf_events *events, const struct process *process, struct error *err);
/* When the oldest sample that is waiting was taken; UINT64_MAX if there is none. */
uint64_t perf_events_peek(struct perf_events *events);
/* Takes that sample. It may be of a process that was never added: a child. */
void perf_events_take(struct perf_events *events, struct snapshot *snapshot);
void perf_events_close(struct perf_events *events);
/* Whether kernel.perf_event_paranoid denies them to this user altogether. */
bool perf_events_are_for_root_only(void);
