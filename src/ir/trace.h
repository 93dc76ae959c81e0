/* ir/trace.h: what a running script yields. An engine is the source, a consumer the sink; neither knows the other.
 * Pointers in a call are valid only during it. The bytes came from the traced program, so the sink checks them. */
#pragma once

#include "abi/subroutines.h"
#include "base/probe_name.h"

#include <stddef.h>

/* DTrace's ids for its own probes. */
enum { TRACE_PROBE_BEGIN = 1, TRACE_PROBE_END = 2, TRACE_PROBE_ERROR = 3 };

/* Which clause ran, for which probe, where and when. */
struct trace_firing {
    uint64_t time; /* CLOCK_MONOTONIC */
    uint32_t probe, clause;
    uint32_t pid, tid, cpu;
};

struct trace_record {
    struct trace_firing firing;
    const uint64_t *words; /* for each action that ran: its id, then its packed values */
    size_t word_count;
};

struct trace_fault {
    struct trace_firing firing;
    enum abi_fault fault;
    uint64_t value; /* the bad address, if there is one; of a recording's unreadable argument, IR_BUILTIN_STACK_PLACE */
    uint32_t statement, line;
};

enum trace_drop {
    TRACE_DROP_RECORD,                  /* cured by bufsize or bufpolicy=wait */
    TRACE_DROP_AGGREGATION,             /* aggsize */
    TRACE_DROP_VARIABLE,                /* dynvarsize */
    TRACE_DROP_LOCK,                    /* an associative array stayed locked by a thread that was not running */
    TRACE_DROP_SPECULATION_UNAVAILABLE, /* nspec */
    TRACE_DROP_STACK,                   /* the table of stacks is full */
    TRACE_DROP_FIRING,                  /* too many threads, or signal handlers nested too deeply */
    TRACE_DROP_DOUBLE_ERROR,            /* an ERROR clause itself faulted */
    TRACE_DROPS_IN_PROBES,              /* those above, which the probes count */
    TRACE_DROP_SAMPLE = TRACE_DROPS_IN_PROBES,
    TRACE_DROP_KINDS
};

/* One thread's next records, as `struct abi_record`s that the program can still change. */
struct trace_packed {
    const char *next, *end; /* no record reaches `end`, though they may stop sooner */
    uint64_t until;         /* the time at which it is another thread's turn */
    uint64_t alone_until;   /* up to this time, no record of the same thread lies elsewhere */
    uint32_t pid;
};

/* Records and faults arrive in time order. Before a record whose clause reads aggregations, the sink has been given
 * every update that came before it. */
struct trace_sink {
    void *self;
    void (*record)(void *self, const struct trace_record *record);
    void (*fault)(void *self, const struct trace_fault *fault);
    /* State to merge into the sink's own total for this key: the aggregation's `word_count` words. */
    void (*aggregate)(void *self, uint32_t aggregation, const uint64_t *key, size_t key_words, const int64_t *state);
    void (*drop)(void *self, enum trace_drop kind, uint64_t count);
    /* May be NULL. Takes any number of records where they lie, and returns the first that it left for `record`. */
    const char *(*take_packed)(void *self, const struct trace_packed *packed);
    /* May be NULL. While it is true the output is behind, and records are best left where they are. */
    const _Atomic bool *is_congested;
    /* May be NULL. Waits for the commands of the records so far to end. */
    void (*await_actions)(void);
};

enum { TRACE_STACK_LIMIT = 1024 };

struct trace_frame {
    uint64_t address;
    bool is_return_address; /* name the call before it; false for the innermost frame and after a signal frame */
};

struct trace_stack {
    uint32_t address_space;
    bool cut_short; /* unwinding failed before the outermost frame */
    size_t count;
    struct trace_frame frames[TRACE_STACK_LIMIT]; /* innermost first */
};

/* The address space of kernel stacks and symbols. */
enum { TRACE_KERNEL_SPACE = 0 };

/* Turns the ids in records and keys back into things; valid until the engine closes. An unknown id gives NULL or
 * false. */
struct trace_names {
    void *self;
    const struct probe_name *(*probe)(void *self, uint32_t id);
    bool (*stack)(void *self, uint64_t id, struct trace_stack *stack);
    struct address_space *(*address_space)(void *self, uint32_t id); /* see image/address_space.h */
    /* May be NULL. The name that the thread of the record being delivered had then, though it may have gone since. */
    const char *(*thread)(void *self, uint32_t tid);
    /* May be NULL. The last name that a thread was seen to have, for when it has gone. */
    bool (*last_thread_name)(void *self, uint32_t pid, uint32_t tid, char name[16]);
    /* May be NULL. Whether the probe's function makes tail calls, which its return probe outlasts. */
    bool (*has_tail_calls)(void *self, uint32_t probe);
    /* May be NULL. The address space that a bare address must be in, since there has been no other; else the kernel's.
     */
    uint32_t (*only_space)(void *self);
};

/* For an id that came from the traced program. */
static inline struct address_space *trace_address_space(const struct trace_names *names, uint64_t id) {
    return id <= UINT32_MAX ? names->address_space(names->self, (uint32_t)id) : NULL;
}
