/* Finds the processes that a request is about, and starts tracing them. */
#include "base/clock.h"
#include "engine/inproc/inproc.h"
#include "engine/inproc/undo.h"
#include "engine/named_processes.h"
#include "engine/own_probes.h"
#include "process/launch.h"
#include "process/proc.h"

#include <errno.h>
#include <unistd.h>

enum { SEARCH_ROUNDS = 16 };

static struct subject named_subject(struct inproc *inproc, pid_t pid) {
    if (!inproc->engine.target)
        inproc->engine.target = pid;
    return (struct subject){.pid = pid, .target = inproc->engine.target};
}

static bool open_store(struct inproc *inproc, struct error *err) {
    return inproc->store.bytes || store_open(&inproc->store, inproc->options, err);
}

static bool await_loader(struct inproc *inproc, struct target *target, struct error *err) {
    while (target->state == TARGET_LOADING) {
        if (inproc_is_interrupted(inproc))
            return error_set(err, "interrupted");
        if (!process_is_alive(&target->process))
            return error_set(err, "it ended before its libraries were loaded");
        store_sleep(&inproc->store, 10 * MILLISECOND);
        requests_serve(inproc);
        sampler_drain(inproc);
        if (inproc->is_started)
            collector_drain(&inproc->collector, false);
    }
    return true;
}

static bool launch_command(struct inproc *inproc, char **argv, struct error *err) {
    struct launch_request request = {argv, inproc->request.directory, inproc->request.environment,
                                     inproc->request.terminal};
    struct process process;
    struct hold hold = {0};
    struct target *scout = NULL;
    if ((inproc->watches_loader && !scout_open(inproc, argv, &scout, err)) ||
        !launch(&request, inproc->notices, &process, &hold, err)) {
        scout_close(inproc, scout);
        return false;
    }
    struct target *target = target_add(inproc, &process, named_subject(inproc, process.pid));
    target->is_launched = target->is_named = true;
    target->scout = scout;
    target->hold = hold;
    target->hold.process = &target->process;
    if (!inproc->needs_processes ||
        (open_store(inproc, err) && target_begin_program(inproc, target, &target->hold, err) &&
         (scout || await_loader(inproc, target, err))))
        return true;
    return error_wrap(err, "cannot trace %s", argv[0]);
}

static struct target *open_process(struct inproc *inproc, pid_t pid, struct subject subject, struct error *err) {
    struct process process;
    if (!process_open(&process, pid, err))
        return NULL;
    struct target *target = target_add(inproc, &process, subject);
    if (!inproc->needs_processes || target_refresh(inproc, target, err)) {
        objc_find_added(inproc, target);
        return target;
    }
    target_remove(inproc, target);
    return NULL;
}

/* A program that has only just started has yet to load the libraries that the script names. */
static void await_libraries(struct inproc *inproc, struct target *target) {
    enum { PROGRAM_LOADER_AND_VDSO = 3, TRIES = 200 };
    struct error ignored;
    for (int tries = 0; tries < TRIES && process_is_alive(&target->process); tries++) {
        bool has_libraries = !target->facts.loader_base || target->modules.count > PROGRAM_LOADER_AND_VDSO;
        if (target->facts.entry && has_libraries && target_has_loaded(target))
            break;
        clock_sleep(MILLISECOND);
        target_end_program(inproc, target);
        if (process_reopen(&target->process, &ignored) && process_facts(&target->process, &target->facts, &ignored))
            target_refresh(inproc, target, &ignored);
    }
    target_refresh(inproc, target, &ignored);
}

static bool open_named(struct inproc *inproc, pid_t pid, bool is_target, struct error *err) {
    if (target_by_pid(inproc, pid))
        return true;
    struct subject subject = is_target ? named_subject(inproc, pid) : (struct subject){.pid = pid};
    struct target *target = pid == getpid() ? NULL : open_process(inproc, pid, subject, err);
    if (pid == getpid())
        error_set(err, "dowse cannot trace itself");
    if (target)
        target->is_named = true;
    if (target && inproc->request.awaited && inproc->needs_processes)
        await_libraries(inproc, target);
    return target || error_wrap(err, "cannot attach to %d", pid);
}

