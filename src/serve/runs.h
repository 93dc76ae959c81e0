/* serve/runs.h: the runs that the page lists. Each is a numbered folder, and the folder is all of its state, so a run
 * outlives the server, and several servers may share the runs. Any thread may call these.
 *
 *   run.dowse   the recording, or a link to a file that the user opened
 *   log         a link to the log of probes in C that the recording was made from
 *   about       JSON: its title, and what the page needs to record it again
 *   ID.d        its instruments
 *   output      what the recorder and a launched program printed
 *   input       a FIFO: what is written here is typed at the program's terminal
 *   control     a FIFO that has a reader for just as long as the run is under way; a byte stops the run
 *   status      the recorder's exit status */
#pragma once

#include "base/json_writer.h"
#include "serve/child.h"

struct runs {
    const char *folder;
};

/* Makes $XDG_STATE_HOME/dowse/runs, for the user's eyes only. */
bool runs_open(struct runs *runs, struct arena *arena, struct error *err);
/* Their numbers, ascending. */
address_vector runs_list(const struct runs *runs, struct arena *arena);
/* The number of a new, empty run, or 0. */
uint64_t runs_create(const struct runs *runs, struct arena *arena, struct error *err);

struct run {
    struct arena *arena; /* for the paths */
    const char *folder;
    uint64_t number;
};

struct run runs_at(const struct runs *runs, struct arena *arena, uint64_t number);
bool run_exists(const struct run *run, struct error *err);
const char *run_path(const struct run *run, const char *name);
const char *run_recording_path(const struct run *run);
bool run_write(const struct run *run, const char *name, const char *contents, struct error *err);
/* Has a keeper run `dowse WORDS`, in the child's folder and environment. */
bool run_start(const struct run *run, const struct child *command, struct error *err);
bool run_is_recording(const struct run *run);
/* Writes to one of its FIFOs. Fails if the run is over. */
bool run_send(const struct run *run, const char *fifo, const char *text, struct error *err);
/* A file that it only links to stays. */
void run_remove(const struct run *run);
