#include "cli/progress.h"

#include "consume/spool.h"

#include <unistd.h>

enum { ASIDE_WIDTH = 44 };

/* False if stderr is no terminal, or dowse is in its background. */
static bool draw(const struct text *text) {
    if (!isatty(STDERR_FILENO) || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return false;
    spool_write(STDERR_FILENO, text->bytes, text->length, NULL);
    return true;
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
