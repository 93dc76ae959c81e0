/* Serves the threads that wait in agent/request.c. A request is a target's word, so it can only ever lead dowse to a
 * process that maps the store. */
#include "base/clock.h"
#include "engine/inproc/inproc.h"
#include "engine/inproc/undo.h"
#include "engine/named_processes.h"
#include "process/lineage.h"
#include "process/other.h"
#include "process/stops.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAP (10 * MILLISECOND)

enum { NAPS_FOR_A_SYSCALL = 500 };

static bool change_state(struct abi_request *request, uint32_t from, uint32_t to) {
    bool is_changed = __sync_bool_compare_and_swap(&request->state, from, to);
    futex_wake(&request->state);
    return is_changed;
}

void request_answer(struct abi_request *request) {
    if (!__sync_bool_compare_and_swap(&request->state, ABI_REQUEST_TAKEN, ABI_REQUEST_ANSWERED) &&
        !__sync_bool_compare_and_swap(&request->state, ABI_REQUEST_KEPT, ABI_REQUEST_ANSWERED))
        __sync_bool_compare_and_swap(&request->state, ABI_REQUEST_ABANDONED, ABI_REQUEST_FREE);
    futex_wake(&request->state);
}

bool request_keep(struct abi_request *request) {
    stops_defer();
    bool is_kept = __sync_bool_compare_and_swap(&request->state, ABI_REQUEST_TAKEN, ABI_REQUEST_KEPT);
    if (!is_kept)
        stops_allow();
    return is_kept;
}

void request_let_go(struct abi_request *request) {
    __sync_bool_compare_and_swap(&request->state, ABI_REQUEST_KEPT, ABI_REQUEST_TAKEN);
    stops_allow();
}

int64_t request_syscall(const struct target *target, struct abi_request *request, const int64_t values[7]) {
    memcpy(request->values, values, sizeof(request->values));
    if (!change_state(request, ABI_REQUEST_KEPT, ABI_REQUEST_SYSCALL))
        return -ETIMEDOUT;
    for (int naps = 0;; naps++) {
        uint32_t state = __atomic_load_n(&request->state, __ATOMIC_ACQUIRE);
        if (state != ABI_REQUEST_SYSCALL)
            return state == ABI_REQUEST_KEPT ? request->values[0] : -ETIMEDOUT;
        if ((naps > NAPS_FOR_A_SYSCALL || !process_is_alive(&target->process)) &&
            change_state(request, ABI_REQUEST_SYSCALL, ABI_REQUEST_KEPT))
            return -ETIMEDOUT;
        if (naps && process_is_stopped(&target->process)) { /* Ctrl-Z reached both */
            stops_allow();
            stops_defer();
        }
        futex_wait(&request->state, state, NAP);
    }
}

static void say_failure(struct inproc *inproc, const struct process *process, struct error *err, const char *what) {
    if (!process_is_alive(process) || inproc_is_interrupted(inproc))
        return;
    error_wrap(err, "%s process %d", what, process->pid);
    notice_error(inproc->notices, err);
}

/* `unused` has addresses and sizes in turn. If the thread has gone on, they stay until the detach. */
static void unmap_trampolines(const struct target *target, struct abi_request *request, const address_vector *unused) {
    bool is_kept = unused->count && request_keep(request);
    for (const uint64_t *range = unused->items; range < unused->items + unused->count; range += 2)
        if (!is_kept ||
            request_syscall(target, request, (int64_t[7]){SYS_munmap, (int64_t)range[0], (int64_t)range[1]}))
            undo_forget(&target->process, range[0]);
    if (is_kept)
        request_let_go(request);
}

static bool has_missed_libraries(const struct target *target) {
    return catch_up_missed(&target->process, target->region).libraries != 0;
}

/* Other threads may be running in a copy whose making was not seen. */
static bool has_unarmed_copy(const struct target *target) {
    VECTOR_EACH (loaded, &target->modules)
        if (loaded->module.is_copy && !loaded->is_armed)
            return true;
    return false;
}

static void give_up_arming(struct inproc *inproc, struct target *target, struct error *err) {
    if (has_missed_libraries(target))
        return;
    say_failure(inproc, &target->process, err, "cannot arm a new library of");
    VECTOR_EACH (loaded, &target->modules)
        loaded->is_armed = true;
}

static void update_libraries(struct inproc *inproc, struct target *target, struct abi_request *request) {
    if (has_missed_libraries(target))
        return catch_up_libraries(inproc, target);
    sampler_drain(inproc);
    struct arena arena = {0};
    mapping_vector mappings = {0};
    address_vector unused = {0};
    struct error err;
    bool ok = target_scan(inproc, target, &arena, &mappings, &err);
    if (ok)
        target_drop_unloaded(inproc, target, &unused);
    unmap_trampolines(target, request, &unused);
    if (ok && has_unarmed_copy(target))
        catch_up_libraries(inproc, target);
    else if (!ok || !arm_for_request(inproc, target, request, &err))
        give_up_arming(inproc, target, &err);
    VECTOR_FREE(&unused);
    arena_free(&arena);
}

