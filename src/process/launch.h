/* process/launch.h: starts a command as a shell would, and holds it before its first instruction. */
#pragma once

#include "process/hold.h"

/* Notes the signal dispositions, the signal mask and the limits that dowse was started with, which a launched command
 * gets. Call it first in main(). */
void launch_remember_inheritance(void);
/* Splits a string into an argv by a shell's quoting rules, expanding nothing. An unquoted operator such as `|` is an
 * error whose remedy is `sh -c`. */
char **launch_split(struct arena *arena, const char *command, struct error *err);
/* The same for what is no command, so that only blanks and quotes are special. */
char **launch_split_words(struct arena *arena, const char *words, struct error *err);

struct launch_request {
    char **argv;           /* looked up in PATH */
    const char *directory; /* NULL for dowse's own */
    char **environment;    /* likewise */
    const char *terminal;  /* NULL, or the path of a terminal: it gets a session, and its standard streams, there */
};

/* On success the child is open in `process`, and its only thread is in `hold`. A set-user-ID program, which would run
 * without its privileges, is refused with the reason. */
bool launch(const struct launch_request *request, const struct notices *notices, struct process *process,
            struct hold *hold, struct error *err);
/* Lets it run until its libraries are mapped, and holds it again before any of their code has run. */
bool launch_await_libraries(struct hold *hold, struct error *err);
/* For a copy of a command that is only to show what it loads. Lets it run up to its next call of the empty function at
 * `hook`, and holds it there. It can never get further: it dies with dowse, and the function stays broken. */
bool launch_run_copy_to(struct hold *hold, uint64_t hook, struct error *err);
/* Reaps the child if it has ended, and gives its wait status. The status survives a hold that saw it end. */
bool launch_reap(const struct process *process, int *status);
/* Kills and reaps it. */
void launch_kill(const struct process *process);
