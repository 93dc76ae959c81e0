/* recording/writer_private.h: what the writer's files share.
 *
 * Events gather in their track's block in the order in which they begin, and an end fills in its beginning's row. If
 * that block has been sealed by then, the end becomes an "ending" in the catalog. So nothing waits for a long call. */
#pragma once

#include "base/map.h"
#include "recording/field.h"
#include "recording/id_table.h"
#include "recording/query.h"
#include "recording/writer.h"

/* A little more than a block, so that the fields of one row do not share a cache set. */
enum { FIELD_STRIDE = BLOCK_EVENTS + 24 };

struct open_frame {
    uint64_t serial, stack_pointer, return_address;
    uint32_t function, path;
};

struct thread_frames {
    VECTOR(struct open_frame) frames;
    uint64_t last_time;
    size_t owed_returns;                  /* of calls that have been ended already */
    uint64_t resized_key, resized_serial; /* the block that it is resizing, and the first event after it began to */
};

struct keyed_event {
    struct open_event event;
    uint64_t serial;
    uint32_t older; /* with the same key, or the next free one; an index plus one */
    bool is_used;
};

struct track_writer {
    struct writer *writer;
    const struct track_shape *shape;
    uint32_t index;
    /* Copies from the shape and the writer, which every event reads. */
    uint32_t begin_count, column_count, text_columns; /* the last has a bit for each */
    bool is_keyed, is_calls, has_name_column;
    size_t count_limit;
    uint64_t latest_path_key;
    uint32_t latest_path;

    /* The block that is being filled. */
    uint64_t *fields;
    uint64_t first_serial;
    size_t count;
    struct map string_numbers;
    struct text strings, endings;

    VECTOR(struct thread_frames) threads; /* by id */
    struct id_table keys;
    VECTOR(struct keyed_event) keyed;
    uint32_t free_keyed;
    int64_t live, peak;
    uint64_t unmatched;
    bool has_new_counts;
};

/* A sealed block or some endings, which the ring holds until the end. */
struct ring_item {
    struct ring_item *next;
    enum entry_kind kind;
    struct text events, entry;
};

struct writer {
    int descriptor;
    char *path;
    uint64_t size;
    struct error failure;
    bool has_failed;
    struct text catalog, entry, chunk;
    address_vector catalog_offsets;
    uint64_t catalog_written_at; /* the file's size then */

    size_t block_limit;
    struct field_codec codec;

    uint64_t ring_limit, ring_size;
    struct ring_item *ring_first, *ring_last;

    VECTOR(struct track_writer *) tracks;
    uint32_t instrument_count;
    VECTOR(uint32_t) pids; /* of each thread */
    struct map frames, names;
    struct id_table stacks, paths;
    VECTOR(bool) is_top_path;
    VECTOR(bool) has_tail_calls; /* of each name, up to the last that has */
    uint32_t other_path;
    struct block_summary *summary;
};

static inline uint64_t *track_field(const struct track_writer *track, size_t field) {
    return track->fields + field * FIELD_STRIDE;
}

/* writer.c. The first empties `writer->entry`, for the body that the second adds to the catalog. */
struct text *writer_begin_entry(struct writer *writer);
void writer_end_entry(struct writer *writer, enum entry_kind kind);
/* An entry of a track, by way of the ring if there is one. `events` is NULL, or the chunk that it describes. */
void writer_put_events(struct writer *writer, enum entry_kind kind, const struct text *events,
                       const struct text *entry);

/* writer_catalog.c */
void writer_put_run(struct writer *writer, const struct recording_run *run);
uint32_t writer_new_path(struct writer *writer, struct id_slot *slot, uint32_t parent, uint32_t name);

static inline uint32_t writer_path(struct writer *writer, uint32_t parent, uint32_t name) {
    struct id_slot *slot = id_table_find(&writer->paths, parent, name);
    return slot->id ? slot->id : writer_new_path(writer, slot, parent, name);
}

/* writer_block.c */
void track_seal(struct track_writer *track);
void track_flush_endings(struct track_writer *track);
void block_summary_close(struct block_summary *summary);

/* writer_track.c */
void track_writer_close(struct track_writer *track);
