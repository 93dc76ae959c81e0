/* Numbers, strings and characters, whether they are written out or come from a macro argument. */
#include "lang/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

enum integer_form { INTEGER_GOOD, INTEGER_TOO_LARGE, INTEGER_BAD_DIGIT, INTEGER_MALFORMED };

/* The first of C's candidates that can hold the value. */
static struct type *integer_type(struct types *types, uint64_t value, bool is_decimal, bool is_unsigned, int longs) {
    if (longs == 0 && !is_unsigned && value <= INT32_MAX)
        return types->integer;
    if (longs == 0 && (is_unsigned || !is_decimal) && value <= UINT32_MAX)
        return types->unsigned_integers[RANK_INT];
    enum integer_rank rank = longs == 2 ? RANK_LONG_LONG : RANK_LONG;
    return is_unsigned || value > INT64_MAX ? types->unsigned_integers[rank] : types->signed_integers[rank];
}

/* `text` is the whole literal, and starts with a digit. */
static enum integer_form parse_integer(struct types *types, const char *text, struct token *token) {
    char *suffix = NULL;
    errno = 0;
    uint64_t value = strtoull(text, &suffix, 0);
    if (errno == ERANGE)
        return INTEGER_TOO_LARGE;
    if (isdigit((unsigned char)*suffix))
        return INTEGER_BAD_DIGIT;
    int longs = 0;
    int unsigneds = 0;
    for (; *suffix && strchr("uUlL", *suffix); suffix++)
        *(tolower((unsigned char)*suffix) == 'u' ? &unsigneds : &longs) += 1;
    if (*suffix || longs > 2 || unsigneds > 1)
        return INTEGER_MALFORMED;
    token->kind = TOKEN_INTEGER;
    token->value = (int64_t)value;
    token->type = integer_type(types, value, text[0] != '0', unsigneds, longs);
    return INTEGER_GOOD;
}

void lexer_read_number(struct lexer *lexer, struct token *token) {
    const char *start = lexer->next;
    while (isalnum((unsigned char)*lexer->next) || *lexer->next == '_' || *lexer->next == '.')
        lexer->next++;
    struct span span = lexer_span(lexer, start);
    const char *text = token->text = arena_strndup(lexer->unit->arena, start, span.length);
    if (strchr(text, '.') || tolower((unsigned char)text[strspn(text, "0123456789")]) == 'e') {
        token->kind = TOKEN_FLOAT;
        return;
    }
    enum integer_form form = parse_integer(&lexer->unit->types, text, token);
    if (form == INTEGER_TOO_LARGE)
        lexer_fail(lexer, span, "D_INT_OFLOW", "this number does not fit in 64 bits");
    else if (form == INTEGER_BAD_DIGIT)
        lexer_fail(lexer, span, "D_INT_DIGIT", "a number that starts with 0 is octal, and has no digit 8 or 9");
    else if (form == INTEGER_MALFORMED)
        lexer_fail(lexer, span, "D_SYNTAX", "this is neither a number nor a name");
}

static const char *decode_digits(const char *next, const char *end, int base, int most, struct text *out) {
    unsigned value = 0;
    for (; most > 0 && next < end && isxdigit((unsigned char)*next); most--, next++) {
        int digit = isdigit((unsigned char)*next) ? *next - '0' : tolower((unsigned char)*next) - 'a' + 10;
        if (digit >= base)
            break;
        value = value * (unsigned)base + (unsigned)digit;
    }
    text_append_char(out, (char)value);
    return next;
}

/* `next` follows a backslash. One that starts no escape stays, as in DTrace. */
static const char *decode_escape(const char *next, const char *end, struct text *out) {
    static const char letters[] = "abfnrtv\"'?\\";
    static const char meanings[] = "\a\b\f\n\r\t\v\"'?\\";
    if (*next >= '0' && *next <= '7')
        return decode_digits(next, end, 8, 3, out);
    if (*next == 'x' && next + 1 < end && isxdigit((unsigned char)next[1]))
        return decode_digits(next + 1, end, 16, INT_MAX, out);
    const char *letter = strchr(letters, *next);
    if (letter)
        text_append_char(out, meanings[letter - letters]);
    else if (*next != '\n')
        text_append(out, next - 1, 2);
    return next + 1;
}

/* Sets the token's text, and returns its length, which counts any NULs in it. */
static size_t decode(struct lexer *lexer, const char *next, const char *end, struct token *token) {
    struct text value = {0};
    while (next < end) {
        if (*next == '\\' && next + 1 < end)
            next = decode_escape(next + 1, end, &value);
        else
            text_append_char(&value, *next++);
    }
    size_t length = value.length;
    token->text = arena_strndup(lexer->unit->arena, text_string(&value), length);
    text_free(&value);
    return length;
}

static size_t read_quoted(struct lexer *lexer, struct token *token, const char *tag, const char *what) {
    const char *start = lexer->next++;
    while (*lexer->next != *start) {
        if (!*lexer->next || *lexer->next == '\n') {
            lexer_fail(lexer, lexer_span(lexer, start), tag, "this %s is not closed on its line", what);
            return 0;
        }
        if (*lexer->next++ == '\\' && *lexer->next && *lexer->next++ == '\n') {
            lexer->line++;
            lexer->line_start = lexer->next;
        }
    }
    return decode(lexer, start + 1, lexer->next++, token);
}

