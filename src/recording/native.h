/* recording/native.h: code in dowse that adds events to a recording, for what D cannot see.
 * An instrument asks for it with `#pragma instrument native NAME`, and declares the tracks that it fills. Each is one
 * file with one exported name, and one entry in recording/native_table.c. All calls come from the recorder's thread. */
#pragma once

#include "recording/recorder.h"
#include "recording/writer.h"

/* Any member but the name may be NULL. */
struct recorder_native {
    const char *name;
    /* Before the targets are launched, so it may still change `targets`. `instrument` is NULL for one that the request
     * gave. It may set `*self`, which the others get. */
    bool (*open)(void **self, struct recorder *recorder, const struct instrument *instrument,
                 struct engine_request *targets, struct error *err);
    /* The file exists and the probes are matched; a launched command has not run yet. */
    bool (*start)(void *self, struct error *err);
    /* After each round of records: at least every 20 ms while there are targets. */
    void (*poll)(void *self);
    /* Its instrument's clauses recorded a point, after all the events that came before it. */
    void (*point)(void *self, struct track_writer *track, const struct event_input *event);
    /* A clause called ask_recorder(). Each native part hears it; the clause gets the answer that is not 0. */
    int64_t (*answer)(void *self, const struct engine_question *question);
    /* Tracing is about to stop. Targets that have not ended are still there. */
    void (*stopping)(void *self);
    /* The last record is in, and the file is not yet completed. */
    void (*finish)(void *self);
    void (*close)(void *self);
};

/* NULL if there is none of that name. */
const struct recorder_native *native_named(const char *name);

const struct recorder_request *recorder_request_of(const struct recorder *recorder);
/* Whatever is said here is also kept in the file. */
const struct notices *recorder_notices(struct recorder *recorder);

/* The rest serve from `start` on. With recording/writer.h they add events, stacks and attachments. */
struct writer *recorder_writer(struct recorder *recorder);
struct engine *recorder_engine(struct recorder *recorder);
/* NULL if the instrument has no such track. */
struct track_writer *recorder_track(struct recorder *recorder, const struct instrument *instrument, const char *name);
/* The same, but it fails unless the track has no key and just these columns: an `s` or an `i` for each. */
bool native_track(struct recorder *recorder, const struct instrument *instrument, const char *name, const char *columns,
                  struct track_writer **track, struct error *err);
/* The present moment, as events give it: since the recording's start. */
uint64_t recorder_now(const struct recorder *recorder);
/* Ends the recording after this round. */
void recorder_stop(struct recorder *recorder);
/* The thread's id in the file. A `tid` equal to `pid` also serves for the process as a whole. */
uint32_t recorder_thread(struct recorder *recorder, pid_t pid, pid_t tid);
