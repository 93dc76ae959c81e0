/* The life of a target: found or launched, given the agent, armed, and let go. */
#include "base/clock.h"
#include "engine/inproc/inproc.h"
#include "engine/inproc/undo.h"
#include "process/ending.h"
#include "process/launch.h"

#include <errno.h>
#include <link.h>
#include <sys/wait.h>

enum { ATTACH_TRIES = 5 };

struct target *target_add(struct inproc *inproc, const struct process *process, struct subject subject) {
    struct target *target = memory_alloc(1, sizeof(*target));
    struct error ignored;
    target->process = *process;
    target->subject = subject;
    target->subject.process = &target->process;
    target->subject.command = target->facts.name;
    target->identity = (struct abi_identity){.token = ++inproc->last_token, .pid = (uint32_t)process->pid};
    process_facts(process, &target->facts, &ignored);
    VECTOR_PUSH(&inproc->targets, target);
    inproc->had_targets = true;
    return target;
}

struct target *target_by_pid(const struct inproc *inproc, pid_t pid) {
    VECTOR_EACH (target, &inproc->targets)
        if ((*target)->process.pid == pid && (*target)->state != TARGET_GONE)
            return *target;
    return NULL;
}

const struct target *targets_departed(const struct inproc *inproc, uint32_t token) {
    for (const struct target *target = inproc->departed; target < inproc->departed + DEPARTED_LIMIT; target++)
        if (target->region && target->identity.token == token)
            return target;
    return NULL;
}

void target_end_program(struct inproc *inproc, struct target *target) {
    sampler_drain(inproc);
    if (inproc->is_started && target->region) {
        collector_retire(&inproc->collector, target->identity.token);
        struct target *departed = &inproc->departed[inproc->departures++ % DEPARTED_LIMIT];
        target_forget_modules(inproc, departed);
        *departed = *target;
        memset(&target->modules, 0, sizeof(target->modules));
        memset(&target->unloaded, 0, sizeof(target->unloaded));
    }
    if (target->region)
        requests_forget(inproc, target);
    spaces_leave(inproc, target);
    target_forget_modules(inproc, target);
    target->region = 0;
    target->has_computed_tails = target->writes_code = false;
    target->identity = (struct abi_identity){.token = ++inproc->last_token, .pid = target->identity.pid};
    target->state = TARGET_WATCHED;
}

static bool install(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err) {
    spaces_update(inproc, target);
    if (!region_install(inproc, target, hold, err))
        return false;
    target_drop_unloaded(inproc, target, NULL);
    return true;
}

bool target_begin_program(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err) {
    if (!process_facts(&target->process, &target->facts, err) || !install(inproc, target, hold, err))
        return false;
    target->state = target->facts.loader_base && !inproc->arms_before_loader ? TARGET_LOADING : TARGET_READY;
    if (target->state == TARGET_READY || target->scout)
        return true;
    bool ok = arm_loader(inproc, target, hold, err);
    if (ok)
        hold_release(hold);
    return ok;
}

void target_finish_loading(struct target *target) {
    VECTOR_EACH (loaded, &target->modules) {
        if (!loaded->is_armed)
            continue;
        const struct loaded armed = *loaded;
        loaded->is_armed = false;
        loaded->first_slot = loaded->slot_count = 0;
        region_forget_module(target, &armed);
    }
    target->state = TARGET_READY;
}

bool target_has_loaded(const struct target *target) {
    VECTOR_EACH (loaded, &target->modules) {
        uint64_t debug = loaded->module.is_loader ? image_symbol(loaded->module.file->image, "_r_debug") : 0;
        struct r_debug state;
        if (debug && process_read(&target->process, debug + loaded->module.bias, &state, sizeof(state)))
            return state.r_state == RT_CONSISTENT;
    }
    return true;
}

static bool check_alone(struct inproc *inproc, struct target *target, bool *has_leftovers, struct error *err) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    bool ok = process_mappings(&target->process, &arena, &mappings, err);
    pid_t tracer = ok ? undo_other_tracer(&target->process, &mappings) : 0;
    *has_leftovers = ok && undo_has_leftovers(&target->process, &mappings);
    arena_free(&arena);
    if (tracer && tracer != (pid_t)inproc->store.owner) {
        error_set(err, "another dowse, process %d, is tracing it", tracer);
        return error_remedy(err, "end that one first, or put both scripts in one command");
    }
    return ok;
}

/* Of two that attach at once, the one that holds the process second finds the first. */
static bool hold_alone(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err) {
    bool has_leftovers = false;
    return check_alone(inproc, target, &has_leftovers, err) &&
           (!has_leftovers || undo_everything(&target->process, inproc->notices, err)) &&
           hold_all(hold, &target->process, inproc->notices, err) && process_reopen(&target->process, err) &&
           check_alone(inproc, target, &has_leftovers, err);
}

static bool attach_once(struct inproc *inproc, struct target *target, bool stays_held, struct error *err) {
    struct hold hold = {0};
    bool ok = hold_alone(inproc, target, &hold, err) && process_facts(&target->process, &target->facts, err) &&
              install(inproc, target, &hold, err);
    if (!ok || !stays_held)
        hold_release(&hold);
    return ok && arm_target(inproc, target, &hold, err);
}

