/* abi/region.h: the one range of addresses that dowse takes in a traced process.
 *
 *     code      the agent, then constants and compiled clauses; read-only to the program
 *     config    what dowse tells this process; a forked child inherits it
 *     zeroes    a thread with no thread pointer is given this
 *     process   the table of threads; a forked child finds it wiped, which is how it learns of the fork
 *     pending   returns that wait for the end of a tail call
 *     shared    one file that dowse and all its targets map: see abi/shared.h
 *
 * The distances are fixed, so the same code runs in every process and reaches all of it without a pointer.
 * Address space counts against the program's limits, so only the start of each part is mapped. The region lies where
 * the kernel puts nothing else, and a part grows in place by mremap(), which fails rather than replace a mapping. */
#pragma once

#include "abi/sample.h"
#include "abi/shared.h"

enum {
    ABI_PAGE = 4096,
    ABI_MEGABYTE = 1 << 20,
    ABI_CLAUSES_AT = 128 * 1024,
    ABI_CONFIG_AT = 16 * ABI_MEGABYTE,
    ABI_ZEROES_AT = ABI_CONFIG_AT + 652 * 1024,
    ABI_PROCESS_AT = ABI_ZEROES_AT + ABI_PAGE,
    ABI_PENDING_AT = ABI_PROCESS_AT + 672 * 1024,
    ABI_SHARED_AT = ABI_CONFIG_AT + 6 * ABI_MEGABYTE,
};

/* Starts each executable mapping of dowse's, so that a later dowse can find what a killed one left. */
struct abi_mapping_header {
    uint64_t magic;
    uint64_t size;
    uint64_t undo_offset, undo_size; /* trampolines only: how to restore the module's code */
};

#define ABI_REGION_MAGIC UINT64_C(0x32526573776f64cc)
#define ABI_TRAMPOLINE_MAGIC UINT64_C(0x31546573776f64cc)
/* Trampolines that call a library in the program. A handler may block, and return at any time: they stay mapped. */
#define ABI_LASTING_MAGIC UINT64_C(0x314c6573776f64cc)

/* Handlers for trampolines to call, then functions for compiled clauses and for dowse. Each is `agent_NAME`. */
#define ABI_ENTRY_POINTS(X)                                                                                            \
    X(LOADER_GATE, loader_gate)                                                                                        \
    X(THREAD_END_GATE, thread_end_gate)                                                                                \
    X(NEW_STACK_GATE, new_stack_gate)                                                                                  \
    X(FIND_FRAME_GATE, find_frame_gate)                                                                                \
    X(FIND_OBJECT_GATE, find_object_gate)                                                                              \
    X(CANCELLABLE_ENTRY_GATE, cancellable_entry_gate)                                                                  \
    X(SYSCALL_ENTRY_GATE, syscall_entry_gate)                                                                          \
    X(SYSCALL_RETURN_GATE, syscall_return_gate)                                                                        \
    X(TAIL_JUMP_GATE, tail_jump_gate)                                                                                  \
    X(TAIL_PASS_GATE, tail_pass_gate)                                                                                  \
    X(TAIL_ENTRY_GATE, tail_entry_gate)                                                                                \
    X(TAIL_RETURN_GATE, tail_return_gate)                                                                              \
    X(FOLDED_JUMP_GATE, folded_jump_gate)                                                                              \
    X(SHARED_CODE_GATE, shared_code_gate)                                                                              \
    X(MMAP_GATE, mmap_gate)                                                                                            \
    X(MAPPED_GATE, mapped_gate)                                                                                        \
    X(EVENT_ENTRY_GATE, event_entry_gate)                                                                              \
    X(EVENT_RETURN_GATE, event_return_gate)                                                                            \
    X(PROGRAM_START_GATE, program_start_gate)                                                                          \
    X(LOCK_ENTRY_GATE, lock_entry_gate)                                                                                \
    X(LOCK_WAIT_GATE, lock_wait_gate)                                                                                  \
    X(LOCK_RETURN_GATE, lock_return_gate)                                                                              \
    X(MESSAGE_GATE, message_gate)                                                                                      \
    X(SUPER_MESSAGE_GATE, super_message_gate)                                                                          \
    X(ADD_METHOD_GATE, add_method_gate)                                                                                \
    X(SET_METHOD_GATE, set_method_gate)                                                                                \
    X(FIRE_LOCALLY, fire_locally)                                                                                      \
    X(FIRE_SAMPLE, fire_sample)                                                                                        \
    X(CALL, call)                                                                                                      \
    X(FIND_CONTEXT, call_find_context)                                                                                 \
    X(GO_QUIET, call_go_quiet)                                                                                         \
    X(SEND_SIGNALS, call_send_signals)                                                                                 \
    X(FAULT, fault)                                                                                                    \
    X(EXIT, exit)                                                                                                      \
    X(BUILTIN, builtin)                                                                                                \
    X(USER_REGISTER, user_register)                                                                                    \
    X(USER_STACK, user_stack)                                                                                          \
    X(RESERVE_RECORD, reserve_record)                                                                                  \
    X(RESCUE_RECORD, rescue_record)                                                                                    \
    X(PACK_STRING, pack_string)                                                                                        \
    X(PACK_BYTES, pack_bytes)                                                                                          \
    X(COPY_BYTES, copy_bytes)                                                                                          \
    X(ZERO_BYTES, zero_bytes)                                                                                          \
    X(COPY_STRING, copy_string)                                                                                        \
    X(READ_BYTES, read_bytes)                                                                                          \
    X(READ_PADDED, read_padded)                                                                                        \
    X(READ_STRING, read_string)                                                                                        \
    X(WRITE_BYTES, write_bytes)                                                                                        \
    X(NOTE_CHANGE, note_change)                                                                                        \
    X(FIND_AGGREGATE, find_aggregate)                                                                                  \
    X(FIND_BUCKET, find_bucket)                                                                                        \
    X(VARIABLE_LOAD, variable_load)                                                                                    \
    X(VARIABLE_STORE, variable_store)                                                                                  \
    X(VARIABLE_ADD, variable_add)

