/* A record passes three stages: speculation, the buffer policy, and showing. */
#include "consume/consumer.h"

#include "base/clock.h"
#include "consume/actions.h"
#include "consume/held.h"
#include "consume/spool.h"

#include <inttypes.h>

enum { SMALLEST_SPECULATION = 8 };

struct consumer {
    struct trace_sink sink;
    struct action_context context;
    struct symbols symbols;
    struct action_origin *origins;
    struct record arrived, replayed, delayed; /* one stage may still be using its record while the next decodes */
    struct speculations speculations;
    struct held_queue ring;
    struct held_queue waiting; /* at most one record, whose margin depends on the next */
    uint64_t room;             /* left under bufpolicy=fill, besides what END needs */
    bool is_full;
    uint64_t next_report;
};

static void count_loss(struct consumer *consumer, size_t kind, uint64_t count) {
    consumer->context.losses.unreported[kind] += count;
}

static void show_waiting(struct consumer *consumer, const struct trace_firing *next) {
    struct held_record *held = held_pop(&consumer->waiting);
    if (held && record_decode(&consumer->delayed, &held->record))
        actions_perform(&consumer->context, &consumer->delayed, next);
    free(held);
}

static bool acts_on_aggregations(const struct record *record) {
    return record->program->clauses.items[record->firing.clause].reads_aggregations;
}

static void show(struct consumer *consumer, const struct trace_record *raw, const struct record *record) {
    if (consumer->waiting.first)
        show_waiting(consumer, &raw->firing);
    if (margin_needs_next(&consumer->context.printer, &raw->firing) && !acts_on_aggregations(record))
        held_push(&consumer->waiting, raw, 0);
    else
        actions_perform(&consumer->context, record, NULL);
}

static bool fits_in_fill(struct consumer *consumer, const struct record *record) {
    if (record->firing.probe == TRACE_PROBE_END)
        return true;
    consumer->is_full |= record->declared_size > consumer->room;
    if (!consumer->is_full)
        consumer->room -= record->declared_size;
    return !consumer->is_full;
}

/* Totals do not wait for the ring, so a record that acts on them does so now, and the ring holds what it printed. */
static void add_to_ring(struct consumer *consumer, const struct trace_record *raw, const struct record *record) {
    if (acts_on_aggregations(record)) {
        struct text shown = {0};
        actions_perform_into(&consumer->context, record, &shown);
        held_push_text(&consumer->ring, &raw->firing, &shown,
                       record->declared_size + (raw->firing.probe == TRACE_PROBE_END ? 0 : shown.length));
        text_free(&shown);
    } else {
        held_push(&consumer->ring, raw, record->declared_size);
    }
    while (consumer->ring.size > consumer->context.options->bufsize && consumer->ring.first->next) {
        struct held_record *oldest = held_pop(&consumer->ring);
        if (!oldest->shown && record->program->clauses.items[oldest->record.firing.clause].controls &&
            record_decode(&consumer->delayed, &oldest->record))
            actions_control(&consumer->context, &consumer->delayed);
        free(oldest);
    }
}

static void apply_policy(struct consumer *consumer, const struct trace_record *raw, const struct record *record) {
    const struct options *options = consumer->context.options;
    if (options->bufpolicy == BUFFER_FILL && !fits_in_fill(consumer, record)) {
        count_loss(consumer, LOSS_AFTER_FILL, 1);
        actions_control(&consumer->context, record);
    } else if (record->declared_size > options->bufsize && options->bufpolicy != BUFFER_WAIT) {
        count_loss(consumer, TRACE_DROP_RECORD, 1);
        actions_control(&consumer->context, record);
    } else if (options->bufpolicy == BUFFER_RING) {
        add_to_ring(consumer, raw, record);
    } else {
        show(consumer, raw, record);
    }
}

/* Empties the queue into a later stage. */
static void replay(struct consumer *consumer, struct held_queue *queue,
                   void (*stage)(struct consumer *, const struct trace_record *, const struct record *)) {
    while (queue->first) {
        struct held_record *held = held_pop(queue);
        if (held->shown) {
            show_waiting(consumer, &held->record.firing);
            actions_show(&consumer->context, &held->record.firing, held->shown, held->shown_length);
        } else if (record_decode(&consumer->replayed, &held->record)) {
            stage(consumer, &held->record, &consumer->replayed);
        }
        free(held);
    }
}

static void speculate(struct consumer *consumer, uint64_t ticket, const struct trace_record *raw, uint64_t size) {
    if (ticket == 0)
        return;
    struct held_queue *queue = speculations_queue(&consumer->speculations, ticket);
    if (queue->size + size > consumer->context.options->specsize)
        count_loss(consumer, LOSS_SPECULATION, 1);
    else
        held_push(queue, raw, size);
}

static void end_speculation(struct consumer *consumer, const struct record_action *step) {
    struct held_queue queue = speculations_take(&consumer->speculations, step->values[0].words[0]);
    if (step->action->kind == IR_ACTION_COMMIT)
        replay(consumer, &queue, apply_policy);
    held_free(&queue);
}

static void take_record(void *self, const struct trace_record *raw) {
    struct consumer *consumer = self;
    struct record *record = &consumer->arrived;
    if (!record_decode(record, raw)) {
        count_loss(consumer, LOSS_DAMAGED, 1);
        return;
    }
    size_t endings = 0;
    VECTOR_EACH (step, &record->actions) {
        if (step->action->kind == IR_ACTION_SPECULATE) {
            speculate(consumer, step->values[0].words[0], raw, record->declared_size);
            return;
        }
        if (step->action->kind == IR_ACTION_COMMIT || step->action->kind == IR_ACTION_DISCARD) {
            end_speculation(consumer, step);
            endings++;
        }
    }
    if (endings == 0 || endings < record->actions.count)
        apply_policy(consumer, raw, record);
}

