#include "process/limits.h"

#include "process/proc.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

/* prlimit() is refused for another user's process, where /proc is not. */
uint64_t process_memory_limit(const struct process *process, int resource) {
    struct rlimit limit;
    if (prlimit(process->pid, resource, NULL, &limit) == 0)
        return limit.rlim_cur;
    const char *name = resource == RLIMIT_AS     ? "Max address space"
                       : resource == RLIMIT_DATA ? "Max data size"
                                                 : "Max locked memory";
    struct text text = {0};
    const char *line = proc_read(process->pid, "limits", &text) ? strstr(text_string(&text), name) : NULL;
    uint64_t bytes = line ? strtoull(line + strlen(name), NULL, 10) : 0;
    text_free(&text);
    return bytes ?: UINT64_MAX;
}

bool process_blame_memory_limit(const struct process *process, struct error *err) {
    static const struct {
        int cause, resource;
        const char *what, *flag, *option;
    } limits[] = {
        {ENOMEM, RLIMIT_AS, "address space", "-v", "as"},
        {ENOMEM, RLIMIT_DATA, "data", "-d", "data"},
        {EAGAIN, RLIMIT_MEMLOCK, "locked memory", "-l", "memlock"},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        uint64_t bytes = err->cause == limits[i].cause ? process_memory_limit(process, limits[i].resource) : UINT64_MAX;
        if (bytes == UINT64_MAX)
            continue;
        error_set(err, "its limit on %s (ulimit %s) of %" PRIu64 " KB leaves no room for dowse's memory",
                  limits[i].what, limits[i].flag, bytes >> 10);
        return error_remedy(err, "raise that by a few MB; for a running process: prlimit --pid PID --%s=BYTES",
                            limits[i].option);
    }
    return false;
}

const char *process_nearest_limit(const struct process *process, bool locks_memory) {
    struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};
    pid_vector open = {0};
    prlimit(process->pid, RLIMIT_NOFILE, NULL, &descriptors);
    proc_list_numbers(proc_path(proc_live_thread(process->pid), "fd").text, &open);
    bool has_no_descriptor = open.count >= descriptors.rlim_cur;
    VECTOR_FREE(&open);
    if (has_no_descriptor)
        return "ulimit -n";
    if (locks_memory && process_memory_limit(process, RLIMIT_MEMLOCK) != UINT64_MAX)
        return "ulimit -l";
    if (process_memory_limit(process, RLIMIT_AS) != UINT64_MAX)
        return "ulimit -v";
    return process_memory_limit(process, RLIMIT_DATA) != UINT64_MAX ? "ulimit -d" : NULL;
}
