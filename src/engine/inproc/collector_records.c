/* Merges the contexts' records into time order. */
#include "engine/inproc/collector.h"

#include "base/clock.h"

#define URGENT_PATIENCE (50 * MILLISECOND)
#define LONGEST_HOLD SECOND /* of the other threads' records, for a thread that is stuck in a firing */

enum { RUN_WORDS = 64, PREFETCH_DISTANCE = 512 };

static bool enter_block(struct collector *collector, struct reader *reader, uint32_t number) {
    uint64_t size = 0;
    if (!collector_block(collector, reader, number, &size))
        return false;
    collector_free_block(collector, reader, reader->block);
    reader->block = number;
    reader->at = (uint64_t)number * ABI_BLOCK_UNIT + sizeof(struct abi_block);
    reader->block_end = (uint64_t)number * ABI_BLOCK_UNIT + size;
    /* Until now the thread could not tell that there was room again. */
    __atomic_store_n(&reader->context->consumed, reader->consumed, __ATOMIC_RELEASE);
    return true;
}

static uint32_t size_of(const struct abi_record *record) {
    return record->size & ~(uint32_t)ABI_RECORD_FAULT;
}

/* Copies the header of the reader's next record, if it has one yet. */
static bool peek(struct collector *collector, struct reader *reader) {
    if (reader->next.size || reader->is_damaged)
        return reader->next.size != 0;
    uint32_t first = reader->block ? 0 : __atomic_load_n(&reader->context->first_block, __ATOMIC_ACQUIRE);
    if (!reader->block && (!first || !enter_block(collector, reader, first)))
        return false;
    const struct abi_record *record = (const struct abi_record *)(reader->heap + reader->at);
    uint32_t size = __atomic_load_n(&record->size, __ATOMIC_ACQUIRE);
    if (size == ABI_RECORD_LINK) {
        if (!enter_block(collector, reader, record->probe))
            return false;
        record = (const struct abi_record *)(reader->heap + reader->at);
        size = __atomic_load_n(&record->size, __ATOMIC_ACQUIRE);
    }
    if (size == 0)
        return false;
    uint32_t bytes = size & ~(uint32_t)ABI_RECORD_FAULT;
    size_t least = size & ABI_RECORD_FAULT ? sizeof(struct abi_fault_record) : sizeof(*record);
    if (bytes % 8 == 0 && bytes >= least && bytes < reader->block_end - reader->at) {
        reader->next = *record;
        reader->next.size = size;
        if (reader->next.clause < collector->program->clauses.count)
            return true;
    }
    collector_damaged(collector, reader);
    return false;
}

static void deliver(struct collector *collector, uint32_t index) {
    struct reader *reader = &collector->readers.items[index];
    const struct abi_record header = reader->next;
    const struct trace_sink *sink = collector->sink;
    size_t word_count = (size_of(&header) - sizeof(header)) / 8;
    while (collector->words.capacity <= word_count)
        collector->words.items = vector_grow(NULL, collector->words.items, &collector->words.capacity, 8);
    uint64_t *words = collector->words.items;
    const uint64_t *shared = (const uint64_t *)(reader->heap + reader->at + sizeof(header));
    for (size_t i = 0; i < word_count; i++)
        words[i] = __atomic_load_n(&shared[i], __ATOMIC_RELAXED);
    reader->at += size_of(&header);
    reader->consumed += size_of(&header);
    reader->next.size = 0;
    struct trace_firing firing = {header.time, header.probe, header.clause, reader->pid, header.tid, header.cpu};
    if (reader->heap == collector->heaps[0])
        firing.pid =
            (uint32_t)(uintptr_t)map_get(&collector->proxied_pids, &header.tid, sizeof(header.tid)) ?: firing.pid;
    if (header.size & ABI_RECORD_FAULT) {
        sink->fault(sink->self, &(struct trace_fault){firing, (enum abi_fault)words[0], words[1], (uint32_t)words[2],
                                                      (uint32_t)(words[2] >> 32)});
        return;
    }
    if (collector->program->clauses.items[header.clause].reads_aggregations && collector->snapshot_at <= header.time)
        collector_snapshot(collector);
    sink->record(sink->self, &(struct trace_record){firing, words, word_count});
}

/* The way of nearly every record: delivers a target's plain records up to another reader's turn or the end of their
 * block, with little but the sink between them. Whatever is unusual is left for `peek` to look at. False if it
 * delivered none. */
