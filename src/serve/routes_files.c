/* Files: opening, saving and exporting recordings, and the source lines of their frames. */
#include "serve/routes.h"

#include "base/file.h"
#include "recording/report.h"
#include "serve/opening.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { ENTRY_LIMIT = 5000, SOURCE_LIMIT = 32 << 20, SOURCE_CONTEXT = 4, LINE_SHOWN = 400, COMPARED_ROWS = 200 };

static bool write_entry(struct json_writer *json, DIR *listing, const char *name) {
    struct stat file;
    if (name[0] == '.' || fstatat(dirfd(listing), name, &file, 0) != 0 ||
        !(S_ISDIR(file.st_mode) || string_ends_with(name, ".dowse") || string_ends_with(name, ".apd")))
        return false;
    json_begin_object(json);
    json_write_string(json_key(json, "name"), name);
    json_write_bool(json_key(json, "folder"), S_ISDIR(file.st_mode));
    json_write_int(json_key(json, "size"), file.st_size);
    json_end_object(json);
    return true;
}

/* The folders, recordings and logs in a folder. */
bool route_files(struct call *call) {
    char folder[PATH_MAX];
    DIR *listing = realpath(call_string(call, "folder"), folder) ? opendir(folder) : NULL;
    if (!listing)
        return error_from_errno(&call->err, errno, "cannot list %s", call_string(call, "folder"));
    json_write_string(json_key(&call->json, "folder"), folder);
    json_begin_array(json_key(&call->json, "entries"));
    size_t count = 0;
    for (const struct dirent *entry; count < ENTRY_LIMIT && (entry = readdir(listing));)
        count += write_entry(&call->json, listing, entry->d_name);
    json_end_array(&call->json);
    closedir(listing);
    return true;
}

bool route_open(struct call *call) {
    uint64_t number = opening_make_run(&call->server->runs, &call->arena, call_string(call, "path"),
                                       call_flag(call, "trust"), &call->err);
    json_write_uint(json_key(&call->json, "run"), number);
    return number != 0;
}

