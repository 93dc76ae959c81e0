#include "lang/parser.h"

#include "lang/check.h"
#include "lang/script_limits.h"

struct parser parser_open(struct unit *unit, const char *file, const char *text) {
    struct parser parser = {.unit = unit, .lexer = lexer_open(unit, file, text)};
    parser.last = lexer_span(&parser.lexer, text);
    return parser;
}

const struct token *parser_peek(struct parser *parser) {
    if (!parser->has_token || parser->lexer.failed)
        parser->token = lexer_next(&parser->lexer);
    parser->has_token = true;
    return &parser->token;
}

struct token parser_take(struct parser *parser) {
    struct token token = *parser_peek(parser);
    parser->has_token = false;
    if (token.kind != TOKEN_END)
        parser->last = token.span;
    if (token.kind != TOKEN_END && parser->words)
        VECTOR_PUSH_IN(parser->unit->arena, parser->words,
                       arena_strndup(parser->unit->arena, token.span.start, token.span.length));
    return token;
}

bool parser_at(struct parser *parser, const char *text) {
    const struct token *token = parser_peek(parser);
    return (token->kind == TOKEN_PUNCTUATION || token->kind == TOKEN_NAME) && token->text[0] == text[0] &&
           string_equals(token->text, text);
}

bool parser_accept(struct parser *parser, const char *text) {
    if (!parser_at(parser, text))
        return false;
    parser_take(parser);
    return true;
}

void parser_fail_expecting(struct parser *parser, const char *what) {
    const struct token *token = parser_peek(parser);
    struct span after_last = parser->last;
    after_last.start += after_last.length;
    after_last.length = 0;
    if (token->kind == TOKEN_END) {
        parser_fail(parser, after_last, "D_SYNTAX", "expected %s, but the script ends here", what);
        return;
    }
    /* A mark that is missing belongs at the end of the line before, not at whatever comes next. */
    bool is_left_out = what[0] == '\'' && token->span.line_start != after_last.line_start;
    parser_fail(parser, is_left_out ? after_last : token->span, "D_SYNTAX", "expected %s before '%.*s'", what,
                (int)MIN(token->span.length, 40), token->span.start);
}

void parser_expect(struct parser *parser, const char *text) {
    if (!parser_accept(parser, text) && !parser->lexer.failed)
        parser_fail_expecting(parser, arena_printf(parser->unit->arena, "'%s'", text));
}

bool parser_at_name(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    return token->kind == TOKEN_NAME && !word_is_reserved(token->text);
}

struct token parser_expect_name(struct parser *parser, const char *what) {
    if (!parser_at_name(parser))
        parser_fail_expecting(parser, what);
    return parser_take(parser);
}

bool parser_closes(struct parser *parser, const char *closer) {
    if (parser_peek(parser)->kind != TOKEN_END)
        return parser_accept(parser, closer);
    parser_expect(parser, closer);
    return true;
}

void parser_skip_brackets(struct parser *parser) {
    long depth = 0;
    do {
        if (parser_peek(parser)->kind == TOKEN_END) {
            parser_fail_expecting(parser, "a closing bracket");
            return;
        }
        struct token token = parser_take(parser);
        if (token.kind == TOKEN_PUNCTUATION)
            depth += (strchr("([{", token.text[0]) != NULL) - (strchr(")]}", token.text[0]) != NULL);
    } while (depth > 0);
}

void parser_require_room(struct parser *parser, size_t count, const char *what) {
    if (count >= MEMBER_LIMIT)
        parser_fail(parser, parser->last, "D_LIMIT", "the limit is %d %s", MEMBER_LIMIT, what);
    /* Adding to a list searches it first. */
    if (!parser->lexer.failed && !node_spend(parser->unit, count / 64, parser->last))
        parser->lexer.failed = true;
}

void parser_enter(struct parser *parser) {
    if (++parser->depth > NESTING_LIMIT)
        parser_fail(parser, parser->last, "D_LIMIT", "this is nested deeper than the limit, %d levels", NESTING_LIMIT);
}

void parser_leave(struct parser *parser) {
    parser->depth--;
}
