#include "recording/natives/pages.h"

#include "process/touched.h"

#include <string.h>

enum { CACHED_PAGES = 1024 };

void pages_open(struct pages *pages, const struct process *process) {
    *pages = (struct pages){.process = process, .cache = memory_alloc(CACHED_PAGES, sizeof(*pages->cache))};
}

void pages_close(struct pages *pages) {
    VECTOR_FREE(&pages->mappings);
    VECTOR_FREE(&pages->starts);
    VECTOR_FREE(&pages->ends);
    VECTOR_FREE(&pages->unreadable);
    free(pages->cache);
}

static void add_touched(struct pages *pages, uint64_t start, uint64_t end) {
    if (pages->ends.count && pages->ends.items[pages->ends.count - 1] == start) {
        pages->ends.items[pages->ends.count - 1] = end;
        return;
    }
    VECTOR_PUSH(&pages->starts, start);
    VECTOR_PUSH(&pages->ends, end);
}

/* Lists the part of `rest` before the guard, and the guard, and leaves the part after it. */
static void split_at_guard(struct pages *pages, struct mapping *rest, uint64_t page) {
    struct mapping before = *rest;
    before.end = page;
    if (before.start < before.end)
        VECTOR_PUSH(&pages->mappings, before);
    VECTOR_PUSH(&pages->mappings, {.start = page, .end = page + PAGES_SIZE, .path = ""});
    rest->start = page + PAGES_SIZE;
}

void pages_add(struct pages *pages, const struct mapping *mapping, bool is_wanted) {
    touched_vector runs = {0};
    struct mapping rest = *mapping;
    char byte;
    if (is_wanted)
        touched_find(pages->process, mapping, &runs);
    VECTOR_EACH (run, &runs) {
        uint64_t step = run->is_swapped && mapping->readable ? PAGES_SIZE : run->end - run->start;
        for (uint64_t at = run->start; at < run->end; at += step) {
            if (run->is_swapped && mapping->readable && !process_read(pages->process, at, &byte, 1))
                split_at_guard(pages, &rest, at);
            else
                add_touched(pages, at, at + step);
        }
    }
    if (rest.start < rest.end)
        VECTOR_PUSH(&pages->mappings, rest);
    VECTOR_FREE(&runs);
}

const uint64_t *pages_read(struct pages *pages, uint64_t address) {
    static const struct cached_page untouched;
    struct cached_page *page = &pages->cache[address / PAGES_SIZE % CACHED_PAGES];
    if (page->address == address)
        return page->words;
    size_t run = pages_run_from(pages, address);
    if (run == pages->starts.count || pages->starts.items[run] > address)
        return untouched.words;
    page->address = address;
    if (!process_read(pages->process, address, page->words, PAGES_SIZE)) {
        memset(page->words, 0, PAGES_SIZE);
        VECTOR_PUSH(&pages->unreadable, address);
    }
    return page->words;
}
