/* The file: its chunks, its index and the ring. A catalog is written after all the chunks that it speaks of. */
#include "recording/writer_private.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CATALOG_SIZE = 1 << 20,
    EVENTS_PER_CATALOG = 1 << 20, /* bytes: the most that a cut can leave undescribed */
    RING_BYTES_PER_EVENT = 128,   /* so that a ring holds many blocks */
    SMALLEST_BLOCK = 64,
    FILE_MODE = 0600, /* it holds whatever the program handled */
};

static bool fail_existing(const char *path, struct error *err) {
    error_set(err, "%s exists already", path);
    return error_remedy(err, "name another file with -o, or add --force to replace this one");
}

/* A device or a pipe is written to as it is. */
static bool is_special(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

bool writer_check_path(const char *path, bool overwrites, struct error *err) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return error_from_errno(err, EISDIR, "cannot record to %s", path);
    bool is_stream = stat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode));
    return overwrites || is_stream || lstat(path, &status) != 0 || fail_existing(path, err);
}

static void put_bytes(struct writer *writer, const void *bytes, size_t size) {
    if (writer->has_failed)
        return;
    writer->has_failed = !file_write_all(writer->descriptor, bytes, size, &writer->failure);
    writer->size += size;
    if (writer->has_failed) {
        error_from_errno(&writer->failure, writer->failure.cause, "cannot write to %s", writer->path);
        error_remedy(&writer->failure, "what was written so far can be read; --ring SIZE bounds a recording's size");
    }
}

/* Empties `writer->chunk`, but for room for a header. */
static struct text *begin_chunk(struct writer *writer) {
    text_truncate(&writer->chunk, 0);
    text_extend(&writer->chunk, sizeof(struct chunk_header));
    return &writer->chunk;
}

/* Returns its offset. */
static uint64_t end_chunk(struct writer *writer, enum chunk_kind kind, size_t unpacked_size) {
    uint64_t offset = writer->size;
    struct text *chunk = &writer->chunk;
    struct chunk_header header = {kind, (uint32_t)(chunk->length - sizeof(header)), (uint32_t)unpacked_size, 0, 0};
    header.checksum = chunk_checksum(chunk->bytes + sizeof(header), header.size);
    header.own_checksum = chunk_header_checksum(&header);
    memcpy(chunk->bytes, &header, sizeof(header));
    put_bytes(writer, chunk->bytes, chunk->length);
    return offset;
}

static void write_catalog(struct writer *writer) {
    if (writer->catalog.length == 0)
        return;
    plane_pack(&writer->codec, begin_chunk(writer), writer->catalog.bytes, writer->catalog.length);
    VECTOR_PUSH(&writer->catalog_offsets, end_chunk(writer, CHUNK_CATALOG, writer->catalog.length));
    text_truncate(&writer->catalog, 0);
    writer->catalog_written_at = writer->size;
}

struct text *writer_begin_entry(struct writer *writer) {
    text_truncate(&writer->entry, 0);
    return &writer->entry;
}

void writer_end_entry(struct writer *writer, enum entry_kind kind) {
    wire_put(&writer->catalog, kind);
    wire_put_bytes(&writer->catalog, writer->entry.bytes, writer->entry.length);
    if (writer->catalog.length >= CATALOG_SIZE || writer->size - writer->catalog_written_at >= EVENTS_PER_CATALOG)
        write_catalog(writer);
}

static void write_events(struct writer *writer, enum entry_kind kind, const struct text *events,
                         const struct text *entry) {
    writer_begin_entry(writer);
    if (kind == ENTRY_BLOCK) {
        text_append(begin_chunk(writer), events->bytes, events->length);
        wire_put(&writer->entry, end_chunk(writer, CHUNK_EVENTS, 0));
    }
    text_append(&writer->entry, entry->bytes, entry->length);
    writer_end_entry(writer, kind);
}

static uint64_t size_in_ring(const struct ring_item *item) {
    return item->events.length + item->entry.length + sizeof(struct chunk_header);
}

static void drop_oldest(struct writer *writer) {
    struct ring_item *item = writer->ring_first;
    writer->ring_first = item->next;
    writer->ring_size -= size_in_ring(item);
    text_free(&item->events);
    text_free(&item->entry);
    free(item);
}

void writer_put_events(struct writer *writer, enum entry_kind kind, const struct text *events,
                       const struct text *entry) {
    if (!writer->ring_limit) {
        write_events(writer, kind, events, entry);
        return;
    }
    struct ring_item *item = memory_alloc(1, sizeof(*item));
    item->kind = kind;
    if (events)
        text_append(&item->events, events->bytes, events->length);
    text_append(&item->entry, entry->bytes, entry->length);
    writer->ring_size += size_in_ring(item);
    while (writer->ring_size > writer->ring_limit && writer->ring_first)
        drop_oldest(writer);
    *(writer->ring_first ? &writer->ring_last->next : &writer->ring_first) = item;
    writer->ring_last = item;
}

