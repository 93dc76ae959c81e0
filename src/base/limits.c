#include "base/limits.h"

#include <errno.h>

uint64_t limit_of(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

const char *limit_name(int resource) {
    static const char *const names[RLIMIT_NLIMITS] = {
        [RLIMIT_AS] = "ulimit -v",     [RLIMIT_DATA] = "ulimit -d",  [RLIMIT_FSIZE] = "ulimit -f",
        [RLIMIT_NOFILE] = "ulimit -n", [RLIMIT_NPROC] = "ulimit -u", [RLIMIT_STACK] = "ulimit -s",
        [RLIMIT_CPU] = "ulimit -t",
    };
    return names[resource];
}

int limit_behind(int cause) {
    int resource = -1;
    if (cause == ENOMEM)
        resource = limit_of(RLIMIT_DATA) < limit_of(RLIMIT_AS) ? RLIMIT_DATA : RLIMIT_AS;
    else if (cause == EFBIG)
        resource = RLIMIT_FSIZE;
    else if (cause == EMFILE)
        resource = RLIMIT_NOFILE;
    return resource >= 0 && limit_of(resource) != UINT64_MAX ? resource : -1;
}
