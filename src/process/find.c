#include "process/find.h"

#include "process/lineage.h"
#include "process/mappings.h"
#include "process/proc.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { COMM_LENGTH = 15 };

/* `matches` gets a live thread of each process. /proc lists processes by pid. */
static void find_matching(bool (*matches)(pid_t pid, pid_t tid, const void *wanted), const void *wanted,
                          pid_vector *pids) {
    pid_vector all = {0};
    proc_list_numbers("/proc", &all);
    VECTOR_EACH (pid, &all) {
        pid_t tid = *pid == getpid() ? 0 : proc_live_thread(*pid);
        if (tid && (!matches || matches(*pid, tid, wanted)))
            VECTOR_PUSH(pids, *pid);
    }
    VECTOR_FREE(&all);
}

void find_all(pid_vector *pids) {
    find_matching(NULL, NULL, pids);
}

static bool has_name(pid_t pid, pid_t tid, const void *name) {
    char path[PATH_MAX];
    if (proc_read_link(tid, "exe", path, sizeof(path)) && string_equals(path_basename(path), name))
        return true;
    struct text text = {0};
    bool found = proc_read(tid, "cmdline", &text) && text.length > 0 && string_equals(path_basename(text.bytes), name);
    if (!found && strlen(name) <= COMM_LENGTH && proc_read(pid, "comm", &text) && text.length > 0) {
        text_truncate(&text, text.length - 1);
        found = string_equals(text.bytes, name);
    }
    text_free(&text);
    return found;
}

void find_by_name(const char *name, pid_vector *pids) {
    find_matching(has_name, name, pids);
}

static bool descends_from(pid_t pid, pid_t tid, const void *ancestor) {
    (void)tid;
    return pid != *(const pid_t *)ancestor && lineage_descends_from(pid, *(const pid_t *)ancestor);
}

void find_descendants(pid_t ancestor, pid_vector *pids) {
    find_matching(descends_from, &ancestor, pids);
}

static bool maps_file(pid_t pid, pid_t tid, const void *wanted) {
    (void)pid;
    const struct mapping *file = wanted;
    struct arena arena = {0};
    mapping_vector mappings;
    mappings_read(tid, &arena, &mappings);
    bool found = false;
    VECTOR_EACH (mapping, &mappings)
        found |= mapping->device == file->device && mapping->inode == file->inode;
    arena_free(&arena);
    return found;
}

void find_mappers(dev_t device, ino_t inode, pid_vector *pids) {
    find_matching(maps_file, &(struct mapping){.device = device, .inode = inode}, pids);
}

static bool is_thread(pid_t pid, pid_t tid, pid_t inner_tid) {
    struct proc_status status;
    return proc_status(tid, &status) && status.process == pid && status.inner_id == inner_tid;
}

pid_t find_thread(pid_t pid, pid_t inner_tid) {
    if (is_thread(pid, inner_tid, inner_tid))
        return inner_tid;
    pid_vector tids = {0};
    proc_list_threads(pid, &tids);
    pid_t found = 0;
    for (size_t i = 0; i < tids.count && !found; i++)
        if (is_thread(pid, tids.items[i], inner_tid))
            found = tids.items[i];
    VECTOR_FREE(&tids);
    return found;
}
