#include "process/touched.h"

#include "process/mappings.h"
#include "process/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* PAGEMAP_SCAN, from Linux 6.7, passes over what has no page tables. */
struct scan_request {
    uint64_t size, flags, start, end, stopped_at, found, capacity, most_pages;
    uint64_t inverted, all_of, any_of, reported;
};

struct scan_result {
    uint64_t start, end, categories;
};

#define SCAN_PAGE_MAP _IOWR('f', 16, struct scan_request)

enum { SCANNED_PRESENT = 1 << 3, SCANNED_SWAPPED = 1 << 4, RESULTS_AT_ONCE = 512 };

#define ENTRY_EXCLUSIVE (UINT64_C(1) << 56)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define WINDOW (UINT64_C(128) << 20)
#define VAST (UINT64_C(16) << 30)

enum { MOST_FILE_DATA = 256 << 20, SMALL_MAPPING = 256 << 10 };

static void add_run(touched_vector *runs, struct touched_run run) {
    struct touched_run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
    if (last && run.start >= last->start && run.start <= last->end && last->is_swapped == run.is_swapped)
        last->end = MAX(last->end, run.end);
    else
        VECTOR_PUSH(runs, run);
}

static bool scan(int page_map, const struct mapping *mapping, touched_vector *runs) {
    struct scan_result results[RESULTS_AT_ONCE];
    struct scan_request request = {.size = sizeof(request),
                                   .end = mapping->end,
                                   .found = (uintptr_t)results,
                                   .capacity = RESULTS_AT_ONCE,
                                   .any_of = SCANNED_PRESENT | SCANNED_SWAPPED,
                                   .reported = SCANNED_PRESENT | SCANNED_SWAPPED};
    for (request.start = mapping->start; request.start < mapping->end; request.start = request.stopped_at) {
        int count = ioctl(page_map, SCAN_PAGE_MAP, &request);
        if (count < 0 || request.stopped_at <= request.start)
            return false;
        for (const struct scan_result *result = results; result < results + count; result++)
            add_run(runs, (struct touched_run){result->start, result->end, result->categories & SCANNED_SWAPPED});
    }
    return true;
}

/* Resident or swapped; UINT64_MAX if that is not known. */
static uint64_t count_pages(pid_t tid, const struct mapping *mapping) {
    struct text text = {0};
    char heading[32];
    snprintf(heading, sizeof(heading), "\n%08" PRIx64 "-", mapping->start);
    const char *entry = proc_read(tid, "smaps", &text) ? strstr(text_string(&text), heading) : NULL;
    const char *resident = entry ? strstr(entry, "\nRss:") : NULL, *swapped = entry ? strstr(entry, "\nSwap:") : NULL;
    uint64_t pages = UINT64_MAX;
    if (resident && swapped)
        pages = (strtoull(strchr(resident, ':') + 1, NULL, 10) + strtoull(strchr(swapped, ':') + 1, NULL, 10)) /
                (PAGE_BYTES >> 10);
    text_free(&text);
    return pages;
}

/* Returns how many of its pages are surely among those of `count_pages`, which the page of zeroes is not. */
static uint64_t read_window(int page_map, uint64_t start, uint64_t end, uint64_t *entries, touched_vector *runs) {
    size_t count = (end - start) / PAGE_BYTES, size = count * sizeof(*entries);
    uint64_t counted = 0;
    if (pread(page_map, entries, size, (off_t)(start / PAGE_BYTES * sizeof(*entries))) != (ssize_t)size) {
        add_run(runs, (struct touched_run){start, end, true});
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (!(entries[i] & (ENTRY_PRESENT | ENTRY_SWAPPED)))
            continue;
        uint64_t page = start + i * PAGE_BYTES;
        add_run(runs, (struct touched_run){page, page + PAGE_BYTES, entries[i] & ENTRY_SWAPPED});
        counted += (entries[i] & (ENTRY_EXCLUSIVE | ENTRY_SWAPPED)) != 0;
    }
    return counted;
}

/* An older kernel has an entry for every page, touched or not. A reservation is mostly used from one end, so this works
 * inwards from both until it has seen as many pages as there are. */
static void read_entries(int page_map, pid_t tid, const struct mapping *mapping, touched_vector *runs) {
    uint64_t low = mapping->start, high = mapping->end;
    uint64_t total = high - low > VAST && !mapping->inode ? count_pages(tid, mapping) : UINT64_MAX;
    uint64_t *entries = memory_alloc(MIN(WINDOW, high - low) / PAGE_BYTES, sizeof(*entries));
    for (uint64_t seen = 0, turn = 0; low < high && seen < total; turn++) {
        uint64_t size = MIN(WINDOW, high - low), start = turn % 2 ? high - size : low;
        seen += read_window(page_map, start, start + size, entries, runs);
        low += turn % 2 ? 0 : size;
        high -= turn % 2 ? size : 0;
    }
    free(entries);
}

/* What was written to a shared mapping may have gone back to its file, or have been written by a parent. A file with
 * much data is a database rather than a heap, and only the pages in use count. */
static void add_file_data(const struct process *process, const struct mapping *mapping, touched_vector *runs) {
    struct error ignored;
    int file = process_open_mapped_file(process, mapping, &ignored);
    if (file < 0) {
        if (mapping->end - mapping->start <= SMALL_MAPPING)
            VECTOR_PUSH(runs, {mapping->start, mapping->end, true});
        return;
    }
    size_t count = runs->count;
    uint64_t total = 0, bias = mapping->start - mapping->offset;
    for (off_t start, end = (off_t)mapping->offset; total <= MOST_FILE_DATA;) {
        if ((start = lseek(file, end, SEEK_DATA)) < 0 || (end = lseek(file, start, SEEK_HOLE)) <= start ||
            (uint64_t)start + bias >= mapping->end)
            break;
        struct touched_run run = {align_down((uint64_t)start, PAGE_BYTES) + bias,
                                  MIN(align_up((uint64_t)end, PAGE_BYTES) + bias, mapping->end), true};
        total += run.end - run.start;
        VECTOR_PUSH(runs, run);
    }
    runs->count = total <= MOST_FILE_DATA ? runs->count : count;
    close(file);
}

void touched_find(const struct process *process, const struct mapping *mapping, touched_vector *runs) {
    touched_vector found = {0};
    pid_t tid = proc_live_thread(process->pid);
    int page_map = open(proc_path(tid, "pagemap").text, O_RDONLY | O_CLOEXEC);
    if (!scan(page_map, mapping, &found))
        read_entries(page_map, tid, mapping, &found);
    if (page_map >= 0)
        close(page_map);
    if (mapping->shared)
        add_file_data(process, mapping, &found);
    VECTOR_SORT_BY_ADDRESS(&found);
    uint64_t at = 0;
    VECTOR_EACH (run, &found) {
        if (run->end > at)
            VECTOR_PUSH(runs, {MAX(at, run->start), run->end, run->is_swapped});
        at = MAX(at, run->end);
    }
    VECTOR_FREE(&found);
}
