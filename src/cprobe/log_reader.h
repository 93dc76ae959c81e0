/* cprobe/log_reader.h: reads a log, which may be damaged or still growing, in order of time. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "cprobe/shared.h"

struct log_entry {
    uint64_t time; /* in ns since the run began */
    uint32_t tid;
    const struct catalogue_entry *site;
    const void *values[ap_LogValueLimit]; /* a string's or a constant's is its text */
};

struct log_mapping {
    const char *bytes;
    size_t size;
};

/* The records of one chunk that are still to be read. */
struct log_cursor {
    uint64_t time, sequence;
    const char *at, *end;
    uint32_t tid, records_left;
};

struct log_reader {
    struct arena arena;
    struct log_header header;
    const struct catalogue_entry *catalogue;
    const char *text;
    const struct symbol_table *symbols;
    uint64_t damaged; /* chunks that are missing, or that have records which could not be read */
    uint64_t chunks_found;
    bool is_cut_short, lacks_symbols;
    bool lacks_counts; /* and so the times are rough, too */
    VECTOR(struct log_mapping) files;
    VECTOR(struct log_cursor) heap;
};

bool log_reader_open(struct log_reader *reader, const char *path, struct error *err);
bool log_reader_next(struct log_reader *reader, struct log_entry *entry);
const char *log_reader_text(const struct log_reader *reader, uint32_t offset);
void log_reader_close(struct log_reader *reader);
