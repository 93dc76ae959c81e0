/* cli/console.h: what every command shares with its user: messages on stderr, exit statuses and Ctrl-C. */
#pragma once

#include "base/error.h"
#include "base/interruption.h"

enum { STATUS_OK = 0, STATUS_FAILED = 1, STATUS_USAGE = 2 };

/* The name that dowse was run under. */
const char *console_program_name(void);
/* Prints each notice after that name. */
extern const struct notices console_notices;
/* Writes lines that have their own prefix, such as the compiler's. */
void console_write(const char *lines, size_t length);
/* Each prints the error, unless its message is empty, and returns the status to exit with. */
int console_fail(const struct error *err);
/* `subcommand` is the one whose --help it points to, or NULL. */
int console_fail_usage(const char *subcommand, const struct error *err);
/* Prints on stdout, and returns the status to exit with. A reader that has had enough is no failure. */
int console_print_help(const char *help);

/* From now on SIGINT, SIGTERM and SIGHUP set the flags, and a write to a closed pipe fails with EPIPE. */
const struct interruption *console_catch_signals(void);
