/* bpf/program.c: the main function of a hook's program, which takes a context and runs the clauses. */
#include "bpf/generator.h"

#include <inttypes.h>

enum { FUNCTION_LIMIT = 256, DEPTH_LIMIT = 8 }; /* the verifier's */
/* A call costs as much as a short clause. More of them in one function would multiply the verifier's paths. */
enum { INLINED_STEPS = 2, INLINED_INSTRUCTIONS = 16 };

static void survey_clause(struct generator *g, uint32_t id) {
    const struct ir_clause *clause = &g->program->clauses.items[id];
    g->uses_firing_storage |= clause->uses_firing_storage;
    VECTOR_EACH (instruction, &clause->instructions) {
        bool is_builtin = instruction->opcode == IR_BUILTIN;
        if (instruction->opcode == IR_ARGUMENT && instruction->id < ABI_ARGUMENT_LIMIT)
            g->arguments_read |= UINT64_C(1) << instruction->id;
        g->arguments_read |= is_builtin && instruction->id == IR_BUILTIN_HAS_RESULT ? 1 << 1 : 0;
        g->reads_kernel_stack |= instruction->opcode == IR_KERNEL_STACK ||
                                 (is_builtin && instruction->id == IR_BUILTIN_CALLER) ||
                                 (is_builtin && instruction->id == IR_BUILTIN_STACKDEPTH);
    }
}

static void generate_context_pointer(struct generator *g) {
    ebpf_alu(g->out, BPF_MOV, CONTEXT, CONTEXT_OFFSET);
    generate_masked_pointer(g, CONTEXT, 8);
}

/* A firing may interrupt or preempt another, so each CPU has several contexts. The exchange is also the barrier that
 * dowse relies on when it switches shards. */
static void generate_take_context(struct generator *g, ebpf_label none) {
    const struct ebpf_layout *layout = g->layout;
    struct ebpf_function *out = g->out;
    if (g->hook->dispatch == EBPF_RUN_ONE) {
        ebpf_set(out, CONTEXT_OFFSET, (int64_t)(layout->contexts + (layout->context_count - 1) * layout->context_size));
        generate_context_pointer(g);
        return;
    }
    ebpf_label taken = ebpf_label_new(out);
    ebpf_call_helper(out, BPF_FUNC_get_smp_processor_id);
    ebpf_alu_constant(out, BPF_MUL, R0, (int64_t)(layout->context_size * layout->wishes.contexts_per_cpu));
    ebpf_alu_constant(out, BPF_ADD, R0, (int64_t)layout->contexts);
    ebpf_alu(out, BPF_MOV, CONTEXT_OFFSET, R0);
    for (uint32_t i = 0; i < layout->wishes.contexts_per_cpu; i++) {
        generate_context_pointer(g);
        ebpf_set(out, R0, 1);
        ebpf_atomic(out, BPF_XCHG, 8, CONTEXT, R0);
        ebpf_branch_constant(out, BPF_JEQ, R0, 0, taken);
        ebpf_alu_constant(out, BPF_ADD, CONTEXT_OFFSET, (int64_t)layout->context_size);
    }
    CALL(g, "count", CONSTANT(TRACE_DROP_FIRING));
    ebpf_jump(out, none);
    ebpf_bind(out, taken);
    /* From here on the verifier knows the same of every context, and so follows one path. */
    ebpf_store(out, 8, CONTEXT, CONTEXT_WORD(word), CONTEXT_OFFSET);
    ebpf_load(out, 8, CONTEXT_OFFSET, CONTEXT, CONTEXT_WORD(word));
    generate_context_pointer(g);
}

static void generate_step(struct generator *g, size_t index, ebpf_label finished) {
    const struct ebpf_step *step = &g->hook->steps[index];
    ebpf_label next = ebpf_label_new(g->out);
    if (g->hook->dispatch != EBPF_RUN_ALL) {
        if (g->hook->dispatch == EBPF_RUN_ONE)
            CALL(g, "is_own_step", CONSTANT(step->clause));
        else
            CALL(g, "is_enabled", CONSTANT(step->description));
        ebpf_branch_constant(g->out, BPF_JEQ, R0, 0, next);
    }
    struct clause_ends ends = {next, ebpf_label_new(g->out), finished};
    const struct ir_clause *clause = &g->program->clauses.items[step->clause];
    if (g->hook->step_count <= INLINED_STEPS && clause->instructions.count <= INLINED_INSTRUCTIONS) {
        g->out->source = clause;
        generate_clause(g, step->clause, ends);
    } else {
        generate_function_call(g, clause_function(g, step->clause));
        ebpf_branch_constant(g->out, BPF_JEQ, R0, CLAUSE_DONE, ends.done);
        ebpf_branch_constant(g->out, BPF_JEQ, R0, CLAUSE_EXITED, ends.exited);
    }
    ebpf_bind(g->out, ends.faulted);
    CALL(g, "report_fault");
    ebpf_bind(g->out, next);
}

