/* agent/agent.h: what the files of the agent share.
 *
 * The agent runs inside the traced program, on the stack of whichever thread hit a probe, perhaps in a signal handler
 * or in the middle of malloc. So it has no libc, no writable data, no relocations and no vector registers, it uses no
 * string instruction (the direction flag may be set), and it keeps its frames small. */
#pragma once

#include "abi/region.h"

#include <asm/unistd.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define LOAD(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define STORE(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define EXCHANGE_IF(pointer, expected, value) __sync_bool_compare_and_swap(pointer, expected, value)
/* Orders accesses for signal handlers, and for dowse after its membarrier(). */
#define COMPILER_FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define OUT_OF_LINE __attribute__((noinline))

enum { AGENT_MILLISECOND = 1000000, AGENT_EPERM = 1 };

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

/* The linker places these, by abi/region.h. */
extern char agent_region[];
extern struct abi_config agent_config;
extern struct abi_pending agent_pending;
extern struct abi_process agent_process;
extern struct abi_shared agent_shared;

static inline bool agent_may_call(long number) {
    return agent_config.allowed_syscalls[number / 64] >> (number % 64) & 1;
}

/* Returns minus errno on failure. A call that a seccomp filter might punish is not made. */
static inline long agent_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (!agent_may_call(number))
        return -AGENT_EPERM;
    register long fourth __asm__("r10") = d;
    register long fifth __asm__("r8") = e;
    register long sixth __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

static inline long agent_syscall3(long number, long a, long b, long c) {
    return agent_syscall(number, a, b, c, 0, 0, 0);
}

static inline void agent_count(enum abi_counter counter) {
    __atomic_fetch_add(&agent_shared.counters[counter], 1, __ATOMIC_RELAXED);
}

static inline bool agent_is_quiet(void) {
    return (LOAD(&agent_shared.owner) & ABI_OWNER_QUIET) && !agent_config.answer;
}

static inline struct abi_site *agent_site(const struct abi_frame *frame) {
    return &agent_config.sites[frame->site];
}

static inline struct abi_block *agent_block(uint32_t number) {
    return (struct abi_block *)((char *)agent_config.heap + (uint64_t)number * ABI_BLOCK_UNIT);
}

static inline uint64_t agent_set_fault(struct abi_call *call, enum abi_fault fault, uint64_t value) {
    call->fault = fault;
    call->fault_value = value;
    return 0;
}

static inline struct abi_context *agent_context_of(struct abi_call *call) {
    return (struct abi_context *)((char *)call - offsetof(struct abi_context, call));
}

/* A firing that waits holds no shard, so that a snapshot need not wait for it. */
static inline void agent_start_waiting(struct abi_context *context) {
    STORE(&context->waiting, 1);
}

static inline void agent_stop_waiting(struct abi_context *context) {
    STORE(&context->waiting, 0);
    COMPILER_FENCE();
    context->epoch = LOAD(&agent_shared.epoch);
}

/* thread.c. Compiled clauses pass their context first, whether a function needs it or not. */
/* The calling thread's first context, made if need be; NULL if this process or thread is not traced. */
struct abi_context *agent_thread(void);
/* An idle context for a firing whose frame this is, or NULL. */
struct abi_context *agent_find_context(struct abi_frame *frame);
void agent_end_thread(void);
void agent_go_quiet(void);

/* thread_name.c. `new_name` is the address of one that the calling thread is about to take, or 0. */
void agent_note_name(const struct abi_context *context, uint64_t new_name);
void agent_forget_name(uint32_t tid);

/* fire.c */
/* Returns a busy context, whose `arguments` the caller fills before `agent_finish`; or NULL. */
struct abi_context *agent_begin(struct abi_frame *frame);
/* Runs the site's clauses, and makes the context idle. */
void agent_finish(struct abi_context *context, uint32_t site);
/* Those that raise() and stop() asked for, once the context is idle. */
void agent_send_signals(struct abi_context *context);
/* The same, where the site stands for several probes. */
void agent_finish_as(struct abi_context *context, uint32_t site, struct abi_firing firing);

/* hooks.c: a thread's `clone_state`. */
enum { CLONE_UNDER_WAY = 1, CLONE_IS_PROCESS = 2, CLONE_BORROWS_WORD = 4, CLONE_KEEPS_WORD = 8 };

/* proc.c: fires what a successful exec owes, once, early in the new program. */
void agent_on_program_start(struct abi_frame *frame);
/* The thread has waited for dowse since it left its variables for the new program. */
void agent_note_exec_wait(uint64_t waited);

