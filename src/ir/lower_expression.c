/* Expressions to values. A string or a struct is used where it lies, and copied only if it might change meanwhile. */
#include "ir/lower.h"

static struct value exact(struct ir_operand operand) {
    return (struct value){operand, false};
}

struct ir_operand value_exact(struct lowering *lowering, struct value value, const struct type *type) {
    return value.is_wide ? ir_emit_extend(lowering, type, value.operand) : value.operand;
}

struct ir_operand lower_exact(struct lowering *lowering, const struct node *node) {
    return value_exact(lowering, lower_value(lowering, node), node->type);
}

static bool is_variable_place(const struct lowering *lowering, struct ir_operand operand) {
    return operand.kind == IR_GLOBAL ||
           (operand.kind == IR_FRAME && operand.value < lowering->program->firing_storage_size);
}

/* The node's value, which must outlast the assignments that follow if `must_last`. */
static struct value lower_lasting(struct lowering *lowering, const struct node *node, bool must_last) {
    struct value value = lower_value(lowering, node);
    if (!must_last || !is_variable_place(lowering, value.operand))
        return value;
    struct ir_operand copy = lowering_result(lowering, node->type);
    ir_emit_copy(lowering, node->type, copy, value.operand);
    return exact(copy);
}

/* How many of the nodes come before the last one that assigns. */
static size_t count_exposed(struct node *const *nodes, size_t count) {
    while (count > 0 && !nodes[count - 1]->assigns)
        count--;
    return count > 0 ? count - 1 : 0;
}

struct ir_operand *lower_operands(struct lowering *lowering, struct node *const *nodes, size_t count,
                                  size_t exact_count) {
    struct ir_operand *operands = ARENA_ARRAY(lowering->arena, struct ir_operand, count + 1);
    size_t exposed = count_exposed(nodes, count);
    for (size_t i = 0; i < count; i++) {
        struct value value = lower_lasting(lowering, nodes[i], i < exposed);
        operands[i] = i < exact_count ? value_exact(lowering, value, nodes[i]->type) : value.operand;
    }
    return operands;
}

struct value value_convert(struct lowering *lowering, struct value value, const struct type *from,
                           const struct type *to) {
    bool from_signed = from->real->is_signed;
    bool to_signed = to->real->is_signed;
    bool fits = type_size(from) < type_size(to) ? !from_signed || to_signed
                                                : type_size(from) == type_size(to) && from_signed == to_signed;
    if (fits && !value.is_wide)
        return value;
    return exact(ir_emit_extend(lowering, to, value.operand));
}

struct value value_arithmetic(struct lowering *lowering, enum operation operation, const struct type *type,
                              struct value a, struct value b) {
    static const struct {
        enum ir_opcode opcode;
        bool can_overflow;
    } meanings[] = {
        [OPERATION_ADD] = {IR_ADD, true},
        [OPERATION_SUBTRACT] = {IR_SUBTRACT, true},
        [OPERATION_MULTIPLY] = {IR_MULTIPLY, true},
        [OPERATION_DIVIDE] = {IR_DIVIDE, false},
        [OPERATION_REMAINDER] = {IR_REMAINDER, false},
        [OPERATION_BIT_AND] = {IR_AND, false},
        [OPERATION_BIT_OR] = {IR_OR, false},
        [OPERATION_BIT_XOR] = {IR_XOR, false},
        [OPERATION_SHIFT_LEFT] = {IR_SHIFT_LEFT, true},
        [OPERATION_SHIFT_RIGHT] = {IR_SHIFT_RIGHT, false},
    };
    bool can_overflow = meanings[operation].can_overflow;
    struct ir_operand result =
        ir_emit_arithmetic(lowering, meanings[operation].opcode, type->real->is_signed, a.operand, b.operand);
    if (type_is_int(type)) /* INT_MIN / -1 overflows too */
        return (struct value){result, can_overflow || a.is_wide || b.is_wide || operation == OPERATION_DIVIDE};
    if (can_overflow)
        return exact(ir_emit_extend(lowering, type, result));
    return (struct value){result, type_size(type) < sizeof(int64_t) && (a.is_wide || b.is_wide)};
}

