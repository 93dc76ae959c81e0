/* Probe descriptions: where one ends, and how it splits into fields.
 * Function names of C++, Rust, Go and Objective-C hold characters that would otherwise end a description or a field. */
#include "lang/lexer.h"
#include "lang/parser.h"

#include <ctype.h>

enum { BRACKETS_LIMIT = 1024 }; /* bytes between a bracket and its partner */

/* How far the brackets at `open` reach on this line, or 0 if they are not closed there. */
static size_t bracketed_length(const char *open) {
    const char *closers = *open == '(' ? ")" : ">";
    if (*open == '[')
        closers = "]";
    const char *breaks = *open == '[' ? "\n" : "\n{/\""; /* Go's type arguments may hold any of them */
    int depth = 0;
    for (size_t i = 0; i < BRACKETS_LIMIT && open[i] && !strchr(breaks, open[i]); i++) {
        depth += (open[i] == *open) - (open[i] == *closers);
        if (depth == 0)
            return i + 1;
    }
    return 0;
}

static bool follows_operator(const char *start, const char *next) {
    static const char word[] = "operator";
    next -= next > start && next[-1] == '<';
    return (size_t)(next - start) >= strlen(word) && string_starts_with(next - strlen(word), word);
}

/* The part of `operator new`, `operator delete`, `operator/:` or `operator/=:` that would end a description. */
static size_t operator_length(const char *start, const char *next) {
    static const char *const rests[] = {" new", " delete", "/:", "/=:"};
    for (size_t i = 0; i < COUNT_OF(rests); i++)
        if (string_starts_with(next, rests[i]) && follows_operator(start, next))
            return strcspn(rests[i], ":");
    return 0;
}

/* Of `entry` or `return`, if the description ends with it here; else 0. */
static size_t boundary_length(const char *text) {
    size_t length = string_starts_with(text, "entry")    ? strlen("entry")
                    : string_starts_with(text, "return") ? strlen("return")
                                                         : 0;
    return length && strchr(" \t\r\n,/{", text[length]) ? length : 0;
}

/* In pid$target::net/http.Get:entry the slash starts no predicate, since the description is not yet whole. From Go 1.20
 * a name may also have a colon before it, as type:.eq.net/url.URL does. */
static bool slash_is_in_name(const char *start, const char *slash, size_t colons) {
    const char *colon = slash;
    while (*colon && !strchr(": \t\n{=\"", *colon))
        colon += *colon == '[' ? bracketed_length(colon) ?: 1 : 1;
    return string_starts_with(start, "pid") && slash - start < BRACKETS_LIMIT && *colon == ':' &&
           (colons == 1 || colons == 2 || (colons == 3 && boundary_length(colon + 1)));
}

static const char *description_end(const char *start) {
    size_t colons = 0;
    const char *next = start;
    while (*next) {
        if (colons > 0 && next[0] == '\\' && next[1] && next[1] != '\n') {
            next += 2;
            continue;
        }
        next += colons > 0 ? operator_length(start, next) : 0;
        bool opens = colons > 0 && strchr("(<[", *next) && !follows_operator(start, next);
        size_t length = opens ? bracketed_length(next) : 0;
        if (*next == '/' && !slash_is_in_name(start, next, colons))
            break;
        bool is_foreign = (unsigned char)*next >= 0x80; /* a program may name its functions in any language */
        bool is_blank = string_starts_with(next, "\u00a0");
        if (is_foreign ? colons == 0 || is_blank : !isgraph((unsigned char)*next) || strchr(",{};\"'", *next))
            break;
        colons += *next == ':';
        next += MAX(length, 1);
    }
    return next;
}

bool lexer_at_description(struct lexer *lexer, enum script_origin origin) {
    const char *start = lexer->next;
    size_t length = name_length(start);
    const char *end = description_end(start);
    bool is_one_word = start + length == end || start[length] == '*' || start[length] == '(';
    if (length == 0 || !is_one_word || memchr(start, ':', (size_t)(end - start)))
        return true;
    const char *word = arena_strndup(lexer->unit->arena, start, length);
    bool may_be_type = origin == SCRIPT_FILE || origin == SCRIPT_NAME;
    return !word_starts_declaration(word) && !(may_be_type && unit_find_type(lexer->unit, word));
}

static const char *expand_macros(struct lexer *lexer, struct span span, const char *field) {
    struct arena *arena = lexer->unit->arena;
    struct text expanded = {0};
    while (*field && !lexer->failed) {
        size_t plain =
            field[0] == '\\' && field[1] ? 2 : *field != '$' || field[1] == '_'; /* clang's lambdas are $_0 */
        text_append(&expanded, field, plain);
        field += plain;
        if (plain)
            continue;
        bool as_string = field[1] == '$';
        const char *name = field + 1 + as_string;
        size_t length = isdigit((unsigned char)*name) ? strspn(name, "0123456789") : name_length(name);
        const char *text =
            lexer_macro_text(lexer, span, arena_strndup(arena, name, length), as_string, "D_PDESC_INVAL");
        text_append_string(&expanded, text ? text : "");
        field = name + length;
    }
    const char *copy = arena_strdup(arena, text_string(&expanded));
    text_free(&expanded);
    return copy;
}

