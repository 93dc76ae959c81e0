/* A report for people. */
#include "recording/exporter.h"

#include "base/clock.h"
#include "base/map.h"
#include "recording/scan.h"
#include "recording/table.h"

#include <inttypes.h>

enum { SUMMARY_ROWS = 20, SUMMARY_EVENTS = 10, SUMMARY_STACKS = 3, SUMMARY_FRAMES = 8, NOTES_SHOWN = 20 };
enum { DEEPEST_INDENT = 100, BAR_WIDTH = 40 };

static const char *described(struct report *report, enum column_type unit, int64_t quantity) {
    struct text text = {0};
    quantity_describe(&text, unit, quantity);
    const char *copy = arena_strdup(&report->arena, text.bytes);
    text_free(&text);
    return copy;
}

static const char *counted(struct report *report, uint64_t count, const char *noun) {
    return arena_printf(&report->arena, "%s %s%s", described(report, COLUMN_INT, (int64_t)count), noun,
                        count == 1 ? "" : "s");
}

static uint64_t row_limit(const struct report *report, uint64_t usual) {
    return report->request->limit ? report->request->limit : usual;
}

static void print_rest(struct report *report, uint64_t total, uint64_t shown, const char *cure) {
    if (total > shown)
        output_line(report->output, "  and %s more (%s)", described(report, COLUMN_INT, (int64_t)(total - shown)),
                    cure);
}

/* Each line after the first is indented, so that traced text cannot pass for a line of the report. */
static void print_lines(struct report *report, const char *lead, const char *text) {
    do {
        int length = (int)strcspn(text, "\n");
        output_line(report->output, "%s%.*s", lead, length, text);
        text += length;
        lead = "    ";
    } while (*text++);
}

static void print_run(struct report *report) {
    const struct recording_contents *contents = report->contents;
    const struct recording_run *run = &contents->run;
    struct text what = {0};
    VECTOR_EACH (word, &run->command)
        text_printf(&what, strpbrk(*word, " \"") || !**word ? " '%s'" : " %s", *word);
    VECTOR_EACH (process, &run->processes)
        text_printf(&what, " process %s", *process);
    char date[32] = "";
    time_t seconds = (time_t)(run->wall_time / SECOND);
    struct tm parts;
    if (localtime_r(&seconds, &parts))
        (void)strftime(date, sizeof(date), "%F %T", &parts);
    output_line(report->output, "Recording of%s", what.length ? what.bytes : " no process");
    output_line(report->output, "%s, %s, at %s on %s%s%s", described(report, COLUMN_TIME, (int64_t)contents->duration),
                counted(report, contents->threads.count - 1, "thread"), date, run->host, *run->under ? ", under " : "",
                run->under);
    text_free(&what);
    for (size_t i = 0; i < MIN(contents->notes.count, (size_t)NOTES_SHOWN); i++)
        print_lines(report, "note: ", contents->notes.items[i].text);
    print_rest(report, contents->notes.count, NOTES_SHOWN, "--format json has every note");
}

static void print_stack(struct report *report, uint32_t stack, size_t limit) {
    const struct recording_contents *contents = report->contents;
    for (; stack && limit > 0; stack = contents->stacks.items[stack].caller, limit--) {
        const struct recording_frame *frame = &contents->frames.items[contents->stacks.items[stack].frame];
        struct text place = {0};
        if (*frame->file)
            text_printf(&place, "  %s:%" PRIu32, path_basename(frame->file), frame->line);
        output_line(report->output, "      %s%s%s%s%s", frame->module, *frame->module ? "`" : "", frame->function,
                    frame->is_inlined ? " [inlined]" : "", text_string(&place));
        text_free(&place);
    }
    if (stack)
        output_line(report->output, "      ...");
}

struct listing {
    struct report *report;
    const struct track_shape *shape;
    struct table table;
    bool has_duration, shows_stacks, indents;
    uint64_t left;
};

static bool shows_column(const struct track_shape *shape, uint32_t column) {
    return (int)column != shape->name_column;
}