/* It may load a library, or exec, while the plan is made; one that keeps doing so is held throughout. */
bool target_attach(struct inproc *inproc, struct target *target, struct error *err) {
    for (int tries = 1; !attach_once(inproc, target, tries > 2, err); tries++) {
        if (err->cause != EAGAIN || tries == ATTACH_TRIES)
            return error_wrap(err, "cannot attach to %d", target->process.pid);
        target_end_program(inproc, target);
        process_reopen(&target->process, err);
    }
    target->state = TARGET_ARMED;
    objc_find_added(inproc, target);
    objc_arm_added(inproc, target);
    return true;
}

static void report_end(struct inproc *inproc, const struct target *target, int status) {
    if (target->is_launched && WIFSIGNALED(status))
        notice(inproc->notices, "pid %d terminated by SIG%s", target->process.pid,
               sigabbrev_np(WTERMSIG(status)) ?: "RT");
    else if (target->is_launched && WEXITSTATUS(status) != 0)
        notice(inproc->notices, "pid %d exited with status %d", target->process.pid, WEXITSTATUS(status));
    else if (target->is_named && !inproc->options->quiet)
        notice(inproc->notices, "pid %d has exited", target->process.pid);
}

static void free_target(struct inproc *inproc, struct target *target) {
    scout_close(inproc, target->scout);
    hold_release(&target->hold);
    if (target->is_launched && target->state != TARGET_GONE)
        launch_kill(&target->process);
    process_close(&target->process);
    spaces_leave(inproc, target);
    target_forget_modules(inproc, target);
    free(target);
}

void target_remove(struct inproc *inproc, struct target *target) {
    size_t kept = 0;
    VECTOR_EACH (other, &inproc->targets)
        if (*other != target)
            inproc->targets.items[kept++] = *other;
    inproc->targets.count = kept;
    free_target(inproc, target);
}

bool targets_check(struct inproc *inproc) {
    for (size_t i = inproc->targets.count; i-- > 0;) {
        struct target *target = inproc->targets.items[i];
        int status = 0;
        if (target->is_launched ? !launch_reap(&target->process, &status) : process_is_alive(&target->process))
            continue;
        sampler_drain(inproc);
        proxy_fire_exit(inproc, target, status);
        target_end_program(inproc, target);
        target->state = TARGET_GONE;
        report_end(inproc, target, status);
        target_remove(inproc, target);
    }
    return inproc->targets.count > 0;
}

bool targets_expect_child(struct inproc *inproc) {
    pid_vector pids = {0};
    if (inproc->follows_children && inproc->store.shared->counters[ABI_CHILDREN] > inproc->children_followed)
        find_mappers(inproc->store.device, inproc->store.inode, &pids);
    bool is_expected = pids.count > 0;
    VECTOR_FREE(&pids);
    return is_expected;
}

static void say_probes_stay(struct inproc *inproc, pid_t pid, struct error *err) {
    error_wrap(err, "process %d keeps its probes, switched off, until the next dowse removes them", pid);
    notice_error(inproc->notices, err);
}

static void detach(struct inproc *inproc, const struct process *process) {
    struct error err;
    if (!undo_everything(process, inproc->notices, &err) && process_is_alive(process) && err.cause != ESRCH)
        say_probes_stay(inproc, process->pid, &err);
}

/* Children that were forked meanwhile have the patches too, whether they were followed or not. */
static void detach_children(struct inproc *inproc) {
    pid_vector pids = {0};
    find_mappers(inproc->store.device, inproc->store.inode, &pids);
    VECTOR_EACH (pid, &pids) {
        struct process process;
        struct error err;
        if (target_by_pid(inproc, *pid))
            continue;
        if (process_open(&process, *pid, &err)) {
            detach(inproc, &process);
            process_close(&process);
        } else if (err.cause != ESRCH) {
            say_probes_stay(inproc, *pid, &err);
        }
    }
    VECTOR_FREE(&pids);
}

void target_forestall(const struct target *target) {
    if (target->is_launched && !target->has_run)
        launch_kill(&target->process);
}

void targets_silence(struct inproc *inproc) {
    VECTOR_EACH (target, &inproc->targets)
        target_forestall(*target);
    if (inproc->store.bytes)
        store_stop(&inproc->store);
}

void targets_detach(struct inproc *inproc) {
    targets_silence(inproc);
    if (!inproc->store.bytes || inproc->is_detached)
        return;
    inproc->is_detached = true;
    bool may_have_forked = false;
    VECTOR_EACH (target, &inproc->targets) {
        may_have_forked |= (*target)->region && !(*target)->is_launched;
        if ((*target)->region && !(*target)->is_launched)
            detach(inproc, &(*target)->process);
    }
    if (may_have_forked || inproc->store.shared->counters[ABI_CHILDREN] > 0)
        detach_children(inproc);
}

void targets_close(struct inproc *inproc) {
    ending_vector endings = {0};
    VECTOR_EACH (target, &inproc->targets)
        if ((*target)->has_run)
            VECTOR_PUSH(&endings, {.process = &(*target)->process,
                                   .interruption = inproc->request.interruption,
                                   .notices = inproc->notices});
    ending_finish(&endings);
    VECTOR_EACH (target, &inproc->targets)
        free_target(inproc, *target);
    VECTOR_FREE(&inproc->targets);
    for (size_t i = 0; i < DEPARTED_LIMIT; i++)
        target_forget_modules(inproc, &inproc->departed[i]);
}
