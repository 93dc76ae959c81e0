/* Actions: what a clause puts in its record, for the consumer to print or carry out. */
#include "ir/lower.h"

#include <signal.h>

struct ir_value_type lower_type(const struct type *type) {
    static const enum ir_symbol_style styles[DETAIL_COUNT] = {[DETAIL_ADDRESS] = IR_SYMBOL_ADDRESS,
                                                              [DETAIL_FUNCTION] = IR_SYMBOL_FUNCTION,
                                                              [DETAIL_MODULE] = IR_SYMBOL_MODULE};
    type = type->real;
    struct ir_value_type lowered = {.kind = type_is_place(type) ? IR_VALUE_BYTES : IR_VALUE_INTEGER,
                                    .size = (uint32_t)type->size,
                                    .is_signed = type->is_signed,
                                    .is_pointer = type->kind == TYPE_POINTER};
    if (type->kind == TYPE_FLOAT && !type_is_place(type)) {
        lowered.kind = IR_VALUE_FLOAT;
    } else if (type->kind == TYPE_STRING) {
        lowered.kind = IR_VALUE_STRING;
        lowered.size = (uint32_t)type->count;
    } else if (type->kind == TYPE_ARRAY) {
        lowered.is_text = type->target->real->size == 1;
    } else if (type->kind == TYPE_STACK) {
        lowered.kind = type->is_kernel ? IR_VALUE_KERNEL_STACK : IR_VALUE_USER_STACK;
    } else if (type->kind == TYPE_SYMBOL) {
        lowered.kind = IR_VALUE_SYMBOL;
        lowered.is_kernel = type->is_kernel;
        lowered.symbol_style = styles[type->detail];
    }
    return lowered;
}

static void record(struct lowering *lowering, struct ir_action action, const struct ir_operand *operands) {
    struct ir_program *program = lowering->program;
    ir_emit(lowering, INSTRUCTION(IR_RECORD, .id = (uint32_t)program->actions.count), operands, action.value_count);
    VECTOR_PUSH_IN(lowering->arena, &program->actions, action);
    struct ir_clause *clause = lowering->clause;
    clause->omits_empty_record = lowering->condition_depth > 0 && (clause->omits_empty_record || !clause->records);
    clause->records = true;
    clause->controls |= ir_action_controls(action.kind);
}

/* Records the nodes' values, and returns them. */
static struct ir_operand *record_nodes(struct lowering *lowering, struct ir_action action, struct node *const *nodes,
                                       size_t count) {
    struct ir_value_type *types = ARENA_ARRAY(lowering->arena, struct ir_value_type, count);
    for (size_t i = 0; i < count; i++)
        types[i] = lower_type(nodes[i]->type);
    action.values = types;
    action.value_count = (uint32_t)count;
    struct ir_operand *operands = lower_operands(lowering, nodes, count, count);
    record(lowering, action, operands);
    return operands;
}

static void record_number(struct lowering *lowering, struct ir_action action, struct ir_operand number) {
    static const struct ir_value_type int64 = {.kind = IR_VALUE_INTEGER, .size = sizeof(int64_t), .is_signed = true};
    action.values = &int64;
    action.value_count = 1;
    record(lowering, action, &number);
}

void lower_trace(struct lowering *lowering, const struct node *value) {
    struct node *nodes[] = {(struct node *)value};
    record_nodes(lowering, (struct ir_action){.kind = IR_ACTION_TRACE}, nodes, 1);
}

static void lower_tracemem(struct lowering *lowering, const struct node *call) {
    struct ir_operand *arguments = lower_operands(lowering, call->operands, call->count, 0);
    struct ir_operand bytes = lowering_temporary(lowering, (uint64_t)call->operands[1]->value);
    EMIT(lowering, INSTRUCTION(IR_READ, .is_padded = true, .result = bytes), arguments[0]);
    struct ir_value_type types[] = {{.kind = IR_VALUE_BYTES, .size = bytes.size},
                                    lower_type(lowering->unit->types.int64)};
    struct ir_action action = {.kind = IR_ACTION_TRACEMEM, .value_count = (uint32_t)call->count - 1};
    action.values = arena_copy(lowering->arena, types, sizeof(types));
    record(lowering, action, (struct ir_operand[]){bytes, arguments[2]});
}