static void take_fault(void *self, const struct trace_fault *fault) {
    struct consumer *consumer = self;
    show_waiting(consumer, NULL);
    losses_fault(&consumer->context.losses, fault);
}

static void take_aggregate(void *self, uint32_t aggregation, const uint64_t *key, size_t key_words,
                           const int64_t *state) {
    struct consumer *consumer = self;
    if (aggregation >= consumer->context.printer.program->aggregations.count ||
        !totals_merge(&consumer->context.totals[aggregation], &consumer->symbols, key, key_words, state))
        count_loss(consumer, LOSS_DAMAGED, 1);
}

static void take_drop(void *self, enum trace_drop kind, uint64_t count) {
    count_loss(self, kind < TRACE_DROP_KINDS ? (size_t)kind : LOSS_DAMAGED, count);
}

static bool runs_at_end(const struct ir_clause *clause) {
    static const struct probe_name end = {.fields = {"dtrace", "", "", "END"}};
    VECTOR_EACH (description, &clause->descriptions)
        if (probe_name_matches(&description->name, &end))
            return true;
    return false;
}

static uint64_t size_of_end(const struct ir_program *program, const struct action_origin *origins) {
    uint64_t size = 0;
    VECTOR_EACH (clause, &program->clauses)
        size += clause->records && runs_at_end(clause) ? RECORD_HEADER_SIZE : 0;
    for (size_t i = 0; i < program->actions.count; i++)
        size += origins[i].clause && runs_at_end(origins[i].clause) ? origins[i].declared_size : 0;
    return size;
}

static bool fail_size(const char *option, uint64_t least, struct error *err) {
    error_set(err, "could not enable tracing: Enabling exceeds size of buffer");
    return error_remedy(err, "this script needs -x %s=%" PRIu64 " or more", option, least);
}

static bool check_sizes(struct consumer *consumer, struct error *err) {
    const struct ir_program *program = consumer->context.printer.program;
    const struct options *options = consumer->context.options;
    uint64_t reserved = options->bufpolicy == BUFFER_FILL ? size_of_end(program, consumer->origins) : 0;
    uint64_t least = MAX(reserved, (uint64_t)RECORD_HEADER_SIZE);
    if (options->bufsize < least)
        return fail_size("bufsize", least, err);
    consumer->room = options->bufsize - reserved;
    VECTOR_EACH (action, &program->actions)
        if (action->kind == IR_ACTION_SPECULATE && options->specsize < SMALLEST_SPECULATION)
            return fail_size("specsize", SMALLEST_SPECULATION, err);
    return true;
}

struct consumer *consumer_open(const struct consumer_request *request, struct error *err) {
    const struct ir_program *program = request->program;
    struct consumer *consumer = memory_alloc(1, sizeof(*consumer));
    consumer->sink = (struct trace_sink){consumer,
                                         take_record,
                                         take_fault,
                                         take_aggregate,
                                         take_drop,
                                         .is_congested = spool_congestion(),
                                         .await_actions = spool_await_calls};
    consumer->symbols.names = request->names;
    consumer->origins = record_origins(program);
    consumer->arrived = (struct record){.program = program, .origins = consumer->origins};
    consumer->replayed = consumer->delayed = consumer->arrived;

    struct action_context *context = &consumer->context;
    context->options = request->options;
    context->printer =
        (struct printer){&request->output->buffer, request->output, program, request->options, &consumer->symbols};
    context->totals = memory_alloc(program->aggregations.count + 1, sizeof(*context->totals));
    for (size_t i = 0; i < program->aggregations.count; i++)
        context->totals[i].aggregation = &program->aggregations.items[i];
    losses_open(&context->losses, &context->printer, request->notices);
    if (check_sizes(consumer, err))
        return consumer;
    consumer_close(consumer);
    return NULL;
}

const struct trace_sink *consumer_sink(struct consumer *consumer) {
    return &consumer->sink;
}

bool consumer_flush(struct consumer *consumer) {
    struct output *output = consumer->context.printer.output;
    show_waiting(consumer, NULL);
    uint64_t now = clock_now();
    if (now >= consumer->next_report && !consumer->is_full) {
        losses_report(&consumer->context.losses);
        consumer->next_report = now + SECOND;
    }
    output_flush(output);
    return !consumer->is_full && !output->failure;
}

void consumer_finish(struct consumer *consumer) {
    struct output *output = consumer->context.printer.output;
    replay(consumer, &consumer->ring, show);
    show_waiting(consumer, NULL);
    if (output->failure)
        return;
    actions_print_remaining(&consumer->context);
    spool_await_calls();
    losses_report(&consumer->context.losses);
    output_flush(output);
}

void consumer_close(struct consumer *consumer) {
    if (!consumer)
        return;
    struct action_context *context = &consumer->context;
    for (size_t i = 0; i < context->printer.program->aggregations.count; i++)
        totals_free(&context->totals[i]);
    free(context->totals);
    losses_close(&context->losses);
    margin_free(&context->margin);
    held_free(&consumer->ring);
    held_free(&consumer->waiting);
    speculations_free(&consumer->speculations);
    record_free(&consumer->arrived);
    record_free(&consumer->replayed);
    record_free(&consumer->delayed);
    free(consumer->origins);
    symbols_free(&consumer->symbols);
    free(consumer);
}