enum abi_entry_point {
#define X(constant, name) ABI_AGENT_##constant,
    ABI_ENTRY_POINTS(X)
#undef X
        ABI_AGENT_SUBROUTINES, /* then one for each abi_subroutine */
    ABI_ENTRY_POINT_COUNT = ABI_AGENT_SUBROUTINES + ABI_SUBROUTINE_COUNT
};

/* The start of the agent. */
struct abi_agent_header {
    struct abi_mapping_header mapping;
    uint32_t entry_points[ABI_ENTRY_POINT_COUNT];
};

/* What depends on the script. Offsets are into a context unless they say otherwise. */
struct abi_program {
    uint32_t context_size, context_limit;
    uint32_t shards[2];
    uint32_t variables, variables_size;
    uint32_t frame, frame_size, firing_storage_size;
    uint32_t spills, key, discard;
    uint32_t constants, constants_size; /* in the region */
    uint32_t error_routine;             /* in the region; 0 if there is no ERROR clause */
    uint32_t globals_size, string_size;
    uint32_t speculation_count;
    uint64_t buffer_size, aggregation_size, scratch_size;
    bool waits_for_buffer, follows_children;
    bool samples_speculate, is_recording;
    bool has_stopwatches; /* a thread's variables begin with the time that it has waited for dowse */
};

struct abi_module {
    uint64_t start, end; /* equal once it is unloaded */
    /* Offsets into the shared tables, and counts. */
    uint32_t rows, row_count;         /* struct abi_unwind_row */
    uint32_t origins, origin_count;   /* struct abi_origin, if this is a mapping of trampolines */
    uint32_t landings, landing_count; /* struct abi_landing */
    /* 0, or from `start` to an index of abi/eh_frame.h: of trampolines, or of the relays in a module. */
    int32_t frame_index;
    bool has_frame_pointers;
};

/* From `offset` up to the next, a trampoline stands for the instruction at `pc`. */
struct abi_origin {
    uint32_t offset, stack_depth;
    uint64_t pc;
};

/* Code, from the module's start, whose every way out is armed to fire pending returns. Sorted. */
struct abi_landing {
    uint32_t start, end;
};

enum {
    ABI_MODULE_LIMIT = 8192,
    ABI_READ_ONLY_LIMIT = 16,
    ABI_SEMAPHORE_LIMIT = 32768,
    ABI_NAME_SIZE = 256,
    ABI_NO_TID_WORD = 1, /* as `tid_word`: ask the kernel each time */
};

/* What names one process. dowse rewrites it in a child that it follows. */
struct abi_identity {
    uint32_t token;      /* which of dowse's targets this is */
    uint32_t pid;        /* as dowse sees it */
    uint32_t memory_pid; /* in dowse itself: whose memory a clause reads */
    uint32_t address_space;
    uint32_t serial;        /* grows whenever its modules or its address space change; no two processes have the same */
    uint32_t earlier_nodes; /* of stacks: the last that another process may have made in this address space */
};

/* The parts that the agent grows. dowse grows the others: the code, the globals and the tables. */
enum abi_part { ABI_PART_PENDING, ABI_PART_STACKS, ABI_PART_VARIABLES, ABI_PART_CONTEXTS, ABI_PART_POOL, ABI_PARTS };

struct abi_extent {
    uint64_t start, end, limit; /* this process has mapped it up to `end` at least */
    uint64_t reserve;           /* the `end` to have before growing becomes impossible */
    uint64_t pause;             /* after a refusal, how many more wishes to turn down without asking the kernel */
};

