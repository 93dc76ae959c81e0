/* Gives the sink what the programs have produced: records, aggregations and the counts of what was lost. */
#include "abi/context.h"
#include "base/clock.h"
#include "engine/kernel/kernel.h"

#include <inttypes.h>

#define PATIENCE SECOND /* a firing ends within this, unless its thread is preempted or chills again and again */
#define SPIN (20 * MICROSECOND)

enum { LOWEST_ADDRESS = 64 << 10 }; /* that a program can map */

static void append_string(address_vector *words, const char *string, size_t length) {
    for (size_t done = 0; done <= length; done += 8) {
        uint64_t word = 0;
        memcpy(&word, string + done, MIN(8, length - done));
        VECTOR_PUSH(words, word);
    }
}

/* Appends packed values as the sink wants them: with stacks' ids, and probes' names spelled out. Returns their end. */
static const uint64_t *translate(struct kernel *kernel, const struct ir_value_type *types, uint32_t count,
                                 const uint64_t *next, const uint64_t *end) {
    address_vector *words = &kernel->words;
    for (const struct ir_value_type *type = types; type < types + count && next < end; type++) {
        if (type->kind == IR_VALUE_USER_STACK || type->kind == IR_VALUE_KERNEL_STACK) {
            VECTOR_PUSH(words, stacks_id(&kernel->stacks, *next++));
        } else if (type->kind == IR_VALUE_STRING && *next && !(uint8_t)*next) {
            const struct probe_name *name = probe_table_name(&kernel->probes, (uint32_t)(*next >> 32));
            const char *field = name ? name->fields[((*next >> 8) - 1) % PROBE_FIELDS] : "";
            append_string(words, field, strnlen(field, kernel->program->string_size - 1));
            next++;
        } else {
            size_t size = type->kind == IR_VALUE_STRING ? strnlen((const char *)next, 8 * (size_t)(end - next)) / 8 + 1
                                                        : ebpf_packed_size(kernel->program, type) / 8;
            for (; size > 0 && next < end; size--)
                VECTOR_PUSH(words, *next++);
        }
    }
    return next;
}

static void deliver_record(struct kernel *kernel, struct trace_record *record) {
    const struct ir_program *program = kernel->program;
    if (program->clauses.items[record->firing.clause].reads_aggregations && kernel->snapshot_at <= record->firing.time)
        kernel_snapshot(kernel);
    ring_drain(&kernel->stack_ring, stacks_take, &kernel->stacks);
    if (kernel->layout.walks_user_stacks) {
        const uint64_t *end = record->words + record->word_count;
        kernel->words.count = 0;
        for (const uint64_t *next = record->words; next < end && *next < program->actions.count;) {
            const struct ir_action *action = &program->actions.items[*next];
            VECTOR_PUSH(&kernel->words, *next);
            next = translate(kernel, action->values, action->value_count, next + 1, end);
        }
        record->words = kernel->words.items;
    }
    kernel->sink->record(kernel->sink->self, record);
}

static void explain_fault(const struct kernel *kernel, const struct ebpf_event *event) {
    const struct probe_name *probe = probe_table_name(&kernel->probes, event->probe);
    bool may_be_mapped = event->words[1] >= LOWEST_ADDRESS && event->words[1] < ADDRESS_MARK_KERNEL;
    if (event->words[0] == ABI_FAULT_BAD_ADDRESS && may_be_mapped && probe && catalog_claims(probe))
        notice(&kernel->once, "a probe in the kernel cannot read a page that the program has not touched yet\n"
                              "  keep the address in a self-> variable, and read it at the system call's return");
}

/* Events come in the order in which their clauses ended, which is not quite that in which they read the clock. */
static void deliver(void *self, const struct ebpf_event *event, size_t size) {
    struct kernel *kernel = self;
    const uint64_t *words = event->words;
    if (event->kind == EBPF_EVENT_SIGNAL)
        kill(kernel->engine.target, (int)words[0]);
    if (event->kind == EBPF_EVENT_PROGRAM || event->kind == EBPF_EVENT_LIBRARY)
        kernel_processes_note_file(kernel, event);
    if (event->kind == EBPF_EVENT_QUESTION)
        kernel->request.answer(
            kernel->request.answer_self,
            &(struct engine_question){(pid_t)event->pid, (pid_t)event->tid, (const char *)(words + 1), words[0]});
    if (event->kind != EBPF_EVENT_RECORD && event->kind != EBPF_EVENT_FAULT)
        return;
    kernel->latest_tid = event->tid;
    memcpy(kernel->latest_name, event->thread_name, sizeof(kernel->latest_name) - 1);
    kernel->last_time = MAX(kernel->last_time, event->time);
    struct trace_firing firing = {kernel->last_time, event->probe, event->clause, event->pid, event->tid, event->cpu};
    if (event->kind == EBPF_EVENT_FAULT)
        explain_fault(kernel, event);
    if (event->kind == EBPF_EVENT_RECORD)
        deliver_record(kernel, &(struct trace_record){firing, words, (size - sizeof(*event)) / 8});
    else
        kernel->sink->fault(kernel->sink->self, &(struct trace_fault){firing, (enum abi_fault)words[0], words[1],
                                                                      (uint32_t)(words[2] >> 32), (uint32_t)words[2]});
    kernel->latest_tid = UINT32_MAX;
}

/* Whoever answers a question may ask for the records before it, which the sink has by then. */
void kernel_drain(struct kernel *kernel) {
    if (kernel->is_draining)
        return;
    kernel->is_draining = true;
    ring_drain(&kernel->stack_ring, stacks_take, &kernel->stacks);
    ring_drain(&kernel->records, deliver, kernel);
    kernel->is_draining = false;
}

