#include "cprobe/log_reader.h"

#include "cprobe/cprobe.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool cprobe_is_log(const char *path) {
    char magic[sizeof(LOG_MAGIC)] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool is_log = pread(file, magic, sizeof(magic) - 1, 0) > 0 && strcmp(magic, LOG_MAGIC) == 0;
    close(file);
    return is_log;
}

static bool map_file(struct log_reader *reader, const char *path, struct error *err) {
    struct stat facts;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    void *bytes = file < 0 || fstat(file, &facts) != 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_SHARED, file, 0);
    bool ok = bytes != MAP_FAILED || error_from_errno(err, errno, "cannot read %s", path);
    if (file >= 0)
        close(file);
    if (bytes != MAP_FAILED)
        VECTOR_PUSH_IN(&reader->arena, &reader->files, {bytes, (size_t)facts.st_size});
    return ok && (reader->files.items[reader->files.count - 1].size >= LOG_HEADER_SIZE ||
                  error_set(err, "%s is cut short", path));
}

static bool symbols_are_sound(const struct symbol_table *table, uint64_t size) {
    if (size < sizeof(*table) || ((const char *)table)[size - 1] ||
        (table->module_room && table->module_room < table->module_count) ||
        table_head_size(table) + table->symbol_count * sizeof(struct table_symbol) > size)
        return false;
    uint64_t end = 0;
    for (uint64_t id = 1; id <= table->module_count; id++) {
        const struct table_module *module = table_module(table, (ap_ModuleIdT)id);
        if (module->name >= size || module->function_count > module->symbol_count || module->first_symbol < end)
            return false;
        end = (uint64_t)module->first_symbol + module->symbol_count;
        if (end > table->symbol_count)
            return false;
        for (uint32_t i = 0; i < module->symbol_count; i++)
            if (table_symbol(table, id << 32 | i)->name >= size || table_symbol(table, id << 32 | i)->file >= size)
                return false;
    }
    return true;
}

static bool read_names(struct log_reader *reader, uint64_t at) {
    const struct log_header *header = &reader->header;
    const struct log_mapping *file = &reader->files.items[0];
    uint64_t text_at = at + header->catalogue_count * sizeof(struct catalogue_entry);
    if (header->library_count > LIBRARY_LIMIT || header->file_count > LOG_FILE_LIMIT || header->chunk_size % 64 ||
        !header->chunk_size || header->text_size % 8 || at > file->size ||
        text_at + header->text_size + header->symbols_size > file->size)
        return false;
    reader->catalogue = (const struct catalogue_entry *)(file->bytes + at);
    reader->text = arena_strndup(&reader->arena, file->bytes + text_at, header->text_size);
    /* A copy, since the table of a log that is being written may grow. */
    reader->symbols = arena_copy(&reader->arena, file->bytes + text_at + header->text_size, header->symbols_size);
    for (uint32_t i = 0; i < header->catalogue_count; i++)
        if (reader->catalogue[i].count > ap_LogValueLimit || reader->catalogue[i].library >= header->library_count)
            return false;
    return symbols_are_sound(reader->symbols, header->symbols_size);
}

const char *log_reader_text(const struct log_reader *reader, uint32_t offset) {
    return reader->text + MIN(offset, reader->header.text_size);
}

static int compare_cursors(const void *a, const void *b) {
    const struct log_cursor *first = a, *second = b;
    return compare_u64(first->time, second->time) ?: compare_u64(first->sequence, second->sequence);
}

/* In the log's own unit. */
static uint64_t time_of(const struct log_header *header, const char *record) {
    uint64_t time = ((const struct log_record *)record)->time;
    if (!(time & LOG_IN_NANOSECONDS))
        return time;
    uint64_t elapsed = MAX(time - LOG_IN_NANOSECONDS, header->first.nanoseconds) - header->first.nanoseconds;
    if (header->last.nanoseconds <= header->first.nanoseconds)
        return header->first.time + elapsed;
    return header->first.time + (uint64_t)((unsigned __int128)elapsed * (header->last.time - header->first.time) /
                                           (header->last.nanoseconds - header->first.nanoseconds));
}

