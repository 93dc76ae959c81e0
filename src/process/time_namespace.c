#include "process/time_namespace.h"

#include "base/clock.h"
#include "process/proc.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_NAMESPACE 0xeffffffaU /* the kernel gives it this inode */

/* A kernel without time namespaces has only the first. */
static ino_t namespace_of(pid_t pid, const char *entry) {
    struct stat file;
    return stat(proc_path(pid, entry).text, &file) == 0 ? file.st_ino : FIRST_NAMESPACE;
}

/* /proc shows the offsets that a process's children will get. After an unshare() those are not its own. */
static pid_t find_heir(pid_t pid, ino_t namespace) {
    if (namespace_of(pid, "ns/time_for_children") == namespace)
        return pid;
    pid_vector pids = {0};
    find_all(&pids);
    pid_t heir = 0;
    for (size_t i = 0; i < pids.count && !heir; i++)
        heir = namespace_of(pids.items[i], "ns/time_for_children") == namespace ? pids.items[i] : 0;
    VECTOR_FREE(&pids);
    return heir ?: pid; /* a new namespace starts as a copy */
}

/* The first line is the monotonic clock's name or number, seconds, and nanoseconds. */
static uint64_t offset_of(pid_t pid, ino_t namespace) {
    struct text text = {0};
    uint64_t offset = 0;
    if (namespace != FIRST_NAMESPACE && proc_read(find_heir(pid, namespace), "timens_offsets", &text)) {
        const char *line = text_string(&text);
        char *rest = NULL;
        offset = (uint64_t)strtoll(line + strcspn(line, " "), &rest, 10) * SECOND;
        offset += strtoull(rest, NULL, 10);
    }
    text_free(&text);
    return offset;
}

uint64_t time_namespace_kernel_lag(void) {
    return offset_of(getpid(), namespace_of(getpid(), "ns/time"));
}

uint64_t time_namespace_lag(pid_t pid) {
    ino_t own = namespace_of(getpid(), "ns/time");
    if (access(proc_path(pid, "ns/time").text, F_OK) != 0)
        pid = proc_live_thread(pid);
    ino_t other = namespace_of(pid, "ns/time");
    return own == other ? 0 : offset_of(getpid(), own) - offset_of(pid, other);
}
