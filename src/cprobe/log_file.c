/* Makes the files that log() writes to. Their space is taken at the start, so a full disk cannot fault the program. */
#include "base/clock.h"
#include "base/file.h"
#include "cprobe/run.h"
#include "x86/cycles.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALL_CHUNK = 4096, LARGE_CHUNK = 16384, LARGE_LOG = 4 << 20 };

static bool kernel_trusts_cycles(void) {
    struct text source = {0};
    struct error ignored;
    bool is_trusted =
        file_read("/sys/devices/system/clocksource/clocksource0/current_clocksource", 64, &source, &ignored) &&
        string_equals(text_string(&source), "tsc\n");
    text_free(&source);
    return is_trusted;
}

static const char *path_of(struct probe_run *run, uint32_t index) {
    return index ? arena_printf(&run->arena, "%s.%u", run->log_path, index) : run->log_path;
}

static bool make_room(const struct probe_run *run, int file, uint64_t size, struct error *err) {
    int cause = posix_fallocate(file, 0, (off_t)size);
    if (!cause)
        return true;
    error_from_errno(err, cause, "cannot make room for the log %s", run->log_path);
    return error_remedy(err, "make it smaller with -s, or %s",
                        cause == EFBIG ? "raise that limit" : "put it elsewhere with -d");
}

static bool create_one(struct probe_run *run, struct log_header *header, struct error *err) {
    const char *path = path_of(run, run->log_count);
    const char *draft = cprobe_is_log(path) ? arena_printf(&run->arena, "%s.new-%d", path, getpid()) : NULL;
    if (draft)
        unlink(draft);
    int file = open(draft ?: path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) {
        error_from_errno(err, errno, "cannot make the log %s", path);
        return error_remedy(err, "name another file with -d; only an earlier log is ever replaced");
    }
    header->file_index = run->log_count;
    run->control->log_paths[run->log_count] =
        control_add_text(run, arena_printf(&run->arena, "/proc/%d/fd/%d", getpid(), file));
    run->log_drafts[run->log_count] = draft;
    run->log_files[run->log_count++] = file;
    return make_room(run, file, run->log_size, err) && file_write_all(file, header, sizeof(*header), err);
}

bool log_file_create(struct probe_run *run, struct error *err) {
    const struct cprobe_request *request = run->request;
    struct log_header header = {.version = LOG_VERSION,
                                .file_count = (uint32_t)request->log_count,
                                .chunk_size = request->log_size >= LARGE_LOG ? LARGE_CHUNK : SMALL_CHUNK,
                                .pid = (uint32_t)run->process.pid,
                                .counts_cycles = kernel_trusts_cycles(),
                                .library_count = (uint32_t)request->libraries.count,
                                .wall_time = clock_read(CLOCK_REALTIME)};
    memcpy(header.magic, LOG_MAGIC, sizeof(header.magic));
    header.chunks_in_file = (uint32_t)MAX(request->log_size / header.chunk_size, 1);
    header.first.nanoseconds = clock_now();
    header.first.time = header.counts_cycles ? cycles_read() : header.first.nanoseconds;
    for (uint32_t i = 0; i < header.library_count; i++) {
        header.libraries[i].hash = run->libraries[i].hash;
        header.libraries[i].path = control_add_text(run, run->libraries[i].origin);
    }
    header.program = control_add_text(run, image_facts(run->modules.items[0].file->image)->path);
    run->log_size = LOG_HEADER_SIZE + (uint64_t)header.chunks_in_file * header.chunk_size;
    run->log_path = request->log_path ?: arena_printf(&run->arena, "%s.apd", run->facts.name);
    run->log_start = header;
    while (run->log_count < header.file_count)
        if (!create_one(run, &header, err))
            return false;
    run->control->log_count = run->log_count;
    return true;
}

static void add_part(struct text *parts, size_t offset, const void *bytes, size_t size) {
    struct log_part part = {(uint32_t)offset, (uint32_t)size, 0};
    size_t at = parts->length;
    text_append(parts, &part, sizeof(part));
    text_append(parts, bytes, size);
    text_repeat(parts, '\0', align_up(size, sizeof(uint64_t)) - size);
    part.checksum = log_part_checksum(&part, parts->bytes + at + sizeof(part));
    memcpy(parts->bytes + at, &part, sizeof(part));
}

static bool write_at(const struct probe_run *run, off_t offset, const void *bytes, size_t size, struct error *err) {
    lseek(run->log_files[0], offset, SEEK_SET);
    return file_write_all(run->log_files[0], bytes, size, err) || error_wrap(err, "cannot write %s", run->log_path);
}

static void read_clock(struct log_header *header) {
    header->last.nanoseconds = clock_now();
    header->last.time = header->counts_cycles ? cycles_read() : header->last.nanoseconds;
}

