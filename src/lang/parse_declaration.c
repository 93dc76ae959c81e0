/* Declarations of variables and typedefs. Those of C's functions and objects are read and dropped. */
#include "lang/parser.h"

bool parser_claim_name(struct parser *parser, const char *name, struct span span) {
    bool is_builtin = builtin_variable_named(name) || builtin_function_named(name);
    if (is_builtin && parser_in_header(parser))
        return false; /* the built-in one stays */
    if (is_builtin)
        parser_fail(parser, span, "D_DECL_IDRED", "'%s' is built in, and cannot be declared", name);
    else if (map_get_string(&unit_scope(parser->unit)->symbols, name))
        parser_fail(parser, span, "D_DECL_IDRED", "'%s' is already declared", name);
    return !parser->lexer.failed;
}

bool parser_require_size(struct parser *parser, const struct type *type, struct span span) {
    if (type_is(type, TYPE_VOID) || type_is(type, TYPE_FUNCTION))
        parser_fail(parser, span, "D_DECL_VOIDOBJ", "%s has no size, so nothing can hold one",
                    type_is(type, TYPE_VOID) ? "void" : "a function");
    else if (type->real->is_incomplete)
        parser_fail(parser, span, "D_DECL_INCOMPLETE", "%s is not defined yet", type->real->name);
    return !parser->lexer.failed;
}

static void declare_typedef(struct parser *parser, const struct declarator *declarator) {
    struct unit *unit = parser->unit;
    const struct symbol *earlier = map_get_string(&unit_scope(unit)->symbols, declarator->name);
    if (declarator->is_associative)
        parser_fail(parser, declarator->span, "D_DECL_DYNOBJ", "an associative array is not a type");
    if (earlier && earlier->kind == SYMBOL_TYPE && type_equals(earlier->type, declarator->type))
        return;
    if (parser_claim_name(parser, declarator->name, declarator->span))
        unit_add_symbol(unit, declarator->name, SYMBOL_TYPE,
                        type_alias(&unit->types, declarator->name, declarator->type));
}

static bool declares_same(const struct variable *variable, const struct declarator *declarator) {
    bool same = type_equals(variable->type, declarator->type) && variable->keys.count == declarator->keys.count;
    for (size_t i = 0; same && i < variable->keys.count; i++)
        same = type_equals(variable->keys.items[i], declarator->keys.items[i].type);
    return same;
}

static bool can_be_variable(struct parser *parser, enum variable_scope scope, const struct declarator *declarator) {
    if (type_is(declarator->type, TYPE_ARRAY) && declarator->type->real->count == 0)
        parser_fail(parser, declarator->span, "D_DECL_ARRNULL", "an array needs a size, or its keys' types");
    if (declarator->is_associative && scope == SCOPE_FIRING)
        parser_fail(parser, declarator->span, "D_DECL_LOCASSC", "a this-> variable cannot be an associative array");
    VECTOR_EACH (key, &declarator->keys)
        if (parser_require_size(parser, key->type, key->span) && type_size(key->type) == 0)
            parser_fail(parser, key->span, "D_DECL_PROTO_TYPE", "a key cannot be empty");
    if (parser_require_size(parser, declarator->type, declarator->span) && type_size(declarator->type) == 0)
        parser_fail(parser, declarator->span, "D_DECL_INCOMPLETE", "a variable cannot be empty");
    return !parser->lexer.failed;
}

static void declare_variable(struct parser *parser, enum variable_scope scope, const struct declarator *declarator) {
    struct unit *unit = parser->unit;
    if (!can_be_variable(parser, scope, declarator))
        return;
    const struct variable *earlier = unit_find_variable(unit, scope, declarator->name);
    if (earlier) {
        if (!declares_same(earlier, declarator))
            parser_fail(parser, declarator->span, "D_DECL_IDRED", "'%s%s' is already declared differently, as %s",
                        scope_prefix(scope), earlier->name, type_name(&unit->types, earlier->type));
        return;
    }
    if (scope == SCOPE_GLOBAL && !parser_claim_name(parser, declarator->name, declarator->span))
        return;
    struct variable *variable = unit_add_variable(unit, scope, declarator->name, declarator->type);
    variable->is_declared = true;
    VECTOR_EACH (key, &declarator->keys)
        VECTOR_PUSH_IN(unit->arena, &variable->keys, key->type);
}

static void declare(struct parser *parser, const struct specifiers *specifiers, const struct declarator *declarator) {
    enum storage storage = specifiers->storage;
    bool is_function = type_is(declarator->type, TYPE_FUNCTION);
    if (storage == STORAGE_TYPEDEF)
        declare_typedef(parser, declarator);
    else if (storage == STORAGE_SELF || storage == STORAGE_THIS)
        declare_variable(parser, storage == STORAGE_SELF ? SCOPE_THREAD : SCOPE_FIRING, declarator);
    else if (storage == STORAGE_NONE && !is_function)
        declare_variable(parser, SCOPE_GLOBAL, declarator);
    else if (storage != STORAGE_EXTERN && !is_function && !parser_in_header(parser))
        parser_fail(parser, specifiers->span, "D_DECL_BADCLASS", "D's storage classes are self, this and extern");
}

/* After the equals sign. */
static void skip_initialiser(struct parser *parser) {
    if (!parser_in_header(parser) &&
        parser_fail(parser, parser->last, "D_SYNTAX", "a declaration has no initial value"))
        diagnostics_hint(&parser->unit->diagnostics, "assign it in a BEGIN clause, or make it an inline");
    while (!parser->lexer.failed && !parser_at(parser, ",") && !parser_at(parser, ";"))
        parser_skip_brackets(parser);
}

/* declaration: specifiers [declarator {"," declarator}] ";" */
void parse_declaration(struct parser *parser) {
    if (parser_accept(parser, "_Static_assert")) {
        parser_skip_brackets(parser);
        return;
    }
    struct specifiers specifiers = parse_specifiers(parser);
    if (parser_accept(parser, ";")) {
        if (!specifiers.names_tag)
            parser_fail(parser, specifiers.span, "D_DECL_USELESS", "this declares nothing");
        return;
    }
    do {
        struct declarator declarator = parse_declarator(parser, &specifiers, true);
        if (!declarator.name)
            parser_fail_expecting(parser, "a name");
        if (!declarator.name || parser->lexer.failed)
            return;
        if (parser_in_header(parser) && parser_at(parser, "{")) { /* an inline function */
            parser_skip_brackets(parser);
            return;
        }
        declare(parser, &specifiers, &declarator);
        if (parser_accept(parser, "="))
            skip_initialiser(parser);
    } while (parser_accept(parser, ","));
    parser_expect(parser, ";");
}
