/* engine/inproc/collector.h: gathers records and aggregations from every context, and gives them to the sink.
 * Everything that it reads in a heap may have been scribbled on. */
#pragma once

#include "engine/inproc/cycle_clock.h"
#include "engine/inproc/store.h"
#include "engine/probe_table.h"
#include "ir/trace.h"
#include "x86/firing.h"

/* dowse's own knowledge of one context. */
struct reader {
    struct abi_context *context;
    char *heap;
    uint32_t block;         /* of the next record; 0 before the first */
    uint64_t at, block_end; /* offsets in the heap */
    uint64_t consumed;
    uint32_t pid;
    uint64_t settled_at;    /* it has published every record from before this time */
    struct abi_record next; /* a copy of the header at `at`, if `next.size` is not 0 */
    bool is_settled;        /* it has seen the latest epoch */
    bool is_damaged, has_ended;
    bool is_abandoned; /* stuck in a firing at the end, so read and left as it is */
};

struct collector {
    struct store *store;
    const struct ir_program *program;
    const struct firing_compiler *compiler;
    const struct abi_program *layout;
    const struct probe_table *probes;
    const struct cycle_clock *clock;
    const struct trace_sink *sink;
    const struct notices *notices;
    char *heaps[2]; /* dowse's own, and the targets' */
    size_t reader_counts[2];
    VECTOR(struct reader) readers;
    VECTOR(uint32_t) queue; /* readers, as a heap by the time of their next record */
    address_vector words;   /* a private copy of what the sink is given */
    address_vector key, state;
    struct map proxied_pids; /* by tid, for the records that dowse makes on a thread's behalf */
    uint32_t epoch_serial, shard;
    uint64_t settled_at, snapshot_at;
    const _Atomic bool *is_congested; /* the sink's, while a round may pause for it; else NULL */
    uint64_t paused_until;            /* 0, or the time up to which a round that paused was to deliver */
    uint64_t sampled_until;           /* 0, or the time beyond which records wait for samples yet to be fired */
    bool has_targets;
    bool is_barrier_slow;
    bool told_of_damage;
};

void collector_close(struct collector *collector);
/* Call it once the fields up to `heaps` are set, before any firing. */
void collector_start(struct collector *collector);
/* Delivers the records that are complete. With `is_urgent`, it waits a little for firings under way, and then delivers
 * all that there are. */
void collector_drain(struct collector *collector, bool is_urgent);
static inline bool collector_must_pause(const struct collector *collector) {
    return collector->is_congested && *collector->is_congested;
}

void collector_snapshot(struct collector *collector);
/* Collects the last of a process that has ended or called exec, and makes its contexts free for others. */
void collector_retire(struct collector *collector, uint32_t token);
/* Frees those of them that had to wait for the sink. */
void collector_recycle(struct collector *collector);
/* Once the probes are silent: all that is left, even of a thread that is stopped in a firing. */
void collector_finish(struct collector *collector);
void collector_report_drops(struct collector *collector);

/* For the files of the collector. */
/* Starts a new epoch, and waits up to `patience` for each context to finish with the last. */
void collector_settle(struct collector *collector, bool switches_shard, uint64_t patience);
/* NULL, after saying so, unless the block lies in the pool. Stores its size. */
struct abi_block *collector_block(struct collector *collector, struct reader *reader, uint32_t number, uint64_t *size);
void collector_free_block(struct collector *collector, struct reader *reader, uint32_t number);
void collector_damaged(struct collector *collector, struct reader *reader);
/* Gives the sink a shard that the context has finished with, and empties it. */
void collector_harvest(struct collector *collector, struct reader *reader, uint32_t shard);
