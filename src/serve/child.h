/* serve/child.h: starts other processes, from any thread. A child gets no descriptor of the server's, and the default
 * action for every signal: civetweb ignores SIGPIPE, which a launched program would otherwise inherit. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <sys/types.h>

/* Its standard streams, and the one after them. */
enum { CHILD_DESCRIPTORS = 4 };

struct child {
    struct arena *arena;
    string_vector words;
    const char *program;   /* looked up in PATH; NULL for dowse itself */
    const char *directory; /* NULL for the server's own */
    char **environment;    /* likewise */
    /* What each of the child's descriptors is a copy of. 0 gives a standard stream /dev/null, and the last nothing. */
    int descriptors[CHILD_DESCRIPTORS];
    bool has_own_session; /* so that Ctrl-C at the server's terminal does not reach it */
};

/* Appends words, up to a NULL. */
void child_add(struct child *child, ...) __attribute__((sentinel));
/* The pid, or 0 with `err` set. */
pid_t child_start(struct child *child, struct error *err);
/* The exit status, as a shell gives it. */
int child_wait(pid_t pid);
/* Waits for a dowse, and fails with what it wrote to the file `messages` unless its status is 0. */
bool child_succeeds(pid_t pid, int messages, struct error *err);
