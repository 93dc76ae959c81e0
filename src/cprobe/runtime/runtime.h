/* cprobe/runtime/runtime.h: the library that is loaded into the program, and keeps each thread's probes.
 * Only errors.c is compiled with vector registers. The rest calls `floats_keep` before anything in libc that may use
 * them, and never calls malloc, since it may run inside it. Trampolines pass no state, so the state is global. */
#pragma once

#include "cprobe/runtime/offsets.h"
#include "cprobe/shared.h"

#include <linux/futex.h>

#pragma GCC visibility push(hidden)

#define ALWAYS_INLINE __attribute__((always_inline)) static inline

enum { NO_SLOT = INT32_MAX, SIZE_CLASSES = 40, FLOAT_AREA_SIZE = 4096, STACK_POINTER = 7 };
enum { ADDRESS_SHARE = 32 }; /* of a limit on address space, the log or a reserve takes one part in this many */
enum { BUSY_FOR_GOOD = 1 };  /* with work that cannot be given up half-way */
enum { SMALLEST_BLOCK = 128, DATA_ALIGNMENT = 64 };

/* What gates.S saves, then what the trampoline pushed. Registers are in DWARF's order, with the flags in the
 * stack pointer's place. x86-64 */
struct frame {
    uint64_t registers[16];
    uint64_t spare, return_address, site, destination; /* or, behind a guard, rcx */
    char red_zone[128];
};

struct ap_ProbeInstance {
    struct ap_ProbeInstance *next, *previous; /* on the same function in its thread, oldest first */
    struct ap_ProbeType *type;
    struct thread *thread;
    uint64_t serial;
    uint32_t slot; /* `slot_count` for `probe all` */
    uint32_t is_enabled, activations, is_deleted;
    void *outer, *data;
    /* NULL unless it is quick: on one function, nofloat, with only an on_entry, and with no data or `$` name. */
    ap_ProbeActionT quick_action;
    ap_FunctionIdT function;
    uint32_t number;                  /* its type's */
    uint32_t data_at, size_class;     /* of an activation */
    bool keeps_arguments;             /* its on_exit uses more than the result */
    struct ap_ProbeInstance *sibling; /* the next that the same activation declared, or the next dead one */
    struct ap_ProbeInstance *twin;    /* the same object on another function of that name */
};

struct activation {
    struct activation *older;
    struct ap_ProbeInstance *instance, *declared;
    uint64_t stack_pointer;
    const struct control_site *site; /* its entry; NULL unless it is a call */
    ap_FunctionIdT function;
    char *data;
    bool is_jumping, has_entered;
    uint32_t caller;      /* 0 on the thread's own stack; elsewhere it helps to tell calls apart */
    uint64_t arguments[]; /* as they were at the entry, for on_exit */
};

/* A `$name` that the running action has used. */
struct borrowed {
    uint64_t value, original;
    void *home; /* NULL if it cannot be changed */
    uint32_t variable, size;
    bool is_register, is_signed;
};

struct instance_list {
    struct ap_ProbeInstance *first, *last;
};

struct thread {
    struct activation *calls; /* newest first */
    uint32_t *guards;         /* a slot's word counts its enabled probes: a quick one as 1, and any other as 2 */
    struct instance_list *instances;
    uint64_t busy_at; /* 0, or a place on the stack above all of the firing under way, or BUSY_FOR_GOOD */
    uint32_t keeps_floats, borrowed_count;
    uint32_t *running, spare_running, is_exiting;
    int *errno_at, saved_errno, cancel_state;
    struct frame *frame; /* NULL unless the registers are those of the action's own function */
    const struct control_site *site;
    struct activation *closing;
    uint64_t serial;
    struct stack_span stack;               /* its own; empty once a coroutine's has turned out to lie within it */
    struct ap_ProbeInstance *dead, *quick; /* the last quick one to run */
    struct activation *own;                /* of its thread probes */
    struct thread *next;
    uint32_t tid, destructor_rounds;
    uint8_t moved_state; /* the parts of `floats` that plain moves filled; 0 if XSAVE did */
    void *free_blocks[SIZE_CLASSES], *mappings;
    char *room, *room_end;
    struct borrowed borrowed[VARIABLE_LIMIT];
    _Alignas(64) char floats[FLOAT_AREA_SIZE];
};

