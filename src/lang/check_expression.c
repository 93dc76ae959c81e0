/* Checks an expression by its kind; operators, calls, members and variables have files of their own. */
#include "lang/check.h"

struct node **check_children(struct checker *checker, const struct syntax *syntax, size_t first) {
    size_t count = syntax->children.count - first;
    struct node **nodes = ARENA_ARRAY(checker->unit->arena, struct node *, count + 2);
    for (size_t i = 0; i < count; i++)
        nodes[i] = check_expression(checker, syntax->children.items[first + i]);
    return nodes;
}

static struct node *check_string(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    uint64_t longest = unit->types.string->count - 1;
    if (strlen(syntax->text) > longest)
        diagnostics_warn(&unit->diagnostics, syntax->span,
                         "this string is cut to %lu bytes; -x strsize=%zu keeps it whole", longest,
                         strlen(syntax->text));
    return node_string(unit, syntax->text, syntax->span);
}

static struct node *check_cast(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    struct node *operand = check_expression(checker, syntax->children.items[0]);
    bool is_stringof = syntax->kind == SYNTAX_STRINGOF;
    struct type *type = is_stringof ? unit->types.string : syntax->type;
    struct node *result = convert_by_cast(unit, operand, type);
    if (result)
        return result;
    return check_fail(checker, syntax->span, is_stringof ? "D_STRINGOF_TYPE" : "D_CAST_INVAL",
                      "cannot convert %s to %s", node_describe(unit, operand), type_name(&unit->types, type));
}

static struct node *check_sizeof(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    const struct type *type = syntax->type;
    if (!type) {
        const struct syntax *child = syntax->children.items[0];
        if (child->kind == SYNTAX_STRING)
            return node_constant(unit, unit->types.size, (int64_t)strlen(child->text) + 1, syntax->span);
        struct node *operand = check_expression(checker, child);
        if (node_is_unknown(operand))
            return operand;
        if (operand->kind == NODE_MEMBER && operand->member->is_bit_field)
            return check_fail(checker, syntax->span, "D_SIZEOF_BITFIELD", "a bit-field has no size in bytes");
        type = operand->type;
    }
    if (type_size(type) == 0)
        return check_fail(checker, syntax->span, "D_SIZEOF_TYPE", "the size of %s is not known",
                          type_name(&unit->types, type));
    uint64_t size = type_is(type, TYPE_STRING) ? type->real->count - 1 : type_size(type);
    return node_constant(unit, unit->types.size, (int64_t)size, syntax->span);
}

static struct node *check_translate(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    struct node *input = check_expression(checker, syntax->children.items[0]);
    if (node_is_unknown(input))
        return input;
    const struct translator *translator = translator_find(unit, input, syntax->type);
    if (!translator)
        return check_fail(checker, syntax->span, "D_XLATE_NONE", "there is no translator from %s to %s",
                          node_describe(unit, input), type_name(&unit->types, syntax->type));
    return translator_apply(unit, translator, input, type_is(syntax->type, TYPE_POINTER), syntax->span);
}

static struct node *check_comma(struct checker *checker, const struct syntax *syntax) {
    struct node **operands = check_children(checker, syntax, 0);
    for (size_t i = 0; i < 2; i++) {
        if (type_is(operands[i]->type, TYPE_DYNAMIC))
            return check_fail(checker, operands[i]->span, "D_OP_DYN", "a comma cannot join %s",
                              node_describe(checker->unit, operands[i]));
        if (node_is_action(operands[i]))
            return check_fail(checker, operands[i]->span, "D_OP_ACT", "an action is a statement: end it with ';'");
    }
    return node_new(checker->unit, NODE_COMMA, operands[1]->type, syntax->span, operands, 2);
}

struct node *check_target(struct checker *checker, const struct syntax *syntax, struct type *new_type) {
    if (syntax->kind == SYNTAX_NAME)
        return check_name(checker, syntax, new_type);
    if (syntax->kind == SYNTAX_INDEX)
        return check_index(checker, syntax, new_type);
    return check_expression(checker, syntax);
}

struct node *check_expression(struct checker *checker, const struct syntax *syntax) {
    switch (syntax->kind) {
    case SYNTAX_INTEGER:
        return node_constant(checker->unit, syntax->type, syntax->value, syntax->span);
    case SYNTAX_STRING:
        return check_string(checker, syntax);
    case SYNTAX_NAME:
        return check_name(checker, syntax, NULL);
    case SYNTAX_AGGREGATION:
        return check_aggregation(checker, syntax);
    case SYNTAX_CALL:
        return check_call(checker, syntax);
    case SYNTAX_INDEX:
        return check_index(checker, syntax, NULL);
    case SYNTAX_MEMBER:
    case SYNTAX_ARROW:
        return check_member(checker, syntax);
    case SYNTAX_UNARY:
        return check_unary(checker, syntax);
    case SYNTAX_BINARY:
        return check_binary(checker, syntax);
    case SYNTAX_ASSIGN:
        return check_assignment(checker, syntax);
    case SYNTAX_PREFIX:
    case SYNTAX_POSTFIX:
        return check_step(checker, syntax);
    case SYNTAX_CONDITIONAL:
        return check_conditional(checker, syntax);
    case SYNTAX_COMMA:
        return check_comma(checker, syntax);
    case SYNTAX_CAST:
    case SYNTAX_STRINGOF:
        return check_cast(checker, syntax);
    case SYNTAX_TRANSLATE:
        return check_translate(checker, syntax);
    case SYNTAX_SIZEOF:
        return check_sizeof(checker, syntax);
    case SYNTAX_OFFSETOF:
        return check_offsetof(checker, syntax);
    case SYNTAX_BLOCK:
    case SYNTAX_IF:
        break;
    }
    return check_fail(checker, syntax->span, "D_SYNTAX", "a statement has no value");
}