struct comparison {
    enum ir_condition condition;
    struct ir_operand a, b;
};

static enum ir_condition condition_of(enum operation operation, bool is_signed, bool when) {
    static const struct {
        enum ir_condition with_sign, without_sign;
        enum operation opposite;
    } meanings[] = {
        [OPERATION_EQUAL] = {IR_EQUAL, IR_EQUAL, OPERATION_NOT_EQUAL},
        [OPERATION_NOT_EQUAL] = {IR_NOT_EQUAL, IR_NOT_EQUAL, OPERATION_EQUAL},
        [OPERATION_LESS] = {IR_LESS, IR_BELOW, OPERATION_GREATER_EQUAL},
        [OPERATION_LESS_EQUAL] = {IR_LESS_EQUAL, IR_BELOW_EQUAL, OPERATION_GREATER},
        [OPERATION_GREATER] = {IR_GREATER, IR_ABOVE, OPERATION_LESS_EQUAL},
        [OPERATION_GREATER_EQUAL] = {IR_GREATER_EQUAL, IR_ABOVE_EQUAL, OPERATION_LESS},
    };
    if (!when)
        operation = meanings[operation].opposite;
    return is_signed ? meanings[operation].with_sign : meanings[operation].without_sign;
}

/* The comparison that holds if the node's truth is `when`. */
static struct comparison lower_comparison(struct lowering *lowering, const struct node *node, bool when) {
    const struct node *left = node->operands[0];
    const struct node *right = node->operands[1];
    struct ir_operand *operands = lower_operands(lowering, node->operands, 2, 0);
    if (!type_is(left->type, TYPE_STRING))
        return (struct comparison){condition_of(node->operation, left->type->real->is_signed, when), operands[0],
                                   operands[1]};
    struct ir_operand order = lowering_register(lowering);
    bool is_in_memory = operands[0].kind == IR_FRAME || operands[0].kind == IR_GLOBAL;
    if (right->kind == NODE_STRING && !*right->text && is_in_memory)
        EMIT(lowering, INSTRUCTION(IR_LOAD, .result = order), operand_part(operands[0], 0, 1));
    else
        ir_emit_call(lowering, ABI_SUBROUTINE_STRCMP, order, operands, 2);
    return (struct comparison){condition_of(node->operation, true, when), order, operand_immediate(0)};
}

/* !x and x != 0 only pass on the truth of x. */
static bool tests_truth(const struct node *node) {
    return node->kind == NODE_COMPARE &&
           (node->operation == OPERATION_EQUAL || node->operation == OPERATION_NOT_EQUAL) &&
           node->operands[1]->kind == NODE_CONSTANT && node->operands[1]->value == 0;
}

void lower_branch(struct lowering *lowering, const struct node *node, bool when, int label) {
    if (!lowering_spend(lowering))
        return;
    if (node->kind == NODE_CONSTANT) {
        if ((node->value != 0) == when)
            ir_emit_jump(lowering, label);
    } else if (tests_truth(node)) {
        lower_branch(lowering, node->operands[0], when == (node->operation == OPERATION_NOT_EQUAL), label);
    } else if (node->kind == NODE_COMPARE) {
        struct comparison comparison = lower_comparison(lowering, node, when);
        ir_emit_branch(lowering, comparison.condition, comparison.a, comparison.b, label);
    } else if (node->kind == NODE_AND || node->kind == NODE_OR) {
        bool settles = node->kind == NODE_OR; /* the truth of the left side that makes the right one needless */
        int past = lowering_label(lowering);
        lower_branch(lowering, node->operands[0], settles, settles == when ? label : past);
        lower_branch(lowering, node->operands[1], when, label);
        ir_emit_label(lowering, past);
    } else {
        ir_emit_branch(lowering, when ? IR_NOT_EQUAL : IR_EQUAL, lower_value(lowering, node).operand,
                       operand_immediate(0), label);
    }
}

