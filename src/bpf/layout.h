/* bpf/layout.h: the memory that a script's eBPF programs share with dowse, and the events that they send it.
 *
 * All state but associative arrays lies in the one value of an array map, which dowse maps too. Code refers to it by
 * offsets, and masks each before use; so the verifier has no pointer and no loop counter to follow. */
#pragma once

#include "abi/events.h"
#include "abi/location.h"
#include "base/error.h"
#include "ir/ir.h"
#include "ir/trace.h"

enum { EBPF_CUT_STRINGS = TRACE_DROPS_IN_PROBES, EBPF_LOST_STACKS, EBPF_SKIPPED_FIRINGS, EBPF_COUNTERS };

/* At offset 0. Routines know each word as `shared.NAME`. */
#define EBPF_SHARED_WORDS(X)                                                                                           \
    X(shard, 1)      /* the half of the aggregations' memory that firings update */                                    \
    X(is_stopped, 1) /* only dowse's own probes fire */                                                                \
    X(exit_status, 1)                                                                                                  \
    X(clock_lag, 1) /* from the kernel's clock to that of dowse's time namespace */                                    \
    X(wall_offset, 1)                                                                                                  \
    X(pid_namespace, 1) /* dowse's, as a kernel address; and its depth */                                              \
    X(pid_level, 1)                                                                                                    \
    X(unshared, 1) /* what follows changes often, so it has cache lines of its own */                                  \
    X(pool_used, 2)                                                                                                    \
    X(last_stack, 1)                                                                                                   \
    X(last_space, 1)                                                                                                   \
    X(counters, EBPF_COUNTERS)

enum {
    EBPF_CLAUSE_LOCALS = 64,
    EBPF_LOCALS = 640,
    EBPF_PARAMETERS = 6,
    EBPF_ERROR_ARGUMENTS = 6,
    EBPF_DETAIL_WORDS = 16,
};

/* `is_busy` is 1 until the firing has read the shard, and then this plus the shard. */
enum { EBPF_BUSY_IN_SHARD = 2 };

/* The start of a context, which one firing has to itself. Routines know each word as `this.NAME`. */
#define EBPF_CONTEXT_WORDS(X)                                                                                          \
    X(is_busy, 1)                                                                                                      \
    X(shard, 1)                                                                                                        \
    X(probe, 1)                                                                                                        \
    X(now, 1) /* 0 until the clause reads the clock */                                                                 \
    X(fault, 1)                                                                                                        \
    X(fault_value, 1)                                                                                                  \
    X(fault_place, 1) /* the statement's number above the line */                                                      \
    X(fault_clause, 1)                                                                                                 \
    X(in_error, 1)                                                                                                     \
    X(exit_status, 1)                                                                                                  \
    X(error_number, 1)                                                                                                 \
    X(scratch_used, 1)                                                                                                 \
    X(cursor, 1)     /* where the next packed value goes */                                                            \
    X(record_end, 1) /* of the record so far */                                                                        \
    X(word, 1)       /* a scalar on its way to or from a helper */                                                     \
    X(task, 1)       /* the thread that the probe is about, where that is not the running one */                       \
    X(task_frames, 1)                                                                                                  \
    X(unreadable, 1) /* a bit for each argument */                                                                     \
    X(mount, 1)      /* of the latest path */                                                                          \
    X(state, 1)      /* of the thread, in a sched probe */                                                             \
    X(execname, 3)                                                                                                     \
    X(parameters, EBPF_PARAMETERS)                                                                                     \
    X(arguments, ABI_ARGUMENT_LIMIT)                                                                                   \
    X(other_arguments, EBPF_ERROR_ARGUMENTS)                                                                           \
    X(locals, EBPF_LOCALS)

#define X(name, words) uint64_t name[words];
struct ebpf_shared {
    EBPF_SHARED_WORDS(X)
};

struct ebpf_context {
    EBPF_CONTEXT_WORDS(X)
};
#undef X

/* The table of probes has one for each id: where its names are, then a bit for each description of the script. */
struct ebpf_probe {
    uint32_t names[PROBE_FIELDS];
    uint64_t descriptions[];
};

/* A uprobe's cookie is the offset of one of these. */
struct ebpf_site {
    uint32_t probe;
    uint32_t pid;       /* 0 for every process */
    uint64_t address;   /* in the file's own terms */
    int64_t offset;     /* from its function's entry */
    uint64_t arguments; /* the offset of their abi_locations */
    uint64_t argument_count;
    /* At a jump, which counts only if it is taken: see runtime/uprobes.routines. One load tests both for 0. */
    uint32_t jump, detour;
    struct abi_location destination, caller;
    uint64_t ranges, range_count; /* the offset of its function's starts and ends */
};

enum ebpf_jump { EBPF_NO_JUMP, EBPF_JUMP_ALWAYS, EBPF_JUMP_INDIRECT, EBPF_JUMP_CONDITIONAL /* plus its code */ };

/* A detour is a jump that leads to a probe's site without being a call of its function. */
enum ebpf_detour { EBPF_NO_DETOUR, EBPF_DETOUR_START, EBPF_DETOUR_END };

