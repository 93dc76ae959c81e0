/* x86/firing_data.c: machine code for variables, aggregations and records. All three pack values at rax. */
#include "x86/firing_private.h"

enum { PREFETCH_DISTANCE = 1024 };

static bool is_known_string(struct ir_operand operand) {
    return operand.kind == IR_CONSTANT || operand.kind == IR_PROBE_FIELD;
}

/* A key of one word, from a scalar or a string that dowse knows; perhaps by way of `scratch`. */
static asm_operand emit_key_word(struct emitter *e, struct ir_operand key, ZydisRegister scratch) {
    if (key.kind == IR_PROBE_FIELD) {
        ASM(e->as, MOV, R32(scratch), CONTEXT(probe));
        ASM(e->as, SHL, R64(scratch), IMMEDIATE(32));
        ASM(e->as, OR, R64(scratch), IMMEDIATE((ABI_KNOWN_PROBE_FIELD + key.value) << 8));
        return R64(scratch);
    }
    if (key.kind == IR_CONSTANT)
        key = (struct ir_operand){IR_IMMEDIATE, 8, key.value << 32 | ABI_KNOWN_CONSTANT << 8};
    asm_operand source = emit_source(e, key, scratch);
    if (source.type != ZYDIS_OPERAND_TYPE_MEMORY)
        return source;
    emit_load(e, scratch, key);
    return R64(scratch);
}

/* Packs the instruction's first `count` operands at rax + `offset`, and leaves rax after them. */
static void emit_pack(struct emitter *e, const struct ir_value_type *types, uint32_t count, int64_t offset) {
    for (uint32_t i = 0; i < count; i++) {
        struct ir_operand value = e->instruction->operands[i];
        bool is_string = types[i].kind == IR_VALUE_STRING;
        if (ir_is_scalar(value) || (is_string && e->instruction->opcode == IR_AGGREGATE && is_known_string(value))) {
            asm_operand word = emit_key_word(e, value, RCX);
            ASM(e->as, MOV, asm_memory(RAX, offset, 8), word);
            offset += 8;
            continue;
        }
        if (offset)
            ASM(e->as, ADD, R64(RAX), IMMEDIATE(offset));
        offset = 0;
        emit_place_address(e, RDX, value);
        if (!is_string)
            ASM(e->as, MOV, R32(RCX), IMMEDIATE(types[i].kind == IR_VALUE_SYMBOL ? 16 : types[i].size));
        emit_call(e, is_string ? ABI_AGENT_PACK_STRING : ABI_AGENT_PACK_BYTES);
    }
    if (offset)
        ASM(e->as, ADD, R64(RAX), IMMEDIATE(offset));
}

static bool is_place(const struct ir_value_type *type) {
    return type->kind == IR_VALUE_STRING || type->kind == IR_VALUE_BYTES || type->kind == IR_VALUE_SYMBOL;
}

static uint32_t place_size(const struct ir_value_type *type) {
    return type->kind == IR_VALUE_SYMBOL ? 16 : type->size;
}

/* A `self->` variable with no key has a slot in its thread's block. */
static void emit_thread_variable(struct emitter *e, const struct ir_variable *variable) {
    const struct ir_instruction *instruction = e->instruction;
    const struct ir_value_type *type = &variable->type;
    asm_operand slot = asm_memory(RDX, e->compiler->variable_offsets[instruction->id], 8);
    bool is_load = instruction->opcode == IR_VARIABLE_LOAD;
    if (!is_load && e->compiler->keeps_history[instruction->id]) {
        ASM(e->as, MOV, R32(RAX), IMMEDIATE(e->compiler->variable_offsets[instruction->id]));
        ASM(e->as, MOV, R32(RDX),
            IMMEDIATE(type->kind == IR_VALUE_STRING ? ABI_VALUE_STRING
                      : is_place(type)              ? place_size(type)
                                                    : 8));
        emit_call(e, ABI_AGENT_NOTE_CHANGE);
    }
    ASM(e->as, MOV, R64(RDX), CONTEXT_POINTER(variables));
    if (is_place(type)) {
        ASM(e->as, LEA, R64(is_load ? RDX : RAX), slot);
        emit_place_address(e, is_load ? RAX : RDX, is_load ? instruction->result : instruction->operands[0]);
        ASM(e->as, MOV, R32(RCX), IMMEDIATE(type->kind == IR_VALUE_STRING ? INT32_MAX : place_size(type)));
        emit_call(e, type->kind == IR_VALUE_STRING ? ABI_AGENT_COPY_STRING : ABI_AGENT_COPY_BYTES);
    } else if (instruction->opcode == IR_VARIABLE_STORE) {
        emit_store(e, slot, instruction->operands[0], RAX);
    } else {
        if (!is_load) { /* one instruction, so a signal handler cannot come between its load and its store */
            emit_load(e, RAX, instruction->operands[0]);
            ASM(e->as, XADD, slot, R64(RAX));
        }
        unsigned size = type->kind == IR_VALUE_INTEGER ? type->size : 8;
        asm_extend(e->as, result_register(e), is_load ? slot : R64(RAX), size, type->is_signed);
        emit_result(e, result_register(e));
    }
}

