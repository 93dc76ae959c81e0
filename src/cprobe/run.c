/* `dowse run`: gets the run-time library into a program, answers its two questions, and waits. */
#include "cprobe/run.h"

#include "base/clock.h"
#include "process/ending.h"
#include "process/find.h"
#include "process/launch.h"
#include "process/limits.h"
#include "process/presence.h"
#include "process/stops.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define FINISH_PATIENCE (10 * SECOND)
#define FIRST_PAUSE (32 * MILLISECOND)
#define LAST_PAUSE (256 * MILLISECOND)

enum { POLL_MILLISECONDS = 20, SIGNAL_STATUS = 128, MANY_RUNS = 8 };

static uint32_t step_of(const struct probe_run *run) {
    return __atomic_load_n(&run->control->step, __ATOMIC_ACQUIRE);
}

static bool has_ended(struct probe_run *run) {
    if (!run->has_ended)
        run->has_ended =
            run->request->command ? launch_reap(&run->process, &run->status) : !process_is_alive(&run->process);
    return run->has_ended;
}

static bool open_libraries(struct probe_run *run, struct error *err) {
    struct control *control = run->control;
    struct image *program = run->modules.items[0].file->image;
    for (size_t i = 0; i < run->request->libraries.count; i++) {
        struct probe_library *library = &run->libraries[i];
        if (!library_identify(library, &run->arena, &run->request->libraries.items[i], err) ||
            !library_open(library, program, err))
            return false;
        control->libraries[i].path = control_add_text(run, library->file.path);
        control->libraries[i].word_count = (uint32_t)library->argc;
        control->libraries[i].words = control->text_size;
        for (char **word = library->argv; *word; word++)
            if (!control_add_text(run, *word))
                return error_set(err, "the parameters are too long");
        control->library_count++;
    }
    return true;
}

/* Nothing has been done to the process yet. */
static bool prepare(struct probe_run *run, struct error *err) {
    bool is_fit = process_facts(&run->process, &run->facts, err) && load_scan_modules(run, &run->modules, err) &&
                  load_check_program(image_facts(run->modules.items[0].file->image), err);
    return (is_fit || error_wrap(err, "cannot probe %s in C", run->facts.name)) && open_libraries(run, err) &&
           log_file_create(run, err) && control_place(run, err);
}

static bool start_command(struct probe_run *run, struct error *err) {
    struct hold hold = {0};
    if (!preload_launch(run, &hold, err))
        return false;
    bool ok = process_facts(&run->process, &run->facts, err) &&
              (!run->facts.is_started_by_loader || launch_await_libraries(&hold, err)) && prepare(run, err);
    if (!ok)
        launch_kill(&run->process);
    hold_release(&hold);
    return ok;
}

static bool attach(struct probe_run *run, struct error *err) {
    pid_t pid = run->request->pid;
    if (!process_open(&run->process, pid, err) || !calls_make_way(&run->process, run->notices, err))
        return error_wrap(err, "cannot attach to %d", pid);
    if (!prepare(run, err))
        return false;
    run->errand = (struct errand){load_libc_function(run, "dlopen"), .text = run->runtime.path, .number = RTLD_NOW};
    stops_defer(); /* until the probes have started, since the thread that loads them cannot give up half-way */
    return load_send_errand(run, err) || error_wrap(err, "cannot attach to %d", pid);
}

static bool explain_failure(struct probe_run *run, struct error *err) {
    const char *failure = run->control->failure;
    if (*failure)
        return error_set(err, "%.*s", (int)sizeof(run->control->failure), failure);
    if (run->has_ended)
        return error_set(err, "%s ended before its probes started", run->facts.name);
    error_set(err, "%s could not load the probes", run->facts.name);
    if (run->earlier_runs >= MANY_RUNS)
        return error_remedy(
            err, "the libraries of %zu earlier attaches may have used up its spare thread-local storage; restart it",
            run->earlier_runs);
    const char *limit = process_nearest_limit(&run->process, run->facts.locks_memory);
    if (limit)
        return error_remedy(
            err, "they need about 4 MB and a descriptor: check its `%s`, and that it is the same user as dowse", limit);
    return error_remedy(err, "run dowse as the same user as the program, and in the same container");
}

