#include "lang/diagnostics.h"

#include <string.h>

enum { ERRORS_SHOWN = 20, WARNINGS_SHOWN = 20, BYTES_BEFORE = 100, BYTES_AFTER = 100 };

struct span span_join(struct span first, struct span last) {
    if (first.line_start == last.line_start && last.start >= first.start)
        first.length = (uint32_t)(last.start - first.start) + last.length;
    return first;
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static size_t count_characters(const char *start, const char *end) {
    size_t count = 0;
    for (; start < end; start++)
        count += !continues_character(*start);
    return count;
}

/* A script must not be able to send escape sequences to the terminal. */
static void append_printable(struct text *out, const char *start, const char *end) {
    for (; start < end; start++) {
        bool is_control = ((unsigned char)*start < ' ' && *start != '\t') || *start == '\x7f';
        text_append(out, is_control ? "?" : start, 1);
    }
}

/* The line, or the part of a long one around the span, and the caret under it. */
static void append_excerpt(struct text *out, struct span span) {
    const char *first = span.start - MIN(span.start - span.line_start, BYTES_BEFORE);
    while (first < span.start && continues_character(*first))
        first++;
    const char *last = span.start;
    while (*last && *last != '\n' && (last - span.start < BYTES_AFTER || continues_character(*last)))
        last++;
    text_printf(out, "%5u | ", span.line);
    append_printable(out, first, last);
    text_append_string(out, "\n      | ");
    for (; first < span.start; first++)
        if (!continues_character(*first))
            text_append_char(out, *first == '\t' ? '\t' : ' ');
    size_t width = count_characters(span.start, span.start + MIN(span.length, (size_t)(last - span.start)));
    text_append_char(out, '^');
    text_repeat(out, '~', MAX(width, 1) - 1);
    text_append_char(out, '\n');
}

static void append_place(struct text *out, struct span span, const char *severity) {
    append_printable(out, span.file, span.file + strlen(span.file));
    text_printf(out, ":%u:%zu: %s: ", span.line, count_characters(span.line_start, span.start) + 1, severity);
}

static PRINTF_LIKE(2, 0) void append_message(struct text *out, const char *format, va_list arguments) {
    struct text message = {0};
    text_vprintf(&message, format, arguments);
    append_printable(out, text_string(&message), text_string(&message) + message.length);
    text_free(&message);
}

void diagnostics_verror(struct diagnostics *diagnostics, struct span span, const char *tag, const char *format,
                        va_list arguments) {
    struct text *out = diagnostics->errors;
    if (++diagnostics->error_count > ERRORS_SHOWN) {
        if (diagnostics->error_count == ERRORS_SHOWN + 1)
            text_printf(out, "%s: further errors are not shown\n", span.file);
        return;
    }
    append_place(out, span, "error");
    if (diagnostics->options->errtags)
        text_printf(out, "[%s] line %u: ", tag, span.line);
    append_message(out, format, arguments);
    if (!diagnostics->options->errtags)
        text_printf(out, " [%s]", tag);
    text_append_char(out, '\n');
    append_excerpt(out, span);
}

void diagnostics_error(struct diagnostics *diagnostics, struct span span, const char *tag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diagnostics_verror(diagnostics, span, tag, format, arguments);
    va_end(arguments);
}

bool diagnostics_shows_last(const struct diagnostics *diagnostics) {
    return diagnostics->error_count > 0 && diagnostics->error_count <= ERRORS_SHOWN;
}

void diagnostics_hint(struct diagnostics *diagnostics, const char *format, ...) {
    if (!diagnostics_shows_last(diagnostics))
        return;
    struct text *out = diagnostics->errors;
    text_truncate(out, out->length - 1);
    text_append_char(out, ' ');
    va_list arguments;
    va_start(arguments, format);
    append_message(out, format, arguments);
    va_end(arguments);
    text_append_char(out, '\n');
}

void diagnostics_suggest(struct diagnostics *diagnostics, const struct suggestions *suggestions) {
    struct text question = {0};
    suggestions_describe(suggestions, &question);
    if (question.length)
        diagnostics_hint(diagnostics, "%s", question.bytes);
    text_free(&question);
}

void diagnostics_pass_on(struct diagnostics *diagnostics, const char *warning) {
    VECTOR_EACH (earlier, diagnostics->warnings)
        if (string_equals(*earlier, warning))
            return;
    VECTOR_PUSH_IN(diagnostics->arena, diagnostics->warnings, arena_strdup(diagnostics->arena, warning));
}

void diagnostics_warn(struct diagnostics *diagnostics, struct span span, const char *format, ...) {
    if (diagnostics->warnings->count >= WARNINGS_SHOWN)
        return;
    struct text warning = {0};
    append_place(&warning, span, "warning");
    va_list arguments;
    va_start(arguments, format);
    append_message(&warning, format, arguments);
    va_end(arguments);
    text_append_char(&warning, '\n');
    append_excerpt(&warning, span);
    diagnostics_pass_on(diagnostics, warning.bytes);
    text_free(&warning);
}

struct diagnostics_mark diagnostics_mark(const struct diagnostics *diagnostics) {
    return (struct diagnostics_mark){diagnostics->errors->length, diagnostics->error_count};
}

bool diagnostics_rewind(struct diagnostics *diagnostics, struct diagnostics_mark mark) {
    if (diagnostics->error_count == mark.error_count)
        return false;
    text_truncate(diagnostics->errors, mark.length);
    diagnostics->error_count = mark.error_count;
    return true;
}
