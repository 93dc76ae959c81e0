/* Names and subscripts: variables, associative arrays, inlines and built-ins.
 * A variable that was not declared is made by its first assignment, in the order in which clauses are checked. */
#include "lang/check.h"
#include "lang/library.h"
#include "lang/script_limits.h"

/* What a name stands for: at most one of these. */
struct meaning {
    const struct parameter *parameter;
    struct variable *variable;
    const struct symbol *inline_symbol;
    const struct builtin_variable *builtin;
    const char *other; /* describes something that has no value */
};

static struct meaning resolve(struct checker *checker, const struct syntax *name) {
    struct unit *unit = checker->unit;
    if (name->scope != SCOPE_GLOBAL)
        return (struct meaning){.variable = unit_find_variable(unit, name->scope, name->text)};
    for (size_t i = 0; i < checker->parameter_count; i++)
        if (checker->parameters[i].name && string_equals(checker->parameters[i].name, name->text))
            return (struct meaning){.parameter = &checker->parameters[i]};
    const struct builtin_variable *builtin = builtin_variable_named(name->text);
    if (builtin)
        return (struct meaning){.builtin = builtin};
    if (builtin_function_named(name->text))
        return (struct meaning){.other = "a function"};
    const struct symbol *symbol = unit_find_symbol(unit, name->text);
    if (symbol && symbol->kind == SYMBOL_TYPE)
        return (struct meaning){.other = symbol->is_library ? NULL : "a type"};
    if (symbol && symbol->kind == SYMBOL_INLINE)
        return (struct meaning){.inline_symbol = symbol};
    return (struct meaning){.variable = symbol ? symbol->variable : NULL};
}

static bool is_undefined(const struct meaning *meaning) {
    return !meaning->parameter && !meaning->variable && !meaning->inline_symbol && !meaning->builtin && !meaning->other;
}

static void suggest_variable(struct checker *checker, const struct syntax *name) {
    struct unit *unit = checker->unit;
    for (enum variable_scope scope = SCOPE_GLOBAL; scope <= SCOPE_FIRING; scope++) {
        if (scope != name->scope && unit_find_variable(unit, scope, name->text)) {
            diagnostics_hint(&unit->diagnostics, "did you mean '%s%s'?", scope_prefix(scope), name->text);
            return;
        }
    }
    struct suggestions suggestions = {.wanted = name->text};
    MAP_EACH (entry, unit_variable_names(unit, name->scope))
        suggestions_offer(&suggestions, entry->key);
    if (name->scope == SCOPE_GLOBAL) {
        builtin_suggest_variables(&suggestions);
        library_suggest(&suggestions);
    }
    diagnostics_suggest(&unit->diagnostics, &suggestions);
    if (suggestions.count == 0)
        diagnostics_hint(&unit->diagnostics, "declare it, or assign it in an earlier clause");
}

static struct node *fail_undefined(struct checker *checker, const struct syntax *name, bool has_keys) {
    struct unit *unit = checker->unit;
    checker->met_undefined = true;
    bool is_plain = name->scope == SCOPE_GLOBAL && !has_keys && !checker->is_updating;
    struct node *unknown = check_fail(checker, name->span, is_plain ? "D_IDENT_UNDEF" : "D_VAR_UNDEF",
                                      "unknown variable '%s%s'", scope_prefix(name->scope), name->text);
    if (checker->is_trial)
        return unknown;
    if (diagnostics_shows_last(&unit->diagnostics))
        suggest_variable(checker, name);
    unit_add_variable(unit, name->scope, name->text, unit->types.unknown); /* so that it is reported once */
    return unknown;
}

static struct node *fail_kernel_symbol(struct checker *checker, const struct syntax *name) {
    struct node *unknown = check_fail(checker, name->span, "D_IDENT_UNDEF",
                                      "%s is a kernel symbol, which dowse does not read", name->text);
    diagnostics_hint(&checker->unit->diagnostics,
                     "the kernel's structures are reached through the args[] of sdt probes");
    return unknown;
}

static struct node *variable_node(struct unit *unit, struct variable *variable, struct span span, struct node **keys) {
    struct node *node = node_new(unit, NODE_VARIABLE, variable->type, span, keys, variable->keys.count);
    node->variable = variable;
    return node;
}

/* NULL if a trial must not make it. */
static struct variable *make_variable(struct checker *checker, const struct syntax *name, struct type *type) {
    bool is_mistake = type_is(type, TYPE_UNKNOWN) && checker->unit->diagnostics.error_count > 0;
    return is_mistake && checker->is_trial ? NULL : unit_add_variable(checker->unit, name->scope, name->text, type);
}

