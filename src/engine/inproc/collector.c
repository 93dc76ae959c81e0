/* Keeps track of contexts, and of the epochs that tell when each is done with a shard or a span of time. */
#include "engine/inproc/collector.h"

#include "base/clock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPIN (20 * MICROSECOND)
#define SNAPSHOT_PATIENCE (250 * MILLISECOND)
#define LONG_STUCK (2 * SECOND)

enum { OWN_HEAP, SHARED_HEAP };

_Static_assert((int)ABI_DOUBLE_ERRORS == TRACE_DROP_DOUBLE_ERROR && (int)ABI_CUT_STRINGS == TRACE_DROPS_IN_PROBES,
               "the first counters are the kinds of drop");

static uint64_t epoch_of(const struct collector *collector) {
    return (uint64_t)collector->epoch_serial << 32 | collector->layout->shards[collector->shard];
}

void collector_start(struct collector *collector) {
    collector->store->shared->epoch = epoch_of(collector);
}

void collector_close(struct collector *collector) {
    map_free(&collector->proxied_pids);
    VECTOR_FREE(&collector->readers);
    VECTOR_FREE(&collector->queue);
    VECTOR_FREE(&collector->words);
    VECTOR_FREE(&collector->key);
    VECTOR_FREE(&collector->state);
}

void collector_damaged(struct collector *collector, struct reader *reader) {
    reader->is_damaged = true;
    reader->next.size = 0;
    if (!collector->told_of_damage)
        notice(collector->notices, "a traced program wrote over dowse's memory, so some of its events are lost");
    collector->told_of_damage = true;
}

struct abi_block *collector_block(struct collector *collector, struct reader *reader, uint32_t number, uint64_t *size) {
    const struct abi_layout *layout = &collector->store->layout;
    uint64_t offset = (uint64_t)number * ABI_BLOCK_UNIT;
    if (offset >= layout->pool_offset && offset < layout->heap.size) {
        struct abi_block *block = (struct abi_block *)(reader->heap + offset);
        uint32_t size_class = __atomic_load_n(&block->size_class, __ATOMIC_RELAXED);
        *size = size_class < ABI_BLOCK_CLASSES ? abi_block_size(size_class) : UINT64_MAX;
        if (*size <= layout->heap.size - offset)
            return block;
    }
    collector_damaged(collector, reader);
    return NULL;
}

void collector_free_block(struct collector *collector, struct reader *reader, uint32_t number) {
    uint64_t size = 0;
    struct abi_block *block = number ? collector_block(collector, reader, number, &size) : NULL;
    if (block)
        abi_stack_push(&((struct abi_heap *)reader->heap)->free_blocks[__builtin_ctzll(size / ABI_BLOCK_UNIT)], number,
                       &block->next);
}

static void find_new_contexts(struct collector *collector, uint64_t now) {
    const struct abi_program *layout = collector->layout;
    for (int which = OWN_HEAP; which <= SHARED_HEAP; which++) {
        char *heap = collector->heaps[which];
        uint32_t count = __atomic_load_n(&((struct abi_heap *)heap)->context_count, __ATOMIC_ACQUIRE);
        for (size_t *known = &collector->reader_counts[which]; *known < MIN(count, layout->context_limit); ++*known) {
            void *context = heap + ABI_CONTEXTS_AT + *known * layout->context_size;
            VECTOR_PUSH(&collector->readers, {.context = context, .heap = heap, .settled_at = now});
        }
    }
}

/* Makes every target's earlier stores visible here, and the new epoch visible there. */
static void barrier(const struct collector *collector) {
    if (collector->is_barrier_slow || syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0)
            clock_sleep(MILLISECOND); /* no store stays buffered that long */
}

static bool has_settled(const struct collector *collector, const struct reader *reader) {
    const struct abi_context *context = reader->context;
    return reader->has_ended || reader->is_damaged || !__atomic_load_n(&context->busy, __ATOMIC_ACQUIRE) ||
           __atomic_load_n(&context->waiting, __ATOMIC_ACQUIRE) ||
           __atomic_load_n(&context->epoch, __ATOMIC_ACQUIRE) == epoch_of(collector);
}

