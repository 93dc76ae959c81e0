/* Formats a log. A library is loaded only if it has format routines, and only if it is the very one that wrote the log;
 * the log itself holds no code. */
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "cprobe/library.h"
#include "cprobe/log_reader.h"
#include "recording/writer.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

struct formatting {
    const struct cprobe_report *report;
    struct log_reader reader;
    struct memory_file runtime;
    const struct formatter *formatter;
    struct probe_library libraries[LIBRARY_LIMIT];
    const struct ap_Library *loaded[LIBRARY_LIMIT];
};

static bool needs_library(const struct log_reader *reader, uint32_t index) {
    for (uint32_t i = 0; i < reader->header.catalogue_count; i++)
        if (reader->catalogue[i].library == index && reader->catalogue[i].has_format)
            return true;
    return reader->header.libraries[index].has_format_probe;
}

bool cprobe_log_formatters(const char *path, struct arena *arena, string_vector *libraries, struct error *err) {
    struct log_reader reader = {0};
    bool ok = log_reader_open(&reader, path, err);
    for (uint32_t i = 0; ok && i < reader.header.library_count; i++) {
        const char *origin = log_reader_text(&reader, reader.header.libraries[i].path);
        if (needs_library(&reader, i) && !embedded_probe(origin))
            VECTOR_PUSH_IN(arena, libraries, arena_strdup(arena, origin));
    }
    log_reader_close(&reader);
    return ok;
}

static bool find_library(struct formatting *self, uint32_t index, struct error *err) {
    struct log_reader *reader = &self->reader;
    struct probe_library *library = &self->libraries[index];
    const char *origin = log_reader_text(reader, reader->header.libraries[index].path);
    VECTOR_EACH (given, &self->report->libraries) {
        if (!library_identify(library, &reader->arena, given, err))
            return false;
        if (library->hash == reader->header.libraries[index].hash)
            return true;
    }
    if (library_identify(library, &reader->arena, &(struct cprobe_library){origin, NULL}, err) &&
        library->hash == reader->header.libraries[index].hash)
        return true;
    error_set(err, "the log's format routines are in %s, which is gone or has changed", origin);
    return error_remedy(err, "name that library's new place with -u, or show the plain values with --raw");
}

static const void *load_symbol(const struct memory_file *file, const char *name, struct error *err) {
    void *handle = dlopen(file->path, RTLD_NOW);
    const void *symbol = handle ? dlsym(handle, name) : NULL;
    if (!symbol)
        error_set(err, "cannot load the format routines: %s", dlerror());
    return symbol;
}

static bool load_library(struct formatting *self, uint32_t index, struct error *err) {
    struct probe_library *library = &self->libraries[index];
    struct error ignored; /* only the types of `$` names depend on it */
    struct image *program = compile_open_program(log_reader_text(&self->reader, self->reader.header.program), &ignored);
    bool is_open = find_library(self, index, err) && library_open(library, program, err);
    if (program)
        image_close(program);
    if (!is_open)
        return false;
    if (!self->formatter && (!embedded_runtime(&self->runtime, NULL, err) ||
                             !(self->formatter = load_symbol(&self->runtime, "dowse_formatter", err))))
        return false;
    self->formatter->use_symbols(self->reader.symbols);
    if (!(self->loaded[index] = load_symbol(&library->file, "ap_Library", err)))
        return false;
    return self->formatter->adopt(self->loaded[index], library->argc, library->argv) ||
           error_set(err, "%s was built by another version of dowse", library->origin);
}

static void print_real(const void *value, uint32_t size) {
    union {
        float single;
        double twice;
        long double extended;
    } real = {0};
    memcpy(&real, value, MIN(size, sizeof(real)));
    printf("%Lg", size == sizeof(float) ? real.single : size == sizeof(double) ? real.twice : real.extended);
}

