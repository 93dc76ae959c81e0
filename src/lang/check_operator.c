/* Operators: which operands each takes, and the type that it works in. */
#include "lang/check.h"

static bool is_integer(const struct node *node) {
    return type_is(node->type, TYPE_INTEGER);
}

/* A pointer, an array or a string whose elements have a size. */
static bool can_step(const struct node *node) {
    return type_has_target(node->type) && type_size(node->type->real->target) > 0;
}

static struct node *fail_operand(struct checker *checker, const struct syntax *syntax, const struct node *operand,
                                 const char *tag, const char *wanted) {
    struct node *unknown = check_fail(checker, syntax->span, tag, "%s needs %s, not %s", syntax->text, wanted,
                                      node_describe(checker->unit, operand));
    if (operand->kind == NODE_AGGREGATION)
        diagnostics_hint(&checker->unit->diagnostics,
                         "an aggregation is only assigned, as in @a = sum(1), and printed");
    return unknown;
}

static struct node *fail_pair(struct checker *checker, const struct syntax *syntax, const struct node *left,
                              const struct node *right) {
    struct unit *unit = checker->unit;
    struct node *unknown =
        check_fail(checker, syntax->span, "D_OP_INCOMPAT", "%s cannot combine %s with %s",
                   *syntax->text ? syntax->text : "?:", node_describe(unit, left), node_describe(unit, right));
    bool has_string = type_is(left->type, TYPE_STRING) || type_is(right->type, TYPE_STRING);
    if (has_string && syntax->operation == OPERATION_ADD)
        diagnostics_hint(&unit->diagnostics, "strjoin() joins strings");
    else if (has_string && (left->kind == NODE_ARGUMENT || right->kind == NODE_ARGUMENT))
        diagnostics_hint(&unit->diagnostics, "copyinstr() reads the string that an argument points to");
    return unknown;
}

static struct node *compare_with_zero(struct unit *unit, enum operation operation, struct node *node,
                                      struct span span) {
    return node_compare(unit, operation, span, node, node_constant(unit, node->type, 0, span));
}

struct node *check_dereference(struct checker *checker, struct node *pointer, struct span span) {
    struct unit *unit = checker->unit;
    if (node_is_unknown(pointer))
        return pointer;
    if (pointer->kind == NODE_BIND && node_translation(pointer)) {
        struct node *bind = arena_copy(unit->arena, pointer, sizeof(*pointer));
        bind->operands =
            (struct node **)arena_copy(unit->arena, (void *)bind->operands, bind->count * sizeof(struct node *));
        bind->operands[bind->count - 1] = check_dereference(checker, bind->operands[bind->count - 1], span);
        bind->type = bind->operands[bind->count - 1]->type;
        return bind;
    }
    if (pointer->kind == NODE_TRANSLATE && type_is(pointer->type, TYPE_DYNAMIC))
        return translator_apply(unit, pointer->translator, pointer->operands[0], false, span);
    if (!type_has_target(pointer->type))
        return check_fail(checker, span, "D_DEREF_NONPTR", "%s is not a pointer", node_describe(unit, pointer));
    struct type *target = pointer->type->real->target;
    if (type_is(target, TYPE_VOID))
        return check_fail(checker, span, "D_DEREF_VOID", "a void * points to no value: cast it to another pointer");
    if (type_is(target, TYPE_FUNCTION))
        return check_fail(checker, span, "D_DEREF_FUNC", "a pointer to a function points to no value");
    if (!type_is(pointer->type, TYPE_POINTER))
        return NODE_OF(unit, NODE_INDEX, target, span, pointer, node_constant(unit, unit->types.int64, 0, span));
    return NODE_OF(unit, NODE_DEREFERENCE, target, span, pointer);
}

static struct node *check_address(struct checker *checker, const struct syntax *syntax, struct node *operand) {
    bool is_dynamic = operand->kind == NODE_BUILTIN || operand->kind == NODE_ARGUMENT ||
                      type_is(operand->type, TYPE_DYNAMIC) || node_translation(operand);
    if (operand->kind == NODE_VARIABLE || is_dynamic)
        return check_fail(checker, syntax->span, "D_ADDROF_VAR",
                          "a D variable has no address; alloca() gives memory that has");
    if (!node_is_lvalue(operand))
        return check_fail(checker, syntax->span, "D_ADDROF_LVAL", "this value is not in memory, so it has no address");
    if (operand->kind == NODE_MEMBER && operand->member->is_bit_field)
        return check_fail(checker, syntax->span, "D_ADDROF_BITFIELD", "a bit-field has no address");
    struct type *pointer = type_pointer(&checker->unit->types, operand->type);
    return NODE_OF(checker->unit, NODE_ADDRESS, pointer, syntax->span, operand);
}