static struct listing listing_open(struct report *report, const struct query *query, bool shows_stacks) {
    const struct track_shape *shape = &query->track->shape;
    struct listing listing = {
        .report = report, .shape = shape, .table = {.output = report->output}, .shows_stacks = shows_stacks};
    listing.has_duration = track_is_timed(shape) || shape->kind == TRACK_ALLOCATIONS;
    listing.indents = !report->request->sort;
    table_heading(&listing.table, "time (s)", false);
    table_heading(&listing.table, "thread", false);
    if (listing.has_duration)
        table_heading(&listing.table, shape->kind == TRACK_ALLOCATIONS ? "life" : "duration", false);
    bool is_named = shape->name_column != NO_COLUMN && shape->kind != TRACK_CALLS;
    table_heading(&listing.table, is_named ? shape->columns[shape->name_column].name : "function", true);
    for (uint32_t i = 0; i < shape->column_count; i++)
        if (shows_column(shape, i))
            table_heading(&listing.table, shape->columns[i].name, shape->columns[i].type >= COLUMN_STRING);
    return listing;
}

static void list_event(void *self, const struct event *event) {
    struct listing *listing = self;
    const struct track_shape *shape = listing->shape;
    const struct recording_contents *contents = listing->report->contents;
    const struct recording_path *path = &contents->paths.items[event->path];
    struct table *table = &listing->table;
    table_cell(table, "%" PRIu64 ".%09" PRIu64, event->time / SECOND, event->time % SECOND);
    table_cell(table, "%" PRIu32, contents->threads.items[event->thread].tid);
    if (shape->kind == TRACK_ALLOCATIONS && event->state == EVENT_OPEN)
        table_cell(table, "live");
    else if (listing->has_duration)
        table_quantity(table, COLUMN_TIME, (int64_t)event->duration);
    bool is_marked = track_is_timed(shape) && (event->state == EVENT_OPEN || event->state == EVENT_UNWOUND);
    table_cell(table, is_marked ? "%*s%s [%s]" : "%*s%s%.0s",
               listing->indents ? 2 * (int)MIN(path->depth, DEEPEST_INDENT) : 0, "", path->name,
               event_state_word(event->state));
    for (uint32_t i = 0; i < shape->column_count; i++) {
        if (!shows_column(shape, i))
            continue;
        if (event_has_value(shape, event, i))
            datum_describe(&table->scratch, shape->columns[i].type, &event->values[i]);
        table_cell(table, "%s", event_has_value(shape, event, i) ? "" : "-");
    }
    if (listing->shows_stacks && event->stack) {
        table_flush(table);
        print_stack(listing->report, event->stack, listing->left ? SUMMARY_FRAMES : SIZE_MAX);
    }
}

static bool print_events(struct report *report, const struct query *query, struct error *err) {
    struct listing listing = listing_open(report, query, report->request->shows_stacks);
    bool is_done = report_each_event(report, query, list_event, &listing, err);
    table_close(&listing.table);
    return is_done;
}

static bool list_one_of_first(void *self, const struct event *event) {
    struct listing *listing = self;
    list_event(listing, event);
    return --listing->left > 0;
}

static bool print_first_events(struct report *report, const struct query *query, uint64_t total, struct error *err) {
    enum track_kind kind = query->track->shape.kind;
    uint64_t limit = row_limit(report, kind == TRACK_LOG ? SUMMARY_ROWS : SUMMARY_EVENTS);
    struct listing listing = listing_open(report, query, report->request->shows_stacks || kind == TRACK_ASSERTION);
    listing.left = limit;
    bool is_done = query_each(query, list_one_of_first, &listing, err);
    table_close(&listing.table);
    print_rest(report, total, limit, "--view events");
    return is_done;
}

