/* Checks a request for a report, chooses its tracks, and hands it to its format. */
#include "recording/exporter.h"

#include <errno.h>
#include <string.h>

const char *const report_format_words[REPORT_FORMATS] = {"text", "json", "csv", "opml", "folded", "pprof", "perfetto"};
const char *const report_view_words[REPORT_VIEWS] = {"default", "summary", "top-down", "bottom-up", "flat", "events"};

static const struct exporter *const exporters[REPORT_FORMATS] = {&text_exporter,    &json_exporter,   &csv_exporter,
                                                                 &opml_exporter,    &folded_exporter, &pprof_exporter,
                                                                 &perfetto_exporter};

bool report_selects(const string_vector *selectors, const struct recording_instrument *instrument,
                    const struct recording_track *track) {
    size_t length = strlen(instrument->id);
    VECTOR_EACH (selector, selectors) {
        const char *rest = string_starts_with(*selector, instrument->id) ? *selector + length : NULL;
        if (rest && (!*rest || (track && *rest == '/' && string_equals(rest + 1, track->shape.name))))
            return true;
    }
    return selectors->count == 0;
}

const char *report_instrument_id(const struct query *query) {
    return recording_contents(query->recording)->instruments.items[query->track->instrument].id;
}

const char *report_track_name(struct report *report, const struct query *query) {
    return arena_printf(&report->arena, "%s/%s", report_instrument_id(query), query->track->shape.name);
}

bool report_tree(struct report *report, const struct query *query, struct tree *tree, struct error *err) {
    struct tree_request request = report->request->tree;
    request.view = TREE_TOP_DOWN;
    if (report->view == VIEW_BOTTOM_UP || report->view == VIEW_FLAT)
        request.view = report->view == VIEW_FLAT ? TREE_FLAT : TREE_BOTTOM_UP;
    if (query->track->shape.kind != TRACK_ALLOCATIONS && request.measure != MEASURE_COUNT)
        request.measure = MEASURE_NATURAL;
    return query_tree(query, &request, &report->arena, tree, err);
}

/* False if the track has nothing of that name. */
static bool find_sort_key(const struct track_shape *shape, const char *sort, struct page_request *page) {
    static const char *const fields[] = {"time", "duration", "thread", "name"};
    page->is_descending = *sort == '-';
    sort += page->is_descending;
    for (page->sort = (int)shape->column_count - 1; page->sort >= SORT_BY_NAME; page->sort--)
        if (string_equals(sort, page->sort >= 0 ? shape->columns[page->sort].name : fields[SORT_BY_TIME - page->sort]))
            return true;
    return false;
}

struct event_visit {
    const struct report *report;
    void (*visit)(void *self, const struct event *event);
    void *self;
    uint64_t left;
};

static bool visit_event(void *self, const struct event *event) {
    struct event_visit *visit = self;
    visit->visit(visit->self, event);
    output_flush_if_full(visit->report->output);
    return --visit->left > 0 && !visit->report->output->failure;
}

bool report_each_event(struct report *report, const struct query *query,
                       void (*visit)(void *self, const struct event *event), void *self, struct error *err) {
    const struct report_request *request = report->request;
    struct event_visit state = {report, visit, self, request->limit ? request->limit : UINT64_MAX};
    struct page_request order = {.limit = (uint32_t)MIN(state.left, UINT32_MAX)};
    if (!request->sort || !find_sort_key(&query->track->shape, request->sort, &order))
        return query_each(query, visit_event, &state, err);
    struct arena arena = {0};
    struct event_page page;
    bool is_done = query_page(query, &order, &arena, &page, err);
    for (size_t i = 0; is_done && i < page.events.count && visit_event(&state, &page.events.items[i]);)
        i++;
    arena_free(&arena);
    return is_done;
}

static bool check_selector(const struct recording_contents *contents, const char *selector, struct error *err) {
    string_vector one = {&selector, 1, 1};
    struct text names = {0};
    bool is_found = false;
    VECTOR_EACH (instrument, &contents->instruments)
        is_found |= report_selects(&one, instrument, NULL);
    VECTOR_EACH (track, &contents->tracks) {
        const struct recording_instrument *instrument = &contents->instruments.items[(*track)->instrument];
        is_found |= report_selects(&one, instrument, *track);
        text_printf(&names, "%s%s/%s", names.length ? ", " : "", instrument->id, (*track)->shape.name);
    }
    if (!is_found) {
        error_set(err, "the recording has no instrument or track '%s'", selector);
        error_remedy(err, "it has %s", names.length ? names.bytes : "no tracks");
    }
    text_free(&names);
    return is_found;
}

static bool check_thread(const struct recording_contents *contents, uint32_t tid, struct error *err) {
    VECTOR_EACH (thread, &contents->threads)
        if (thread->tid == tid)
            return true;
    error_set(err, "the recording has no thread %u", tid);
    return error_remedy(err, "--view top-down --by-thread --depth 1 shows those that it has");
}

static bool check_tracks(const struct report *report, struct error *err) {
    const struct report_request *request = report->request;
    bool can_sort = !request->sort;
    bool can_measure = request->tree.measure != MEASURE_LIVE && request->tree.measure != MEASURE_GROWTH;
    VECTOR_EACH (query, &report->queries) {
        can_sort |= request->sort && find_sort_key(&query->track->shape, request->sort, &(struct page_request){0});
        can_measure |= query->track->shape.kind == TRACK_ALLOCATIONS;
    }
    if (!can_sort) {
        error_set(err, "there is no column '%s' to sort by", request->sort + (*request->sort == '-'));
        return error_remedy(err, "give time, duration, thread, name or a column of the track; a - before it reverses");
    }
    return can_measure || error_set(err, "only allocations have live bytes and growth, and none were chosen");
}

static bool prepare(struct report *report, const struct exporter *exporter, struct error *err) {
    const struct report_request *request = report->request;
    const struct recording_contents *contents = report->contents;
    if (request->view != VIEW_DEFAULT && !(exporter->views >> request->view & 1))
        return error_set(err, "the %s format has no %s view", report_format_words[request->format],
                         report_view_words[request->view]);
    if (request->query.to && request->query.to <= request->query.from)
        return error_set(err, "the range of time ends before it starts");
    VECTOR_EACH (selector, &request->instruments)
        if (!check_selector(contents, *selector, err))
            return false;
    report->shows_instrument = ARENA_ARRAY(&report->arena, bool, contents->instruments.count + 1);
    for (size_t i = 0; i < contents->instruments.count; i++)
        report->shows_instrument[i] = report_selects(&request->instruments, &contents->instruments.items[i], NULL);
    VECTOR_EACH (track, &contents->tracks) {
        struct query query = request->query;
        query.track = *track;
        if (report_selects(&request->instruments, &contents->instruments.items[(*track)->instrument], *track))
            VECTOR_PUSH_IN(&report->arena, &report->queries, query);
    }
    return check_thread(contents, request->query.tid, err) && check_tracks(report, err);
}

bool report_write(const struct report_request *request, struct output *output, struct error *err) {
    const struct exporter *exporter = exporters[request->format];
    struct report report = {.request = request,
                            .contents = recording_contents(request->query.recording),
                            .view = request->view == VIEW_DEFAULT ? exporter->default_view : request->view,
                            .output = output,
                            .out = &output->buffer};
    bool is_sensible = prepare(&report, exporter, err);
    if (!is_sensible)
        err->cause = EINVAL;
    bool is_written = is_sensible && exporter->write(&report, err);
    arena_free(&report.arena);
    return is_written;
}
