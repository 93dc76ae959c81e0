/* Declarators: the name in a declaration, and the pointers, arrays and parameters around it. */
#include "lang/parser.h"
#include "lang/script_limits.h"

enum derivation_kind { DERIVE_POINTER, DERIVE_ARRAY, DERIVE_ASSOCIATIVE, DERIVE_FUNCTION };

struct derivation {
    enum derivation_kind kind;
    struct span span;
    uint64_t count;
    parameter_vector keys;
};

/* From the name outwards: in `*a[3]`, the array and then the pointer. */
typedef VECTOR(struct derivation) derivation_vector;

static void check_parameter(struct parser *parser, const struct declarator *declarator, const parameter_vector *earlier,
                            bool is_key) {
    bool is_void = type_is(declarator->type, TYPE_VOID);
    if (declarator->is_associative || (is_void && is_key))
        parser_fail(parser, declarator->span, "D_DECL_PROTO_TYPE", "a %s cannot be %s", is_key ? "key" : "parameter",
                    is_void ? "void" : "an associative array");
    else if (is_void && declarator->name)
        parser_fail(parser, declarator->span, "D_DECL_PROTO_NAME", "a void parameter has no name");
    else if (is_void && (earlier->count > 0 || parser_at(parser, ",")))
        parser_fail(parser, declarator->span, "D_DECL_PROTO_VOID", "void must be the only parameter");
    else if (earlier->count >= (is_key ? KEY_LIMIT : MEMBER_LIMIT))
        parser_fail(parser, declarator->span, "D_LIMIT", "the limit is %zu %s", earlier->count,
                    is_key ? "keys" : "parameters");
}

/* parameters: [parameter {"," parameter}] ["," "..."] */
parameter_vector parse_parameters(struct parser *parser, const char *closer, bool may_vary) {
    parameter_vector parameters = {0};
    if (parser_accept(parser, closer))
        return parameters;
    do {
        if (parser_accept(parser, "...")) {
            if (!may_vary)
                parser_fail(parser, parser->last, "D_DECL_PROTO_VARARGS",
                            "only a function's parameters can end in ...");
            break;
        }
        struct specifiers specifiers = parse_specifiers(parser);
        if (specifiers.storage != STORAGE_NONE && specifiers.storage != STORAGE_REGISTER)
            parser_fail(parser, specifiers.span, "D_DECL_PARMCLASS", "a parameter has no storage class");
        struct declarator declarator = parse_declarator(parser, &specifiers, true);
        check_parameter(parser, &declarator, &parameters, closer[0] == ']');
        if (!type_is(declarator.type, TYPE_VOID))
            VECTOR_PUSH_IN(parser->unit->arena, &parameters, {declarator.name, declarator.type, declarator.span, 0});
    } while (parser_accept(parser, ","));
    parser_expect(parser, closer);
    return parameters;
}

/* After the opening bracket: "]" | constant "]" | parameters "]" */
static struct derivation parse_subscript(struct parser *parser) {
    struct derivation array = {.kind = DERIVE_ARRAY, .span = parser->last};
    if (parser_at_type(parser) || parser_at(parser, "...")) {
        array.kind = DERIVE_ASSOCIATIVE;
        array.keys = parse_parameters(parser, "]", false);
    } else if (!parser_accept(parser, "]")) {
        int64_t count = 0;
        bool is_constant = parse_constant(parser, &count, &array.span);
        if (!is_constant || count < 0 || (count == 0 && !parser_in_header(parser)))
            parser_fail(parser, array.span, "D_DECL_ARRSUB",
                        "an array's size is a positive constant, or its keys' types");
        array.count = (uint64_t)count;
        parser_expect(parser, "]");
    }
    return array;
}

/* After the opening parenthesis. D calls no C function, so a header's prototypes need not even be understood. */
static struct derivation parse_prototype(struct parser *parser) {
    struct derivation function = {.kind = DERIVE_FUNCTION, .span = parser->last};
    if (!parser_in_header(parser))
        parse_parameters(parser, ")", true);
    else
        while (!parser_closes(parser, ")"))
            parser_skip_brackets(parser);
    return function;
}

static size_t parse_pointers(struct parser *parser, struct declarator *declarator) {
    static const char *const qualifiers[] = {"const",      "volatile",     "restrict",    "__const",
                                             "__restrict", "__restrict__", "__volatile__"};
    size_t count = 0;
    for (bool more = true; more;) {
        parse_attributes(parser, &declarator->attributes);
        more = parser_accept(parser, "*");
        count += more;
        for (size_t i = 0; i < COUNT_OF(qualifiers) && count > 0; i++)
            more |= parser_accept(parser, qualifiers[i]);
    }
    return count;
}