/* What a process did without waiting for dowse, which was away. */
struct abi_missed {
    uint32_t libraries; /* changes to them since dowse last caught up; the addresses of semaphores may be stale */
    bool birth, methods;
};

/* Pointers here are the process's own. */
struct abi_config {
    struct abi_identity identity;
    int32_t tid_word;                       /* where a thread's id is, from its thread pointer */
    uint32_t goroutine_id;                  /* where a goroutine's id is, from its `g` */
    uint64_t clock_gettime;                 /* in the vDSO, or 0 */
    struct abi_range main_stack, main_room; /* as in a context */
    uint64_t clock_offset;     /* from this process's monotonic clock to dowse's, which a time namespace sets apart */
    uint64_t earlier_wall_gap; /* 0, or how far the wall clock was ahead before a setns() that is under way */
    uint64_t least_time;       /* for a coarse clock, which lags */
    bool writes_code;          /* the program has changed the protection of some that dowse knows */
    bool forbids_cycles;       /* a thread would be killed for reading the cycle counter */
    /* In dowse itself, which cannot wait for its own answer. NULL in a target. */
    void (*answer)(void *self, struct abi_request *request);
    void *answer_self;
    struct abi_sample *sample; /* in dowse itself, while it fires on a thread's behalf */
    uint64_t allowed_syscalls[ABI_SYSCALL_LIMIT / 64];

    struct abi_site *sites; /* like the probes and their names, they lie among the tables */
    const struct abi_probe *probes;
    const char *tables;
    uint64_t names_mask; /* keeps an offset within the tables, with a string's length to spare */
    uint32_t *stack_buckets;
    struct abi_stack_node *stack_nodes;
    struct abi_variable_bucket *variable_buckets;
    char *variable_nodes;
    struct abi_heap *heap;
    struct abi_layout layout;
    struct abi_extent extents[ABI_PARTS];
    struct abi_program program;

    uint32_t events;       /* in the tables: an abi_firing for each abi_event; 0 if none is enabled */
    uint64_t cloning_site; /* where the last clone whose number was not a constant returns */
    uint64_t first_stack;
    struct abi_missed missed;
    _Alignas(8) char execname[ABI_NAME_SIZE];
    _Alignas(8) char arguments[ABI_NAME_SIZE];
    struct abi_range read_only[ABI_READ_ONLY_LIMIT]; /* never unmapped, so read without a system call */
    uint32_t module_count, semaphore_count;
    struct abi_module modules[ABI_MODULE_LIMIT];
    uint64_t semaphores[ABI_SEMAPHORE_LIMIT]; /* each was raised by one; whoever lowers it clears the entry */
};

enum { ABI_PENDING_BITS = 15, ABI_PENDING_SITES = 26 };

/* Pending returns are found by the stack pointer, not by thread, since a coroutine may move between threads. */
struct abi_pending {
    uint64_t stack_pointers[1 << ABI_PENDING_BITS]; /* in pairs; 0 if free */
    uint16_t numbers[1 << ABI_PENDING_BITS];        /* a slot is given one of `returns`, from 1, at its first use */
    uint32_t count;
    _Alignas(64) struct abi_pending_returns {
        uint64_t return_address;
        uint64_t destination; /* of the jump under way; 0 once it has landed */
        uint16_t is_folded;   /* the code that runs in this frame does so on behalf of a method folded into it */
        uint16_t slot;
        uint32_t count;
        uint32_t sites[ABI_PENDING_SITES];
    } returns[(1 << ABI_PENDING_BITS) + 1];
};

enum abi_process_state { ABI_PROCESS_FORKED, ABI_PROCESS_TRACED, ABI_PROCESS_SILENT };

enum { ABI_THREAD_SLOTS = 1 << 16, ABI_THREAD_PROBES = 16 };

struct abi_process {
    uint32_t state;
    uint32_t inner_pid;
    uint64_t spare_contexts; /* a stack of those that ended threads left, as in abi/heap.h */
    _Alignas(64) struct abi_side_stack side_stacks[ABI_SIDE_STACKS];
    /* By the low bits of the tid, or in one of the next few slots. */
    struct abi_context *threads[ABI_THREAD_SLOTS + ABI_THREAD_PROBES];
};

_Static_assert(sizeof(struct abi_config) <= ABI_ZEROES_AT - ABI_PAGE - ABI_CONFIG_AT, "config fits");
_Static_assert(sizeof(struct abi_process) <= ABI_PENDING_AT - ABI_PROCESS_AT, "process fits");
_Static_assert(sizeof(struct abi_pending) <= ABI_SHARED_AT - ABI_PAGE - ABI_PENDING_AT, "pending fits");
