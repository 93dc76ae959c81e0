/* A page of the table of events. In time order whole blocks are skipped by their counts. In any other order one pass
 * keeps the best so far, and the page's own events are fetched afterwards. */
#include "recording/scan.h"

#include "base/clock.h"

struct candidate {
    uint64_t serial;
    uint64_t rank; /* for a number */
    char *text;    /* or NULL */
};

struct paging {
    struct scan scan;
    const struct page_request *request;
    struct arena *arena;
    struct event_page *page;
    uint64_t end, deadline; /* the first is the place after the page */
    VECTOR(struct candidate) best;
    bool is_full; /* the last of the first `end` candidates is the one to beat */
};

static struct event keep_event(struct paging *paging, size_t row) {
    struct event event = block_events_get(&paging->scan.events, paging->scan.recording, row);
    uint32_t count = paging->scan.shape->column_count;
    struct datum *values = ARENA_ARRAY(paging->arena, struct datum, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        values[i] = event.values[i];
        if (values[i].text)
            values[i].text = arena_strdup(paging->arena, values[i].text);
    }
    event.values = values;
    return event;
}

struct block_facts {
    uint64_t count, longest;
};

static struct block_facts read_facts(const struct scan *scan, const struct block *block) {
    struct block_facts facts = {0, block->open_count || !scan->is_timed ? UINT64_MAX : 0};
    struct event_group group;
    for (struct wire groups = block->groups; block_next_group(scan->recording, scan->shape, &groups, &group);) {
        if (scan_group_matches(scan, group.thread, group.path, group.stack)) {
            facts.count += group.tally.count;
            facts.longest = MAX(facts.longest, group.tally.longest);
        }
    }
    return facts;
}

static bool take_in_order(struct paging *paging, const struct block *block, enum reach reach, struct error *err) {
    struct scan *scan = &paging->scan;
    uint64_t *total = &paging->page->total;
    uint64_t count = reach == REACH_SUMMARY ? read_facts(scan, block).count : block->count;
    bool may_show = *total<paging->end && * total + count> paging->request->offset;
    if (reach == REACH_SUMMARY && !may_show) {
        *total += count;
        return true;
    }
    if (!scan_load(scan, block, may_show ? ALL_COLUMNS : 0, err))
        return false;
    for (size_t i = 0; i < scan->row_count; i++, ++*total)
        if (*total >= paging->request->offset && *total < paging->end)
            VECTOR_PUSH_IN(
                paging->arena, &paging->page->events,
                keep_event(paging, scan->rows[paging->request->is_descending ? scan->row_count - 1 - i : i]));
    return true;
}

static int compare_candidates(const void *a, const void *b, void *context) {
    const struct candidate *first = a, *second = b;
    int order = first->text ? strcmp(first->text, second->text) : compare_u64(first->rank, second->rank);
    if (((const struct paging *)context)->request->is_descending)
        order = -order;
    return order ? order : compare_u64(first->serial, second->serial);
}

static void trim(struct paging *paging) {
    if (paging->best.count > 1)
        qsort_r(paging->best.items, paging->best.count, sizeof(struct candidate), compare_candidates, paging);
    while (paging->best.count > paging->end)
        free(paging->best.items[--paging->best.count].text);
    paging->is_full = paging->best.count == paging->end;
}

/* Its text is borrowed. */
static struct candidate candidate_at(const struct scan *scan, int sort, size_t row) {
    static const uint64_t sign = UINT64_C(1) << 63;
    const struct recording_contents *contents = scan->contents;
    struct candidate candidate = {.serial = scan->events.first_serial + row};
    enum column_type type = sort >= 0 ? scan->shape->columns[sort].type : COLUMN_UINT;
    uint64_t bits = scan_field(scan, sort >= 0 ? FIELD_COLUMNS + sort : FIELD_DURATION, row);
    if (sort == SORT_BY_THREAD)
        candidate.rank = contents->threads.items[scan_field(scan, FIELD_THREAD, row)].tid;
    else if (sort == SORT_BY_NAME)
        candidate.text = (char *)contents->paths.items[scan_field(scan, FIELD_PATH, row)].name;
    else if (type >= COLUMN_STRING)
        candidate.text =
            (char *)(type == COLUMN_SYMBOL ? contents->frames.items[bits].function : scan->events.strings.items[bits]);
    else if (type == COLUMN_DOUBLE)
        candidate.rank = bits & sign ? ~bits : bits | sign;
    else
        candidate.rank = type == COLUMN_UINT || type == COLUMN_POINTER ? bits : bits ^ sign;
    return candidate;
}