static void print_value(uint32_t kind, uint32_t size, const void *value) {
    uint64_t bits = 0;
    unsigned spare = size - 1 < sizeof(bits) ? 64 - 8 * size : 0;
    if (kind == ap_Constant || kind == ap_String) {
        fputs(value, stdout);
        return;
    }
    memcpy(&bits, value, MIN(size, sizeof(bits)));
    if (kind == ap_Signed)
        printf("%" PRId64, (int64_t)(bits << spare) >> spare);
    else if (kind == ap_Unsigned)
        printf("%" PRIu64, bits);
    else if (kind == ap_Pointer)
        printf("0x%" PRIx64, bits);
    else if (kind == ap_Character)
        putchar((int)bits);
    else if (kind == ap_Real)
        print_real(value, size);
    else
        for (uint32_t i = 0; i < size; i++)
            printf("%02x", ((const uint8_t *)value)[i]);
}

/* NULL unless the library's own site has a routine, and the shape that the log gives. */
static void (*routine_of(const struct formatting *self, const struct catalogue_entry *site))(void) {
    const struct ap_Library *library = self->loaded[site->library];
    const struct ap_LogSite *own =
        library && site->index < library->logs_end - library->logs ? library->logs[site->index] : NULL;
    for (uint32_t i = 0; own && i < site->count; i++)
        if (own->values[i].kind != site->values[i].kind || own->values[i].size != site->values[i].size)
            return NULL;
    return own && own->count == site->count ? own->format : NULL;
}

/* A routine takes a pointer to each value. Under this ABI the caller clears the stack, so spare ones do no harm. */
static void print_entry(const struct formatting *self, const struct log_entry *entry) {
    const struct catalogue_entry *site = entry->site;
    const void *const *v = entry->values;
    void (*routine)(const void *, ...) = (void (*)(const void *, ...))routine_of(self, site);
    if (routine) {
        routine(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10], v[11], v[12], v[13], v[14], v[15]);
        return;
    }
    for (uint32_t i = 0; i < site->count; i++) {
        if (i > 0 && site->values[i].kind != ap_Constant && site->values[i - 1].kind != ap_Constant)
            putchar(' ');
        print_value(site->values[i].kind, site->values[i].size, v[i]);
    }
    putchar('\n');
}

static void print_all(struct formatting *self) {
    for (struct log_entry entry; log_reader_next(&self->reader, &entry) && !ferror(stdout);) {
        if (self->report->shows_time)
            printf("%4" PRIu64 ".%09" PRIu64 " %7u  ", entry.time / SECOND, entry.time % SECOND, entry.tid);
        print_entry(self, &entry);
    }
}

/* What the routines print for one record becomes the text of one event. */
static void add_events(struct formatting *self, struct writer *writer, struct track_writer *track, uint64_t *first,
                       uint64_t *last) {
    struct map threads = {0};
    char *text = NULL;
    size_t size = 0;
    FILE *original = stdout, *capture = open_memstream(&text, &size);
    for (struct log_entry entry; capture && log_reader_next(&self->reader, &entry);) {
        stdout = capture;
        rewind(capture);
        print_entry(self, &entry);
        fflush(capture);
        stdout = original;
        text[size - (size && text[size - 1] == '\n')] = '\0';
        struct map_entry *thread = map_insert(&threads, &entry.tid, sizeof(entry.tid));
        if (!thread->value)
            thread->value = (void *)(uintptr_t)writer_put_thread(
                writer, 0, &(struct recording_thread){self->reader.header.pid, entry.tid, ""});
        *first = *first ?: entry.time;
        *last = MAX(*last, entry.time);
        track_add(track,
                  &(struct event_input){.time = *last,
                                        .thread = (uint32_t)(uintptr_t)thread->value,
                                        .values = &(struct datum){.text = text}},
                  0);
    }
    if (capture)
        fclose(capture);
    free(text);
    map_free(&threads);
}

