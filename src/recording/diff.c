/* Compares two recordings, track by track and name by name. */
#include "recording/exporter.h"

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/map.h"
#include "recording/scan.h"
#include "recording/table.h"

#include <errno.h>
#include <math.h>

enum { BEFORE, AFTER, SIDES };
enum { COUNTS, TIMES, SIZES, MEASURES }; /* the bits of enum diff_measure */
enum { USUAL_ROWS = 20 };

/* Time varies from run to run, so a change of less than this never fails. */
#define NOISE MILLISECOND
#define WHOLE_TRACK "(all)"

static const char *const measure_words[MEASURES] = {"count", "time", "bytes"};
static const enum column_type measure_units[MEASURES] = {COLUMN_INT, COLUMN_TIME, COLUMN_BYTES};

struct change {
    const char *name;
    int64_t values[MEASURES][SIDES];
    unsigned regressions; /* a bit for each measure */
};

struct comparison {
    const char *name;
    enum track_kind kind;
    unsigned measures; /* those that mean something for it */
    bool is_in[SIDES];
    struct map changes;
    VECTOR(struct change *) sorted;
};

struct diff {
    const struct diff_request *request;
    struct output *output;
    struct map comparisons;
    struct arena arena;
    uint64_t regressions, assertions[SIDES];
};

static void add_values(struct diff *diff, struct comparison *comparison, int side, const char *name,
                       const int64_t values[MEASURES]) {
    struct map_entry *entry = map_insert(&comparison->changes, name, strlen(name));
    if (!entry->value) {
        entry->value = ARENA_NEW(&diff->arena, struct change);
        VECTOR_PUSH_IN(&diff->arena, &comparison->sorted, entry->value);
    }
    struct change *change = entry->value;
    change->name = name;
    for (int i = 0; i < MEASURES; i++)
        change->values[i][side] = add_wrapping(change->values[i][side], values[i]);
}

static bool weighs(const struct track_shape *shape, enum column_type unit) {
    return shape->weight_column != NO_COLUMN && shape->columns[shape->weight_column].type == unit;
}

/* A graphed value is compared by its greatest reading. */
static void add_tally(struct diff *diff, struct comparison *comparison, int side, const struct track_shape *shape,
                      const char *name, const struct tally *tally) {
    int64_t weight = shape->kind == TRACK_VALUE ? tally->greatest : tally->weight;
    int64_t values[MEASURES] = {(int64_t)tally->count, (int64_t)tally->time, 0};
    if (weighs(shape, COLUMN_BYTES))
        values[SIZES] = weight;
    else if (weighs(shape, COLUMN_TIME) && !track_is_timed(shape))
        values[TIMES] = weight;
    else if (shape->kind == TRACK_VALUE)
        values[COUNTS] = weight;
    add_values(diff, comparison, side, name, values);
}

static unsigned measures_of(const struct track_shape *shape) {
    unsigned measures = (track_is_timed(shape) || weighs(shape, COLUMN_TIME) ? DIFF_TIME : 0) |
                        (weighs(shape, COLUMN_BYTES) ? DIFF_BYTES : 0);
    bool is_periodic = shape->kind == TRACK_VALUE || shape->kind == TRACK_SAMPLES;
    return is_periodic && measures ? measures : measures | DIFF_COUNT;
}

/* A stack may end in a frame such as [blocked], which stands for the same samples as the row of that name. */
static bool has_row(struct diff *diff, const struct track_summary *summary, const char *frame) {
    if (frame[0] != '[')
        return false;
    VECTOR_EACH (row, &summary->names)
        if (string_equals(frame, arena_printf(&diff->arena, "[%s]", row->name)))
            return true;
    return false;
}

/* In a profile the functions are in the stacks. */
static bool add_functions(struct diff *diff, struct comparison *comparison, int side, const struct query *query,
                          const struct track_summary *summary, struct error *err) {
    struct tree tree;
    if (!query_tree(query, &(struct tree_request){.view = TREE_FLAT}, &diff->arena, &tree, err))
        return false;
    for (const struct tree_node *node = tree.root.first_child; node; node = node->next_sibling)
        if (!has_row(diff, summary, node->name))
            add_tally(diff, comparison, side, &query->track->shape, node->name,
                      &(struct tally){.count = node->count, .weight = node->total});
    return true;
}

static bool add_track(struct diff *diff, int side, const struct query *query, struct error *err) {
    const struct track_shape *shape = &query->track->shape;
    const char *name = arena_printf(&diff->arena, "%s/%s", report_instrument_id(query), shape->name);
    struct map_entry *entry = map_insert(&diff->comparisons, name, strlen(name));
    if (!entry->value)
        entry->value = ARENA_NEW(&diff->arena, struct comparison);
    struct comparison *comparison = entry->value;
    comparison->name = name;
    comparison->kind = shape->kind;
    comparison->measures |= measures_of(shape);
    comparison->is_in[side] = true;
    struct track_summary summary;
    if (!query_summary(query, &diff->arena, &summary, err))
        return false;
    if (shape->kind == TRACK_ASSERTION)
        diff->assertions[side] += summary.all.count + (query->to || query->text ? 0 : query->track->overwritten);
    add_tally(diff, comparison, side, shape, WHOLE_TRACK, &summary.all);
    bool is_profile = shape->kind == TRACK_SAMPLES || shape->kind == TRACK_ALLOCATIONS;
    VECTOR_EACH (row, &summary.names)
        add_tally(diff, comparison, side, shape, is_profile ? arena_printf(&diff->arena, "[%s]", row->name) : row->name,
                  &row->tally);
    return !is_profile || add_functions(diff, comparison, side, query, &summary, err);
}