static struct value lower_truth(struct lowering *lowering, const struct node *node) {
    struct ir_operand result = lowering_register(lowering);
    if (node->kind == NODE_COMPARE) {
        struct comparison comparison = lower_comparison(lowering, node, true);
        return exact(EMIT(lowering, INSTRUCTION(IR_COMPARE, .condition = comparison.condition, .result = result),
                          comparison.a, comparison.b));
    }
    int past = lowering_label(lowering);
    ir_emit_copy(lowering, node->type, result, operand_immediate(0));
    lower_branch(lowering, node, false, past);
    ir_emit_copy(lowering, node->type, result, operand_immediate(1));
    ir_emit_label(lowering, past);
    return exact(result);
}

static struct value lower_conditional(struct lowering *lowering, const struct node *node) {
    struct value result = exact(lowering_result(lowering, node->type));
    int labels[] = {lowering_label(lowering), lowering_label(lowering)};
    lower_branch(lowering, node->operands[0], false, labels[0]);
    for (size_t side = 0; side < 2; side++) {
        uint64_t frame_top = lowering->frame_top;
        struct value value = lower_value(lowering, node->operands[1 + side]);
        ir_emit_copy(lowering, node->type, result.operand, value.operand);
        result.is_wide |= value.is_wide;
        lowering->frame_top = frame_top;
        if (side == 0)
            ir_emit_jump(lowering, labels[1]);
        ir_emit_label(lowering, labels[side]);
    }
    return result;
}

/* The text at an address, or in an array, which need not end in a NUL. */
static struct value lower_text(struct lowering *lowering, const struct node *node) {
    uint64_t most = lowering->program->string_size;
    struct ir_operand from;
    if (type_is(node->type, TYPE_ARRAY)) {
        from = lower_location(lowering, node).at;
        if (type_size(node->type) > 1) /* C code declares a name of any length as name[1] or name[] */
            most = MIN(most, type_size(node->type));
    } else {
        from = lower_value(lowering, node).operand;
    }
    struct ir_operand result = lowering_result(lowering, lowering->unit->types.string);
    if (ir_is_scalar(from))
        return exact(
            EMIT(lowering, INSTRUCTION(IR_READ_STRING, .result = result), from, operand_immediate((int64_t)most)));
    return exact(from.size ? EMIT(lowering, INSTRUCTION(IR_COPY_STRING, .result = result), from)
                           : lowering_string(lowering, ""));
}

static struct value lower_conversion(struct lowering *lowering, const struct node *node) {
    const struct node *operand = node->operands[0];
    if (type_is(node->type, TYPE_STRING))
        return lower_text(lowering, operand);
    struct value value = lower_value(lowering, operand);
    if (type_is(node->type, TYPE_VOID))
        return (struct value){0};
    return node->type->real->is_boolean ? value : value_convert(lowering, value, operand->type, node->type);
}