/* <errno.h> defines errno as *__errno_location(), and D's own errno is what is meant. */
static bool spells_errno(const struct syntax *syntax) {
    const struct syntax *child = syntax->children.items[0];
    return syntax->text[0] == '*' && child->kind == SYNTAX_CALL && string_equals(child->text, "__errno_location");
}

struct node *check_unary(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    char mark = syntax->text[0];
    if (spells_errno(syntax))
        return check_name(checker, &(struct syntax){.kind = SYNTAX_NAME, .span = syntax->span, .text = "errno"}, NULL);
    /* As in DTrace, /!self->seen/ may be the first that is heard of a variable. */
    const struct syntax *child = syntax->children.items[0];
    bool may_be_new = mark == '!' && (child->kind == SYNTAX_INDEX || child->scope != SCOPE_GLOBAL);
    struct node *operand = check_target(checker, child, may_be_new ? unit->types.int64 : NULL);
    if (node_is_unknown(operand))
        return operand;
    if (mark == '*')
        return check_dereference(checker, operand, syntax->span);
    if (mark == '&')
        return check_address(checker, syntax, operand);
    if (mark == '!' && !type_is_scalar(operand->type))
        return fail_operand(checker, syntax, operand, "D_OP_SCALAR", "an integer or a pointer");
    if (mark == '!')
        return compare_with_zero(unit, OPERATION_EQUAL, operand, syntax->span);
    if (!is_integer(operand))
        return fail_operand(checker, syntax, operand, mark == '~' ? "D_OP_INT" : "D_OP_ARITH", "an integer");
    struct type *type = type_promote(&unit->types, operand->type);
    struct node *other = node_constant(unit, type, mark == '~' ? type_wrap(type, -1) : 0, syntax->span);
    operand = convert_scalar(unit, operand, type);
    if (mark == '-')
        return node_arithmetic(unit, OPERATION_SUBTRACT, type, syntax->span, other, operand);
    return node_arithmetic(unit, OPERATION_BIT_XOR, type, syntax->span, operand, other);
}

/* `count` elements of what `pointer` points to, in bytes. */
static struct node *scale(struct unit *unit, const struct type *pointer, struct node *count) {
    struct type *int64 = unit->types.int64;
    struct node *size = node_constant(unit, int64, (int64_t)type_size(pointer->real->target), count->span);
    return node_arithmetic(unit, OPERATION_MULTIPLY, int64, count->span, convert_scalar(unit, count, int64), size);
}

static struct node *move_pointer(struct unit *unit, enum operation operation, struct node *base, struct node *count,
                                 struct span span) {
    struct node *pointer = convert_to_pointer(unit, base);
    if (node_is_unknown(pointer))
        return pointer;
    struct node *moved =
        node_arithmetic(unit, operation, pointer->type, span, pointer, scale(unit, pointer->type, count));
    return type_is(base->type, TYPE_STRING) ? convert_by_cast(unit, moved, base->type) : moved;
}

struct node *check_element(struct checker *checker, struct node *array, struct node *index, struct span span) {
    struct unit *unit = checker->unit;
    if (node_is_unknown(array) || node_is_unknown(index))
        return node_unknown(unit, span);
    if (is_integer(array) && can_step(index))
        return check_element(checker, index, array, span);
    if (!can_step(array) || !is_integer(index))
        return check_fail(checker, span, "D_OP_INCOMPAT", "%s cannot be indexed by %s", node_describe(unit, array),
                          node_describe(unit, index));
    if (type_is(array->type, TYPE_POINTER))
        return check_dereference(checker, move_pointer(unit, OPERATION_ADD, array, index, span), span);
    return NODE_OF(unit, NODE_INDEX, array->type->real->target, span, array,
                   convert_scalar(unit, index, unit->types.int64));
}

static struct node *check_pointer_sum(struct checker *checker, const struct syntax *syntax, struct node *left,
                                      struct node *right) {
    struct unit *unit = checker->unit;
    if (can_step(left) && is_integer(right))
        return move_pointer(unit, syntax->operation, left, right, syntax->span);
    if (syntax->operation == OPERATION_ADD && is_integer(left) && can_step(right))
        return move_pointer(unit, OPERATION_ADD, right, left, syntax->span);
    if (syntax->operation == OPERATION_ADD || !can_step(left) || !can_step(right) ||
        !pointers_are_compatible(left->type, right->type))
        return fail_pair(checker, syntax, left, right);
    struct type *int64 = unit->types.int64;
    struct node *size = node_constant(unit, int64, (int64_t)type_size(left->type->real->target), syntax->span);
    struct node *bytes = node_arithmetic(unit, OPERATION_SUBTRACT, int64, syntax->span, convert_to_pointer(unit, left),
                                         convert_to_pointer(unit, right));
    return node_arithmetic(unit, OPERATION_DIVIDE, int64, syntax->span, bytes, size);
}

