/* Opens a damaged recording, and asks it everything. Checksums are not checked in this build. Seeds: tests/data. */
#include "base/file.h"
#include "recording/report.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void ask_track(const struct query *query) {
    struct arena arena = {0};
    struct error err;
    struct timeline timeline;
    chart_span_vector spans;
    struct event_page page;
    query_timeline(query, 100, &arena, &timeline, &err);
    query_chart(query, 100, &arena, &spans, &err);
    for (int sort = SORT_BY_NAME; sort < (int)query->track->shape.column_count; sort++)
        query_page(query, &(struct page_request){1, 5, sort, sort % 2, 0}, &arena, &page, &err);
    arena_free(&arena);
}

static void ask(struct recording *recording, size_t variety, struct output *output) {
    const struct recording_contents *contents = recording_contents(recording);
    struct error err;
    struct report_request request = {.query = {.recording = recording}, .limit = 50, .shows_stacks = true};
    if (variety % 2)
        request.query = (struct query){recording, .from = contents->duration / 3, .text = variety % 3 ? "r" : "1"};
    request.tree =
        (struct tree_request){.by_thread = variety & 2, .by_stack = variety & 4, .hides_system = variety & 8};
    for (request.format = 0; request.format < REPORT_FORMATS; request.format++)
        for (request.view = 0; request.view < REPORT_VIEWS; request.view++)
            if (request.view == VIEW_DEFAULT || request.format == REPORT_TEXT)
                report_write(&request, output, &err);
    VECTOR_EACH (track, &contents->tracks) {
        request.query.track = *track;
        ask_track(&request.query);
    }
    bool has_regressed = false;
    diff_write(&(struct diff_request){recording, recording, .measures = ~0U}, output, &has_regressed, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error err;
    char path[64];
    int file = memfd_create("recording", 0), nowhere = open("/dev/null", O_WRONLY);
    if (file < 0 || nowhere < 0 || !file_write_all(file, data, size, &err))
        abort();
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    struct recording *recording = recording_open(path, &err);
    if (recording) {
        struct output output;
        output_open(&output, nowhere, NULL);
        recording_verify(recording, &err);
        recording_refresh(recording, &err);
        ask(recording, size, &output);
        output_close(&output);
    }
    recording_close(recording);
    close(file);
    close(nowhere);
    return 0;
}