/* seccomp.c. `filter` is the program's struct sock_fprog, or 0 for strict mode. */
void agent_before_seccomp(uint64_t filter);

/* growth.c */
bool agent_grow(enum abi_part part, uint64_t end);
/* Grows every part to its reserve, while that is still possible. */
void agent_take_reserves(void);
/* As abi_stack_pop, for items of `size` bytes that another process may have left beyond what this one has mapped. */
uint32_t agent_pop(enum abi_part part, uint64_t *head, const char *items, uint64_t stride, uint64_t size);

/* Whether the part is mapped up to `end`, or could be made so. */
static inline bool agent_reach(enum abi_part part, const void *end) {
    return __builtin_expect((uint64_t)end <= LOAD(&agent_config.extents[part].end), 1) ||
           agent_grow(part, (uint64_t)end);
}

/* pool.c */
/* A block with room for `bytes`, of `least_class` or more if there is one, not zeroed; 0 if the pool is spent. */
uint32_t agent_take_block(uint64_t bytes, uint32_t least_class);
void agent_give_block(uint32_t number);

/* request.c */
void agent_ring(void);
/* Waits up to a millisecond for the word to stop being `value`. */
void agent_doze(uint32_t *word, uint32_t value);
/* The same, for a change that dowse makes. Returns false if it is away, and has been waited for long enough. */
bool agent_await_dowse(uint32_t *word, uint32_t value);
/* NULL if dowse is gone. Fill it in, ask, read the answer, then close it. */
struct abi_request *agent_request_open(enum abi_request_kind kind);
bool agent_request_ask(struct abi_request *request);
void agent_request_close(struct abi_request *request);

/* bytes.c */
void agent_copy_bytes(void *unused, char *to, const char *from, uint64_t size);
void agent_zero_bytes(void *unused, char *to, uint64_t size);
void agent_copy_string(void *unused, char *to, const char *from, uint64_t size);
/* The bytes that a string place takes when packed. */
uint64_t agent_packed_size(const char *string);
char *agent_pack_string(void *unused, char *to, const char *from);

/* memory.c */
/* From the traced program, by a system call. */
bool agent_peek(uint32_t tid, void *to, uint64_t from, uint64_t size);
bool agent_poke(uint32_t tid, uint64_t to, const void *from, uint64_t size);

/* own_stack.c */
/* Fills in a new thread's `stack` and `room`. */
void agent_find_stack(struct abi_context *context);
/* The end of the stack that the firing is on, if all of it up to there can be loaded from; else 0. */
uint64_t agent_stack_end(const struct abi_context *context);
/* The program has made a stack for a fibre or for signals, which may lie in a frame of the thread's own. */
void agent_note_stack(uint64_t start);
/* Sets `has_fibres` if the firing is off the thread's own stack. */
void agent_note_place(struct abi_context *context, const struct abi_frame *frame);
void agent_note_fibre(uint64_t start, uint64_t size);
/* The firing's stack pointer, or its `abi_stack_place` if that is on the stack of a goroutine or another coroutine. */
uint64_t agent_stack_place(struct abi_context *context);

/* record.c */
/* With `may_control`, a record that finds no room is left for `agent_rescue_record` to count. */
char *agent_reserve_record(struct abi_context *context, uint64_t size, uint64_t may_control);
void agent_rescue_record(struct abi_context *context);

/* variable.c */
void agent_release_lock(struct abi_context *context);

/* stack.c */
const struct abi_module *agent_module_at(uint64_t pc);
uint64_t agent_user_stack(struct abi_context *context, uint64_t frame_limit);
/* The stack pointer of the outermost frame that can be reached; 0 if there is no way out of the first. */
uint64_t agent_stack_base(struct abi_context *context);

/* clock.c */
uint64_t agent_now(void);
uint64_t agent_thread_time(void);
/* Around a wait for dowse. The first gives 0 if no clause would see it, and the second how long it took. */
uint64_t agent_pause_stopwatch(void);
uint64_t agent_resume_stopwatch(uint64_t paused_at);
/* Before a thread first reads the time: it may have given up the cycle counter while nobody watched. */
void agent_check_cycles(void);
/* Around a system call that may move the process into a time namespace. */
void agent_before_namespace(void);
void agent_after_namespace(void);

/* builtin.c */
uint64_t agent_cpu(void);
uint64_t agent_builtin(struct abi_context *context, uint64_t builtin);
