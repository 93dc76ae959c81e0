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

/* The longest mount point above the path, and of equal ones the latest. */
struct mount_facts lineage_mount_of(pid_t pid, const char *path) {
    struct mount_facts facts = {"<none>", "<none>"};
    FILE *mounts = setmntent(proc_path(pid, "mounts").text, "re");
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
