/* cli/progress.h: a line on a terminal that is rewritten in place. Elsewhere it shows nothing. */
#pragma once

#include "base/text.h"

/* Zero it to start. */
struct progress_line {
    bool is_shown, is_aside;
};

void progress_show(struct progress_line *line, const char *format, ...) PRINTF_LIKE(2, 3);
/* Where a traced program prints too: in the top right corner, leaving the cursor where it is. */
void progress_show_aside(struct progress_line *line, const char *text);
void progress_clear(struct progress_line *line);
