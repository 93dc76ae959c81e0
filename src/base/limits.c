#include "base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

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

static bool can_duplicate(int descriptor) {
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? errno != EMFILE : close(copy) == 0;
}

/* The kernel hands out the lowest descriptor that is free, but a high one may be inherited. Once they have run out,
 * the errors that follow from it may come after a few have been closed. */
static bool is_short_of_descriptors(void) {
    enum { FEW = 4 };
    static _Atomic bool has_run_out;
    const int cause = errno;
    uint64_t limit = limit_of(RLIMIT_NOFILE);
    int high = -1;
    for (int back = 1; limit <= INT_MAX && back <= FEW && high < 0; back++)
        if (fcntl((int)limit - back, F_GETFD) >= 0)
            high = (int)limit - back;
    if (cause == EMFILE || (high >= 0 && !can_duplicate(high)))
        has_run_out = true;
    return high >= 0 && has_run_out;
}

static bool is_short_of_memory(void) {
    enum { LITTLE = 32 << 20 };
    void *room = mmap(NULL, LITTLE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room == MAP_FAILED || munmap(room, LITTLE) != 0;
}

int limit_at_hand(void) {
    const int saved_errno = errno, memory = limit_behind(ENOMEM);
    int resource = is_short_of_descriptors() ? RLIMIT_NOFILE : memory >= 0 && is_short_of_memory() ? memory : -1;
    errno = saved_errno;
    return resource;
}
