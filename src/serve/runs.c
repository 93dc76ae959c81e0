#include "serve/runs.h"

#include "base/file.h"
#include "serve/keeper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

bool runs_open(struct runs *runs, struct arena *arena, struct error *err) {
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (state && state[0] == '/')
        runs->folder = arena_printf(arena, "%s/dowse/runs", state);
    else if (home && home[0] == '/')
        runs->folder = arena_printf(arena, "%s/.local/state/dowse/runs", home);
    else
        error_set(err, "there is no home folder to keep the runs in");
    return (runs->folder && file_make_folders(runs->folder, 0700, err)) ||
           error_remedy(err, "set XDG_STATE_HOME to a folder that you may write");
}

address_vector runs_list(const struct runs *runs, struct arena *arena) {
    address_vector numbers = {0};
    DIR *listing = opendir(runs->folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *end;
        uint64_t number = strtoull(entry->d_name, &end, 10);
        if (number && !*end)
            VECTOR_PUSH_IN(arena, &numbers, number);
    }
    if (listing)
        closedir(listing);
    addresses_sort(&numbers);
    return numbers;
}

struct run runs_at(const struct runs *runs, struct arena *arena, uint64_t number) {
    return (struct run){arena, arena_printf(arena, "%s/%" PRIu64, runs->folder, number), number};
}

uint64_t runs_create(const struct runs *runs, struct arena *arena, struct error *err) {
    address_vector numbers = runs_list(runs, arena);
    for (uint64_t number = numbers.count ? numbers.items[numbers.count - 1] + 1 : 1;; number++) {
        if (mkdir(runs_at(runs, arena, number).folder, 0700) == 0)
            return number;
        if (errno != EEXIST)
            return error_from_errno(err, errno, "cannot make a folder in %s", runs->folder);
    }
}

bool run_exists(const struct run *run, struct error *err) {
    return access(run->folder, F_OK) == 0 || error_set(err, "there is no run %" PRIu64, run->number);
}

const char *run_path(const struct run *run, const char *name) {
    return arena_printf(run->arena, "%s/%s", run->folder, name);
}

const char *run_recording_path(const struct run *run) {
    return run_path(run, "run.dowse");
}

bool run_write(const struct run *run, const char *name, const char *contents, struct error *err) {
    return file_replace(run_path(run, name), contents, strlen(contents), err);
}

/* The control FIFO is open before the keeper exists, so the run is never seen as over before it has begun. */
bool run_start(const struct run *run, const struct child *command, struct error *err) {
    const char *control_path = run_path(run, "control");
    if (mkfifo(control_path, 0600) != 0 || mkfifo(run_path(run, "input"), 0600) != 0)
        return error_from_errno(err, errno, "cannot make a FIFO in %s", run->folder);
    int control = open(control_path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (control < 0)
        return error_from_errno(err, errno, "cannot open %s", control_path);
    struct child keeper = *command;
    keeper.words = (string_vector){0};
    keeper.descriptors[KEEPER_CONTROL] = control;
    keeper.has_own_session = true;
    child_add(&keeper, "ui", KEEPER_FLAG, run->folder, NULL);
    VECTOR_EACH (word, &command->words)
        child_add(&keeper, *word, NULL);
    pid_t pid = child_start(&keeper, err);
    close(control);
    if (!pid || child_wait(pid) == 0)
        return pid != 0;
    error_set(err, "the recorder did not start");
    return error_remedy(err, "check the environment that you gave: dowse runs in it too");
}

static int open_fifo(const struct run *run, const char *name) {
    return open(run_path(run, name), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
}

bool run_is_recording(const struct run *run) {
    int control = open_fifo(run, "control");
    if (control >= 0)
        close(control);
    return control >= 0;
}

bool run_send(const struct run *run, const char *fifo, const char *text, struct error *err) {
    int descriptor = open_fifo(run, fifo);
    if (descriptor < 0)
        return error_set(err, "run %" PRIu64 " is over", run->number);
    bool ok = file_write_all(descriptor, text, strlen(text), err);
    close(descriptor);
    return ok || error_wrap(err, "the program is not reading its input");
}

void run_remove(const struct run *run) {
    DIR *listing = opendir(run->folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(run->folder);
}
