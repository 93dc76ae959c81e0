/* engine/inproc/undo.h: writes patches into a process, and takes dowse out of one.
 * The record of what was written lies in the process, beside the trampolines, before any of it is written. So the same
 * code restores a target, a child that it forked, and a process whose dowse was killed. */
#pragma once

#include "base/text.h"
#include "process/hold.h"
#include "x86/patch.h"

struct undo_entry {
    uint64_t address;
    uint64_t leads_to; /* where a thread at `address` goes once the write is undone */
    uint32_t bytes;    /* in the log: the original bytes, then the patch's */
    uint16_t length, stage;
};

/* A log is a count, that many entries by address, then their bytes. */
size_t undo_log_size(const struct patch_code *code);
/* `original` gives the file's bytes at an address in the process. */
void undo_log_build(struct text *log, const struct patch_plan *plan, const struct patch_code *code,
                    const uint8_t *(*original)(void *self, uint64_t address, size_t size), void *self);
/* Whether the process has the original bytes everywhere. */
bool undo_log_is_fresh(const struct process *process, const struct text *log);
/* No thread may be running in, or stopped in the middle of, the bytes that change. */
bool undo_log_apply(const struct process *process, const struct text *log, struct error *err);
/* Restores the code that one mapping of trampolines belongs to, under the same conditions. */
bool undo_mapping(const struct process *process, uint64_t trampolines, struct error *err);
/* Whether that code is as in its file again, since it was unloaded and loaded anew. */
bool undo_is_lost(const struct process *process, uint64_t trampolines);
/* Drops the log of code that has been unloaded. */
void undo_forget(const struct process *process, uint64_t trampolines);

/* Finds the pid of another dowse that is tracing the process now; 0 if there is none. */
pid_t undo_other_tracer(const struct process *process, const mapping_vector *mappings);
bool undo_has_leftovers(const struct process *process, const mapping_vector *mappings);
bool undo_has_patches(const struct process *process, const mapping_vector *mappings);
/* Restores the code and the semaphores, then unmaps all of dowse's unless a thread stays in it. Its probes must be
 * quiet already. */
bool undo_everything(const struct process *process, const struct notices *notices, struct error *err);
