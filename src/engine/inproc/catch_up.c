/* Catches up with what programs did while dowse was away, when they gave up waiting for it (agent/request.c).
 * The code that they loaded may be running by now, so it is armed as at an attach, with every thread held. */
#include "base/clock.h"
#include "engine/inproc/inproc.h"
#include "engine/inproc/undo.h"

#include <errno.h>

/* A thread that gave up just before dowse came back may have yet to make its call. */
#define SECOND_LOOK (200 * MILLISECOND)

enum { ARMING_TRIES = 5 };

struct abi_missed catch_up_missed(const struct process *process, uint64_t region) {
    struct abi_missed missed = {0};
    process_read(process, region + ABI_CONFIG_AT + offsetof(struct abi_config, missed), &missed, sizeof(missed));
    return missed;
}

static void say_failure(struct inproc *inproc, const struct process *process, struct error *err) {
    if (err->cause != ESRCH && process_is_alive(process) && !inproc_is_interrupted(inproc))
        notice_error(&inproc->once, err);
}

/* One that was unloaded and loaded again in the same place looks the same, but has lost its patches. */
static bool drop_lost_libraries(struct inproc *inproc, struct target *target, struct error *err) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    bool ok = target_scan(inproc, target, &arena, &mappings, err);
    arena_free(&arena);
    if (!ok)
        return false;
    VECTOR_EACH (loaded, &target->modules)
        loaded->is_unloaded |=
            loaded->is_armed && loaded->trampolines && undo_is_lost(&target->process, loaded->trampolines);
    address_vector unused = {0};
    target_drop_unloaded(inproc, target, &unused);
    for (size_t i = 0; i < unused.count; i += 2)
        undo_forget(&target->process, unused.items[i]);
    VECTOR_FREE(&unused);
    return target_refresh(inproc, target, err);
}

static bool has_unarmed_modules(const struct target *target) {
    VECTOR_EACH (loaded, &target->modules)
        if (!loaded->is_armed)
            return true;
    return false;
}

void catch_up_libraries(struct inproc *inproc, struct target *target) {
    uint32_t missed = catch_up_missed(&target->process, target->region).libraries;
    struct error err = {.cause = EAGAIN};
    bool ok = false;
    sampler_drain(inproc);
    for (int tries = 0; !ok && err.cause == EAGAIN && tries < ARMING_TRIES; tries++) {
        if (!target_has_loaded(target))
            return; /* its loader will ask again */
        if (target->state == TARGET_LOADING)
            target_finish_loading(target);
        ok = drop_lost_libraries(inproc, target, &err) &&
             (!has_unarmed_modules(target) || arm_target(inproc, target, NULL, &err));
    }
    if (!ok) {
        error_wrap(&err, "cannot arm the libraries that process %d loaded while dowse was away", target->process.pid);
        say_failure(inproc, &target->process, &err);
        VECTOR_EACH (loaded, &target->modules)
            loaded->is_armed = true;
    }
    target->state = TARGET_ARMED;
    if (catch_up_missed(&target->process, target->region).libraries == missed)
        REGION_SET(target, missed.libraries, &(uint32_t){0}, &err);
}

static void catch_up_with(struct inproc *inproc, struct target *target) {
    struct error err;
    char byte;
    if (!target->region || !process_is_alive(&target->process))
        return;
    if (!process_read(&target->process, target->region, &byte, 1)) { /* it called exec */
        target_end_program(inproc, target);
        if (!process_reopen(&target->process, &err))
            error_wrap(&err, "cannot trace the new program of process %d", target->process.pid);
        else if (target_attach(inproc, target, &err))
            return;
        return say_failure(inproc, &target->process, &err);
    }
    struct abi_missed missed = catch_up_missed(&target->process, target->region);
    if (missed.libraries && target->state != TARGET_WATCHED)
        catch_up_libraries(inproc, target);
    if (missed.methods) {
        objc_find_added(inproc, target);
        objc_arm_added(inproc, target);
    }
}

/* A child that is about to ask, or is asking, is not one; nor is a vfork child, whose memory is its parent's. */
static bool is_stray(const struct inproc *inproc, const struct process *process) {
    struct process_facts facts;
    struct error ignored;
    uint32_t state[2];
    uint64_t region = requests_find_region(inproc, process);
    return !region || (catch_up_missed(process, region).birth && process_facts(process, &facts, &ignored) &&
                       process_read(process, region + ABI_PROCESS_AT, state, sizeof(state)) &&
                       state[0] == ABI_PROCESS_SILENT && state[1] == (uint32_t)facts.inner_pid);
}

/* Its parent may have changed since the fork, so it is not copied but attached to afresh. */
static void adopt_strays(struct inproc *inproc, const pid_vector *pids, struct subject subject) {
    VECTOR_EACH (pid, pids) {
        struct process process;
        struct error err;
        if (target_by_pid(inproc, *pid) || inproc_is_interrupted(inproc))
            continue;
        if (!process_open(&process, *pid, &err)) {
            requests_lose_child(inproc, *pid, &err);
            continue;
        }
        if (!is_stray(inproc, &process)) {
            process_close(&process);
            continue;
        }
        struct target *child = target_add(inproc, &process, subject);
        inproc->children_followed++;
        if (target_attach(inproc, child, &err))
            continue;
        say_failure(inproc, &child->process, &err);
        if (!child->region)
            target_remove(inproc, child);
    }
}

static void catch_up_with_children(struct inproc *inproc) {
    pid_vector pids = {0};
    for (size_t i = 0, count = inproc->targets.count; i < count; i++) {
        const struct target *target = inproc->targets.items[i];
        if (target_by_pid(inproc, target->facts.parent))
            continue;
        find_descendants(target->process.pid, &pids);
        adopt_strays(inproc, &pids, target->subject);
        pids.count = 0;
    }
    /* Daemons have no ancestor among the targets. */
    const struct target *kin =
        inproc->targets.count ? inproc->targets.items[0] : &inproc->departed[(inproc->departures - 1) % DEPARTED_LIMIT];
    find_mappers(inproc->store.device, inproc->store.inode, &pids);
    adopt_strays(inproc, &pids, kin->subject);
    VECTOR_FREE(&pids);
}

void catch_up(struct inproc *inproc) {
    uint64_t missed = store_count(&inproc->store, ABI_UNANSWERED_REQUESTS);
    if (!missed && (!inproc->catch_up_at || clock_now() < inproc->catch_up_at))
        return;
    inproc->unanswered += missed;
    inproc->catch_up_at = missed ? clock_now() + SECOND_LOOK : 0;
    VECTOR_EACH (target, &inproc->targets)
        catch_up_with(inproc, *target);
    if (inproc->follows_children)
        catch_up_with_children(inproc);
}
