/* cli/dtrace.h: the dtrace(1) command, and the job of each of its modes. */
#pragma once

#include "cli/flags.h"
#include "consume/output.h"

/* Returns the status to exit with, as does each mode. */
int dtrace_main(int argc, char **argv);

int dtrace_trace(struct flags *flags, struct output *output);
int dtrace_list(struct flags *flags, struct output *output);
int dtrace_build(struct flags *flags);
int dtrace_help(struct flags *flags, struct output *output);

/* Opens the session, and prints the compiler's diagnostics and what -S asks for. */
bool dtrace_open_session(struct flags *flags, struct error *err);
