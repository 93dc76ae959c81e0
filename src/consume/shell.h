/* consume/shell.h: system(). The shell parses only the script's own text.
 * Each traced string goes into an environment variable, and the command refers to that; a shell expands a variable
 * after parsing. Quoting is followed only so that the string arrives as one unchanged word. */
#pragma once

#include "consume/print.h"

/* Has the spool run the command in its turn, with its standard output on `descriptor`. */
bool shell_run(const struct printer *printer, const struct record_action *step, int descriptor, struct error *err);