struct runtime {
    struct control *control; /* NULL while formatting */
    const struct symbol_table *symbols;
    bool is_running, may_instrument, has_failed, forbids_side_stacks, is_filtered;
    bool has_xsave, has_xsavec;
    uint32_t movable_state;         /* the parts of the vector state that plain moves may keep */
    uint32_t masks_at, high_zmm_at; /* where XSAVE puts those two parts */
    bool open_types_need_exits;
    uint32_t slot_count, library_count, callback_count;
    const struct ap_Library *libraries[LIBRARY_LIMIT];
    uint32_t *slots;        /* by a function's place in the table of symbols: its slot, plus one */
    uint32_t first_modules; /* those that `slots` covers */
    struct thread *program; /* program and format probes belong to no thread, and this stands in for one */
    uint32_t pid;
    uint64_t first_stack_size; /* the most that the main thread's can have */
    struct thread *threads;
    uint32_t threads_lock;
    pthread_key_t key;
    struct log_header *logs[LOG_FILE_LIMIT];
    uint64_t log_mapped; /* bytes, through the files in turn */
    uint32_t chunk_room;
    uint64_t clock_offset;
    bool counts_cycles;
    bool forbids_cycles; /* a thread would be killed for reading the cycle counter */
    void (*callbacks[LIBRARY_LIMIT])(void);
};

extern struct runtime runtime;
extern __thread struct local local __attribute__((tls_model("initial-exec")));

/* The program's stack pointer at the site. */
static inline uint64_t frame_stack(const struct frame *frame) {
    uint64_t above = (uintptr_t)(frame + 1);
    return above == (uintptr_t)local.side_stack + SIDE_STACK_SIZE ? local.left_at : above;
}

#define EACH_TYPE(type)                                                                                                \
    for (uint32_t library_ = 0; library_ < runtime.library_count; library_++)                                          \
        for (struct ap_ProbeType **at_ = runtime.libraries[library_]->types, *type;                                    \
             at_ < runtime.libraries[library_]->types_end && (type = *at_); at_++)

static inline bool dowse_is_gone(void) {
    uint32_t word = *(const volatile uint32_t *)&runtime.control->owner;
    return (word & FUTEX_TID_MASK) == 0;
}

/* gates.S */
void gate_entry(void);
void gate_return(void);
void gate_other(void);
void gate_find_frame(void);
void gate_find_object(void);

/* errors.c: gives dowse the reason why the probes cannot start, and returns false. */
__attribute__((format(printf, 1, 2))) bool fail(const char *format, ...);
/* To follow the text of an errno value: the limit that may be behind it, or "". */
const char *limit_behind(int cause);

/* libraries.c */
bool library_adopt(const struct ap_Library *library, int argc, char **argv);
/* Loads the probes' libraries, and describes their probes and logs to dowse. */
bool libraries_load(void);
/* Returns its offset in the control file's text. */
uint32_t publish_text(const char *text);

/* instrument.c: the functions that declared probes name, before and after dowse has patched them. */
bool objects_instrument(void);
bool objects_check(void);

/* system.c */
enum memory_kind { MEMORY_PLAIN, MEMORY_WIPED_IN_CHILD, MEMORY_KINDS };

/* The program is about to install a seccomp filter, which is 0 for the strict mode. */
void system_expect_filter(uint64_t filter);
/* Under a filter it is 0 in a child of fork, and the parent's in a child of vfork. */
uint32_t system_pid(void);
uint32_t system_tid(void);
bool system_has_file(const char *path);
/* Empty unless the address is on the thread's alternate signal stack. */
struct stack_span system_signal_stack(uint64_t address);
/* Waits a moment for dowse to change the word. False if it is away, and has been waited for long enough. */
bool system_await_dowse(uint32_t *word, uint32_t value);
void system_wake(const uint32_t *word);
void system_sleep(long nanoseconds);
void system_fence_all(void);
void system_lock(uint32_t *lock);
void system_unlock(uint32_t *lock);
/* The program's RLIMIT_AS; UINT64_MAX if it has none, or that cannot be known. */
uint64_t system_address_limit(void);
bool system_has_room(size_t size);
/* Lengthens the mapping [start, end) where it is, outside the program's locked memory. */
bool system_extend(char *start, char *end, size_t more);
void system_populate(void *start, size_t size);
bool system_forbids_cycles(void);
/* 0 under a filter. */
uint64_t system_time(void);
/* Zeroed, or NULL. */
void *system_map(size_t size, enum memory_kind kind);
void system_unmap(void *block, size_t size, enum memory_kind kind);

static inline bool is_in_child(void) {
    return system_pid() != runtime.pid;
}

/* events.c */
/* Waits while dowse probes what has been loaded. */
void event_loader(const struct control_site *site);
/* Waits briefly while dowse looks for probes that were written over. */
void event_end(void);
void event_exec(const char *path);
/* At a call that may install a seccomp filter, limit the program's memory, or change its clocks. */
void event_system_call(const struct control_site *site, const struct frame *frame);

