/* Finds what dowse has in a process, and takes it out. */
#include "abi/region.h"
#include "base/clock.h"
#include "engine/inproc/region_place.h"
#include "engine/inproc/threads.h"
#include "engine/inproc/undo_log.h"
#include "process/inject.h"

#include <errno.h>
#include <linux/futex.h>
#include <unistd.h>

enum { RESTORE_TRIES = 200, UNMAP_TRIES = 12 };

struct piece {
    uint64_t start, end;
    bool is_region, is_lasting;
    bool must_stay; /* something may still lead into it */
    struct text log;
};

typedef VECTOR(struct piece) piece_vector;

/* The kernel merges neighbouring mappings, so one may hold several pieces. */
static void find_pieces(const struct process *process, const mapping_vector *mappings, piece_vector *pieces) {
    VECTOR_EACH (mapping, mappings) {
        if (!mapping->executable || mapping->writable || mapping->path[0])
            continue;
        struct abi_mapping_header header;
        for (uint64_t at = mapping->start; at < mapping->end && process_read(process, at, &header, sizeof(header));
             at += header.size) {
            bool is_region = header.magic == ABI_REGION_MAGIC;
            bool is_lasting = header.magic == ABI_LASTING_MAGIC;
            if ((!is_region && !is_lasting && header.magic != ABI_TRAMPOLINE_MAGIC) || !header.size ||
                header.size % ABI_PAGE || header.size > INT64_MAX)
                break;
            if (!is_lasting || header.undo_size)
                VECTOR_PUSH(pieces,
                            {.start = at, .end = at + header.size, .is_region = is_region, .is_lasting = is_lasting});
        }
    }
}

static void free_pieces(piece_vector *pieces) {
    VECTOR_EACH (piece, pieces)
        text_free(&piece->log);
    VECTOR_FREE(pieces);
}

pid_t undo_other_tracer(const struct process *process, const mapping_vector *mappings) {
    piece_vector pieces = {0};
    pid_t tracer = 0;
    find_pieces(process, mappings, &pieces);
    VECTOR_EACH (piece, &pieces) {
        uint32_t owner = 0;
        if (piece->is_region && process_read(process, piece->start + ABI_SHARED_AT, &owner, sizeof(owner)) &&
            !(owner & ABI_OWNER_DIED) && (owner & FUTEX_TID_MASK))
            tracer = (pid_t)(owner & FUTEX_TID_MASK);
    }
    free_pieces(&pieces);
    return tracer;
}

static bool has_pieces(const struct process *process, const mapping_vector *mappings, bool counts_region) {
    piece_vector pieces = {0};
    bool has_any = false;
    find_pieces(process, mappings, &pieces);
    VECTOR_EACH (piece, &pieces)
        has_any |= counts_region || !piece->is_region;
    free_pieces(&pieces);
    return has_any;
}

bool undo_has_leftovers(const struct process *process, const mapping_vector *mappings) {
    return has_pieces(process, mappings, true);
}

bool undo_has_patches(const struct process *process, const mapping_vector *mappings) {
    return has_pieces(process, mappings, false);
}

void undo_forget(const struct process *process, uint64_t trampolines) {
    const uint64_t none = 0;
    process_write(process, trampolines + offsetof(struct abi_mapping_header, undo_size), &none, sizeof(none));
}

/* A library that was unloaded while no dowse watched has nothing to restore. */
static bool restore_piece(const struct process *process, struct piece *piece, struct error *err) {
    struct undo_census census = undo_log_census(process, &piece->log);
    bool is_unloaded = census.foreign > census.patched + census.original;
    if (!is_unloaded && !undo_log_write(process, &piece->log, false, err))
        return false;
    piece->must_stay = !is_unloaded && census.foreign > 0;
    if (!piece->must_stay)
        undo_forget(process, piece->start);
    return true;
}

bool undo_mapping(const struct process *process, uint64_t trampolines, struct error *err) {
    struct piece piece = {.start = trampolines};
    bool ok = !undo_log_read(process, trampolines, &piece.log) || restore_piece(process, &piece, err);
    text_free(&piece.log);
    return ok;
}

