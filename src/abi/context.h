/* abi/context.h: what one firing works in. A thread has one context, and one more for each signal handler that fires
 * a probe while another runs. Pointers in it are the owning process's; dowse follows none of them.
 *
 * A firing stores `busy`, then reads the epoch. dowse changes the epoch, runs membarrier(), then reads `busy`. So a
 * context that is idle, or that shows the new epoch, has finished with the old shard: no fence is needed here. */
#pragma once

#include "abi/events.h"
#include "abi/frame.h"
#include "abi/location.h"
#include "abi/subroutines.h"

/* One of a context's two sets of aggregations. All zeroes is empty. Those with no key follow it, at fixed offsets,
 * each a word that says that it was updated and then its state. min() and max() keep their value XORed with a mask,
 * so that both become an unsigned maximum that starts from zero. */
struct abi_shard {
    uint64_t no_entry;   /* what an empty table's only slot reads as */
    uint64_t slots_from; /* the distance from here to the table, an array of pointers to entries */
    uint64_t slot_count;
    uint64_t entry_count;
    uint64_t bytes;
    uint32_t table_block;
    uint32_t newest_block; /* of entries: abi_entry_header(), the key, the state */
};

#define ABI_MIN_MASK UINT64_C(0x7fffffffffffffff)
#define ABI_MAX_MASK UINT64_C(0x8000000000000000)
#define ABI_HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* Also the seed of the key's hash, which takes in each word by an XOR and a multiplication. */
static inline uint64_t abi_entry_header(uint32_t aggregation, uint32_t key_words) {
    return (uint64_t)key_words << 16 | aggregation;
}

/* In an aggregation's key, a string that dowse already knows is one word: a zero byte, this, and a number on top. */
enum { ABI_KNOWN_CONSTANT = 1, ABI_KNOWN_PROBE_FIELD = 2 /* plus the field */ };

/* Records follow one another in a block. The first word is written last, and the word after the record is zero by
 * then, so dowse reads until it meets a zero. */
struct abi_record {
    uint32_t size;  /* in bytes, with this header; or ABI_RECORD_LINK */
    uint32_t probe; /* after a link, the next block */
    uint64_t time;
    uint32_t tid;
    uint16_t clause;
    uint16_t cpu;
};

enum { ABI_RECORD_LINK = 1, ABI_RECORD_FAULT = 2 /* in `size` */, ABI_CLAUSE_LIMIT = 65535 };

struct abi_fault_record {
    struct abi_record header;
    uint64_t fault, value;
    uint32_t statement, line;
};

/* Addresses of dowse's own data, as D sees them. They are not canonical, so no program has them. */
enum abi_space { ABI_SPACE_FRAME = 1, ABI_SPACE_GLOBALS, ABI_SPACE_CONSTANTS, ABI_SPACE_SCRATCH };
#define ABI_OWN_ADDRESS(space, offset) ((UINT64_C(0xd0d00000) + (space)) << 32 | (offset))

/* How a value of an associative array is kept: its size in bytes, with these flags. */
enum { ABI_VALUE_STRING = 1 << 30, ABI_VALUE_SIGNED = 1 << 29, ABI_VALUE_SIZE = ABI_VALUE_SIGNED - 1 };

/* The same numbers as `enum ir_builtin`. */
enum abi_builtin {
    ABI_BUILTIN_PID,
    ABI_BUILTIN_TID,
    ABI_BUILTIN_PPID,
    ABI_BUILTIN_PGID,
    ABI_BUILTIN_SID,
    ABI_BUILTIN_UID,
    ABI_BUILTIN_GID,
    ABI_BUILTIN_EUID,
    ABI_BUILTIN_EGID,
    ABI_BUILTIN_CPU,
    ABI_BUILTIN_TIMESTAMP,
    ABI_BUILTIN_WALLTIMESTAMP,
    ABI_BUILTIN_VTIMESTAMP,
    ABI_BUILTIN_ERRNO,
    ABI_BUILTIN_PROBE_ID,
    ABI_BUILTIN_UCALLER,
    ABI_BUILTIN_USTACKDEPTH,
    ABI_BUILTIN_STACK_PLACE,
};

