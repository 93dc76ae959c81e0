/* The sink that turns records into events. Whatever else a clause does, the consumer's own code carries out, and what
 * that prints becomes the instrument's log. */
#include "recording/recorder_private.h"

#include "abi/context.h"
#include "consume/spool.h"

#include <unistd.h>

enum { EXTRA_PLACE = COLUMN_LIMIT };

static void count_damage(struct recorder *recorder) {
    recorder->context.losses.unreported[LOSS_DAMAGED]++;
    recorder->status.drops++;
}

static bool read_datum(struct recorder *recorder, struct value_reader *reader, const struct ir_value_type *type,
                       enum column_type column, struct datum *datum) {
    struct value value;
    if (!value_read(reader, type, &value))
        return false;
    if (column == COLUMN_STRING)
        datum->text = value.bytes;
    else if (column == COLUMN_SYMBOL)
        *datum = names_symbol(recorder, value.words[0], value.words[1]);
    else if (column == COLUMN_SELECTOR)
        datum->text = names_selector(recorder, value.words[0], value.words[1]);
    else if (column == COLUMN_DOUBLE)
        datum->real = (double)value_float(value.bytes, type->size);
    else
        datum->bits = value.words[0];
    return true;
}

static inline bool read_arguments(struct recorder *recorder, const struct event_plan *plan, struct value_reader *reader,
                                  struct datum *values) {
    if (!plan->has_only_integers) {
        for (uint32_t i = 0; i < plan->argument_count; i++)
            if (!read_datum(recorder, reader, &plan->types[i], plan->column_types[i], &values[plan->places[i]]))
                return false;
    } else if (reader->end - reader->next >= plan->argument_count) {
        for (uint32_t i = 0; i < plan->argument_count; i++)
            values[plan->places[i]].bits = *reader->next++;
    } else {
        return false;
    }
    return reader->end - reader->next >= plan->place_count + plan->has_stack;
}

/* The clauses that follow the gate's on the function's return still count as under it. */
static bool is_under_gate(const struct recorder *recorder, uint32_t thread_id, const struct trace_firing *firing) {
    const struct thread_state *thread = &recorder->threads.items[thread_id];
    return thread->gate_stack_pointer || thread->pid == recorder->own_pid ||
           (firing->probe == thread->gate_exit.probe && firing->clause > thread->gate_exit.clause);
}

/* A call on a coroutine goes by that, and not by another one that its thread has run. */
static bool is_call_under_gate(struct recorder *recorder, const struct event_input *event,
                               const struct trace_firing *firing) {
    const struct thread_state *thread = &recorder->threads.items[event->thread];
    if (!(event->stack_pointer & ABI_ON_COROUTINE))
        return is_under_gate(recorder, event->thread, firing);
    return lanes_is_under_gate(recorder, event) ||
           (thread->gate_stack_pointer && !(thread->gate_stack_pointer & ABI_ON_COROUTINE)) ||
           (firing->probe == thread->gate_exit.probe && firing->clause > thread->gate_exit.clause);
}

static void move_gate(struct recorder *recorder, enum event_verb verb, const struct event_input *event,
                      const struct trace_firing *firing) {
    struct thread_state *thread = &recorder->threads.items[event->thread];
    thread->gate_exit = (struct trace_firing){0};
    if ((event->stack_pointer & ABI_ON_COROUTINE) && lanes_move_gate(recorder, verb, event))
        thread->gate_exit = *firing;
    if (verb == EVENT_BEGIN) {
        thread->gate_stack_pointer = MAX(thread->gate_stack_pointer, event->stack_pointer);
    } else if (thread->gate_stack_pointer &&
               event->stack_pointer >= thread->gate_stack_pointer + (verb == EVENT_UNWIND)) {
        thread->gate_stack_pointer = 0;
        thread->gate_exit = *firing;
    }
}

static inline void write_event(const struct event_plan *plan, struct event_input *event) {
    if (plan->verb == EVENT_BEGIN) {
        track_begin(plan->track, event);
    } else if (plan->verb == EVENT_END) {
        track_end(plan->track, event);
    } else if (plan->verb == EVENT_UNWIND) {
        track_unwind(plan->track, event);
    } else {
        uint64_t duration = plan->verb == EVENT_ENDED ? MIN(event->values[EXTRA_PLACE].bits, event->time) : 0;
        event->time -= duration;
        track_add(plan->track, event, duration);
        if (plan->native && plan->verb == EVENT_POINT)
            plan->native->native->point(plan->native->self, plan->track, event);
    }
}

