/* A report as an OPML 2.0 outline: each call within its caller, thread by thread; or a tree. */
#include "recording/exporter.h"

#include "base/utf8.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* libxml2 refuses more than 256 levels. Deeper nodes become siblings, and their `depth` tells the rest. */
enum { DEEPEST_LEVEL = 250 };

struct outline {
    struct report *report;
    const struct query *query;
    size_t level;
    bool is_tag_open;    /* the latest element may still turn out to be empty */
    address_vector ends; /* of the events that the next one may lie in */
    const char *attributes[COLUMN_LIMIT];
    struct text value;
};

/* XML has no way to write a control character or a stray byte, so those become U+FFFD. */
static void put_escaped(struct text *out, const char *text) {
    for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
        unsigned char first = (unsigned char)*text;
        length = first < 0x80 ? 1 : utf8_length(text, left);
        bool is_control = first < ' ' || first == 0x7f || (first == 0xc2 && length && (unsigned char)text[1] < 0xa0);
        if (strchr("<>&\"\n\t\r", first))
            text_printf(out, "&#%d;", first);
        else if (!length || is_control || string_starts_with(text, "\xef\xbf\xbe") ||
                 string_starts_with(text, "\xef\xbf\xbf"))
            text_append_string(out, "\xef\xbf\xbd");
        else
            text_append(out, text, length);
        length = MAX(length, 1);
    }
}

static void put_attribute(struct outline *outline, const char *name, const char *value) {
    text_printf(outline->report->out, " %s=\"", name);
    put_escaped(outline->report->out, value);
    text_append_char(outline->report->out, '"');
}

static void close_to(struct outline *outline, size_t level) {
    struct text *out = outline->report->out;
    for (; outline->level > level; outline->level--) {
        if (!outline->is_tag_open)
            text_repeat(out, ' ', outline->level + 1);
        text_append_string(out, outline->is_tag_open ? "/>\n" : "</outline>\n");
        outline->is_tag_open = false;
    }
}

/* Starts an element with `level` others around it. Attributes may follow. */
static void open_at(struct outline *outline, size_t level, const char *text) {
    struct text *out = outline->report->out;
    close_to(outline, MIN(level, (size_t)DEEPEST_LEVEL));
    text_append_string(out, outline->is_tag_open ? ">\n" : "");
    text_repeat(out, ' ', ++outline->level + 1);
    text_append_string(out, "<outline");
    put_attribute(outline, "text", text);
    outline->is_tag_open = true;
}

static bool is_free_attribute(const struct outline *outline, const char *name, uint32_t column) {
    static const char *const taken[] = {"text", "start", "duration", "depth", "state", "type"};
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        if (string_equals(name, taken[i]))
            return false;
    for (uint32_t i = 0; i < column; i++)
        if (string_equals(name, outline->attributes[i]))
            return false;
    return isalpha((unsigned char)*name) && strncasecmp(name, "xml", 3) != 0;
}

static void name_attributes(struct outline *outline) {
    const struct track_shape *shape = &outline->query->track->shape;
    struct arena *arena = &outline->report->arena;
    for (uint32_t i = 0; i < shape->column_count; i++) {
        char *name = arena_strdup(arena, shape->columns[i].name);
        for (char *next = name; *next; next++)
            if (!isascii((unsigned char)*next) || !isalnum((unsigned char)*next))
                *next = '_';
        while (!is_free_attribute(outline, name, i))
            name = arena_printf(arena, "column_%s", name);
        outline->attributes[i] = name;
    }
}

static void put_event(void *self, const struct event *event) {
    struct outline *outline = self;
    const struct track_shape *shape = &outline->query->track->shape;
    const struct recording_path *path = &outline->report->contents->paths.items[event->path];
    address_vector *ends = &outline->ends;
    while (ends->count && ends->items[ends->count - 1] < event->time + MAX(event->duration, 1))
        ends->count--;
    open_at(outline, 2 + ends->count, path->name);
    if (track_nests(shape) && !outline->report->request->sort)
        VECTOR_PUSH(ends, event->time + event->duration);
    for (uint32_t i = 0; i < shape->column_count; i++) {
        text_truncate(&outline->value, 0);
        if (event_has_value(shape, event, i))
            datum_spell(&outline->value, shape->columns[i].type, &event->values[i]);
        if (outline->value.length)
            put_attribute(outline, outline->attributes[i], outline->value.bytes);
    }
    text_printf(outline->report->out, " start=\"%" PRIu64 "\" duration=\"%" PRIu64 "\" depth=\"%" PRIu32 "\"",
                event->time, event->duration, path->depth);
    if (event->state != EVENT_WHOLE)
        put_attribute(outline, "state", event_state_word(event->state));
}

static bool put_events(struct outline *outline, struct error *err) {
    struct report *report = outline->report;
    struct track_summary summary;
    if (!query_summary(outline->query, &report->arena, &summary, err))
        return false;
    name_attributes(outline);
    VECTOR_EACH (row, &summary.threads) {
        const struct recording_thread *thread = &report->contents->threads.items[row->thread];
        struct query own = *outline->query;
        own.thread = row->thread;
        outline->ends.count = 0;
        open_at(outline, 1, arena_printf(&report->arena, "thread %" PRIu32 " %s", thread->tid, thread->name));
        if (!report_each_event(report, &own, put_event, outline, err))
            return false;
    }
    return true;
}

static bool put_tree(struct outline *outline, struct error *err) {
    struct tree tree;
    if (!report_tree(outline->report, outline->query, &tree, err))
        return false;
    put_attribute(outline, "unit", column_type_word(tree.unit));
    size_t depth = 0;
    for (const struct tree_node *node = &tree.root; (node = tree_next(node, true, &depth));) {
        open_at(outline, depth, node->name);
        put_attribute(outline, "module", node->module);
        text_printf(outline->report->out,
                    " count=\"%" PRIu64 "\" total=\"%" PRId64 "\" self=\"%" PRId64 "\" depth=\"%zu\"", node->count,
                    node->total, node->self, depth - 1);
        output_flush_if_full(outline->report->output);
    }
    return true;
}

static bool write_opml(struct report *report, struct error *err) {
    struct outline outline = {.report = report};
    text_append_string(report->out,
                       "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<opml version=\"2.0\">\n <head>\n  <title>dowse");
    VECTOR_EACH (word, &report->contents->run.command) {
        text_append_char(report->out, ' ');
        put_escaped(report->out, *word);
    }
    text_append_string(report->out, "</title>\n </head>\n <body>\n");
    bool is_done = true;
    for (size_t i = 0; is_done && i < report->queries.count; i++) {
        outline.query = &report->queries.items[i];
        enum track_kind kind = outline.query->track->shape.kind;
        bool is_profile = kind == TRACK_SAMPLES || kind == TRACK_ALLOCATIONS;
        bool lists_events = report->view == VIEW_EVENTS || (report->view == VIEW_DEFAULT && !is_profile);
        open_at(&outline, 0, report_track_name(report, outline.query));
        is_done = lists_events ? put_events(&outline, err) : put_tree(&outline, err);
    }
    if (report->queries.count == 0) /* a body may not be empty */
        open_at(&outline, 0, "no tracks");
    close_to(&outline, 0);
    text_append_string(report->out, " </body>\n</opml>\n");
    VECTOR_FREE(&outline.ends);
    text_free(&outline.value);
    return is_done;
}

const struct exporter opml_exporter = {VIEW_DEFAULT, TREE_VIEWS | 1U << VIEW_EVENTS, write_opml};
