/* recording/report.h: a recording as text, or in a format that other tools read; and two recordings compared. */
#pragma once

#include "consume/output.h"
#include "recording/query.h"

enum report_format {
    REPORT_TEXT,
    REPORT_JSON,
    REPORT_CSV,
    REPORT_OPML,
    REPORT_FOLDED,
    REPORT_PPROF,
    REPORT_PERFETTO,
    REPORT_FORMATS
};

enum report_view {
    VIEW_DEFAULT, /* the format's own */
    VIEW_SUMMARY,
    VIEW_TOP_DOWN,
    VIEW_BOTTOM_UP,
    VIEW_FLAT,
    VIEW_EVENTS,
    REPORT_VIEWS
};

struct report_request {
    struct query query;        /* the recording and the filters; `track` is not read */
    string_vector instruments; /* each "ID" or "ID/TRACK"; all if there are none */
    enum report_format format;
    enum report_view view;
    struct tree_request tree; /* `view` is not read */
    const char *sort;         /* of events: NULL, or a column, "time", "duration", "thread" or "name"; "-" reverses */
    uint64_t limit;           /* of events or rows; 0 for the default */
    bool shows_stacks;        /* with each event */
};

/* As the command line spells them. */
extern const char *const report_format_words[REPORT_FORMATS];
extern const char *const report_view_words[REPORT_VIEWS];

/* A request that makes no sense fails, with `err->cause` EINVAL, before anything is written. */
bool report_write(const struct report_request *request, struct output *output, struct error *err);

enum diff_measure { DIFF_COUNT = 1, DIFF_TIME = 2, DIFF_BYTES = 4 };

struct diff_request {
    struct recording *before, *after;
    struct query filters[2]; /* of `before` and of `after`; `recording` and `track` are not read */
    string_vector instruments;
    double threshold;  /* the growth that fails, as a fraction; negative for none */
    unsigned measures; /* those that the threshold applies to */
    bool is_json;
    uint64_t limit;
};

/* `has_regressed`: something grew past the threshold, or an assertion fired in `after`. */
bool diff_write(const struct diff_request *request, struct output *output, bool *has_regressed, struct error *err);