#define ABI_ON_COROUTINE (UINT64_C(1) << 63)

/* Stands for a stack pointer on a coroutine's stack. It tells which, and stays the same when Go moves that. */
static inline uint64_t abi_stack_place(uint64_t coroutine, uint64_t stack_pointer, uint64_t base) {
    return ABI_ON_COROUTINE | coroutine << 32 | (uint32_t)(stack_pointer - base - 1);
}

/* A walk up the stack: the registers of the frame that it has reached, and what it may load from directly. */
struct abi_walk {
    uint64_t pc, sp, rbp, rbx;
    uint64_t direct_start, direct_size;
    uint64_t depth, word;
};

/* A stack of two frames, from a site where the return address is on top of the stack. Site 0 is never used. */
struct abi_known_caller {
    uint64_t return_address;
    uint32_t site, stack;
};

enum { ABI_KNOWN_CALLERS = 64 };

static inline uint32_t abi_known_caller_slot(uint32_t site, uint64_t return_address) {
    return (uint32_t)(site + return_address) % ABI_KNOWN_CALLERS;
}

struct abi_range {
    uint64_t start, end;
};

#define ABI_NO_KEY UINT32_MAX

struct abi_context {
    uint32_t next_spare;
    uint32_t key;        /* the tid while the thread's tid word can be trusted, else ABI_NO_KEY */
    uint32_t has_fibres; /* a handler compares it and the key as one word */
    uint32_t callee;
    struct abi_frame *busy; /* NULL between firings */
    uint64_t epoch;
    char *variables; /* the thread's `self->` variables */
    uint32_t probe, site;
    uint64_t now, waited_by_now;
    char *cursor, *limit; /* where the next record goes, and how far it may reach */
    char *write;          /* how far the record under way has come */
    uint32_t tid, pid;
    uint64_t scratch_used;
    struct abi_range stack; /* the thread's own; empty if it is not known */
    struct abi_range room;  /* the part of it where the agent may run */
    uint64_t fibres_end;    /* fibres may have stacks within it, from the end of `room` to here */
    struct abi_call call;

    struct abi_walk walk;
    uint64_t thread_key; /* never used twice; in Go code, `goroutine_key` stands in for it */
    uint64_t goroutine_key;
    struct abi_context *nested, *outer;
    uint64_t random;
    char *scratch;
    uint32_t scratch_block;
    uint32_t held_lock;   /* a variable bucket's index, plus one */
    uint32_t shared_word; /* how many clones may be running on this thread's thread pointer */
    uint32_t clone_state; /* between a clone's entry and its return */
    int32_t error_number;
    int32_t exit_status;
    uint64_t raised; /* signals to send once the firing has ended, from bit 0 */
    bool in_error, discarding, silenced, is_exiting;
    bool has_control; /* the record under way has an action that must not be dropped */
    char *block_end, *counted_to;
    uint32_t block_class;
    uint64_t written;                       /* bytes of records, up to `counted_to` */
    uint64_t arguments[ABI_ARGUMENT_LIMIT]; /* where the agent calls the clauses */
    uint64_t error_arguments[6];
    uint32_t open_call_count;
    struct abi_open_call open_calls[ABI_OPEN_CALLS];
    struct abi_handler_state handler_state;
    uint32_t history_block; /* of abi_change */
    uint32_t history_tid;   /* it outlasts the thread */
    uint64_t history_count;

    /* dowse reads or writes these. */
    _Alignas(64) uint32_t token; /* of its process; 0 while it is dowse's to hand out */
    uint32_t first_block;        /* of records */
    uint32_t waiting;            /* for dowse, so it counts as idle; it reads the epoch again afterwards */
    uint32_t was_interrupted;    /* it has had a nested context; this outlasts the thread, as its records do */
    uint64_t consumed;

    uint64_t window_address; /* a copy of part of a stack whose bounds are not known */
    uint64_t window[32];

    uint32_t known_callers_serial; /* of the identity whose sites and address space they belong to */
    struct abi_known_caller known_callers[ABI_KNOWN_CALLERS];
};
