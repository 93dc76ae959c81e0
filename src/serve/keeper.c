#include "serve/keeper.h"

#include "base/file.h"
#include "serve/runs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUND_MILLISECONDS = 50, LAST_PIECES = 64, PIECE_SIZE = 4096 };

struct keeper {
    int terminal, device; /* the two sides of a pseudo-terminal */
    int input, output;
    char typed[PIECE_SIZE]; /* read from `input`, and not yet taken by the terminal */
    size_t typed_size;
    pid_t recorder;
    bool is_stopping;
};

static bool open_files(struct keeper *keeper, const struct run *run, struct error *err) {
    keeper->output = open(run_path(run, "output"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    keeper->input = open(run_path(run, "input"), O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (keeper->output < 0 || keeper->input < 0)
        return error_from_errno(err, errno, "cannot open the files in %s", run->folder);
    if (openpty(&keeper->terminal, &keeper->device, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = 100}) != 0)
        return error_from_errno(err, errno, "cannot make a terminal");
    fcntl(keeper->terminal, F_SETFL, O_NONBLOCK);
    return true;
}

/* On a full disk the text is lost, and the program goes on. */
static bool copy_output(const struct keeper *keeper) {
    char piece[PIECE_SIZE];
    struct error ignored;
    ssize_t size = read(keeper->terminal, piece, sizeof(piece));
    if (size > 0)
        file_write_all(keeper->output, piece, (size_t)size, &ignored);
    return size > 0;
}

static void copy_input(struct keeper *keeper) {
    if (!keeper->typed_size) {
        ssize_t size = read(keeper->input, keeper->typed, sizeof(keeper->typed));
        keeper->typed_size = size > 0 ? (size_t)size : 0;
    }
    ssize_t taken = keeper->typed_size ? write(keeper->terminal, keeper->typed, keeper->typed_size) : 0;
    if (taken > 0) {
        keeper->typed_size -= (size_t)taken;
        memmove(keeper->typed, keeper->typed + taken, keeper->typed_size);
    }
}

/* Each request is a Ctrl-C for all in the run's own process group. */
static void stop(struct keeper *keeper) {
    kill(getpgrp() == getsid(0) ? 0 : keeper->recorder, SIGINT);
    keeper->is_stopping = true;
}

static bool has_ended(pid_t pid) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static void serve(struct keeper *keeper, const volatile sig_atomic_t *interrupted) {
    while (!has_ended(keeper->recorder)) {
        struct pollfd events[] = {
            {.fd = KEEPER_CONTROL, .events = POLLIN},
            {.fd = keeper->typed_size ? -1 : keeper->input, .events = POLLIN},
            {.fd = keeper->terminal, .events = POLLIN},
        };
        poll(events, COUNT_OF(events), ROUND_MILLISECONDS);
        char requests[PIECE_SIZE];
        bool is_asked = events[0].revents && read(KEEPER_CONTROL, requests, sizeof(requests)) > 0;
        if (is_asked || (*interrupted && !keeper->is_stopping))
            stop(keeper);
        copy_input(keeper);
        copy_output(keeper);
    }
    for (int i = 0; i < LAST_PIECES && copy_output(keeper); i++)
        continue;
}

static bool keep(struct keeper *keeper, const struct run *run, char **words, const volatile sig_atomic_t *interrupted,
                 struct error *err) {
    /* stderr is no terminal, so that the recorder draws no progress there. */
    struct child recorder = {.arena = run->arena, .descriptors = {keeper->device, keeper->device, keeper->output}};
    for (; *words; words++)
        child_add(&recorder, *words, NULL);
    keeper->recorder = child_start(&recorder, err);
    if (!keeper->recorder)
        return false;
    serve(keeper, interrupted);
    return run_write(run, "status", arena_printf(run->arena, "%d", child_wait(keeper->recorder)), err);
}

bool keeper_run(const char *folder, char **words, const volatile sig_atomic_t *interrupted, struct error *err) {
    struct arena arena = {0};
    struct run run = {.arena = &arena, .folder = folder};
    struct keeper keeper = {0};
    bool ok = open_files(&keeper, &run, err);
    pid_t pid = ok ? fork() : 1;
    if (pid < 0)
        ok = error_from_spawn(err, errno, "fork");
    if (pid == 0) {
        dup2(keeper.output, STDERR_FILENO);
        ok = keep(&keeper, &run, words, interrupted, err);
    }
    arena_free(&arena);
    return ok;
}
