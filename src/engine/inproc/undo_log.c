/* The log of one module's patches, and writing it forwards or backwards. */
#include "engine/inproc/undo_log.h"
#include "abi/region.h"
#include "engine/inproc/undo.h"

#include <string.h>

enum { LARGEST_LOG = 1 << 30 };

static size_t count_of(const struct text *log) {
    return *(const uint64_t *)log->bytes;
}

static const struct undo_entry *entries_of(const struct text *log) {
    return (const struct undo_entry *)(log->bytes + sizeof(uint64_t));
}

static const char *bytes_of(const struct text *log, const struct undo_entry *entry, bool is_patched) {
    return log->bytes + entry->bytes + (is_patched ? entry->length : 0);
}

size_t undo_log_size(const struct patch_code *code) {
    size_t size = sizeof(uint64_t);
    for (size_t i = 0; i < code->write_count; i++)
        size += sizeof(struct undo_entry) + 2 * (size_t)code->writes[i].length;
    return size;
}

void undo_log_build(struct text *log, const struct patch_plan *plan, const struct patch_code *code,
                    const uint8_t *(*original)(void *self, uint64_t address, size_t size), void *self) {
    uint64_t count = code->write_count;
    size_t bytes = sizeof(count) + count * sizeof(struct undo_entry);
    text_truncate(log, 0);
    text_append(log, &count, sizeof(count));
    for (const struct patch_write *write = code->writes; write < code->writes + count; write++) {
        struct undo_entry entry = {write->address, patch_move_out(plan, write->address), (uint32_t)bytes,
                                   (uint16_t)write->length, (uint16_t)write->stage};
        text_append(log, &entry, sizeof(entry));
        bytes += 2 * (size_t)write->length;
    }
    for (const struct patch_write *write = code->writes; write < code->writes + count; write++) {
        text_append(log, original(self, write->address, write->length), write->length);
        text_append(log, write->bytes, write->length);
    }
}

bool undo_log_read(const struct process *process, uint64_t mapping, struct text *log) {
    struct abi_mapping_header header;
    text_truncate(log, 0);
    if (!process_read(process, mapping, &header, sizeof(header)) || header.undo_size < sizeof(uint64_t) ||
        header.undo_size > LARGEST_LOG ||
        !process_read(process, mapping + header.undo_offset, text_extend(log, header.undo_size), header.undo_size) ||
        count_of(log) > (log->length - sizeof(uint64_t)) / sizeof(struct undo_entry))
        return false;
    uint64_t end = 0;
    for (const struct undo_entry *entry = entries_of(log); entry < entries_of(log) + count_of(log); entry++) {
        if (entry->address < end || entry->address > INT64_MAX ||
            entry->bytes + 2 * (uint64_t)entry->length > log->length)
            return false;
        end = entry->address + entry->length;
    }
    return true;
}

static const struct undo_entry *find_entry(const struct text *log, uint64_t address) {
    const struct undo_entry *entries = entries_of(log);
    size_t low = 0;
    for (size_t high = count_of(log); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (entries[middle].address + entries[middle].length <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count_of(log) && entries[low].address <= address ? &entries[low] : NULL;
}

const struct undo_entry *undo_log_patch_at(const struct process *process, const struct text *log, uint64_t address) {
    const struct undo_entry *entry = log->length ? find_entry(log, address) : NULL;
    if (!entry)
        return NULL;
    struct text now = {0};
    bool is_original = process_read(process, entry->address, text_extend(&now, entry->length), entry->length) &&
                       memcmp(now.bytes, bytes_of(log, entry, false), entry->length) == 0;
    text_free(&now);
    return is_original ? NULL : entry;
}

enum { EVERY_STAGE = -1 };

/* Entries of one stage in neighbouring pages, which one system call reads or writes. */
struct run {
    const struct undo_entry *first, *end;
    uint64_t start;
    struct text bytes;
    bool is_read;
};

static bool in_stage(const struct undo_entry *entry, int stage) {
    return stage == EVERY_STAGE || entry->stage == stage;
}

static bool next_run(const struct process *process, const struct text *log, int stage, struct run *run) {
    const struct undo_entry *last = entries_of(log) + count_of(log);
    run->first = run->end ? run->end : entries_of(log);
    while (run->first < last && !in_stage(run->first, stage))
        run->first++;
    if (run->first == last)
        return false;
    run->start = run->first->address;
    uint64_t end = run->start;
    for (run->end = run->first; run->end < last && run->end->address / ABI_PAGE <= end / ABI_PAGE + 1; run->end++)
        if (in_stage(run->end, stage))
            end = run->end->address + run->end->length;
    text_truncate(&run->bytes, 0);
    run->is_read = process_read(process, run->start, text_extend(&run->bytes, end - run->start), end - run->start);
    return true;
}

static bool run_has(const struct run *run, const struct text *log, const struct undo_entry *entry, bool is_patched) {
    return run->is_read && memcmp(run->bytes.bytes + (entry->address - run->start), bytes_of(log, entry, is_patched),
                                  entry->length) == 0;
}

struct undo_census undo_log_census(const struct process *process, const struct text *log) {
    struct undo_census census = {0};
    struct run run = {0};
    while (next_run(process, log, EVERY_STAGE, &run)) {
        for (const struct undo_entry *entry = run.first; entry < run.end; entry++) {
            if (run_has(&run, log, entry, false))
                census.original++;
            else if (run_has(&run, log, entry, true))
                census.patched++;
            else
                census.foreign++;
        }
    }
    text_free(&run.bytes);
    return census;
}

void undo_log_find_lost(const struct process *process, const struct text *log, address_vector *places) {
    struct run run = {0};
    while (next_run(process, log, EVERY_STAGE, &run))
        for (const struct undo_entry *entry = run.first; run.is_read && entry < run.end; entry++)
            if (!run_has(&run, log, entry, true))
                VECTOR_PUSH(places, entry->address);
    text_free(&run.bytes);
}

bool undo_log_is_fresh(const struct process *process, const struct text *log) {
    return undo_log_census(process, log).original == count_of(log);
}

static bool write_stage(const struct process *process, const struct text *log, int stage, bool to_patched) {
    struct run run = {0};
    bool ok = true;
    while (ok && next_run(process, log, stage, &run)) {
        bool has_changed = false;
        for (const struct undo_entry *entry = run.first; entry < run.end; entry++) {
            if (entry->stage == stage && run_has(&run, log, entry, !to_patched)) {
                memcpy(run.bytes.bytes + (entry->address - run.start), bytes_of(log, entry, to_patched), entry->length);
                has_changed = true;
            }
        }
        ok = run.is_read && (!has_changed || process_write(process, run.start, run.bytes.bytes, run.bytes.length));
    }
    text_free(&run.bytes);
    return ok;
}

bool undo_log_write(const struct process *process, const struct text *log, bool to_patched, struct error *err) {
    int last_stage = 0;
    for (size_t i = 0; i < count_of(log); i++)
        last_stage = MAX(last_stage, entries_of(log)[i].stage);
    for (int step = 0; step <= last_stage; step++) {
        if (!write_stage(process, log, to_patched ? step : last_stage - step, to_patched))
            return error_set(err, "its code cannot be written");
    }
    return true;
}

bool undo_log_apply(const struct process *process, const struct text *log, struct error *err) {
    return undo_log_write(process, log, true, err);
}