/* The type that integer arithmetic is done in, or NULL once an error is reported. */
static struct type *arithmetic_type(struct checker *checker, const struct syntax *syntax, const struct node *left,
                                    const struct node *right) {
    enum operation operation = syntax->operation;
    bool is_product = operation == OPERATION_MULTIPLY || operation == OPERATION_DIVIDE;
    if (!is_integer(left) || !is_integer(right)) {
        fail_operand(checker, syntax, is_integer(left) ? right : left, is_product ? "D_OP_ARITH" : "D_OP_INT",
                     "integers");
        return NULL;
    }
    if ((operation == OPERATION_DIVIDE || operation == OPERATION_REMAINDER) && node_is_null(right)) {
        check_fail(checker, syntax->span, "D_DIV_ZERO", "this divides by zero");
        return NULL;
    }
    struct types *types = &checker->unit->types;
    return operation_shifts(operation) ? type_promote(types, left->type) : type_common(types, left->type, right->type);
}

/* The type that both sides of a comparison or a ?: are converted to, or NULL if there is none. */
static struct type *shared_type(struct unit *unit, const struct node *left, const struct node *right) {
    if (is_integer(left) && is_integer(right))
        return type_common(&unit->types, left->type, right->type);
    if (type_is(left->type, TYPE_STRING) || type_is(right->type, TYPE_STRING))
        return unit->types.string;
    bool right_decides = !node_is_null(right) && (node_is_null(left) || type_points_to_void(right->type));
    struct type *type = right_decides ? right->type : left->type;
    return type_is(type, TYPE_ARRAY) ? type_pointer(&unit->types, type->real->target) : type;
}

/* Converts both to one type; false if that cannot be done. */
static bool unify(struct unit *unit, struct node **left, struct node **right) {
    struct type *type = shared_type(unit, *left, *right);
    struct node *new_left = convert_implicitly(unit, *left, type);
    struct node *new_right = convert_implicitly(unit, *right, type);
    if (!new_left || !new_right)
        return false;
    *left = new_left;
    *right = new_right;
    return true;
}

static struct node *check_logical(struct checker *checker, const struct syntax *syntax, struct node *left,
                                  struct node *right) {
    struct unit *unit = checker->unit;
    struct span span = syntax->span;
    if (!type_is_scalar(left->type) || !type_is_scalar(right->type))
        return fail_operand(checker, syntax, type_is_scalar(left->type) ? right : left, "D_OP_SCALAR",
                            "integers or pointers");
    if (syntax->operation == OPERATION_XOR)
        return node_compare(unit, OPERATION_NOT_EQUAL, span, compare_with_zero(unit, OPERATION_EQUAL, left, span),
                            compare_with_zero(unit, OPERATION_EQUAL, right, span));
    bool is_or = syntax->operation == OPERATION_OR;
    if (left->kind != NODE_CONSTANT)
        return NODE_OF(unit, is_or ? NODE_OR : NODE_AND, unit->types.integer, span, left, right);
    if ((left->value != 0) == is_or)
        return node_constant(unit, unit->types.integer, is_or, span);
    return compare_with_zero(unit, OPERATION_NOT_EQUAL, right, span);
}

struct node *check_binary(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    enum operation operation = syntax->operation;
    struct node *left = check_expression(checker, syntax->children.items[0]);
    struct node *right = check_expression(checker, syntax->children.items[1]);
    if (node_is_unknown(left) || node_is_unknown(right))
        return node_unknown(unit, syntax->span);
    if (operation >= OPERATION_AND)
        return check_logical(checker, syntax, left, right);
    if (operation_compares(operation)) {
        bool are_comparable = (type_is_scalar(left->type) || type_has_target(left->type)) && unify(unit, &left, &right);
        return are_comparable ? node_compare(unit, operation, syntax->span, left, right)
                              : fail_pair(checker, syntax, left, right);
    }
    if ((operation == OPERATION_ADD || operation == OPERATION_SUBTRACT) && !(is_integer(left) && is_integer(right)))
        return check_pointer_sum(checker, syntax, left, right);
    struct type *type = arithmetic_type(checker, syntax, left, right);
    if (!type)
        return node_unknown(unit, syntax->span);
    if (!operation_shifts(operation))
        right = convert_scalar(unit, right, type);
    return node_arithmetic(unit, operation, type, syntax->span, convert_scalar(unit, left, type), right);
}

