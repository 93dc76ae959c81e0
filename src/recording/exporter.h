/* recording/exporter.h: what each format of a report implements, and what they share. */
#pragma once

#include "recording/report.h"

struct report {
    const struct report_request *request;
    const struct recording_contents *contents;
    VECTOR(struct query) queries; /* one for each track that was chosen */
    bool *shows_instrument;       /* as a whole, with its aggregations */
    enum report_view view;        /* VIEW_DEFAULT only where the exporter leaves it so */
    struct output *output;
    struct text *out; /* its buffer */
    struct arena arena;
};

struct exporter {
    enum report_view default_view;
    unsigned views; /* a bit for each that it has */
    bool (*write)(struct report *report, struct error *err);
};

#define EVERY_VIEW (~0U)
#define TREE_VIEWS (1U << VIEW_TOP_DOWN | 1U << VIEW_BOTTOM_UP | 1U << VIEW_FLAT)

extern const struct exporter text_exporter, json_exporter, csv_exporter, opml_exporter, folded_exporter, pprof_exporter,
    perfetto_exporter;

/* Whether `selectors`, as in report_request, take the track; with NULL for it, the whole instrument. */
bool report_selects(const string_vector *selectors, const struct recording_instrument *instrument,
                    const struct recording_track *track);
const char *report_instrument_id(const struct query *query);
/* "ID/TRACK". */
const char *report_track_name(struct report *report, const struct query *query);
/* The report's view of the tree; top-down if its view is none. */
bool report_tree(struct report *report, const struct query *query, struct tree *tree, struct error *err);
/* Visits the events in the order, and up to the limit, that the request gives. It stops once the output has failed. */
bool report_each_event(struct report *report, const struct query *query,
                       void (*visit)(void *self, const struct event *event), void *self, struct error *err);