/* A log does not say when it lost a record, only that a ring loses the earliest and a full log the latest. */
static void note_losses(const struct log_reader *reader, struct writer *writer, uint64_t first, uint64_t last) {
    const struct log_header *header = &reader->header;
    const struct recording_note notes[] = {
        {NOTE_DROP, first, header->overwritten, "The ring overwrote earlier records; -s and -n make it larger.", first},
        {NOTE_DROP, last, header->dropped, "The log was full; make it larger with -s, or a ring of files with -n.", 0},
        {NOTE_DROP, last, header->too_large, "Some records were too large to log.", last},
        {NOTE_FAULT, last, reader->damaged, "Parts of the log are damaged, and were left out.", last},
        {NOTE_FAULT, last, reader->is_cut_short, "The log is cut short, or lacks a file of its ring.", last},
        {NOTE_FAULT, last, reader->lacks_symbols, "The log's symbols are damaged, so some names are missing.", last},
        {NOTE_FAULT, last, reader->lacks_counts, "The log's clock and counts are damaged, so times are rough.", last},
    };
    for (size_t i = 0; i < COUNT_OF(notes); i++)
        if (notes[i].count)
            writer_add_note(writer, &notes[i]);
}

static bool write_recording(struct formatting *self, struct error *err) {
    static const struct track_shape shape = {"log",     TRACK_LOG, {{"text", COLUMN_STRING}}, 1, 1, NO_COLUMN,
                                             NO_COLUMN, NO_COLUMN};
    const struct log_header *header = &self->reader.header;
    struct recording_run run = {
        .wall_time = header->wall_time, .host = "", .directory = "", .under = "", .has_no_stacks = true};
    struct writer *writer = writer_open(&(struct writer_request){self->report->recording, false, 0, &run}, err);
    if (!writer)
        return false;
    uint32_t instrument = writer_add_instrument(
        writer, &(struct recording_instrument){"c-probes", "Probes in C", "Custom", "What the probes logged.", "",
                                               header->catalogue_count});
    uint64_t first = 0, last = 0;
    add_events(self, writer, writer_add_track(writer, instrument, &shape), &first, &last);
    note_losses(&self->reader, writer, first, last);
    writer_finish(writer, last + 1);
    bool ok = writer_is_sound(writer, err);
    writer_close(writer);
    return ok;
}

static void report_losses(const struct log_reader *reader, const struct notices *notices) {
    if (reader->header.dropped)
        notice(notices,
               "%" PRIu64
               " records were dropped once the log was full; make it larger with -s, or a ring of files with -n",
               reader->header.dropped);
    if (reader->header.overwritten)
        notice(notices, "the ring overwrote %" PRIu64 " earlier records; -s and -n make it larger",
               reader->header.overwritten);
    if (reader->header.too_large)
        notice(notices, "%" PRIu64 " records were too large to log", reader->header.too_large);
    if (reader->is_cut_short)
        notice(notices, "the log is cut short, or a file of its ring is missing or from another run");
    if (reader->damaged)
        notice(notices, "%" PRIu64 " parts of the log are damaged, and the records that are not whole were left out",
               reader->damaged);
    if (reader->lacks_symbols)
        notice(notices, "the log's symbols are damaged or cut off, so some names are missing");
    if (reader->lacks_counts)
        notice(notices, "the log's clock and counts are damaged, so times are rough and drops unknown");
}

bool cprobe_report(const struct cprobe_report *report, struct error *err) {
    struct formatting self = {.report = report};
    bool ok = log_reader_open(&self.reader, report->path, err);
    for (uint32_t i = 0; ok && i < self.reader.header.library_count; i++)
        ok = report->is_raw || !needs_library(&self.reader, i) || load_library(&self, i, err);
    if (ok && self.formatter)
        self.formatter->begin();
    if (ok && report->recording)
        ok = write_recording(&self, err);
    else if (ok)
        print_all(&self);
    if (ok && self.formatter)
        self.formatter->end();
    ok = ok && (fflush(stdout) == 0 || errno == EPIPE || error_from_errno(err, errno, "cannot write the report"));
    if (ok)
        report_losses(&self.reader, report->notices);
    for (size_t i = 0; i < LIBRARY_LIMIT; i++)
        memory_file_close(&self.libraries[i].file);
    memory_file_close(&self.runtime);
    log_reader_close(&self.reader);
    return ok;
}
