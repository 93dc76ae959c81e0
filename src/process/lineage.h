/* process/lineage.h: where a process stands: among its ancestors, and among its mounts. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A process descends from itself. */
bool lineage_descends_from(pid_t pid, pid_t ancestor);

struct mount_facts {
    char point[1024], filesystem[64]; /* the first is "<none>" for a pipe or a socket */
};

/* Of a path as the process sees it. */
struct mount_facts lineage_mount_of(pid_t pid, const char *path);
