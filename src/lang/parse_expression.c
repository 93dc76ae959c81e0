/* Expressions and statements. The grammar is C's, less its loops, with ^^ between && and ||. */
#include "lang/check.h"
#include "lang/parser.h"
#include "lang/script_limits.h"

struct operator_mark {
    const char *text;
    enum operation operation;
    int precedence;
};

static const struct operator_mark binary_marks[] = {
    {"||", OPERATION_OR, 1},         {"^^", OPERATION_XOR, 2},         {"&&", OPERATION_AND, 3},
    {"|", OPERATION_BIT_OR, 4},      {"^", OPERATION_BIT_XOR, 5},      {"&", OPERATION_BIT_AND, 6},
    {"==", OPERATION_EQUAL, 7},      {"!=", OPERATION_NOT_EQUAL, 7},   {"<", OPERATION_LESS, 8},
    {">", OPERATION_GREATER, 8},     {"<=", OPERATION_LESS_EQUAL, 8},  {">=", OPERATION_GREATER_EQUAL, 8},
    {"<<", OPERATION_SHIFT_LEFT, 9}, {">>", OPERATION_SHIFT_RIGHT, 9}, {"+", OPERATION_ADD, 10},
    {"-", OPERATION_SUBTRACT, 10},   {"*", OPERATION_MULTIPLY, 11},    {"/", OPERATION_DIVIDE, 11},
    {"%", OPERATION_REMAINDER, 11},  {NULL, OPERATION_NONE, 0},
};

static const struct operator_mark assignment_marks[] = {
    {"=", OPERATION_NONE, 0},         {"+=", OPERATION_ADD, 0},          {"-=", OPERATION_SUBTRACT, 0},
    {"*=", OPERATION_MULTIPLY, 0},    {"/=", OPERATION_DIVIDE, 0},       {"%=", OPERATION_REMAINDER, 0},
    {"&=", OPERATION_BIT_AND, 0},     {"|=", OPERATION_BIT_OR, 0},       {"^=", OPERATION_BIT_XOR, 0},
    {"<<=", OPERATION_SHIFT_LEFT, 0}, {">>=", OPERATION_SHIFT_RIGHT, 0}, {NULL, OPERATION_NONE, 0},
};

static const struct operator_mark step_marks[] = {
    {"++", OPERATION_ADD, 0}, {"--", OPERATION_SUBTRACT, 0}, {NULL, OPERATION_NONE, 0}};

static struct syntax *parse_unary(struct parser *parser);
static struct syntax *parse_statement(struct parser *parser);

static const struct operator_mark *peek_mark(struct parser *parser, const struct operator_mark *marks) {
    while (marks->text && !parser_at(parser, marks->text))
        marks++;
    return marks->text ? marks : NULL;
}

static struct syntax *syntax_new(struct parser *parser, enum syntax_kind kind, struct span span) {
    struct syntax *syntax = ARENA_NEW(parser->unit->arena, struct syntax);
    bool has_effects = kind == SYNTAX_CALL || kind == SYNTAX_ASSIGN || kind == SYNTAX_PREFIX || kind == SYNTAX_POSTFIX;
    *syntax = (struct syntax){.kind = kind, .span = span, .text = "", .has_effects = has_effects};
    return syntax;
}

/* Adds a child, and stretches the parent over what has been read. */
static struct syntax *adopt(struct parser *parser, struct syntax *parent, struct syntax *child) {
    VECTOR_PUSH_IN(parser->unit->arena, &parent->children, child);
    parent->span = span_join(parent->span, parser->last);
    parent->has_effects |= child->has_effects;
    parent->depth = MAX(parent->depth, child->depth + 1);
    if (parent->depth > NESTING_LIMIT)
        parser_fail(parser, parser->last, "D_LIMIT", "this is nested deeper than the limit, %d levels", NESTING_LIMIT);
    return parent;
}

/* Takes the mark, and starts its node with the operand that came before it, if any. */
static struct syntax *start_operator(struct parser *parser, enum syntax_kind kind, const struct operator_mark *mark,
                                     struct syntax *left) {
    struct span span = parser_take(parser).span;
    struct syntax *syntax = syntax_new(parser, kind, left ? left->span : span);
    syntax->operation = mark->operation;
    syntax->text = mark->text;
    return left ? adopt(parser, syntax, left) : syntax;
}