void lexer_read_string(struct lexer *lexer, struct token *token) {
    token->kind = TOKEN_STRING;
    read_quoted(lexer, token, "D_STR_NL", "string");
}

void lexer_read_character(struct lexer *lexer, struct token *token) {
    const char *start = lexer->next;
    size_t length = read_quoted(lexer, token, "D_CHR_NL", "character constant");
    if (length == 0)
        lexer_fail(lexer, lexer_span(lexer, start), "D_CHR_NULL", "this character constant is empty");
    if (length > sizeof(uint64_t) &&
        lexer_fail(lexer, lexer_span(lexer, start), "D_CHR_OFLOW", "a character constant holds at most 8 bytes"))
        diagnostics_hint(&lexer->unit->diagnostics, "a string goes in double quotes");
    uint64_t value = 0;
    for (size_t i = 0; i < length; i++)
        value = value << 8 | (unsigned char)token->text[i];
    token->kind = TOKEN_INTEGER;
    token->value = (int64_t)value;
    token->type = integer_type(&lexer->unit->types, value, true, false, 0);
}

static const char *argument_text(struct lexer *lexer, struct span span, const char *name, bool as_string,
                                 const char *tag) {
    struct unit *unit = lexer->unit;
    size_t index = strtoul(name, NULL, 10);
    if (index < unit->request->arguments.count) {
        unit->arguments_used[index] = true;
        return unit->request->arguments.items[index];
    }
    if (unit->request->options->defaultargs)
        return as_string ? "" : "0";
    if (lexer_fail(lexer, span, tag, "the script needs argument $%s, which was not given", name))
        diagnostics_hint(&unit->diagnostics, "put it after the script, or use -x defaultargs");
    return NULL;
}

const char *lexer_macro_text(struct lexer *lexer, struct span span, const char *name, bool as_string, const char *tag) {
    if (*name && !name[strspn(name, "0123456789")])
        return argument_text(lexer, span, name, as_string, tag);
    const struct compile_request *request = lexer->unit->request;
    if (string_equals(name, "target") && !request->has_target) {
        if (lexer_fail(lexer, span, tag, "$target has no value, since no process was named"))
            diagnostics_hint(&lexer->unit->diagnostics, "name one with -c COMMAND or -p PID");
        return NULL;
    }
    const struct {
        const char *name;
        long value;
    } macros[] = {{"target", request->draft ? 1 : request->target},
                  {"pid", getpid()},
                  {"ppid", getppid()},
                  {"pgid", getpgid(0)},
                  {"sid", getsid(0)},
                  {"uid", getuid()},
                  {"euid", geteuid()},
                  {"gid", getgid()},
                  {"egid", getegid()},
                  {"projid", 0},
                  {"taskid", 0}};
    struct suggestions suggestions = {.wanted = name};
    for (size_t i = 0; i < COUNT_OF(macros); i++) {
        if (string_equals(name, macros[i].name))
            return arena_printf(lexer->unit->arena, "%ld", macros[i].value);
        suggestions_offer(&suggestions, macros[i].name);
    }
    if (lexer_fail(lexer, span, tag, "unknown macro variable $%s", name))
        diagnostics_suggest(&lexer->unit->diagnostics, &suggestions);
    return NULL;
}

static bool macro_as_integer(struct lexer *lexer, struct span span, const char *text, struct token *token) {
    const char *digits = text + (*text == '-' || *text == '+');
    if (!isdigit((unsigned char)*digits))
        return false;
    enum integer_form form = parse_integer(&lexer->unit->types, digits, token);
    if (form == INTEGER_TOO_LARGE)
        lexer_fail(lexer, span, "D_MACRO_OFLOW", "the argument %s does not fit in 64 bits", text);
    if (form == INTEGER_GOOD && *text == '-')
        token->value = type_wrap(token->type, (int64_t)(0 - (uint64_t)token->value));
    return form == INTEGER_GOOD;
}

/* $1 is whatever token its text looks like: an integer, a name, or else a string. $$1 is always a string. */
void lexer_read_macro(struct lexer *lexer, struct token *token) {
    const char *start = lexer->next;
    bool as_string = start[1] == '$';
    const char *name = start + 1 + as_string;
    size_t length = isdigit((unsigned char)*name) ? strspn(name, "0123456789") : name_length(name);
    if (length == 0) {
        lexer_reject_character(lexer);
        return;
    }
    lexer->next = name + length;
    name = arena_strndup(lexer->unit->arena, name, length);
    struct span span = lexer_span(lexer, start);
    const char *text = lexer_macro_text(lexer, span, name, as_string, "D_MACRO_UNDEF");
    if (!text)
        return;
    token->text = text;
    length = strlen(text);
    as_string = as_string || string_equals(name, "0");
    if (!as_string && macro_as_integer(lexer, span, text, token))
        return;
    if (!as_string && length && name_length(text) == length && !isdigit((unsigned char)*text)) {
        token->kind = TOKEN_NAME;
        return;
    }
    size_t quotes = !as_string && length >= 2 && text[0] == '"' && text[length - 1] == '"';
    token->kind = TOKEN_STRING;
    decode(lexer, text + quotes, text + length - quotes, token);
}
