#include "process/last_words.h"

#include "base/vector.h"

#include <signal.h>
#include <sys/wait.h>

/* A handler of quick_exit() can reach nothing else. */
static VECTOR(pid_t) children;

/* Once a child is reaped, its pid is no longer dowse's to kill. */
static void kill_children(void) {
    siginfo_t info;
    VECTOR_EACH (pid, &children)
        if (waitid(P_PID, (id_t)*pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(*pid, SIGKILL);
}

void last_words_remember_child(pid_t pid) {
    if (children.count == 0)
        at_quick_exit(kill_children);
    if (pid > 0)
        VECTOR_PUSH(&children, pid);
}
