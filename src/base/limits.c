#include "base/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

uint64_t limit_of(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

const char *limit_name(int resource) {
    static const char *const names[RLIMIT_NLIMITS] = {
        [RLIMIT_AS] = "ulimit -v",     [RLIMIT_DATA] = "ulimit -d",  [RLIMIT_FSIZE] = "ulimit -f",
        [RLIMIT_NOFILE] = "ulimit -n", [RLIMIT_NPROC] = "ulimit -u", [RLIMIT_CPU] = "ulimit -t",
    };
    return names[resource];
}

struct limit_text limit_describe(int resource) {
    struct limit_text result;
    bool is_count = resource == RLIMIT_NOFILE || resource == RLIMIT_NPROC || resource == RLIMIT_CPU;
    snprintf(result.text, sizeof(result.text), "`%s` is %" PRIu64 "%s", limit_name(resource),
             limit_of(resource) >> (is_count ? 0 : 10), is_count ? "" : " KB");
    return result;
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