static void print_nodes(struct report *report, const struct tree *tree, uint64_t limit) {
    struct table table = {.output = report->output};
    const char *const titles[] = {"total", "%", "self", "count"};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_heading(&table, titles[i], false);
    table_heading(&table, "function", true);
    size_t depth = 0;
    uint64_t count = 0;
    for (const struct tree_node *node = &tree->root;
         (node = tree_next(node, true, &depth)) && !report->output->failure;) {
        if (count++ >= limit)
            continue;
        table_quantity(&table, tree->unit, node->total);
        table_cell(&table, "%.1f", tree->root.total ? 100.0 * (double)node->total / (double)tree->root.total : 0);
        table_quantity(&table, tree->unit, node->self);
        table_quantity(&table, COLUMN_INT, (int64_t)node->count);
        table_cell(&table, *node->module ? "%*s%s  (%s)" : "%*s%s%s", 2 * (int)MIN(depth - 1, DEEPEST_INDENT), "",
                   node->name, node->module);
    }
    table_close(&table);
    print_rest(report, count, limit, "--limit");
}

static void print_name_row(struct table *table, const struct track_shape *shape, const struct summary_row *row) {
    const struct tally *tally = &row->tally;
    enum column_type unit = shape->weight_column == NO_COLUMN ? COLUMN_INT : shape->columns[shape->weight_column].type;
    int64_t count = (int64_t)MAX(1, MIN(tally->count, (uint64_t)INT64_MAX));
    table_quantity(table, COLUMN_INT, (int64_t)tally->count);
    if (track_is_timed(shape)) {
        table_quantity(table, COLUMN_TIME, (int64_t)tally->time);
        table_quantity(table, COLUMN_TIME, (int64_t)row->self_time);
        table_quantity(table, COLUMN_TIME, (int64_t)tally->time / count);
        table_quantity(table, COLUMN_TIME, (int64_t)tally->longest);
    }
    if (shape->kind == TRACK_VALUE) {
        table_quantity(table, unit, tally->least);
        table_quantity(table, unit, tally->weight / count);
        table_quantity(table, unit, tally->greatest);
    } else if (shape->weight_column != NO_COLUMN) {
        table_quantity(table, unit, tally->weight);
    }
    if (shape->kind == TRACK_ALLOCATIONS) {
        table_quantity(table, COLUMN_INT, (int64_t)tally->live_count);
        table_quantity(table, unit, tally->live_weight);
        table_quantity(table, unit, subtract_wrapping(tally->live_weight, tally->freed_weight));
    }
    table_cell(table, "%s", row->name);
}

static void add_headings(struct table *table, const char *const *titles) {
    for (; *titles; titles++)
        table_heading(table, *titles, false);
}

static void print_names(struct report *report, const struct track_shape *shape, const struct track_summary *summary) {
    struct table table = {.output = report->output};
    table_heading(&table, "count", false);
    if (track_is_timed(shape))
        add_headings(&table, (const char *[]){"total", "self", "mean", "longest", NULL});
    if (shape->kind == TRACK_VALUE)
        add_headings(&table, (const char *[]){"least", "mean", "greatest", NULL});
    else if (shape->weight_column != NO_COLUMN)
        table_heading(&table, shape->columns[shape->weight_column].name, false);
    if (shape->kind == TRACK_ALLOCATIONS)
        add_headings(&table, (const char *[]){"live", "live size", "growth", NULL});
    bool is_named = shape->name_column != NO_COLUMN && shape->kind != TRACK_CALLS;
    table_heading(&table, is_named ? shape->columns[shape->name_column].name : "function", true);
    uint64_t limit = row_limit(report, SUMMARY_ROWS);
    for (size_t i = 0; i < MIN(summary->names.count, limit); i++)
        print_name_row(&table, shape, &summary->names.items[i]);
    table_close(&table);
    print_rest(report, summary->names.count, limit, "--limit");
}

static int compare_weights(const void *a, const void *b) {
    const struct event_group *first = a, *second = b;
    int order = (first->tally.weight < second->tally.weight) - (first->tally.weight > second->tally.weight);
    return order ? order : compare_u64(first->stack, second->stack);
}

/* A library that is loaded again, or in another process, has the same places at other addresses. */
static uint32_t first_alike(const struct recording_contents *contents, struct map *firsts, uint32_t stack) {
    struct text places = {0};
    for (uint32_t at = stack; at; at = contents->stacks.items[at].caller) {
        const struct recording_frame *frame = &contents->frames.items[contents->stacks.items[at].frame];
        /* Loading leaves an address's place in its page as it is. */
        text_printf(&places, "%s`%s:%u+%u\n", frame->module, frame->function, frame->line,
                    (unsigned)(frame->address % 4096));
    }
    struct map_entry *entry = map_insert(firsts, places.bytes, places.length);
    text_free(&places);
    entry->value = entry->value ?: (void *)(uintptr_t)stack;
    return (uint32_t)(uintptr_t)entry->value;
}

