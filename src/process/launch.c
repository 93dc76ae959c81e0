#include "process/launch.h"

#include "base/clock.h"
#include "process/inheritance.h"
#include "process/last_words.h"
#include "process/privilege.h"
#include "process/proc.h"
#include "process/refusal.h"
#include "process/tracee.h"
#include "process/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_RUN_STATUS = 127 };

/* All that the child needs, since it may not allocate. */
struct plan {
    struct arena arena;
    const struct launch_request *request;
    char **environment;
    const char *path;  /* as the child sees it, from its own folder */
    char **shell_argv; /* NULL, or how to run it as a script that has no #! line */
};

static const char *seen_from_here(struct plan *plan, const char *path) {
    const char *directory = plan->request->directory;
    return directory && path[0] != '/' ? arena_printf(&plan->arena, "%s/%s", directory, path) : path;
}

static const char *search_path(char **environment) {
    for (char **variable = environment; *variable; variable++)
        if (string_starts_with(*variable, "PATH="))
            return *variable + strlen("PATH=");
    return "/usr/local/bin:/usr/bin:/bin";
}

/* Like a shell, falls back on a file that is not executable, so that the error says so. */
static const char *look_up(struct plan *plan, const char *name) {
    const char *fallback = NULL;
    char *rest = arena_strdup(&plan->arena, search_path(plan->environment));
    for (const char *folder = strsep(&rest, ":"); folder; folder = strsep(&rest, ":")) {
        const char *path = arena_printf(&plan->arena, "%s/%s", *folder ? folder : ".", name);
        const char *here = seen_from_here(plan, path);
        struct stat file;
        if (stat(here, &file) != 0 || !S_ISREG(file.st_mode))
            continue;
        if (access(here, X_OK) == 0)
            return path;
        fallback = fallback ? fallback : path;
    }
    return fallback;
}

static bool is_text(const char *path) {
    char start[80];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    ssize_t length = read(file, start, sizeof(start));
    close(file);
    return length >= 0 && !memchr(start, '\0', (size_t)length);
}

static char **shell_argv(struct plan *plan) {
    VECTOR(char *) words = {0};
    VECTOR_PUSH_IN(&plan->arena, &words, arena_strdup(&plan->arena, "/bin/sh"));
    VECTOR_PUSH_IN(&plan->arena, &words, arena_strdup(&plan->arena, plan->path));
    for (char **word = plan->request->argv + 1; *word; word++)
        VECTOR_PUSH_IN(&plan->arena, &words, *word);
    VECTOR_PUSH_IN(&plan->arena, &words, NULL);
    return words.items;
}

static bool make_plan(struct plan *plan, struct error *err) {
    const struct launch_request *request = plan->request;
    const char *name = request->argv[0];
    plan->environment = request->environment ? request->environment : environ;
    if (request->directory && access(seen_from_here(plan, "."), X_OK) != 0)
        return error_from_errno(err, errno, "cannot enter %s", request->directory);
    plan->path = strchr(name, '/') ? name : look_up(plan, name);
    if (!plan->path) {
        error_set(err, "command not found");
        err->cause = ENOENT;
        if (strchr(name, '='))
            return error_remedy(err, "set the variable before dowse, whose environment the command gets");
        if (*name && access(seen_from_here(plan, name), X_OK) == 0)
            return error_remedy(err, "the current folder is not in PATH: write ./%s", name);
        return error_remedy(err, "check the name and PATH, or give the program's path");
    }
    const char *here = seen_from_here(plan, plan->path);
    const char *privilege = privilege_lost_by_tracing(here);
    if (privilege) {
        error_set(err, "it is %s, and would run without its privileges when traced", privilege);
        return error_remedy(err, "run dowse as root");
    }
    plan->shell_argv = is_text(here) ? shell_argv(plan) : NULL;
    return true;
}

/* The first terminal that a session's leader opens becomes the session's own. */
static bool enter_terminal(const char *path) {
    int terminal = setsid() < 0 ? -1 : open(path, O_RDWR);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (terminal < 0 || dup2(terminal, stream) < 0)
            return false;
    return terminal <= STDERR_FILENO || close(terminal) == 0;
}

/* Waits for dowse's word that it is traced, and sends errno back if the exec fails. */
static _Noreturn void run_child(const struct plan *plan, int channel) {
    char word;
    if (read(channel, &word, 1) != 1)
        _exit(CANNOT_RUN_STATUS);
    inheritance_restore();
    if ((!plan->request->terminal || enter_terminal(plan->request->terminal)) &&
        (!plan->request->directory || chdir(plan->request->directory) == 0)) {
        execve(plan->path, plan->request->argv, plan->environment);
        if (errno == ENOEXEC && plan->shell_argv)
            execve(plan->shell_argv[0], plan->shell_argv, plan->environment);
    }
    int cause = errno;
    send(channel, &cause, sizeof(cause), MSG_NOSIGNAL);
    _exit(CANNOT_RUN_STATUS);
}

