/* recording/writer.h: appends to a recording. It pairs beginnings with ends, and its memory does not grow with the
 * number of events. After a write fails it stays failed, and swallows the rest.
 * Times are ns since the recording's start. Ids count from 1, and 0 is none. */
#pragma once

#include "recording/recording.h"

struct writer;
struct track_writer;

struct writer_request {
    const char *path;
    bool overwrites;
    uint64_t ring_size;
    const struct recording_run *run;
};

/* Fails as `writer_open` would if the file exists. */
bool writer_check_path(const char *path, bool overwrites, struct error *err);
/* The file appears with its header already in it. */
struct writer *writer_open(const struct writer_request *request, struct error *err);
/* Puts all that is known at `now` into the file. */
void writer_flush(struct writer *writer, uint64_t now);
/* Adds the ring, the index and the mark of a whole file. */
void writer_finish(struct writer *writer, uint64_t now);
/* False, with `err` set, once a write has failed. */
bool writer_is_sound(const struct writer *writer, struct error *err);
void writer_close(struct writer *writer);

struct writer_totals {
    uint64_t events, assertions, bytes;
};

struct writer_totals writer_totals(const struct writer *writer);

/* Returns its index, from 0. */
uint32_t writer_add_instrument(struct writer *writer, const struct recording_instrument *instrument);
/* `shape` outlives the writer. Returns NULL past TRACK_LIMIT. */
struct track_writer *writer_add_track(struct writer *writer, uint32_t instrument, const struct track_shape *shape);
/* Makes a thread if `id` is 0, else renames that one. */
uint32_t writer_put_thread(struct writer *writer, uint32_t id, const struct recording_thread *thread);
void writer_add_module(struct writer *writer, const struct recording_module *module);
/* These three give equal things the same id. */
uint32_t writer_frame(struct writer *writer, const struct recording_frame *frame);
uint32_t writer_stack(struct writer *writer, uint32_t caller, uint32_t frame);
uint32_t writer_name(struct writer *writer, const char *module, const char *text);
/* The function of this name makes tail calls, which may lead back into it. */
void writer_note_tail_calls(struct writer *writer, uint32_t name);
void writer_add_note(struct writer *writer, const struct recording_note *note);
/* Replaces any earlier one of the same instrument and name. */
void writer_put_aggregation(struct writer *writer, const struct recording_aggregation *aggregation);
/* Says that the next one differs from its earlier self only by updates made between these times. */
void writer_date_aggregation(struct writer *writer, uint64_t since, uint64_t until);
/* Appends to the attachment of that name. */
void writer_attach(struct writer *writer, const char *name, const void *bytes, size_t size);

struct event_input {
    uint64_t time;
    uint32_t thread, stack;
    uint32_t name;              /* from writer_name; the text of a name column takes its place unless that is empty */
    uint64_t stack_pointer;     /* of a call, at its entry or return; 0 if it is not known */
    uint64_t return_address;    /* of a call at its entry, which tells a tail call from the next call */
    const struct datum *values; /* one for each column; only those of the verb are read */
};

const struct track_shape *track_writer_shape(const struct track_writer *track);
uint64_t track_writer_count(const struct track_writer *track);
uint32_t track_writer_index(const struct track_writer *track);
bool track_has_open_calls(const struct track_writer *track, uint32_t thread);
/* A whole event, which starts at `event->time`. */
void track_add(struct track_writer *track, const struct event_input *event, uint64_t duration);
void track_begin(struct track_writer *track, const struct event_input *event);
/* In a track with no key, `values` may be NULL if they could not be read. */
void track_end(struct track_writer *track, const struct event_input *event);
/* The same as beginning a call and then ending it, with less work. `call` has the values of both. */
void track_add_call(struct track_writer *track, const struct event_input *call, uint64_t end_time);

/* Calls that lie `stride` words apart. Each pointer leads to a word of the first. */
struct repeated_calls {
    size_t count, stride;
    const volatile uint64_t *starts, *ends; /* `origin` later than the file's times */
    const volatile uint64_t *arguments, *results;
    uint64_t origin;
};

/* Straight after `track_add_call`: adds calls that differ from it only in their times and in numbers. Returns how many
 * of them it took. */
size_t track_repeat_call(struct track_writer *track, const struct event_input *call, const struct repeated_calls *more);
/* The thread's calls that were entered below `event->stack_pointer` will never return. In a track of allocations
 * that is the key of a block that the thread will end later, when its address may already be another block's. */
void track_unwind(struct track_writer *track, const struct event_input *event);

/* An event with a key that has not ended: in a track of allocations, a live block. */
struct open_event {
    uint64_t key, time;
    int64_t weight;
    uint32_t thread, stack, name;
    uint32_t pid;
};

/* `visit` may add to other tracks. */
void track_each_open(const struct track_writer *track, void (*visit)(void *self, const struct open_event *event),
                     void *self);
