/* The top level of a script: clauses, with declarations and definitions between them. */
#include "lang/parser.h"

/* Takes the next character if it is `mark`. Between descriptions the lexer cannot be asked for a token. */
static bool accept_mark(struct parser *parser, char mark) {
    struct lexer *lexer = &parser->lexer;
    lexer_skip_blanks(lexer);
    if (lexer->failed || *lexer->next != mark)
        return false;
    lexer->next++;
    parser->last = lexer_span(lexer, lexer->next - 1);
    return true;
}

static bool at_end(struct parser *parser) {
    lexer_skip_blanks(&parser->lexer);
    return parser->lexer.failed || !*parser->lexer.next;
}

static struct syntax *parse_predicate(struct parser *parser) {
    parser->lexer.in_predicate = true;
    struct syntax *predicate = parse_expression(parser);
    if (parser_peek(parser)->kind != TOKEN_PREDICATE_END)
        parser_fail_expecting(parser, "'/' to end the predicate");
    parser_take(parser);
    parser->lexer.in_predicate = false;
    return predicate;
}

/* `uint64 total;` looks like a description that something follows. */
static void fail_without_body(struct parser *parser, const struct clause *clause) {
    const struct description *first = &clause->descriptions.items[0];
    bool may_be_type = !clause->predicate_syntax && name_length(first->text) == strlen(first->text);
    bool is_followed_by_name =
        parser_peek(parser)->kind == TOKEN_NAME && parser_peek(parser)->span.line_start == first->span.line_start;
    if (may_be_type && is_followed_by_name)
        parser_fail(parser, first->span, "D_SYNTAX", "'%s' is not a type, and no '{' follows it as a probe",
                    first->text);
    else
        parser_fail_expecting(parser, clause->predicate_syntax ? "'{'" : "'{' or a /predicate/");
}

/* clause: description {"," description} ["/" expression "/"] block
 * On the command line the last block may be left out. */
static void parse_clause(struct parser *parser, enum script_origin origin, uint32_t script) {
    struct unit *unit = parser->unit;
    struct clause clause = {.script = script};
    do {
        struct description description = lexer_read_description(&parser->lexer, origin);
        VECTOR_PUSH_IN(unit->arena, &clause.descriptions, description);
        parser->last = description.span;
    } while (accept_mark(parser, ','));
    if (accept_mark(parser, '/'))
        clause.predicate_syntax = parse_predicate(parser);
    if (origin != SCRIPT_FILE && at_end(parser)) {
        struct syntax *empty = ARENA_NEW(unit->arena, struct syntax);
        *empty = (struct syntax){.kind = SYNTAX_BLOCK, .span = parser->last};
        clause.body_syntax = empty;
    } else if (parser_at(parser, "{")) {
        clause.body_syntax = parse_block(parser);
    } else {
        fail_without_body(parser, &clause);
    }
    VECTOR_PUSH_IN(unit->arena, &unit->clauses, clause);
}

/* definition: inline | translator | provider | declaration */
static void parse_definition(struct parser *parser) {
    if (!parser_in_header(parser) && parser_accept(parser, "inline"))
        parse_inline(parser);
    else if (parser_accept(parser, "translator"))
        parse_translator(parser);
    else if (parser_accept(parser, "provider"))
        parse_provider(parser);
    else
        parse_declaration(parser);
}

static void keep_definition(struct parser *parser) {
    struct unit *unit = parser->unit;
    struct definition definition = {.is_in_header = parser_in_header(parser)};
    const struct map *symbols = &unit_scope(unit)->symbols;
    size_t earlier = symbols->entries.count;
    parser->words = &definition.words;
    parse_definition(parser);
    parser->words = NULL;
    for (size_t i = earlier; i < symbols->entries.count; i++)
        if (((const struct symbol *)symbols->entries.items[i].value)->kind != SYMBOL_VARIABLE)
            VECTOR_PUSH_IN(unit->arena, &definition.names, symbols->entries.items[i].key);
    if (definition.words.count)
        VECTOR_PUSH_IN(unit->arena, &unit->definitions, definition);
}

/* script: {clause | definition | ";"} */
bool parse_script(struct unit *unit, const struct script *script, uint32_t index) {
    struct parser parser = parser_open(unit, script->name, script->preprocessed);
    bool is_empty = true;
    for (; !at_end(&parser); is_empty = false) {
        if (accept_mark(&parser, ';'))
            continue;
        if (lexer_at_description(&parser.lexer, script->origin))
            parse_clause(&parser, script->origin, index);
        else if (unit->request->keeps_definitions)
            keep_definition(&parser);
        else
            parse_definition(&parser);
    }
    if (is_empty && !unit->request->options->empty)
        parser_fail(&parser, parser.last, "D_EMPTY", "the script is empty");
    return !parser.lexer.failed;
}

bool parse_library(struct unit *unit, const char *file, const char *text) {
    struct parser parser = parser_open(unit, file, text);
    while (!at_end(&parser)) {
        if (accept_mark(&parser, ';'))
            continue;
        if (lexer_at_description(&parser.lexer, SCRIPT_FILE))
            parser_fail(&parser, lexer_span(&parser.lexer, parser.lexer.next), "D_SYNTAX",
                        "expected a declaration: a library has no clauses");
        else
            parse_definition(&parser);
    }
    return !parser.lexer.failed;
}

struct type *parse_type_text(struct unit *unit, const char *file, const char *text) {
    struct parser parser = parser_open(unit, file, text);
    struct type *type = parse_type_name(&parser);
    if (parser_peek(&parser)->kind != TOKEN_END)
        parser_fail_expecting(&parser, "the end of the type");
    return parser.lexer.failed ? NULL : type;
}