/* Scripts choose between statements with `OPTION ? printf("...") : 1`, so the side not taken may be anything. It has
 * a say in the type only where C would give it one. */
static struct node *check_chosen(struct checker *checker, const struct syntax *chosen, const struct syntax *other) {
    struct unit *unit = checker->unit;
    struct node *result = check_expression(checker, chosen);
    if (other->has_effects || !is_integer(result))
        return result;
    struct checker trial = *checker;
    trial.is_trial = true;
    struct diagnostics_mark mark = diagnostics_mark(&unit->diagnostics);
    const struct node *unused = check_expression(&trial, other);
    if (diagnostics_rewind(&unit->diagnostics, mark) || !is_integer(unused))
        return result;
    return convert_scalar(unit, result, type_common(&unit->types, result->type, unused->type));
}

struct node *check_conditional(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    struct syntax *const *children = syntax->children.items;
    struct node *condition = check_expression(checker, children[0]);
    if (condition->kind == NODE_CONSTANT)
        return check_chosen(checker, children[condition->value ? 1 : 2], children[condition->value ? 2 : 1]);
    struct node *left = check_expression(checker, children[1]);
    struct node *right = check_expression(checker, children[2]);
    if (node_is_unknown(condition) || node_is_unknown(left) || node_is_unknown(right))
        return node_unknown(unit, syntax->span);
    if (!type_is_scalar(condition->type))
        return check_fail(checker, children[0]->span, "D_OP_SCALAR", "a condition is an integer or a pointer, not %s",
                          node_describe(unit, condition));
    if (type_is(left->type, TYPE_DYNAMIC) || type_is(right->type, TYPE_DYNAMIC))
        return check_fail(checker, syntax->span, "D_OP_DYN", "?: cannot choose %s; use if and else",
                          node_describe(unit, type_is(left->type, TYPE_DYNAMIC) ? left : right));
    if (node_is_action(left) || node_is_action(right))
        return check_fail(checker, syntax->span, "D_OP_ACT", "?: cannot choose between actions; use if and else");
    bool are_void = type_is(left->type, TYPE_VOID) && type_is(right->type, TYPE_VOID);
    if (!are_void && !unify(unit, &left, &right))
        return fail_pair(checker, syntax, left, right);
    return NODE_OF(unit, NODE_CONDITIONAL, left->type, syntax->span, condition, left, right);
}

static bool require_writable(struct checker *checker, const struct syntax *syntax, const struct node *target) {
    if (node_is_lvalue(target))
        return true;
    struct span span = syntax->children.items[0]->span;
    while (target->kind == NODE_MEMBER || target->kind == NODE_INDEX)
        target = target->operands[0];
    if (target->kind == NODE_BUILTIN || target->kind == NODE_ARGUMENT || target->kind == NODE_REGISTER ||
        target->kind == NODE_BIND || target->kind == NODE_TRANSLATE)
        check_fail(checker, span, "D_OP_WRITE", "this is read-only, so %s cannot change it", syntax->text);
    else
        check_fail(checker, span, "D_OP_LVAL", "this is not a variable, so %s cannot change it", syntax->text);
    return false;
}

/* A variable that was not declared holds whatever is put in it: a wider value, a sum, or a count that printf() shows.
 * Any other count stays an int, for the sake of the columns that DTrace gives it. */
static void widen_to_hold(struct checker *checker, const struct syntax *syntax, const struct node *target,
                          const struct node *value) {
    struct variable *variable = target->kind == NODE_VARIABLE ? target->variable : NULL;
    if (!variable || variable->is_declared || !is_integer(value) || !type_is(variable->type, TYPE_INTEGER) ||
        type_size(variable->type) == sizeof(int64_t))
        return;
    enum operation operation = syntax->operation;
    bool grows = operation == OPERATION_ADD || operation == OPERATION_SUBTRACT || operation == OPERATION_MULTIPLY ||
                 operation == OPERATION_SHIFT_LEFT;
    bool fits = value->kind == NODE_CONSTANT ? type_wrap(variable->type, value->value) == value->value
                                             : type_size(value->type) < type_size(variable->type) ||
                                                   (type_size(value->type) == type_size(variable->type) &&
                                                    value->type->real->is_signed == variable->type->real->is_signed);
    variable->is_counted |= grows;
    if (!fits || (grows && (value->kind != NODE_CONSTANT || variable->is_formatted)))
        unit_widen_variable(checker->unit, variable);
}

