/* session/session.h: one run of a script, from its text to its last record, for any sink.
 *
 * Fill in `options`, `notices`, `script` and `targets`, and zero the rest. Then call open, enable and run, in that
 * order; close may follow any of them. The session must not move meanwhile. */
#pragma once

#include "engine/engine.h"
#include "ir/compile.h"

struct session {
    struct options options;
    const struct notices *notices;
    struct compile_request script; /* the scripts, their arguments, and the preprocessor's */
    struct engine_request targets; /* the commands and processes, and `interruption` */

    struct text diagnostics; /* the compiler's errors and warnings, as whole lines */
    struct engine *engine;
    const struct ir_program *program;
    uint32_t *matched; /* how many probes each clause has */
    struct arena arena;
};

/* Compiles the scripts and opens their targets; a script with errors touches no process. Then `diagnostics` has the
 * errors, and `err->message` is empty. */
bool session_open(struct session *session, struct error *err);
/* `sink` outlives the engine. */
bool session_enable(struct session *session, const struct trace_sink *sink, struct error *err);
/* How many probes the clauses of one script matched. */
uint64_t session_matched(const struct session *session, size_t script);

/* Called after each round of polling, and once more just before END fires, with `stopping` set. Returning false stops
 * the tracing. */
typedef bool session_progress(void *self, bool stopping);

/* Traces until exit(), the end of the targets, an interruption or `progress` says to stop. `status` is exit()'s. */
bool session_run(struct session *session, session_progress *progress, void *self, int *status, struct error *err);
/* Lets go of the targets and of the sink, and keeps the program, which the sink may still need. */
void session_close_engine(struct session *session);
void session_close(struct session *session);