/* declarator: {"*" {qualifier}} [name | "(" declarator ")"] {"[" subscript "]" | "(" parameters ")"} */
static void parse_derivations(struct parser *parser, struct declarator *declarator, derivation_vector *derivations,
                              bool may_have_name) {
    struct arena *arena = parser->unit->arena;
    parser_enter(parser);
    size_t pointers = parse_pointers(parser, declarator);
    if (may_have_name && parser_at_name(parser)) {
        struct token name = parser_take(parser);
        declarator->name = name.text;
        declarator->span = name.span;
    } else if (parser_accept(parser, "(")) {
        if (parser_at_type(parser) || parser_at(parser, ")") || parser_at(parser, "...")) {
            VECTOR_PUSH_IN(arena, derivations, parse_prototype(parser));
        } else {
            parse_derivations(parser, declarator, derivations, may_have_name);
            parser_expect(parser, ")");
        }
    }
    while (parser_at(parser, "[") || parser_at(parser, "(")) {
        bool is_array = parser_take(parser).text[0] == '[';
        VECTOR_PUSH_IN(arena, derivations, is_array ? parse_subscript(parser) : parse_prototype(parser));
    }
    for (; pointers > 0; pointers--)
        VECTOR_PUSH_IN(arena, derivations, {.kind = DERIVE_POINTER, .span = parser->last});
    parser_leave(parser);
}

static struct type *derive_array(struct parser *parser, struct type *element, const struct derivation *array) {
    if (!parser_require_size(parser, element, array->span))
        return element;
    if (array->count > TYPE_SIZE_LIMIT / MAX(type_size(element), 1)) {
        parser_fail(parser, array->span, "D_DECL_ARRBIG", "this array is larger than the limit, %d MiB",
                    TYPE_SIZE_LIMIT >> 20);
        return element;
    }
    return type_array(&parser->unit->types, element, array->count);
}

static void derive(struct parser *parser, struct declarator *declarator, const struct derivation *derivation) {
    struct types *types = &parser->unit->types;
    if (declarator->is_associative)
        parser_fail(parser, derivation->span, "D_DECL_DYNOBJ", "an associative array cannot be part of another type");
    switch (derivation->kind) {
    case DERIVE_POINTER:
        declarator->type = type_pointer(types, declarator->type);
        break;
    case DERIVE_ARRAY:
        declarator->type = derive_array(parser, declarator->type, derivation);
        break;
    case DERIVE_ASSOCIATIVE:
        declarator->is_associative = true;
        declarator->keys = derivation->keys;
        break;
    case DERIVE_FUNCTION:
        declarator->type = types->function;
        break;
    }
    if (declarator->type->real->depth > NESTING_LIMIT)
        parser_fail(parser, derivation->span, "D_LIMIT", "this type is nested deeper than the limit, %d levels",
                    NESTING_LIMIT);
}

static struct type *with_mode(struct types *types, struct type *type, uint64_t size) {
    for (size_t rank = 0; rank < RANK_COUNT && type_is(type, TYPE_INTEGER); rank++)
        if (type_size(types->signed_integers[rank]) == size)
            return type->real->is_signed ? types->signed_integers[rank] : types->unsigned_integers[rank];
    return type;
}

struct declarator parse_declarator(struct parser *parser, const struct specifiers *specifiers, bool may_have_name) {
    struct declarator declarator = {
        .span = specifiers->span, .type = specifiers->type, .attributes = specifiers->attributes};
    derivation_vector derivations = {0};
    parse_derivations(parser, &declarator, &derivations, may_have_name);
    parse_attributes(parser, &declarator.attributes);
    for (size_t i = derivations.count; i > 0 && !parser->lexer.failed; i--)
        derive(parser, &declarator, &derivations.items[i - 1]);
    declarator.type = with_mode(&parser->unit->types, declarator.type, declarator.attributes.mode_size);
    if (declarator.name && strchr(declarator.name, '`'))
        parser_fail(parser, declarator.span, "D_DECL_SCOPE", "a declared name cannot have a backquote");
    return declarator;
}

struct type *parse_type_name(struct parser *parser) {
    struct specifiers specifiers = parse_specifiers(parser);
    if (specifiers.storage != STORAGE_NONE)
        parser_fail(parser, specifiers.span, "D_SYNTAX", "expected a type, with no storage class");
    struct declarator declarator = parse_declarator(parser, &specifiers, false);
    if (declarator.is_associative)
        parser_fail(parser, declarator.span, "D_DECL_DYNOBJ", "an associative array is not a type");
    return declarator.type;
}
