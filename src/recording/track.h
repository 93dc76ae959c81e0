/* recording/track.h: the shape of recorded data. An instrument declares tracks; a track is a table of events.
 * Besides its columns every event has a time, a duration, a thread, a name and a stack. */
#pragma once

#include "base/text.h"

/* The numbers in these enumerations are part of the file format. */
enum track_kind {
    TRACK_POINT,       /* moments */
    TRACK_INTERVAL,    /* spans that nest on their thread or, given a key, overlap freely */
    TRACK_CALLS,       /* spans that nest by the stack pointer */
    TRACK_VALUE,       /* readings of a quantity: a series for each name */
    TRACK_ASSERTION,   /* moments that must not happen */
    TRACK_SAMPLES,     /* stacks, each standing for some time */
    TRACK_ALLOCATIONS, /* blocks: the key is the address, the weight the size, the duration the life */
    TRACK_LOG,         /* lines of text */
    TRACK_KINDS
};

enum column_type {
    COLUMN_INT,
    COLUMN_UINT,
    COLUMN_POINTER, /* shown in hexadecimal */
    COLUMN_BYTES,
    COLUMN_TIME, /* nanoseconds */
    COLUMN_DOUBLE,
    COLUMN_STRING,
    COLUMN_SYMBOL,   /* an address of code, kept as a frame */
    COLUMN_SELECTOR, /* an Objective-C SEL, kept as its text */
    COLUMN_TYPES
};

enum { COLUMN_LIMIT = 16, TRACK_LIMIT = 1024, NO_COLUMN = -1 };

struct column {
    const char *name;
    enum column_type type;
};

struct track_shape {
    const char *name;
    enum track_kind kind;
    struct column columns[COLUMN_LIMIT];
    uint32_t column_count;
    uint32_t begin_count; /* the columns from here on are given when the event ends */
    int key_column, name_column, weight_column;
};

/* Whether SCRIPT_UNSEEN there stands for no value. Nothing sums such a column. */
static inline bool column_may_be_unseen(const struct track_shape *shape, uint32_t column) {
    return shape->kind == TRACK_CALLS && column >= shape->begin_count && shape->columns[column].type < COLUMN_DOUBLE &&
           (int)column != shape->weight_column && (int)column != shape->name_column;
}

/* One value of one event. */
struct datum {
    union {
        int64_t integer; /* of a symbol: its frame */
        uint64_t bits;
        double real;
    };
    const char *text; /* of a string, a selector or a symbol; else NULL */
};

/* The words that instrument files and JSON use. */
const char *track_kind_word(enum track_kind kind);
const char *column_type_word(enum column_type type);

static inline bool column_holds_text(enum column_type type) {
    return type == COLUMN_STRING || type == COLUMN_SELECTOR;
}

/* Whether its events have durations that stand for time spent. */
static inline bool track_is_timed(const struct track_shape *shape) {
    return shape->kind == TRACK_INTERVAL || shape->kind == TRACK_CALLS;
}

static inline bool track_nests(const struct track_shape *shape) {
    return track_is_timed(shape) && shape->key_column == NO_COLUMN;
}

/* For people: "1.50 ms", "12.0 KiB", "1,234", "0x7f00". Traced text is appended as it is. */
void quantity_describe(struct text *out, enum column_type unit, int64_t quantity);
void datum_describe(struct text *out, enum column_type type, const struct datum *datum);
/* For programs and filters: as above, but numbers are plain. */
void datum_spell(struct text *out, enum column_type type, const struct datum *datum);