void collector_settle(struct collector *collector, bool switches_shard, uint64_t patience) {
    uint64_t now = cycle_clock_now(collector->clock);
    uint64_t earlier = collector->settled_at ? collector->settled_at : now;
    collector->settled_at = now;
    collector->epoch_serial++;
    collector->shard ^= switches_shard;
    __atomic_store_n(&collector->store->shared->epoch, epoch_of(collector), __ATOMIC_SEQ_CST);
    if (collector->has_targets)
        barrier(collector);
    find_new_contexts(collector, earlier);
    uint64_t start = clock_now();
    VECTOR_EACH (reader, &collector->readers) {
        /* A thread that a debugger stopped in a firing must not slow every round. */
        uint64_t allowed = now - reader->settled_at > LONG_STUCK && !reader->is_settled ? 0 : patience;
        for (uint64_t waited = 0;
             !(reader->is_settled = has_settled(collector, reader)) && waited <= MAX(allowed, SPIN);) {
            if (waited > SPIN)
                clock_sleep(MIN(waited, MILLISECOND));
            waited = clock_now() - start;
        }
        if (reader->is_settled)
            reader->settled_at = now;
    }
}

void collector_snapshot(struct collector *collector) {
    __atomic_store_n(&collector->store->shared->wants_snapshot, 0, __ATOMIC_RELAXED);
    if (collector->program->aggregations.count == 0)
        return;
    collector_settle(collector, true, SNAPSHOT_PATIENCE);
    collector->snapshot_at = collector->settled_at;
    VECTOR_EACH (reader, &collector->readers)
        if (reader->is_settled && !reader->is_damaged)
            collector_harvest(collector, reader, collector->shard ^ 1);
}

static void release_lock(const struct collector *collector, uint32_t held) {
    const struct abi_area *area = &collector->store->layout.variable_buckets;
    struct abi_variable_bucket *buckets = (struct abi_variable_bucket *)(collector->store->bytes + area->offset);
    if (held && held <= area->size / sizeof(*buckets))
        __atomic_store_n(&buckets[held - 1].lock, 0, __ATOMIC_RELEASE);
}

static void recycle(struct collector *collector, struct reader *reader) {
    struct abi_context *context = reader->context;
    collector_harvest(collector, reader, 0);
    collector_harvest(collector, reader, 1);
    collector_free_block(collector, reader, reader->block);
    collector_free_block(collector, reader, context->scratch_block);
    collector_free_block(collector, reader, context->history_block);
    memset(context, 0, sizeof(*context));
    uint32_t number =
        (uint32_t)(((char *)context - reader->heap - ABI_CONTEXTS_AT) / collector->layout->context_size) + 1;
    *reader = (struct reader){.context = context, .heap = reader->heap, .settled_at = collector->settled_at};
    abi_stack_push(&((struct abi_heap *)reader->heap)->spare_contexts, number, &context->next_spare);
}

void collector_retire(struct collector *collector, uint32_t token) {
    find_new_contexts(collector, collector->settled_at);
    bool has_any = false;
    VECTOR_EACH (reader, &collector->readers) {
        if (reader->heap == collector->heaps[SHARED_HEAP] && reader->context->token == token) {
            has_any = reader->has_ended = true;
            release_lock(collector, reader->context->held_lock);
        }
    }
    if (!has_any)
        return;
    collector_drain(collector, true);
    collector_recycle(collector);
}

void collector_recycle(struct collector *collector) {
    VECTOR_EACH (reader, &collector->readers)
        if (reader->has_ended && !reader->is_damaged && !reader->next.size)
            recycle(collector, reader);
}

void collector_finish(struct collector *collector) {
    collector_drain(collector, true);
    collector_snapshot(collector);
    VECTOR_EACH (reader, &collector->readers) {
        reader->is_abandoned = !has_settled(collector, reader) || reader->context->waiting;
        for (uint32_t shard = 0; shard < 2 && !reader->is_damaged; shard++)
            collector_harvest(collector, reader, shard);
        reader->is_damaged |= reader->is_abandoned;
    }
}

void collector_report_drops(struct collector *collector) {
    for (int kind = 0; kind < TRACE_DROPS_IN_PROBES; kind++) {
        uint64_t count = store_count(collector->store, kind);
        if (count)
            collector->sink->drop(collector->sink->self, kind, count);
    }
}
