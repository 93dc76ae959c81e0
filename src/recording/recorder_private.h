/* recording/recorder_private.h: what the recorder's files share. */
#pragma once

#include "consume/actions.h"
#include "recording/format.h"
#include "recording/id_table.h"
#include "recording/native.h"

struct native_use {
    const struct recorder_native *native;
    const struct instrument *instrument;
    void *self;
};

/* One for each script. */
struct instrument_state {
    const struct instrument *instrument;
    uint32_t index; /* in the file */
    uint32_t first_track;
    struct track_writer *log; /* NULL if it prints nothing */
    bool with_stacks;
    bool was_unmatched; /* at the start, and the file has no note of that yet */
    bool is_gate;       /* the hidden one of --under */
};

struct thread_state {
    uint32_t pid, tid;
    char name[16];
    bool is_active; /* it has had an event since its name was read */
    /* For --under: where the outermost call of the function was entered, and the firing in which it returned. */
    uint64_t gate_stack_pointer;
    struct trace_firing gate_exit;
    /* A lane is a copy of a thread, for one coroutine's calls. Each thread has a list of its idle ones. */
    uint32_t lane_of, next_idle_lane;
};

/* A stack of the engine's, in the file's terms. */
struct known_stack {
    uint32_t stack, caller;
    uint64_t return_address;
};

/* The frames at one address, outermost first. */
struct known_address {
    uint32_t count;
    struct {
        uint32_t id;
        const char *function;
    } frames[];
};

/* How to read one action, worked out beforehand. */
struct event_plan {
    const struct instrument_state *owner; /* NULL if it is no event */
    struct track_writer *track;
    const struct native_use *native;
    const struct ir_value_type *types;
    enum event_verb verb;
    uint32_t clause, argument_count;
    uint32_t place_count;             /* the words after those that tell where on its stack it happened */
    uint8_t places[COLUMN_LIMIT + 1]; /* where each argument goes: a column, or EXTRA_PLACE */
    uint8_t column_types[COLUMN_LIMIT + 1];
    bool has_only_integers, is_call, has_stack, ignores_gate;
    uint32_t packed_size; /* of its record, if recorder_packed.c takes it; else 0 */
};

struct drop_burst {
    uint64_t count, since, until;
};

/* The updates to an aggregation that the file does not have yet. */
struct unsaved_updates {
    bool exist;
    uint64_t since;
};

struct recorder {
    struct recorder_request request;
    struct session session;
    struct notices notices;
    struct writer *writer;
    struct arena arena;
    VECTOR(struct instrument_state) instruments;
    VECTOR(struct track_writer *) tracks; /* those that are declared; NULL for the gate's */
    VECTOR(struct native_use) natives;
    uint64_t start, running_since, flushed_at, shown_at, faults_told_at, totals_saved_at;
    struct recorder_status status;
    recorder_progress *progress;
    void *progress_self;
    bool is_told_to_stop;

    /* What the next notice is kept as, and those that came before there was a file. */
    struct recording_note next_note;
    string_vector early_notices;
    size_t note_count;

    /* recorder_sink.c */
    struct trace_sink sink;
    struct event_plan *plans; /* for each action */
    size_t plan_count;
    bool *has_other_actions; /* for each clause */
    struct action_context context;
    struct action_origin *origins;
    struct record record;
    struct symbols symbols;
    struct output unused_output;
    struct text log;
    uint32_t own_pid; /* in which BEGIN, END and ticks fire */

    /* recorder_lanes.c */
    struct id_table lanes; /* by track, process and coroutine */
    struct id_table gates; /* for --under, by process and coroutine: the place of the outermost call */

    /* recorder_drops.c */
    struct drop_burst bursts[LOSS_KINDS];
    uint64_t drops_counted_at;

    /* recorder_totals.c */
    struct unsaved_updates *unsaved; /* for each aggregation */

    /* recorder_names.c */
    const struct trace_names *names;
    VECTOR(struct thread_state) threads; /* by id */
    struct id_table thread_ids, stack_numbers;
    uint32_t latest_thread;
    VECTOR(uint32_t) probe_names;
    VECTOR(struct known_stack) stacks;
    struct map addresses, selectors, modules;
};

/* recorder_sink.c */
bool sink_open(struct recorder *recorder, struct error *err);
/* Once the tracks exist. */
void sink_plan(struct recorder *recorder);
void sink_report_faults(struct recorder *recorder);
void sink_close(struct recorder *recorder);
bool instrument_prints(const struct recorder *recorder, uint32_t script);

/* recorder_packed.c. Once the actions have their plans. */
void packed_plan(struct recorder *recorder);

/* recorder_lanes.c */
/* The place of the stack pointer `target`, given another one and its place. */
uint64_t lanes_place_of(uint64_t target, uint64_t stack_pointer, uint64_t place);
/* For --under. The first returns whether the coroutine has left the function. */
bool lanes_move_gate(struct recorder *recorder, enum event_verb verb, const struct event_input *event);
bool lanes_is_under_gate(struct recorder *recorder, const struct event_input *event);
/* Writes an event of a track of calls whose `stack_pointer` has ABI_ON_COROUTINE. */
void lanes_write(struct recorder *recorder, const struct event_plan *plan, struct event_input *event);

/* recorder_drops.c */
void drops_take(void *self, enum trace_drop kind, uint64_t count);
void drops_poll(struct recorder *recorder);
void drops_finish(struct recorder *recorder);

/* recorder_totals.c */
void totals_note_update(struct recorder *recorder, uint32_t aggregation);
/* Unless it `is_final`, it reads the engine's totals first, and large aggregations wait. */
void totals_save(struct recorder *recorder, bool is_final);

/* recorder_names.c */
uint32_t names_new_probe(struct recorder *recorder, uint32_t probe);
const struct known_stack *names_new_stack(struct recorder *recorder, uint64_t id, uint32_t probe);
struct datum names_symbol(struct recorder *recorder, uint64_t space, uint64_t address);
const char *names_selector(struct recorder *recorder, uint64_t space, uint64_t address);
void names_refresh_threads(struct recorder *recorder);
void names_close(struct recorder *recorder);

static inline uint32_t names_thread(struct recorder *recorder, uint32_t pid, uint32_t tid) {
    const struct thread_state *latest = &recorder->threads.items[recorder->latest_thread];
    if (latest->tid == tid && latest->pid == pid && latest->is_active && !recorder->names->thread)
        return recorder->latest_thread;
    return recorder_thread(recorder, (pid_t)pid, (pid_t)tid);
}

static inline uint32_t names_probe(struct recorder *recorder, uint32_t probe) {
    uint32_t name = probe < recorder->probe_names.count ? recorder->probe_names.items[probe] : 0;
    return name ? name : names_new_probe(recorder, probe);
}

static inline const struct known_stack *names_stack(struct recorder *recorder, uint64_t id, uint32_t probe) {
    uint32_t number = id_table_find(&recorder->stack_numbers, id, probe)->id;
    return number ? &recorder->stacks.items[number - 1] : names_new_stack(recorder, id, probe);
}
