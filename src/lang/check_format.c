/* Formats, checked against the values or the aggregation keys that they will print.
 * A value is printed by its own size, so a length such as the l of %ld is allowed with any integer. */
#include "lang/check.h"

struct matching {
    struct checker *checker;
    const struct node *call;
    struct node **values; /* of a printa(), stand-ins for the keys, which cannot be converted */
    size_t count, used;
    bool is_printa;
};

/* The value as the conversion prints it, or NULL if it cannot; `wanted` says what it could. */
static struct node *fit(struct matching *matching, const struct format_piece *piece, struct node *value,
                        const char **wanted) {
    struct unit *unit = matching->checker->unit;
    const struct type *type = value->type;
    switch (piece->conversion) {
    case 's':
    case 'S':
        *wanted = "a string";
        if (matching->is_printa || !type_holds_text(type))
            return type_is(type, TYPE_STRING) ? value : NULL;
        return convert_implicitly(unit, value, unit->types.string);
    case 'e':
    case 'E':
    case 'f':
    case 'g':
    case 'G':
        *wanted = "a float or a double";
        return type_is(type, TYPE_FLOAT) && type_size(type) <= sizeof(double) ? value : NULL;
    case 'k':
        *wanted = "a stack";
        return type_is(type, TYPE_STACK) ? value : NULL;
    case 'a':
    case 'A':
        *wanted = "an address or a symbol";
        if (piece->conversion == 'A' && type_is_scalar(type) && !matching->is_printa)
            return node_call(unit, builtin_function_named("uaddr"), value->span, &value, 1);
        return type_is_scalar(type) || type_is(type, TYPE_SYMBOL) ? value : NULL;
    case 'p':
    case 'x':
    case 'X':
        *wanted = "an integer or a pointer";
        if (piece->conversion == 'p' && type_is(type, TYPE_ARRAY) && !matching->is_printa)
            return convert_to_pointer(unit, value);
        return type_is_scalar(type) ? value : NULL;
    default:
        *wanted = "an integer";
        if (strchr("di", piece->conversion) && value->kind == NODE_VARIABLE &&
            variable_keeps_64_bits(value->variable)) {
            value->variable->is_formatted = true;
            if (value->variable->is_counted)
                unit_widen_variable(unit, value->variable);
        }
        return type_is(type, TYPE_INTEGER) ? value : NULL;
    }
}

static bool match_star(struct matching *matching, size_t number) {
    const struct node *call = matching->call;
    if (matching->used == matching->count) {
        check_fail(matching->checker, call->span, "D_PRINTF_DYN_PROTO",
                   "there is no value for the * of conversion #%zu", number);
        return false;
    }
    const struct node *value = matching->values[matching->used++];
    if (!type_is(value->type, TYPE_INTEGER))
        check_fail(matching->checker, value->span, "D_PRINTF_DYN_TYPE",
                   "the * of conversion #%zu needs an integer, not %s", number,
                   node_describe(matching->checker->unit, value));
    return type_is(value->type, TYPE_INTEGER);
}

static bool match_value(struct matching *matching, const struct format_piece *piece, size_t number,
                        struct node **value) {
    struct unit *unit = matching->checker->unit;
    const char *wanted = NULL;
    struct node *fitted = fit(matching, piece, *value, &wanted);
    if (fitted) {
        *value = fitted;
        return true;
    }
    check_fail(matching->checker, (*value)->span, "D_PRINTF_ARG_TYPE", "conversion #%zu, %%%s%c, needs %s, not %s",
               number, piece->aggregation ? "@" : "", piece->conversion, wanted, node_describe(unit, *value));
    if ((*value)->kind == NODE_AGGREGATION)
        diagnostics_hint(&unit->diagnostics, "printa() prints aggregations");
    else if (piece->conversion == 's' && type_is_scalar((*value)->type))
        diagnostics_hint(&unit->diagnostics, "copyinstr() reads the string at an address");
    return false;
}

static bool match_piece(struct matching *matching, const struct format_piece *piece, size_t number) {
    struct checker *checker = matching->checker;
    struct span span = matching->call->operands[0]->span;
    if ((piece->width == FORMAT_FROM_ARGUMENT && !match_star(matching, number)) ||
        (piece->precision == FORMAT_FROM_ARGUMENT && !match_star(matching, number)))
        return false;
    if (piece->aggregation && matching->is_printa) {
        struct node *total = node_constant(checker->unit, checker->unit->types.int64, 0, span);
        return match_value(matching, piece, number, &total);
    }
    if (piece->aggregation)
        check_fail(checker, span, "D_PRINTF_AGG_CONV", "only printa() has %%@ conversions");
    else if (matching->used == matching->count)
        check_fail(checker, span, "D_PRINTF_ARG_PROTO", "there is no %s for conversion #%zu, %%%c",
                   matching->is_printa ? "key" : "value", number, piece->conversion);
    else
        return match_value(matching, piece, number, &matching->values[matching->used++]);
    return false;
}

