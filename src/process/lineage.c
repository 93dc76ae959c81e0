#include "process/lineage.h"

#include "process/proc.h"

#include <mntent.h>
#include <stdio.h>
#include <string.h>

bool lineage_descends_from(pid_t pid, pid_t ancestor) {
    struct proc_status status;
    while (pid != ancestor && pid > 0 && proc_status(pid, &status))
        pid = status.parent;
    return pid == ancestor;
}

static bool is_under(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return length > 0 && strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/' || !path[length]);
}

/* The kernel keeps these in file systems that are mounted nowhere. */
static const char *unmounted_filesystem(const char *path) {
    static const char *const kinds[][2] = {
        {"socket:[", "sockfs"}, {"pipe:[", "pipefs"}, {"anon_inode:", "anon_inodefs"}, {"/memfd:", "tmpfs"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (string_starts_with(path, kinds[i][0]))
            return kinds[i][1];
    return path[0] != '/' && strstr(path, ":[") ? "nsfs" : NULL;
}

/* The longest mount point above the path, and of equal ones the latest. */
struct mount_facts lineage_mount_of(pid_t pid, const char *path) {
    struct mount_facts facts = {"<none>", "<none>"};
    if (unmounted_filesystem(path)) {
        snprintf(facts.filesystem, sizeof(facts.filesystem), "%s", unmounted_filesystem(path));
        return facts;
    }
    FILE *mounts = setmntent(proc_path(proc_live_thread(pid), "mounts").text, "re");
    char line[4096];
    size_t longest = 0;
    for (struct mntent mount; mounts && getmntent_r(mounts, &mount, line, sizeof(line));) {
        if (strlen(mount.mnt_dir) < longest || !is_under(path, mount.mnt_dir))
            continue;
        longest = strlen(mount.mnt_dir);
        snprintf(facts.point, sizeof(facts.point), "%s", mount.mnt_dir);
        snprintf(facts.filesystem, sizeof(facts.filesystem), "%s", mount.mnt_type);
    }
    if (mounts)
        endmntent(mounts);
    return facts;
}
