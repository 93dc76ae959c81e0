#include "recording/scan.h"

#include <ctype.h>
#include <errno.h>

static bool looks_like_number(const char *text) {
    bool starts_so = isdigit((unsigned char)text[text[0] == '-']);
    return starts_so && !text[strspn(text, "0123456789abcdefxABCDEFX.-")];
}

static void prepare_text(struct scan *scan, const char *text, bool inherits_text) {
    const struct recording_contents *contents = scan->contents;
    scan->path_has_text = memory_alloc(contents->paths.count, sizeof(bool));
    scan->stack_has_text = memory_alloc(contents->stacks.count, sizeof(bool));
    scan->frame_has_text = memory_alloc(contents->frames.count, sizeof(bool));
    for (size_t i = 1; i < contents->paths.count; i++) {
        const struct recording_path *path = &contents->paths.items[i];
        scan->path_has_text[i] = strcasestr(path->name, text) || (inherits_text && scan->path_has_text[path->parent]);
    }
    bool names_a_frame = false;
    for (size_t i = 1; i < contents->frames.count; i++)
        names_a_frame |= scan->frame_has_text[i] = strcasestr(contents->frames.items[i].function, text) != NULL;
    for (size_t i = 1; i < contents->stacks.count && (inherits_text || !track_nests(scan->shape)); i++) {
        const struct recording_stack *stack = &contents->stacks.items[i];
        scan->stack_has_text[i] = scan->frame_has_text[stack->frame] || scan->stack_has_text[stack->caller];
    }
    for (uint32_t i = 0; i < scan->shape->column_count; i++) {
        enum column_type type = scan->shape->columns[i].type;
        if (type == COLUMN_SYMBOL ? names_a_frame : column_holds_text(type) || looks_like_number(text))
            scan->text_columns |= column_bit((int)i);
    }
}

void scan_open(struct scan *scan, const struct query *query, bool inherits_text) {
    const struct recording_contents *contents = recording_contents(query->recording);
    *scan = (struct scan){.query = query,
                          .recording = query->recording,
                          .contents = contents,
                          .data = track_data_of(query->track),
                          .shape = &query->track->shape,
                          .from = query->from,
                          .to = query->to ? query->to : UINT64_MAX,
                          .is_timed = track_is_timed(&query->track->shape),
                          .thread_matches = memory_alloc(contents->threads.count, sizeof(bool)),
                          .path_matches = memory_alloc(contents->paths.count, sizeof(bool)),
                          .rows = memory_alloc(BLOCK_EVENTS, sizeof(uint32_t))};
    for (size_t i = 0; i < contents->threads.count; i++)
        scan->thread_matches[i] = (!query->thread || query->thread == i) &&
                                  (!query->tid || query->tid == contents->threads.items[i].tid) &&
                                  (!query->pid || query->pid == contents->threads.items[i].pid);
    for (size_t i = 0; i < contents->paths.count; i++) {
        const struct recording_path *path = &contents->paths.items[i];
        scan->path_matches[i] =
            (!query->depth || path->depth < query->depth) && (!query->name || string_equals(query->name, path->name));
    }
    if (query->text && *query->text)
        prepare_text(scan, query->text, inherits_text);
    scan->has_filters = query->name || query->depth || query->least_duration || scan->path_has_text;
}

void scan_close(struct scan *scan) {
    free(scan->thread_matches);
    free(scan->path_matches);
    free(scan->path_has_text);
    free(scan->stack_has_text);
    free(scan->frame_has_text);
    free(scan->rows);
    VECTOR_FREE(&scan->string_has_text);
    text_free(&scan->number);
    block_events_free(&scan->events);
}

static enum reach reach_of_group(const struct scan *scan, const struct block *block, const struct event_group *group) {
    uint64_t least = scan->query->least_duration;
    bool knows_durations = scan->is_timed && !block->open_count;
    if (!scan->thread_matches[group->thread] || !scan->path_matches[group->path] ||
        (knows_durations && group->tally.longest < least))
        return REACH_NONE;
    if (!scan_has_text(scan, group->path, group->stack))
        return scan->text_columns ? REACH_EVENTS : REACH_NONE;
    return least ? REACH_EVENTS : REACH_SUMMARY;
}

enum reach scan_reach(const struct scan *scan, const struct block *block) {
    uint64_t end = scan->is_timed ? block_end_time(scan->recording, scan->data, block) : block->last_time;
    if (block->first_time >= scan->to || end < scan->from)
        return REACH_NONE;
    enum reach best = block->first_time >= scan->from && end < scan->to ? REACH_SUMMARY : REACH_EVENTS;
    if (!scan->has_filters && !scan->query->thread && !scan->query->tid && !scan->query->pid)
        return best;
    enum reach reach = REACH_NONE;
    struct event_group group;
    struct wire groups = block->groups;
    while (reach != REACH_EVENTS && block_next_group(scan->recording, scan->shape, &groups, &group)) {
        enum reach own = reach_of_group(scan, block, &group);
        if (own != REACH_NONE)
            reach = MIN(own, best);
    }
    return groups.has_failed || (reach && scan->query->least_duration) ? REACH_EVENTS : reach;
}