/* NULL once an error is reported. */
static const struct format *match_format(struct matching *matching) {
    struct checker *checker = matching->checker;
    const struct node *text = matching->call->operands[0];
    if (!*text->text && matching->call->function->id != CALL_FREOPEN) {
        check_fail(checker, text->span, "D_PRINTF_FMT_EMPTY", "this format is empty");
        return NULL;
    }
    struct error err = {0};
    const struct format *format = format_parse(checker->unit->arena, text->text, &err);
    if (!format) {
        check_fail(checker, text->span, "D_SYNTAX", "%s", err.message);
        if (*err.remedy)
            diagnostics_hint(&checker->unit->diagnostics, "%s", err.remedy);
        return NULL;
    }
    for (size_t i = 0; i < format->pieces.count; i++)
        if (format->pieces.items[i].conversion && !match_piece(matching, &format->pieces.items[i], i + 1))
            return NULL;
    return format;
}

static struct node *with_format(struct unit *unit, const struct node *call, const struct format *format) {
    struct node *node = node_call(unit, call->function, call->span, call->operands + 1, call->count - 1);
    node->format = format;
    return node;
}

struct node *check_printf(struct checker *checker, const struct node *call) {
    const struct node *first = call->operands[0];
    if (first->kind != NODE_STRING)
        return check_fail(checker, first->span, "D_PRINTF_ARG_FMT", "the format of %s() is a string constant",
                          call->function->name);
    if (call->function->id == CALL_FREOPEN && string_equals(first->text, "."))
        return check_fail(checker, first->span, "D_FREOPEN_INVALID",
                          "\".\" is a folder; \"\" goes back to the first output");
    struct matching matching = {checker, call, call->operands + 1, call->count - 1, 0, false};
    const struct format *format = match_format(&matching);
    if (!format)
        return node_unknown(checker->unit, call->span);
    if (matching.used < matching.count)
        return check_fail(checker, matching.values[matching.used]->span, "D_PRINTF_ARG_EXTRA",
                          "the format has no conversion for this: it takes %zu value%s", matching.used,
                          matching.used == 1 ? "" : "s");
    return with_format(checker->unit, call, format);
}

static bool keys_agree(const struct type *a, const struct type *b) {
    return (type_is_scalar(a) && a->real->kind == b->real->kind) || type_equals(a, b);
}

/* Aggregations that are printed together are joined by their keys. */
static bool check_joinable(struct checker *checker, const struct aggregation *first, const struct node *other) {
    const struct aggregation *second = other->aggregation;
    struct types *types = &checker->unit->types;
    if (first->keys.count != second->keys.count) {
        check_fail(checker, other->span, "D_PRINTA_AGGKEY", "@%s and @%s differ in their numbers of keys: %zu and %zu",
                   first->name, second->name, first->keys.count, second->keys.count);
        return false;
    }
    for (size_t i = 0; i < first->keys.count; i++) {
        if (!keys_agree(first->keys.items[i], second->keys.items[i])) {
            check_fail(checker, other->span, "D_PRINTA_AGGPROTO", "key #%zu is %s in @%s, but %s in @%s", i + 1,
                       type_name(types, first->keys.items[i]), first->name, type_name(types, second->keys.items[i]),
                       second->name);
            return false;
        }
    }
    return true;
}

struct node *check_printa(struct checker *checker, const struct node *call) {
    struct unit *unit = checker->unit;
    size_t first = call->operands[0]->kind == NODE_STRING;
    if (first == call->count)
        return check_fail(checker, call->span, "D_PRINTA_PROTO", "printa() needs an aggregation after its format");
    for (size_t i = first; i < call->count; i++) {
        const struct node *operand = call->operands[i];
        if (operand->kind != NODE_AGGREGATION)
            return check_fail(checker, operand->span, "D_PRINTA_AGGARG", "printa() needs an aggregation, not %s",
                              node_describe(unit, operand));
        if (!check_joinable(checker, call->operands[first]->aggregation, operand))
            return node_unknown(unit, call->span);
    }
    if (first == 0)
        return node_call(unit, call->function, call->span, call->operands, call->count);
    const type_vector *keys = &call->operands[first]->aggregation->keys;
    struct matching matching = {checker,     call, ARENA_ARRAY(unit->arena, struct node *, keys->count),
                                keys->count, 0,    true};
    for (size_t i = 0; i < keys->count; i++)
        matching.values[i] = node_new(unit, NODE_PARAMETER, keys->items[i], call->operands[first]->span, NULL, 0);
    const struct format *format = match_format(&matching);
    return format ? with_format(unit, call, format) : node_unknown(unit, call->span);
}