static void lower_aggregation_action(struct lowering *lowering, const struct node *call, enum ir_action_kind kind) {
    uint32_t *aggregations = ARENA_ARRAY(lowering->arena, uint32_t, call->count);
    struct ir_action action = {.kind = kind, .format = call->format, .aggregations = aggregations};
    struct ir_operand number = operand_immediate(0);
    for (size_t i = 0; i < call->count; i++) {
        const struct node *operand = call->operands[i];
        if (operand->kind == NODE_AGGREGATION)
            aggregations[action.aggregation_count++] = (uint32_t)operand->aggregation->index;
        else
            number = lower_value(lowering, operand).operand;
    }
    lowering->clause->reads_aggregations = true;
    if (kind == IR_ACTION_TRUNC || kind == IR_ACTION_NORMALIZE)
        record_number(lowering, action, number);
    else
        record(lowering, action, NULL);
}

static void lower_speculation_action(struct lowering *lowering, const struct node *call, enum ir_action_kind kind) {
    struct ir_operand id = lower_exact(lowering, call->operands[0]);
    enum abi_subroutine subroutine =
        kind == IR_ACTION_SPECULATE ? ABI_SUBROUTINE_SPECULATION_TICKET : ABI_SUBROUTINE_SPECULATION_RELEASE;
    struct ir_operand ticket = ir_emit_call(lowering, subroutine, lowering_register(lowering), &id, 1);
    /* As in DTrace, a clause that has no speculation to record into ends here, unless its record is begun. */
    if (kind == IR_ACTION_SPECULATE && lowering->condition_depth == 0 && !lowering->clause->records)
        ir_emit_branch(lowering, IR_EQUAL, ticket, operand_immediate(0), LABEL_SKIP);
    record_number(lowering, (struct ir_action){.kind = kind}, ticket);
}

static void record_stack(struct lowering *lowering) {
    static const struct ir_value_type stack = {.kind = IR_VALUE_USER_STACK, .size = sizeof(uint64_t)};
    struct ir_operand id = lowering_register(lowering);
    uint32_t frames = (uint32_t)lowering->unit->request->options->ustackframes;
    ir_emit(lowering, INSTRUCTION(IR_USER_STACK, .id = frames, .result = id), NULL, 0);
    record(lowering,
           (struct ir_action){.kind = IR_ACTION_EVENT, .values = &stack, .value_count = 1, .tag = IR_TAG_STACK}, &id);
}

void lower_action(struct lowering *lowering, const struct node *call) {
    static const enum ir_action_kind kinds[] = {
#define X(constant, ...) [CALL_##constant] = IR_ACTION_##constant,
        BUILTIN_RECORDED_ACTIONS(X)
#undef X
    };
    enum builtin_function_id id = call->function->id;
    if (id == CALL_PRINTF && lowering->unit->request->scripts.items[lowering->clause->source].stacks_printf)
        record_stack(lowering);
    if (id == CALL_STOP) {
        EMIT(lowering, INSTRUCTION(IR_CALL, .id = ABI_SUBROUTINE_RAISE), operand_immediate(SIGSTOP));
    } else if (id == CALL_EVENT) {
        struct ir_action action = {.kind = IR_ACTION_EVENT, .tag = (uint32_t)call->operands[0]->value};
        record_nodes(lowering, action, call->operands + 1, call->count - 1);
    } else if (id == CALL_TRACEMEM) {
        lower_tracemem(lowering, call);
    } else if (id >= CALL_PRINTA && id <= CALL_DENORMALIZE) {
        lower_aggregation_action(lowering, call, kinds[id]);
    } else if (id >= CALL_SPECULATE && id <= CALL_DISCARD) {
        lower_speculation_action(lowering, call, kinds[id]);
    } else if (id < COUNT_OF(kinds)) {
        struct ir_action action = {.kind = kinds[id], .format = call->format};
        if (id == CALL_PRINT && !type_is(call->operands[0]->type, TYPE_STACK) &&
            !type_is(call->operands[0]->type, TYPE_SYMBOL))
            action.print_type = type_export(&lowering->unit->types, call->operands[0]->type);
        else if (id == CALL_PRINT)
            action.kind = IR_ACTION_TRACE;
        const struct ir_operand *values = record_nodes(lowering, action, call->operands, call->count);
        if (id == CALL_EXIT)
            ir_emit(lowering, INSTRUCTION(IR_EXIT), values, 1);
    }
}