static bool columns_have_text(struct scan *scan, size_t row) {
    for (uint32_t left = scan->text_columns; left; left &= left - 1) {
        size_t column = (size_t)__builtin_ctz(left);
        enum column_type type = scan->shape->columns[column].type;
        uint64_t bits = block_field(&scan->events, FIELD_COLUMNS + column)[row];
        if (type >= COLUMN_STRING) {
            if (type == COLUMN_SYMBOL ? scan->frame_has_text[bits] : scan->string_has_text.items[bits])
                return true;
            continue;
        }
        text_truncate(&scan->number, 0);
        datum_spell(&scan->number, type, &(struct datum){.bits = bits});
        if (strcasestr(scan->number.bytes, scan->query->text))
            return true;
    }
    return false;
}

static inline bool row_matches(struct scan *scan, size_t row) {
    uint64_t time = scan_field(scan, FIELD_TIME, row), duration = scan_field(scan, FIELD_DURATION, row);
    uint32_t path = (uint32_t)scan_field(scan, FIELD_PATH, row);
    bool is_in_range = time < scan->to && (time >= scan->from || (scan->is_timed && time + duration > scan->from));
    return is_in_range && duration >= scan->query->least_duration &&
           scan->thread_matches[scan_field(scan, FIELD_THREAD, row)] && scan->path_matches[path] &&
           (scan_has_text(scan, path, (uint32_t)scan_field(scan, FIELD_STACK, row)) || columns_have_text(scan, row));
}

bool scan_load(struct scan *scan, const struct block *block, uint32_t columns, struct error *err) {
    scan->row_count = scan->string_has_text.count = 0;
    if (!block_events_load(&scan->events, scan->recording, scan->data, block, columns | scan->text_columns, err))
        return false;
    for (size_t i = 0; scan->text_columns && i < scan->events.strings.count; i++)
        VECTOR_PUSH(&scan->string_has_text, strcasestr(scan->events.strings.items[i], scan->query->text) != NULL);
    for (uint32_t row = 0; row < block->count; row++)
        if (row_matches(scan, row))
            scan->rows[scan->row_count++] = row;
    return true;
}

bool scan_proceed(const struct scan *scan, size_t done, struct error *err) {
    const struct query *query = scan->query;
    return !query->progress || query->progress(query->self, done, scan->data->blocks.count) ||
           error_from_errno(err, ECANCELED, "the query did not finish");
}

bool scan_fail_summary(const struct scan *scan, const struct block *block, struct error *err) {
    return reader_fail_damaged(scan->recording, block->offset, "the summary makes no sense for the events", err);
}

static bool visit_all(struct scan *scan, bool (*visit)(void *self, const struct event *event), void *self,
                      struct error *err) {
    for (size_t i = 0; i < scan->data->blocks.count; i++) {
        const struct block *block = &scan->data->blocks.items[i];
        if (scan_reach(scan, block) == REACH_NONE)
            continue;
        if (!scan_proceed(scan, i, err) || !scan_load(scan, block, ALL_COLUMNS, err))
            return false;
        for (size_t j = 0; j < scan->row_count; j++) {
            struct event event = block_events_get(&scan->events, scan->recording, scan->rows[j]);
            if (!visit(self, &event))
                return true;
        }
    }
    return true;
}

bool query_each(const struct query *query, bool (*visit)(void *self, const struct event *event), void *self,
                struct error *err) {
    struct scan scan;
    scan_open(&scan, query, false);
    bool is_done = visit_all(&scan, visit, self, err);
    scan_close(&scan);
    return is_done;
}

bool query_lacks_events(const struct query *query) {
    const struct recording_contents *contents = recording_contents(query->recording);
    VECTOR_EACH (note, &contents->notes)
        if (note->kind != NOTE_NOTICE && note->time >= query->from &&
            (!query->to || note->time - note->span < query->to))
            return true;
    VECTOR_EACH (track, &contents->tracks) {
        const struct track_data *data = track_data_of(*track);
        if ((*track)->overwritten && (!data->blocks.count || query->from < data->blocks.items[0].first_time))
            return true;
    }
    return false;
}

const char *event_state_word(enum event_state state) {
    static const char *const words[EVENT_STATES] = {"whole", "open", "unwound", "unread"};
    return words[state];
}
