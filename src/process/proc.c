#include "process/proc.h"

#include "base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct proc_path proc_path(pid_t id, const char *entry) {
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", id, entry);
    return path;
}

bool proc_read(pid_t id, const char *entry, struct text *contents) {
    struct error err;
    text_truncate(contents, 0);
    if (file_read(proc_path(id, entry).text, SIZE_MAX / 2, contents, &err))
        return true;
    errno = err.cause;
    return false;
}

bool proc_read_of_thread(pid_t pid, pid_t tid, const char *name, struct text *contents) {
    char entry[48];
    snprintf(entry, sizeof(entry), "task/%d/%s", tid, name);
    return proc_read(pid, entry, contents);
}

bool proc_cut_deleted(char *path) {
    static const char suffix[] = " (deleted)";
    if (!string_ends_with(path, suffix))
        return false;
    path[strlen(path) - strlen(suffix)] = '\0';
    return true;
}

bool proc_read_link(pid_t id, const char *entry, char *target, size_t size) {
    ssize_t length = readlink(proc_path(id, entry).text, target, size - 1);
    target[MAX(length, 0)] = '\0';
    proc_cut_deleted(target);
    return length > 0;
}

/* The text after `label`, which starts with a newline; "" if it is absent. */
static const char *field(const struct text *status, const char *label) {
    const char *found = strstr(text_string(status), label);
    return found ? found + strlen(label) : "";
}

static int number_field(const struct text *status, const char *label) {
    return (int)strtol(field(status, label), NULL, 10);
}

static pid_t last_number_of_line(const char *line, pid_t otherwise) {
    const char *tab = memrchr(line, '\t', strcspn(line, "\n"));
    return tab ? (pid_t)strtol(tab, NULL, 10) : otherwise;
}

bool proc_status(pid_t tid, struct proc_status *status) {
    struct text text = {0};
    bool ok = proc_read(tid, "status", &text) && text.length > 0;
    *status = (struct proc_status){
        .state = *field(&text, "\nState:\t"),
        .process = number_field(&text, "\nTgid:"),
        .parent = number_field(&text, "\nPPid:"),
        .tracer = number_field(&text, "\nTracerPid:"),
        .inner_id = last_number_of_line(field(&text, "\nNSpid:"), tid),
        .capabilities = strtoull(field(&text, "\nCapEff:"), NULL, 16),
        .caught_signals = strtoull(field(&text, "\nSigCgt:"), NULL, 16),
        .ignored_signals = strtoull(field(&text, "\nSigIgn:"), NULL, 16),
        .pending_signals = strtoull(field(&text, "\nShdPnd:"), NULL, 16),
        .seccomp_mode = number_field(&text, "\nSeccomp:"),
        .seccomp_filters = number_field(&text, "\nSeccomp_filters:"),
        .locks_memory = number_field(&text, "\nVmLck:") > 0,
        .has_memory = *field(&text, "\nVmSize:") != '\0',
    };
    char *next = NULL;
    status->uid = (uid_t)strtoul(field(&text, "\nUid:"), &next, 10);
    status->effective_uid = (uid_t)strtoul(next, &next, 10);
    status->saved_uid = (uid_t)strtoul(next, NULL, 10);
    text_free(&text);
    return ok;
}

/* An outer namespace's lists a pid of ours for each level, and any other's has no entry for us. */
bool proc_is_foreign(void) {
    struct text status = {0};
    struct error failure;
    bool is_foreign;
    if (file_read("/proc/self/status", SIZE_MAX / 2, &status, &failure)) {
        const char *pids = field(&status, "\nNSpid:\t");
        is_foreign = memchr(pids, '\t', strcspn(pids, "\n")) != NULL;
    } else {
        is_foreign = failure.cause == ENOENT && access("/proc/version", F_OK) == 0;
    }
    text_free(&status);
    return is_foreign;
}

bool proc_has_ended(pid_t tid) {
    struct proc_status status;
    return !proc_status(tid, &status) || status.state == 'Z' || status.state == 'X';
}

void proc_list_numbers(const char *folder, pid_vector *numbers) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (isdigit((unsigned char)entry->d_name[0]))
            VECTOR_PUSH(numbers, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(listing);
}

void proc_list_threads(pid_t pid, pid_vector *tids) {
    proc_list_numbers(proc_path(pid, "task").text, tids);
}

static bool has_memory(pid_t tid) {
    struct proc_status status;
    return proc_status(tid, &status) && status.has_memory;
}

pid_t proc_live_thread(pid_t pid) {
    if (has_memory(pid))
        return pid;
    pid_vector tids = {0};
    proc_list_threads(pid, &tids);
    pid_t live = 0;
    for (size_t i = 0; i < tids.count && !live; i++)
        if (has_memory(tids.items[i]))
            live = tids.items[i];
    VECTOR_FREE(&tids);
    return live;
}

bool proc_we_can(int capability) {
    struct proc_status status;
    return proc_status(gettid(), &status) && (status.capabilities >> capability & 1);
}