/* The script's other descriptions choose no process: one such as `syscall:::entry` would match them all. */
static bool is_wanted(const struct inproc *inproc, const struct target *target) {
    VECTOR_EACH (clause, &inproc->request.draft->clauses)
        VECTOR_EACH (description, &clause->descriptions)
            if (lookup_names_every_process(&description->name) && match_any(target, &description->name))
                return true;
    return false;
}

/* Kernel threads have no command line, and nor do processes that have ended. */
static bool runs_a_program(pid_t pid) {
    struct text words = {0};
    bool has_words = proc_read(proc_live_thread(pid), "cmdline", &words) && words.length > 0;
    text_free(&words);
    return has_words;
}

/* NULL if it has no probe that is wanted, or if it cannot be read; then `*is_refused` is set. */
static struct target *open_if_wanted(struct inproc *inproc, pid_t pid, bool *is_refused) {
    const struct notices *notices = inproc->files.notices;
    struct error err = {0};
    inproc->files.notices = NULL;
    struct target *target = open_process(inproc, pid, (struct subject){.pid = pid}, &err);
    bool is_kept = target && is_wanted(inproc, target);
    inproc->files.notices = notices;
    *is_refused = !target && err.cause != ESRCH && runs_a_program(pid);
    if (target && !is_kept)
        target_remove(inproc, target);
    return is_kept ? target : NULL;
}

static void search_processes(struct inproc *inproc) {
    pid_vector pids = {0};
    size_t skipped = 0;
    find_all(&pids);
    for (size_t i = 0; i < pids.count && !inproc_is_interrupted(inproc); i++) {
        bool is_refused = false;
        open_if_wanted(inproc, pids.items[i], &is_refused);
        skipped += is_refused;
    }
    inproc->searched = pids;
    size_t found = inproc->targets.count;
    inproc->follows_children = true;
    inproc->had_targets = found > 0;
    notice(inproc->notices, "found %zu matching process%s, and skipped %zu that this user may not trace%s", found,
           found == 1 ? "" : "es", skipped,
           found ? "" : "; start the program first, or use -c COMMAND or -W NAME, since later ones are not seen");
}

static bool has_provider(const struct inproc *inproc, const struct probe_name *description) {
    bool has_it = false;
    VECTOR_EACH (target, &inproc->targets)
        VECTOR_EACH (loaded, &((*target)->scout ?: *target)->modules)
            has_it |= lookup_has_provider(description, &loaded->module);
    VECTOR_EACH (module, &inproc->listed_files)
        has_it |= lookup_has_provider(description, module);
    return has_it;
}

static bool open_described(struct inproc *inproc, struct error *err) {
    bool names_all = false;
    VECTOR_EACH (clause, &inproc->request.draft->clauses) {
        VECTOR_EACH (description, &clause->descriptions) {
            pid_t pid = described_process(&inproc->request, description, has_provider(inproc, &description->name),
                                          &inproc->once);
            if (pid && !open_named(inproc, pid, false, err))
                return false;
            names_all |= lookup_names_every_process(&description->name);
        }
    }
    if (names_all && inproc->targets.count + inproc->listed_files.count == 0)
        search_processes(inproc);
    return true;
}

bool targets_open(struct inproc *inproc, struct error *err) {
    pid_vector pids = {0};
    bool ok = true;
    VECTOR_EACH (path, &inproc->request.files) {
        struct module module;
        if (!modules_open_path(&inproc->files, *path, &module, err))
            return false;
        VECTOR_PUSH(&inproc->listed_files, module);
    }
    VECTOR_EACH (argv, &inproc->request.commands)
        ok = ok && launch_command(inproc, *argv, err);
    ok = ok && named_processes(&inproc->request, &pids, err);
    VECTOR_EACH (pid, &pids)
        ok = ok && open_named(inproc, *pid, true, err);
    VECTOR_FREE(&pids);
    return ok && open_described(inproc, err) && open_store(inproc, err);
}

