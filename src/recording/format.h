/* recording/format.h: the layout of a recording, which docs/recording-format.md describes. */
#pragma once

#include "base/memory.h"

#include <lzma.h>

#define FORMAT_MAGIC "\211DOWSE\r\n"

enum {
    FORMAT_VERSION = 1,
    CHUNK_SIZE_LIMIT = 256 << 20, /* stored or unpacked */
    BLOCK_EVENTS = 8192,          /* at most */
    BLOCK_BUCKETS = 32,           /* at most, for each thread of a block's summary */
};

/* No time in a file is later, so that sums of a few cannot overflow. */
#define TIME_LIMIT (UINT64_C(1) << 60)

/* For a recording that began at `origin`. */
static inline uint64_t file_time(uint64_t time, uint64_t origin) {
    return MIN(MAX(time, origin) - origin, TIME_LIMIT / 2);
}

struct file_header {
    char magic[8];
    uint32_t version, reserved;
};

enum chunk_kind { CHUNK_CATALOG = 1, CHUNK_EVENTS, CHUNK_INDEX, CHUNK_END };

struct __attribute__((packed)) chunk_header {
    uint32_t kind, size;
    uint32_t unpacked_size; /* of a catalog */
    uint64_t checksum;      /* of what follows the header */
    uint32_t own_checksum;
};

static inline uint64_t chunk_checksum(const void *bytes, size_t size) {
    return lzma_crc64(bytes, size, 0);
}

static inline uint32_t chunk_header_checksum(const struct chunk_header *header) {
    return lzma_crc32((const uint8_t *)header, offsetof(struct chunk_header, own_checksum), 0);
}

enum entry_kind {
    ENTRY_RUN = 1,
    ENTRY_INSTRUMENT,
    ENTRY_TRACK,
    ENTRY_THREAD,
    ENTRY_MODULE,
    ENTRY_FRAME,
    ENTRY_STACK,
    ENTRY_NAME,
    ENTRY_PATH,
    ENTRY_NOTE,
    ENTRY_AGGREGATION,
    ENTRY_ATTACHMENT,
    ENTRY_BLOCK,
    ENTRY_ENDINGS,
    ENTRY_COUNTS,
    ENTRY_CLOCK,
    ENTRY_UPDATES,
    ENTRY_KINDS
};

/* The fields of an event. Its columns follow. */
enum field { FIELD_TIME, FIELD_DURATION, FIELD_THREAD, FIELD_PATH, FIELD_STACK, FIELD_STATE, FIELD_COLUMNS };

/* What a summary says of one thread in one stretch of time. */
struct block_bucket {
    uint64_t count, busy;
    int64_t weight, least, greatest;
    int64_t released; /* the weight of the allocations that were freed in it */
};
