#include "process/privilege.h"

#include "process/proc.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char *privilege_of(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return NULL;
    if ((file.st_mode & S_ISUID) && file.st_uid != geteuid())
        return "set-user-ID";
    if ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getegid())
        return "set-group-ID";
    return getxattr(path, "security.capability", NULL, 0) > 0 ? "given capabilities" : NULL;
}

const char *privilege_lost_by_tracing(const char *path) {
    const char *privilege = privilege_of(path);
    if (!privilege || proc_we_can(CAP_SYS_PTRACE) || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return NULL;
    struct statvfs volume;
    return statvfs(path, &volume) == 0 && (volume.f_flag & ST_NOSUID) ? NULL : privilege;
}
