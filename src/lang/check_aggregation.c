/* Aggregations. The first assignment fixes an aggregation's function, keys and buckets; the others must agree. */
#include "lang/check.h"
#include "lang/script_limits.h"

/* One of the constants that shape the buckets, and the tags of what can be wrong with it. */
struct shape_parameter {
    const char *name;
    int64_t least, most;
    const char *type_tag, *value_tag, *match_tag;
};

static const struct shape_parameter linear_parameters[] = {
    {"the lower bound", INT32_MIN, INT32_MAX, "D_LQUANT_BASETYPE", "D_LQUANT_BASEVAL", "D_LQUANT_MATCHBASE"},
    {"the upper bound", INT32_MIN, INT32_MAX, "D_LQUANT_LIMTYPE", "D_LQUANT_LIMVAL", "D_LQUANT_MATCHLIM"},
    {"the step", 1, UINT16_MAX, "D_LQUANT_STEPTYPE", "D_LQUANT_STEPVAL", "D_LQUANT_MATCHSTEP"},
};

static const struct shape_parameter logarithmic_parameters[] = {
    {"the factor", 0, UINT16_MAX, "D_LLQUANT_FACTORTYPE", "D_LLQUANT_FACTORVAL", "D_LLQUANT_FACTORMATCH"},
    {"the low magnitude", 0, UINT16_MAX, "D_LLQUANT_LOWTYPE", "D_LLQUANT_LOWVAL", "D_LLQUANT_LOWMATCH"},
    {"the high magnitude", 0, UINT16_MAX, "D_LLQUANT_HIGHTYPE", "D_LLQUANT_HIGHVAL", "D_LLQUANT_HIGHMATCH"},
    {"the number of steps", 0, UINT16_MAX, "D_LLQUANT_NSTEPTYPE", "D_LLQUANT_NSTEPVAL", "D_LLQUANT_NSTEPMATCH"},
};

bool syntax_names_aggregation(const struct syntax *syntax) {
    while (syntax->kind == SYNTAX_INDEX)
        syntax = syntax->children.items[0];
    return syntax->kind == SYNTAX_AGGREGATION;
}

/* NULL once an error is reported. */
static const struct syntax *name_of(struct checker *checker, const struct syntax *syntax) {
    const struct syntax *name = syntax->kind == SYNTAX_INDEX ? syntax->children.items[0] : syntax;
    if (name->kind == SYNTAX_AGGREGATION)
        return name;
    check_fail(checker, syntax->span, "D_AGG_MDIM", "an aggregation's keys go in one pair of brackets: @a[x, y]");
    return NULL;
}

/* As in DTrace, @_ is another name for @. */
static const char *key_of(const struct syntax *name) {
    return string_equals(name->text, "_") ? "" : name->text;
}

struct node *check_aggregation(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    const struct syntax *name = name_of(checker, syntax);
    if (!name)
        return node_unknown(unit, syntax->span);
    struct aggregation *aggregation = map_get_string(&unit->aggregation_names, key_of(name));
    if (!aggregation) {
        struct node *unknown =
            check_fail(checker, name->span, "D_IDENT_UNDEF", "unknown aggregation '@%s'", name->text);
        struct suggestions suggestions = {.wanted = name->text};
        MAP_EACH (entry, &unit->aggregation_names)
            suggestions_offer(&suggestions, entry->key);
        diagnostics_suggest(&unit->diagnostics, &suggestions);
        if (suggestions.count == 0)
            diagnostics_hint(&unit->diagnostics, "the clause that assigns it must come first");
        return unknown;
    }
    if (!aggregation->function)
        return node_unknown(unit, syntax->span);
    struct node *node = node_new(unit, NODE_AGGREGATION, unit->types.dynamic, syntax->span, NULL, 0);
    node->aggregation = aggregation;
    return node;
}

static bool read_shape(struct checker *checker, const struct node *call, const struct shape_parameter *parameters,
                       size_t first, size_t count, int64_t *shape) {
    for (size_t i = first; i < count && i + 1 < call->count; i++) {
        const struct shape_parameter *parameter = &parameters[i];
        const struct node *argument = call->operands[i + 1];
        bool is_constant =
            parameter->least > 0 ? node_is_positive_constant(argument) : node_is_integer_constant(argument);
        if (!is_constant || argument->value < parameter->least || argument->value > parameter->most) {
            check_fail(checker, argument->span, is_constant ? parameter->value_tag : parameter->type_tag,
                       "%s of %s() is an integer constant from %ld to %ld", parameter->name, call->function->name,
                       parameter->least, parameter->most);
            return false;
        }
        shape[i] = argument->value;
    }
    return true;
}

