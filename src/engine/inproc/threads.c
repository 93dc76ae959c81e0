#include "engine/inproc/threads.h"

#include "process/suspended.h"

static void add_saved(const struct process *process, const address_vector *slots, resume_vector *resumes) {
    VECTOR_EACH (slot, slots) {
        uint64_t pc = 0;
        if (process_read(process, *slot, &pc, sizeof(pc)))
            VECTOR_PUSH(resumes, {pc, NULL, *slot});
    }
}

bool threads_resume_points(struct hold *hold, const mapping_vector *mappings, resume_vector *resumes) {
    VECTOR_EACH (thread, &hold->threads)
        VECTOR_PUSH(resumes, {thread->registers.rip, thread, 0}); /* x86-64 */
    address_vector frames = {0}, exits = {0};
    hold_signal_frames(hold, mappings, &frames);
    bool has_stub = hold_detours(hold, mappings, &frames, &exits);
    suspended_find_frames(hold, mappings, &frames);
    add_saved(hold->process, &frames, resumes);
    add_saved(hold->process, &exits, resumes);
    VECTOR_FREE(&exits);
    VECTOR_FREE(&frames);
    return has_stub;
}

bool threads_move(struct hold *hold, resume_vector *resumes, uint64_t (*translate)(void *self, uint64_t pc), void *self,
                  struct error *err) {
    VECTOR_EACH (resume, resumes) {
        uint64_t pc = translate(self, resume->pc);
        if (pc == resume->pc)
            continue;
        resume->pc = pc;
        if (resume->thread)
            resume->thread->registers.rip = pc;
        if (resume->thread ? !hold_update(resume->thread, err)
                           : !process_write(hold->process, resume->slot, &pc, sizeof(pc)))
            return error_set(err, "one of its threads cannot be moved out of the way");
    }
    return true;
}
