/* x86/firing_private.h: what the files of the clause compiler share.
 *
 * rbx is the context. rax, rcx and rdx are scratch within one IR instruction. IR registers live in r12 to r15, which
 * the agent's C code preserves, and then in the context. No other register is touched on the fast path, so a handler
 * saves few, and reads most arguments where the program left them. Nothing touches rbp, so that a stack can be walked
 * through a firing that a signal interrupted. */
#pragma once

#include "base/map.h"
#include "x86/assembler.h"
#include "x86/eh_frame.h"
#include "x86/firing.h"

enum { HOME_REGISTERS = 4, CALLER_FRAMES = 2 };

/* What is worked out once for each clause. */
struct clause_plan {
    uint32_t *homes;     /* by IR register: below HOME_REGISTERS a machine register, else a spill slot above that */
    uint32_t home_count; /* how many of both it uses */
    uint64_t record_size;
    uint32_t clock_reads;
    uint64_t arguments_read; /* a bit for each; the last stands for all above it */
    size_t body_start;       /* the first instruction after the predicate */
    bool *is_jumped_over; /* for each instruction, and the end: whether a branch goes from before it to it or past it */
    bool has_fixed_record; /* every firing records the same number of words */
    bool has_stopwatch;
    bool needs_probe, needs_site, needs_all_registers, aggregates, allocates, exits;
};

struct firing_compiler {
    struct firing_setup setup;
    const struct ir_program *program;
    struct arena arena;
    struct assembler assembler;
    struct abi_program layout;
    struct clause_plan *plans;
    uint32_t *shard_offsets, *bounds_offsets; /* by aggregation */
    uint32_t *variable_offsets;               /* by variable: a `self->` one with no key, in the thread's block */
    bool *keeps_history;                      /* by variable */
    bool raises;                              /* some clause does; any firing may reach it through ERROR */
    struct map compiled;
};

/* A rare path, put after the common one. */
struct cold_path {
    enum { COLD_FAULT, COLD_RESERVE, COLD_AGGREGATE, COLD_CALLER, COLD_STACK_PLACE, COLD_CLOCK } kind;
    asm_label start, resume;
    const struct ir_instruction *instruction;
    enum abi_fault fault; /* COLD_FAULT: none if the agent has set it already */
    asm_label dropped;    /* COLD_AGGREGATE */
    uint32_t clause;
};

struct emitter {
    struct firing_compiler *compiler;
    struct assembler *as;
    const struct firing *firing;
    uint32_t saved;      /* a bit for each abi_register that the frame holds */
    uint32_t home_count; /* of the registers that a handler uses for them */
    struct eh_frames frames;
    VECTOR(struct cold_path) cold;
    /* The clause under way. */
    const struct ir_clause *clause;
    const struct clause_plan *plan;
    const struct ir_instruction *instruction;
    asm_label first_label, clause_end;
    int64_t recorded; /* bytes so far, of a fixed record */
};

#define CONTEXT(field) asm_memory(RBX, offsetof(struct abi_context, field), sizeof(((struct abi_context *)0)->field))
#define CONTEXT_POINTER(field) asm_memory(RBX, offsetof(struct abi_context, field), 8)
#define FRAME_SLOT(offset, size) asm_memory(RSP, (int64_t)(offset)-ABI_FRAME_TOP, size)
#define FRAME(field) FRAME_SLOT(offsetof(struct abi_frame, field), sizeof(((struct abi_frame *)0)->field))
#define SHARED(field)                                                                                                  \
    asm_in_region(ABI_SHARED_AT + offsetof(struct abi_shared, field), sizeof(((struct abi_shared *)0)->field))
#define CONFIG_POINTER(field) asm_in_region(ABI_CONFIG_AT + offsetof(struct abi_config, field), 8)
#define R64(name) asm_register(name)
#define R32(name) asm_sized_register(name, 4)
#define IMMEDIATE(value) asm_immediate((int64_t)(value))

/* firing_layout.c */
bool firing_plan(struct firing_compiler *compiler, struct error *err);

/* firing_operand.c */
ZydisRegister machine_register(enum abi_register number);
enum abi_register home_register(uint32_t home);
/* A register, memory, or an immediate that fits 32 bits; a larger one is first loaded into `scratch`. */
asm_operand emit_source(struct emitter *e, struct ir_operand scalar, ZydisRegister scratch);
void emit_load(struct emitter *e, ZydisRegister target, struct ir_operand scalar);
/* Stores the low bytes of a scalar, as many as `memory` has. */
void emit_store(struct emitter *e, asm_operand memory, struct ir_operand scalar, ZydisRegister scratch);
/* The result's own register if it has one, else rax. */
ZydisRegister result_register(const struct emitter *e);
void emit_result(struct emitter *e, ZydisRegister value);
/* Not for a probe's field. */
asm_operand place_memory(const struct emitter *e, struct ir_operand place, unsigned size);
void emit_place_address(struct emitter *e, ZydisRegister target, struct ir_operand place);
/* Calls the agent with the context, rax, rdx and rcx as arguments. The result is in rax. */
void emit_call(struct emitter *e, enum abi_entry_point function);
/* Jumps, by `jump`, to where the clause is abandoned. */
void emit_fault_jump(struct emitter *e, ZydisMnemonic jump, enum abi_fault fault);
/* After a call that may have set a fault. */
void emit_fault_check(struct emitter *e);
/* From a handler's frame into the context. Changes rax. */
void emit_note_site(struct emitter *e, bool with_probe);

/* firing_filter.c. Before a handler has its context: jumps to `rejected` if no clause's predicate can hold. */
void emit_filter(struct emitter *e, asm_label rejected);

/* firing_instruction.c */
/* Makes `clause` the one under way, with fresh labels. */
void emit_clause_start(struct emitter *e, const struct ir_clause *clause);
void emit_instruction(struct emitter *e);

/* firing_probe.c: what a clause reads of the probe and the program. */
/* In a handler: the stack pointer that the program had at the site. */
void emit_program_stack(struct emitter *e, ZydisRegister target);
void emit_argument(struct emitter *e);
void emit_builtin(struct emitter *e);
void emit_timestamp(struct emitter *e); /* into rax */
void emit_user_stack(struct emitter *e);

/* firing_data.c: variables, aggregations and records. */
void emit_variable(struct emitter *e);
void emit_aggregate(struct emitter *e);
void emit_aggregate_lookup(struct emitter *e, asm_label dropped);
void emit_record_start(struct emitter *e);
void emit_record_action(struct emitter *e);
void emit_record_end(struct emitter *e);
