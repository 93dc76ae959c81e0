/* A report as folded stacks, which flamegraph.pl and speedscope read: "main;parse;malloc 4096". */
#include "recording/exporter.h"

#include "recording/table.h"

#include <inttypes.h>

static void append_frame(struct text *line, const char *name) {
    text_append_string(line, line->length ? ";" : "");
    size_t start = line->length;
    text_append_one_line(line, *name ? name : "?");
    for (size_t i = start; i < line->length; i++)
        if (line->bytes[i] == ';')
            line->bytes[i] = ':';
}

static void fold(struct report *report, const struct tree *tree, const char *outermost) {
    struct text line = {0};
    VECTOR(size_t) lengths = {0}; /* of the line, down to each depth */
    if (outermost)
        append_frame(&line, outermost);
    VECTOR_PUSH(&lengths, line.length);
    if (tree->root.self > 0)
        text_printf(report->out, "%s%s[hidden] %" PRId64 "\n", text_string(&line), outermost ? ";" : "",
                    tree->root.self);
    size_t depth = 0;
    for (const struct tree_node *node = &tree->root;
         (node = tree_next(node, true, &depth)) && !report->output->failure;) {
        lengths.count = depth;
        text_truncate(&line, lengths.items[depth - 1]);
        append_frame(&line, node->name);
        VECTOR_PUSH(&lengths, line.length);
        if (node->self > 0)
            text_printf(report->out, "%s %" PRId64 "\n", line.bytes, node->self);
        output_flush_if_full(report->output);
    }
    VECTOR_FREE(&lengths);
    text_free(&line);
}

static bool has_stacks_to_fold(const struct query *query) {
    return query->track->event_count > 0 && query->track->shape.kind != TRACK_VALUE &&
           query->track->shape.kind != TRACK_LOG;
}

static bool write_folded(struct report *report, struct error *err) {
    size_t count = 0;
    VECTOR_EACH (query, &report->queries)
        count += has_stacks_to_fold(query);
    VECTOR_EACH (query, &report->queries) {
        struct tree tree;
        if (!has_stacks_to_fold(query))
            continue;
        if (!report_tree(report, query, &tree, err))
            return false;
        fold(report, &tree, count > 1 ? report_track_name(report, query) : NULL);
    }
    return true;
}

const struct exporter folded_exporter = {VIEW_TOP_DOWN, 1U << VIEW_TOP_DOWN, write_folded};