static void emit_variable_key(struct emitter *e, const struct ir_variable *variable) {
    ASM(e->as, LEA, R64(RAX), asm_memory(RBX, e->compiler->layout.key, 8));
    ASM(e->as, MOV, asm_memory(RAX, 0, 8), IMMEDIATE(e->instruction->id));
    if (variable->per_thread) {
        ASM(e->as, MOV, R64(RCX), e->firing->in_goroutine ? CONTEXT(goroutine_key) : CONTEXT(thread_key));
        ASM(e->as, MOV, asm_memory(RAX, 8, 8), R64(RCX));
    }
    emit_pack(e, variable->keys, variable->key_count, variable->per_thread ? 16 : 8);
}

void emit_variable(struct emitter *e) {
    const struct ir_instruction *instruction = e->instruction;
    const struct ir_variable *variable = &e->compiler->program->variables.items[instruction->id];
    const struct ir_value_type *type = &variable->type;
    if (variable->per_thread && variable->key_count == 0 && !e->firing->in_goroutine) {
        emit_thread_variable(e, variable);
        return;
    }
    bool is_load = instruction->opcode == IR_VARIABLE_LOAD;
    struct ir_operand value = is_load ? instruction->result : instruction->operands[variable->key_count];
    emit_variable_key(e, variable);
    if (instruction->opcode == IR_VARIABLE_ADD) {
        emit_load(e, RDX, value);
        ASM(e->as, MOV, R32(RCX), IMMEDIATE(type->size | (type->is_signed ? ABI_VALUE_SIGNED : 0)));
        emit_call(e, ABI_AGENT_VARIABLE_ADD);
        emit_result(e, RAX);
        return;
    }
    if (is_place(type)) {
        emit_place_address(e, RDX, value);
        ASM(e->as, MOV, R32(RCX), IMMEDIATE(type->kind == IR_VALUE_STRING ? ABI_VALUE_STRING : place_size(type)));
    } else {
        if (!is_load)
            emit_store(e, CONTEXT(call.arguments[0]), value, RCX);
        ASM(e->as, LEA, R64(RDX), CONTEXT(call.arguments[0]));
        ASM(e->as, MOV, R32(RCX), IMMEDIATE(8));
    }
    emit_call(e, is_load ? ABI_AGENT_VARIABLE_LOAD : ABI_AGENT_VARIABLE_STORE);
    if (is_load && !is_place(type)) {
        ASM(e->as, MOV, R64(result_register(e)), CONTEXT(call.arguments[0]));
        emit_result(e, result_register(e));
    }
}

static const struct ir_aggregation *aggregation_of(const struct emitter *e) {
    return &e->compiler->program->aggregations.items[e->instruction->id];
}

static bool has_word_keys(const struct emitter *e) {
    const struct ir_aggregation *aggregation = aggregation_of(e);
    for (uint32_t i = 0; i < aggregation->key_count; i++) {
        struct ir_operand key = e->instruction->operands[i];
        if (!ir_is_scalar(key) && !(aggregation->keys[i].kind == IR_VALUE_STRING && is_known_string(key)))
            return false;
    }
    return aggregation->key_count < INT16_MAX;
}

/* By way of the agent. Leaves the address of the key's state in rax. */
void emit_aggregate_lookup(struct emitter *e, asm_label dropped) {
    const struct ir_aggregation *aggregation = aggregation_of(e);
    ASM(e->as, LEA, R64(RAX), asm_memory(RBX, e->compiler->layout.key + 8, 8));
    emit_pack(e, aggregation->keys, aggregation->key_count, 0);
    ASM(e->as, MOV, R32(RDX), IMMEDIATE(e->instruction->id));
    ASM(e->as, MOV, R32(RCX), IMMEDIATE(aggregation->word_count));
    emit_call(e, ABI_AGENT_FIND_AGGREGATE);
    ASM(e->as, TEST, R64(RAX), R64(RAX));
    asm_jump(e->as, ZYDIS_MNEMONIC_JZ, dropped);
}