bool log_file_add_names(struct probe_run *run, struct error *err) {
    const struct control *control = run->control;
    struct log_header header = run->log_start;
    uint32_t count = control->catalogue_count, text_size = control->text_size;
    header.catalogue_count = MIN(count, LOG_SITE_LIMIT);
    header.text_size = MIN(text_size, TEXT_LIMIT);
    header.symbols_size = (uint32_t)run->symbols.length;
    for (uint32_t i = 0; i < header.library_count; i++)
        header.libraries[i].has_format_probe = control->libraries[i].has_format_probe;
    struct text parts = {0};
    add_part(&parts, 0, control->catalogue, header.catalogue_count * sizeof(*control->catalogue));
    add_part(&parts, 0, control->text, header.text_size);
    add_part(&parts, 0, run->symbols.bytes, run->symbols.length);
    header.body_at = align_up(LOG_HEADER_SIZE + parts.length, LOG_HEADER_SIZE);
    run->log_end = (off_t)(header.body_at + run->log_size);
    read_clock(&header);
    bool ok = make_room(run, run->log_files[0], (uint64_t)run->log_end, err) &&
              write_at(run, LOG_HEADER_SIZE, parts.bytes, parts.length, err) &&
              write_at(run, (off_t)header.body_at, &header, sizeof(header), err);
    text_free(&parts);
    header.checksum = log_header_checksum(&header);
    if (!ok || !write_at(run, 0, &header, sizeof(header), err))
        return false;
    void *mapped =
        mmap(NULL, LOG_HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, run->log_files[0], (off_t)header.body_at);
    run->log = mapped == MAP_FAILED ? NULL : mapped;
    return run->log || error_from_errno(err, errno, "cannot map the log");
}

bool log_file_add_symbols(struct probe_run *run, size_t old_size, uint32_t old_modules, struct error *err) {
    const struct symbol_table *table = run_table(run);
    const struct table_module *first = table_module(table, old_modules + 1);
    struct text parts = {0};
    add_part(&parts, old_size, run->symbols.bytes + old_size, run->symbols.length - old_size);
    add_part(&parts, (size_t)((const char *)first - run->symbols.bytes), first,
             (table->module_count - old_modules) * sizeof(*first));
    add_part(&parts, 0, table, sizeof(*table));
    bool ok = write_at(run, run->log_end, parts.bytes, parts.length, err);
    if (ok) {
        run->log_end += (off_t)parts.length;
        run->log->symbols_size = (uint32_t)run->symbols.length;
    }
    text_free(&parts);
    return ok;
}

/* An earlier log is not emptied, since a program may still have it mapped. */
static void replace_earlier(struct probe_run *run) {
    for (uint32_t i = 0; i < run->log_count; i++) {
        if (run->log_drafts[i] && rename(run->log_drafts[i], path_of(run, i)) != 0)
            notice(run->notices, "cannot replace %s: %s; the new log is %s", path_of(run, i), strerror(errno),
                   run->log_drafts[i]);
        run->log_drafts[i] = NULL;
    }
}

void log_file_tend(struct probe_run *run) {
    struct log_header *header = run->log;
    if (!header || !run->has_started)
        return;
    read_clock(header);
    if (header->chunks_taken)
        replace_earlier(run);
    uint32_t refusal = run->control->log_refusal;
    if (header->dropped && !run->has_told_of_full_log && refusal)
        notice(
            run->notices,
            "the program cannot map more of %s, because of %s, so records are dropped\n  raise that limit, or log less",
            run->log_path,
            refusal == ABI_REFUSED_ADDRESS_LIMIT ? "its limit on address space (ulimit -v, RLIMIT_AS)"
            : refusal == ABI_REFUSED_FILTER      ? "its seccomp filter"
                                                 : "the limit that its own mappings set");
    else if (header->dropped && !run->has_told_of_full_log)
        notice(run->notices, "%s is full, so logging has stopped; make it larger with -s, or a ring of files with -n",
               run->log_path);
    run->has_told_of_full_log |= header->dropped > 0;
}

/* A format probe runs in `dowse report` even if nothing was logged. */
static bool has_something_to_report(const struct probe_run *run) {
    for (size_t i = 0; i < run->request->libraries.count; i++)
        if (run->log->libraries[i].has_format_probe)
            return true;
    return run->log->chunks_taken != 0;
}

void log_file_close(struct probe_run *run) {
    log_file_tend(run);
    bool has_run = run->log && run->has_started, spares_earlier = false;
    for (uint32_t i = 0; i < run->log_count; i++)
        spares_earlier |= run->log_drafts[i] != NULL;
    bool is_kept = has_run && !spares_earlier && (has_something_to_report(run) || run->request->log_path);
    if (is_kept)
        run->log->checksum = log_header_checksum(run->log);
    if (has_run && run->log_drafts[0] &&
        (run->log->catalogue_count || has_something_to_report(run) || run->request->log_path))
        notice(run->notices, "nothing was logged, so %s is still the log of an earlier run", run->log_path);
    if (is_kept && !run->request->log_path)
        notice(run->notices, "the log is in %s; read it with dowse report", run->log_path);
    if (is_kept && run->log->too_large)
        notice(run->notices, "%" PRIu64 " records were too large to log", run->log->too_large);
    for (uint32_t i = 0; i < run->log_count; i++) {
        close(run->log_files[i]);
        if (!is_kept)
            unlink(run->log_drafts[i] ?: path_of(run, i));
    }
    if (run->log)
        munmap(run->log, LOG_HEADER_SIZE);
}
