/* Adds events up by thread, path and stack, and those groups by name and by thread. */
#include "recording/scan.h"

#include "base/map.h"

static void merge_group(struct group_table *table, const struct event_group *group) {
    tally_merge(group_tally(table, group->thread, group->path, group->stack), &group->tally);
}

static bool add_summary(const struct scan *scan, const struct block *block, struct group_table *table,
                        struct error *err) {
    struct wire groups = block->groups, opens = block->opens;
    struct event_group group;
    while (block_next_group(scan->recording, scan->shape, &groups, &group))
        if (scan_group_matches(scan, group.thread, group.path, group.stack))
            merge_group(table, &group);
    struct event open;
    while (block_next_open(scan->recording, scan->data, block, &opens, &open))
        if (scan_group_matches(scan, open.thread, open.path, open.stack))
            tally_time(group_tally(table, open.thread, open.path, open.stack), open.duration, open.duration);
    return (!groups.has_failed && !opens.has_failed) || scan_fail_summary(scan, block, err);
}

static struct tally *tally_of_row(const struct scan *scan, struct group_table *table, size_t row) {
    return group_tally(table, (uint32_t)scan_field(scan, FIELD_THREAD, row),
                       (uint32_t)scan_field(scan, FIELD_PATH, row), (uint32_t)scan_field(scan, FIELD_STACK, row));
}

static void add_event(const struct scan *scan, struct group_table *table, size_t row) {
    struct tally *tally = tally_of_row(scan, table, row);
    uint64_t start = scan_field(scan, FIELD_TIME, row), duration = scan_field(scan, FIELD_DURATION, row);
    tally_count(tally, scan_weight(scan, row));
    if (scan->is_timed)
        tally_time(tally, duration, MIN(start + duration, scan->to) - MAX(start, scan->from));
}

static void add_allocation(const struct scan *scan, struct group_table *table, size_t row) {
    uint64_t start = scan_field(scan, FIELD_TIME, row), end = start + scan_field(scan, FIELD_DURATION, row);
    bool is_live = scan_field(scan, FIELD_STATE, row) == EVENT_OPEN || end >= scan->to;
    int64_t size = scan_weight(scan, row);
    if (start >= scan->query->from) {
        struct tally *tally = tally_of_row(scan, table, row);
        tally_count(tally, size);
        tally->live_count += is_live;
        tally->live_weight = add_wrapping(tally->live_weight, is_live ? size : 0);
    } else if (!is_live && end >= scan->query->from) {
        struct tally *tally = tally_of_row(scan, table, row);
        tally->freed_count++;
        tally->freed_weight = add_wrapping(tally->freed_weight, size);
    }
}

/* Blocks from before the range may have been freed in it, and a summary does not tell which are live. */
static enum reach reach_of_allocations(const struct scan *scan, const struct block *block) {
    if (block_end_time(scan->recording, scan->data, block) < scan->query->from)
        return REACH_NONE;
    enum reach reach = scan_reach(scan, block);
    return block->open_count || block->first_time < scan->query->from ? MIN(reach, REACH_EVENTS) : reach;
}

static bool add_blocks(struct scan *scan, struct group_table *table, struct error *err) {
    bool is_allocations = scan->shape->kind == TRACK_ALLOCATIONS;
    if (is_allocations)
        scan->from = 0;
    for (size_t i = 0; i < scan->data->blocks.count; i++) {
        const struct block *block = &scan->data->blocks.items[i];
        enum reach reach = is_allocations ? reach_of_allocations(scan, block) : scan_reach(scan, block);
        if (reach == REACH_SUMMARY && !add_summary(scan, block, table, err))
            return false;
        if (reach != REACH_EVENTS)
            continue;
        if (!scan_proceed(scan, i, err) || !scan_load(scan, block, column_bit(scan->shape->weight_column), err))
            return false;
        for (size_t j = 0; j < scan->row_count; j++)
            (is_allocations ? add_allocation : add_event)(scan, table, scan->rows[j]);
    }
    return true;
}

bool groups_collect(const struct query *query, bool inherits_text, struct arena *arena, group_vector *groups,
                    struct error *err) {
    struct scan scan;
    struct group_table table = {0};
    scan_open(&scan, query, inherits_text);
    bool is_done = add_blocks(&scan, &table, err);
    *groups = (group_vector){ARENA_ARRAY(arena, struct event_group, table.groups.count + 1), 0, table.groups.count + 1};
    VECTOR_EACH (group, &table.groups) {
        if (group->tally.shortest == UINT64_MAX)
            group->tally.shortest = 0;
        if (group->tally.count == 0)
            group->tally.least = group->tally.greatest = 0;
        groups->items[groups->count++] = *group;
    }
    group_table_free(&table);
    scan_close(&scan);
    return is_done;
}

