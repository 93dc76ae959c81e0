/* recording/query.h: the questions that a recording answers. Every view and export is made of these.
 * Results belong to the arena and to the recording. A query fails only on a damaged file, or when it is cancelled.
 * Each uses the file's summaries where they give the same answer as the events would. */
#pragma once

#include "lang/script.h"
#include "recording/recording.h"

/* Set `recording` and `track`. Whatever else is zero selects all. */
struct query {
    struct recording *recording;
    const struct recording_track *track;
    uint64_t from, to;       /* events that overlap this range; of allocations, those that were made in it */
    uint32_t thread;         /* a thread's id in the recording */
    uint32_t tid;            /* or the system's */
    uint32_t pid;            /* of the threads' process */
    const char *name;        /* the event's name, exactly */
    const char *text;        /* in its name or columns, or unless events nest its stack; in either case */
    uint32_t depth;          /* how many levels of nested events, or of a tree */
    uint64_t least_duration; /* in ns */
    /* NULL, or called between blocks of events. Returning false fails the query with ECANCELED. */
    bool (*progress)(void *self, uint64_t done, uint64_t total);
    void *self;
};

enum event_state {
    EVENT_WHOLE,
    EVENT_OPEN,    /* it had not ended by the end of the recording, up to which it lasts: a block that is still live */
    EVENT_UNWOUND, /* its end was not seen: an exception, a longjmp or a drop */
    EVENT_UNREAD,  /* it ended, but the values of its end could not be read, as for an inlined call */
    EVENT_STATES
};

/* "whole", "open", "unwound" or "unread". */
const char *event_state_word(enum event_state state);

struct event {
    uint64_t serial; /* its place in the track */
    uint64_t time, duration;
    uint32_t thread, path, stack; /* see struct recording_contents */
    enum event_state state;
    const struct datum *values; /* for each column; unless it is whole, those of its end are zero */
};

/* One that did not end well lacks the values of its end. */
static inline bool event_has_value(const struct track_shape *shape, const struct event *event, uint32_t column) {
    return (column < shape->begin_count || event->state == EVENT_WHOLE) &&
           !(column_may_be_unseen(shape, column) && event->values[column].bits == SCRIPT_UNSEEN);
}

/* Visits events in the order in which they began; one that was recorded whole comes when it ended. The event is valid
 * only during the call. Returning false ends the visit, which is no failure. */
bool query_each(const struct query *query, bool (*visit)(void *self, const struct event *event), void *self,
                struct error *err);

/* The table of events. A sort key from 0 up is a column. */
enum { SORT_BY_TIME = -1, SORT_BY_DURATION = -2, SORT_BY_THREAD = -3, SORT_BY_NAME = -4 };

struct page_request {
    uint64_t offset;
    uint32_t limit;
    int sort;
    bool is_descending;
    uint64_t patience; /* 0, or after how many ns to answer from the events read so far */
};

struct event_page {
    uint64_t total;  /* of the events that match */
    bool is_partial; /* patience ran out: there may be more */
    VECTOR(struct event) events;
};

bool query_page(const struct query *query, const struct page_request *request, struct arena *arena,
                struct event_page *page, struct error *err);

struct tally {
    uint64_t count;
    uint64_t time; /* the durations, cut to the range */
    uint64_t shortest, longest;
    int64_t weight; /* the sum of the weight column */
    int64_t least, greatest;
    /* Of allocations: those counted that were live at the range's end, and older ones that were freed within it. */
    uint64_t live_count, freed_count;
    int64_t live_weight, freed_weight;
};

void tally_merge(struct tally *sum, const struct tally *part);

/* The events that share a thread, a path and a stack. */
struct event_group {
    uint32_t thread, path, stack;
    struct tally tally;
};

typedef VECTOR(struct event_group) group_vector;

bool query_groups(const struct query *query, struct arena *arena, group_vector *groups, struct error *err);

struct summary_row {
    const char *name, *module; /* a function, a class, a series or a state */
    struct tally tally;        /* `time` counts a recursive call once */
    uint64_t self_time;
};

