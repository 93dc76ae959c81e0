/* abi/shared.h: the sparse file that dowse and its targets all map. It holds no code.
 * A target can scribble on any of it, so whatever runs in dowse checks each offset and length that it reads here. */
#pragma once

#include "abi/context.h"
#include "abi/heap.h"
#include "abi/presence.h"

enum {
    ABI_GLOBALS_AT = 640 * 1024,
    ABI_GLOBALS_LIMIT = 16 << 20,
    ABI_SPECULATION_LIMIT = 1 << 16,
    ABI_SPECULATION_HISTORY = 1 << 13,
    ABI_THREAD_NAMES = 1 << 12,
    ABI_REQUEST_SLOTS = 64,
    ABI_VARIABLE_CLASSES = 128,
    ABI_VARIABLE_BUCKET_BITS = 13,
    ABI_STACK_BUCKET_BITS = 15,
};

struct abi_area {
    uint64_t offset, size;
};

/* Where the parts lie. The size of `tables` is a power of two, and nodes follow their buckets. */
struct abi_layout {
    struct abi_area globals, tables, stack_buckets, stack_nodes, variable_buckets, variable_nodes, heap;
    uint64_t pool_offset; /* from the heap's start; the contexts lie before it */
    uint64_t size;
    uint32_t variable_chains; /* how many a crowded bucket gets; 0 for none */
};

/* `owner` is a robust futex: the kernel sets the first flag when dowse dies. Either flag silences every probe. */
#define ABI_OWNER_DIED UINT32_C(0x40000000)
#define ABI_OWNER_STOPPED UINT32_C(0x80000000)
#define ABI_OWNER_QUIET (ABI_OWNER_DIED | ABI_OWNER_STOPPED)

/* nanoseconds = (cycles * multiplier >> 64) + offset */
struct abi_clock {
    uint64_t multiplier, offset;
};

enum abi_request_kind {
    ABI_REQUEST_LOADER, /* the set of libraries is changing */
    ABI_REQUEST_FORKED, /* this is a new child, to follow */
    ABI_REQUEST_EXEC,   /* this thread is about to exec `text` */
    ABI_REQUEST_PROGENY,
    ABI_REQUEST_MOUNT,
    ABI_REQUEST_FILESYSTEM,
    ABI_REQUEST_PROCESS_FACT,
    ABI_REQUEST_ADD_METHOD,   /* the values after the first are class_addMethod()'s arguments */
    ABI_REQUEST_SET_METHOD,   /* or method_setImplementation()'s */
    ABI_REQUEST_RECORDER,     /* ask_recorder(): the question is `text`, about the third value */
    ABI_REQUEST_MAPPED,       /* the loader has mapped the first libraries, and run none of their code */
    ABI_REQUEST_CODE_MAPPED,  /* the program has mapped code from a file, from the second value up to the third */
    ABI_REQUEST_CODE_WRITTEN, /* it may have written to its code there */
};

enum abi_request_state {
    ABI_REQUEST_FREE,
    ABI_REQUEST_CLAIMED,
    ABI_REQUEST_ASKED,
    ABI_REQUEST_TAKEN,   /* dowse is working on it */
    ABI_REQUEST_KEPT,    /* dowse counts on the thread's staying, and will not stay stopped meanwhile */
    ABI_REQUEST_SYSCALL, /* dowse wants the thread to make the call in `values`, and go back to KEPT */
    ABI_REQUEST_ANSWERED,
    ABI_REQUEST_ABANDONED, /* the thread has gone on; dowse may still write here, so it frees the slot */
};

struct abi_request {
    uint32_t state; /* a futex */
    uint32_t kind;
    uint32_t token, inner_pid, inner_tid;
    int64_t values[7]; /* the first is also the result */
    char text[1024];
};

/* The first are those of `enum trace_drop`. */
enum abi_counter {
    ABI_DROPPED_RECORDS,
    ABI_DROPPED_AGGREGATIONS,
    ABI_DROPPED_VARIABLES,
    ABI_DROPPED_AT_LOCK,
    ABI_DROPPED_SPECULATIONS,
    ABI_DROPPED_STACKS,
    ABI_DROPPED_FIRINGS,
    ABI_DOUBLE_ERRORS,
    ABI_CUT_STRINGS,
    ABI_CHILDREN,
    ABI_UNANSWERED_REQUESTS,
    ABI_SECCOMP_FILTERS,
    ABI_UNSEEN_RETURNS,
    ABI_COUNTERS
};

/* Why a part of the region could not grow. */
enum abi_refusal {
    ABI_REFUSED_FULL = 1,
    ABI_REFUSED_ADDRESS_LIMIT = 2,
    ABI_REFUSED_DATA_LIMIT = 4,
    ABI_REFUSED_LOCK_LIMIT = 8,
    ABI_REFUSED_FILTER = 16,
    ABI_REFUSED_NO_ROOM = 32,
};