/* list: assignment {"," assignment} */
static struct syntax *parse_list(struct parser *parser, struct syntax *parent, const char *closer) {
    do
        adopt(parser, parent, parse_assignment(parser));
    while (parser_accept(parser, ","));
    parser_expect(parser, closer);
    parent->span = span_join(parent->span, parser->last);
    return parent;
}

/* Strings that follow each other are one, as in C. */
static struct syntax *parse_string(struct parser *parser) {
    struct syntax *syntax = syntax_new(parser, SYNTAX_STRING, parser_peek(parser)->span);
    struct text joined = {0};
    while (parser_peek(parser)->kind == TOKEN_STRING)
        text_append_string(&joined, parser_take(parser).text);
    syntax->text = arena_strdup(parser->unit->arena, text_string(&joined));
    syntax->span = span_join(syntax->span, parser->last);
    text_free(&joined);
    return syntax;
}

/* "offsetof" "(" type "," name ")" */
static struct syntax *parse_offsetof(struct parser *parser) {
    struct syntax *syntax = syntax_new(parser, SYNTAX_OFFSETOF, parser->last);
    parser_expect(parser, "(");
    syntax->type = parse_type_name(parser);
    parser_expect(parser, ",");
    syntax->text = parser_expect_name(parser, "a member's name").text;
    parser_expect(parser, ")");
    syntax->span = span_join(syntax->span, parser->last);
    return syntax;
}

/* "xlate" "<" type ">" "(" expression ")" */
static struct syntax *parse_xlate(struct parser *parser) {
    struct syntax *syntax = syntax_new(parser, SYNTAX_TRANSLATE, parser->last);
    parser_expect(parser, "<");
    syntax->type = parse_type_name(parser);
    parser_expect(parser, ">");
    parser_expect(parser, "(");
    struct syntax *input = parse_expression(parser);
    parser_expect(parser, ")");
    return adopt(parser, syntax, input);
}

/* name | "self" "->" name | "this" "->" name */
static struct syntax *parse_name(struct parser *parser) {
    struct token token = parser_take(parser);
    struct syntax *syntax = syntax_new(parser, SYNTAX_NAME, token.span);
    syntax->text = token.text;
    if (string_equals(token.text, "self") || string_equals(token.text, "this")) {
        syntax->scope = token.text[0] == 's' ? SCOPE_THREAD : SCOPE_FIRING;
        parser_expect(parser, "->");
        syntax->text = parser_expect_name(parser, "a variable's name").text;
        syntax->span = span_join(syntax->span, parser->last);
    } else if (parser_at(parser, "=") || parser_at(parser, "[") || peek_mark(parser, step_marks)) {
        const struct symbol *symbol = unit_find_symbol(parser->unit, token.text);
        if (symbol && symbol->kind == SYMBOL_TYPE && symbol->is_library)
            map_put_string(&parser->unit->assigned_names, token.text, syntax);
    }
    return syntax;
}

static void fail_without_operand(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    if (token->kind == TOKEN_FLOAT)
        parser_fail(parser, token->span, "D_SYNTAX", "D has no floating-point constants");
    else if (parser_at(parser, "for") || parser_at(parser, "while") || parser_at(parser, "do"))
        parser_fail(parser, token->span, "D_SYNTAX", "D has no loops, so that every clause ends");
    else if (parser_at_type(parser))
        parser_fail(parser, token->span, "D_SYNTAX", "expected an expression; declarations go outside clauses");
    else
        parser_fail_expecting(parser, "an expression");
}

static struct syntax *parse_primary(struct parser *parser) {
    enum token_kind kind = parser_peek(parser)->kind;
    if (kind == TOKEN_STRING)
        return parse_string(parser);
    if (parser_accept(parser, "offsetof") || parser_accept(parser, "__builtin_offsetof"))
        return parse_offsetof(parser);
    if (parser_accept(parser, "xlate"))
        return parse_xlate(parser);
    if (parser_at_name(parser))
        return parse_name(parser);
    if (kind != TOKEN_INTEGER && kind != TOKEN_AGGREGATION)
        fail_without_operand(parser);
    struct token token = parser_take(parser);
    struct syntax *syntax = syntax_new(parser, kind == TOKEN_INTEGER ? SYNTAX_INTEGER : SYNTAX_AGGREGATION, token.span);
    syntax->text = token.text;
    syntax->value = token.value;
    syntax->type = token.type;
    return syntax;
}

