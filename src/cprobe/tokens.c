/* Splits preprocessed text into tokens that remember their place, and recognises C's declarations among them. */
#include "cprobe/syntax.h"

#include <ctype.h>
#include <stdio.h>

#define TYPE_WORDS                                                                                                     \
    " void char short int long float double signed unsigned _Bool _Complex __int128 struct union enum const volatile " \
    "restrict __restrict __restrict__ static extern register auto typedef inline __inline __inline__ _Thread_local "   \
    "__thread __auto_type _Noreturn _Atomic __signed__ "
#define GROUP_WORDS " __attribute__ __typeof__ __typeof typeof _Alignas _Atomic __asm__ "
#define STATEMENT_WORDS " return else do goto case sizeof new delete asm __asm__ __extension__ if while for switch log "

bool apc_fail(const struct apc_token *at, struct error *err, const char *format, ...) {
    char message[sizeof(err->message) / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    return error_set(err, "%.*s:%u: %s", (int)strlen(at->file) - 2, at->file + 1, at->line, message);
}

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_' || character == '$' || character & 0x80;
}

static const char *skip_quoted(const char *at) {
    char quote = *at++;
    for (; *at && *at != quote && *at != '\n'; at++)
        at += at[0] == '\\' && at[1];
    return at + (*at == quote);
}

static const char *token_end(const char *at, enum apc_token_kind *kind) {
    *kind = *at == '"' ? APC_STRING : APC_OTHER;
    if (*at == '"' || *at == '\'')
        return skip_quoted(at);
    if (isdigit((unsigned char)at[*at == '.'])) {
        while (is_word_character(*at) || *at == '.' || ((*at == '+' || *at == '-') && strchr("eEpP", at[-1])))
            at++;
        return at;
    }
    if (!is_word_character(*at))
        return at + (at[0] == '-' && (at[1] == '>' || at[1] == '-') ? 2 : 1);
    *kind = APC_WORD;
    while (is_word_character(*at))
        at++;
    return at;
}

/* # LINE "FILE" FLAGS */
static bool read_marker(struct arena *arena, const char *at, struct apc_token *place) {
    char *rest;
    unsigned long line = strtoul(at + 1, &rest, 10);
    if (rest == at + 1 || rest[0] != ' ' || rest[1] != '"')
        return false;
    const char *flags = skip_quoted(rest + 1);
    if (flags - rest < 3)
        return false;
    place->file = arena_strndup(arena, rest + 1, (size_t)(flags - rest - 1));
    place->line = (uint32_t)line - 1;
    place->is_system = memchr(flags, '3', strcspn(flags, "\n")) != NULL;
    return true;
}

static bool pair_brackets(struct apc_token *token, struct error *err) {
    struct apc_token *open = NULL; /* the partner of an open one is, for now, the one around it */
    for (; token->kind != APC_END; token++) {
        char character = token->text[0];
        if (strchr("([{", character)) {
            token->partner = open;
            open = token;
        } else if (strchr(")]}", character)) {
            if (!open || character != (open->text[0] == '(' ? ')' : open->text[0] + 2))
                return apc_fail(token, err, "this '%c' closes nothing", character);
            struct apc_token *outer = (struct apc_token *)open->partner;
            open->partner = token;
            token->partner = open;
            open = outer;
        }
    }
    return !open || apc_fail(open, err, "this '%s' is never closed", open->text);
}

const struct apc_token *apc_tokenize(struct arena *arena, const char *text, struct error *err) {
    VECTOR(struct apc_token) tokens = {0};
    struct apc_token place = {APC_END, "", "\"\"", 1, 0, false, NULL};
    VECTOR_PUSH_IN(arena, &tokens, place);
    for (const char *at = text, *line = text, *end; *at; at = end) {
        end = at + 1;
        if (*at == '\n') {
            place.line++;
            line = end;
        }
        if (isspace((unsigned char)*at))
            continue;
        struct apc_token token = place;
        token.column = (uint32_t)(at - line);
        token.kind = APC_DIRECTIVE;
        end = *at == '#' ? at + strcspn(at, "\n") : token_end(at, &token.kind);
        if (*at == '#' && read_marker(arena, at, &place))
            continue;
        token.text = arena_strndup(arena, at, (size_t)(end - at));
        VECTOR_PUSH_IN(arena, &tokens, token);
    }
    for (int i = 0; i < 4; i++) /* room to look ahead */
        VECTOR_PUSH_IN(arena, &tokens, place);
    return pair_brackets(tokens.items + 1, err) ? tokens.items + 1 : NULL;
}

bool apc_is_among(const struct apc_token *token, const char *words) {
    size_t length = strlen(token->text);
    for (const char *at = words; length && (at = strstr(at + 1, token->text));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

const struct apc_token *apc_find(struct apc_span span, const char *words) {
    const struct apc_token *at = span.start;
    while (at != span.end && at->kind != APC_END && !(at->partner && at->partner < at) && !apc_is_among(at, words))
        at = apc_skip(at);
    return at;
}

/* Without a table of typedefs: `a b` and `a *b;` make no sense as expressions. */
bool apc_starts_declaration(const struct apc_token *token) {
    if (token->kind != APC_WORD || apc_is_among(token, STATEMENT_WORDS))
        return false;
    if (apc_is_among(token, TYPE_WORDS) || apc_is_among(token, GROUP_WORDS) || token[1].kind == APC_WORD)
        return true;
    const struct apc_token *at = token + 1;
    if (apc_is(at, "("))
        return apc_is(at + 1, "*") && at->partner == at + 3 && apc_is_among(at + 4, " ( [ ");
    while (apc_is_among(at, " * const volatile restrict "))
        at++;
    return at->kind == APC_WORD && apc_is_among(at + 1, " = ; , [ ");
}

const struct apc_token *apc_declared_name(struct apc_span declarator) {
    const struct apc_token *name = NULL;
    for (const struct apc_token *at = declarator.start; at < declarator.end && !apc_is(at, "="); at = apc_skip(at)) {
        if (apc_is_among(at, GROUP_WORDS) && apc_is(at + 1, "("))
            at++;
        else if (apc_is(at, "("))
            return apc_is(at + 1, "*") ? apc_declared_name((struct apc_span){at + 1, at->partner}) : name;
        else if (at->kind == APC_WORD && !apc_is_among(at, TYPE_WORDS) && !apc_is_among(at - 1, " struct union enum "))
            name = at;
    }
    return name;
}
