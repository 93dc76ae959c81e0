#include "base/error.h"

#include "base/limits.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Through a copy, since the arguments may be the error's own strings. */
static void format_into(char *field, size_t size, const char *suffix, const char *format, va_list arguments) {
    struct text text = {0};
    text_vprintf(&text, format, arguments);
    if (suffix)
        text_printf(&text, ": %s", suffix);
    snprintf(field, size, "%s", text_string(&text));
    text_free(&text);
}

static void add_limit_at_hand(struct error *err) {
    int limit = strstr(err->message, "ulimit -") ? -1 : limit_at_hand();
    size_t length = strlen(err->message);
    if (limit >= 0)
        snprintf(err->message + length, sizeof(err->message) - length,
                 " (perhaps only because %s, which dowse has reached)", limit_describe(limit).text);
}

bool error_set(struct error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_into(err->message, sizeof(err->message), NULL, format, arguments);
    va_end(arguments);
    add_limit_at_hand(err);
    err->remedy[0] = '\0';
    err->cause = 0;
    return false;
}

static void set_cause(struct error *err, int cause, int limit, const char *format, va_list arguments) {
    char reason[256];
    snprintf(reason, sizeof(reason), limit < 0 ? "%s" : "%s, and %s", strerror(cause),
             limit < 0 ? "" : limit_describe(limit).text);
    format_into(err->message, sizeof(err->message), reason, format, arguments);
    add_limit_at_hand(err);
    snprintf(err->remedy, sizeof(err->remedy), "%s", limit < 0 ? "" : "raise that limit");
    err->cause = cause;
}

bool error_from_errno(struct error *err, int cause, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_cause(err, cause, limit_behind(cause), format, arguments);
    va_end(arguments);
    return false;
}

bool error_from_spawn(struct error *err, int cause, const char *format, ...) {
    bool is_at_limit = cause == EAGAIN && limit_of(RLIMIT_NPROC) != UINT64_MAX;
    va_list arguments;
    va_start(arguments, format);
    set_cause(err, cause, is_at_limit ? RLIMIT_NPROC : limit_behind(cause), format, arguments);
    va_end(arguments);
    return false;
}

bool error_remedy(struct error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_into(err->remedy, sizeof(err->remedy), NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool error_wrap(struct error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_into(err->message, sizeof(err->message), err->message, format, arguments);
    va_end(arguments);
    return false;
}

void notice(const struct notices *notices, const char *format, ...) {
    if (!notices || !notices->say)
        return;
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    notices->say(notices->self, text_string(&text));
    text_free(&text);
}

void notice_error(const struct notices *notices, const struct error *err) {
    notice(notices, "%s%s%s", err->message, err->remedy[0] ? "\n  " : "", err->remedy);
}