static void emit_shard_address(struct emitter *e, ZydisRegister target) {
    ASM(e->as, MOV, R32(target), asm_resized(CONTEXT(epoch), 4));
    ASM(e->as, ADD, R64(target), R64(RBX));
}

/* Tries the slot that the key hashes to, as agent/aggregate.c does. */
static void emit_first_slot(struct emitter *e, asm_label dropped) {
    uint32_t key_count = aggregation_of(e)->key_count;
    uint64_t header = abi_entry_header(e->instruction->id, key_count);
    asm_label missed = asm_new_label(e->as);
    asm_label found = asm_new_label(e->as);
    VECTOR_PUSH(&e->cold, {COLD_AGGREGATE, missed, found, e->instruction, ABI_FAULT_NONE, dropped, e->clause->id});
    ASM(e->as, MOV, R32(RAX), IMMEDIATE(header));
    ASM(e->as, MOV, R64(RDX), IMMEDIATE(ABI_HASH_MULTIPLIER));
    for (uint32_t i = 0; i < key_count; i++) {
        asm_operand word = emit_key_word(e, e->instruction->operands[i], RCX);
        ASM(e->as, XOR, R64(RAX), word);
        ASM(e->as, IMUL, R64(RAX), R64(RDX));
    }
    emit_shard_address(e, RDX);
    ASM(e->as, SHR, R64(RAX), IMMEDIATE(32));
    ASM(e->as, IMUL, R64(RAX), asm_memory(RDX, offsetof(struct abi_shard, slot_count), 8));
    ASM(e->as, SHR, R64(RAX), IMMEDIATE(32));
    ASM(e->as, ADD, R64(RDX), asm_memory(RDX, offsetof(struct abi_shard, slots_from), 8));
    ASM(e->as, MOV, R64(RAX), asm_indexed(RDX, RAX, 8, 0, 8));
    ASM(e->as, TEST, R64(RAX), R64(RAX));
    asm_jump(e->as, ZYDIS_MNEMONIC_JZ, missed);
    for (uint32_t i = 0; i <= key_count; i++) {
        asm_operand word = i ? emit_key_word(e, e->instruction->operands[i - 1], RCX) : IMMEDIATE(header);
        ASM(e->as, CMP, asm_memory(RAX, 8 * (int64_t)i, 8), word);
        asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, missed);
    }
    ASM(e->as, ADD, R64(RAX), IMMEDIATE(8 * (1 + (int64_t)key_count)));
    asm_bind(e->as, found);
}

static void emit_add_to(struct emitter *e, asm_operand word, struct ir_operand amount) {
    asm_operand source = emit_key_word(e, amount, RDX);
    ASM(e->as, ADD, word, source);
}

static void emit_extreme(struct emitter *e, asm_operand word, struct ir_operand value, uint64_t mask) {
    asm_label kept = asm_new_label(e->as);
    ASM(e->as, MOV, R64(RCX), IMMEDIATE(mask));
    asm_operand source = emit_source(e, value, RDX);
    ASM(e->as, XOR, R64(RCX), source);
    ASM(e->as, CMP, R64(RCX), word);
    asm_jump(e->as, ZYDIS_MNEMONIC_JBE, kept);
    ASM(e->as, MOV, word, R64(RCX));
    asm_bind(e->as, kept);
}

/* The sum is at rax + `offset`, and the sum of squares after it. */
static void emit_wide_sums(struct emitter *e, int64_t offset, struct ir_operand value, bool with_squares) {
    ASM(e->as, MOV, R64(RCX), R64(RAX));
    emit_load(e, RAX, value);
    ASM_BARE(e->as, CQO);
    ASM(e->as, ADD, asm_memory(RCX, offset, 8), R64(RAX));
    ASM(e->as, ADC, asm_memory(RCX, offset + 8, 8), R64(RDX));
    if (!with_squares)
        return;
    ASM(e->as, IMUL, R64(RAX));
    ASM(e->as, ADD, asm_memory(RCX, offset + 16, 8), R64(RAX));
    ASM(e->as, ADC, asm_memory(RCX, offset + 24, 8), R64(RDX));
    ASM(e->as, ADC, asm_memory(RCX, offset + 32, 8), IMMEDIATE(0));
}

