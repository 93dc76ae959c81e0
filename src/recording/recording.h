/* recording/recording.h: reads a recording, which may be cut off, still growing, damaged or hostile.
 * One thread at a time may use it. What it returns lives until it is closed, but a refresh may move the vectors.
 * Times are ns since the recording's start. Every string may have come from the traced program. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "recording/track.h"

struct recording;

/* How it was recorded: enough to do so again. */
struct recording_run {
    uint64_t wall_time; /* of the start, in ns since 1970 */
    const char *host, *directory;
    string_vector command; /* empty if dowse attached */
    string_vector processes, options;
    const char *under; /* "" if there was none */
    bool has_no_stacks;
    uint64_t duration_limit, ring_size;
};

struct recording_instrument {
    const char *id, *name, *category, *description, *source;
    uint64_t probe_count;
};

struct recording_track {
    uint32_t index, instrument;
    struct track_shape shape;
    uint64_t event_count;
    uint64_t unmatched;   /* ends whose beginning was not seen */
    uint64_t overwritten; /* by the ring */
    int64_t peak;         /* of allocations: the most bytes that were live */
};

struct recording_thread {
    uint32_t pid, tid;
    const char *name;
};

struct recording_module {
    const char *name, *path, *build_id; /* the last in hexadecimal */
};

/* A string that is not known is "". */
struct recording_frame {
    uint64_t address;
    const char *function; /* never empty */
    const char *module, *file;
    uint32_t line;
    bool is_inlined;
};

struct recording_stack {
    uint32_t caller, frame;
};

/* What an event is called, within the events that it is nested in. */
struct recording_path {
    uint32_t parent, depth; /* both 0 at the top */
    const char *name, *module;
};

enum note_kind { NOTE_NOTICE /* such as a probe that could not be armed */, NOTE_DROP, NOTE_FAULT, NOTE_KINDS };

struct recording_note {
    enum note_kind kind;
    uint64_t time, count;
    const char *text;
    uint64_t span; /* it happened at most this long before `time` */
};

struct aggregation_bucket {
    int64_t label, count;
};

struct aggregation_row {
    const char **keys; /* a stack has a line for each frame */
    int64_t value;     /* of a distribution: the sum of its counts */
    VECTOR(struct aggregation_bucket) buckets;
};

typedef VECTOR(struct aggregation_row) aggregation_row_vector;

/* An aggregation as it was at `until`. It differs from the saving before by updates that were made after `since`. */
struct aggregation_saving {
    uint64_t since, until;
    aggregation_row_vector rows;
};

struct recording_aggregation {
    uint32_t instrument;
    const char *name, *function;
    uint32_t key_count;
    aggregation_row_vector rows;               /* the greatest first */
    VECTOR(struct aggregation_saving) savings; /* none if the file does not say when it was updated */
};

struct recording_attachment {
    const char *name;
    struct text bytes;
};

/* Threads, frames, stacks and paths are indexed by their ids; item 0 stands for none. Every id that a query gives
 * is in range. */
struct recording_contents {
    uint32_t version;
    bool is_complete; /* if not, it is still growing or was cut off */
    uint64_t size;    /* of the part that was read */
    uint64_t duration;
    struct recording_run run;
    VECTOR(struct recording_instrument) instruments;
    VECTOR(struct recording_track *) tracks;
    VECTOR(struct recording_thread) threads;
    VECTOR(struct recording_module) modules;
    VECTOR(struct recording_frame) frames;
    VECTOR(struct recording_stack) stacks;
    VECTOR(struct recording_path) paths;
    VECTOR(struct recording_note) notes;
    VECTOR(struct recording_aggregation) aggregations;
    VECTOR(struct recording_attachment) attachments;
};

/* Reads the names and the summaries, but no event. */
struct recording *recording_open(const char *path, struct error *err);
/* Takes in what has been appended since. */
bool recording_refresh(struct recording *recording, struct error *err);
/* Checks the whole file against its checksums. Queries check only what they read. */
bool recording_verify(struct recording *recording, struct error *err);
void recording_close(struct recording *recording);
const struct recording_contents *recording_contents(const struct recording *recording);
/* NULL if there is none of that name. */
const struct text *recording_attachment(const struct recording *recording, const char *name);