/* A sanitizer that dislikes the layout of memory starts the program anew. */
static bool publish_symbols(struct probe_run *run, struct error *err) {
    return process_reopen(&run->process, err) && process_facts(&run->process, &run->facts, err) &&
           load_scan_modules(run, &run->modules, err) && symbol_table_publish(run, err);
}

static bool answer(struct probe_run *run, uint32_t step, struct error *err) {
    bool ok = step == STEP_WANTS_SYMBOLS ? publish_symbols(run, err) : slots_read(run, err) && sites_arm(run, err);
    __atomic_store_n(&run->control->step, ok ? step + 1 : STEP_FAILED, __ATOMIC_RELEASE);
    return ok;
}

static bool start_probes(struct probe_run *run, struct error *err) {
    for (uint32_t expected = STEP_WANTS_SYMBOLS;; clock_sleep(MILLISECOND / 2)) {
        uint64_t result = 0;
        bool is_over = has_ended(run) || errand_is_done(&run->errand, &run->process, &result);
        uint32_t step = step_of(run);
        if (step == STEP_RUNNING || step == STEP_FINISHED)
            return true;
        if (is_over || step == STEP_FAILED)
            return explain_failure(run, err);
        if (run->request->interruption->requested)
            return error_set(err, "interrupted");
        if (step == expected && !answer(run, step, err))
            return false;
        expected = step == expected ? STEP_WANTS_PATCHES : expected;
    }
}

/* A launched program keeps its probes while it deals with the user's signal. */
static void await_end(struct probe_run *run) {
    struct ending ending = {
        .process = &run->process, .interruption = run->request->interruption, .notices = run->notices};
    while (!has_ended(run)) {
        bool is_interrupted = run->request->interruption->requested;
        if (is_interrupted && !run->request->command)
            return;
        if (is_interrupted)
            ending_advance(&ending);
        presence_show(&run->control->presence);
        log_file_tend(run);
        hold_release_stragglers();
        if (step_of(run) == STEP_RUNNING)
            late_await(run, POLL_MILLISECONDS);
        else
            poll(&(struct pollfd){.fd = run->process.pidfd, .events = POLLIN}, 1, POLL_MILLISECONDS);
    }
}

/* Returns whether the thread was in an action, and asks to be sent again. */
static bool try_finishing(struct probe_run *run, bool is_last) {
    struct error err;
    uint64_t asks_again = 0;
    run->errand = (struct errand){run->control->finish, .text = "", .number = is_last};
    if (!load_send_errand(run, &err) && !has_ended(run)) {
        load_remedy_once_running(&err);
        error_wrap(&err, "cannot run the on_exit actions");
        notice_error(run->notices, &err);
        return false;
    }
    for (uint64_t deadline = clock_now() + FINISH_PATIENCE;
         !has_ended(run) && !errand_is_done(&run->errand, &run->process, &asks_again) && clock_now() < deadline;)
        clock_sleep(MILLISECOND);
    return asks_again && !is_last;
}

static void run_exit_actions(struct probe_run *run) {
    pid_vector mappers = {0};
    struct stat file = {0};
    fstat(run->control_file.descriptor, &file);
    find_mappers(file.st_dev, file.st_ino, &mappers);
    bool has_library = false; /* an exec has taken it away */
    VECTOR_EACH (pid, &mappers)
        has_library |= *pid == run->process.pid;
    VECTOR_FREE(&mappers);
    if (!has_library)
        return;
    /* Each errand leaves its pages, so there are few, ever further apart. */
    for (uint64_t pause = FIRST_PAUSE; try_finishing(run, pause > LAST_PAUSE); pause *= 2)
        clock_sleep(pause);
}