static bool take_sorted(struct paging *paging, const struct block *block, enum reach reach, struct error *err) {
    struct scan *scan = &paging->scan;
    const struct page_request *request = paging->request;
    if (reach == REACH_SUMMARY && paging->is_full && request->sort == SORT_BY_DURATION && request->is_descending) {
        struct block_facts facts = read_facts(scan, block);
        if (facts.longest <= paging->best.items[paging->end - 1].rank) {
            paging->page->total += facts.count;
            return true;
        }
    }
    if (!scan_load(scan, block, column_bit(MAX(request->sort, NO_COLUMN)), err))
        return false;
    paging->page->total += scan->row_count;
    for (size_t i = 0; i < scan->row_count; i++) {
        struct candidate candidate = candidate_at(scan, request->sort, scan->rows[i]);
        if (paging->is_full && compare_candidates(&candidate, &paging->best.items[paging->end - 1], paging) > 0)
            continue;
        candidate.text = candidate.text ? memory_strdup(candidate.text) : NULL;
        VECTOR_PUSH(&paging->best, candidate);
        if (paging->best.count / 2 > paging->end)
            trim(paging);
    }
    return true;
}

static bool fetch_best(struct paging *paging, struct error *err) {
    struct scan *scan = &paging->scan;
    struct event_page *page = paging->page;
    trim(paging);
    if (paging->best.count <= paging->request->offset)
        return true;
    struct candidate *wanted = paging->best.items + paging->request->offset;
    size_t count = paging->best.count - paging->request->offset;
    page->events.items = ARENA_ARRAY(paging->arena, struct event, count);
    for (size_t i = 0; i < count; i++)
        wanted[i].rank = i;
    qsort(wanted, count, sizeof(*wanted), compare_leading_address);
    for (size_t i = 0; i < count;) {
        const struct block *block =
            &scan->data->blocks.items[VECTOR_LOWER_BOUND(&scan->data->blocks, wanted[i].serial + 1) - 1];
        if (!block_events_load(&scan->events, scan->recording, scan->data, block, ALL_COLUMNS, err))
            return false;
        for (; i < count && wanted[i].serial < block->first_serial + block->count; i++)
            page->events.items[wanted[i].rank] = keep_event(paging, wanted[i].serial - block->first_serial);
    }
    page->events.count = page->events.capacity = count;
    return true;
}

static bool take_blocks(struct paging *paging, struct error *err) {
    const struct scan *scan = &paging->scan;
    bool is_sorted = paging->request->sort != SORT_BY_TIME && paging->request->limit > 0;
    size_t count = scan->data->blocks.count;
    for (size_t i = 0; i < count && !paging->page->is_partial; i++) {
        const struct block *block =
            &scan->data->blocks.items[paging->request->is_descending && !is_sorted ? count - 1 - i : i];
        enum reach reach = scan_reach(scan, block);
        if (reach == REACH_NONE)
            continue;
        if (!scan_proceed(scan, i, err) || !(is_sorted ? take_sorted : take_in_order)(paging, block, reach, err))
            return false;
        paging->page->is_partial = paging->deadline && i + 1 < count && clock_now() > paging->deadline;
    }
    return !is_sorted || fetch_best(paging, err);
}

bool query_page(const struct query *query, const struct page_request *request, struct arena *arena,
                struct event_page *page, struct error *err) {
    *page = (struct event_page){0};
    if (request->sort < SORT_BY_NAME || request->sort >= (int)query->track->shape.column_count)
        return error_set(err, "the track has no such column to sort by");
    struct paging paging = {.request = request,
                            .arena = arena,
                            .page = page,
                            .end = MIN(request->offset, TIME_LIMIT) + request->limit,
                            .deadline = request->patience ? clock_now() + request->patience : 0};
    scan_open(&paging.scan, query, false);
    bool is_done = take_blocks(&paging, err);
    VECTOR_EACH (candidate, &paging.best)
        free(candidate->text);
    VECTOR_FREE(&paging.best);
    scan_close(&paging.scan);
    return is_done;
}