static bool add_chunks(struct log_reader *reader, const char *path, uint64_t end, struct error *err) {
    const struct log_mapping *file = &reader->files.items[reader->files.count - 1];
    if (file->size < end || ((const struct log_header *)file->bytes)->wall_time != reader->header.wall_time)
        return error_set(err, "%s is cut short, or is from another run", path);
    for (uint64_t at = LOG_HEADER_SIZE; at < end; at += reader->header.chunk_size) {
        const struct log_chunk *chunk = (const struct log_chunk *)(file->bytes + at);
        uint32_t used = __atomic_load_n(&chunk->used, __ATOMIC_ACQUIRE);
        if (used > reader->header.chunk_size - sizeof(*chunk))
            reader->damaged++;
        else if (used >= sizeof(struct log_record))
            VECTOR_PUSH_IN(&reader->arena, &reader->heap,
                           {time_of(&reader->header, chunk->records), chunk->sequence, chunk->records,
                            chunk->records + used, chunk->tid});
    }
    return true;
}

bool log_reader_open(struct log_reader *reader, const char *path, struct error *err) {
    if (!map_file(reader, path, err))
        return false;
    const struct log_header *header = memcpy(&reader->header, reader->files.items[0].bytes, sizeof(*header));
    uint64_t end = LOG_HEADER_SIZE + (uint64_t)header->chunks_in_file * header->chunk_size;
    if (memcmp(header->magic, LOG_MAGIC, sizeof(header->magic)) != 0)
        return error_set(err, "%s is not a log of probes in C", path);
    if (header->version < OLDEST_LOG_VERSION || header->version > LOG_VERSION)
        return error_set(err, "%s was written by another version of dowse", path);
    if (header->file_index) {
        error_set(err, "%s is a later file of a ring", path);
        return error_remedy(err, "name the first, which has no number; all of them are then read");
    }
    if (!read_names(reader, end))
        return error_set(err, "%s is damaged or cut short", path);
    bool ok = add_chunks(reader, path, end, err);
    for (uint32_t i = 1; ok && i < header->file_count; i++) {
        const char *next = arena_printf(&reader->arena, "%s.%u", path, i);
        ok = map_file(reader, next, err) && add_chunks(reader, next, end, err);
    }
    VECTOR_SORT(&reader->heap, compare_cursors);
    return ok;
}

/* Returns the record's size, or 0 if it is damaged. */
static size_t decode(const struct log_reader *reader, const struct log_cursor *cursor, struct log_entry *entry) {
    struct log_record record = *(const struct log_record *)cursor->at;
    if (record.site >= reader->header.catalogue_count || record.size < sizeof(record) || record.size % 8 ||
        record.size > (size_t)(cursor->end - cursor->at))
        return 0;
    entry->site = &reader->catalogue[record.site];
    const char *at = cursor->at + sizeof(record), *end = cursor->at + record.size;
    for (uint32_t i = 0; i < entry->site->count; i++) {
        uint32_t kind = entry->site->values[i].kind;
        size_t size = kind == ap_String ? strnlen(at, (size_t)(end - at)) + 1 : entry->site->values[i].size;
        if (align_up(size, 8) > (size_t)(end - at))
            return 0;
        entry->values[i] = kind == ap_Constant ? log_reader_text(reader, entry->site->values[i].constant) : at;
        at += align_up(size, 8);
    }
    return record.size;
}

static void sift_down(struct log_reader *reader) {
    struct log_cursor *heap = reader->heap.items;
    for (size_t at = 0, child; (child = 2 * at + 1) < reader->heap.count; at = child) {
        child += child + 1 < reader->heap.count && compare_cursors(&heap[child + 1], &heap[child]) < 0;
        if (compare_cursors(&heap[at], &heap[child]) <= 0)
            break;
        struct log_cursor moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

static uint64_t nanoseconds_of(const struct log_header *header, uint64_t time) {
    uint64_t elapsed = time > header->first.time ? time - header->first.time : 0;
    if (header->last.time <= header->first.time)
        return elapsed;
    return (uint64_t)((unsigned __int128)elapsed * (header->last.nanoseconds - header->first.nanoseconds) /
                      (header->last.time - header->first.time));
}

bool log_reader_next(struct log_reader *reader, struct log_entry *entry) {
    for (size_t size = 0; !size;) {
        if (reader->heap.count == 0)
            return false;
        struct log_cursor *first = &reader->heap.items[0];
        *entry = (struct log_entry){.time = nanoseconds_of(&reader->header, first->time), .tid = first->tid};
        size = decode(reader, first, entry);
        reader->damaged += !size;
        first->at += size;
        if (size && (size_t)(first->end - first->at) >= sizeof(struct log_record))
            first->time = time_of(&reader->header, first->at);
        else
            *first = reader->heap.items[--reader->heap.count];
        sift_down(reader);
    }
    return true;
}

void log_reader_close(struct log_reader *reader) {
    VECTOR_EACH (file, &reader->files)
        munmap((void *)file->bytes, file->size);
    arena_free(&reader->arena);
}