/* A child that was forked after its parent was armed has everything already, and asks to be followed. */
static bool was_born_traced(const struct inproc *inproc, const struct process *process) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    struct error ignored;
    bool is_traced = process_mappings(process, &arena, &mappings, &ignored) &&
                     undo_other_tracer(process, &mappings) == (pid_t)inproc->store.owner &&
                     undo_has_patches(process, &mappings);
    arena_free(&arena);
    return is_traced;
}

static void attach_or_say(struct inproc *inproc, struct target *target) {
    struct error err;
    if (target_attach(inproc, target, &err))
        return;
    if (process_is_alive(&target->process))
        notice_error(inproc->notices, &err);
    if (!target->region)
        target_remove(inproc, target);
}

static void visit_descendants(struct inproc *inproc, pid_t ancestor, struct subject subject) {
    pid_vector pids = {0};
    find_descendants(ancestor, &pids);
    VECTOR_EACH (pid, &pids) {
        struct error err = {0};
        if (target_by_pid(inproc, *pid) || inproc_is_interrupted(inproc))
            continue;
        if (!inproc->follows_children) {
            inproc->earlier_children++;
            continue;
        }
        struct target *target = open_process(inproc, *pid, subject, &err);
        if (!target && err.cause != ESRCH) {
            error_wrap(&err, "cannot follow child %d", *pid);
            notice_error(inproc->notices, &err);
        } else if (target && was_born_traced(inproc, &target->process)) {
            target_remove(inproc, target);
        } else if (target) {
            attach_or_say(inproc, target);
        }
        requests_serve(inproc);
    }
    VECTOR_FREE(&pids);
}

/* Children forked between the search and the arming of their parents have no agent, so they cannot ask to be followed;
 * nor can their own. Returns whether there were any. */
static bool attach_latecomers(struct inproc *inproc) {
    pid_vector pids = {0};
    bool has_any = false;
    find_all(&pids);
    VECTOR_EACH (pid, &pids) {
        if (pids_contain(&inproc->searched, *pid) || target_by_pid(inproc, *pid) || inproc_is_interrupted(inproc))
            continue;
        bool is_refused = false;
        struct target *target = open_if_wanted(inproc, *pid, &is_refused);
        if (target && was_born_traced(inproc, &target->process)) {
            target_remove(inproc, target);
        } else if (target) {
            attach_or_say(inproc, target);
            has_any = true;
        }
        requests_serve(inproc);
    }
    VECTOR_FREE(&inproc->searched);
    inproc->searched = pids;
    return has_any;
}

static bool start_launched(struct inproc *inproc, struct target *target, struct error *err) {
    if ((target->state == TARGET_LOADING &&
         !(arm_loader(inproc, target, &target->hold, err) && await_loader(inproc, target, err))) ||
        (target->state == TARGET_READY &&
         !arm_target(inproc, target, target->held_request ? NULL : &target->hold, err)))
        return error_wrap(err, "cannot trace %s", target->facts.name);
    scout_close(inproc, target->scout);
    target->scout = NULL;
    if (target->state == TARGET_READY)
        target->state = TARGET_ARMED;
    target->has_run = true;
    hold_release(&target->hold);
    if (target->held_request)
        request_answer(target->held_request);
    target->held_request = NULL;
    return true;
}

bool targets_start(struct inproc *inproc, struct error *err) {
    pid_vector first = {0};
    bool ok = true;
    VECTOR_EACH (target, &inproc->targets)
        VECTOR_PUSH(&first, (*target)->process.pid);
    VECTOR_EACH (pid, &first) {
        struct target *target = target_by_pid(inproc, *pid);
        if (!ok || !target || (!target->is_launched && (!inproc->needs_processes || target->region)))
            continue;
        struct subject subject = target->subject;
        if (target->is_launched) {
            ok = start_launched(inproc, target, err);
        } else if (!target->is_named) {
            attach_or_say(inproc, target);
            requests_serve(inproc);
        } else if ((ok = target_attach(inproc, target, err))) {
            visit_descendants(inproc, *pid, subject);
        }
    }
    VECTOR_FREE(&first);
    for (int round = 0; ok && inproc->searched.count && round < SEARCH_ROUNDS; round++)
        if (!attach_latecomers(inproc))
            break;
    return ok || inproc_is_interrupted(inproc);
}
