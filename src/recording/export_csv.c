/* A report as one CSV table (RFC 4180). Tracks share the columns that have the same name. */
#include "recording/exporter.h"

#include "base/digits.h"

#include <inttypes.h>
#include <string.h>

struct sheet {
    struct report *report;
    const struct query *query;
    string_vector columns;
    struct text cell;
};

/* A spreadsheet takes a cell that starts with an apostrophe as text, never as a formula. */
static void put_text(struct sheet *sheet, const char *text, char after) {
    struct text *out = sheet->report->out;
    char first = text[strspn(text, " \t\r\n")];
    bool is_quoted = strpbrk(text, ",;\"\r\n\t") != NULL;
    text_repeat(out, '"', is_quoted);
    text_repeat(out, '\'', (first && strchr("=+-@", first)) || *text == '\t' || *text == '\r');
    while (*text) {
        size_t length = strcspn(text, "\"");
        output_append_harmless(out, text, length);
        text += length;
        text_repeat(out, '"', *text ? 2 : 0);
        text += *text != '\0';
    }
    text_repeat(out, '"', is_quoted);
    text_repeat(out, after, after != '\0');
}

static void put_track(struct sheet *sheet) {
    put_text(sheet, report_instrument_id(sheet->query), ',');
    put_text(sheet, sheet->query->track->shape.name, ',');
}

static void put_value(struct sheet *sheet, const struct event *event, const char *name) {
    const struct track_shape *shape = &sheet->query->track->shape;
    text_append_char(sheet->report->out, ',');
    for (uint32_t i = 0; i < shape->column_count; i++) {
        if (!string_equals(shape->columns[i].name, name) || !event_has_value(shape, event, i))
            continue;
        if (shape->columns[i].type >= COLUMN_STRING)
            put_text(sheet, event->values[i].text, '\0');
        else
            datum_spell(sheet->report->out, shape->columns[i].type, &event->values[i]);
        return;
    }
}

static void put_stack(struct sheet *sheet, uint32_t stack) {
    const struct recording_contents *contents = sheet->report->contents;
    text_truncate(&sheet->cell, 0);
    for (; stack; stack = contents->stacks.items[stack].caller)
        text_printf(&sheet->cell, "%s%s", sheet->cell.length ? " < " : "",
                    contents->frames.items[contents->stacks.items[stack].frame].function);
    text_append_char(sheet->report->out, ',');
    put_text(sheet, text_string(&sheet->cell), '\0');
}

static void put_event(void *self, const struct event *event) {
    struct sheet *sheet = self;
    const struct recording_contents *contents = sheet->report->contents;
    const struct recording_thread *thread = &contents->threads.items[event->thread];
    const struct recording_path *path = &contents->paths.items[event->path];
    struct text *out = sheet->report->out;
    put_track(sheet);
    const uint64_t numbers[] = {event->time, event->duration, thread->pid, thread->tid, path->depth};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        digits_append_unsigned(out, numbers[i]);
        text_append_char(out, ',');
    }
    put_text(sheet, path->name, ',');
    text_append_string(out, event_state_word(event->state));
    VECTOR_EACH (column, &sheet->columns)
        put_value(sheet, event, *column);
    if (sheet->report->request->shows_stacks)
        put_stack(sheet, event->stack);
    text_append_string(out, "\r\n");
}

static void add_column(struct sheet *sheet, const char *name) {
    VECTOR_EACH (known, &sheet->columns)
        if (string_equals(*known, name))
            return;
    VECTOR_PUSH_IN(&sheet->report->arena, &sheet->columns, name);
    text_append_char(sheet->report->out, ',');
    put_text(sheet, name, '\0');
}

static void put_heading(struct sheet *sheet) {
    struct report *report = sheet->report;
    text_append_string(report->out, "instrument,track,");
    if (report->view == VIEW_SUMMARY) {
        text_append_string(report->out,
                           "name,module,count,time_ns,self_ns,shortest_ns,longest_ns,weight,least,greatest,"
                           "live_count,live_weight");
    } else if (report->view != VIEW_EVENTS) {
        text_append_string(report->out, "name,module,depth,count,total,self,unit");
    } else {
        text_append_string(report->out, "time_ns,duration_ns,pid,tid,event_depth,event_name,event_state");
        VECTOR_EACH (query, &report->queries)
            for (uint32_t i = 0; i < query->track->shape.column_count; i++)
                add_column(sheet, query->track->shape.columns[i].name);
        text_append_string(report->out, report->request->shows_stacks ? ",event_stack" : "");
    }
    text_append_string(report->out, "\r\n");
}

static bool put_summary(struct sheet *sheet, struct error *err) {
    struct track_summary summary;
    if (!query_summary(sheet->query, &sheet->report->arena, &summary, err))
        return false;
    VECTOR_EACH (row, &summary.names) {
        const struct tally *tally = &row->tally;
        put_track(sheet);
        put_text(sheet, row->name, ',');
        put_text(sheet, row->module, ',');
        text_printf(sheet->report->out, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",", tally->count,
                    tally->time, row->self_time, tally->shortest, tally->longest);
        text_printf(sheet->report->out, "%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRIu64 ",%" PRId64 "\r\n",
                    tally->weight, tally->least, tally->greatest, tally->live_count, tally->live_weight);
        output_flush_if_full(sheet->report->output);
    }
    return true;
}

static bool put_tree(struct sheet *sheet, struct error *err) {
    struct tree tree;
    if (!report_tree(sheet->report, sheet->query, &tree, err))
        return false;
    size_t depth = 0;
    for (const struct tree_node *node = &tree.root; (node = tree_next(node, true, &depth));) {
        put_track(sheet);
        put_text(sheet, node->name, ',');
        put_text(sheet, node->module, ',');
        text_printf(sheet->report->out, "%zu,%" PRIu64 ",%" PRId64 ",%" PRId64 ",%s\r\n", depth - 1, node->count,
                    node->total, node->self, column_type_word(tree.unit));
        output_flush_if_full(sheet->report->output);
    }
    return true;
}

static bool write_csv(struct report *report, struct error *err) {
    struct sheet sheet = {.report = report};
    bool is_done = true;
    put_heading(&sheet);
    for (size_t i = 0; is_done && i < report->queries.count; i++) {
        sheet.query = &report->queries.items[i];
        if (report->view == VIEW_EVENTS)
            is_done = report_each_event(report, sheet.query, put_event, &sheet, err);
        else
            is_done = report->view == VIEW_SUMMARY ? put_summary(&sheet, err) : put_tree(&sheet, err);
    }
    text_free(&sheet.cell);
    return is_done;
}

const struct exporter csv_exporter = {VIEW_EVENTS, EVERY_VIEW, write_csv};