/* Leaves in rcx the bucket's distance from the one for zero. The most negative number shares the last bucket. */
static void emit_power_bucket(struct emitter *e, struct ir_operand value) {
    asm_label positive = asm_new_label(e->as);
    asm_label done = asm_new_label(e->as);
    emit_load(e, RCX, value);
    ASM(e->as, TEST, R64(RCX), R64(RCX));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNLE, positive);
    asm_jump(e->as, ZYDIS_MNEMONIC_JZ, done);
    ASM(e->as, NEG, R64(RCX));
    ASM(e->as, BSR, R64(RCX), R64(RCX));
    ASM(e->as, CMP, R64(RCX), IMMEDIATE(IR_QUANTIZE_ZERO_BUCKET));
    ASM(e->as, ADC, R64(RCX), IMMEDIATE(0));
    ASM(e->as, NEG, R64(RCX));
    asm_jump(e->as, ZYDIS_MNEMONIC_JMP, done);
    asm_bind(e->as, positive);
    ASM(e->as, BSR, R64(RCX), R64(RCX));
    ASM(e->as, INC, R32(RCX));
    asm_bind(e->as, done);
}

/* The state is at rax + `offset`. */
static void emit_update(struct emitter *e, int64_t offset) {
    const struct ir_instruction *instruction = e->instruction;
    const struct ir_aggregation *aggregation = aggregation_of(e);
    const struct ir_operand one = {IR_IMMEDIATE, 8, 1};
    uint32_t keys = aggregation->key_count;
    struct ir_operand value = instruction->operand_count > keys ? instruction->operands[keys] : one;
    struct ir_operand increment = instruction->operand_count > keys + 1 ? instruction->operands[keys + 1] : one;
    asm_operand first = asm_memory(RAX, offset, 8);
    switch (aggregation->function) {
    case IR_COUNT:
        return emit_add_to(e, first, one);
    case IR_SUM:
        return emit_add_to(e, first, value);
    case IR_MIN:
        return emit_extreme(e, first, value, ABI_MIN_MASK);
    case IR_MAX:
        return emit_extreme(e, first, value, ABI_MAX_MASK);
    case IR_AVG:
    case IR_STDDEV:
        emit_add_to(e, first, one);
        return emit_wide_sums(e, offset + 8, value, aggregation->function == IR_STDDEV);
    case IR_QUANTIZE:
        emit_power_bucket(e, value);
        return emit_add_to(e, asm_indexed(RAX, RCX, 8, offset + 8 * (int64_t)IR_QUANTIZE_ZERO_BUCKET, 8), increment);
    case IR_LQUANTIZE:
    case IR_LLQUANTIZE:
        emit_load(e, RDX, value);
        ASM(e->as, LEA, R64(RCX), asm_in_region(e->compiler->bounds_offsets[instruction->id], 8));
        emit_call(e, ABI_AGENT_FIND_BUCKET);
        return emit_add_to(e, first, increment);
    }
}

void emit_aggregate(struct emitter *e) {
    int64_t offset = e->compiler->shard_offsets[e->instruction->id];
    asm_label dropped = asm_new_label(e->as);
    if (offset) {
        emit_shard_address(e, RAX);
        ASM(e->as, MOV, asm_memory(RAX, offset, 1), IMMEDIATE(1));
        offset += 8;
    } else if (has_word_keys(e)) {
        emit_first_slot(e, dropped);
    } else {
        emit_aggregate_lookup(e, dropped);
    }
    emit_update(e, offset);
    asm_bind(e->as, dropped);
}

void emit_record_start(struct emitter *e) {
    asm_label full = asm_new_label(e->as);
    asm_label reserved = asm_new_label(e->as);
    VECTOR_PUSH(&e->cold, {COLD_RESERVE, full, reserved, NULL, ABI_FAULT_NONE, 0, e->clause->id});
    ASM(e->as, MOV, R64(RAX), CONTEXT_POINTER(cursor));
    ASM(e->as, LEA, R64(RCX), asm_memory(RAX, (int64_t)e->plan->record_size, 8));
    ASM(e->as, CMP, R64(RCX), CONTEXT_POINTER(limit));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNBE, full);
    asm_bind(e->as, reserved);
    /* dowse read these lines last, on another core. */
    ASM(e->as, PREFETCHW, asm_memory(RAX, PREFETCH_DISTANCE, 1));
    e->recorded = sizeof(struct abi_record);
    if (e->clause->controls)
        ASM(e->as, MOV, CONTEXT(has_control), IMMEDIATE(0));
    if (e->plan->has_fixed_record)
        return;
    ASM(e->as, ADD, R64(RAX), IMMEDIATE(sizeof(struct abi_record)));
    ASM(e->as, MOV, CONTEXT_POINTER(write), R64(RAX));
}