static int open_recording(struct call *call) {
    struct run run = runs_at(&call->server->runs, &call->arena, call_count(call, "run", INT64_MAX));
    int descriptor = open(run_recording_path(&run), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        error_from_errno(&call->err, errno, "cannot open the recording of run %" PRIu64, run.number);
    return descriptor;
}

static bool copy_all(int from, int to) {
    ssize_t size;
    while ((size = sendfile(to, from, NULL, INT_MAX)) > 0)
        continue;
    return size == 0;
}

/* By way of a draft, since the file that is replaced may be the very one that is read. */
static bool save_copy(struct call *call, int from, const char *path) {
    char *draft = arena_printf(&call->arena, "%s.XXXXXX", path);
    int to = mkostemp(draft, O_CLOEXEC);
    if (to < 0)
        return error_from_errno(&call->err, errno, "cannot save %s", path);
    bool ok =
        (copy_all(from, to) && rename(draft, path) == 0) || error_from_errno(&call->err, errno, "cannot save %s", path);
    close(to);
    if (!ok)
        unlink(draft);
    return ok;
}

bool route_save(struct call *call) {
    const char *path = call_string(call, "path");
    struct stat old;
    if (lstat(path, &old) == 0 && !(call_flag(call, "replace") && S_ISREG(old.st_mode)))
        return error_from_errno(&call->err, EEXIST, "cannot save %s", path);
    int from = open_recording(call);
    if (from < 0)
        return false;
    bool ok = save_copy(call, from, path);
    close(from);
    return ok;
}

/* An export may be far larger than memory, and may fail halfway, so it is written to a nameless file first. */
static bool open_scratch(struct call *call, struct output *output) {
    char *path = arena_printf(&call->arena, "%s/export-XXXXXX", call->server->runs.folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(&call->err, errno, "cannot write in %s", call->server->runs.folder);
    unlink(path);
    output_open(output, descriptor, NULL);
    return true;
}

static bool finish_scratch(struct call *call, struct output *output, bool is_written) {
    output_close(output);
    return is_written && (!output->failure || error_from_errno(&call->err, output->failure, "cannot write in %s",
                                                               call->server->runs.folder));
}

static bool export_report(struct call *call, const char *stem) {
    static const char *const endings[REPORT_FORMATS] = {"txt", "json", "csv", "opml", "folded", "pprof", "pftrace"};
    struct report_request request = {0};
    struct output output = {0};
    size_t format, view;
    if (!call_choice(call, "format", report_format_words, REPORT_FORMATS, &format) ||
        !call_choice(call, "view", report_view_words, REPORT_VIEWS, &view) || !call_filters(call, &request.query) ||
        !open_scratch(call, &output))
        return false;
    request.query.progress = NULL; /* its spaces would become part of the file */
    request.format = (enum report_format)format;
    request.view = (enum report_view)view;
    if (*call_string(call, "instrument"))
        VECTOR_PUSH_IN(&call->arena, &request.instruments, call_string(call, "instrument"));
    int descriptor = output.descriptor;
    bool ok = finish_scratch(call, &output, report_write(&request, &output, &call->err)) &&
              call_download(call, descriptor, arena_printf(&call->arena, "%s.%s", stem, endings[format]));
    close(descriptor);
    return ok;
}

bool route_export(struct call *call) {
    const char *stem = arena_printf(&call->arena, "run-%" PRIu64, call_count(call, "run", INT64_MAX));
    if (!string_equals(call_string(call, "format"), "dowse"))
        return export_report(call, stem);
    int descriptor = open_recording(call);
    if (descriptor < 0)
        return false;
    bool ok = call_download(call, descriptor, arena_printf(&call->arena, "%s.dowse", stem));
    close(descriptor);
    return ok;
}

/* One run's threads and processes mean nothing in another. */
static bool read_sides(struct call *call, struct diff_request *request) {
    struct query filters;
    request->before = call_recording(call, "before");
    if (!request->before || !call_filters(call, &filters))
        return false;
    request->after = filters.recording;
    filters.thread = filters.pid = 0;
    request->filters[0] = request->filters[1] = filters;
    if (call_flag(call, "whole_before"))
        request->filters[0].from = request->filters[0].to = 0;
    return true;
}

bool route_compare(struct call *call) {
    struct diff_request request = {.threshold = -1, .is_json = true, .limit = COMPARED_ROWS};
    struct output output = {0};
    if (!read_sides(call, &request) || !open_scratch(call, &output))
        return false;
    int descriptor = output.descriptor;
    bool has_regressed;
    struct text difference = {0};
    bool ok = finish_scratch(call, &output, diff_write(&request, &output, &has_regressed, &call->err)) &&
              lseek(descriptor, 0, SEEK_SET) == 0 &&
              file_read_descriptor(descriptor, SOURCE_LIMIT, &difference, &call->err);
    json_write_raw(json_key(&call->json, "difference"), text_string(&difference), difference.length);
    text_free(&difference);
    close(descriptor);
    return ok;
}

static bool names_file(const struct recording_contents *contents, const char *path) {
    VECTOR_EACH (frame, &contents->frames)
        if (frame->line && string_equals(frame->file, path))
            return true;
    return false;
}

static void write_lines(struct json_writer *json, const char *text, uint64_t line) {
    uint64_t first = line > SOURCE_CONTEXT ? line - SOURCE_CONTEXT : 1;
    json_write_uint(json_key(json, "first"), first);
    json_begin_array(json_key(json, "lines"));
    for (uint64_t number = 1; *text && number <= line + SOURCE_CONTEXT; number++) {
        size_t length = strcspn(text, "\n");
        if (number >= first)
            json_write_text(json, text, MIN(length, LINE_SHOWN));
        text += length + (text[length] == '\n');
    }
    json_end_array(json);
}

/* Only a file that the recording's own frames name. */
bool route_source(struct call *call) {
    const char *path = call_string(call, "file");
    const struct recording *recording = call_recording(call, "run");
    if (!recording)
        return false;
    const struct recording_contents *contents = recording_contents(recording);
    if (!names_file(contents, path))
        return error_set(&call->err, "the recording has no frame in %s", path);
    if (path[0] != '/')
        path = arena_printf(&call->arena, "%s/%s", contents->run.directory, path);
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return error_set(&call->err, "%s is not on this machine", call_string(call, "file"));
    struct text source = {0};
    bool ok = file_read(path, SOURCE_LIMIT, &source, &call->err);
    write_lines(&call->json, text_string(&source), call_count(call, "line", UINT32_MAX));
    text_free(&source);
    return ok;
}
