#include "serve/opening.h"

#include "base/file.h"
#include "cprobe/cprobe.h"
#include "recording/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct opening {
    char path[PATH_MAX];
    bool is_log, trusts;
    string_vector unrun; /* the libraries whose format routines the log asks for in vain */
};

static const char *link_path(const struct run *run, const struct opening *opening) {
    return opening->is_log ? run_path(run, "log") : run_recording_path(run);
}

static uint64_t find_run(const struct runs *runs, struct arena *arena, const struct opening *opening) {
    address_vector numbers = runs_list(runs, arena);
    VECTOR_EACH (number, &numbers) {
        struct run run = runs_at(runs, arena, *number);
        char target[PATH_MAX];
        if (realpath(link_path(&run, opening), target) && string_equals(target, opening->path))
            return *number;
    }
    return 0;
}

/* In another process, since format routines may print, crash or exit. */
static bool convert_log(const struct run *run, const struct opening *opening, struct error *err) {
    const char *draft = run_path(run, arena_printf(run->arena, "draft-%d", gettid()));
    struct child reporter = {.arena = run->arena};
    child_add(&reporter, "report", "--recording", draft, opening->path, opening->unrun.count ? "--raw" : NULL, NULL);
    int output = open(run_path(run, "output"), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int messages = memfd_create("messages", MFD_CLOEXEC);
    reporter.descriptors[STDOUT_FILENO] = output;
    reporter.descriptors[STDERR_FILENO] = messages;
    pid_t pid = output >= 0 && messages >= 0 ? child_start(&reporter, err)
                                             : error_from_errno(err, errno, "cannot write in %s", run->folder);
    bool ok = pid && child_succeeds(pid, messages, err) &&
              (rename(draft, run_recording_path(run)) == 0 || error_from_errno(err, errno, "the log was not read"));
    unlink(draft);
    if (output >= 0)
        close(output);
    if (messages >= 0)
        close(messages);
    return ok;
}

static bool write_about(const struct run *run, const struct opening *opening, struct error *err) {
    struct text about = {0};
    struct json_writer json = {.out = &about};
    json_begin_object(&json);
    json_write_string(json_key(&json, "title"), path_basename(opening->path));
    json_write_string(json_key(&json, "file"), opening->path);
    if (opening->is_log) {
        json_begin_array(json_key(&json, "unrun_formatters"));
        VECTOR_EACH (library, &opening->unrun)
            json_write_string(&json, *library);
        json_end_array(&json);
    }
    json_end_object(&json);
    bool ok = run_write(run, "about", about.bytes, err);
    text_free(&about);
    return ok;
}

static bool examine(struct opening *opening, struct arena *arena, const char *path, struct error *err) {
    opening->is_log = cprobe_is_log(path);
    if (opening->is_log)
        return opening->trusts || cprobe_log_formatters(path, arena, &opening->unrun, err);
    struct recording *recording = recording_open(path, err);
    if (recording)
        recording_close(recording);
    return recording != NULL;
}

static bool fill(const struct run *run, const struct opening *opening, struct error *err) {
    return (!opening->is_log || convert_log(run, opening, err)) && write_about(run, opening, err);
}

uint64_t opening_make_run(const struct runs *runs, struct arena *arena, const char *path, bool trusts,
                          struct error *err) {
    struct opening opening = {.trusts = trusts};
    if (!examine(&opening, arena, path, err))
        return 0;
    if (!realpath(path, opening.path))
        return error_from_errno(err, errno, "cannot open %s", path);
    struct run run = runs_at(runs, arena, find_run(runs, arena, &opening));
    if (run.number)
        return !opening.is_log || fill(&run, &opening, err) ? run.number : 0;
    run = runs_at(runs, arena, runs_create(runs, arena, err));
    if (!run.number)
        return 0;
    if (symlink(opening.path, link_path(&run, &opening)) != 0)
        error_from_errno(err, errno, "cannot link %s", path);
    else if (fill(&run, &opening, err))
        return run.number;
    run_remove(&run);
    return 0;
}