struct summary_thread {
    uint32_t thread;
    struct tally tally;
};

struct track_summary {
    struct tally all;                 /* `time` counts nested events once */
    VECTOR(struct summary_row) names; /* the heaviest first */
    VECTOR(struct summary_thread) threads;
};

bool query_summary(const struct query *query, struct arena *arena, struct track_summary *summary, struct error *err);

struct timeline_bucket {
    uint64_t count;          /* of the events that begin in it */
    uint64_t busy;           /* ns covered by events that are nested in none, summed over threads */
    int64_t weight;          /* the sum of the weight column */
    int64_t least, greatest; /* of that column, if `count` is not 0 */
    int64_t live;            /* of allocations: the bytes that are live at its end */
};

struct timeline {
    uint64_t start, width; /* the width is a power of two, and the start a multiple of it */
    size_t count;
    struct timeline_bucket *buckets;
};

/* Covers the range with at most `limit` buckets, and at least half as many. */
bool query_timeline(const struct query *query, size_t limit, struct arena *arena, struct timeline *timeline,
                    struct error *err);

/* One box of a flame chart. */
struct chart_span {
    uint64_t time, duration;
    uint64_t count;  /* above 1 where events too narrow to see were merged; `path` is then one of theirs */
    uint64_t serial; /* of the first */
    uint32_t thread, path, depth;
};

typedef VECTOR(struct chart_span) chart_span_vector;

/* At most about `pixels` spans for each thread and depth. */
bool query_chart(const struct query *query, size_t pixels, struct arena *arena, chart_span_vector *spans,
                 struct error *err);

struct aggregation_part {
    struct recording_aggregation aggregation; /* the rows that have the query's text in a key; the greatest first */
    bool is_of_range;                         /* if not, it is of the whole run, or refused */
    const char *refusal; /* NULL, or why the file has no figure for the query's range or thread; there are no rows */
    uint64_t from, to;   /* the query's range, widened to the savings around it */
};

/* What was added to an aggregation in the query's range. It reads no `track`. */
struct aggregation_part query_aggregation(const struct query *query, const struct recording_aggregation *whole,
                                          struct arena *arena);

/* Whether events of the query's range may be missing: dropped, lost to a fault, or overwritten by the ring. */
bool query_lacks_events(const struct query *query);

enum tree_view { TREE_TOP_DOWN, TREE_BOTTOM_UP, TREE_FLAT };

enum tree_measure {
    MEASURE_NATURAL, /* time if the track is timed, else the weight if it has one, else the count */
    MEASURE_COUNT,
    MEASURE_LIVE,   /* of allocations: bytes made in the range and live at its end */
    MEASURE_GROWTH, /* likewise, less the older bytes that were freed in it */
};

struct tree_request {
    enum tree_view view;
    enum tree_measure measure;
    bool by_thread;    /* the first level is the threads */
    bool by_stack;     /* for a track that nests: by each event's stack, not by the events around it */
    bool hides_system; /* charges frames in /lib, /usr/lib and the like to their callers */
    const char *focus; /* NULL, or a function: only what lies under it */
};

struct tree_node {
    const char *name, *module, *file;
    uint32_t line;
    uint32_t thread; /* its id, if the node stands for a thread */
    uint32_t stack;  /* the one that adds most to it; 0 if there is none */
    uint64_t count;  /* calls of it where events nest; else the events at or under it */
    int64_t total, self;
    struct tree_node *parent, *first_child, *next_sibling; /* the heaviest first */
};

struct tree {
    struct tree_node root;
    enum column_type unit; /* of `total` and `self`: time, bytes or int */
};

/* `tree` must not move afterwards. */
bool query_tree(const struct query *query, const struct tree_request *request, struct arena *arena, struct tree *tree,
                struct error *err);
/* The node after this one, depth first, or NULL; start from the root. It keeps `depth` up to date. */
const struct tree_node *tree_next(const struct tree_node *node, bool enters, size_t *depth);
