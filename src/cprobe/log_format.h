/* cprobe/log_format.h: the files of a log. Each has a body: a header in a page, then chunks. The first file starts with
 * a copy of that header and the names, so that what is left of a cut one can be read; the symbols of libraries that
 * were loaded later follow its body. Only the header of the first body is kept up. Version 3 has no checksums and no
 * parts: its first file is a body, the catalogue, its text, and the symbols. */
#pragma once

#include <aprobe.h>
#include <stddef.h>
#include <stdint.h>

#define LOG_MAGIC "dowseAPD"

enum { LIBRARY_LIMIT = 32, LOG_FILE_LIMIT = 64 };
enum { LOG_HEADER_SIZE = 4096, LOG_VERSION = 4, UNCHECKED_LOG_VERSION = 3 };

struct log_header {
    char magic[8];
    uint32_t version, file_index, file_count, chunk_size, chunks_in_file, pid;
    uint32_t counts_cycles; /* else a record's time is in ns */
    uint32_t library_count, catalogue_count, text_size, symbols_size;
    uint32_t program; /* its path, like those of the libraries, is in the text */
    uint64_t wall_time;
    struct {
        uint64_t time, nanoseconds;
    } first, last;
    struct {
        uint64_t hash;
        uint32_t path, has_format_probe;
    } libraries[LIBRARY_LIMIT];
    _Alignas(64) uint64_t chunks_taken;
    uint64_t dropped, too_large, overwritten;
    uint64_t chunks_in_use;
    uint64_t body_at;  /* in this file */
    uint64_t checksum; /* of all the above; 0 while that still changes */
};

/* Text is given as an offset into the log's text. */
struct catalogue_entry {
    uint32_t library, index, count, has_format;
    struct {
        uint32_t kind, size, constant;
    } values[ap_LogValueLimit];
};

/* Its bytes follow, padded to 8. The catalogue is the first part and its text the second. Each later one is written
 * over the table of symbols at `offset`, which leaves a sound table every time. */
struct log_part {
    uint32_t offset, size;
    uint64_t checksum;
};

/* Stored as one word, and never covering an unfinished record, so a crash loses nothing that was logged. */
union log_fill {
    struct {
        uint32_t used, record_count;
    };
    uint64_t word;
};

/* One thread fills it. */
struct log_chunk {
    uint32_t is_held, tid;
    union log_fill fill;
    uint64_t sequence;
    char records[];
};

/* In a log that counts cycles, it marks a time in ns, from a program that may not read the cycle counter. */
#define LOG_IN_NANOSECONDS (UINT64_C(1) << 63)

/* Values follow, each padded to 8 bytes. A string ends with its NUL. */
struct log_record {
    uint16_t site, size;
    uint32_t checksum; /* version 3 has the size here */
    uint64_t time;
};

static inline uint64_t log_mix(uint64_t sum, uint64_t word) {
    sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return sum << 29 | sum >> 35;
}

/* Of whole words. */
static inline uint64_t log_sum(uint64_t sum, const void *start, const void *end) {
    for (const char *at = start; at < (const char *)end; at += sizeof(sum)) {
        uint64_t word;
        __builtin_memcpy(&word, at, sizeof(word));
        sum = log_mix(sum, word);
    }
    return sum;
}

static inline uint64_t log_header_checksum(const struct log_header *header) {
    return log_sum(1, header, &header->checksum) | 1;
}

static inline uint64_t log_part_checksum(const struct log_part *part, const char *bytes) {
    return log_sum(log_sum(1, part, &part->checksum), bytes, bytes + part->size);
}

/* It covers the thread too, and the sequence, so that no record of a ring's earlier round passes. */
static inline uint64_t log_record_seed(uint64_t sequence, uint32_t tid, uint32_t site) {
    return (uint64_t)tid << 40 ^ sequence << 16 ^ site;
}

/* `sum` is that of the values, from the seed. */
static inline uint32_t log_record_checksum(uint64_t sum, uint64_t time) {
    sum += time;
    return (uint32_t)(sum ^ sum >> 32);
}