/* Whatever copies were in that place have gone. */
static void arm_copy(struct inproc *inproc, struct target *target, struct abi_request *request,
                     const struct module *copy) {
    address_vector unused = {0};
    struct error err;
    sampler_drain(inproc);
    VECTOR_EACH (loaded, &target->modules)
        loaded->is_unloaded = loaded->module.is_copy && loaded->module.extent.start >= copy->extent.start &&
                              loaded->module.extent.end <= copy->extent.end;
    target_drop_unloaded(inproc, target, &unused);
    unmap_trampolines(target, request, &unused);
    VECTOR_FREE(&unused);
    target_add_module(inproc, target, copy);
    target_announce_modules(inproc, target);
    if (!arm_for_request(inproc, target, request, &err))
        give_up_arming(inproc, target, &err);
}

/* Anything but a copy is left for the loader's hook, since another thread may be half-way through loading it. */
static void serve_mapped_code(struct inproc *inproc, struct target *target, struct abi_request *request) {
    struct address_range range = {(uint64_t)request->values[1], (uint64_t)request->values[2]};
    struct arena arena = {0};
    mapping_vector mappings = {0};
    module_vector found = {0};
    struct error ignored;
    if (has_missed_libraries(target))
        return catch_up_libraries(inproc, target);
    if (process_mappings(&target->process, &arena, &mappings, &ignored))
        modules_scan(&inproc->files, &target->process, &target->facts, &mappings, &found);
    VECTOR_EACH (module, &found) {
        struct address_range *extent = &module->extent;
        *extent = (struct address_range){MAX(extent->start, range.start), MIN(extent->end, range.end)};
        if (module->is_copy && extent->start < extent->end)
            arm_copy(inproc, target, request, module);
    }
    overwritten_find(inproc, target, range);
    VECTOR_FREE(&found);
    arena_free(&arena);
}

static void arm_new_program(struct inproc *inproc, struct target *target, struct hold *hold) {
    struct error err;
    target->state = arm_target(inproc, target, hold, &err) ? TARGET_ARMED : TARGET_WATCHED;
    if (target->state == TARGET_WATCHED && has_missed_libraries(target))
        target->state = TARGET_LOADING; /* it ran on meanwhile, and is left for `catch_up` */
    else if (target->state == TARGET_WATCHED)
        say_failure(inproc, &target->process, &err, "cannot arm the new program of");
}

/* Returns false if the thread is to go on waiting. */
static bool serve_loader(struct inproc *inproc, struct target *target, struct abi_request *request) {
    struct error err;
    if (target->writes_code) /* a library may be about to go */
        overwritten_find(inproc, target, (struct address_range){0, UINT64_MAX});
    if (!target_has_loaded(target))
        return true;
    if (target->state == TARGET_ARMED)
        update_libraries(inproc, target, request);
    if (target->state != TARGET_LOADING)
        return true;
    sampler_drain(inproc);
    target_refresh(inproc, target, &err);
    target_finish_loading(target);
    if (!target->is_launched || target->has_run) {
        arm_new_program(inproc, target, NULL);
        return true;
    }
    /* A command does not begin without its probes, whatever keeps dowse. */
    change_state(request, ABI_REQUEST_TAKEN, ABI_REQUEST_KEPT);
    target->held_request = request;
    return false;
}

uint64_t requests_find_region(const struct inproc *inproc, const struct process *process) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    struct error ignored;
    uint64_t region = 0;
    process_mappings(process, &arena, &mappings, &ignored);
    VECTOR_EACH (mapping, &mappings)
        if (mapping->inode == inproc->store.inode && mapping->device == inproc->store.device && !mapping->offset)
            region = mapping->start - ABI_SHARED_AT;
    arena_free(&arena);
    return region;
}

/* Sets `err` only if the process cannot be opened. */
static bool open_if_asker(struct inproc *inproc, pid_t pid, pid_t inner_pid, struct process *process,
                          struct error *err) {
    struct process_facts facts;
    struct error ignored;
    if (pid == getpid() || target_by_pid(inproc, pid) || !process_open(process, pid, err))
        return false;
    bool is_asker = process_facts(process, &facts, &ignored) && facts.inner_pid == inner_pid &&
                    requests_find_region(inproc, process);
    if (!is_asker)
        process_close(process);
    return is_asker;
}