/* An aggregation's key and state in a shard's pool. Only the context that added it updates it. */
struct ebpf_entry {
    uint32_t next, bucket;
    uint16_t aggregation, key_words;
    uint32_t context;
    uint64_t words[];
};

enum ebpf_event_kind {
    /* In the ring of records. */
    EBPF_EVENT_RECORD,
    EBPF_EVENT_FAULT,    /* the fault, its value and its place */
    EBPF_EVENT_SIGNAL,   /* a signal for `$target` */
    EBPF_EVENT_QUESTION, /* ask_recorder()'s value, then its text */
    EBPF_EVENT_PROGRAM,  /* these two: a struct ebpf_mapping with no place, of a file that is being loaded */
    EBPF_EVENT_LIBRARY,
    EBPF_EVENT_WAKE,
    /* In the ring of stacks. */
    EBPF_EVENT_KERNEL_STACK, /* its id, then the frames */
    EBPF_EVENT_USER_STACK,   /* struct ebpf_stack_copy */
    EBPF_EVENT_MAPPING,      /* struct ebpf_mapping */
};

struct ebpf_event {
    uint32_t kind, probe;
    uint64_t time;
    uint32_t clause, cpu, tid, pid;
    char thread_name[16];
    uint64_t words[];
};

struct ebpf_stack_copy {
    uint64_t serial, space;
    uint32_t frame_limit, is_in_kernel; /* then the innermost frame is a mark that says so */
    uint64_t pc, sp, rbp, rbx;          /* a thread that has no program has no pc, and the kernel's space */
    uint8_t bytes[];                    /* from sp up */
};

/* Code in an address space. Without an inode it is the vDSO. */
struct ebpf_mapping {
    uint64_t space, start, end, offset, inode, device;
    char path[];
};

enum {
    EBPF_SYSCALL_OTHER = ABI_SYSCALL_OTHER,
    EBPF_BUCKETS = 1 << 15, /* of each shard */
    EBPF_CACHE_SLOTS = 1 << 11,
    EBPF_OWNER_SLOTS = 1 << 16, /* a byte for each hash of a thread: whether it has had a `self->` variable */
    EBPF_KERNEL_FRAMES = 127,
    EBPF_PATH_SIZE = 4096,
    EBPF_STRSIZE_LIMIT = 16 << 10, /* a search takes the square of this many steps, with interrupts perhaps off */
};

/* Each has EBPF_CACHE_SLOTS words, and forgets one thing when another needs its word. */
enum ebpf_cache {
    EBPF_CACHE_SPACES, /* these three: what dowse has been sent */
    EBPF_CACHE_KERNEL_STACKS,
    EBPF_CACHE_FILES,
    EBPF_CACHE_ENDED, /* processes */
    EBPF_CACHE_DETOURS,
    EBPF_CACHE_CLOCK_THREADS, /* these three: vtimestamp */
    EBPF_CACHE_CLOCK_TOTALS,
    EBPF_CACHE_CLOCK_BASES,
    EBPF_CACHES
};

#define EBPF_KERNEL_STACK_BIT (UINT64_C(1) << 62)

struct ebpf_wishes {
    const struct ir_program *program;
    uint32_t cpu_count, contexts_per_cpu;
    uint64_t scratch_size, pool_size, speculation_count;
    uint32_t probe_limit;
    uint64_t table_size; /* for probes' names and sites */
};

struct ebpf_layout {
    struct ebpf_wishes wishes;
    bool walks_user_stacks, walks_kernel_stacks, names_addresses, reads_cpu_time;
    bool has_thread_variables; /* without keys, so that a thread's end can free them */
    uint32_t description_count;
    uint64_t size, mask, slack; /* no access reaches further than `slack` from a masked offset */
    /* Offsets in the memory. The last context is for dowse's own probes. */
    uint64_t globals, constants, speculations, syscalls, caches, owners, probes, table, contexts, buckets, pools;
    uint64_t probe_size, context_size, context_count, pool_size;
    const uint64_t *bounds; /* for each aggregation that has them */
    /* Offsets in a context. */
    uint64_t registers, frame, key, record, totals, details, path, event, next_frames, leaf, scratch;
    uint64_t register_count, shard_size, scratch_size, stack_copy_size;
    /* For each aggregation: where in a context's shard its state is, after a word that tells of an update; or 0. */
    const uint64_t *total_offsets;
};

/* Fails where the script passes a limit of the kernel engine. */
bool ebpf_layout_plan(struct ebpf_layout *layout, const struct ebpf_wishes *wishes, struct arena *arena,
                      struct error *err);
/* Writes the constants and the bounds. */
void ebpf_layout_fill(const struct ebpf_layout *layout, char *memory);
/* The most room that a packed value takes. */
uint64_t ebpf_packed_size(const struct ir_program *program, const struct ir_value_type *type);
uint64_t ebpf_variable_key_size(const struct ir_program *program, const struct ir_variable *variable);
/* Gives each of the clause's registers a slot that it shares with those that are never live with it. Returns how many
 * slots there are; `slots` has an element for each register. */
uint32_t ebpf_assign_registers(const struct ir_clause *clause, uint32_t *slots);