/* Stores the event's stack in `stack`, if it has one. False if the words are not such an event. */
static inline bool take_event(struct recorder *recorder, const struct event_plan *plan,
                              const struct trace_firing *firing, struct value_reader *reader, uint32_t *stack) {
    struct datum values[COLUMN_LIMIT + 1];
    values[EXTRA_PLACE].bits = 0;
    if (!read_arguments(recorder, plan, reader, values))
        return false;
    struct event_input event = {.time = file_time(firing->time, recorder->start),
                                .thread = names_thread(recorder, firing->pid, firing->tid),
                                .values = values};
    if (plan->is_call)
        event.stack_pointer = *reader->next++;
    else if (plan->verb == EVENT_UNWIND)
        event.stack_pointer = values[EXTRA_PLACE].bits;
    if (plan->verb == EVENT_UNWIND && plan->place_count) {
        event.stack_pointer = lanes_place_of(event.stack_pointer, reader->next[1], reader->next[0]);
        reader->next += plan->place_count;
    }
    uint64_t stack_id = plan->has_stack ? *reader->next++ : 0;
    if (!plan->track) {
        move_gate(recorder, plan->verb, &event, firing);
        return true;
    }
    if (!plan->ignores_gate && !is_call_under_gate(recorder, &event, firing))
        return true;
    event.name = names_probe(recorder, firing->probe);
    if (plan->has_stack) {
        const struct known_stack *known = names_stack(recorder, stack_id, firing->probe);
        *stack = event.stack = plan->owner->with_stacks ? known->stack : 0;
        event.return_address = known->return_address;
        if (plan->is_call)
            values[0].bits = known->caller;
    }
    if (plan->place_count && (event.stack_pointer & ABI_ON_COROUTINE))
        lanes_write(recorder, plan, &event);
    else
        write_event(plan, &event);
    return true;
}

static void write_log(struct recorder *recorder, const struct trace_firing *firing, uint32_t stack) {
    struct text *log = &recorder->log;
    uint32_t script = recorder->session.program->clauses.items[firing->clause].source;
    struct track_writer *track = recorder->instruments.items[script].log;
    while (log->length && log->bytes[log->length - 1] == '\n')
        text_truncate(log, log->length - 1);
    text_truncate(log, STRSIZE_LIMIT);
    if (!track || log->length == 0)
        return;
    struct event_input event = {.time = file_time(firing->time, recorder->start),
                                .thread = names_thread(recorder, firing->pid, firing->tid),
                                .stack = stack,
                                .name = names_probe(recorder, firing->probe),
                                .values = &(struct datum){.text = log->bytes}};
    if (!recorder->request.under || is_under_gate(recorder, event.thread, firing))
        track_add(track, &event, 0);
}

static void take_mixed_record(struct recorder *recorder, const struct trace_record *raw) {
    struct record *record = &recorder->record;
    if (!record_decode(record, raw)) {
        count_damage(recorder);
        return;
    }
    size_t others = 0;
    uint32_t stack = 0;
    VECTOR_EACH (step, &record->actions) {
        const uint64_t *end = raw->words + raw->word_count;
        struct value_reader reader = {step->action->value_count ? step->values[0].words : end, end};
        struct event_plan *plan = &recorder->plans[step->action - record->program->actions.items];
        if (plan->owner)
            take_event(recorder, plan, &raw->firing, &reader, &stack);
        else if (step->action->kind == IR_ACTION_EVENT)
            stack = names_stack(recorder, step->values[0].words[0], raw->firing.probe)->stack;
        else
            record->actions.items[others++] = *step;
    }
    record->actions.count = others;
    text_truncate(&recorder->log, 0);
    actions_perform(&recorder->context, record, NULL);
    write_log(recorder, &raw->firing, stack);
}

static void take_record(void *self, const struct trace_record *raw) {
    struct recorder *recorder = self;
    const struct ir_program *program = recorder->session.program;
    if (raw->firing.clause >= program->clauses.count || recorder->has_other_actions[raw->firing.clause]) {
        take_mixed_record(recorder, raw);
        return;
    }
    uint32_t stack = 0;
    for (struct value_reader reader = {raw->words, raw->word_count ? raw->words + raw->word_count : raw->words};
         reader.next != reader.end;) {
        uint64_t id = *reader.next++;
        struct event_plan *plan = id < program->actions.count ? &recorder->plans[id] : NULL;
        if (!plan || !plan->owner || plan->clause != raw->firing.clause ||
            !take_event(recorder, plan, &raw->firing, &reader, &stack)) {
            count_damage(recorder);
            return;
        }
    }
}

