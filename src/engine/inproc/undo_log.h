/* engine/inproc/undo_log.h: what undo.c needs of a log that it finds in a process. */
#pragma once

#include "engine/inproc/undo.h"

/* How many of a log's places have which bytes now. */
struct undo_census {
    size_t original, patched, foreign;
};

/* From a mapping of trampolines. False if it has no log, or a damaged one. */
bool undo_log_read(const struct process *process, uint64_t mapping, struct text *log);
/* The entry whose bytes include the address, or NULL. One whose place has its original bytes does not count: a dowse
 * may have been killed between writing the log and the patches. */
const struct undo_entry *undo_log_patch_at(const struct process *process, const struct text *log, uint64_t address);
struct undo_census undo_log_census(const struct process *process, const struct text *log);
/* Appends the places that can be read and lack their patch. */
void undo_log_find_lost(const struct process *process, const struct text *log, address_vector *places);
/* Leaves alone any place that has neither set of bytes. */
bool undo_log_write(const struct process *process, const struct text *log, bool to_patched, struct error *err);