void emit_record_action(struct emitter *e) {
    const struct ir_action *action = &e->compiler->program->actions.items[e->instruction->id];
    if (ir_action_controls(action->kind))
        ASM(e->as, MOV, CONTEXT(has_control), IMMEDIATE(1));
    if (e->plan->has_fixed_record) {
        ASM(e->as, MOV, R64(RAX), CONTEXT_POINTER(cursor));
        ASM(e->as, MOV, asm_memory(RAX, e->recorded, 8), IMMEDIATE(e->instruction->id));
        e->recorded += 8;
        for (uint32_t i = 0; i < action->value_count; i++, e->recorded += 8)
            emit_store(e, asm_memory(RAX, e->recorded, 8), e->instruction->operands[i], RCX);
        return;
    }
    ASM(e->as, MOV, R64(RAX), CONTEXT_POINTER(write));
    ASM(e->as, MOV, asm_memory(RAX, 0, 8), IMMEDIATE(e->instruction->id));
    emit_pack(e, action->values, action->value_count, 8);
    ASM(e->as, MOV, CONTEXT_POINTER(write), R64(RAX));
}

#define RECORD(field) asm_memory(RDX, offsetof(struct abi_record, field), sizeof(((struct abi_record *)0)->field))

void emit_record_end(struct emitter *e) {
    asm_label omitted = asm_new_label(e->as);
    if (e->clause->omits_empty_record) {
        ASM(e->as, MOV, R64(RAX), CONTEXT_POINTER(cursor));
        ASM(e->as, ADD, R64(RAX), IMMEDIATE(sizeof(struct abi_record)));
        ASM(e->as, CMP, R64(RAX), CONTEXT_POINTER(write));
        asm_jump(e->as, ZYDIS_MNEMONIC_JZ, omitted);
    }
    emit_timestamp(e);
    ASM(e->as, MOV, R64(RDX), CONTEXT_POINTER(cursor));
    ASM(e->as, MOV, RECORD(time), R64(RAX));
    ASM(e->as, MOV, R32(RAX), CONTEXT(tid));
    ASM(e->as, MOV, RECORD(tid), R32(RAX));
    ASM(e->as, MOV, asm_resized(RECORD(clause), 4), IMMEDIATE(e->clause->id));
    if (e->compiler->setup.records_cpu) {
        ASM(e->as, MOV, R32(RAX), IMMEDIATE(ABI_BUILTIN_CPU));
        emit_call(e, ABI_AGENT_BUILTIN);
        ASM(e->as, MOV, R64(RDX), CONTEXT_POINTER(cursor));
        ASM(e->as, MOV, RECORD(cpu), asm_sized_register(RAX, 2));
    }
    ASM(e->as, MOV, R32(RAX), CONTEXT(probe));
    ASM(e->as, MOV, RECORD(probe), R32(RAX));
    if (e->plan->has_fixed_record)
        ASM(e->as, LEA, R64(RAX), asm_memory(RDX, e->recorded, 8));
    else
        ASM(e->as, MOV, R64(RAX), CONTEXT_POINTER(write));
    ASM(e->as, MOV, asm_memory(RAX, 0, 8), IMMEDIATE(0));
    ASM(e->as, MOV, CONTEXT_POINTER(cursor), R64(RAX));
    if (!e->plan->has_fixed_record)
        ASM(e->as, SUB, R64(RAX), R64(RDX));
    ASM(e->as, MOV, RECORD(size), e->plan->has_fixed_record ? IMMEDIATE(e->recorded) : R32(RAX));
    if (e->clause->controls) {
        ASM(e->as, CMP, CONTEXT(discarding), IMMEDIATE(0));
        asm_jump(e->as, ZYDIS_MNEMONIC_JZ, omitted);
        emit_call(e, ABI_AGENT_RESCUE_RECORD);
    }
    asm_bind(e->as, omitted);
}