/* A call that was inlined, or that left by a jump, may have no result to read, but it has returned. */
static bool take_unreadable_return(struct recorder *recorder, const struct trace_fault *fault) {
    const struct trace_firing *firing = &fault->firing;
    for (size_t i = 0; fault->fault == ABI_FAULT_UNREADABLE_ARGUMENT && i < recorder->session.program->actions.count;
         i++) {
        const struct event_plan *plan = &recorder->plans[i];
        if (!plan->track || plan->clause != firing->clause || plan->verb != EVENT_END ||
            !track_nests(track_writer_shape(plan->track)))
            continue;
        struct event_input event = {.time = file_time(firing->time, recorder->start),
                                    .thread = names_thread(recorder, firing->pid, firing->tid),
                                    .name = names_probe(recorder, firing->probe)};
        if (fault->value & ABI_ON_COROUTINE)
            event.stack_pointer = fault->value & ~(uint64_t)UINT32_MAX; /* it ends the latest call there */
        if (!plan->ignores_gate && !is_call_under_gate(recorder, &event, firing))
            return true;
        if (event.stack_pointer)
            lanes_write(recorder, plan, &event);
        else
            track_end(plan->track, &event);
        return true;
    }
    return false;
}

static void take_fault(void *self, const struct trace_fault *fault) {
    struct recorder *recorder = self;
    if (take_unreadable_return(recorder, fault))
        return;
    recorder->next_note =
        (struct recording_note){.kind = NOTE_FAULT, .time = file_time(fault->firing.time, recorder->start), .count = 1};
    losses_fault(&recorder->context.losses, fault);
    recorder->next_note = (struct recording_note){0};
}

void sink_report_faults(struct recorder *recorder) {
    uint64_t now = recorder_now(recorder);
    recorder->next_note =
        (struct recording_note){.kind = NOTE_FAULT, .time = now, .span = now - recorder->faults_told_at};
    losses_report(&recorder->context.losses);
    recorder->next_note = (struct recording_note){0};
}

static void take_aggregate(void *self, uint32_t aggregation, const uint64_t *key, size_t key_words,
                           const int64_t *state) {
    struct recorder *recorder = self;
    if (aggregation >= recorder->session.program->aggregations.count ||
        !totals_merge(&recorder->context.totals[aggregation], &recorder->symbols, key, key_words, state))
        count_damage(recorder);
    else
        totals_note_update(recorder, aggregation);
}

static bool check_actions(const struct recorder *recorder, struct error *err) {
    const struct ir_program *program = recorder->session.program;
    for (size_t i = 0; i < program->actions.count; i++) {
        enum ir_action_kind kind = program->actions.items[i].kind;
        const struct ir_clause *clause = recorder->origins[i].clause;
        if (!clause)
            continue;
        if (kind == IR_ACTION_FREOPEN || kind == IR_ACTION_FTRUNCATE)
            return error_set(err, "%s:%u: an instrument prints to its log, so it has no output to redirect or truncate",
                             clause->source_name, clause->line);
        if (kind == IR_ACTION_SPECULATE || kind == IR_ACTION_COMMIT || kind == IR_ACTION_DISCARD) {
            error_set(err, "%s:%u: an instrument cannot speculate", clause->source_name, clause->line);
            return error_remedy(err, "record with --ring, and call exit() once the interesting thing has happened");
        }
        recorder->has_other_actions[clause->id] |= kind != IR_ACTION_EVENT;
    }
    return true;
}