void requests_lose_child(struct inproc *inproc, pid_t pid, struct error *err) {
    if (!err->message[0] || err->cause == ESRCH)
        return;
    error_wrap(err, "cannot follow child %d", pid);
    notice_error(&inproc->once, err);
}

/* A child knows only the pid that it has in its own namespace. */
static struct target *add_child(struct inproc *inproc, struct subject subject, pid_t inner_pid) {
    struct process process;
    struct error err = {0};
    pid_vector pids = {0};
    pid_t refused = inner_pid;
    bool is_found = open_if_asker(inproc, inner_pid, inner_pid, &process, &err);
    if (!is_found)
        find_mappers(inproc->store.device, inproc->store.inode, &pids);
    for (size_t i = 0; i < pids.count && !is_found; i++) {
        struct error cause = {0};
        is_found = open_if_asker(inproc, pids.items[i], inner_pid, &process, &cause);
        if (cause.cause == EPERM && !pids_contain(&pids, inner_pid)) {
            refused = pids.items[i];
            err = cause;
        }
    }
    VECTOR_FREE(&pids);
    inproc->children_followed += is_found || err.cause == EPERM;
    if (!is_found)
        requests_lose_child(inproc, refused, &err);
    return is_found ? target_add(inproc, &process, subject) : NULL;
}

/* Its parent was ahead of what dowse knew of it, or was not traced, or has changed too much since. */
static void leave_for_catch_up(struct inproc *inproc, struct target *child) {
    struct error ignored;
    REGION_SET(child, missed.birth, &(bool){true}, &ignored);
    inproc->children_followed--;
    inproc->catch_up_at = clock_now();
    target_remove(inproc, child);
}

static void serve_fork(struct inproc *inproc, const struct target *from, pid_t inner_pid) {
    struct target *child = add_child(inproc, from->subject, inner_pid);
    struct error err;
    if (!child)
        return;
    child->region = from->region;
    struct abi_missed missed = catch_up_missed(&child->process, child->region);
    if (missed.libraries || missed.birth || !target_inherit_modules(inproc, child, from))
        return leave_for_catch_up(inproc, child);
    child->state = from->state;
    child->tid_word = from->tid_word;
    child->has_computed_tails = from->has_computed_tails;
    child->writes_code = from->writes_code;
    if (!region_identify(child, &err))
        say_failure(inproc, &child->process, &err, "cannot follow");
}

static void begin_after_exec(struct inproc *inproc, struct target *target, struct hold *hold) {
    struct error err;
    struct abi_exec *execs = inproc->store.shared->execs;
    for (struct abi_exec *exec = execs; exec < execs + ABI_EXEC_SLOTS; exec++)
        if (exec->inner_pid == (uint32_t)target->facts.inner_pid)
            exec->held_since = cycle_clock_now(&inproc->clock);
    target_end_program(inproc, target);
    if (!process_reopen(&target->process, &err) || !target_begin_program(inproc, target, hold, &err)) {
        say_failure(inproc, &target->process, &err, "cannot trace the new program of");
        target->state = TARGET_WATCHED;
    } else if (target->state == TARGET_READY) {
        arm_new_program(inproc, target, hold);
    }
}

/* A vfork child is not a target until its exec succeeds. */
static void serve_exec(struct inproc *inproc, struct target *asker, struct abi_request *request,
                       const struct abi_request *asked) {
    bool is_child = (int32_t)asked->inner_pid > 0 && (pid_t)asked->inner_pid != asker->facts.inner_pid;
    struct target *target = is_child ? add_child(inproc, asker->subject, (pid_t)asked->inner_pid) : asker;
    struct hold hold = {0};
    struct error err;
    enum exec_outcome outcome = EXEC_FAILED;
    pid_t tid = target && (int32_t)asked->inner_tid > 0 ? find_thread(target->process.pid, (pid_t)asked->inner_tid) : 0;
    if (target && hold_one(&hold, &target->process, tid ? tid : target->process.pid, inproc->notices, &err)) {
        request_answer(request);
        outcome = hold_through_exec(&hold);
    } else {
        if (target)
            say_failure(inproc, &target->process, &err, "cannot follow an exec of");
        request_answer(request);
    }
    if (outcome == EXEC_DONE)
        begin_after_exec(inproc, target, &hold);
    hold_release(&hold);
    if (target && is_child && outcome != EXEC_DONE) {
        inproc->children_followed--;
        target_remove(inproc, target);
    }
}