bool undo_is_lost(const struct process *process, uint64_t trampolines) {
    struct text log = {0};
    struct undo_census census = {0};
    if (undo_log_read(process, trampolines, &log))
        census = undo_log_census(process, &log);
    text_free(&log);
    return census.original > 0 && census.patched == 0;
}

/* The entry goes first: a count that stays too high only costs time. */
static void lower_semaphores(const struct process *process, uint64_t region) {
    const uint64_t config = region + ABI_CONFIG_AT;
    const uint64_t none = 0;
    uint32_t count = 0;
    struct abi_missed missed = {0};
    process_read(process, config + offsetof(struct abi_config, semaphore_count), &count, sizeof(count));
    process_read(process, config + offsetof(struct abi_config, missed), &missed, sizeof(missed));
    for (uint32_t i = 0; i < MIN(count, ABI_SEMAPHORE_LIMIT) && !missed.libraries; i++) {
        uint64_t entry = config + offsetof(struct abi_config, semaphores[i]);
        uint64_t address = 0;
        uint16_t value = 0;
        if (process_read(process, entry, &address, sizeof(address)) && address &&
            process_write(process, entry, &none, sizeof(none)) &&
            process_read(process, address, &value, sizeof(value)) && value-- > 0)
            process_write(process, address, &value, sizeof(value));
    }
}

struct patched {
    const struct process *process;
    const piece_vector *pieces;
};

static const struct undo_entry *patch_at(const struct patched *patched, uint64_t pc) {
    VECTOR_EACH (piece, patched->pieces) {
        const struct undo_entry *entry = undo_log_patch_at(patched->process, &piece->log, pc);
        if (entry)
            return entry;
    }
    return NULL;
}

static uint64_t move_out(void *self, uint64_t pc) {
    const struct undo_entry *entry = patch_at(self, pc);
    return entry && entry->address == pc ? entry->leads_to : pc;
}

/* Its signal frames cannot be found from there. */
static bool is_on_side_stack(const struct patched *patched, const struct held_thread *thread) {
    VECTOR_EACH (piece, patched->pieces)
        if (thread && piece->is_region && thread->registers.rsp - piece->start < ABI_SHARED_AT) /* x86-64 */
            return true;
    return false;
}

/* A signal frame that stays there through many tries is the ghost of an old one. */
static bool is_amid_patch(const struct patched *patched, const resume_vector *resumes, bool is_patient) {
    VECTOR_EACH (resume, resumes) {
        const struct undo_entry *entry = resume->thread || is_patient ? patch_at(patched, resume->pc) : NULL;
        if ((entry && entry->address != resume->pc) || (is_patient && is_on_side_stack(patched, resume->thread)))
            return true;
    }
    return false;
}

static bool is_in_use(const piece_vector *pieces, const resume_vector *resumes, const mapping_vector *mappings,
                      const struct hold *hold) {
    VECTOR_EACH (piece, pieces) {
        if (piece->must_stay)
            return true;
        VECTOR_EACH (resume, resumes)
            if (resume->pc >= piece->start && resume->pc < piece->end)
                return true;
    }
    /* The agent calls nothing of the program's but the vDSO's clock. */
    address_vector bounds = {0};
    bool is_in_vdso = false;
    VECTOR_EACH (resume, resumes) {
        const struct mapping *mapping = mapping_at(mappings, resume->pc);
        is_in_vdso |= mapping && string_equals(mapping->path, "[vdso]") && !hold_is_finishing_call(hold, resume->pc);
    }
    VECTOR_EACH (piece, pieces) {
        if (piece->is_region) {
            VECTOR_PUSH(&bounds, piece->start);
            VECTOR_PUSH(&bounds, piece->start + ABI_CLAUSES_AT);
        }
    }
    bool is_called = is_in_vdso && hold_refers_to(hold, mappings, &bounds);
    VECTOR_FREE(&bounds);
    return is_called;
}

