#include "process/orphans.h"

#include "process/refusal.h"

#include <sys/prctl.h>
#include <sys/wait.h>

bool orphans_adopt(void) {
    return refusal_spares_only_descendants() && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0;
}

void orphans_reap(bool (*is_launched)(void *self, pid_t pid), void *self) {
    for (siginfo_t info = {0}; waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) == 0; info.si_pid = 0)
        if (!info.si_pid || info.si_code == CLD_TRAPPED || is_launched(self, info.si_pid) ||
            waitpid(info.si_pid, NULL, WNOHANG) <= 0)
            return;
}
