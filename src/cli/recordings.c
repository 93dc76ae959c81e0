#include "cli/recordings.h"

#include "base/file.h"
#include "cli/console.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { ALWAYS_VERIFIED = 256 << 20 /* bytes */, ASIDE_WIDTH = 44 };

struct recording *recordings_open(const char *path, bool verifies, struct error *err) {
    struct recording *recording = recording_open(path, err);
    if (!recording)
        return NULL;
    const struct recording_contents *contents = recording_contents(recording);
    if ((verifies || contents->size <= ALWAYS_VERIFIED) && !recording_verify(recording, err)) {
        recording_close(recording);
        return NULL;
    }
    if (!contents->is_complete) {
        struct text duration = {0};
        quantity_describe(&duration, COLUMN_TIME, (int64_t)contents->duration);
        notice(&console_notices,
               "%s was cut off, or is still being written; it is read up to its last whole chunk, at %s", path,
               duration.bytes);
        text_free(&duration);
    }
    return recording;
}

bool recordings_close_output(struct output *output, const char *path, struct error *err) {
    output_close(output);
    return !output->failure || output->failure == EPIPE ||
           error_from_errno(err, output->failure, "cannot write to %s", path ? path : "<stdout>");
}

/* False if stderr is no terminal, or dowse is in its background. */
static bool draw(const struct text *text) {
    struct error ignored;
    return isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp() &&
           file_write_all(STDERR_FILENO, text->bytes, text->length, &ignored);
}

/* The cursor goes back to the line's start, so that whatever else is printed covers it. */
void progress_show(struct progress_line *line, const char *format, ...) {
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    text_append_string(&text, "\033[K\r");
    *line = (struct progress_line){draw(&text), false};
    text_free(&text);
}

/* It saves the cursor, goes to the top right, steps back by the text's width, and restores the cursor. */
void progress_show_aside(struct progress_line *line, const char *text) {
    struct text codes = {0};
    text_printf(&codes, "\0337\033[1;9999H\033[%dD%*s\0338", ASIDE_WIDTH, ASIDE_WIDTH, text);
    *line = (struct progress_line){draw(&codes), true};
    text_free(&codes);
}

void progress_clear(struct progress_line *line) {
    if (line->is_shown && line->is_aside)
        progress_show_aside(line, "");
    else if (line->is_shown)
        progress_show(line, "%s", "");
    line->is_shown = false;
}
