#include "process/refusal.h"

#include "base/file.h"
#include "process/proc.h"
#include "process/process.h"

#include <errno.h>
#include <linux/capability.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum yama_scope { YAMA_OFF, YAMA_DESCENDANTS, YAMA_ADMINISTRATOR, YAMA_NOBODY };

bool refusal_ended(struct error *err) {
    error_set(err, "the process has ended");
    err->cause = ESRCH;
    return false;
}

bool refusal_traced_by(pid_t tracer, struct error *err) {
    struct text name = {0};
    proc_read(tracer, "comm", &name);
    error_set(err, "process %d (%.*s) is already tracing it", tracer, (int)strcspn(text_string(&name), "\n"),
              text_string(&name));
    text_free(&name);
    err->cause = EBUSY;
    return error_remedy(err, "detach that debugger, then run dowse again; it may attach again once dowse is tracing");
}

static long yama_scope(void) {
    struct text text = {0};
    struct error ignored;
    file_read("/proc/sys/kernel/yama/ptrace_scope", 64, &text, &ignored);
    long scope = strtol(text_string(&text), NULL, 10);
    text_free(&text);
    return scope;
}

bool refusal_spares_only_descendants(void) {
    return yama_scope() == YAMA_DESCENDANTS && !proc_we_can(CAP_SYS_PTRACE);
}

static void blame_owner(uid_t owner, struct error *err) {
    const struct passwd *user = getpwuid(owner);
    if (user)
        error_set(err, "permission denied: it belongs to another user, %s", user->pw_name);
    else
        error_set(err, "permission denied: it belongs to another user, uid %u", owner);
    error_remedy(err, "run dowse as that user, or as root with sudo");
}

/* The kernel hands the /proc files of such a process to root. */
static bool is_undumpable(pid_t tid) {
    struct stat file;
    return stat(proc_path(tid, "mem").text, &file) == 0 && file.st_uid != geteuid();
}

static void blame_policy(pid_t tid, const struct proc_status *status, const char *action, struct error *err) {
    bool privileged = proc_we_can(CAP_SYS_PTRACE);
    long scope = yama_scope();
    if (scope >= YAMA_NOBODY) {
        error_set(err, "permission denied: kernel.yama.ptrace_scope is %ld, which forbids all tracing", scope);
        error_remedy(err, "lower that setting and reboot, or use -x engine=kernel as root");
    } else if (!privileged && status->uid != geteuid()) {
        blame_owner(status->uid, err);
    } else if (!privileged && (status->effective_uid != status->uid || is_undumpable(tid))) {
        error_set(err, "permission denied: it is set-user-ID, has changed its user, or has made itself undumpable");
        error_remedy(err, "run dowse as root with sudo");
    } else if (!privileged && scope == YAMA_DESCENDANTS) {
        error_set(err,
                  "permission denied: kernel.yama.ptrace_scope is 1, so only root may attach to a running process");
        error_remedy(err, START_IT_INSTEAD ", run dowse with sudo, or: sudo sysctl kernel.yama.ptrace_scope=0");
    } else if (!privileged && scope == YAMA_ADMINISTRATOR) {
        error_set(err, "permission denied: kernel.yama.ptrace_scope is 2, so only root may trace");
        error_remedy(err, "run dowse with sudo, or: sudo sysctl kernel.yama.ptrace_scope=0");
    } else {
        error_set(err,
                  "permission denied for %s: it has a group or a capability that dowse lacks, or a security "
                  "policy forbids it",
                  action);
        error_remedy(err, "run dowse as root; in a container, add the capability SYS_PTRACE");
    }
}

bool refusal_explain(pid_t tid, int cause, const char *action, struct error *err) {
    struct proc_status status;
    if (cause == ESRCH || !proc_status(tid, &status) || !status.has_memory)
        return refusal_ended(err);
    if (cause != EPERM && cause != EACCES)
        return error_from_errno(err, cause, "%s", action);
    blame_policy(tid, &status, action, err);
    err->cause = EPERM;
    return false;
}
