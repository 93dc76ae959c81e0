/* consume/held.h: records that wait to be shown: in a speculation, or in the ring of `bufpolicy=ring`. */
#pragma once

#include "base/memory.h"
#include "base/text.h"
#include "ir/trace.h"

struct held_record {
    struct held_record *next;
    uint64_t size; /* what it counts for against its buffer's size */
    struct trace_record record;
    const char *shown; /* NULL, or all that is left to do for it: its text, in place of its words */
    size_t shown_length;
    uint64_t words[];
};

/* A zeroed queue is empty. */
struct held_queue {
    struct held_record *first, *last;
    uint64_t size;
};

/* Copies the record. */
void held_push(struct held_queue *queue, const struct trace_record *record, uint64_t size);
void held_push_text(struct held_queue *queue, const struct trace_firing *firing, const struct text *shown,
                    uint64_t size);
/* The oldest record, for the caller to free(); or NULL. */
struct held_record *held_pop(struct held_queue *queue);
void held_free(struct held_queue *queue);

enum { SPECULATION_CHAINS = 1024 };

/* A queue for each ticket in use. A zeroed table is empty. */
struct speculations {
    struct speculation *chains[SPECULATION_CHAINS];
};

/* Makes the queue if the ticket has none. */
struct held_queue *speculations_queue(struct speculations *speculations, uint64_t ticket);
/* Forgets the ticket, and gives its records to the caller. */
struct held_queue speculations_take(struct speculations *speculations, uint64_t ticket);
void speculations_free(struct speculations *speculations);
