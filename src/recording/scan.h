/* recording/scan.h: applies a query's filters to a track, block by block. */
#pragma once

#include "recording/reader.h"

enum reach {
    REACH_NONE,    /* no event of the block matches */
    REACH_EVENTS,  /* only its events can tell */
    REACH_SUMMARY, /* the events of the groups that match all do, and lie wholly in the range */
};

struct scan {
    const struct query *query;
    struct recording *recording;
    const struct recording_contents *contents;
    const struct track_data *data;
    const struct track_shape *shape;
    uint64_t from, to; /* the caller may change them; `to` is UINT64_MAX for no end */
    bool is_timed, has_filters;
    bool *thread_matches, *path_matches;
    bool *path_has_text, *stack_has_text, *frame_has_text; /* NULL if there is no text to look for */
    uint32_t text_columns;                                 /* those that may hold the text */
    VECTOR(bool) string_has_text;
    struct text number;

    /* The block that was loaded last, and its rows that match. */
    struct block_events events;
    uint32_t *rows;
    size_t row_count;
};

/* With `inherits_text`, an event also has the text of those that it is nested in. */
void scan_open(struct scan *scan, const struct query *query, bool inherits_text);
void scan_close(struct scan *scan);
enum reach scan_reach(const struct scan *scan, const struct block *block);
bool scan_load(struct scan *scan, const struct block *block, uint32_t columns, struct error *err);
/* Tells the query's owner that `done` blocks are done. */
bool scan_proceed(const struct scan *scan, size_t done, struct error *err);
bool scan_fail_summary(const struct scan *scan, const struct block *block, struct error *err);

static inline bool scan_has_text(const struct scan *scan, uint32_t path, uint32_t stack) {
    return !scan->path_has_text || scan->path_has_text[path] || scan->stack_has_text[stack];
}

static inline bool scan_group_matches(const struct scan *scan, uint32_t thread, uint32_t path, uint32_t stack) {
    return scan->thread_matches[thread] && scan->path_matches[path] && scan_has_text(scan, path, stack);
}

static inline uint64_t scan_field(const struct scan *scan, enum field field, size_t row) {
    return block_field(&scan->events, field)[row];
}

static inline int64_t scan_weight(const struct scan *scan, size_t row) {
    int column = scan->shape->weight_column;
    return column == NO_COLUMN ? 0 : (int64_t)block_field(&scan->events, FIELD_COLUMNS + (size_t)column)[row];
}

/* query_groups.c */
bool groups_collect(const struct query *query, bool inherits_text, struct arena *arena, group_vector *groups,
                    struct error *err);
/* query_tree.c */
void tree_from_groups(const struct query *query, const struct tree_request *request, const group_vector *groups,
                      struct arena *arena, struct tree *tree);
enum column_type measure_unit(const struct track_shape *shape, enum tree_measure measure);
int64_t measure_of(const struct track_shape *shape, enum tree_measure measure, const struct tally *tally);
uint64_t measure_count(enum tree_measure measure, const struct tally *tally);
