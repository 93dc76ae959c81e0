/* x86/firing.h: compiles the clauses of one site into one piece of machine code.
 * The code lies at ABI_CLAUSES_AT in dowse's region and holds no absolute address, so every process gets the same. */
#pragma once

#include "abi/region.h"
#include "base/error.h"
#include "ir/ir.h"

enum firing_kind {
    FIRING_HANDLER,     /* called by a trampoline, as x86/patch.h describes */
    FIRING_ROUTINE,     /* a C function of a busy context, whose `arguments` are filled in */
    FIRING_TAIL_RETURN, /* the same, but it reads the context's frame if `arguments[0]` is 1, and else faults */
};

struct firing {
    enum firing_kind kind;
    const uint32_t *clauses;
    size_t clause_count;
    const struct abi_location *arguments;
    uint32_t argument_count;
    int32_t tid_word;
    bool in_goroutine;    /* `self->` belongs to the goroutine */
    bool survives_exit;   /* BEGIN, END and ERROR run all their clauses, even after exit() */
    bool is_sampled;      /* it runs in dowse, and takes the time from an abi_sample */
    bool follows_syscall; /* a handler that sets `errno`, and whose first two arguments are the result, or -1 */
};

struct firing_setup {
    const struct ir_program *program; /* outlives the compiler, as does `agent` */
    const struct abi_agent_header *agent;
    bool has_cycle_clock; /* abi_shared's clocks are kept */
    bool records_cpu;
};

struct firing_compiler *firing_open(const struct firing_setup *setup, struct error *err);
void firing_close(struct firing_compiler *compiler);
/* The parts of a context and of the region that the script decides; the limits and options are left zero. */
const struct abi_program *firing_layout(const struct firing_compiler *compiler);
/* Where in a shard an aggregation with no key lies; 0 if it is in the table. */
uint32_t firing_shard_offset(const struct firing_compiler *compiler, uint32_t aggregation);
/* Has the code compiled from now on note each change to a `self->` variable with no key. Returns where that lies among
 * the thread's variables. */
struct abi_range firing_keep_history(struct firing_compiler *compiler, uint32_t variable);
/* Stores its offset in the region. Equal firings share their code. */
bool firing_compile(struct firing_compiler *compiler, const struct firing *firing, uint32_t *offset, struct error *err);
/* All the code so far. It only ever grows. */
const void *firing_code(const struct firing_compiler *compiler, size_t *size);
