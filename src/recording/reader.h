/* recording/reader.h: what the reader's files and the queries share: blocks, their summaries and their events.
 * Every id and size from the file is checked as it is read, so nothing past this header checks again. */
#pragma once

#include "recording/field.h"
#include "recording/tally.h"

struct block {
    uint64_t first_serial, offset;
    uint32_t count, open_count;
    uint64_t first_time, last_time; /* the second takes in the ends that the block itself holds */
    unsigned shift;
    struct wire groups, opens, buckets; /* its summary, still packed */
};

/* The end of an event whose block had been written by then. */
struct late_end {
    uint64_t serial, time;
    int64_t weight;
    const struct datum *values; /* of the columns from `begin_count` on; NULL unless it is whole and has some */
    uint32_t thread;
    enum event_state state;
};

struct track_data {
    struct recording_track track; /* first, so that the public pointer leads here */
    VECTOR(struct block) blocks;
    VECTOR(struct late_end) ends;
    size_t sorted_ends;
};

struct recording_name {
    const char *module, *text;
};

struct recording {
    struct recording_contents contents;
    int descriptor;
    char *path;
    struct arena arena;
    VECTOR(struct recording_name) names;
    struct aggregation_saving next_saving; /* its `until` is 0 unless the next aggregation has been dated */
    struct field_codec codec;
    struct text chunk, catalog;
};

static inline const struct track_data *track_data_of(const struct recording_track *track) {
    return (const struct track_data *)track;
}

/* reader.c. Reads into `recording->chunk`, and checks it. */
bool reader_load_chunk(struct recording *recording, uint64_t offset, enum chunk_kind kind, struct error *err);
bool reader_fail_damaged(const struct recording *recording, uint64_t offset, const char *what, struct error *err);

/* reader_catalog.c */
void catalog_start(struct recording *recording);
bool catalog_read(struct recording *recording, struct wire entries);
/* After a run of catalogs. */
void catalog_settle(struct recording *recording);
void catalog_free(struct recording *recording);

/* reader_block.c: a summary's parts. Each of these gives the next item, or false at the end or once `wire` fails. */
bool block_next_group(const struct recording *recording, const struct track_shape *shape, struct wire *wire,
                      struct event_group *group);
/* An event of a timed track that was open when its block was written, with its duration as it is now known. */
bool block_next_open(const struct recording *recording, const struct track_data *data, const struct block *block,
                     struct wire *wire, struct event *event);
bool block_next_buckets(const struct recording *recording, const struct track_shape *shape, struct wire *wire,
                        uint32_t *thread, struct block_bucket buckets[BLOCK_BUCKETS]);
/* No event of the block ends later. */
uint64_t block_end_time(const struct recording *recording, const struct track_data *data, const struct block *block);

/* A block's events, a field at a time. Zero it, and use it for one block after another. */
struct block_events {
    const struct track_shape *shape;
    uint64_t first_serial;
    size_t count;
    uint64_t *fields;
    struct text string_bytes;
    string_vector strings;
    struct datum values[COLUMN_LIMIT];
};

/* Sets of columns have a bit for each. */
#define ALL_COLUMNS UINT32_MAX

static inline uint32_t column_bit(int column) {
    return column == NO_COLUMN ? 0 : UINT32_C(1) << column;
}

/* The columns that are left out read as zeroes. */
bool block_events_load(struct block_events *events, struct recording *recording, const struct track_data *data,
                       const struct block *block, uint32_t columns, struct error *err);
/* Valid until the next call. */
struct event block_events_get(struct block_events *events, const struct recording *recording, size_t row);
void block_events_free(struct block_events *events);

enum { EVENTS_STRIDE = BLOCK_EVENTS + 24 };

static inline uint64_t *block_field(const struct block_events *events, size_t field) {
    return events->fields + field * EVENTS_STRIDE;
}