/* With every signal blocked, so that none of dowse's handlers runs in the child. */
static pid_t fork_child(const struct plan *plan, const int channel[2]) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t pid = fork();
    if (pid == 0) {
        close(channel[0]);
        run_child(plan, channel[1]);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return pid;
}

static bool explain_failed_exec(struct plan *plan, int channel, struct error *err) {
    int cause = 0;
    if (recv(channel, &cause, sizeof(cause), MSG_DONTWAIT) != sizeof(cause))
        return error_set(err, "it was killed before it started");
    error_set(err, "%s", strerror(cause));
    err->cause = cause;
    if (cause == ENOENT && access(seen_from_here(plan, plan->path), F_OK) == 0)
        return error_remedy(err, "the file exists, but its #! interpreter or its dynamic loader does not");
    if (cause == ENOENT)
        return error_remedy(err, "check the program's path");
    if (cause == EACCES)
        return error_remedy(err, "check that it is a file, and executable (chmod +x)");
    return cause == ENOEXEC ? error_remedy(err, "check that it is an x86-64 Linux program") : false;
}

static bool run_to_exec(struct plan *plan, struct hold *hold, int channel, struct error *err) {
    struct held_thread thread = {.tid = hold->process->pid};
    if (!tracee_seize(thread.tid))
        return refusal_explain(thread.tid, errno, "ptrace", err);
    send(channel, "", 1, MSG_NOSIGNAL);
    for (struct stop stop; (stop = tracee_wait(hold, thread.tid, UINT64_MAX)).kind != STOP_EXEC;) {
        if (stop.kind == STOP_GONE)
            return explain_failed_exec(plan, channel, err);
        tracee_request(PTRACE_CONT, thread.tid, 0, (uint64_t)stop.signal);
    }
    tracee_resume_to_clean_stop(thread.tid, 0);
    if (tracee_settle(hold, thread.tid, UINT64_MAX, NULL) != STOP_CLEAN || !tracee_capture(&thread))
        return refusal_ended(err);
    VECTOR_PUSH(&hold->threads, thread);
    return true;
}

static bool start(struct plan *plan, struct process *process, struct hold *hold, struct error *err) {
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        return error_from_errno(err, errno, "socketpair");
    pid_t pid = fork_child(plan, channel);
    bool ok = pid > 0 || error_from_spawn(err, errno, "fork");
    last_words_remember_child(pid);
    close(channel[1]);
    process->pid = MAX(pid, 0);
    if (ok)
        witness_start();
    ok = ok && run_to_exec(plan, hold, channel[0], err) && process_open(process, pid, err);
    witness_await();
    close(channel[0]);
    if (!ok) {
        launch_kill(process);
        VECTOR_FREE(&hold->threads);
    }
    return ok;
}

bool launch(const struct launch_request *request, const struct notices *notices, struct process *process,
            struct hold *hold, struct error *err) {
    *process = (struct process){.pidfd = -1, .memory = -1, .root = -1};
    *hold = (struct hold){.process = process, .notices = notices};
    struct plan plan = {.request = request};
    bool ok = process_check_proc(err) && make_plan(&plan, err) && start(&plan, process, hold, err);
    arena_free(&plan.arena);
    return ok || error_wrap(err, "cannot run %s", request->argv[0]);
}

bool launch_reap(const struct process *process, int *status) {
    /* waitpid() alone would also collect a stop of a child that is held. */
    siginfo_t info = {0};
    bool is_reaped = process->pid > 0 && waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                     info.si_pid != 0 && info.si_code != CLD_TRAPPED &&
                     waitpid(process->pid, status, WNOHANG) == process->pid;
    if (is_reaped)
        witness_stop();
    return is_reaped;
}

void launch_kill(const struct process *process) {
    /* Until it is reaped the pid cannot be reused; after that, it is not dowse's to kill. */
    siginfo_t info;
    if (process->pid <= 0 || waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        return;
    pid_vector tids = {0};
    proc_list_threads(process->pid, &tids);
    kill(process->pid, SIGKILL);
    /* Threads that are still held must be reaped first. For the others this fails at once. */
    VECTOR_PUSH(&tids, process->pid);
    for (size_t i = 0; i < tids.count; i++) {
        if (tids.items[i] == process->pid && i + 1 < tids.count)
            continue;
        int status = 0;
        pid_t reaped;
        do
            reaped = waitpid(tids.items[i], &status, __WALL);
        while (reaped < 0 ? errno == EINTR : WIFSTOPPED(status));
    }
    VECTOR_FREE(&tids);
    witness_stop();
}