static struct node *builtin_node(struct unit *unit, const struct builtin_variable *builtin, struct span span) {
    enum builtin_variable_id id = builtin->id;
    struct type *type = builtin_type(&unit->types, builtin->type);
    struct node *node = node_new(unit, id >= BUILTIN_ARG0 ? NODE_ARGUMENT : NODE_BUILTIN, type, span, NULL, 0);
    if (id >= BUILTIN_ARG0)
        node->value = id - BUILTIN_ARG0;
    else
        node->builtin = builtin;
    node->mentions_process = id == BUILTIN_PID || id == BUILTIN_TID || id == BUILTIN_PPID || id == BUILTIN_EXECNAME;
    return node;
}

static bool needs_subscript(const struct meaning *meaning) {
    return (meaning->variable && meaning->variable->keys.count > 0) ||
           (meaning->inline_symbol && meaning->inline_symbol->parameters.count > 0) ||
           (meaning->builtin && (meaning->builtin->id == BUILTIN_ARGS || meaning->builtin->id == BUILTIN_UREGS));
}

struct node *check_name(struct checker *checker, const struct syntax *syntax, struct type *new_type) {
    struct unit *unit = checker->unit;
    if (strchr(syntax->text, '`'))
        return fail_kernel_symbol(checker, syntax);
    struct meaning meaning = resolve(checker, syntax);
    if (is_undefined(&meaning) && !new_type)
        return fail_undefined(checker, syntax, false);
    if (is_undefined(&meaning) && !(meaning.variable = make_variable(checker, syntax, new_type)))
        return node_unknown(unit, syntax->span);
    if (meaning.other || needs_subscript(&meaning))
        return check_fail(checker, syntax->span, "D_IDENT_BADREF", "'%s%s' is %s, not a plain variable",
                          scope_prefix(syntax->scope), syntax->text,
                          meaning.other ? meaning.other : "an array with keys");
    if (meaning.variable)
        return variable_node(unit, meaning.variable, syntax->span, NULL);
    if (meaning.builtin)
        return builtin_node(unit, meaning.builtin, syntax->span);
    if (meaning.inline_symbol) {
        struct node *use = arena_copy(unit->arena, meaning.inline_symbol->value, sizeof(*use));
        use->span = syntax->span;
        return use;
    }
    struct node *node = node_new(unit, NODE_PARAMETER, meaning.parameter->type, syntax->span, NULL, 0);
    node->parameter = meaning.parameter;
    return node;
}

static bool require_key_count(struct checker *checker, const char *name, struct span span, size_t wanted,
                              size_t given) {
    if (wanted != given)
        check_fail(checker, span, "D_PROTO_LEN", "%s has %zu key%s, but here it is given %zu", name, wanted,
                   wanted == 1 ? "" : "s", given);
    return wanted == given;
}

static bool start_signature(struct checker *checker, struct span span, type_vector *signature, struct node **keys,
                            size_t count) {
    struct unit *unit = checker->unit;
    if (count > KEY_LIMIT) {
        check_fail(checker, span, "D_LIMIT", "the limit is %d keys", KEY_LIMIT);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        bool is_text = type_is(keys[i]->type, TYPE_ARRAY) && type_holds_text(keys[i]->type);
        if (node_is_unknown(keys[i]))
            return false;
        if (type_size(keys[i]->type) == 0 && !is_text) {
            check_fail(checker, keys[i]->span, "D_KEY_TYPE", "%s cannot be a key", node_describe(unit, keys[i]));
            return false;
        }
        VECTOR_PUSH_IN(unit->arena, signature, is_text ? unit->types.string : keys[i]->type);
    }
    return true;
}

