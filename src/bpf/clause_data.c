/* bpf/clause_data.c: eBPF for associative arrays, aggregations and records, which all start by packing values. */
#include "bpf/generator.h"

static struct value size_of(const struct ir_value_type *type) {
    return CONSTANT(type->kind == IR_VALUE_SYMBOL ? 16 : type->size);
}

/* Packs the instruction's first `count` operands at `this.cursor`. An aggregation's key gives a probe's name by number.
 */
static void generate_pack(struct clause_writer *w, const struct ir_value_type *types, uint32_t count) {
    struct generator *g = w->g;
    for (uint32_t i = 0; i < count; i++) {
        struct ir_operand operand = w->instruction->operands[i];
        uint32_t mark = g->locals_used;
        if (ir_is_scalar(operand))
            CALL(g, "pack_word", clause_operand(w, operand));
        else if (types[i].kind != IR_VALUE_STRING)
            CALL(g, "pack_bytes", clause_operand(w, operand), size_of(&types[i]));
        else if (operand.kind == IR_PROBE_FIELD && w->instruction->opcode == IR_AGGREGATE)
            CALL(g, "pack_probe_field", CONSTANT(operand.value));
        else
            CALL(g, "pack_string", clause_operand(w, operand));
        g->locals_used = mark;
    }
}

void generate_record_action(struct clause_writer *w) {
    const struct ir_action *action = &w->g->program->actions.items[w->instruction->id];
    generate_set_word(w->g, CONTEXT_WORD(cursor), WORD_AT(CONTEXT_WORD(record_end)));
    CALL(w->g, "pack_word", CONSTANT(w->instruction->id));
    generate_pack(w, action->values, action->value_count);
    generate_set_word(w->g, CONTEXT_WORD(record_end), WORD_AT(CONTEXT_WORD(cursor)));
}

static void generate_update(struct clause_writer *w, const struct ir_aggregation *aggregation, struct value state) {
    static const char *const routines[] = {
        [IR_COUNT] = "update_sum", [IR_SUM] = "update_sum", [IR_MIN] = "update_min",
        [IR_MAX] = "update_max",   [IR_AVG] = "update_avg", [IR_STDDEV] = "update_stddev"};
    const struct ir_instruction *instruction = w->instruction;
    const struct ir_operand *rest = instruction->operands + aggregation->key_count;
    uint32_t count = instruction->operand_count - aggregation->key_count;
    struct generator *g = w->g;
    struct value value = count > 0 && aggregation->function != IR_COUNT ? clause_operand(w, rest[0]) : CONSTANT(1);
    struct value increment = count > 1 ? clause_operand(w, rest[1]) : CONSTANT(1);
    if (aggregation->function == IR_QUANTIZE)
        CALL(g, "update_quantize", state, value, increment);
    else if (aggregation->function > IR_QUANTIZE)
        CALL(g, "update_bounded", state, value, increment, CONSTANT(g->layout->bounds[instruction->id]),
             CONSTANT(aggregation->word_count - 1));
    else
        CALL(g, routines[aggregation->function], state, value);
}

void generate_aggregate(struct clause_writer *w) {
    struct generator *g = w->g;
    uint32_t id = w->instruction->id;
    const struct ir_aggregation *aggregation = &g->program->aggregations.items[id];
    ebpf_label dropped = ebpf_label_new(g->out);
    if (g->layout->total_offsets[id]) {
        CALL(g, "find_total", CONSTANT(g->layout->total_offsets[id]));
    } else {
        CALL(g, "start_key");
        generate_pack(w, aggregation->keys, aggregation->key_count);
        CALL(g, "find_entry", CONSTANT(id), CONSTANT(aggregation->word_count));
        ebpf_branch_constant(g->out, BPF_JEQ, R0, 0, dropped);
    }
    generate_update(w, aggregation, generator_keep(g));
    ebpf_bind(g->out, dropped);
}

/* A map's keys have one size, so a short string leaves zeroes at the end. */
static void generate_variable_key(struct clause_writer *w, const struct ir_variable *variable) {
    struct generator *g = w->g;
    uint64_t size = ebpf_variable_key_size(g->program, variable);
    if (variable->key_count)
        CALL(g, "zero", IN_CONTEXT(g->layout->key), CONSTANT(size));
    generate_set_word(g, CONTEXT_WORD(cursor), IN_CONTEXT(g->layout->key));
    if (variable->per_thread)
        CALL(g, "pack_thread");
    generate_pack(w, variable->keys, variable->key_count);
}