/* Whether all the colons can belong to one function's name: those of a selector, or the :: of C++ and Rust. */
static bool is_one_function(const char *function) {
    if (*function == '-' || *function == '+')
        return true;
    for (const char *colon = function; (colon = strchr(colon, ':')); colon += 2)
        if (colon == function || colon[1] != ':' || colon[2] == ':' || !colon[2])
            return false;
    return true;
}

/* Fills the fields up to `last` from the right. Returns false if there are too many. */
static bool split(char *text, enum probe_field last, struct probe_name *name) {
    size_t colons = 0;
    for (const char *next = text; *next; next++)
        colons += *next == ':';
    if (colons <= last) {
        for (size_t field = last - colons; field <= last; field++)
            name->fields[field] = strsep(&text, ":");
        return true;
    }
    if (last < PROBE_FUNCTION)
        return false;
    name->provider = strsep(&text, ":");
    name->module = strsep(&text, ":");
    if (last == PROBE_NAME) {
        char *colon = strrchr(text, ':');
        *colon = '\0';
        name->name = colon + 1;
    }
    name->function = text;
    return is_one_function(text) ||
           (last == PROBE_NAME && string_starts_with(name->provider, "pid") && boundary_length(name->name));
}

static bool is_whole(struct arena *arena, const char *start, const char *end) {
    struct probe_name name = {.fields = {"", "", "", ""}};
    return split(arena_strndup(arena, start, (size_t)(end - start)), PROBE_NAME, &name) && name.provider[0] &&
           (boundary_length(name.name) || strpbrk(name.name, "*?[@$") ||
            !name.name[strspn(name.name, "0123456789abcdefx")]);
}

/* A function's name as dowse prints it may hold any character. If the pid description that ends at `end` is not whole,
 * it goes on to the next `:entry` or `:return` on its line. */
static const char *whole_description_end(struct arena *arena, const char *start, const char *end) {
    if (!string_starts_with(start, "pid") || !memchr(start, ':', (size_t)(end - start)) || is_whole(arena, start, end))
        return end;
    for (const char *next = end; *next && *next != '\n' && !string_starts_with(next, "pid$"); next++)
        if (next[0] == ':' && next[-1] != ':' && boundary_length(next + 1))
            return next + 1 + boundary_length(next + 1);
    return end;
}

static enum probe_field last_field(enum script_origin origin) {
    switch (origin) {
    case SCRIPT_PROVIDER:
        return PROBE_PROVIDER;
    case SCRIPT_MODULE:
        return PROBE_MODULE;
    case SCRIPT_FUNCTION:
        return PROBE_FUNCTION;
    default:
        return PROBE_NAME;
    }
}

static const char *quote_wildcards(struct arena *arena, const char *field) {
    char *quoted = arena_alloc(arena, 2 * strlen(field) + 1);
    char *next = quoted;
    for (; *field; field++) {
        if (strchr("*?[\\", *field))
            *next++ = '\\';
        *next++ = *field;
    }
    *next = '\0';
    return quoted;
}

static void name_by_id(struct lexer *lexer, struct description *description) {
    static const char *const own_names[] = {"BEGIN", "END", "ERROR"};
    const struct compile_request *request = lexer->unit->request;
    uint64_t id = strtoull(description->text, NULL, 10);
    if (id >= 1 && id <= COUNT_OF(own_names)) {
        description->name.provider = "dtrace";
        description->name.name = own_names[id - 1];
        return;
    }
    if (id && request->draft)
        return;
    const struct probe_name *name =
        id && request->probe_by_id ? request->probe_by_id(request->self, id, lexer->unit->arena) : NULL;
    for (size_t i = 0; name && i < PROBE_FIELDS; i++)
        description->name.fields[i] = quote_wildcards(lexer->unit->arena, name->fields[i]);
    if (!name && lexer_fail(lexer, description->span, "D_PDESC_INVAL", "no probe has the id %s", description->text))
        diagnostics_hint(&lexer->unit->diagnostics,
                         "give the same -c or -p as to -l; an offset, a line or a rate of your own needs its name");
}

struct description lexer_read_description(struct lexer *lexer, enum script_origin origin) {
    static const char *const forms[PROBE_FIELDS] = {"provider", "provider:module", "provider:module:function",
                                                    "provider:module:function:name"};
    struct arena *arena = lexer->unit->arena;
    lexer_skip_blanks(lexer);
    const char *start = lexer->next;
    enum probe_field last = last_field(origin);
    lexer->next = description_end(start);
    if (last == PROBE_NAME)
        lexer->next = whole_description_end(arena, start, lexer->next);
    struct description description = {.name = {.fields = {"", "", "", ""}}, .span = lexer_span(lexer, start)};
    const char *text = description.text = arena_strndup(arena, start, description.span.length);
    bool is_id = last == PROBE_NAME && !text[strspn(text, "0123456789")];
    if (*lexer->next && !isgraph((unsigned char)*lexer->next) && !isspace((unsigned char)*lexer->next))
        lexer_reject_character(lexer);
    else if (!*text)
        lexer_fail(lexer, description.span, "D_SYNTAX", "expected a probe description or a declaration");
    else if (is_id)
        name_by_id(lexer, &description);
    else if (!split(arena_strdup(arena, text), last, &description.name))
        lexer_fail(lexer, description.span, "D_PDESC_INVAL", "too many fields: the form here is %s", forms[last]);
    for (size_t i = 0; i < PROBE_FIELDS && !is_id; i++)
        description.name.fields[i] = expand_macros(lexer, description.span, description.name.fields[i]);
    return description;
}