static struct query query_of(const struct diff *diff, int side) {
    struct query query = diff->request->filters[side];
    query.recording = side == BEFORE ? diff->request->before : diff->request->after;
    return query;
}

static bool add_side(struct diff *diff, int side, struct error *err) {
    struct query query = query_of(diff, side);
    const struct recording_contents *contents = recording_contents(query.recording);
    VECTOR_EACH (track, &contents->tracks) {
        const struct recording_instrument *instrument = &contents->instruments.items[(*track)->instrument];
        query.track = *track;
        if (report_selects(&diff->request->instruments, instrument, *track) && !add_track(diff, side, &query, err))
            return false;
    }
    return true;
}

static double difference(const int64_t values[SIDES]) {
    return (double)values[AFTER] - (double)values[BEFORE];
}

static int compare_changes(const void *a, const void *b, void *context) {
    const struct change *first = *(struct change *const *)a, *second = *(struct change *const *)b;
    int order = (second->regressions != 0) - (first->regressions != 0);
    for (int i = MEASURES - 1; i >= 0 && !order; i--) {
        double x = fabs(difference(first->values[i])), y = fabs(difference(second->values[i]));
        order = *(const unsigned *)context >> i & 1 ? (x < y) - (x > y) : 0;
    }
    return order ? order : strcmp(first->name, second->name);
}

/* In a profile, a function that holds a sliver of the samples may have them by chance. */
static double noise_of(const struct comparison *comparison, int measure) {
    double whole = (double)comparison->sorted.items[0]->values[TIMES][AFTER];
    return measure != TIMES ? 0 : fmax((double)NOISE, comparison->kind == TRACK_SAMPLES ? whole / 20 : 0);
}

static void judge(struct diff *diff, struct comparison *comparison) {
    const struct diff_request *request = diff->request;
    bool is_judged = request->threshold >= 0 && comparison->is_in[BEFORE] && comparison->is_in[AFTER];
    VECTOR_EACH (each, &comparison->sorted) {
        struct change *change = *each;
        for (int i = 0; is_judged && i < MEASURES; i++) {
            double allowed =
                fmax(request->threshold * fabs((double)change->values[i][BEFORE]), noise_of(comparison, i));
            if ((comparison->measures & request->measures) >> i & 1 && difference(change->values[i]) > allowed)
                change->regressions |= 1U << i;
        }
        diff->regressions += change->regressions != 0;
    }
    qsort_r((void *)(comparison->sorted.items + 1), comparison->sorted.count - 1, sizeof(struct change *),
            compare_changes, &comparison->measures);
}

static void print_change(struct table *table, const struct comparison *comparison, const struct change *change) {
    for (int i = 0; i < MEASURES; i++) {
        const int64_t *values = change->values[i];
        const char *mark = change->regressions >> i & 1 ? " !" : "  ";
        if (!(comparison->measures >> i & 1))
            continue;
        table_quantity(table, measure_units[i], values[BEFORE]);
        table_quantity(table, measure_units[i], values[AFTER]);
        if (values[BEFORE] == values[AFTER] || values[BEFORE] == 0)
            table_cell(table, "%s%s", values[BEFORE] == values[AFTER] ? "=" : "new", mark);
        else
            table_cell(table, "%+.1f%%%s", 100 * difference(values) / fabs((double)values[BEFORE]), mark);
    }
    table_cell(table, "%s", change->name);
}

static void print_comparison(struct diff *diff, const struct comparison *comparison) {
    const char *side = comparison->is_in[BEFORE] ? " (only in the first recording)" : " (only in the second recording)";
    output_line(diff->output, "%s%s", comparison->name,
                comparison->is_in[BEFORE] && comparison->is_in[AFTER] ? "" : side);
    struct table table = {.output = diff->output};
    for (int i = 0; i < MEASURES; i++) {
        if (comparison->measures >> i & 1) {
            table_heading(&table, arena_printf(&diff->arena, "%s before", measure_words[i]), false);
            table_heading(&table, "after", false);
            table_heading(&table, "change  ", false);
        }
    }
    table_heading(&table, "name", true);
    size_t limit = 1 + (diff->request->limit ? diff->request->limit : USUAL_ROWS);
    for (size_t i = 0; i < MIN(limit, comparison->sorted.count); i++)
        print_change(&table, comparison, comparison->sorted.items[i]);
    table_close(&table);
    if (comparison->sorted.count > limit)
        output_line(diff->output, "  and %zu more (--limit)", comparison->sorted.count - limit);
    text_append_char(&diff->output->buffer, '\n');
}

