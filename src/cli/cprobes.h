/* cli/cprobes.h: the subcommands for probes in C. Each gets the arguments from its own name on. */
#pragma once

#include <stdbool.h>

int cc_main(int argc, char **argv);
int run_main(int argc, char **argv);
/* Whether `dowse report` was given a log, rather than a recording. */
bool log_report_is_asked(int argc, char **argv);
extern const char log_report_help[];
int log_report_main(int argc, char **argv);

typedef int command_main(int argc, char **argv);

/* For a link to dowse that is named apc, aprobe or apformat; else NULL. */
command_main *aprobe_command(const char *path);
