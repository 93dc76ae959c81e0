/* Makes the files that log() writes to. Their space is taken at the start, so a full disk cannot fault the program. */
#include "base/clock.h"
#include "base/file.h"
#include "cprobe/run.h"
#include "x86/cycles.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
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

/* An earlier log is unlinked, not emptied: a program may still have it mapped. */
static bool create_one(struct probe_run *run, struct log_header *header, struct error *err) {
    const char *path = path_of(run, run->log_count);
    if (cprobe_is_log(path))
        unlink(path);
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) {
        error_from_errno(err, errno, "cannot make the log %s", path);
        return error_remedy(err, "name another file with -d; only an earlier log is ever replaced");
    }
    header->file_index = run->log_count;
    run->control->log_paths[run->log_count] =
        control_add_text(run, arena_printf(&run->arena, "/proc/%d/fd/%d", getpid(), file));
    run->log_files[run->log_count++] = file;
    int cause = posix_fallocate(file, 0, (off_t)run->log_size);
    if (cause) {
        error_from_errno(err, cause, "cannot make room for the log %s", path);
        return error_remedy(err, "make it smaller with -s, or %s",
                            cause == EFBIG ? "raise that limit" : "put it elsewhere with -d");
    }
    return file_write_all(file, header, sizeof(*header), err);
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
    while (run->log_count < header.file_count)
        if (!create_one(run, &header, err))
            return false;
    run->control->log_count = run->log_count;
    struct log_header *mapped = mmap(NULL, LOG_HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, run->log_files[0], 0);
    run->log = mapped == MAP_FAILED ? NULL : mapped;
    return run->log || error_from_errno(err, errno, "cannot map the log");
}

bool log_file_add_names(struct probe_run *run, struct error *err) {
    const struct control *control = run->control;
    if (!run->log)
        return true;
    uint32_t count = control->catalogue_count, text_size = control->text_size;
    int file = run->log_files[0];
    run->log->catalogue_count = count = MIN(count, LOG_SITE_LIMIT);
    run->log->text_size = text_size = (uint32_t)align_up(MIN(text_size, TEXT_LIMIT), sizeof(uint64_t));
    run->log->symbols_size = (uint32_t)run->symbols.length;
    run->log_symbols_at = (off_t)(run->log_size + count * sizeof(*control->catalogue) + text_size);
    lseek(file, (off_t)run->log_size, SEEK_SET);
    return (file_write_all(file, control->catalogue, count * sizeof(*control->catalogue), err) &&
            file_write_all(file, control->text, text_size, err) &&
            file_write_all(file, run->symbols.bytes, run->symbols.length, err)) ||
           error_wrap(err, "cannot write %s", run->log_path);
}

static bool write_at(int file, off_t offset, const char *bytes, size_t size, struct error *err) {
    lseek(file, offset, SEEK_SET);
    return file_write_all(file, bytes, size, err);
}

/* In an order that leaves a log that opens, should dowse be killed. */
bool log_file_add_symbols(struct probe_run *run, size_t old_size, struct error *err) {
    int file = run->log_files[0];
    const struct text *table = &run->symbols;
    off_t start = run->log_symbols_at;
    if (!write_at(file, start + (off_t)old_size, table->bytes + old_size, table->length - old_size, err))
        return error_wrap(err, "cannot write %s", run->log_path);
    run->log->symbols_size = (uint32_t)table->length;
    return write_at(file, start, table->bytes, table_head_size(run_table(run)), err);
}

void log_file_tend(struct probe_run *run) {
    struct log_header *header = run->log;
    if (!header)
        return;
    header->last.nanoseconds = clock_now();
    header->last.time = header->counts_cycles ? cycles_read() : header->last.nanoseconds;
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
    bool is_kept = run->log && run->log->symbols_size && (has_something_to_report(run) || run->request->log_path);
    if (is_kept && !run->request->log_path)
        notice(run->notices, "the log is in %s; read it with dowse report", run->log_path);
    if (is_kept && run->log->too_large)
        notice(run->notices, "%" PRIu64 " records were too large to log", run->log->too_large);
    for (uint32_t i = 0; i < run->log_count; i++) {
        close(run->log_files[i]);
        if (!is_kept)
            unlink(path_of(run, i));
    }
    if (run->log)
        munmap(run->log, LOG_HEADER_SIZE);
}
