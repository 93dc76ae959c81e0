/* serve/opening.h: makes a run of a file that the user opens: a recording, or the log of probes in C. */
#pragma once

#include "serve/runs.h"

/* The run's number, or 0 if the file does not open. A file that is opened again keeps its number.
 * A log may name any library as its formatter, so none but dowse's own is run unless the user `trusts` it. */
uint64_t opening_make_run(const struct runs *runs, struct arena *arena, const char *path, bool trusts,
                          struct error *err);
