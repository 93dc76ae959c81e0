/* bpf/values.c: the few lines of code that everything else is made of. */
#include "bpf/generator.h"

void generator_fail(struct generator *g, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!g->has_failed)
        error_set(g->err, "%s", arena_vprintf(g->arena, format, arguments));
    va_end(arguments);
    g->has_failed = true;
}

struct value generator_local(struct generator *g) {
    if (g->locals_used >= EBPF_LOCALS)
        generator_fail(g, "internal error: the routines have too many variables");
    uint32_t index = g->locals_used++;
    g->locals_peak = MAX(g->locals_peak, g->locals_used);
    return WORD_AT(CONTEXT_WORD(locals) + 8 * (int64_t)index);
}

struct value generator_keep(struct generator *g) {
    struct value local = generator_local(g);
    ebpf_store(g->out, 8, CONTEXT, local.number, R0);
    return local;
}

void generate_value(struct generator *g, int target, struct value value) {
    if (value.kind == VALUE_CONSTANT) {
        ebpf_set(g->out, target, value.number);
    } else if (value.kind == VALUE_CONTEXT) {
        ebpf_alu(g->out, BPF_MOV, target, CONTEXT_OFFSET);
        ebpf_alu_constant(g->out, BPF_ADD, target, value.number);
    } else {
        ebpf_load(g->out, 8, target, value.kind == VALUE_WORD ? CONTEXT : MEMORY, value.number);
    }
}

void generate_set_word(struct generator *g, int64_t offset, struct value value) {
    generate_value(g, R0, value);
    ebpf_store(g->out, 8, CONTEXT, offset, R0);
}

void generate_masked_pointer(struct generator *g, int target, unsigned alignment) {
    ebpf_alu_constant(g->out, BPF_AND, target, (int64_t)align_down(g->layout->mask, alignment));
    ebpf_alu(g->out, BPF_ADD, target, MEMORY);
}

void generate_pointer(struct generator *g, int target, struct value offset) {
    if (offset.kind == VALUE_CONSTANT && (uint64_t)offset.number <= g->layout->mask) {
        ebpf_alu(g->out, BPF_MOV, target, MEMORY);
        ebpf_alu_constant(g->out, BPF_ADD, target, offset.number);
        return;
    }
    generate_value(g, target, offset);
    generate_masked_pointer(g, target, 1);
}

/* The verifier rejects a constant divisor of 0 and a constant shift of 64, even where they are never reached. */
void generate_operation(struct generator *g, int operation, struct value right) {
    bool is_shift = operation == BPF_LSH || operation == BPF_RSH || operation == BPF_ARSH;
    if (right.kind == VALUE_CONSTANT && (right.number || (operation != BPF_DIV && operation != BPF_MOD))) {
        ebpf_alu_constant(g->out, operation, R0, is_shift ? right.number & 63 : right.number);
        return;
    }
    generate_value(g, R1, right);
    if (is_shift)
        ebpf_alu_constant(g->out, BPF_AND, R1, 63);
    ebpf_alu(g->out, operation, R0, R1);
}

void generate_branch(struct generator *g, int condition, struct value right, ebpf_label label) {
    if (right.kind == VALUE_CONSTANT) {
        ebpf_branch_constant(g->out, condition, R0, right.number, label);
        return;
    }
    generate_value(g, R1, right);
    ebpf_branch(g->out, condition, R0, R1, label);
}

void generate_prologue(struct generator *g) {
    ebpf_alu(g->out, BPF_MOV, HOOK_ARGUMENT, R2);
    ebpf_alu(g->out, BPF_MOV, CONTEXT_OFFSET, R1);
    ebpf_set_map(g->out, MEMORY, BPF_PSEUDO_MAP_VALUE, g->setup->memory);
    ebpf_alu(g->out, BPF_MOV, CONTEXT, R1);
    generate_masked_pointer(g, CONTEXT, 8);
}

void generate_function_call(struct generator *g, struct ebpf_function *function) {
    ebpf_alu(g->out, BPF_MOV, R1, CONTEXT_OFFSET);
    ebpf_alu(g->out, BPF_MOV, R2, g->hook->argument_type ? HOOK_ARGUMENT : CONTEXT_OFFSET);
    ebpf_call(g->out, function);
}
