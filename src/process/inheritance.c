#include "process/inheritance.h"

#include "process/launch.h"
#include "process/proc.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DESCRIPTOR_SEARCH_LIMIT = 65536 };

struct inherited_file {
    int descriptor;
    dev_t device;
    ino_t inode;
};

/* The one global: like the state that it records, it belongs to the whole process. Written once, before any thread. */
static struct {
    bool remembered;
    sigset_t ignored, blocked;
    struct rlimit limits[RLIM_NLIMITS];
    VECTOR(struct inherited_file) files;
} inheritance;

static void remember_files(void) {
    pid_vector descriptors = {0};
    proc_list_numbers("/proc/self/fd", &descriptors);
    inheritance.files.count = 0;
    VECTOR_EACH (descriptor, &descriptors) {
        struct stat file;
        if (*descriptor > STDERR_FILENO && fcntl(*descriptor, F_GETFD) == 0 && fstat(*descriptor, &file) == 0)
            VECTOR_PUSH(&inheritance.files, {*descriptor, file.st_dev, file.st_ino});
    }
    VECTOR_FREE(&descriptors);
}

void launch_remember_inheritance(void) {
    inheritance.remembered = true;
    sigprocmask(SIG_SETMASK, NULL, &inheritance.blocked);
    sigemptyset(&inheritance.ignored);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&inheritance.ignored, number);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &inheritance.limits[resource]);
    remember_files();
    /* Ignoring it would discard the statuses of dowse's own children. */
    if (sigismember(&inheritance.ignored, SIGCHLD))
        signal(SIGCHLD, SIG_DFL);
}

/* Libraries open descriptors without O_CLOEXEC, and one that was inherited may have been closed and its number reused.
 */
static void restore_files(void) {
    if (close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) != 0)
        for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTOR_SEARCH_LIMIT; descriptor++)
            fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    VECTOR_EACH (inherited, &inheritance.files) {
        struct stat file;
        if (fstat(inherited->descriptor, &file) == 0 && file.st_dev == inherited->device &&
            file.st_ino == inherited->inode)
            fcntl(inherited->descriptor, F_SETFD, 0);
    }
}

void inheritance_restore(void) {
    restore_files();
    for (int resource = 0; inheritance.remembered && resource < RLIM_NLIMITS; resource++)
        setrlimit(resource, &inheritance.limits[resource]);
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&inheritance.ignored, number) == 1 ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &inheritance.blocked, NULL);
}

bool inheritance_ignores(int signal) {
    return sigismember(&inheritance.ignored, signal) == 1;
}
