#include "consume/margin.h"

enum { PROBE_WIDTH = 32, FLOW_WIDTH = 41, INDENT_LIMIT = 2048 };

enum flow { FLOW_NONE, FLOW_ENTRY, FLOW_RETURN };

struct thread_flow {
    size_t depth;
    struct trace_firing last;
    bool has_arrow; /* the probe of `last` has shown its arrow */
};

static bool is_or_ends_with(const char *name, const char *dash_word) {
    return string_equals(name, dash_word + 1) || string_ends_with(name, dash_word);
}

static enum flow flow_of(const struct probe_name *probe) {
    if (is_or_ends_with(probe->name, "-entry"))
        return FLOW_ENTRY;
    return is_or_ends_with(probe->name, "-return") ? FLOW_RETURN : FLOW_NONE;
}

static bool is_same_firing(const struct trace_firing *earlier, const struct trace_firing *later) {
    return earlier->tid == later->tid && earlier->probe == later->probe && earlier->clause < later->clause;
}

bool margin_needs_next(const struct printer *printer, const struct trace_firing *firing) {
    return printer->options->flowindent && flow_of(symbols_probe(printer->symbols, firing->probe)) == FLOW_RETURN;
}

static struct thread_flow *find_thread(struct margin *margin, uint32_t tid) {
    struct map_entry *entry = map_insert(&margin->threads, &tid, sizeof(tid));
    if (!entry->value)
        entry->value = arena_alloc(&margin->threads.keys, sizeof(struct thread_flow));
    return entry->value;
}

static void print_probe(const struct printer *printer, const struct probe_name *probe, bool with_name) {
    print_text(printer, probe->function, strlen(probe->function), 0);
    if (with_name) {
        text_append_char(printer->out, ':');
        print_text(printer, probe->name, strlen(probe->name), 0);
    }
}

static void print_flow(struct margin *margin, const struct printer *printer, const struct trace_firing *firing,
                       const struct trace_firing *next) {
    static const char *const arrows[][2] = {{"| ", "| "}, {" -> ", " => "}, {" <- ", " <= "}};
    const struct probe_name *probe = symbols_probe(printer->symbols, firing->probe);
    struct thread_flow *thread = find_thread(margin, firing->tid);
    enum flow flow = flow_of(probe);
    thread->has_arrow &= is_same_firing(&thread->last, firing);
    if (thread->has_arrow || (flow == FLOW_RETURN && next && is_same_firing(firing, next)))
        flow = FLOW_NONE;
    thread->has_arrow |= flow != FLOW_NONE;
    thread->last = *firing;
    thread->depth -= flow == FLOW_RETURN && thread->depth > 0;
    size_t end = printer->out->length + FLOW_WIDTH;
    text_repeat(printer->out, ' ', MIN(2 * thread->depth, (size_t)INDENT_LIMIT));
    text_append_string(printer->out, arrows[flow][string_equals(probe->provider, "syscall")]);
    print_probe(printer, probe, flow == FLOW_NONE);
    text_repeat(printer->out, ' ', end - MIN(end, printer->out->length));
    thread->depth += flow == FLOW_ENTRY;
}

static void print_id_and_probe(const struct printer *printer, uint32_t id) {
    const struct probe_name *probe = symbols_probe(printer->symbols, id);
    size_t length = strlen(probe->function) + 1 + strlen(probe->name);
    print_integer(printer->out, id, false, 6);
    text_repeat(printer->out, ' ', 1 + PROBE_WIDTH - MIN((size_t)PROBE_WIDTH, length));
    print_probe(printer, probe, true);
}

void margin_print(struct margin *margin, const struct printer *printer, const struct trace_firing *firing,
                  const struct trace_firing *next) {
    bool flows = printer->options->flowindent;
    bool is_first = !margin->has_heading;
    margin->has_heading = true;
    if (printer->options->quiet && !flows)
        return;
    if (is_first && flows)
        text_printf(printer->out, "CPU %-*s\n", FLOW_WIDTH, "FUNCTION");
    else if (is_first)
        text_printf(printer->out, "CPU     ID %*s\n", PROBE_WIDTH, "FUNCTION:NAME");
    print_integer(printer->out, firing->cpu, false, 3);
    text_append_char(printer->out, ' ');
    if (flows)
        print_flow(margin, printer, firing, next);
    else
        print_id_and_probe(printer, firing->probe);
    text_append_char(printer->out, ' ');
}

void margin_free(struct margin *margin) {
    map_free(&margin->threads);
}
