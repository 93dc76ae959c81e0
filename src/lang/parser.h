/* lang/parser.h: recursive descent over the lexer's tokens. Declarations take effect at once, since they decide how
 * later text parses; clauses are kept as syntax for the checker.
 * No function returns NULL: after an error the tokens run out, and what is built from then on is thrown away. */
#pragma once

#include "lang/lexer.h"

/* Each of these three returns false, or NULL, once it has reported an error. */
bool parse_script(struct unit *unit, const struct script *script, uint32_t index);
/* Text that may hold only declarations. */
bool parse_library(struct unit *unit, const char *file, const char *text);
struct type *parse_type_text(struct unit *unit, const char *file, const char *text);

/* The rest is shared by the parser's own files. */
struct parser {
    struct unit *unit;
    struct lexer lexer;
    struct token token; /* read only when it is asked for, since what follows a clause is no token */
    bool has_token;
    struct span last; /* of the token before */
    unsigned depth;
    string_vector *words; /* NULL, or gets the text of each token that is taken */
};

struct parser parser_open(struct unit *unit, const char *file, const char *text);
const struct token *parser_peek(struct parser *parser);
struct token parser_take(struct parser *parser);
/* `text` is a keyword or a punctuation mark. */
bool parser_at(struct parser *parser, const char *text);
bool parser_accept(struct parser *parser, const char *text);
void parser_expect(struct parser *parser, const char *text);
bool parser_at_name(struct parser *parser);
struct token parser_expect_name(struct parser *parser, const char *what);
/* Takes `closer` and returns true if it is next; also ends a list that the script's end cuts short. */
bool parser_closes(struct parser *parser, const char *closer);
/* "expected WHAT before ..." */
void parser_fail_expecting(struct parser *parser, const char *what);
/* Passes over the brackets that come next, and all that is in them. */
void parser_skip_brackets(struct parser *parser);
/* Fails unless a list of `count` members, probes or the like may grow. */
void parser_require_room(struct parser *parser, size_t count, const char *what);
/* Call around whatever recurses. Past the nesting limit the parser fails. */
void parser_enter(struct parser *parser);
void parser_leave(struct parser *parser);
#define parser_fail(parser, ...) lexer_fail(&(parser)->lexer, __VA_ARGS__)

static inline bool parser_in_header(const struct parser *parser) {
    return parser->lexer.include_depth > 0;
}

/* parse_expression.c */
struct syntax *parse_expression(struct parser *parser);
struct syntax *parse_assignment(struct parser *parser);
struct syntax *parse_block(struct parser *parser);
/* Returns false if the expression is no integer constant; the caller says so. */
bool parse_constant(struct parser *parser, int64_t *value, struct span *span);

/* parse_type.c */
enum storage {
    STORAGE_NONE,
    STORAGE_TYPEDEF,
    STORAGE_EXTERN,
    STORAGE_STATIC,
    STORAGE_AUTO,
    STORAGE_REGISTER,
    STORAGE_SELF,
    STORAGE_THIS
};

/* Those of GCC's attributes that change a layout. */
struct attributes {
    bool is_packed;
    uint64_t alignment;
    uint64_t mode_size;
};

struct specifiers {
    struct type *type;
    enum storage storage;
    struct attributes attributes;
    bool names_tag; /* a struct, union or enum, which is worth declaring alone */
    struct span span;
};

struct declarator {
    const char *name; /* NULL if it has none */
    struct span span;
    struct type *type; /* of an associative array's elements */
    parameter_vector keys;
    bool is_associative;
    struct attributes attributes;
};

bool word_is_reserved(const char *word);
bool word_starts_declaration(const char *word);
bool parser_at_type(struct parser *parser);
void parse_attributes(struct parser *parser, struct attributes *attributes);
struct specifiers parse_specifiers(struct parser *parser);

/* parse_declarator.c */
struct declarator parse_declarator(struct parser *parser, const struct specifiers *specifiers, bool may_have_name);
struct type *parse_type_name(struct parser *parser);
/* After the opening bracket, and through `closer`. A lone `void` gives none. */
parameter_vector parse_parameters(struct parser *parser, const char *closer, bool may_vary);

/* parse_record.c: each follows its keyword. */
struct type *parse_record(struct parser *parser, enum type_kind kind);
struct type *parse_enumeration(struct parser *parser);

/* parse_declaration.c */
void parse_declaration(struct parser *parser);
/* Fails unless `name` is free for a new global. */
bool parser_claim_name(struct parser *parser, const char *name, struct span span);
/* Fails unless an object can have the type. */
bool parser_require_size(struct parser *parser, const struct type *type, struct span span);

/* parse_definition.c: each follows its keyword. */
void parse_inline(struct parser *parser);
void parse_translator(struct parser *parser);
void parse_provider(struct parser *parser);
