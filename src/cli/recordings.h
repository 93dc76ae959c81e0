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