bool query_groups(const struct query *query, struct arena *arena, group_vector *groups, struct error *err) {
    return groups_collect(query, false, arena, groups, err);
}

struct summing {
    struct track_summary *summary;
    struct arena *arena;
    struct map names;
    struct id_table threads;
    struct text key;
};

static struct summary_row *row_named(struct summing *summing, const char *module, const char *name) {
    text_truncate(&summing->key, 0);
    wire_put_string(&summing->key, module);
    wire_put_string(&summing->key, name);
    const struct map_entry *entry = map_insert(&summing->names, summing->key.bytes, summing->key.length);
    size_t index = (size_t)(entry - summing->names.entries.items);
    if (index == summing->summary->names.count)
        VECTOR_PUSH_IN(summing->arena, &summing->summary->names, {.name = name, .module = module});
    return &summing->summary->names.items[index];
}

static struct tally *tally_of_thread(struct summing *summing, uint32_t thread) {
    struct id_slot *slot = id_table_find(&summing->threads, thread, 0);
    if (!slot->id) {
        VECTOR_PUSH_IN(summing->arena, &summing->summary->threads, {.thread = thread});
        id_table_fill(&summing->threads, slot, thread, 0, (uint32_t)summing->summary->threads.count);
    }
    return &summing->summary->threads.items[slot->id - 1].tally;
}

/* Where events nest, their times overlap, and only a tree can tell them apart. */
static void settle_nested_times(struct summing *summing, const struct query *query, const group_vector *groups) {
    struct arena arena = {0};
    struct tree tree;
    struct query whole = *query;
    whole.depth = 0;
    tree_from_groups(&whole, &(struct tree_request){.view = TREE_FLAT, .by_thread = true}, groups, &arena, &tree);
    struct track_summary *summary = summing->summary;
    summary->all.time = (uint64_t)tree.root.total;
    VECTOR_EACH (row, &summary->names)
        row->tally.time = row->self_time = 0;
    for (const struct tree_node *thread = tree.root.first_child; thread; thread = thread->next_sibling) {
        tally_of_thread(summing, thread->thread)->time = (uint64_t)thread->total;
        for (const struct tree_node *node = thread->first_child; node; node = node->next_sibling) {
            struct summary_row *row = node->count ? row_named(summing, node->module, node->name) : NULL;
            if (row) {
                row->tally.time += (uint64_t)node->total;
                row->self_time += (uint64_t)node->self;
            }
        }
    }
    arena_free(&arena);
}

static int compare_tallies(const struct tally *a, const struct tally *b) {
    if (a->time != b->time)
        return compare_u64(b->time, a->time);
    return a->weight != b->weight ? (b->weight > a->weight) - (b->weight < a->weight) : compare_u64(b->count, a->count);
}

static int compare_names(const void *a, const void *b) {
    const struct summary_row *first = a, *second = b;
    int order = compare_tallies(&first->tally, &second->tally);
    return order ? order : strcmp(first->name, second->name);
}

static int compare_threads(const void *a, const void *b) {
    return compare_u64(((const struct summary_thread *)a)->thread, ((const struct summary_thread *)b)->thread);
}

bool query_summary(const struct query *query, struct arena *arena, struct track_summary *summary, struct error *err) {
    struct arena scratch = {0};
    struct summing summing = {.summary = summary, .arena = arena};
    group_vector groups;
    *summary = (struct track_summary){0};
    bool is_done = query_groups(query, &scratch, &groups, err);
    VECTOR_EACH (group, &groups) {
        const struct recording_path *path = &recording_contents(query->recording)->paths.items[group->path];
        struct summary_row *row = row_named(&summing, path->module, path->name);
        tally_merge(&row->tally, &group->tally);
        row->self_time = row->tally.time;
        tally_merge(tally_of_thread(&summing, group->thread), &group->tally);
        tally_merge(&summary->all, &group->tally);
    }
    if (track_nests(&query->track->shape))
        settle_nested_times(&summing, query, &groups);
    VECTOR_SORT(&summary->names, compare_names);
    VECTOR_SORT(&summary->threads, compare_threads);
    map_free(&summing.names);
    id_table_free(&summing.threads);
    text_free(&summing.key);
    arena_free(&scratch);
    return is_done;
}
