/* lang/diagnostics.h: errors and warnings that point at their place in a script.
 * Each error has the tag that DTrace gives the same mistake, since test suites and people search for those. */
#pragma once

#include "base/options.h"
#include "base/suggest.h"
#include "base/vector.h"

/* Text within one line of a script that outlives the diagnostics. */
struct span {
    const char *file;
    const char *line_start, *start;
    uint32_t line, length;
};

/* From the start of `first` to the end of `last`; only `first` if they are on different lines. */
struct span span_join(struct span first, struct span last);

struct diagnostics {
    struct arena *arena;
    const struct options *options;
    struct text *errors;
    size_t error_count;
    string_vector *warnings; /* each once, as whole lines */
};

void diagnostics_error(struct diagnostics *diagnostics, struct span span, const char *tag, const char *format, ...)
    PRINTF_LIKE(4, 5);
void diagnostics_verror(struct diagnostics *diagnostics, struct span span, const char *tag, const char *format,
                        va_list arguments) PRINTF_LIKE(4, 0);
/* False once there are too many errors to show; a hint that is costly to find can then be left out. */
bool diagnostics_shows_last(const struct diagnostics *diagnostics);
/* Each of these two goes after the caret of the error that was just reported. */
void diagnostics_hint(struct diagnostics *diagnostics, const char *format, ...) PRINTF_LIKE(2, 3);
void diagnostics_suggest(struct diagnostics *diagnostics, const struct suggestions *suggestions);
void diagnostics_warn(struct diagnostics *diagnostics, struct span span, const char *format, ...) PRINTF_LIKE(3, 4);
/* A warning that is already whole lines, and has no place in a script. */
void diagnostics_pass_on(struct diagnostics *diagnostics, const char *warning);

/* For trying something out: rewinding takes back the errors that came after the mark. */
struct diagnostics_mark {
    size_t length, error_count;
};

struct diagnostics_mark diagnostics_mark(const struct diagnostics *diagnostics);
/* Returns whether there were any. */
bool diagnostics_rewind(struct diagnostics *diagnostics, struct diagnostics_mark mark);
