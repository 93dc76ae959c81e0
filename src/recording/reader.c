/* Finds a recording's catalogs: by its index if it has one, else by walking from chunk to chunk. */
#include "recording/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_SIZE = sizeof(struct chunk_header), END_SIZE = HEADER_SIZE + sizeof(uint64_t) };

bool reader_fail_damaged(const struct recording *recording, uint64_t offset, const char *what, struct error *err) {
    error_set(err, "%s is damaged: %s at byte %" PRIu64, recording->path, what, offset);
    return error_remedy(err, "copy it again, or read what comes before the damage: head -c %" PRIu64 " FILE > PART",
                        offset);
}

static bool read_at(const struct recording *recording, uint64_t offset, void *bytes, size_t size, struct error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(recording->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return reader_fail_damaged(recording, offset, "it ends within a chunk", err);
        if (got < 0 && errno != EINTR)
            return error_from_errno(err, errno, "cannot read %s", recording->path);
        done += (size_t)MAX(got, 0);
    }
    return true;
}

static bool header_is_sound(const struct chunk_header *header) {
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    if (header->own_checksum != chunk_header_checksum(header))
        return false;
#endif
    return header->kind != 0 && header->size <= CHUNK_SIZE_LIMIT && header->unpacked_size <= CHUNK_SIZE_LIMIT;
}

static bool read_body(struct recording *recording, uint64_t offset, const struct chunk_header *header,
                      struct error *err) {
    text_truncate(&recording->chunk, 0);
    if (!read_at(recording, offset + HEADER_SIZE, text_extend(&recording->chunk, header->size), header->size, err))
        return false;
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    if (chunk_checksum(recording->chunk.bytes, header->size) != header->checksum)
        return reader_fail_damaged(recording, offset, "a checksum does not match", err);
#endif
    return true;
}

static bool read_header(struct recording *recording, uint64_t offset, uint64_t file_size, enum chunk_kind kind,
                        struct chunk_header *header, struct error *err) {
    if (offset > file_size || file_size - offset < HEADER_SIZE)
        return reader_fail_damaged(recording, file_size, "a chunk is missing", err);
    if (!read_at(recording, offset, header, HEADER_SIZE, err))
        return false;
    if (header_is_sound(header) && (!kind || header->kind == kind) && header->size <= file_size - offset - HEADER_SIZE)
        return true;
    return reader_fail_damaged(recording, offset, "a chunk's header is wrong", err);
}

bool reader_load_chunk(struct recording *recording, uint64_t offset, enum chunk_kind kind, struct error *err) {
    struct chunk_header header = {0};
    return read_header(recording, offset, recording->contents.size, kind, &header, err) &&
           read_body(recording, offset, &header, err);
}

static bool read_catalog(struct recording *recording, uint64_t offset, const struct chunk_header *header,
                         struct error *err) {
    if (!read_body(recording, offset, header, err))
        return false;
    struct wire packed = wire_of(recording->chunk.bytes, recording->chunk.length);
    text_truncate(&recording->catalog, 0);
    char *entries = text_extend(&recording->catalog, header->unpacked_size);
    return (plane_unpack(&recording->codec, &packed, entries, header->unpacked_size) &&
            catalog_read(recording, wire_of(entries, header->unpacked_size))) ||
           reader_fail_damaged(recording, offset, "a catalog makes no sense", err);
}

/* A machine that crashes may leave the end of a file unwritten. */
static bool is_blank_from(struct recording *recording, uint64_t offset, uint64_t file_size) {
    static const char zeroes[4096];
    char bytes[sizeof(zeroes)];
    struct error ignored;
    for (size_t size; (size = MIN(sizeof(bytes), file_size - offset)) > 0; offset += size)
        if (!read_at(recording, offset, bytes, size, &ignored) || memcmp(bytes, zeroes, size) != 0)
            return false;
    return true;
}

static bool walk_chunks(struct recording *recording, uint64_t file_size, struct error *err) {
    struct recording_contents *contents = &recording->contents;
    while (!contents->is_complete && file_size >= contents->size + HEADER_SIZE) {
        uint64_t offset = contents->size;
        struct chunk_header header;
        if (!read_at(recording, offset, &header, HEADER_SIZE, err))
            return false;
        if (!header_is_sound(&header))
            return is_blank_from(recording, offset + HEADER_SIZE - 1, file_size) ||
                   reader_fail_damaged(recording, offset, "a chunk's header is wrong", err);
        uint64_t end = offset + HEADER_SIZE + header.size;
        if (end > file_size)
            return true;
        if (header.kind == CHUNK_CATALOG && !read_body(recording, offset, &header, err))
            return is_blank_from(recording, end - 1, file_size);
        if (header.kind == CHUNK_CATALOG && !read_catalog(recording, offset, &header, err))
            return false;
        contents->size = end;
        contents->is_complete = header.kind == CHUNK_END;
    }
    return true;
}

