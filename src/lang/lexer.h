/* lang/lexer.h: D text to tokens, one at a time. Macro arguments are replaced, and lines that start with # carried
 * out, on the way. A probe description is no token, so the parser asks for one by name where a clause may start.
 * After an error the lexer yields only TOKEN_END and reports nothing more, which unwinds the parser. */
#pragma once

#include "lang/unit.h"

enum token_kind {
    TOKEN_END,
    TOKEN_NAME, /* keywords too */
    TOKEN_AGGREGATION,
    TOKEN_INTEGER,
    TOKEN_FLOAT,
    TOKEN_STRING,
    TOKEN_PUNCTUATION,
    TOKEN_PREDICATE_END,
};

struct token {
    enum token_kind kind;
    struct span span;
    const char *text; /* never NULL; a string's is its value */
    int64_t value;
    struct type *type; /* of an integer */
};

struct lexer {
    struct unit *unit;
    const char *next, *line_start;
    const char *file;
    uint32_t line;
    unsigned include_depth; /* above 0 in a C header */
    bool in_predicate;
    bool failed;
};

/* `text` has only \n for line ends, and outlives the unit. */
struct lexer lexer_open(struct unit *unit, const char *file, const char *text);
struct token lexer_next(struct lexer *lexer);
/* Passes over white space, comments and directives. */
void lexer_skip_blanks(struct lexer *lexer);
/* From `start`, on the current line, up to where the lexer stands. */
struct span lexer_span(const struct lexer *lexer, const char *start);
/* Reports the error, unless there was one before; returns whether a hint may follow. */
bool lexer_fail(struct lexer *lexer, struct span span, const char *tag, const char *format, ...) PRINTF_LIKE(4, 5);
/* Fails on the character that comes next, naming it if it is one that editors and web pages slip in. */
void lexer_reject_character(struct lexer *lexer);
size_t name_length(const char *text);

/* literal.c: each reads the literal that comes next. */
void lexer_read_number(struct lexer *lexer, struct token *token);
void lexer_read_string(struct lexer *lexer, struct token *token);
void lexer_read_character(struct lexer *lexer, struct token *token);
/* Reads $1, $$1, $pid and the like. */
void lexer_read_macro(struct lexer *lexer, struct token *token);
/* The text of the macro whose name, after the dollar signs, is `name`; NULL once the lexer has failed. */
const char *lexer_macro_text(struct lexer *lexer, struct span span, const char *name, bool as_string, const char *tag);

/* directive.c: carries out the line whose # comes next, and stops at its end. */
void lexer_run_directive(struct lexer *lexer);

/* description.c */
bool lexer_at_description(struct lexer *lexer, enum script_origin origin);
struct description lexer_read_description(struct lexer *lexer, enum script_origin origin);
