/* A report as one JSON object. */
#include "recording/exporter.h"

#include "recording/query_json.h"

struct json_export {
    struct report *report;
    struct json_writer json;
    const struct query *query;
};

static void write_event(void *self, const struct event *event) {
    struct json_export *export = self;
    json_event(&export->json, export->query, event, export->report->request->shows_stacks);
}

static bool write_view(struct json_export *export, struct error *err) {
    struct report *report = export->report;
    struct json_writer *json = &export->json;
    if (report->view == VIEW_EVENTS) {
        json_begin_array(json_key(json, "events"));
        bool is_done = report_each_event(report, export->query, write_event, export, err);
        json_end_array(json);
        return is_done;
    }
    if (report->view == VIEW_SUMMARY) {
        struct track_summary summary;
        if (!query_summary(export->query, &report->arena, &summary, err))
            return false;
        if (report->request->limit)
            summary.names.count = MIN(summary.names.count, report->request->limit);
        json_summary(json_key(json, "summary"), export->query, &summary);
        return true;
    }
    struct tree tree;
    if (!report_tree(report, export->query, &tree, err))
        return false;
    json_tree(json_key(json, "tree"), &tree);
    return true;
}

static bool write_instrument(struct json_export *export, uint32_t index, struct error *err) {
    struct report *report = export->report;
    struct json_writer *json = &export->json;
    json_begin_object(json);
    json_instrument_members(json, &report->contents->instruments.items[index]);
    json_begin_array(json_key(json, "tracks"));
    VECTOR_EACH (query, &report->queries) {
        if (query->track->instrument != index)
            continue;
        export->query = query;
        json_begin_object(json);
        json_track_members(json, query->track);
        if (!write_view(export, err))
            return false;
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json_key(json, "aggregations"));
    VECTOR_EACH (aggregation, &report->contents->aggregations) {
        if (aggregation->instrument != index || !report->shows_instrument[index])
            continue;
        struct aggregation_part part = query_aggregation(&report->request->query, aggregation, &report->arena);
        json_aggregation(json, &part);
    }
    json_end_array(json);
    json_end_object(json);
    return true;
}

static bool write_json(struct report *report, struct error *err) {
    struct json_export export = {.report = report, .json = {.out = report->out}};
    json_begin_object(&export.json);
    json_recording_members(&export.json, report->contents);
    json_begin_array(json_key(&export.json, "instruments"));
    for (uint32_t i = 0; i < report->contents->instruments.count; i++) {
        bool is_shown = report->shows_instrument[i];
        VECTOR_EACH (query, &report->queries)
            is_shown |= query->track->instrument == i;
        if (is_shown && !write_instrument(&export, i, err))
            return false;
    }
    json_end_array(&export.json);
    json_end_object(&export.json);
    json_end_line(&export.json);
    return true;
}

const struct exporter json_exporter = {VIEW_SUMMARY, EVERY_VIEW, write_json};
