/* cli/recordings.h: the subcommands that make and read recordings, and what they share. */
#pragma once

#include "recording/report.h"

/* Each gets the arguments from its own name on, and returns the status to exit with. */
int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);

/* Says so if it was cut off, and checks all its checksums if it is small or `verifies` is set. */
struct recording *recordings_open(const char *path, bool verifies, struct error *err);
/* Closes the output, and tells whether all was written. A reader that has had enough is no failure. */
bool recordings_close_output(struct output *output, const char *path, struct error *err);

/* A line on a terminal that is rewritten in place. Elsewhere it shows nothing. Zero it to start. */
struct progress_line {
    bool is_shown, is_aside;
};

void progress_show(struct progress_line *line, const char *format, ...) PRINTF_LIKE(2, 3);
/* Where a traced program prints too: in the top right corner, leaving the cursor where it is. */
void progress_show_aside(struct progress_line *line, const char *text);
void progress_clear(struct progress_line *line);