/* floats.c */
void floats_detect(void);
/* Saves the vector and x87 state until the firing ends, unless that is done, or there is no firing. */
void floats_keep(struct thread *thread);
void floats_restore(struct thread *thread);
void *floats_register(struct thread *thread, unsigned number);

/* values.c */
void values_capture(struct thread *thread, struct activation *call);
void values_return(const struct thread *thread, const struct borrowed *copy);
/* Fails, as `fail` does, unless the name has a value at the site. */
bool values_check(const struct control_site *site, const struct ap_Variable *variable, const char *where);

/* pool.c: a thread's own memory. */
void *pool_carve(struct thread *thread, unsigned size_class);
/* It is zeroed. */
void *pool_take(struct thread *thread, size_t size);
void pool_close(struct thread *thread);

static inline unsigned pool_class(size_t size) {
    return 64 - (unsigned)__builtin_clzll((size - 1) | (SMALLEST_BLOCK - 1));
}

static inline void *pool_take_dirty(struct thread *thread, unsigned size_class) {
    void **block = thread->free_blocks[size_class];
    if (__builtin_expect(!block, 0))
        return pool_carve(thread, size_class);
    thread->free_blocks[size_class] = *block;
    return block;
}

static inline void pool_give(struct thread *thread, void *block, unsigned size_class) {
    *(void **)block = thread->free_blocks[size_class];
    thread->free_blocks[size_class] = block;
}

/* instances.c */
struct ap_ProbeInstance *instance_create(struct thread *thread, struct ap_ProbeType *type, uint32_t slot, void *outer);
void instances_sweep(struct thread *thread);
/* A change to the lists may have been left half done. */
void instances_mend(struct thread *thread);
/* Makes the probes that an activation declares, and ends them. */
void instances_declare(struct thread *thread, struct activation *call);
void instances_end(struct thread *thread, struct activation *call);
/* Activates each program, thread or format probe, and ends them all. */
void instances_open_all(struct thread *thread, enum ap_ProbeKind kind);
void instances_close_all(struct thread *thread);

static inline void action_run(struct thread *thread, ap_ProbeActionT action, void *data,
                              struct ap_ProbeInstance *instance, ap_FunctionIdT function,
                              ap_ProbeActionReasonT reason) {
    if (!instance->type->is_nofloat && !thread->keeps_floats)
        floats_keep(thread);
    *thread->running = instance->type->number;
    action(data, instance, function, reason);
    *thread->running = 0;
    for (uint32_t i = 0; i < thread->borrowed_count; i++)
        if (__builtin_expect(thread->borrowed[i].value != thread->borrowed[i].original, 0))
            values_return(thread, &thread->borrowed[i]);
    thread->borrowed_count = 0;
}

/* abandon.c: the thread is busy, and is or will be at `address`. If that is outside its firing, as after a signal
 * handler's longjmp, gives that firing up and returns true. */
bool firing_abandon_if_left(struct thread *thread, uint64_t from, uint64_t address);

/* threads.c */
/* Sends a thread that has no state yet to the gate of every entry. */
void threads_claim_storage(void);
void threads_prepare(void);
/* Gives the calling thread its state, and starts its thread probes. NULL if no probe may fire in it. */
struct thread *thread_begin(void);
/* Has each thread's probes end after the destructors of the program's keys. */
bool threads_watch_ends(void);
void thread_disown(void);
/* No probe fires any more: ends what is active in every thread. */
void threads_finish(void);

/* clock.c */
/* Before a thread first reads the time: it may have given up the cycle counter while nobody watched. */
void clock_check_cycles(void);
void clock_before_filter(void);
void clock_before_namespace(void);

/* log_map.c: how much of the log is mapped. */
static inline uint64_t log_file_size(const struct log_header *header) {
    return LOG_HEADER_SIZE + (uint64_t)header->chunks_in_file * header->chunk_size;
}

/* Where this chunk ends, counting through the files and on into a ring's later rounds. */
static inline uint64_t log_end_of(const struct log_header *header, uint64_t sequence) {
    return (sequence / header->chunks_in_file + 1) * LOG_HEADER_SIZE + (sequence + 1) * header->chunk_size;
}

bool log_map_open(void);
/* Once the probes are known to log. */
void log_map_warm(void);
/* Whether the log is mapped up to this many bytes, or could be made so. */
bool log_map_reach(uint64_t size);
void log_map_give_back(void);
void log_map_before_filter(void);

/* log.c */
void log_release(void);

#pragma GCC visibility pop