static char *context_at(const struct kernel *kernel, uint64_t index) {
    return kernel->memory + kernel->layout.contexts + index * kernel->layout.context_size;
}

/* Waits until each context is idle, or is busy in a way that does not matter. */
static void await_contexts(const struct kernel *kernel, uint64_t harmless) {
    uint64_t start = clock_now();
    for (uint64_t index = 0; index < kernel->layout.context_count; index++) {
        const struct ebpf_context *context = (const struct ebpf_context *)context_at(kernel, index);
        for (uint64_t state; (state = __atomic_load_n(context->is_busy, __ATOMIC_ACQUIRE)) && state != harmless;) {
            uint64_t waited = clock_now() - start;
            if (waited > PATIENCE)
                break;
            if (waited > SPIN)
                clock_sleep(MIN(waited, MILLISECOND));
        }
    }
}

void kernel_settle(struct kernel *kernel) {
    await_contexts(kernel, 0);
}

static void deliver_state(struct kernel *kernel, uint32_t id, const uint64_t *key, size_t key_words, uint64_t *state) {
    static const uint64_t no_key;
    const struct ir_aggregation *aggregation = &kernel->program->aggregations.items[id];
    if (aggregation->function == IR_MIN || aggregation->function == IR_MAX)
        state[0] ^= aggregation->function == IR_MIN ? ABI_MIN_MASK : ABI_MAX_MASK;
    kernel->words.count = 0;
    if (key_words)
        translate(kernel, aggregation->keys, aggregation->key_count, key, key + key_words);
    kernel->sink->aggregate(kernel->sink->self, id, key_words ? kernel->words.items : &no_key, kernel->words.count,
                            (const int64_t *)state);
}

static void harvest_totals(struct kernel *kernel, char *shard) {
    for (uint32_t id = 0; id < kernel->program->aggregations.count; id++) {
        uint64_t *state = (uint64_t *)(shard + kernel->layout.total_offsets[id]);
        if (kernel->layout.total_offsets[id] && state[-1]) {
            deliver_state(kernel, id, NULL, 0, state);
            memset(state - 1, 0, 8 * (1 + (size_t)kernel->program->aggregations.items[id].word_count));
        }
    }
}

/* The first entry that did not fit left its place zeroed. */
static void harvest_pool(struct kernel *kernel, uint64_t shard) {
    const struct ebpf_layout *layout = &kernel->layout;
    char *pool = kernel->memory + layout->pools + shard * layout->pool_size;
    uint64_t used = MIN(kernel->shared->pool_used[shard], layout->pool_size);
    for (uint64_t at = 0; at + sizeof(struct ebpf_entry) <= used;) {
        struct ebpf_entry *entry = (struct ebpf_entry *)(pool + at);
        if (!entry->context)
            break;
        deliver_state(kernel, entry->aggregation, entry->words, entry->key_words, entry->words + entry->key_words);
        memset(kernel->memory + entry->bucket, 0, sizeof(uint32_t));
        at += sizeof(*entry) +
              8 * ((uint64_t)entry->key_words + kernel->program->aggregations.items[entry->aggregation].word_count);
    }
    memset(pool, 0, used);
    kernel->shared->pool_used[shard] = 0;
}

void kernel_snapshot(struct kernel *kernel) {
    const struct ebpf_layout *layout = &kernel->layout;
    kernel->snapshot_at = clock_now();
    if (kernel->program->aggregations.count == 0)
        return;
    uint64_t shard = __atomic_fetch_xor(kernel->shared->shard, 1, __ATOMIC_SEQ_CST);
    await_contexts(kernel, EBPF_BUSY_IN_SHARD + (shard ^ 1));
    ring_drain(&kernel->stack_ring, stacks_take, &kernel->stacks);
    for (uint64_t index = 0; index < layout->context_count && layout->shard_size; index++)
        harvest_totals(kernel, context_at(kernel, index) + layout->totals + shard * layout->shard_size);
    harvest_pool(kernel, shard);
}

static uint64_t take_count(struct kernel *kernel, int counter) {
    return __atomic_exchange_n(&kernel->shared->counters[counter], 0, __ATOMIC_RELAXED);
}

void kernel_report_drops(struct kernel *kernel) {
    for (int kind = 0; kind < TRACE_DROPS_IN_PROBES; kind++) {
        uint64_t count = take_count(kernel, kind);
        if (count)
            kernel->sink->drop(kernel->sink->self, kind, count);
        if (count && kind == TRACE_DROP_RECORD)
            notice(&kernel->once,
                   "a probe in the kernel cannot wait for room, even under bufpolicy=wait; raise -x bufsize");
    }
}

void kernel_summarise(struct kernel *kernel) {
    notice_cut_strings(kernel->notices, take_count(kernel, EBPF_CUT_STRINGS), kernel->program->string_size);
    uint64_t count = take_count(kernel, EBPF_LOST_STACKS) + kernel->stacks.forgotten;
    if (count)
        notice(kernel->notices,
               "%" PRIu64 " %s lost, and shown as empty, because dowse could not keep up\n"
               "  raise -x bufsize, ask for fewer frames, or narrow the predicate",
               count, count == 1 ? "stack was" : "stacks were");
    count = take_count(kernel, EBPF_SKIPPED_FIRINGS);
    VECTOR_EACH (hook, &kernel->hooks)
        count += loader_misses(hook->program);
    if (count)
        notice(kernel->notices, "%" PRIu64 " %s skipped, since it was not safe to interrupt another on the same CPU",
               count, count == 1 ? "firing was" : "firings were");
}