static bool deliver_run(const struct collector *collector, struct reader *reader, uint64_t complete_at, uint64_t turn) {
    const uint64_t until = MIN(complete_at, turn);
    /* A signal handler that interrupts a firing records in a nested context. */
    const uint64_t alone_until =
        __atomic_load_n(&reader->context->was_interrupted, __ATOMIC_RELAXED) ? until : complete_at;
    const struct trace_sink sink = *collector->sink;
    const size_t clause_count = collector->program->clauses.count;
    const char *next = reader->heap + reader->at, *end = reader->heap + reader->block_end;
    uint64_t words[RUN_WORDS];
    struct trace_record record = {.firing.pid = reader->pid, .words = words};
    for (;;) {
        if (sink.take_packed)
            next = sink.take_packed(sink.self, &(struct trace_packed){next, end, until, alone_until, reader->pid});
        const volatile struct abi_record *header = (const volatile struct abi_record *)next;
        size_t size = __atomic_load_n(&header->size, __ATOMIC_ACQUIRE);
        if (size % 8 || size - sizeof(*header) > sizeof(words) || size >= (size_t)(end - next))
            break;
        uint64_t time = header->time;
        uint32_t clause = header->clause;
        if (time > until || clause >= clause_count)
            break;
        __builtin_prefetch(next + PREFETCH_DISTANCE);
        record.firing.time = time;
        record.firing.clause = clause;
        record.firing.probe = header->probe;
        record.firing.tid = header->tid;
        record.firing.cpu = header->cpu;
        record.word_count = (size - sizeof(*header)) / 8;
        for (size_t i = 0; i < record.word_count; i++)
            words[i] = ((const volatile uint64_t *)(header + 1))[i];
        next += size;
        sink.record(sink.self, &record);
        if (collector_must_pause(collector))
            break;
    }
    uint64_t delivered = (uint64_t)(next - reader->heap) - reader->at;
    reader->consumed += delivered;
    reader->at += delivered;
    if (delivered)
        reader->next.size = 0;
    return delivered != 0;
}

static uint64_t time_at(const struct collector *collector, size_t place) {
    return collector->readers.items[collector->queue.items[place]].next.time;
}

static void sift_down(struct collector *collector, size_t place) {
    uint32_t *queue = collector->queue.items;
    for (size_t child; (child = 2 * place + 1) < collector->queue.count; place = child) {
        child += child + 1 < collector->queue.count && time_at(collector, child + 1) < time_at(collector, child);
        if (time_at(collector, place) <= time_at(collector, child))
            return;
        uint32_t reader = queue[place];
        queue[place] = queue[child];
        queue[child] = reader;
    }
}

/* The time of the first record of any reader but the one whose turn it is. */
static uint64_t next_turn(const struct collector *collector) {
    uint64_t time = UINT64_MAX;
    for (size_t place = 1; place < MIN(collector->queue.count, 3); place++)
        time = MIN(time, time_at(collector, place));
    return time;
}

/* Such a clause needs a snapshot before each of its records. */
static bool any_clause_reads_aggregations(const struct ir_program *program) {
    VECTOR_EACH (clause, &program->clauses)
        if (clause->reads_aggregations)
            return true;
    return false;
}

/* The time up to which every record has been published. */
static uint64_t complete_until(const struct collector *collector) {
    uint64_t until = collector->settled_at;
    VECTOR_EACH (reader, &collector->readers)
        if (collector->settled_at - reader->settled_at < LONGEST_HOLD)
            until = MIN(until, reader->settled_at);
    return until;
}

void collector_drain(struct collector *collector, bool is_urgent) {
    collector_settle(collector, false, is_urgent ? URGENT_PATIENCE : 0);
    uint64_t until = is_urgent ? collector->settled_at : complete_until(collector);
    until = MIN(until, collector->sampled_until ?: until);
    bool is_resumed = collector->paused_until && !is_urgent;
    if (is_resumed)
        until = collector->paused_until;
    uint64_t paused_until = collector->paused_until ?: until;
    collector->paused_until = 0;
    uint64_t latest_credible = collector->settled_at + 60 * SECOND;
    bool allows_runs = !any_clause_reads_aggregations(collector->program);
    for (size_t i = 0; i < collector->readers.count; i++) {
        struct reader *reader = &collector->readers.items[i];
        if (peek(collector, reader)) {
            reader->pid = reader->context->pid;
            VECTOR_PUSH(&collector->queue, (uint32_t)i);
        }
    }
    for (size_t place = collector->queue.count / 2; place-- > 0;)
        sift_down(collector, place);
    /* dowse's own clauses have all finished, so their records never wait for a later round. */
    while (collector->queue.count > 0) {
        uint32_t index = collector->queue.items[0];
        struct reader *reader = &collector->readers.items[index];
        bool is_due =
            reader->next.time <= until || (!is_resumed && (reader->has_ended || reader->heap == collector->heaps[0]));
        if (reader->next.time > latest_credible && !is_due && cycle_clock_now(collector->clock) < latest_credible)
            collector_damaged(collector, reader);
        if (is_due && collector_must_pause(collector))
            collector->paused_until = paused_until;
        is_due &= !collector->paused_until && !reader->is_damaged; /* a snapshot may have found it so */
        bool may_run = allows_runs && reader->heap != collector->heaps[0];
        if (is_due && !(may_run && deliver_run(collector, reader, until, next_turn(collector))))
            deliver(collector, index);
        reader = &collector->readers.items[index]; /* a snapshot may have moved it */
        if (!is_due || !peek(collector, reader)) {
            __atomic_store_n(&reader->context->consumed, reader->consumed, __ATOMIC_RELEASE);
            collector->queue.items[0] = collector->queue.items[--collector->queue.count];
        }
        sift_down(collector, 0);
    }
    __atomic_fetch_add(&collector->store->shared->drained, 1, __ATOMIC_RELEASE);
    if (collector->layout->waits_for_buffer)
        futex_wake(&collector->store->shared->drained);
}