static bool fail_shape(struct checker *checker, const struct node *call, const char *tag, const char *message) {
    check_fail(checker, call->span, tag, "%s", message);
    return false;
}

static bool check_linear(struct checker *checker, const struct node *call, int64_t *shape) {
    shape[2] = 1;
    if (!read_shape(checker, call, linear_parameters, 0, 2, shape))
        return false;
    if (shape[1] < shape[0])
        return fail_shape(checker, call, "D_LQUANT_MISMATCH", "the lower bound is above the upper one");
    if (!read_shape(checker, call, linear_parameters, 2, 3, shape))
        return false;
    int64_t levels = (shape[1] - shape[0]) / shape[2];
    if (levels == 0)
        return fail_shape(checker, call, "D_LQUANT_STEPLARGE", "not one step fits between the bounds");
    if (levels > BUCKET_LIMIT)
        return fail_shape(checker, call, "D_LQUANT_STEPSMALL", "this makes more than 65535 buckets: take larger steps");
    shape[1] = shape[0] + levels * shape[2];
    return true;
}

static bool check_logarithmic(struct checker *checker, const struct node *call, int64_t *shape) {
    if (!read_shape(checker, call, logarithmic_parameters, 0, COUNT_OF(logarithmic_parameters), shape))
        return false;
    int64_t factor = shape[0];
    int64_t steps = shape[3];
    if (factor < 2)
        return fail_shape(checker, call, "D_LLQUANT_FACTORSMALL", "the factor is at least 2");
    if (shape[1] >= shape[2])
        return fail_shape(checker, call, "D_LLQUANT_MAGRANGE", "the high magnitude must be above the low one");
    if (steps < factor)
        return fail_shape(checker, call, "D_LLQUANT_FACTORNSTEPS", "the number of steps is at least the factor");
    int64_t power = factor;
    while (power < steps)
        power *= factor;
    if (steps % factor != 0 || power % steps != 0)
        return fail_shape(checker, call, "D_LLQUANT_FACTOREVEN",
                          "the number of steps must be a multiple of the factor, and divide a power of it");
    power = 1;
    for (int64_t magnitude = 0; magnitude <= shape[2]; magnitude++)
        if (__builtin_mul_overflow(power, factor, &power))
            return fail_shape(checker, call, "D_LLQUANT_MAGTOOBIG",
                              "the high magnitude reaches beyond 64-bit integers");
    if ((shape[2] - shape[1] + 1) * (steps - steps / factor) > BUCKET_LIMIT)
        return fail_shape(checker, call, "D_LIMIT", "this makes more than 65535 buckets: take fewer steps");
    return true;
}

static void list_bounds(struct unit *unit, struct aggregation *aggregation) {
    const int64_t *shape = aggregation->shape;
    if (aggregation->function->id == CALL_LQUANTIZE)
        for (int64_t bound = shape[0]; bound <= shape[1]; bound += shape[2])
            VECTOR_PUSH_IN(unit->arena, &aggregation->bounds, bound);
    if (aggregation->function->id != CALL_LLQUANTIZE)
        return;
    int64_t start = 1;
    for (int64_t magnitude = 0; magnitude <= shape[2]; magnitude++, start *= shape[0]) {
        int64_t end = start * shape[0];
        for (int64_t bound = start; magnitude >= shape[1] && bound < end; bound += MAX(end / shape[3], 1))
            VECTOR_PUSH_IN(unit->arena, &aggregation->bounds, bound);
    }
    VECTOR_PUSH_IN(unit->arena, &aggregation->bounds, start);
}