static struct value lower_builtin(struct lowering *lowering, const struct node *node) {
    static const enum ir_builtin meanings[] = {
        [BUILTIN_PID] = IR_BUILTIN_PID,
        [BUILTIN_TID] = IR_BUILTIN_TID,
        [BUILTIN_PPID] = IR_BUILTIN_PPID,
        [BUILTIN_PGID] = IR_BUILTIN_PGID,
        [BUILTIN_SID] = IR_BUILTIN_SID,
        [BUILTIN_UID] = IR_BUILTIN_UID,
        [BUILTIN_GID] = IR_BUILTIN_GID,
        [BUILTIN_EUID] = IR_BUILTIN_EUID,
        [BUILTIN_EGID] = IR_BUILTIN_EGID,
        [BUILTIN_CPU] = IR_BUILTIN_CPU,
        [BUILTIN_TIMESTAMP] = IR_BUILTIN_TIMESTAMP,
        [BUILTIN_WALLTIMESTAMP] = IR_BUILTIN_WALLTIMESTAMP,
        [BUILTIN_VTIMESTAMP] = IR_BUILTIN_VTIMESTAMP,
        [BUILTIN_ERRNO] = IR_BUILTIN_ERRNO,
        [BUILTIN_HASRESULT] = IR_BUILTIN_HAS_RESULT,
        [BUILTIN_ID] = IR_BUILTIN_PROBE_ID,
        [BUILTIN_UCALLER] = IR_BUILTIN_UCALLER,
        [BUILTIN_USTACKDEPTH] = IR_BUILTIN_USTACKDEPTH,
        [BUILTIN_STACK_PLACE] = IR_BUILTIN_STACK_PLACE,
        [BUILTIN_CALLER] = IR_BUILTIN_CALLER,
        [BUILTIN_STACKDEPTH] = IR_BUILTIN_STACKDEPTH,
        [BUILTIN_CURTHREAD] = IR_BUILTIN_TID, /* scripts use it only to tell threads apart */
    };
    enum builtin_variable_id id = node->builtin->id;
    uint32_t capacity = ir_string_capacity(lowering->program);
    if (id < COUNT_OF(meanings))
        return exact(ir_emit_builtin(lowering, meanings[id]));
    if (id == BUILTIN_EPID)
        return exact(operand_immediate(lowering->clause->id + 1));
    if (id == BUILTIN_EXECNAME)
        return exact((struct ir_operand){IR_EXECNAME, capacity, 0});
    return exact((struct ir_operand){IR_PROBE_FIELD, capacity, PROBE_PROVIDER + (id - BUILTIN_PROBEPROV)});
}

static struct value lower_argument(struct lowering *lowering, const struct node *node) {
    enum ir_opcode opcode = node->kind == NODE_ARGUMENT ? IR_ARGUMENT : IR_USER_REGISTER;
    struct ir_instruction read = {.opcode = opcode, .id = (uint32_t)node->value, .result = lowering_register(lowering)};
    return exact(ir_emit_extend(lowering, node->type, ir_emit(lowering, read, NULL, 0)));
}

/* All arguments are worked out before any is bound, since one of them may use the same inline. */
static struct value lower_bind(struct lowering *lowering, const struct node *node) {
    size_t count = node->count - 1;
    size_t exposed = count_exposed(node->operands, node->count);
    struct value *values = ARENA_ARRAY(lowering->arena, struct value, count);
    for (size_t i = 0; i < count; i++)
        values[i] = lower_lasting(lowering, node->operands[i], i < exposed);
    for (size_t i = 0; i < count; i++)
        lowering->bindings[node->parameter[i].index] = values[i];
    return lower_value(lowering, node->operands[count]);
}

/* A char array takes as much of the string as leaves room for a NUL; the rest of it is zero already. */
static void store_text(struct lowering *lowering, const struct location *array, struct ir_operand string) {
    if (array->at.size < 2)
        return;
    struct ir_operand copy = lowering_result(lowering, lowering->unit->types.string);
    ir_emit(lowering, INSTRUCTION(IR_ZERO, .result = copy), NULL, 0);
    ir_emit_copy(lowering, lowering->unit->types.string, copy, string);
    uint64_t size = MIN(array->at.size - 1, copy.size);
    ir_emit_copy(lowering, array->type, operand_part(array->at, 0, size), operand_part(copy, 0, size));
}