static bool print_heaviest_stacks(struct report *report, const struct query *query, struct error *err) {
    const struct track_shape *shape = &query->track->shape;
    enum tree_measure measure = shape->kind == TRACK_ALLOCATIONS ? report->request->tree.measure : MEASURE_NATURAL;
    enum column_type unit = measure_unit(shape, measure);
    group_vector groups;
    if (!query_groups(query, &report->arena, &groups, err))
        return false;
    struct group_table stacks = {0};
    struct map firsts = {0};
    VECTOR_EACH (group, &groups) {
        struct tally part = {.count = measure_count(measure, &group->tally),
                             .weight = measure_of(shape, measure, &group->tally)};
        if (group->stack && part.weight)
            tally_merge(group_tally(&stacks, 0, 0, first_alike(report->contents, &firsts, group->stack)), &part);
    }
    map_free(&firsts);
    VECTOR_SORT(&stacks.groups, compare_weights);
    uint64_t limit = row_limit(report, SUMMARY_STACKS);
    for (size_t i = 0; i < MIN(stacks.groups.count, limit); i++) {
        const struct event_group *group = &stacks.groups.items[i];
        text_append_char(report->out, '\n');
        output_line(report->output, "  %s in %s from", described(report, unit, group->tally.weight),
                    counted(report, group->tally.count, shape->kind == TRACK_ALLOCATIONS ? "block" : "event"));
        print_stack(report, group->stack, report->request->shows_stacks ? SIZE_MAX : SUMMARY_FRAMES);
    }
    print_rest(report, stacks.groups.count, limit, "--limit, or --view bottom-up");
    group_table_free(&stacks);
    return true;
}

static bool print_hottest_functions(struct report *report, const struct query *query, struct error *err) {
    struct tree tree;
    struct tree_request request = report->request->tree;
    request.view = TREE_FLAT;
    request.measure = MEASURE_NATURAL;
    if (!query_tree(query, &request, &report->arena, &tree, err))
        return false;
    text_append_char(report->out, '\n');
    print_nodes(report, &tree, row_limit(report, SUMMARY_ROWS));
    return true;
}

static bool print_summary(struct report *report, const struct query *query, const struct track_summary *summary,
                          struct error *err) {
    const struct track_shape *shape = &query->track->shape;
    bool is_moment = shape->kind == TRACK_POINT || shape->kind == TRACK_ASSERTION || shape->kind == TRACK_LOG;
    bool has_weight = shape->weight_column != NO_COLUMN;
    if (is_moment && !has_weight && shape->name_column == NO_COLUMN)
        return print_first_events(report, query, summary->all.count, err);
    print_names(report, shape, summary);
    if (shape->kind == TRACK_SAMPLES)
        return print_hottest_functions(report, query, err);
    if (shape->kind == TRACK_ASSERTION) {
        text_append_char(report->out, '\n');
        return print_first_events(report, query, summary->all.count, err);
    }
    return !has_weight || shape->kind == TRACK_VALUE || track_is_timed(shape) ||
           print_heaviest_stacks(report, query, err);
}

static void print_track_heading(struct report *report, const struct query *query, const struct tally *all) {
    static const char *const nouns[TRACK_KINDS] = {"event",  "interval",   "call", "reading", "failed assertion",
                                                   "sample", "allocation", "line"};
    const struct recording_track *track = query->track;
    struct text more = {0};
    if (track_is_timed(&track->shape) && all->count)
        text_printf(&more, ", %s", described(report, COLUMN_TIME, (int64_t)all->time));
    if (track->shape.kind == TRACK_ALLOCATIONS && all->count)
        text_printf(&more, ", %s in all, %s live, peak %s", described(report, COLUMN_BYTES, all->weight),
                    described(report, COLUMN_BYTES, all->live_weight), described(report, COLUMN_BYTES, track->peak));
    if (track->overwritten)
        text_printf(&more, "; the ring dropped %s", counted(report, track->overwritten, "earlier one"));
    if (track->unmatched)
        text_printf(&more, "; %s with no recorded beginning",
                    counted(report, track->unmatched, track->shape.kind == TRACK_ALLOCATIONS ? "free" : "end"));
    text_append_char(report->out, '\n');
    output_line(report->output, "%s: %s%s", report_track_name(report, query),
                counted(report, all->count, nouns[track->shape.kind]), text_string(&more));
    text_free(&more);
}