/* Children that it forked have the patches too. */
static void remove_patches(struct probe_run *run) {
    struct stat file = {0};
    pid_vector pids = {0};
    fstat(run->control_file.descriptor, &file);
    if (!has_ended(run) || run->control->forks)
        find_mappers(file.st_dev, file.st_ino, &pids);
    VECTOR_EACH (pid, &pids) {
        struct process process;
        struct error err;
        if (!process_open(&process, *pid, &err))
            continue;
        if (!calls_remove(&process, run->notices, &err) && process_is_alive(&process))
            notice(run->notices, "process %d keeps its probes, switched off: %s", *pid, err.message);
        process_close(&process);
    }
    VECTOR_FREE(&pids);
}

static void report_end(struct probe_run *run) {
    const struct control *control = run->control;
    if (run->request->command && WIFSIGNALED(run->status))
        notice(run->notices, "pid %d terminated by SIG%s", run->process.pid,
               sigabbrev_np(WTERMSIG(run->status)) ?: "RT");
    if (control->had_fatal_error)
        notice(run->notices,
               "a probe's fatal error switched the probes off, so their last on_exit actions did not run");
    else if (control->went_strict)
        notice(
            run->notices,
            "pid %d entered seccomp's strict mode, which ends its probes with no on_exit; run it without its sandbox",
            run->process.pid);
    else if (step_of(run) == STEP_RUNNING && control->exec_path[0])
        notice(run->notices,
               "pid %d called exec, which ends its probes with no on_exit; to probe %.*s, run that itself",
               run->process.pid, (int)sizeof(control->exec_path), control->exec_path);
    else if (step_of(run) == STEP_RUNNING && run->has_ended && !WIFSIGNALED(run->status))
        notice(run->notices, "pid %d called exec or _exit, or was killed, so its last on_exit actions did not run",
               run->process.pid);
    for (size_t i = 0; i < RUNNING_LIMIT && run->has_ended && step_of(run) != STEP_FINISHED; i++) {
        uint32_t type = control->running[i].type;
        if (type - 1 < TYPE_LIMIT)
            notice(run->notices, "thread %u was running the probe at %s",
                   control->running[i].tid ?: (uint32_t)run->process.pid, control_text(run, control->types[type - 1]));
    }
    unprobed_tell_at_end(run);
}

static void run_close(struct probe_run *run) {
    log_file_close(run);
    control_close(run);
    memory_file_close(&run->runtime);
    for (size_t i = 0; i < LIBRARY_LIMIT; i++)
        memory_file_close(&run->libraries[i].file);
    if (run->request->command && !run->has_ended)
        launch_kill(&run->process);
    process_close(&run->process);
    VECTOR_FREE(&run->modules);
    module_files_close(&run->files);
    text_free(&run->symbols);
    map_free(&run->told);
    arena_free(&run->arena);
}

bool cprobe_run(const struct cprobe_request *request, int *status, struct error *err) {
    struct probe_run run = {.request = request,
                            .notices = request->notices,
                            .files.notices = request->notices,
                            .process = {.pidfd = -1, .memory = -1, .root = -1}};
    if (request->libraries.count > LIBRARY_LIMIT || request->log_count > LOG_FILE_LIMIT)
        return error_set(err, "the most is %d libraries, and %d files in a ring", LIBRARY_LIMIT, LOG_FILE_LIMIT);
    bool is_loading = control_open(&run, err) && embedded_runtime(&run.runtime, run.control_file.path, err) &&
                      (request->command ? start_command(&run, err) : attach(&run, err));
    bool ok = run.has_started = is_loading && start_probes(&run, err);
    if (run.errand.text)
        stops_allow();
    if (ok && !request->command) {
        late_update(&run); /* other threads ran on while the probes started */
        notice(run.notices, "probing pid %d; Ctrl-C detaches", run.process.pid);
    }
    if (ok) {
        await_end(&run);
        late_stop(&run);
    }
    if (ok && !run.has_ended) {
        unprobed_tell_of_overwritten(&run);
        run_exit_actions(&run);
    }
    if (run.is_patched && (ok || !request->command))
        remove_patches(&run);
    if (ok || (is_loading && run.has_ended))
        report_end(&run);
    *status = WIFSIGNALED(run.status) ? SIGNAL_STATUS + WTERMSIG(run.status) : WEXITSTATUS(run.status);
    run_close(&run);
    return ok;
}