static void write_start(struct writer *writer, const struct recording_run *run) {
    struct file_header header = {.version = FORMAT_VERSION};
    memcpy(header.magic, FORMAT_MAGIC, sizeof(header.magic));
    writer->size = writer->catalog_offsets.count = 0;
    put_bytes(writer, &header, sizeof(header));
    writer_put_run(writer, run);
    write_catalog(writer);
}

/* Gives the file its name only once it has a header, so that no moment leaves one that cannot be opened. */
static bool create_whole(struct writer *writer, const struct recording_run *run) {
    char *folder = memory_strdup(writer->path);
    writer->descriptor = open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, FILE_MODE);
    free(folder);
    if (writer->descriptor < 0)
        return false;
    write_start(writer, run);
    char own_path[sizeof("/proc/self/fd/-2147483648")];
    (void)snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", writer->descriptor);
    if (writer->has_failed || linkat(AT_FDCWD, own_path, AT_FDCWD, writer->path, AT_SYMLINK_FOLLOW) == 0)
        return true;
    close(writer->descriptor);
    return false;
}

static bool create(struct writer *writer, const struct writer_request *request, struct error *err) {
    bool is_stream = is_special(writer->path);
    if (request->overwrites && !is_stream)
        unlink(writer->path);
    if (!is_stream && create_whole(writer, request->run))
        return writer_is_sound(writer, err);
    int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | (is_stream ? 0 : O_CREAT | O_EXCL);
    writer->descriptor = open(writer->path, flags, FILE_MODE);
    if (writer->descriptor < 0 && errno == EEXIST && !request->overwrites)
        return fail_existing(writer->path, err);
    if (writer->descriptor < 0)
        return error_from_errno(err, errno, "cannot create %s", writer->path);
    write_start(writer, request->run);
    return writer_is_sound(writer, err);
}

struct writer *writer_open(const struct writer_request *request, struct error *err) {
    if (!writer_check_path(request->path, request->overwrites, err))
        return NULL;
    struct writer *writer = memory_alloc(1, sizeof(*writer));
    writer->path = memory_strdup(request->path);
    writer->ring_limit = request->ring_size;
    writer->block_limit = BLOCK_EVENTS;
    if (request->ring_size)
        writer->block_limit = MAX(SMALLEST_BLOCK, MIN(BLOCK_EVENTS, request->ring_size / RING_BYTES_PER_EVENT));
    VECTOR_PUSH(&writer->pids, 0);
    VECTOR_PUSH(&writer->is_top_path, true);
    if (create(writer, request, err))
        return writer;
    writer_close(writer);
    return NULL;
}

void writer_flush(struct writer *writer, uint64_t now) {
    VECTOR_EACH (each, &writer->tracks) {
        struct track_writer *track = *each;
        track_flush_endings(track);
        track_seal(track);
        if (track->has_new_counts) {
            WIRE_PUT(writer_begin_entry(writer), track->index, track->unmatched, zigzag(track->peak));
            writer_end_entry(writer, ENTRY_COUNTS);
        }
        track->has_new_counts = false;
    }
    wire_put(writer_begin_entry(writer), now);
    writer_end_entry(writer, ENTRY_CLOCK);
    write_catalog(writer);
}

void writer_finish(struct writer *writer, uint64_t now) {
    writer_flush(writer, now);
    for (; writer->ring_first; drop_oldest(writer))
        write_events(writer, writer->ring_first->kind, &writer->ring_first->events, &writer->ring_first->entry);
    write_catalog(writer);
    wire_put_all(begin_chunk(writer), writer->catalog_offsets.items, writer->catalog_offsets.count);
    uint64_t index_offset = end_chunk(writer, CHUNK_INDEX, 0);
    text_append(begin_chunk(writer), &index_offset, sizeof(index_offset));
    end_chunk(writer, CHUNK_END, 0);
}

bool writer_is_sound(const struct writer *writer, struct error *err) {
    if (writer->has_failed)
        *err = writer->failure;
    return !writer->has_failed;
}

uint64_t track_writer_count(const struct track_writer *track) {
    return track->first_serial + track->count;
}

struct writer_totals writer_totals(const struct writer *writer) {
    struct writer_totals totals = {.bytes = writer->size + writer->ring_size};
    VECTOR_EACH (track, &writer->tracks) {
        uint64_t count = track_writer_count(*track);
        totals.events += count;
        totals.assertions += (*track)->shape->kind == TRACK_ASSERTION ? count : 0;
    }
    return totals;
}

void writer_close(struct writer *writer) {
    if (!writer)
        return;
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    while (writer->ring_first)
        drop_oldest(writer);
    VECTOR_EACH (track, &writer->tracks)
        track_writer_close(*track);
    VECTOR_FREE(&writer->tracks);
    VECTOR_FREE(&writer->catalog_offsets);
    VECTOR_FREE(&writer->pids);
    VECTOR_FREE(&writer->has_tail_calls);
    VECTOR_FREE(&writer->is_top_path);
    text_free(&writer->catalog);
    text_free(&writer->entry);
    text_free(&writer->chunk);
    map_free(&writer->frames);
    map_free(&writer->names);
    id_table_free(&writer->stacks);
    id_table_free(&writer->paths);
    field_codec_close(&writer->codec);
    block_summary_close(writer->summary);
    free(writer->path);
    free(writer);
}