static void unmap_pieces(struct hold *hold, const mapping_vector *mappings, const piece_vector *pieces) {
    struct error ignored;
    VECTOR_EACH (piece, pieces) {
        VECTOR_EACH (thread, &hold->threads) {
            if (piece->is_region && thread->registers.fs_base == piece->start + ABI_ZEROES_AT) { /* x86-64 */
                thread->registers.fs_base = 0;
                hold_update(thread, &ignored);
            }
        }
    }
    struct injector *injector = inject_open(hold, mappings, &ignored);
    if (!injector)
        return;
    VECTOR_EACH (piece, pieces)
        if (piece->is_region)
            region_unmap(injector, mappings, piece->start, piece->end - piece->start);
        else if (!piece->is_lasting)
            inject_unmap(injector, piece->start, piece->end - piece->start, &ignored);
    inject_close(injector);
}

enum progress { PROGRESS_FAILED, PROGRESS_NONE, PROGRESS_RESTORED, PROGRESS_DONE };

static enum progress restore(struct hold *hold, piece_vector *pieces, resume_vector *resumes, bool is_patient,
                             struct error *err) {
    VECTOR_EACH (piece, pieces)
        if (!piece->is_region && !undo_log_read(hold->process, piece->start, &piece->log))
            text_truncate(&piece->log, 0);
    struct patched patched = {hold->process, pieces};
    if (is_amid_patch(&patched, resumes, is_patient))
        return PROGRESS_NONE;
    if (!threads_move(hold, resumes, move_out, &patched, err))
        return PROGRESS_FAILED;
    VECTOR_EACH (piece, pieces) {
        if (piece->is_region)
            lower_semaphores(hold->process, piece->start);
        else if (piece->log.length && !restore_piece(hold->process, piece, err))
            return PROGRESS_FAILED;
    }
    return PROGRESS_RESTORED;
}

static enum progress try_once(const struct process *process, const struct notices *notices, bool is_patient,
                              struct error *err) {
    struct arena arena = {0};
    struct hold hold = {0};
    mapping_vector mappings = {0};
    piece_vector pieces = {0};
    resume_vector resumes = {0};
    enum progress progress = PROGRESS_FAILED;
    bool has_stub = false;
    if (hold_all(&hold, process, notices, err) && process_mappings(process, &arena, &mappings, err)) {
        /* Another dowse may have got in since the caller looked. */
        pid_t tracer = undo_other_tracer(process, &mappings);
        if (!tracer || tracer == gettid())
            find_pieces(process, &mappings, &pieces);
        has_stub = threads_resume_points(&hold, &mappings, &resumes);
        progress = restore(&hold, &pieces, &resumes, is_patient, err);
    }
    /* A killed dowse's stub may be about to unmap a piece, so no new one may take that place. */
    if (progress == PROGRESS_RESTORED && !has_stub && !is_in_use(&pieces, &resumes, &mappings, &hold)) {
        if (pieces.count)
            unmap_pieces(&hold, &mappings, &pieces);
        progress = PROGRESS_DONE;
    }
    hold_release(&hold);
    VECTOR_FREE(&resumes);
    free_pieces(&pieces);
    arena_free(&arena);
    return progress;
}

bool undo_everything(const struct process *process, const struct notices *notices, struct error *err) {
    int unmap_tries = 0;
    for (int tries = 0; tries < RESTORE_TRIES && unmap_tries < UNMAP_TRIES; tries++) {
        enum progress progress = try_once(process, notices, tries < RESTORE_TRIES / 8, err);
        if (progress == PROGRESS_DONE || progress == PROGRESS_FAILED)
            return progress == PROGRESS_DONE || unmap_tries > 0;
        unmap_tries += progress == PROGRESS_RESTORED;
        clock_sleep(100 * MICROSECOND * (uint64_t)MIN(1 + tries * tries, 30));
    }
    return unmap_tries > 0 || error_set(err, "one of its threads stays in the middle of a patch");
}