/* Checks the call, and fills in the function and the shape that it gives. */
static bool check_function(struct checker *checker, const struct node *call, struct aggregation *use) {
    if (node_is_unknown(call))
        return false;
    if (call->kind != NODE_CALL || !(call->function->flags & FUNCTION_AGGREGATES))
        return fail_shape(checker, call, "D_AGG_FUNC",
                          "an aggregation is assigned an aggregating function, such as count() or sum()");
    use->function = call->function;
    if (call->count > 0 && !type_is_scalar(call->operands[0]->type)) {
        check_fail(checker, call->operands[0]->span, "D_AGG_SCALAR", "%s() needs an integer, not %s",
                   call->function->name, node_describe(checker->unit, call->operands[0]));
        return false;
    }
    if (call->function->id == CALL_LQUANTIZE)
        return check_linear(checker, call, use->shape);
    return call->function->id != CALL_LLQUANTIZE || check_logarithmic(checker, call, use->shape);
}

static bool check_agreement(struct checker *checker, const struct aggregation *first, const struct aggregation *use) {
    if (first->function != use->function) {
        check_fail(checker, use->span, "D_AGG_REDEF", "@%s is %s() on line %u, so it cannot be %s() here", first->name,
                   first->function->name, first->span.line, use->function->name);
        return false;
    }
    bool is_linear = use->function->id == CALL_LQUANTIZE;
    const struct shape_parameter *parameters = is_linear ? linear_parameters : logarithmic_parameters;
    for (size_t i = 0; i < (is_linear ? COUNT_OF(linear_parameters) : COUNT_OF(logarithmic_parameters)); i++) {
        if (first->shape[i] != use->shape[i]) {
            check_fail(checker, use->span, parameters[i].match_tag, "%s of @%s is %ld on line %u, but %ld here",
                       parameters[i].name, first->name, first->shape[i], first->span.line, use->shape[i]);
            return false;
        }
    }
    return true;
}

/* An aggregation whose first assignment is wrong is kept without a function, so that its uses stay quiet. */
static struct aggregation *define(struct checker *checker, const struct aggregation *use, bool is_sound) {
    struct unit *unit = checker->unit;
    if (!is_sound && checker->is_trial && unit->diagnostics.error_count > 0)
        return NULL;
    struct aggregation *aggregation = arena_copy(unit->arena, use, sizeof(*use));
    map_put_string(&unit->aggregation_names, use->name, aggregation);
    if (!is_sound) {
        aggregation->function = NULL;
        return NULL;
    }
    aggregation->index = unit->aggregations.count;
    VECTOR_PUSH_IN(unit->arena, &unit->aggregations, aggregation);
    if (node_spend(unit, 1, use->span))
        list_bounds(unit, aggregation);
    node_spend(unit, aggregation->bounds.count / 8, use->span);
    return aggregation;
}

static struct node *increment_of(struct unit *unit, const struct node *call) {
    enum builtin_function_id id = call->function->id;
    size_t place = id == CALL_LQUANTIZE ? 4 : 1;
    if (id == CALL_LLQUANTIZE)
        place = 5;
    return place < call->count ? call->operands[place] : node_constant(unit, unit->types.int64, 1, call->span);
}

struct node *check_aggregate(struct checker *checker, const struct syntax *assignment) {
    struct unit *unit = checker->unit;
    const struct syntax *target = assignment->children.items[0];
    const struct syntax *name = name_of(checker, target);
    if (!name)
        return node_unknown(unit, assignment->span);
    size_t count = name == target ? 0 : target->children.count - 1;
    struct node **operands = check_children(checker, target, name != target);
    const struct node *call = check_expression(checker, assignment->children.items[1]);
    struct aggregation use = {.name = key_of(name), .span = assignment->span};
    bool ok = check_function(checker, call, &use);
    struct aggregation *first = map_get_string(&unit->aggregation_names, use.name);
    if (first)
        ok = ok && first->function && check_agreement(checker, first, &use);
    ok = ok && check_keys(checker, arena_printf(unit->arena, "@%s", use.name), target->span,
                          first ? &first->keys : &use.keys, !first, false, operands, count);
    if (!first)
        first = define(checker, &use, ok);
    if (!ok)
        return node_unknown(unit, assignment->span);
    operands[count] = call->count > 0 ? call->operands[0] : node_constant(unit, unit->types.int64, 0, call->span);
    operands[count + 1] = increment_of(unit, call);
    struct node *node = node_new(unit, NODE_AGGREGATE, unit->types.dynamic, assignment->span, operands, count + 2);
    node->aggregation = first;
    return node;
}
