/* consume/output.h: buffered output to a descriptor, which freopen() may redirect.
 * After a write fails, the output stays failed and swallows the rest. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <signal.h>

enum { OUTPUT_CHUNK = 64 << 10 };

struct output {
    struct text buffer;
    int descriptor;
    int original; /* the caller's own */
    bool is_terminal;
    _Atomic int failure;                    /* an errno value, or 0 */
    _Atomic int shell_failure;              /* likewise, of a command of system(), until it is reported */
    const volatile sig_atomic_t *abandoned; /* NULL, or a flag that makes the output fail with EINTR */
};

void output_open(struct output *output, int descriptor, const volatile sig_atomic_t *abandoned);
/* Passes the buffer on to consume/spool.h. */
void output_hand_over(struct output *output);
/* The same, and waits while the spool is full. */
void output_flush(struct output *output);
/* Appends to the file from now on; an empty path goes back to the original. */
bool output_redirect(struct output *output, const char *path, struct error *err);
/* Empties the output, if it is a file. */
void output_truncate(struct output *output);
void output_close(struct output *output);

static inline void output_flush_if_full(struct output *output) {
    if (output->buffer.length >= OUTPUT_CHUNK)
        output_flush(output);
}

/* Appends text with an octal escape for each byte that a terminal would obey, other than a tab or a line's end. */
void output_append_harmless(struct text *out, const char *bytes, size_t length);