static struct syntax *parse_call(struct parser *parser, const struct syntax *callee) {
    if (callee->kind != SYNTAX_NAME || callee->scope != SCOPE_GLOBAL)
        parser_fail(parser, callee->span, "D_FUNC_IDENT", "only a function can be called");
    struct syntax *call = syntax_new(parser, SYNTAX_CALL, callee->span);
    call->text = callee->text;
    if (!parser_accept(parser, ")"))
        return parse_list(parser, call, ")");
    call->span = span_join(call->span, parser->last);
    return call;
}

/* postfix: primary {"[" list "]" | "(" [list] ")" | "." name | "->" name | "++" | "--"} */
static struct syntax *parse_postfixes(struct parser *parser, struct syntax *left) {
    for (;;) {
        const struct operator_mark *step = peek_mark(parser, step_marks);
        if (step) {
            left = start_operator(parser, SYNTAX_POSTFIX, step, left);
        } else if (parser_accept(parser, "[")) {
            left = parse_list(parser, adopt(parser, syntax_new(parser, SYNTAX_INDEX, left->span), left), "]");
        } else if (parser_accept(parser, "(")) {
            left = parse_call(parser, left);
        } else if (parser_at(parser, ".") || parser_at(parser, "->")) {
            enum syntax_kind kind = parser_take(parser).text[0] == '.' ? SYNTAX_MEMBER : SYNTAX_ARROW;
            struct syntax *access = syntax_new(parser, kind, left->span);
            access->text = parser_expect_name(parser, "a member's name").text;
            left = adopt(parser, access, left);
        } else {
            return left;
        }
    }
}

/* What follows an opening parenthesis that starts no type. */
static struct syntax *parse_parenthesised(struct parser *parser) {
    struct span open = parser->last;
    struct syntax *inner = parse_expression(parser);
    parser_expect(parser, ")");
    enum token_kind next = parser_peek(parser)->kind;
    if (inner->kind == SYNTAX_NAME && inner->scope == SCOPE_GLOBAL &&
        (parser_at_name(parser) || next == TOKEN_INTEGER) && !parser->lexer.in_predicate)
        parser_fail(parser, inner->span, "D_SYNTAX", "unknown type '%s'", inner->text);
    if (inner->kind != SYNTAX_NAME && open.line_start == parser->last.line_start)
        inner->span = span_join(open, parser->last);
    return parse_postfixes(parser, inner);
}

/* "sizeof" "(" type ")" | "sizeof" unary */
static struct syntax *parse_sizeof(struct parser *parser) {
    struct syntax *syntax = syntax_new(parser, SYNTAX_SIZEOF, parser->last);
    if (!parser_accept(parser, "("))
        return adopt(parser, syntax, parse_unary(parser));
    if (!parser_at_type(parser))
        return adopt(parser, syntax, parse_parenthesised(parser));
    syntax->type = parse_type_name(parser);
    parser_expect(parser, ")");
    syntax->span = span_join(syntax->span, parser->last);
    return syntax;
}

/* The operator before an operand, as a node that lacks only that operand; NULL if there is none. */
static struct syntax *parse_prefix(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    const struct operator_mark *step = peek_mark(parser, step_marks);
    if (step)
        return start_operator(parser, SYNTAX_PREFIX, step, NULL);
    if (parser_accept(parser, "stringof"))
        return syntax_new(parser, SYNTAX_STRINGOF, parser->last);
    if (token->kind != TOKEN_PUNCTUATION || token->text[1] || !strchr("+-~!*&", token->text[0]))
        return NULL;
    struct syntax *syntax = syntax_new(parser, SYNTAX_UNARY, token->span);
    syntax->text = parser_take(parser).text;
    return syntax;
}

/* unary: postfix | prefix unary | "(" type ")" unary | sizeof */
static struct syntax *parse_unary(struct parser *parser) {
    parser_enter(parser);
    parser_accept(parser, "__extension__");
    struct syntax *syntax = parse_prefix(parser);
    if (syntax) {
        adopt(parser, syntax, parse_unary(parser));
    } else if (parser_accept(parser, "sizeof")) {
        syntax = parse_sizeof(parser);
    } else if (!parser_accept(parser, "(")) {
        syntax = parse_postfixes(parser, parse_primary(parser));
    } else if (parser_at_type(parser)) {
        syntax = syntax_new(parser, SYNTAX_CAST, parser->last);
        syntax->type = parse_type_name(parser);
        parser_expect(parser, ")");
        adopt(parser, syntax, parse_unary(parser));
    } else {
        syntax = parse_parenthesised(parser);
    }
    parser_leave(parser);
    return syntax;
}

