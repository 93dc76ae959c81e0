/* Reads an instrument's head. The compiler ignores these pragmas, so it takes the file as it stands. */
#include "recording/instrument.h"

#include "base/suggest.h"
#include "lang/builtins.h"
#include "lang/lexer.h"

#include <ctype.h>

struct head {
    struct arena *arena;
    struct instrument *instrument;
    const char *next; /* in one pragma, whose lines are joined */
    struct error *err;
};

static void skip_blanks(struct head *head) {
    head->next += strspn(head->next, " \t\r");
}

static bool accept_mark(struct head *head, const char *mark) {
    skip_blanks(head);
    bool is_there = string_starts_with(head->next, mark);
    head->next += is_there ? strlen(mark) : 0;
    return is_there;
}

/* "" if no word comes next. */
static const char *take_word(struct head *head) {
    skip_blanks(head);
    size_t length = name_length(head->next);
    head->next += length;
    return arena_strndup(head->arena, head->next - length, length);
}

static bool take_text(struct head *head, const char *key, const char **value) {
    if (!accept_mark(head, "\""))
        return error_set(head->err, "the %s goes in double quotes", key);
    char *text = arena_alloc(head->arena, strlen(head->next) + 1);
    *value = text;
    for (; *head->next && *head->next != '"'; head->next++) {
        head->next += head->next[0] == '\\' && head->next[1];
        *text++ = *head->next;
    }
    return accept_mark(head, "\"") || error_set(head->err, "the %s has no closing quote", key);
}

static bool fail_unknown(struct head *head, const char *what, struct suggestions *suggestions, const char *choices) {
    struct text hint = {0};
    suggestions_describe(suggestions, &hint);
    error_set(head->err, "unknown %s '%s'", what, suggestions->wanted);
    error_remedy(head->err, "%s", hint.length ? hint.bytes : choices);
    text_free(&hint);
    return false;
}

static bool read_type(struct head *head, const char *word, enum column_type *type) {
    struct suggestions suggestions = {.wanted = word};
    for (*type = 0; *type < COLUMN_TYPES; ++*type) {
        if (string_equals(word, column_type_word(*type)) || (*type == COLUMN_POINTER && string_equals(word, "hex")))
            return true;
        suggestions_offer(&suggestions, column_type_word(*type));
    }
    return fail_unknown(head, "column type", &suggestions,
                        "a column is TYPE NAME; the types are int, uint, pointer, bytes, time, double, string, symbol "
                        "and selector");
}

static int *role_named(struct track_shape *shape, const char *word) {
    if (string_equals(word, "key"))
        return &shape->key_column;
    if (string_equals(word, "name"))
        return &shape->name_column;
    return string_equals(word, "weight") ? &shape->weight_column : NULL;
}

/* column: {role} type NAME */
static bool read_column(struct head *head, struct track_shape *shape) {
    if (shape->column_count == COLUMN_LIMIT)
        return error_set(head->err, "a track has at most %d columns", COLUMN_LIMIT);
    struct column *column = &shape->columns[shape->column_count];
    const char *word = take_word(head);
    for (int *role; (role = role_named(shape, word)); word = take_word(head)) {
        if (*role != NO_COLUMN)
            return error_set(head->err, "a track has only one %s column", word);
        *role = (int)shape->column_count;
    }
    if (!read_type(head, word, &column->type))
        return false;
    column->name = take_word(head);
    if (!*column->name)
        return error_set(head->err, "expected a column's name after '%s'", word);
    for (const struct column *other = shape->columns; other < column; other++)
        if (string_equals(other->name, column->name))
            return error_set(head->err, "%s already has a column '%s'", shape->name, column->name);
    shape->column_count++;
    return true;
}

/* columns: "(" [column {"," column}] ")" */
static bool read_columns(struct head *head, struct track_shape *shape) {
    if (!accept_mark(head, "("))
        return error_set(head->err, "expected '(' and the columns of %s", shape->name);
    if (accept_mark(head, ")"))
        return true;
    do {
        if (!read_column(head, shape))
            return false;
    } while (accept_mark(head, ","));
    return accept_mark(head, ")") || error_set(head->err, "expected ',' or ')' after a column");
}

static bool check_roles(const struct track_shape *shape, struct error *err) {
    const struct column *columns = shape->columns;
    int key = shape->key_column, name = shape->name_column, weight = shape->weight_column;
    bool is_allocations = shape->kind == TRACK_ALLOCATIONS;
    if (MAX(key, MAX(name, weight)) >= (int)shape->begin_count)
        return error_set(err, "a key, name or weight column belongs in the first list");
    if (name != NO_COLUMN && columns[name].type < COLUMN_STRING)
        return error_set(err, "a name column is a string, a symbol or a selector");
    if (weight != NO_COLUMN && columns[weight].type >= COLUMN_DOUBLE)
        return error_set(err, "a weight column is an integer");
    if (key != NO_COLUMN && !is_allocations && shape->kind != TRACK_INTERVAL)
        return error_set(err, "only intervals and allocations have a key column");
    if (is_allocations && (key == NO_COLUMN || columns[key].type >= COLUMN_DOUBLE))
        return error_set(err, "allocations need an address: add the column 'key pointer address'");
    if (weight == NO_COLUMN && (is_allocations || shape->kind == TRACK_VALUE || shape->kind == TRACK_SAMPLES))
        return error_set(err, "%s needs a quantity: put 'weight' before one of its columns", shape->name);
    return true;
}

