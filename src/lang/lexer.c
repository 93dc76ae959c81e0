#include "lang/lexer.h"

#include <ctype.h>

struct lexer lexer_open(struct unit *unit, const char *file, const char *text) {
    return (struct lexer){.unit = unit, .next = text, .line_start = text, .file = file, .line = 1};
}

struct span lexer_span(const struct lexer *lexer, const char *start) {
    start = MAX(start, lexer->line_start);
    return (struct span){lexer->file, lexer->line_start, start, lexer->line, (uint32_t)(lexer->next - start)};
}

/* A closing quote that an editor made typographic leaves its string open, and the rest of the line makes no sense. */
static bool explain_quotes(struct lexer *lexer, struct span span, const char *tag) {
    size_t length = strcspn(span.line_start, "\n");
    bool closes_badly = memmem(span.line_start, length, "\u201d", 3) && !memmem(span.line_start, length, "\u201c", 3);
    if (!closes_badly || !(string_equals(tag, "D_SYNTAX") || string_equals(tag, "D_STR_NL")))
        return false;
    diagnostics_hint(&lexer->unit->diagnostics, "a typographic quote cannot close a string: write a plain \"");
    return true;
}

bool lexer_fail(struct lexer *lexer, struct span span, const char *tag, const char *format, ...) {
    if (lexer->failed)
        return false;
    lexer->failed = true;
    va_list arguments;
    va_start(arguments, format);
    diagnostics_verror(&lexer->unit->diagnostics, span, tag, format, arguments);
    va_end(arguments);
    return !explain_quotes(lexer, span, tag);
}

void lexer_reject_character(struct lexer *lexer) {
    static const struct {
        const char *bytes, *name, *remedy;
    } strays[] = {
        {"\u201c", "a typographic quote (U+201C)", "write a plain \""},
        {"\u201d", "a typographic quote (U+201D)", "write a plain \""},
        {"\u201e", "a typographic quote (U+201E)", "write a plain \""},
        {"\u00ab", "a typographic quote (U+00AB)", "write a plain \""},
        {"\u00bb", "a typographic quote (U+00BB)", "write a plain \""},
        {"\u2018", "a typographic quote (U+2018)", "write a plain '"},
        {"\u2019", "a typographic quote (U+2019)", "write a plain '"},
        {"\x93", "a typographic quote (Windows-1252)", "write a plain \""},
        {"\x91", "a typographic quote (Windows-1252)", "write a plain '"},
        {"\u2013", "an en dash (U+2013)", "write a plain -"},
        {"\u2014", "an em dash (U+2014)", "write a plain - or --"},
        {"\u2212", "a minus sign (U+2212)", "write a plain -"},
        {"\x1b", "a terminal's escape sequence", "save the script without colours"},
        {"\u00a0", "a no-break space (U+00A0)", "write a plain space"},
        {"\u200b", "a zero-width space (U+200B)", "delete it"},
        {"\ufeff", "a byte-order mark (U+FEFF)", "delete it"},
    };
    struct span span = lexer_span(lexer, lexer->next);
    span.length = 1;
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        if (string_starts_with(lexer->next, strays[i].bytes)) {
            if (lexer_fail(lexer, span, "D_SYNTAX", "%s is not part of D", strays[i].name))
                diagnostics_hint(&lexer->unit->diagnostics, "%s", strays[i].remedy);
            return;
        }
    }
    unsigned char byte = (unsigned char)*lexer->next;
    if (isprint(byte))
        lexer_fail(lexer, span, "D_SYNTAX", "unexpected '%c'", byte);
    else
        lexer_fail(lexer, span, "D_SYNTAX", "unexpected byte 0x%02x: outside strings and comments D is ASCII", byte);
}

static void step(struct lexer *lexer) {
    if (*lexer->next++ == '\n') {
        lexer->line++;
        lexer->line_start = lexer->next;
    }
}