/* Leaves a pointer to the element in R0. */
static void generate_lookup(struct clause_writer *w, ebpf_label absent) {
    struct generator *g = w->g;
    ebpf_set_map(g->out, R1, BPF_PSEUDO_MAP_FD, g->setup->variables[w->instruction->id]);
    generate_pointer(g, R2, IN_CONTEXT(g->layout->key));
    ebpf_call_helper(g->out, BPF_FUNC_map_lookup_elem);
    ebpf_branch_constant(g->out, BPF_JEQ, R0, 0, absent);
}

/* Atomic additions do not wrap a narrow integer, so reading does. */
static void generate_narrowing(struct clause_writer *w, const struct ir_value_type *type) {
    if (type->kind == IR_VALUE_INTEGER)
        ebpf_extend(w->g->out, R0, type->size, type->is_signed);
}

static void generate_scalar_load(struct clause_writer *w, const struct ir_value_type *type) {
    ebpf_label done = ebpf_label_new(w->g->out);
    generate_lookup(w, done);
    ebpf_load(w->g->out, 8, R0, R0, 0);
    generate_narrowing(w, type);
    ebpf_bind(w->g->out, done);
}

static void generate_place_load(struct clause_writer *w, const struct ir_value_type *type) {
    struct generator *g = w->g;
    struct value to = clause_operand(w, w->instruction->result);
    ebpf_label absent = ebpf_label_new(g->out);
    generate_lookup(w, absent);
    ebpf_bind(g->out, absent);
    struct value element = generator_keep(g);
    if (type->kind == IR_VALUE_STRING)
        CALL(g, "load_string_element", to, element);
    else
        CALL(g, "load_element", to, element, size_of(type));
}

static void generate_shared_add(struct clause_writer *w, struct value map, struct value amount) {
    struct generator *g = w->g;
    ebpf_label done = ebpf_label_new(g->out);
    /* Another CPU may add the element between the first look and the attempt to add it. */
    for (int attempt = 0; attempt < 2; attempt++) {
        ebpf_label absent = ebpf_label_new(g->out);
        generate_lookup(w, absent);
        ebpf_alu(g->out, BPF_MOV, R1, R0);
        generate_value(g, R0, amount);
        ebpf_atomic(g->out, BPF_ADD | BPF_FETCH, 8, R1, R0);
        ebpf_jump(g->out, done);
        ebpf_bind(g->out, absent);
        if (attempt == 0) {
            CALL(g, "add_element", map, amount);
            ebpf_branch_constant(g->out, BPF_JEQ, R0, 0, done);
        }
    }
    CALL(g, "count", CONSTANT(TRACE_DROP_VARIABLE));
    ebpf_bind(g->out, done);
}

static void generate_thread_add(struct clause_writer *w, const struct ir_value_type *type, struct value map,
                                struct value amount) {
    struct generator *g = w->g;
    generate_scalar_load(w, type);
    struct value old = generator_keep(g);
    generate_operation(g, BPF_ADD, amount);
    generate_narrowing(w, type);
    CALL(g, "store_scalar_element", map, generator_keep(g));
    generate_value(g, R0, old);
}

void generate_variable(struct clause_writer *w) {
    const struct ir_instruction *instruction = w->instruction;
    struct generator *g = w->g;
    const struct ir_variable *variable = &g->program->variables.items[instruction->id];
    const struct ir_value_type *type = &variable->type;
    struct value map = CONSTANT(g->setup->variables[instruction->id]);
    bool is_place = type->kind == IR_VALUE_STRING || type->kind == IR_VALUE_BYTES || type->kind == IR_VALUE_SYMBOL;
    generate_variable_key(w, variable);
    if (instruction->opcode == IR_VARIABLE_LOAD)
        return is_place ? generate_place_load(w, type) : generate_scalar_load(w, type);
    if (variable->per_thread && variable->key_count == 0)
        CALL(g, "note_owner");
    struct value value = clause_operand(w, instruction->operands[variable->key_count]);
    if (instruction->opcode == IR_VARIABLE_ADD && variable->per_thread) {
        generate_thread_add(w, type, map, value);
    } else if (instruction->opcode == IR_VARIABLE_ADD) {
        generate_shared_add(w, map, value);
        generate_narrowing(w, type);
    } else if (is_place) {
        CALL(g, "store_element", map, value, type->kind == IR_VALUE_STRING ? CONSTANT(1) : size_of(type));
    } else {
        CALL(g, "store_scalar_element", map, value);
    }
}