bool check_keys(struct checker *checker, const char *name, struct span span, type_vector *signature, bool is_new,
                bool is_declared, struct node **keys, size_t count) {
    struct unit *unit = checker->unit;
    if (is_new ? !start_signature(checker, span, signature, keys, count)
               : !require_key_count(checker, name, span, signature->count, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct type **type = &signature->items[i];
        /* a[0] and then a[arg0] must not lose half of arg0: the signature grows instead. */
        if (!is_declared && type_is(*type, TYPE_INTEGER) && type_is(keys[i]->type, TYPE_INTEGER)) {
            bool differs_in_sign = keys[i]->type->real->is_signed != (*type)->real->is_signed;
            bool is_unchanged = keys[i]->kind == NODE_CONSTANT && type_wrap(*type, keys[i]->value) == keys[i]->value;
            if (type_size(keys[i]->type) > type_size(*type))
                *type = keys[i]->type;
            else if (differs_in_sign && !is_unchanged && type_size(*type) < sizeof(int64_t))
                *type = unit->types.int64;
            continue;
        }
        if (type_is(*type, TYPE_STACK) && type_is(keys[i]->type, TYPE_STACK))
            continue; /* a stack's id tells whose it is */
        struct node *key = convert_implicitly(unit, keys[i], *type);
        if (!key) {
            check_fail(checker, keys[i]->span, "D_PROTO_ARG", "key #%zu of %s is %s, but here it is %s", i + 1, name,
                       type_name(&unit->types, *type), node_describe(unit, keys[i]));
            return false;
        }
        keys[i] = key;
    }
    return true;
}

static struct node *check_associative(struct checker *checker, const struct syntax *syntax, struct variable *variable,
                                      struct type *new_type) {
    struct unit *unit = checker->unit;
    const struct syntax *name = syntax->children.items[0];
    size_t count = syntax->children.count - 1;
    struct node **keys = check_children(checker, syntax, 1);
    if (!variable && name->scope == SCOPE_FIRING)
        return check_fail(checker, name->span, "D_ARR_LOCAL", "a this-> variable cannot be an associative array");
    if (!variable && !new_type)
        return fail_undefined(checker, name, true);
    if (!variable && unit_find_variable(unit, name->scope, name->text))
        return check_fail(checker, name->span, "D_IDENT_BADREF", "'%s' is used in its own first key", name->text);
    const char *spelling = arena_printf(unit->arena, "%s%s[]", scope_prefix(name->scope), name->text);
    type_vector signature = {0};
    bool ok = check_keys(checker, spelling, syntax->span, variable ? &variable->keys : &signature, !variable,
                         variable && variable->is_declared, keys, count);
    if (!variable && (variable = make_variable(checker, name, ok ? new_type : unit->types.unknown)) && ok)
        variable->keys = signature;
    return variable && ok ? variable_node(unit, variable, syntax->span, keys) : node_unknown(unit, syntax->span);
}

struct node *check_inline_use(struct checker *checker, const struct symbol *symbol, const char *name,
                              const struct syntax *syntax, size_t first) {
    struct unit *unit = checker->unit;
    size_t count = syntax->children.count - first;
    struct node **arguments = check_children(checker, syntax, first);
    if (symbol->parameters.count != count)
        return check_fail(checker, syntax->span, "D_PROTO_LEN", "%s takes %zu argument%s, not %zu", name,
                          symbol->parameters.count, symbol->parameters.count == 1 ? "" : "s", count);
    for (size_t i = 0; i < count; i++) {
        struct type *type = symbol->parameters.items[i].type;
        bool is_address =
            symbol->is_library && type_is(arguments[i]->type, TYPE_POINTER) && type_size(type) == sizeof(uint64_t);
        struct node *argument = (is_address ? convert_by_cast : convert_implicitly)(unit, arguments[i], type);
        if (!argument)
            return check_fail(checker, arguments[i]->span, "D_PROTO_ARG", "argument #%zu of %s is %s, not %s", i + 1,
                              name, type_name(&unit->types, type), node_describe(unit, arguments[i]));
        arguments[i] = argument;
    }
    arguments[count] = symbol->value;
    struct node *bind = node_new(unit, NODE_BIND, symbol->value->type, syntax->span, arguments, count + 1);
    bind->parameter = symbol->parameters.items;
    return bind;
}

static struct node *check_builtin_array(struct checker *checker, const struct syntax *syntax,
                                        const struct builtin_variable *builtin) {
    struct node *index = check_expression(checker, syntax->children.items[1]);
    if (syntax->children.count != 2)
        return check_fail(checker, syntax->span, "D_PROTO_LEN", "%s[] takes one index", builtin->name);
    if (node_is_unknown(index))
        return index;
    if (!node_is_integer_constant(index))
        return check_fail(checker, index->span, "D_PROTO_ARG", "the index of %s[] is an integer constant",
                          builtin->name);
    if (builtin->id == BUILTIN_ARGS)
        return check_typed_argument(checker, index->value, syntax->span);
    if (index->value < 0 || index->value >= LIBRARY_REGISTER_COUNT)
        return check_fail(checker, index->span, "D_REGS_IDX", "there is no register %ld; use a name such as R_RAX",
                          index->value);
    struct node *node = node_new(checker->unit, NODE_REGISTER, checker->unit->types.uint64, syntax->span, NULL, 0);
    node->value = index->value;
    return node;
}

struct node *check_index(struct checker *checker, const struct syntax *syntax, struct type *new_type) {
    const struct syntax *base = syntax->children.items[0];
    if (syntax_names_aggregation(syntax))
        return check_aggregation(checker, syntax);
    if (base->kind == SYNTAX_NAME && !strchr(base->text, '`')) {
        struct meaning meaning = resolve(checker, base);
        if (is_undefined(&meaning) || (meaning.variable && needs_subscript(&meaning)))
            return check_associative(checker, syntax, meaning.variable, new_type);
        if (meaning.inline_symbol && needs_subscript(&meaning))
            return check_inline_use(checker, meaning.inline_symbol, base->text, syntax, 1);
        if (meaning.builtin && needs_subscript(&meaning))
            return check_builtin_array(checker, syntax, meaning.builtin);
    }
    struct node **operands = check_children(checker, syntax, 0);
    if (syntax->children.count > 2 && !node_is_unknown(operands[0]))
        return check_fail(checker, syntax->span, "D_ARR_BADREF", "only an associative array takes several keys");
    return check_element(checker, operands[0], operands[1], syntax->span);
}