static void answer_question(pid_t pid, struct abi_request *request, enum abi_request_kind kind) {
    char path[sizeof(request->text)];
    snprintf(path, sizeof(path), "%.*s", (int)sizeof(path) - 1, request->text);
    if (kind == ABI_REQUEST_PROGENY) {
        request->values[0] = lineage_descends_from(pid, (pid_t)request->values[1]);
        return;
    }
    if (kind == ABI_REQUEST_PROCESS_FACT) {
        other_process_fact(pid, (pid_t)request->values[1], (enum abi_process_fact)request->values[2], path,
                           sizeof(path));
        request->values[0] = strtoll(path, NULL, 10);
        snprintf(request->text, sizeof(request->text), "%s", path);
        return;
    }
    struct mount_facts mount = lineage_mount_of(pid, path);
    snprintf(request->text, sizeof(request->text), "%s", kind == ABI_REQUEST_MOUNT ? mount.point : mount.filesystem);
}

/* The agent keeps its stack aligned to only 8 bytes. x86-64 */
__attribute__((force_align_arg_pointer)) void request_answer_locally(void *self, struct abi_request *request) {
    const struct inproc *inproc = self;
    answer_question((pid_t)inproc->local.config->identity.pid, request, request->kind);
}

static void ask_recorder(const struct inproc *inproc, pid_t pid, pid_t inner_tid, struct abi_request *request) {
    char text[sizeof(request->text)];
    snprintf(text, sizeof(text), "%.*s", (int)sizeof(text) - 1, request->text);
    struct engine_question question = {pid, find_thread(pid, inner_tid), text, (uint64_t)request->values[2]};
    request->values[0] = inproc->request.answer ? inproc->request.answer(inproc->request.answer_self, &question) : 0;
}

static struct target *target_by_token(const struct inproc *inproc, uint32_t token) {
    VECTOR_EACH (target, &inproc->targets)
        if ((*target)->identity.token == token)
            return *target;
    return NULL;
}

static void serve(struct inproc *inproc, struct abi_request *request) {
    const struct abi_request asked = {.kind = request->kind,
                                      .token = request->token,
                                      .inner_pid = request->inner_pid,
                                      .inner_tid = request->inner_tid};
    struct target *target = target_by_token(inproc, asked.token);
    if (asked.kind == ABI_REQUEST_FORKED) {
        const struct target *parent = target ? target : targets_departed(inproc, asked.token);
        if (parent && inproc->follows_children && request_keep(request)) {
            serve_fork(inproc, parent, (pid_t)asked.inner_pid);
            request_let_go(request);
        }
    } else if (target && asked.kind == ABI_REQUEST_LOADER) {
        if (!serve_loader(inproc, target, request))
            return;
    } else if (target && asked.kind == ABI_REQUEST_MAPPED) {
        if (target->state == TARGET_ARMED || (target->state == TARGET_LOADING && !has_missed_libraries(target)))
            update_libraries(inproc, target, request);
    } else if (target && asked.kind == ABI_REQUEST_CODE_MAPPED) {
        if (target->state == TARGET_ARMED)
            serve_mapped_code(inproc, target, request);
    } else if (target && asked.kind == ABI_REQUEST_CODE_WRITTEN) {
        target->writes_code = true;
        overwritten_find(inproc, target, (struct address_range){request->values[1], request->values[2]});
    } else if (target && (asked.kind == ABI_REQUEST_ADD_METHOD || asked.kind == ABI_REQUEST_SET_METHOD)) {
        objc_serve(inproc, target, asked.kind, request);
    } else if (target && asked.kind == ABI_REQUEST_RECORDER) {
        ask_recorder(inproc, target->process.pid, (pid_t)asked.inner_tid, request);
    } else if (target && asked.kind == ABI_REQUEST_EXEC) {
        if (request_keep(request)) {
            serve_exec(inproc, target, request, &asked);
            return stops_allow();
        }
    } else if (target) {
        answer_question(target->process.pid, request, asked.kind);
    }
    request_answer(request);
}

void requests_serve(struct inproc *inproc) {
    for (int i = 0; i < ABI_REQUEST_SLOTS; i++) {
        struct abi_request *request = &inproc->store.shared->requests[i];
        if (__atomic_load_n(&request->state, __ATOMIC_RELAXED) == ABI_REQUEST_ASKED &&
            __sync_bool_compare_and_swap(&request->state, ABI_REQUEST_ASKED, ABI_REQUEST_TAKEN))
            serve(inproc, request);
    }
}

void requests_forget(struct inproc *inproc, const struct target *target) {
    for (int i = 0; i < ABI_REQUEST_SLOTS; i++) {
        struct abi_request *request = &inproc->store.shared->requests[i];
        if (request->token == target->identity.token && request->inner_pid == (uint32_t)target->facts.inner_pid)
            __sync_bool_compare_and_swap(&request->state, ABI_REQUEST_ANSWERED, ABI_REQUEST_FREE);
    }
}