/* A speculation was about to begin or end. */
struct abi_speculation_change {
    uint64_t time;
    uint32_t index, earlier;
};

struct abi_thread_name {
    uint32_t pid, tid; /* the second is written last */
    char text[16];
};

struct abi_shared {
    /* Read by every firing, and rarely written. */
    uint32_t owner;
    uint32_t clock; /* the offset of the one in use, within `clocks` */
    uint64_t epoch; /* a serial number, above the offset of the aggregation shard in use */
    struct abi_clock clocks[2];
    uint64_t wall_offset;

    _Alignas(64) uint32_t doorbell; /* a futex: 0 while dowse sleeps with nothing to do */
    uint32_t drained;               /* a futex: changes whenever dowse has consumed records */
    uint32_t wants_snapshot;
    uint32_t abandoned;   /* dowse will consume no more records */
    uint64_t exit_status; /* 0, or bit 32 and the status of the first exit() */
    _Alignas(64) struct abi_presence presence;
    _Alignas(64) uint64_t counters[ABI_COUNTERS];
    _Alignas(64) uint64_t thread_serial;
    uint32_t stack_node_count;
    uint32_t refusals;
    _Alignas(64) uint64_t variables_used;
    uint64_t free_variables[ABI_VARIABLE_CLASSES];
    uint32_t speculations[ABI_SPECULATION_LIMIT]; /* odd while in use */
    struct abi_request requests[ABI_REQUEST_SLOTS];
    struct abi_exec execs[ABI_EXEC_SLOTS];
    uint32_t exited[ABI_EXIT_SLOTS]; /* by its low bits, each token whose process has fired proc:::exit */
    uint64_t speculation_change_count;
    struct abi_speculation_change speculation_changes[ABI_SPECULATION_HISTORY]; /* a ring */
    struct abi_thread_name thread_names[ABI_THREAD_NAMES];                      /* by the low bits of the tid */
};

_Static_assert(sizeof(struct abi_shared) <= ABI_GLOBALS_AT, "the globals follow");

enum { ABI_ANY_ENTRY = 1 }; /* as `bound_destination`: whichever function an IFUNC chooses */

enum abi_site_flag {
    ABI_SITE_NO_FRAME = 1,            /* the return address is on top of the stack */
    ABI_SITE_LANDS = 4,               /* `destination` is known to be armed for pending returns */
    ABI_SITE_COMPUTED = 8,            /* the trampoline supplies the destination */
    ABI_SITE_FIRED_EARLY = 16,        /* set by the agent: a return fired at the jump, with no value */
    ABI_SITE_SHARED = 32,             /* it must not fire for the calls of a method that was folded into its own */
    ABI_SITE_RED_ZONE = ABI_RED_ZONE, /* that lies between its frame and the program's stack pointer */
    ABI_SITE_UNMASKED = 1 << 13,      /* in code whose signal handlers always get a stack of their own */
    ABI_SITE_REMEMBERS = 1 << 12,     /* its return needs an abi_open_call */
    ABI_SITE_GO = 2,
};

/* One probe, or one hook, at one address of one process and its forks. */
struct abi_site {
    uint64_t pc;
    uint64_t bias; /* of its module */
    uint32_t probe;
    int32_t offset;   /* from its function's entry */
    uint32_t routine; /* in the region: the clauses, where the agent calls them; else 0 */
    uint32_t flags;
    /* A tail jump's; a computed one has the destination seen when it was armed, which may be a lazy binding stub
     * that leads to `bound_destination`. An entry hook's `destination` is the function's first byte. */
    uint64_t destination, bound_destination;
    uint32_t ranges, range_count; /* in the tables: struct abi_range, the function's own code, its entry first */
    /* A system call's: its number, or -1 if only the running thread knows. */
    int32_t syscall;
    uint32_t unused;
};

struct abi_probe {
    uint32_t fields[4]; /* offsets into the tables */
};

/* Stacks form a tree that grows outwards from the innermost frame. A stack's id is its outermost node's index. */
struct abi_stack_node {
    uint64_t pc;     /* with ABI_STACK_EXACT unless it is a return address */
    uint32_t parent; /* the next frame inwards, or ABI_STACK_ROOT and an address space */
    uint32_t branch; /* a node that is eight links instead, to those whose hashes begin as this one's does */
    uint32_t first_child;
    struct abi_unwind_rule rule;
};

#define ABI_STACK_EXACT (UINT64_C(1) << 63)
#define ABI_STACK_ROOT UINT32_C(0x80000000)
#define ABI_STACK_CUT_SHORT (UINT64_C(1) << 32) /* in an id */

struct abi_variable_bucket {
    uint32_t lock;   /* the low bits of the holder's `thread_key`, or 0 */
    uint32_t first;  /* in units of 16 bytes; 0 for none */
    uint32_t chains; /* once it is crowded: a node that holds the heads of more chains */
    uint32_t unused;
};