static struct value lower_translation(struct lowering *lowering, const struct node *node) {
    const struct translator *translator = node->translator;
    struct value input = lower_lasting(lowering, node->operands[0], node->assigns);
    if (type_is(node->type, TYPE_DYNAMIC))
        return (struct value){0};
    struct location output = {.type = node->type, .at = lowering_result(lowering, node->type)};
    ir_emit(lowering, INSTRUCTION(IR_ZERO, .result = output.at), NULL, 0);
    lowering->bindings[translator->input.index] = input;
    VECTOR_EACH (member, &translator->members) {
        uint64_t frame_top = lowering->frame_top;
        struct value value = lower_value(lowering, member->value);
        struct location place = location_of_member(lowering, output, &member->member);
        if (type_is(place.type, TYPE_ARRAY) && type_is(member->value->type, TYPE_STRING))
            store_text(lowering, &place, value.operand);
        else
            location_store(lowering, &place, value);
        lowering->frame_top = frame_top;
    }
    return exact(output.at);
}

static struct value lower_assignment(struct lowering *lowering, const struct node *node) {
    struct value value = lower_lasting(lowering, node->operands[1], node->operands[0]->assigns);
    struct location target = lower_location(lowering, node->operands[0]);
    return location_store(lowering, &target, value);
}

static struct value lower_stored(struct lowering *lowering, const struct node *node) {
    struct location location = lower_location(lowering, node);
    return location_load(lowering, &location);
}

static struct value lower_arithmetic(struct lowering *lowering, const struct node *node) {
    struct value left = lower_value(lowering, node->operands[0]);
    struct value right = lower_value(lowering, node->operands[1]);
    return value_arithmetic(lowering, node->operation, node->type, left, right);
}

static struct value lower_aggregate(struct lowering *lowering, const struct node *node) {
    struct ir_operand *operands = lower_operands(lowering, node->operands, node->count, node->count - 2);
    return exact(
        ir_emit(lowering, INSTRUCTION(IR_AGGREGATE, .id = (uint32_t)node->aggregation->index), operands, node->count));
}

struct value lower_value(struct lowering *lowering, const struct node *node) {
    if (!lowering_spend(lowering))
        return exact(operand_immediate(0));
    switch (node->kind) {
    case NODE_CONSTANT:
        return (struct value){operand_immediate(node->value), type_wrap(node->type, node->value) != node->value};
    case NODE_STRING:
        return exact(lowering_string(lowering, node->text));
    case NODE_VARIABLE:
    case NODE_MEMBER:
    case NODE_INDEX:
    case NODE_DEREFERENCE:
        return lower_stored(lowering, node);
    case NODE_ADDRESS:
        return exact(lower_address(lowering, node->operands[0]));
    case NODE_BUILTIN:
        return lower_builtin(lowering, node);
    case NODE_ARGUMENT:
    case NODE_REGISTER:
        return lower_argument(lowering, node);
    case NODE_PARAMETER:
        return lowering->bindings[node->parameter->index];
    case NODE_BIND:
        return lower_bind(lowering, node);
    case NODE_TRANSLATE:
        return lower_translation(lowering, node);
    case NODE_CONVERT:
        return lower_conversion(lowering, node);
    case NODE_ARITHMETIC:
        return lower_arithmetic(lowering, node);
    case NODE_COMPARE:
    case NODE_AND:
    case NODE_OR:
        return lower_truth(lowering, node);
    case NODE_CONDITIONAL:
        return lower_conditional(lowering, node);
    case NODE_COMMA:
        lower_value(lowering, node->operands[0]);
        return lower_value(lowering, node->operands[1]);
    case NODE_ASSIGN:
        return lower_assignment(lowering, node);
    case NODE_UPDATE:
        return lower_update(lowering, node);
    case NODE_CALL:
        return lower_call(lowering, node);
    case NODE_AGGREGATE:
        return lower_aggregate(lowering, node);
    case NODE_AGGREGATION: /* this and the rest have no value */
    case NODE_BLOCK:
    case NODE_IF:
    case NODE_UNKNOWN:
        break;
    }
    return (struct value){0};
}
