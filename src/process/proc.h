/* process/proc.h: what /proc says about a thread or a process. Private to this folder. */
#pragma once

#include "base/text.h"
#include "process/find.h"

struct proc_status {
    char state; /* R, S, D, T, t, Z or X */
    pid_t process, parent, tracer;
    pid_t inner_id; /* in its own pid namespace */
    uid_t uid, effective_uid, saved_uid;
    uint64_t capabilities; /* the effective ones */
    uint64_t caught_signals, ignored_signals;
    uint64_t pending_signals; /* for the whole process */
    int seccomp_mode, seccomp_filters;
    bool locks_memory;
    bool has_memory; /* false for a zombie or a kernel thread */
};

struct proc_path {
    char text[96];
};

struct proc_path proc_path(pid_t id, const char *entry);
/* Replaces `contents` with /proc/ID/ENTRY. On failure errno has the cause. */
bool proc_read(pid_t id, const char *entry, struct text *contents);
bool proc_read_of_thread(pid_t pid, pid_t tid, const char *name, struct text *contents);
/* The target of the link /proc/ID/ENTRY, without " (deleted)". */
bool proc_read_link(pid_t id, const char *entry, char *target, size_t size);
/* Cuts " (deleted)" off a path, and tells whether it was there. */
bool proc_cut_deleted(char *path);
/* False if there is no such thread. */
bool proc_status(pid_t tid, struct proc_status *status);
/* Whether /proc was mounted in another pid namespace than dowse's. */
bool proc_is_foreign(void);
/* Whether the thread has ended, even if nobody has reaped it yet. */
bool proc_has_ended(pid_t tid);
/* Appends the entries of a folder whose names are numbers. */
void proc_list_numbers(const char *folder, pid_vector *numbers);
void proc_list_threads(pid_t pid, pid_vector *tids);
/* A thread through which the process's memory can be reached: the main one, unless that has ended. 0 if none. */
pid_t proc_live_thread(pid_t pid);
/* Whether dowse holds a CAP_ capability. */
bool proc_we_can(int capability);