static bool print_track(struct report *report, const struct query *query, struct error *err) {
    struct track_summary summary;
    struct query counting = *query;
    bool is_tree = report->view != VIEW_SUMMARY && report->view != VIEW_EVENTS;
    counting.depth = is_tree ? 0 : query->depth;
    if (!query_summary(&counting, &report->arena, &summary, err))
        return false;
    print_track_heading(report, query, &summary.all);
    if (summary.names.count == 0)
        return true;
    if (!is_tree)
        return report->view == VIEW_EVENTS ? print_events(report, query, err)
                                           : print_summary(report, query, &summary, err);
    struct tree tree;
    if (!report_tree(report, query, &tree, err))
        return false;
    print_nodes(report, &tree, row_limit(report, UINT64_MAX));
    return true;
}

static void print_buckets(struct report *report, const struct aggregation_row *row) {
    static const char bar[BAR_WIDTH + 1] = "@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@";
    VECTOR_EACH (bucket, &row->buckets) {
        double share = row->value > 0 ? (double)bucket->count / (double)row->value : 0;
        output_line(report->output, "  %16s |%-*.*s %" PRId64,
                    bucket->label == INT64_MIN ? "less" : described(report, COLUMN_INT, bucket->label), BAR_WIDTH,
                    (int)(MAX(0, MIN(1, share)) * BAR_WIDTH + 0.5), bar, bucket->count);
    }
}

static void print_aggregation(struct report *report, const struct recording_aggregation *whole) {
    const struct aggregation_part part = query_aggregation(&report->request->query, whole, &report->arena);
    const struct recording_aggregation *aggregation = &part.aggregation;
    const char *range = part.is_of_range ? arena_printf(&report->arena, ", from %s to %s",
                                                        described(report, COLUMN_TIME, (int64_t)part.from),
                                                        described(report, COLUMN_TIME, (int64_t)part.to))
                                         : "";
    text_append_char(report->out, '\n');
    output_line(report->output, "%s/@%s: %s()%s", report->contents->instruments.items[aggregation->instrument].id,
                aggregation->name, aggregation->function, range);
    if (part.refusal)
        output_line(report->output, "  no figure for this selection: %s", part.refusal);
    uint64_t limit = row_limit(report, SUMMARY_ROWS);
    struct text line = {0};
    for (size_t i = 0; i < MIN(aggregation->rows.count, limit); i++) {
        const struct aggregation_row *row = &aggregation->rows.items[i];
        text_truncate(&line, 0);
        text_printf(&line, "%16s", described(report, COLUMN_INT, row->value));
        for (uint32_t key = 0; key < aggregation->key_count; key++)
            text_printf(&line, "%s%s", strchr(row->keys[key], '\n') ? "\n" : "  ", row->keys[key]);
        print_lines(report, "  ", line.bytes);
        print_buckets(report, row);
    }
    text_free(&line);
    print_rest(report, aggregation->rows.count, limit, "--limit");
}

static bool write_text(struct report *report, struct error *err) {
    print_run(report);
    for (uint32_t i = 0; i < report->contents->instruments.count; i++) {
        VECTOR_EACH (query, &report->queries)
            if (query->track->instrument == i && !print_track(report, query, err))
                return false;
        VECTOR_EACH (aggregation, &report->contents->aggregations)
            if (aggregation->instrument == i && report->shows_instrument[i] && report->view == VIEW_SUMMARY)
                print_aggregation(report, aggregation);
    }
    return true;
}

const struct exporter text_exporter = {VIEW_SUMMARY, EVERY_VIEW, write_text};