/* The end of the white space or comment at `text`, which is `text` if there is none, or if it is never closed. */
static const char *blank_end(const char *text) {
    if (isspace((unsigned char)*text) || (text[0] == '\\' && text[1] == '\n'))
        return text + 1;
    if (text[0] == '/' && text[1] == '/')
        return strchrnul(text, '\n');
    if (text[0] != '/' || text[1] != '*')
        return text;
    for (const char *star = text + 2; *star; star++)
        if (star[0] == '*' && star[1] == '/')
            return star + 2;
    return text;
}

static bool at_line_start(const struct lexer *lexer) {
    return lexer->line_start + strspn(lexer->line_start, " \t\f\v") == lexer->next;
}

void lexer_skip_blanks(struct lexer *lexer) {
    while (!lexer->failed) {
        if (lexer->in_predicate && string_starts_with(lexer->next, "//*"))
            return; /* the end of the predicate, and then a comment */
        const char *end = blank_end(lexer->next);
        if (end > lexer->next) {
            while (lexer->next < end)
                step(lexer);
        } else if (*lexer->next == '#' && at_line_start(lexer)) {
            lexer_run_directive(lexer);
        } else if (lexer->next[0] == '/' && lexer->next[1] == '*') {
            lexer->next += 2;
            lexer_fail(lexer, lexer_span(lexer, end), "D_SYNTAX", "this comment is never closed");
        } else {
            return;
        }
    }
}

size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '`')
        length++;
    return length;
}

static void read_name(struct lexer *lexer, struct token *token, enum token_kind kind) {
    size_t length = isdigit((unsigned char)*lexer->next) ? 0 : name_length(lexer->next);
    token->kind = kind;
    token->text = arena_strndup(lexer->unit->arena, lexer->next, length);
    lexer->next += length;
}

/* A slash divides if an operand follows it. */
static bool ends_predicate(const char *slash) {
    const char *after = slash + 1;
    for (const char *end; (end = blank_end(after)) > after;)
        after = end;
    return strchr("{;#", *after) != NULL;
}

static void read_punctuation(struct lexer *lexer, struct token *token) {
    static const char marks[][4] = {"<<=", ">>=", "...", "&&", "||", "^^", "==", "!=", "<=", ">=", "<<", ">>",
                                    "->",  "+=",  "-=",  "*=", "/=", "%=", "&=", "^=", "|=", "++", "--", "(",
                                    ")",   "[",   "]",   "{",  "}",  ";",  ",",  "=",  "*",  "+",  "-",  "/",
                                    "%",   "|",   "^",   "&",  "<",  ">",  "~",  "!",  "?",  ":",  "."};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (marks[i][0] == *lexer->next && string_starts_with(lexer->next, marks[i])) {
            bool is_end = lexer->in_predicate && *lexer->next == '/' && ends_predicate(lexer->next);
            token->kind = is_end ? TOKEN_PREDICATE_END : TOKEN_PUNCTUATION;
            token->text = marks[i];
            lexer->next += strlen(marks[i]);
            return;
        }
    }
    lexer_reject_character(lexer);
}

static void read_token(struct lexer *lexer, struct token *token) {
    unsigned char first = (unsigned char)*lexer->next;
    if (isdigit(first) || (first == '.' && isdigit((unsigned char)lexer->next[1]))) {
        lexer_read_number(lexer, token);
    } else if (name_length(lexer->next)) {
        read_name(lexer, token, TOKEN_NAME);
    } else if (first == '@') {
        lexer->next++;
        read_name(lexer, token, TOKEN_AGGREGATION);
    } else if (first == '"') {
        lexer_read_string(lexer, token);
    } else if (first == '\'') {
        lexer_read_character(lexer, token);
    } else if (first == '$') {
        lexer_read_macro(lexer, token);
    } else {
        read_punctuation(lexer, token);
    }
}

struct token lexer_next(struct lexer *lexer) {
    lexer_skip_blanks(lexer);
    const char *start = lexer->next;
    struct token token = {.kind = TOKEN_END, .text = ""};
    if (*start && !lexer->failed)
        read_token(lexer, &token);
    if (lexer->failed)
        token = (struct token){.kind = TOKEN_END, .text = ""};
    token.span = lexer_span(lexer, start);
    return token;
}