static void print_verdict(const struct diff *diff) {
    double percent = 100 * diff->request->threshold;
    unsigned long long fired = diff->assertions[AFTER], earlier = diff->assertions[BEFORE], grown = diff->regressions;
    if (fired)
        output_line(diff->output, "FAILED: assertions fired %llu time%s in the second recording, and %llu in the first",
                    fired, fired == 1 ? "" : "s", earlier);
    else if (earlier)
        output_line(diff->output, "Assertions fired %llu time%s in the first recording, and never in the second",
                    earlier, earlier == 1 ? "" : "s");
    if (grown)
        output_line(diff->output, "FAILED: %llu row%s (marked !) grew by more than %g%%", grown, grown == 1 ? "" : "s",
                    percent);
    else if (percent >= 0)
        output_line(diff->output, "Nothing grew by more than %g%%", percent);
}

static void json_sides(struct json_writer *json, int64_t before, int64_t after) {
    json_write_int(json_key(json, "before"), before);
    json_write_int(json_key(json, "after"), after);
}

static void json_change(struct json_writer *json, const struct comparison *comparison, const struct change *change) {
    json_begin_object(json);
    json_write_string(json_key(json, "name"), change->name);
    for (int i = 0; i < MEASURES; i++) {
        if (!(comparison->measures >> i & 1))
            continue;
        json_begin_object(json_key(json, measure_words[i]));
        json_sides(json, change->values[i][BEFORE], change->values[i][AFTER]);
        json_write_bool(json_key(json, "regressed"), change->regressions >> i & 1);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_json(const struct diff *diff, bool has_regressed) {
    struct json_writer json = {.out = &diff->output->buffer};
    json_begin_object(&json);
    json_write_bool(json_key(&json, "regressed"), has_regressed);
    json_begin_object(json_key(&json, "assertions"));
    json_sides(&json, (int64_t)diff->assertions[BEFORE], (int64_t)diff->assertions[AFTER]);
    json_end_object(&json);
    json_begin_object(json_key(&json, "lacks_events"));
    for (int side = 0; side < SIDES; side++) {
        struct query query = query_of(diff, side);
        json_write_bool(json_key(&json, side == BEFORE ? "before" : "after"), query_lacks_events(&query));
    }
    json_end_object(&json);
    json_begin_object(json_key(&json, "complete"));
    json_write_bool(json_key(&json, "before"), recording_contents(diff->request->before)->is_complete);
    json_write_bool(json_key(&json, "after"), recording_contents(diff->request->after)->is_complete);
    json_end_object(&json);
    json_begin_array(json_key(&json, "tracks"));
    MAP_EACH (entry, &diff->comparisons) {
        const struct comparison *comparison = entry->value;
        size_t limit = diff->request->limit ? diff->request->limit + 1 : SIZE_MAX;
        json_begin_object(&json);
        json_write_string(json_key(&json, "name"), comparison->name);
        json_write_string(json_key(&json, "kind"), track_kind_word(comparison->kind));
        json_write_bool(json_key(&json, "in_before"), comparison->is_in[BEFORE]);
        json_write_bool(json_key(&json, "in_after"), comparison->is_in[AFTER]);
        json_begin_array(json_key(&json, "rows"));
        for (size_t i = 0; i < MIN(limit, comparison->sorted.count); i++)
            json_change(&json, comparison, comparison->sorted.items[i]);
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    json_end_line(&json);
}

/* A test that compares nothing must not pass. */
static bool check_common(const struct diff *diff, struct error *err) {
    MAP_EACH (entry, &diff->comparisons) {
        const struct comparison *comparison = entry->value;
        if (comparison->is_in[BEFORE] && comparison->is_in[AFTER])
            return true;
    }
    error_set(err, "the recordings have no track in common%s",
              diff->request->instruments.count ? " among those chosen" : "");
    err->cause = EINVAL;
    return error_remedy(err, "record both with the same instruments");
}

bool diff_write(const struct diff_request *request, struct output *output, bool *has_regressed, struct error *err) {
    struct diff diff = {.request = request, .output = output};
    bool is_done = add_side(&diff, BEFORE, err) && add_side(&diff, AFTER, err) && check_common(&diff, err);
    for (size_t i = 0; is_done && i < diff.comparisons.entries.count; i++) {
        judge(&diff, diff.comparisons.entries.items[i].value);
        if (!request->is_json)
            print_comparison(&diff, diff.comparisons.entries.items[i].value);
    }
    *has_regressed = diff.regressions || diff.assertions[AFTER];
    if (is_done && request->is_json)
        write_json(&diff, *has_regressed);
    else if (is_done)
        print_verdict(&diff);
    MAP_EACH (entry, &diff.comparisons)
        map_free(&((struct comparison *)entry->value)->changes);
    map_free(&diff.comparisons);
    arena_free(&diff.arena);
    return is_done;
}