static void generate_forgetting(struct generator *g) {
    VECTOR_EACH (variable, &g->program->variables)
        if (variable->per_thread && variable->key_count == 0)
            CALL(g, "forget_variable", CONSTANT(g->setup->variables[variable - g->program->variables.items]));
}

static void generate_main(struct generator *g) {
    const struct ebpf_hook *hook = g->hook;
    struct ebpf_function *out = g->out;
    ebpf_label done = ebpf_label_new(out);
    ebpf_label finished = ebpf_label_new(out);
    ebpf_alu(out, BPF_MOV, HOOK_ARGUMENT, R1);
    ebpf_set_map(out, MEMORY, BPF_PSEUDO_MAP_VALUE, g->setup->memory);
    if (hook->filter) {
        CALL(g, hook->filter);
        ebpf_branch_constant(out, BPF_JEQ, R0, 0, done);
    }
    generate_take_context(g, done);
    CALL(g, "start_firing");
    ebpf_branch_constant(out, BPF_JEQ, R0, 0, finished);
    CALL(g, hook->routine);
    ebpf_branch_constant(out, BPF_JEQ, R0, 0, finished);
    ebpf_store(out, 8, CONTEXT, CONTEXT_WORD(probe), R0);
    if (hook->dispatch == EBPF_FORGET)
        generate_forgetting(g);
    for (size_t i = 0; i < hook->step_count; i++)
        generate_step(g, i, finished);
    ebpf_bind(out, finished);
    generate_set_word(g, CONTEXT_WORD(is_busy), CONSTANT(0));
    ebpf_bind(out, done);
    ebpf_return_constant(out, 0);
}

static bool link_program(struct generator *g, struct ebpf_function *main, struct ebpf_code *code) {
    const struct ebpf_function *too_long = ebpf_link(main, code);
    /* Newer kernels allow more, and would hide the mistake from the tests. */
    if (ebpf_depth(main) > DEPTH_LIMIT)
        return error_set(g->err, "internal error: the routines nest more deeply than Linux 6.1 allows");
    if (!too_long && code->functions.count <= FUNCTION_LIMIT)
        return true;
    const struct ir_clause *clause = too_long ? too_long->source : NULL;
    if (clause) {
        error_set(g->err, "%s:%" PRIu32 ": the clause takes more than the %d instructions that an eBPF jump can cross",
                  clause->source_name, clause->line, INT16_MAX);
        return error_remedy(g->err, "split it into several clauses for the same probe");
    }
    size_t errors = g->setup->error_clause_count;
    clause = &g->program->clauses.items[errors > g->hook->step_count ? g->setup->error_clauses[errors - 1]
                                                                     : g->hook->steps[g->hook->step_count - 1].clause];
    error_set(g->err,
              "%s:%" PRIu32
              ": %zu clauses for one kind of probe and for ERROR need more than the %d functions that an eBPF "
              "program may have",
              clause->source_name, clause->line, g->hook->step_count + errors, FUNCTION_LIMIT);
    return error_remedy(g->err, "join some of them, with if statements for their predicates");
}

bool ebpf_compile(const struct ebpf_setup *setup, const struct ebpf_hook *hook, struct arena *arena,
                  struct ebpf_code *code, struct error *err) {
    const struct ir_program *program = setup->layout->wishes.program;
    struct generator g = {setup,
                          hook,
                          setup->layout,
                          program,
                          arena,
                          err,
                          .locals_used = EBPF_CLAUSE_LOCALS,
                          .locals_peak = EBPF_CLAUSE_LOCALS};
    struct ebpf_function *main = g.out = ebpf_function_new(arena, EBPF_MAIN);
    g.clauses = (struct ebpf_function **)arena_alloc(arena, (program->clauses.count + 1) * sizeof(void *));
    g.uses_firing_storage = hook->dispatch == EBPF_RUN_ONE;
    for (size_t i = 0; i < hook->step_count; i++)
        survey_clause(&g, hook->steps[i].clause);
    for (size_t i = 0; i < setup->error_clause_count && hook->step_count; i++)
        survey_clause(&g, setup->error_clauses[i]);
    generate_main(&g);
    generate_pending_routines(&g);
    return !g.has_failed && link_program(&g, main, code);
}
