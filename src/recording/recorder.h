/* recording/recorder.h: runs instruments against processes, into one file.
 *
 * Open, run and close come from one thread. Meanwhile any thread or process may read the file with recording_open and
 * recording_refresh: it is whole at every moment, and at most a quarter of a second behind. */
#pragma once

#include "recording/instrument.h"
#include "session/session.h"

struct recorder_native;

/* Everything that this points to outlives the recorder. */
struct recorder_request {
    instrument_vector instruments;
    const char *path;
    bool overwrites;
    bool has_no_stacks;
    bool allows_unmatched; /* a symbol that matches nothing yet may come with a later library */
    const char *under;     /* NULL, or a symbol: a thread is recorded only while that runs on it */
    uint64_t duration;     /* in ns; 0 for no limit */
    uint64_t ring_size;    /* 0, or how many bytes of the latest events to keep */
    string_vector options; /* as -x takes them: "follow", "strsize=1k" */
    /* Set `commands`, `directory`, `environment`, `processes` and `interrupted`. Any thread may set that flag. */
    struct engine_request targets;
    const struct notices *notices;                  /* what is said also goes into the file */
    VECTOR(const struct recorder_native *) natives; /* besides those that the instruments name */
    void *native_argument;                          /* for them */
};

struct recorder_status {
    uint64_t elapsed, events, bytes, drops, assertions;
    pid_t target;
    int exit_status; /* of a clause's exit() */
};

/* Compiles, launches or attaches, matches the probes and makes the file; a failure leaves none. The compiler's errors
 * and warnings are appended to `diagnostics`, and for its errors `err->message` is empty. */
struct recorder *recorder_open(const struct recorder_request *request, struct text *diagnostics, struct error *err);

/* Called about ten times a second. Returning false stops the recording. */
typedef bool recorder_progress(void *self, const struct recorder_status *status);

/* Records until the targets end, a clause calls exit(), the duration is over, or it is told to stop; then completes
 * the file. `progress` may be NULL. */
bool recorder_run(struct recorder *recorder, recorder_progress *progress, void *self, struct error *err);
struct recorder_status recorder_status(const struct recorder *recorder);
/* A launched command that is still running is killed. */
void recorder_close(struct recorder *recorder);
