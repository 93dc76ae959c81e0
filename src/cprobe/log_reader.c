#include "cprobe/log_reader.h"

#include "base/text.h"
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
    struct stat facts = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = (file >= 0 && fstat(file, &facts) == 0) || error_from_errno(err, errno, "cannot read %s", path);
    ok = ok && (facts.st_size >= LOG_HEADER_SIZE || error_set(err, "%s is cut short", path));
    void *bytes = ok ? mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_SHARED, file, 0) : NULL;
    ok = ok && (bytes != MAP_FAILED || error_from_errno(err, errno, "cannot read %s", path));
    if (file >= 0)
        close(file);
    if (ok)
        VECTOR_PUSH_IN(&reader->arena, &reader->files, {bytes, (size_t)facts.st_size});
    return ok;
}

static bool symbols_are_sound(const struct symbol_table *table, uint64_t size) {
    if (size < sizeof(*table) || ((const char *)table)[size - 1] || table->module_room < table->module_count ||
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

static bool has_checksums(const struct log_reader *reader) {
    return reader->header.version != UNCHECKED_LOG_VERSION;
}

static uint64_t body_size(const struct log_header *header) {
    return LOG_HEADER_SIZE + (uint64_t)header->chunks_in_file * header->chunk_size;
}

/* Returns the bytes of the part at `*at`, and moves past it; NULL if it is damaged. In a log without checksums,
 * `part->size` must say how long it is. */
static const char *read_part(const struct log_reader *reader, uint64_t *at, struct log_part *part) {
    const struct log_mapping *file = &reader->files.items[0];
    uint64_t start = *at + (has_checksums(reader) ? sizeof(*part) : 0);
    if (start > file->size)
        return NULL;
    memcpy(part, file->bytes + *at, start - *at);
    *at = start + (has_checksums(reader) ? align_up(part->size, sizeof(uint64_t)) : part->size);
    if (*at > file->size || (has_checksums(reader) && part->checksum != log_part_checksum(part, file->bytes + start)))
        return NULL;
    return file->bytes + start;
}

static bool read_catalogue(struct log_reader *reader, uint64_t *at) {
    const struct log_header *header = &reader->header;
    uint64_t size = header->catalogue_count * sizeof(struct catalogue_entry);
    struct log_part catalogue = {.size = (uint32_t)size}, text = {.size = header->text_size};
    reader->catalogue = (const struct catalogue_entry *)read_part(reader, at, &catalogue);
    const char *bytes = read_part(reader, at, &text);
    if (!reader->catalogue || !bytes || catalogue.size != size || text.size != header->text_size)
        return false;
    reader->text = arena_strndup(&reader->arena, bytes, text.size);
    for (uint32_t i = 0; i < header->catalogue_count; i++)
        if (reader->catalogue[i].count > ap_LogValueLimit || reader->catalogue[i].library >= header->library_count)
            return false;
    return true;
}

/* Takes as much of the table as is whole. */
static void read_symbols(struct log_reader *reader, uint64_t at) {
    static const struct symbol_table none;
    struct text table = {0};
    struct log_part part = {.size = reader->header.symbols_size};
    const char *bytes = read_part(reader, &at, &part);
    at = reader->header.body_at + body_size(&reader->header);
    while (bytes && part.offset <= table.length) {
        size_t end = (size_t)part.offset + part.size;
        text_extend(&table, MAX(end, table.length) - table.length);
        memcpy(table.bytes + part.offset, bytes, part.size);
        bytes = has_checksums(reader) ? read_part(reader, &at, &part) : NULL;
    }
    bool is_sound = symbols_are_sound((const struct symbol_table *)table.bytes, table.length);
    reader->symbols = is_sound ? arena_copy(&reader->arena, table.bytes, table.length) : &none;
    reader->lacks_symbols = !is_sound || reader->symbols->size < reader->header.symbols_size;
    text_free(&table);
}

/* What changed during the run is in the header of the body. */
static void read_counts(struct log_reader *reader) {
    const struct log_mapping *file = &reader->files.items[0];
    struct log_header *header = &reader->header, latest = {0};
    if (header->body_at + sizeof(latest) <= file->size)
        memcpy(&latest, file->bytes + header->body_at, sizeof(latest));
    reader->lacks_counts =
        latest.wall_time != header->wall_time || (latest.checksum && latest.checksum != log_header_checksum(&latest));
    if (reader->lacks_counts)
        return;
    header->symbols_size = latest.symbols_size;
    header->last = latest.last;
    header->dropped = latest.dropped;
    header->too_large = latest.too_large;
    header->overwritten = latest.overwritten;
    header->chunks_in_use = latest.chunks_in_use;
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

/* Returns the size of the cursor's record, or 0 if it is damaged. */
static size_t decode(const struct log_reader *reader, const struct log_cursor *cursor, struct log_entry *entry) {
    struct log_record record = *(const struct log_record *)cursor->at;
    size_t record_size = has_checksums(reader) ? record.size : record.checksum;
    if (record.site >= reader->header.catalogue_count || record_size < sizeof(record) || record_size % 8 ||
        record_size > (size_t)(cursor->end - cursor->at))
        return 0;
    entry->site = &reader->catalogue[record.site];
    const char *at = cursor->at + sizeof(record), *end = cursor->at + record_size;
    for (uint32_t i = 0; i < entry->site->count; i++) {
        uint32_t kind = entry->site->values[i].kind;
        size_t size = kind == ap_String ? strnlen(at, (size_t)(end - at)) + 1 : entry->site->values[i].size;
        if (align_up(size, 8) > (size_t)(end - at))
            return 0;
        entry->values[i] = kind == ap_Constant ? log_reader_text(reader, entry->site->values[i].constant) : at;
        at += align_up(size, 8);
    }
    return record_size;
}

static bool is_whole(const struct log_reader *reader, const struct log_cursor *cursor) {
    const struct log_record *record = (const struct log_record *)cursor->at;
    struct log_entry entry;
    size_t size = decode(reader, cursor, &entry);
    if (!size || !has_checksums(reader))
        return size;
    uint64_t seed = log_record_seed(cursor->sequence, cursor->tid, record->site);
    return record->checksum == log_record_checksum(log_sum(seed, record + 1, cursor->at + size), record->time);
}

/* Moves on to the next record that is whole, if there is one. Only a checksum can find it beyond a damaged one. */
static bool settle(struct log_reader *reader, struct log_cursor *cursor) {
    for (; (size_t)(cursor->end - cursor->at) >= sizeof(struct log_record); cursor->at += sizeof(uint64_t)) {
        if (is_whole(reader, cursor)) {
            cursor->time = time_of(&reader->header, cursor->at);
            cursor->records_left--;
            return true;
        }
        if (!has_checksums(reader))
            break;
    }
    reader->damaged += has_checksums(reader) ? cursor->records_left != 0 : cursor->at != cursor->end;
    return false;
}

static void add_chunks(struct log_reader *reader, uint64_t body_at) {
    const struct log_mapping *file = &reader->files.items[reader->files.count - 1];
    uint64_t end = body_at + body_size(&reader->header), step = reader->header.chunk_size;
    reader->is_cut_short |= file->size < end;
    end = MIN(end, file->size);
    for (uint64_t at = body_at + LOG_HEADER_SIZE; at + sizeof(struct log_chunk) <= end; at += step) {
        const struct log_chunk *chunk = (const struct log_chunk *)(file->bytes + at);
        union log_fill fill = {.word = __atomic_load_n(&chunk->fill.word, __ATOMIC_ACQUIRE)};
        const char *last = chunk->records + MIN(fill.used, MIN(step, end - at) - sizeof(*chunk));
        struct log_cursor cursor = {0, chunk->sequence, chunk->records, last, chunk->tid, fill.record_count};
        reader->chunks_found += chunk->tid != 0;
        if (settle(reader, &cursor))
            VECTOR_PUSH_IN(&reader->arena, &reader->heap, cursor);
    }
}

static void add_later_file(struct log_reader *reader, const char *path) {
    struct error ignored;
    if (map_file(reader, path, &ignored) &&
        ((const struct log_header *)reader->files.items[reader->files.count - 1].bytes)->wall_time ==
            reader->header.wall_time)
        add_chunks(reader, 0);
    else
        reader->is_cut_short = true;
}

static bool header_is_sound(const struct log_header *header) {
    bool is_checked = header->version == UNCHECKED_LOG_VERSION ? !header->checksum && !header->body_at
                                                               : header->checksum == log_header_checksum(header);
    return is_checked && header->library_count <= LIBRARY_LIMIT && header->file_count <= LOG_FILE_LIMIT &&
           header->chunk_size && header->chunk_size % 64 == 0 && header->chunk_size <= INT32_MAX &&
           header->body_at % LOG_HEADER_SIZE == 0 && header->body_at <= UINT32_MAX;
}

bool log_reader_open(struct log_reader *reader, const char *path, struct error *err) {
    if (!map_file(reader, path, err))
        return false;
    const struct log_header *header = memcpy(&reader->header, reader->files.items[0].bytes, sizeof(*header));
    if (memcmp(header->magic, LOG_MAGIC, sizeof(header->magic)) != 0)
        return error_set(err, "%s is not a log of probes in C", path);
    if (header->version != LOG_VERSION && header->version != UNCHECKED_LOG_VERSION)
        return error_set(err, "%s was written by another version of dowse", path);
    if (header->file_index) {
        error_set(err, "%s is a later file of a ring", path);
        return error_remedy(err, "name the first, which has no number; all of them are then read");
    }
    uint64_t at = has_checksums(reader) ? LOG_HEADER_SIZE : body_size(header);
    if (!header_is_sound(header) || !read_catalogue(reader, &at))
        return error_set(err, "%s is damaged or cut short where it describes its records", path);
    if (has_checksums(reader))
        read_counts(reader);
    read_symbols(reader, at);
    add_chunks(reader, header->body_at);
    for (uint32_t i = 1; i < header->file_count; i++)
        add_later_file(reader, arena_printf(&reader->arena, "%s.%u", path, i));
    reader->damaged += header->chunks_in_use - MIN(header->chunks_in_use, reader->chunks_found);
    VECTOR_SORT(&reader->heap, compare_cursors);
    return true;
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
        if (!size || !settle(reader, first))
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
