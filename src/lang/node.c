/* Makes and describes the nodes of the checked tree. */
#include "lang/check.h"
#include "lang/script_limits.h"

struct node *node_unknown(struct unit *unit, struct span span) {
    struct node *node = ARENA_NEW(unit->arena, struct node);
    *node = (struct node){.kind = NODE_UNKNOWN, .type = unit->types.unknown, .span = span};
    return node;
}

bool node_spend(struct unit *unit, uint64_t count, struct span span) {
    unit->node_count += count;
    if (unit->node_count > NODE_LIMIT && unit->diagnostics.error_count == 0)
        diagnostics_error(&unit->diagnostics, span, "D_LIMIT", "the script exceeds the limit of %d terms", NODE_LIMIT);
    return unit->node_count <= NODE_LIMIT;
}

struct node *node_new(struct unit *unit, enum node_kind kind, struct type *type, struct span span,
                      struct node *const *operands, size_t count) {
    struct node node = {.kind = kind, .type = type, .span = span, .count = count};
    bool is_statement = kind == NODE_BLOCK || kind == NODE_IF;
    uint64_t weight = 1;
    for (size_t i = 0; i < count; i++) {
        const struct node *operand = operands[i];
        if (node_is_unknown(operand))
            return node_unknown(unit, span);
        weight += is_statement ? 0 : operand->weight;
        node.depth = MAX(node.depth, operand->depth + 1);
        node.assigns |= operand->assigns;
        node.mentions_process |= operand->mentions_process;
        node.is_destructive |= operand->is_destructive;
    }
    /* Conversions add levels that nobody wrote. */
    if (node.depth > 2 * NESTING_LIMIT || weight > EXPRESSION_LIMIT) {
        diagnostics_error(&unit->diagnostics, span, "D_LIMIT",
                          "with its inlines expanded, this exceeds the limits of %d levels and %d terms", NESTING_LIMIT,
                          EXPRESSION_LIMIT);
        return node_unknown(unit, span);
    }
    if (!node_spend(unit, 1, span))
        return node_unknown(unit, span);
    node.weight = (uint32_t)weight;
    node.assigns |= kind == NODE_ASSIGN || kind == NODE_UPDATE;
    if (count)
        node.operands = (struct node **)arena_copy(unit->arena, (const void *)operands, count * sizeof(struct node *));
    return arena_copy(unit->arena, &node, sizeof(node));
}

struct node *node_constant(struct unit *unit, struct type *type, int64_t value, struct span span) {
    struct node *node = node_new(unit, NODE_CONSTANT, type, span, NULL, 0);
    node->value = value;
    return node;
}

struct node *node_string(struct unit *unit, const char *text, struct span span) {
    struct node *node = node_new(unit, NODE_STRING, unit->types.string, span, NULL, 0);
    node->text = text;
    return node;
}

/* As the IR computes it. `b` is not zero in a division. */
static uint64_t fold_arithmetic(enum operation operation, bool is_signed, uint64_t a, uint64_t b) {
    switch (operation) {
    case OPERATION_ADD:
        return a + b;
    case OPERATION_SUBTRACT:
        return a - b;
    case OPERATION_MULTIPLY:
        return a * b;
    case OPERATION_DIVIDE:
        if (!is_signed)
            return a / b;
        return (int64_t)b == -1 ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
    case OPERATION_REMAINDER:
        if (!is_signed)
            return a % b;
        return (int64_t)b == -1 ? 0 : (uint64_t)((int64_t)a % (int64_t)b);
    case OPERATION_BIT_AND:
        return a & b;
    case OPERATION_BIT_OR:
        return a | b;
    case OPERATION_BIT_XOR:
        return a ^ b;
    case OPERATION_SHIFT_LEFT:
        return a << (b % 64);
    default:
        return is_signed ? (uint64_t)((int64_t)a >> (b % 64)) : a >> (b % 64);
    }
}

struct node *node_arithmetic(struct unit *unit, enum operation operation, struct type *type, struct span span,
                             struct node *left, struct node *right) {
    bool divides = operation == OPERATION_DIVIDE || operation == OPERATION_REMAINDER;
    if (left->kind == NODE_CONSTANT && right->kind == NODE_CONSTANT && !(divides && right->value == 0)) {
        int64_t value =
            (int64_t)fold_arithmetic(operation, type->real->is_signed, (uint64_t)left->value, (uint64_t)right->value);
        return node_constant(unit, type, type_is_int(type) ? value : type_wrap(type, value), span);
    }
    struct node *node = NODE_OF(unit, NODE_ARITHMETIC, type, span, left, right);
    node->operation = operation;
    return node;
}

static bool order_satisfies(enum operation operation, int order) {
    switch (operation) {
    case OPERATION_EQUAL:
        return order == 0;
    case OPERATION_NOT_EQUAL:
        return order != 0;
    case OPERATION_LESS:
        return order < 0;
    case OPERATION_LESS_EQUAL:
        return order <= 0;
    case OPERATION_GREATER:
        return order > 0;
    default:
        return order >= 0;
    }
}

struct node *node_compare(struct unit *unit, enum operation operation, struct span span, struct node *left,
                          struct node *right) {
    int order = 0;
    if (left->kind == NODE_CONSTANT && right->kind == NODE_CONSTANT) {
        uint64_t bias = left->type->real->is_signed ? UINT64_C(1) << 63 : 0;
        order = compare_u64((uint64_t)left->value ^ bias, (uint64_t)right->value ^ bias);
    } else if (left->kind == NODE_STRING && right->kind == NODE_STRING) {
        order = strncmp(left->text, right->text, unit->types.string->count - 1);
    } else {
        struct node *node = NODE_OF(unit, NODE_COMPARE, unit->types.integer, span, left, right);
        node->operation = operation;
        return node;
    }
    return node_constant(unit, unit->types.integer, order_satisfies(operation, order), span);
}

const struct node *node_translation(const struct node *node) {
    while (node->kind == NODE_BIND)
        node = node->operands[node->count - 1];
    return node->kind == NODE_TRANSLATE ? node : NULL;
}

const char *node_describe(struct unit *unit, const struct node *node) {
    if (!type_is(node->type, TYPE_DYNAMIC))
        return type_name(&unit->types, node->type);
    if (node_translation(node))
        return "a translated pointer";
    if (node->kind == NODE_AGGREGATE)
        return "an assignment to an aggregation";
    return node->kind == NODE_CALL ? "an aggregating function" : "an aggregation";
}

bool node_is_lvalue(const struct node *node) {
    while (node->kind == NODE_MEMBER || node->kind == NODE_INDEX)
        node = node->operands[0];
    return node->kind == NODE_VARIABLE || node->kind == NODE_DEREFERENCE;
}

struct node *check_fail(struct checker *checker, struct span span, const char *tag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diagnostics_verror(&checker->unit->diagnostics, span, tag, format, arguments);
    va_end(arguments);
    return node_unknown(checker->unit, span);
}