/* Leaves the list empty if the file has no sound index. */
static void read_index(struct recording *recording, uint64_t file_size, address_vector *offsets) {
    struct chunk_header header = {0};
    struct error ignored;
    uint64_t offset = file_size - END_SIZE;
    if (!read_header(recording, offset, file_size, CHUNK_END, &header, &ignored) || header.size != sizeof(offset) ||
        !read_body(recording, offset, &header, &ignored))
        return;
    memcpy(&offset, recording->chunk.bytes, sizeof(offset));
    if (!read_header(recording, offset, file_size, CHUNK_INDEX, &header, &ignored) ||
        !read_body(recording, offset, &header, &ignored))
        return;
    struct wire index = wire_of(recording->chunk.bytes, recording->chunk.length);
    for (uint64_t previous = 0; wire_left(&index); previous = offset) {
        offset = wire_get(&index);
        VECTOR_PUSH(offsets, offset);
        if (offset <= previous) {
            offsets->count = 0;
            return;
        }
    }
}

static bool read_chunks(struct recording *recording, uint64_t file_size, struct error *err) {
    address_vector offsets = {0};
    read_index(recording, file_size, &offsets);
    bool is_read = offsets.count > 0 || walk_chunks(recording, file_size, err);
    for (size_t i = 0; is_read && i < offsets.count; i++) {
        struct chunk_header header = {0};
        is_read = read_header(recording, offsets.items[i], file_size, CHUNK_CATALOG, &header, err) &&
                  read_catalog(recording, offsets.items[i], &header, err);
        recording->contents.size = file_size;
        recording->contents.is_complete = true;
    }
    VECTOR_FREE(&offsets);
    catalog_settle(recording);
    return is_read;
}

static bool measure_file(const struct recording *recording, uint64_t *size, struct error *err) {
    struct stat status;
    if (fstat(recording->descriptor, &status) != 0)
        return error_from_errno(err, errno, "cannot read %s", recording->path);
    *size = (uint64_t)status.st_size;
    return S_ISREG(status.st_mode) || error_set(err, "%s is not a recording: it is not a file", recording->path);
}

static bool read_file_header(struct recording *recording, uint64_t file_size, struct error *err) {
    struct file_header header = {0};
    if (file_size >= sizeof(header) && !read_at(recording, 0, &header, sizeof(header), err))
        return false;
    if (memcmp(header.magic, FORMAT_MAGIC, sizeof(header.magic)) != 0 || header.version == 0) {
        error_set(err, "%s is not a recording%s", recording->path, file_size ? "" : ": it is empty");
        return error_remedy(err, "'dowse record -o FILE' makes one");
    }
    if (header.version > FORMAT_VERSION) {
        error_set(err, "%s has format version %" PRIu32 ", and this dowse reads up to version %d", recording->path,
                  header.version, FORMAT_VERSION);
        return error_remedy(err, "open it with a newer dowse");
    }
    recording->contents.version = header.version;
    recording->contents.size = sizeof(header);
    return true;
}

struct recording *recording_open(const char *path, struct error *err) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (descriptor < 0) {
        error_from_errno(err, errno, "cannot open %s", path);
        return NULL;
    }
    struct recording *recording = memory_alloc(1, sizeof(*recording));
    recording->descriptor = descriptor;
    recording->path = memory_strdup(path);
    catalog_start(recording);
    uint64_t size = 0;
    if (measure_file(recording, &size, err) && read_file_header(recording, size, err) &&
        read_chunks(recording, size, err))
        return recording;
    recording_close(recording);
    return NULL;
}

bool recording_refresh(struct recording *recording, struct error *err) {
    uint64_t size = 0;
    bool is_read = measure_file(recording, &size, err) && walk_chunks(recording, size, err);
    catalog_settle(recording);
    return is_read;
}

bool recording_verify(struct recording *recording, struct error *err) {
    uint64_t size = recording->contents.size;
    struct chunk_header header = {0};
    for (uint64_t offset = sizeof(struct file_header); offset < size; offset += HEADER_SIZE + header.size) {
        if (!read_header(recording, offset, size, 0, &header, err))
            return false;
        if (!read_body(recording, offset, &header, err))
            return !recording->contents.is_complete &&
                   is_blank_from(recording, offset + HEADER_SIZE + header.size - 1, size);
    }
    return true;
}

void recording_close(struct recording *recording) {
    if (!recording)
        return;
    close(recording->descriptor);
    catalog_free(recording);
    field_codec_close(&recording->codec);
    text_free(&recording->chunk);
    text_free(&recording->catalog);
    arena_free(&recording->arena);
    free(recording->path);
    free(recording);
}

const struct recording_contents *recording_contents(const struct recording *recording) {
    return &recording->contents;
}

const struct text *recording_attachment(const struct recording *recording, const char *name) {
    VECTOR_EACH (attachment, &recording->contents.attachments)
        if (string_equals(attachment->name, name))
            return &attachment->bytes;
    return NULL;
}