bool sink_open(struct recorder *recorder, struct error *err) {
    const struct ir_program *program = recorder->session.program;
    struct action_context *context = &recorder->context;
    recorder->sink = (struct trace_sink){recorder,       take_record, take_fault,
                                         take_aggregate, drops_take,  .await_actions = spool_await_calls};
    recorder->names = recorder->symbols.names = engine_names(recorder->session.engine);
    recorder->origins = record_origins(program);
    recorder->record = (struct record){.program = program, .origins = recorder->origins};
    recorder->plans = ARENA_ARRAY(&recorder->arena, struct event_plan, program->actions.count + 1);
    recorder->plan_count = program->actions.count;
    recorder->has_other_actions = ARENA_ARRAY(&recorder->arena, bool, program->clauses.count + 1);
    VECTOR_PUSH(&recorder->threads, {0});
    recorder->own_pid = (uint32_t)getpid();
    output_open(&recorder->unused_output, STDERR_FILENO, NULL);
    recorder->unused_output.is_terminal = false;
    context->options = &recorder->session.options;
    context->printer =
        (struct printer){&recorder->log, &recorder->unused_output, program, context->options, &recorder->symbols};
    context->totals = ARENA_ARRAY(&recorder->arena, struct totals, program->aggregations.count + 1);
    recorder->unsaved = ARENA_ARRAY(&recorder->arena, struct unsaved_updates, program->aggregations.count + 1);
    for (size_t i = 0; i < program->aggregations.count; i++)
        context->totals[i].aggregation = &program->aggregations.items[i];
    losses_open(&context->losses, &context->printer, &recorder->notices);
    return check_actions(recorder, err);
}

bool instrument_prints(const struct recorder *recorder, uint32_t script) {
    const struct ir_program *program = recorder->session.program;
    for (size_t i = 0; i < program->actions.count; i++) {
        enum ir_action_kind kind = program->actions.items[i].kind;
        const struct ir_clause *clause = recorder->origins[i].clause;
        if (clause && clause->source == script && (kind <= IR_ACTION_PRINTF || kind == IR_ACTION_PRINTA))
            return true;
    }
    return false;
}

static void plan_event(const struct recorder *recorder, const struct ir_action *action, const struct ir_clause *clause,
                       struct event_plan *plan) {
    const struct instrument_state *owner = &recorder->instruments.items[clause->source];
    uint32_t track = action->tag / EVENT_VERBS;
    const struct track_shape *shape = &owner->instrument->tracks.items[track - owner->first_track];
    *plan = (struct event_plan){.owner = owner,
                                .track = recorder->tracks.items[track],
                                .types = action->values,
                                .verb = action->tag % EVENT_VERBS,
                                .clause = clause->id,
                                .has_only_integers = true};
    int columns[COLUMN_LIMIT + 1];
    plan->argument_count = (uint32_t)event_arguments(shape, plan->verb, columns);
    for (uint32_t i = 0; i < plan->argument_count; i++) {
        plan->places[i] = columns[i] == NO_COLUMN ? EXTRA_PLACE : (uint8_t)columns[i];
        plan->column_types[i] = columns[i] == NO_COLUMN ? COLUMN_UINT : shape->columns[columns[i]].type;
        plan->has_only_integers &= plan->column_types[i] < COLUMN_DOUBLE;
    }
    plan->is_call = shape->kind == TRACK_CALLS && plan->verb != EVENT_UNWIND;
    plan->place_count = shape->kind != TRACK_CALLS ? 0 : plan->is_call ? 1 : 2;
    plan->has_stack = action->value_count > plan->argument_count + plan->place_count;
    /* What began under the function may end anywhere. */
    plan->ignores_gate = !recorder->request.under || plan->verb == EVENT_UNWIND ||
                         (plan->verb == EVENT_END && shape->key_column != NO_COLUMN);
    VECTOR_EACH (use, &recorder->natives)
        if (use->instrument == owner->instrument && use->native->point)
            plan->native = use;
}

void sink_plan(struct recorder *recorder) {
    const struct ir_program *program = recorder->session.program;
    for (size_t i = 0; i < program->actions.count; i++)
        if (program->actions.items[i].kind == IR_ACTION_EVENT && program->actions.items[i].tag != IR_TAG_STACK &&
            recorder->origins[i].clause)
            plan_event(recorder, &program->actions.items[i], recorder->origins[i].clause, &recorder->plans[i]);
    packed_plan(recorder);
}

void sink_close(struct recorder *recorder) {
    if (!recorder->origins)
        return;
    for (size_t i = 0; i < recorder->session.program->aggregations.count; i++)
        totals_free(&recorder->context.totals[i]);
    losses_close(&recorder->context.losses);
    margin_free(&recorder->context.margin);
    record_free(&recorder->record);
    free(recorder->origins);
    symbols_free(&recorder->symbols);
    output_close(&recorder->unused_output);
    text_free(&recorder->log);
}