static struct node *check_update(struct checker *checker, const struct syntax *syntax, struct node *target,
                                 struct node *value) {
    struct unit *unit = checker->unit;
    bool is_sum = syntax->operation == OPERATION_ADD || syntax->operation == OPERATION_SUBTRACT;
    struct type *type = target->type;
    widen_to_hold(checker, syntax, target, value);
    if (is_sum && (type_is(type, TYPE_STRING) || type_is(value->type, TYPE_STRING)))
        return fail_pair(checker, syntax, target, value);
    if (is_sum && !(is_integer(target) && is_integer(value))) {
        if (!type_is(type, TYPE_POINTER) || !can_step(target))
            return fail_operand(checker, syntax, is_integer(target) ? value : target, "D_OP_VFPTR",
                                "integers, or a pointer to something of known size and an integer");
        if (!is_integer(value))
            return fail_pair(checker, syntax, target, value);
        value = scale(unit, type, value);
    } else if (!(type = arithmetic_type(checker, syntax, target, value))) {
        return node_unknown(unit, syntax->span);
    } else if (!operation_shifts(syntax->operation)) {
        value = convert_scalar(unit, value, type);
    }
    if (!require_writable(checker, syntax, target))
        return node_unknown(unit, syntax->span);
    struct node *update = NODE_OF(unit, NODE_UPDATE, target->type, syntax->span, target, value);
    update->operation = syntax->operation;
    update->working_type = type;
    update->is_postfix = syntax->kind == SYNTAX_POSTFIX;
    return update;
}

struct node *check_step(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    struct node *target = check_target(checker, syntax->children.items[0], unit->types.int64);
    if (node_is_unknown(target))
        return target;
    if (!type_is_scalar(target->type))
        return fail_operand(checker, syntax, target, "D_OP_SCALAR", "an integer or a pointer");
    return check_update(checker, syntax, target, node_constant(unit, unit->types.integer, 1, syntax->span));
}

/* The type that a variable takes from the first value assigned to it, or NULL if it can take none. */
static struct type *first_type(struct unit *unit, const struct syntax *syntax, const struct node *value) {
    if (node_is_unknown(value))
        return value->type;
    if (syntax->operation != OPERATION_NONE)
        return is_integer(value) ? unit->types.int64 : NULL;
    if (type_is(value->type, TYPE_ARRAY) && type_holds_text(value->type))
        return unit->types.string;
    return type_size(value->type) > 0 ? value->type : unit->types.unknown;
}

static struct node *check_store(struct checker *checker, const struct syntax *syntax, struct node *target,
                                struct node *value) {
    struct unit *unit = checker->unit;
    if (type_is(target->type, TYPE_ARRAY))
        return check_fail(checker, syntax->span, "D_OP_ARRFUN", "an array cannot be assigned as a whole");
    widen_to_hold(checker, syntax, target, value);
    bool is_wide = target->kind == NODE_VARIABLE && variable_keeps_64_bits(target->variable) &&
                   (type_is_int(target->type) || type_size(value->type) == sizeof(int64_t));
    struct node *converted = convert_implicitly(unit, value, is_wide ? unit->types.int64 : target->type);
    if (!converted)
        return fail_pair(checker, syntax, target, value);
    if (!require_writable(checker, syntax, target))
        return node_unknown(unit, syntax->span);
    return NODE_OF(unit, NODE_ASSIGN, target->type, syntax->span, target, converted);
}

struct node *check_assignment(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    if (syntax->operation == OPERATION_NONE && syntax_names_aggregation(syntax->children.items[0]))
        return check_aggregate(checker, syntax);
    struct node *value = check_expression(checker, syntax->children.items[1]);
    size_t errors = unit->diagnostics.error_count;
    checker->is_updating = syntax->operation != OPERATION_NONE && syntax->children.items[0]->kind == SYNTAX_NAME;
    struct node *target = check_target(checker, syntax->children.items[0], first_type(unit, syntax, value));
    checker->is_updating = false;
    if (node_is_unknown(value) || unit->diagnostics.error_count > errors)
        return node_unknown(unit, syntax->span);
    if (type_size(value->type) == 0 && syntax->operation == OPERATION_NONE && !type_holds_text(value->type))
        return check_fail(checker, syntax->children.items[1]->span, "D_OP_INCOMPAT", "%s cannot be kept in a variable",
                          node_describe(unit, value));
    if (node_is_unknown(target))
        return target;
    return syntax->operation == OPERATION_NONE ? check_store(checker, syntax, target, value)
                                               : check_update(checker, syntax, target, value);
}
