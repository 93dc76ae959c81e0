/* Calls of the actions that the caller added to a script, such as those of an instrument's tracks. */
#include "lang/check.h"
#include "lang/parser.h"

#include <inttypes.h>

static const struct script *script_of(const struct checker *checker) {
    const struct unit *unit = checker->unit;
    return checker->description && !unit->in_library ? &unit->request->scripts.items[unit->current_script] : NULL;
}

void check_suggest_events(const struct checker *checker, struct suggestions *suggestions) {
    const struct script *script = script_of(checker);
    for (size_t i = 0; script && i < script->actions.count; i++)
        suggestions_offer(suggestions, script->actions.items[i].name);
}

static struct node *as_word(struct unit *unit, struct node *value) {
    if (!type_is_scalar(value->type) && !type_is(value->type, TYPE_ARRAY))
        return NULL;
    return convert_by_cast(unit, value, unit->types.uint64);
}

/* An address goes through an inline, so that it is computed once and NULL is no fault. */
static struct node *as_string(struct unit *unit, struct node *value) {
    if (!type_is_scalar(value->type))
        return convert_implicitly(unit, value, unit->types.string);
    const struct symbol *text_at = unit_find_symbol(unit, "__text_at");
    struct node *address = as_word(unit, value);
    if (!address || !text_at || !text_at->is_library)
        return NULL;
    struct node *bind = NODE_OF(unit, NODE_BIND, text_at->value->type, value->span, address, text_at->value);
    bind->parameter = text_at->parameters.items;
    return bind;
}

static struct node *convert_value(struct checker *checker, const char *action, char letter, struct node *value) {
    struct unit *unit = checker->unit;
    if (node_is_unknown(value))
        return value;
    struct node *converted = letter == 's' ? as_string(unit, value) : as_word(unit, value);
    const char *wanted = letter == 's' ? "a string or its address" : "an integer or a pointer";
    if (letter == 'd') {
        converted = type_is(value->type, TYPE_FLOAT) && type_size(value->type) <= sizeof(double) ? value : NULL;
        wanted = "a float or a double";
    }
    if (!converted)
        return check_fail(checker, value->span, "D_PROTO_ARG", "this column of %s() takes %s, not %s", action, wanted,
                          node_describe(unit, value));
    return letter == 'A' ? node_call(unit, builtin_function_named("uaddr"), value->span, &converted, 1) : converted;
}

static struct node *check_text(struct checker *checker, const struct script_action *action, const char *text) {
    struct parser parser = parser_open(checker->unit, action->name, text);
    return check_expression(checker, parse_expression(&parser));
}

static struct node *check_argument(struct checker *checker, const struct script_action *action, size_t index,
                                   const struct syntax *syntax) {
    if (!(action->optional >> index & 1) || syntax->kind != SYNTAX_NAME || !string_equals(syntax->text, "arg1"))
        return check_expression(checker, syntax);
    return check_text(checker, action,
                      arena_printf(checker->unit->arena, "hasresult ? arg1 : %#" PRIx64, SCRIPT_UNSEEN));
}

static struct node *check_action(struct checker *checker, const struct script_action *action,
                                 const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    size_t count = strlen(action->parameters);
    if (syntax->children.count != count)
        return check_fail(checker, syntax->span, "D_PROTO_LEN", "%s() takes %zu argument%s, not %zu", action->name,
                          count, count == 1 ? "" : "s", syntax->children.count);
    size_t total = 1 + count + action->extra_values.count;
    struct node **operands = ARENA_ARRAY(unit->arena, struct node *, total);
    operands[0] = node_constant(unit, unit->types.int64, action->tag, syntax->span);
    for (size_t i = 0; i < count; i++)
        operands[1 + i] = convert_value(checker, action->name, action->parameters[i],
                                        check_argument(checker, action, i, syntax->children.items[i]));
    for (size_t i = 0; i < action->extra_values.count; i++)
        operands[1 + count + i] = check_text(checker, action, action->extra_values.items[i]);
    return node_call(unit, builtin_function_named("<event>"), syntax->span, operands, total);
}

struct node *check_event(struct checker *checker, const struct syntax *syntax) {
    const struct script *script = script_of(checker);
    for (size_t i = 0; script && i < script->actions.count; i++)
        if (string_equals(script->actions.items[i].name, syntax->text))
            return check_action(checker, &script->actions.items[i], syntax);
    return NULL;
}