static bool check_track_name(const struct head *head, const struct track_shape *shape) {
    if (!*shape->name)
        return error_set(head->err, "expected the track's name after '%s'", track_kind_word(shape->kind));
    bool is_called_by_name = !track_is_timed(shape) && shape->kind != TRACK_ALLOCATIONS;
    if (string_equals(shape->name, "log") || (is_called_by_name && builtin_function_named(shape->name)))
        return error_set(head->err, "the name '%s' is dowse's own: give the track another", shape->name);
    VECTOR_EACH (other, &head->instrument->tracks)
        if (string_equals(other->name, shape->name))
            return error_set(head->err, "there is already a track '%s'", shape->name);
    return true;
}

/* track: NAME columns ["->" columns] */
static bool read_track(struct head *head, enum track_kind kind) {
    struct track_shape shape = {.name = take_word(head), .kind = kind};
    shape.key_column = shape.name_column = shape.weight_column = NO_COLUMN;
    if (kind == TRACK_CALLS)
        shape.columns[shape.column_count++] = (struct column){"caller", COLUMN_SYMBOL};
    if (!check_track_name(head, &shape) || !read_columns(head, &shape))
        return false;
    shape.begin_count = shape.column_count;
    if (accept_mark(head, "->")) {
        if (!track_is_timed(&shape))
            return error_set(head->err, "only intervals and calls have a second list of columns");
        if (!read_columns(head, &shape))
            return false;
    }
    VECTOR_PUSH_IN(head->arena, &head->instrument->tracks, shape);
    return check_roles(&shape, head->err);
}

static bool read_description(struct head *head) {
    const char **description = &head->instrument->description;
    const char *more = "";
    if (!take_text(head, "description", &more))
        return false;
    *description = **description ? arena_printf(head->arena, "%s %s", *description, more) : more;
    return true;
}

static bool read_pragma(struct head *head) {
    static const char *const keys[] = {"name", "category", "description", "native", "needs", "nostacks"};
    struct instrument *instrument = head->instrument;
    const char *word = take_word(head);
    if (string_equals(word, "name") || string_equals(word, "category"))
        return take_text(head, word, *word == 'n' ? &instrument->name : &instrument->category);
    if (string_equals(word, "description"))
        return read_description(head);
    if (string_equals(word, "needs"))
        return take_text(head, word, &instrument->needs);
    if (string_equals(word, "native")) {
        instrument->native = take_word(head);
        return true;
    }
    if (string_equals(word, "nostacks"))
        return instrument->has_no_stacks = true;
    struct suggestions suggestions = {.wanted = word};
    for (enum track_kind kind = 0; kind < TRACK_LOG; kind++) {
        if (string_equals(word, track_kind_word(kind)))
            return read_track(head, kind);
        suggestions_offer(&suggestions, track_kind_word(kind));
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        suggestions_offer(&suggestions, keys[i]);
    return fail_unknown(
        head, "instrument pragma", &suggestions,
        "it is name, category, description, needs, nostacks, or a kind of track: point, interval, calls, "
        "value, assertion, samples or allocations");
}

static bool read_directive(struct head *head) {
    if (!accept_mark(head, "#") || !string_equals(take_word(head), "pragma") ||
        !string_equals(take_word(head), "instrument"))
        return true;
    if (!read_pragma(head))
        return false;
    return accept_mark(head, "/*") || accept_mark(head, "//") || !*head->next ||
           error_set(head->err, "unexpected '%.20s' at the end of the line", head->next);
}

/* The end of a directive, which a backslash carries over to the next line. */
static const char *directive_end(const char *start) {
    const char *end = strchrnul(start, '\n');
    while (*end && (end[-1] == '\\' || (end[-1] == '\r' && end[-2] == '\\')))
        end = strchrnul(end + 1, '\n');
    return end;
}

static char *join_lines(struct arena *arena, const char *start, const char *end) {
    char *joined = arena_strndup(arena, start, (size_t)(end - start));
    for (char *newline = joined; (newline = strchr(newline, '\n'));) {
        size_t length = newline[-1] == '\r' ? 3 : 2;
        memset(newline + 1 - length, ' ', length);
    }
    return joined;
}

/* Steps over a comment, a string or one character. */
static const char *skip_token(const char *next) {
    if (string_starts_with(next, "//"))
        return strchrnul(next, '\n');
    if (string_starts_with(next, "/*")) {
        const char *end = strstr(next + 2, "*/");
        return end ? end + 2 : next + strlen(next);
    }
    if (*next != '"')
        return next + 1;
    for (next++; *next && *next != '"' && *next != '\n'; next++)
        next += next[0] == '\\' && next[1];
    return next + (*next == '"');
}

static uint32_t line_of(const char *source, const char *place) {
    uint32_t line = 1;
    for (; source < place; source++)
        line += *source == '\n';
    return line;
}

struct instrument *instrument_parse(struct arena *arena, const char *path, const char *source, struct error *err) {
    const char *file = path_basename(path);
    struct instrument *instrument = ARENA_NEW(arena, struct instrument);
    const char *id = arena_strndup(arena, file, strlen(file) - (string_ends_with(file, ".d") ? 2 : 0));
    *instrument = (struct instrument){.id = id,
                                      .name = id,
                                      .category = "Custom",
                                      .description = "",
                                      .path = arena_strdup(arena, path),
                                      .source = arena_strdup(arena, source),
                                      .origin = INSTRUMENT_USER};
    for (const char *next = source; *next;) {
        if (*next != '#') {
            instrument->needs_target |= string_starts_with(next, "$target");
            next = skip_token(next);
            continue;
        }
        const char *end = directive_end(next);
        struct head head = {arena, instrument, join_lines(arena, next, end), err};
        if (!read_directive(&head)) {
            error_wrap(err, "%s:%u", path, line_of(source, next));
            return NULL;
        }
        next = end;
    }
    return instrument;
}