/* `(foo_t *)p` reads as a product that lacks its right side. */
static void diagnose_unknown_type(struct parser *parser, const struct syntax *product) {
    const struct syntax *left = product->children.items[0];
    if (product->operation == OPERATION_MULTIPLY && left->kind == SYNTAX_NAME && parser_at(parser, ")") &&
        parser_fail(parser, left->span, "D_SYNTAX", "unknown type '%s'", left->text))
        diagnostics_hint(&parser->unit->diagnostics, "declare it, or #include its header and use -C");
}

static struct syntax *parse_binary(struct parser *parser, int lowest) {
    struct syntax *left = parse_unary(parser);
    for (const struct operator_mark *mark; (mark = peek_mark(parser, binary_marks)) && mark->precedence >= lowest;) {
        left = start_operator(parser, SYNTAX_BINARY, mark, left);
        diagnose_unknown_type(parser, left);
        adopt(parser, left, parse_binary(parser, mark->precedence + 1));
    }
    return left;
}

/* conditional: binary ["?" expression ":" conditional] */
static struct syntax *parse_conditional(struct parser *parser) {
    struct syntax *condition = parse_binary(parser, 1);
    if (!parser_accept(parser, "?"))
        return condition;
    parser_enter(parser);
    struct syntax *syntax = adopt(parser, syntax_new(parser, SYNTAX_CONDITIONAL, condition->span), condition);
    adopt(parser, syntax, parse_expression(parser));
    parser_expect(parser, ":");
    adopt(parser, syntax, parse_conditional(parser));
    parser_leave(parser);
    return syntax;
}

/* assignment: conditional [assignment-mark assignment] */
struct syntax *parse_assignment(struct parser *parser) {
    struct syntax *left = parse_conditional(parser);
    const struct operator_mark *mark = peek_mark(parser, assignment_marks);
    if (!mark)
        return left;
    parser_enter(parser);
    struct syntax *syntax = start_operator(parser, SYNTAX_ASSIGN, mark, left);
    adopt(parser, syntax, parse_assignment(parser));
    parser_leave(parser);
    return syntax;
}

/* expression: assignment {"," assignment} */
struct syntax *parse_expression(struct parser *parser) {
    struct syntax *left = parse_assignment(parser);
    while (parser_accept(parser, ",")) {
        left = adopt(parser, syntax_new(parser, SYNTAX_COMMA, left->span), left);
        adopt(parser, left, parse_assignment(parser));
    }
    return left;
}

bool parse_constant(struct parser *parser, int64_t *value, struct span *span) {
    const struct syntax *syntax = parse_conditional(parser);
    *span = syntax->span;
    *value = 0;
    if (parser->lexer.failed)
        return false;
    struct checker checker = {.unit = parser->unit};
    const struct node *node = check_expression(&checker, syntax);
    if (node_is_unknown(node))
        parser->lexer.failed = true;
    if (!node_is_integer_constant(node))
        return false;
    *value = node->value;
    return true;
}

/* A branch of an if is a block even when it has no braces. */
static struct syntax *parse_branch(struct parser *parser) {
    if (parser_at(parser, "{"))
        return parse_block(parser);
    struct syntax *block = syntax_new(parser, SYNTAX_BLOCK, parser->last);
    return parser_accept(parser, ";") ? block : adopt(parser, block, parse_statement(parser));
}

/* statement: "if" "(" expression ")" branch ["else" branch] | expression ";"
 * The last semicolon of a block may be left out. */
static struct syntax *parse_statement(struct parser *parser) {
    if (!parser_accept(parser, "if")) {
        struct syntax *expression = parse_expression(parser);
        if (!parser_at(parser, "}"))
            parser_expect(parser, ";");
        return expression;
    }
    parser_enter(parser);
    struct syntax *syntax = syntax_new(parser, SYNTAX_IF, parser->last);
    parser_expect(parser, "(");
    adopt(parser, syntax, parse_expression(parser));
    parser_expect(parser, ")");
    adopt(parser, syntax, parse_branch(parser));
    if (parser_accept(parser, "else"))
        adopt(parser, syntax, parse_branch(parser));
    parser_leave(parser);
    return syntax;
}

/* block: "{" {statement | ";"} "}" */
struct syntax *parse_block(struct parser *parser) {
    parser_expect(parser, "{");
    struct syntax *block = syntax_new(parser, SYNTAX_BLOCK, parser->last);
    while (!parser_closes(parser, "}"))
        if (!parser_accept(parser, ";"))
            adopt(parser, block, parse_statement(parser));
    return block;
}
