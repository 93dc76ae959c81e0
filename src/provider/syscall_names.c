#include "provider/syscall_names.h"

#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
static const char *const names[] = {
    [0] = "read", "write", "open", "close", "stat", "fstat", "lstat", "poll", "lseek", "mmap", "mprotect", "munmap",
    "brk", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "ioctl", "pread64", "pwrite64", "readv", "writev",
    "access", "pipe", "select", "sched_yield", "mremap", "msync", "mincore", "madvise", "shmget", "shmat", "shmctl",
    "dup", "dup2", "pause", "nanosleep", "getitimer", "alarm", "setitimer", "getpid", "sendfile", "socket",
    "connect", "accept", "sendto", "recvfrom", "sendmsg", "recvmsg", "shutdown", "bind", "listen", "getsockname",
    "getpeername", "socketpair", "setsockopt", "getsockopt", "clone", "fork", "vfork", "execve", "exit", "wait4",
    "kill", "uname", "semget", "semop", "semctl", "shmdt", "msgget", "msgsnd", "msgrcv", "msgctl", "fcntl", "flock",
    "fsync", "fdatasync", "truncate", "ftruncate", "getdents", "getcwd", "chdir", "fchdir", "rename", "mkdir",
    "rmdir", "creat", "link", "unlink", "symlink", "readlink", "chmod", "fchmod", "chown", "fchown", "lchown",
    "umask", "gettimeofday", "getrlimit", "getrusage", "sysinfo", "times", "ptrace", "getuid", "syslog", "getgid",
    "setuid", "setgid", "geteuid", "getegid", "setpgid", "getppid", "getpgrp", "setsid", "setreuid", "setregid",
    "getgroups", "setgroups", "setresuid", "getresuid", "setresgid", "getresgid", "getpgid", "setfsuid", "setfsgid",
    "getsid", "capget", "capset", "rt_sigpending", "rt_sigtimedwait", "rt_sigqueueinfo", "rt_sigsuspend",
    "sigaltstack", "utime", "mknod", "uselib", "personality", "ustat", "statfs", "fstatfs", "sysfs", "getpriority",
    "setpriority", "sched_setparam", "sched_getparam", "sched_setscheduler", "sched_getscheduler",
    "sched_get_priority_max", "sched_get_priority_min", "sched_rr_get_interval", "mlock", "munlock", "mlockall",
    "munlockall", "vhangup", "modify_ldt", "pivot_root", "_sysctl", "prctl", "arch_prctl", "adjtimex", "setrlimit",
    "chroot", "sync", "acct", "settimeofday", "mount", "umount2", "swapon", "swapoff", "reboot", "sethostname",
    "setdomainname", "iopl", "ioperm", "create_module", "init_module", "delete_module", "get_kernel_syms",
    "query_module", "quotactl", "nfsservctl", "getpmsg", "putpmsg", "afs_syscall", "tuxcall", "security", "gettid",
    "readahead", "setxattr", "lsetxattr", "fsetxattr", "getxattr", "lgetxattr", "fgetxattr", "listxattr",
    "llistxattr", "flistxattr", "removexattr", "lremovexattr", "fremovexattr", "tkill", "time", "futex",
    "sched_setaffinity", "sched_getaffinity", "set_thread_area", "io_setup", "io_destroy", "io_getevents",
    "io_submit", "io_cancel", "get_thread_area", "lookup_dcookie", "epoll_create", "epoll_ctl_old",
    "epoll_wait_old", "remap_file_pages", "getdents64", "set_tid_address", "restart_syscall", "semtimedop",
    "fadvise64", "timer_create", "timer_settime", "timer_gettime", "timer_getoverrun", "timer_delete",
    "clock_settime", "clock_gettime", "clock_getres", "clock_nanosleep", "exit_group", "epoll_wait", "epoll_ctl",
    "tgkill", "utimes", "vserver", "mbind", "set_mempolicy", "get_mempolicy", "mq_open", "mq_unlink",
    "mq_timedsend", "mq_timedreceive", "mq_notify", "mq_getsetattr", "kexec_load", "waitid", "add_key",
    "request_key", "keyctl", "ioprio_set", "ioprio_get", "inotify_init", "inotify_add_watch", "inotify_rm_watch",
    "migrate_pages", "openat", "mkdirat", "mknodat", "fchownat", "futimesat", "newfstatat", "unlinkat", "renameat",
    "linkat", "symlinkat", "readlinkat", "fchmodat", "faccessat", "pselect6", "ppoll", "unshare", "set_robust_list",
    "get_robust_list", "splice", "tee", "sync_file_range", "vmsplice", "move_pages", "utimensat", "epoll_pwait",
    "signalfd", "timerfd_create", "eventfd", "fallocate", "timerfd_settime", "timerfd_gettime", "accept4",
    "signalfd4", "eventfd2", "epoll_create1", "dup3", "pipe2", "inotify_init1", "preadv", "pwritev",
    "rt_tgsigqueueinfo", "perf_event_open", "recvmmsg", "fanotify_init", "fanotify_mark", "prlimit64",
    "name_to_handle_at", "open_by_handle_at", "clock_adjtime", "syncfs", "sendmmsg", "setns", "getcpu",
    "process_vm_readv", "process_vm_writev", "kcmp", "finit_module", "sched_setattr", "sched_getattr", "renameat2",
    "seccomp", "getrandom", "memfd_create", "kexec_file_load", "bpf", "execveat", "userfaultfd", "membarrier",
    "mlock2", "copy_file_range", "preadv2", "pwritev2", "pkey_mprotect", "pkey_alloc", "pkey_free", "statx",
    "io_pgetevents", "rseq", "uretprobe", "uprobe",
    [424] = "pidfd_send_signal", "io_uring_setup", "io_uring_enter", "io_uring_register",
    "open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "pidfd_open", "clone3", "close_range",
    "openat2", "pidfd_getfd", "faccessat2", "process_madvise", "epoll_pwait2", "mount_setattr", "quotactl_fd",
    "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self", "memfd_secret", "process_mrelease",
    "futex_waitv", "set_mempolicy_home_node", "cachestat", "fchmodat2", "map_shadow_stack", "futex_wake",
    "futex_wait", "futex_requeue", "statmount", "listmount", "lsm_get_self_attr", "lsm_set_self_attr",
    "lsm_list_modules", "mseal", "setxattrat", "getxattrat", "listxattrat", "removexattrat", "open_tree_attr",
    "file_getattr", "file_setattr", "listns", "rseq_slice_yield",
};

#define TEN(start) start "0", start "1", start "2", start "3", start "4", \
                   start "5", start "6", start "7", start "8", start "9"
#define HUNDRED(start) TEN(start "0"), TEN(start "1"), TEN(start "2"), TEN(start "3"), TEN(start "4"), \
                       TEN(start "5"), TEN(start "6"), TEN(start "7"), TEN(start "8"), TEN(start "9")
#define PREFIX "syscall_"

enum { FIRST_NUMBERED = 300 };

static const char numbered[][sizeof(PREFIX "1000")] = {
    HUNDRED(PREFIX "3"), HUNDRED(PREFIX "4"), HUNDRED(PREFIX "5"), HUNDRED(PREFIX "6"), HUNDRED(PREFIX "7"),
    HUNDRED(PREFIX "8"), HUNDRED(PREFIX "9"), TEN(PREFIX "100"), TEN(PREFIX "101"), TEN(PREFIX "102"),
};
/* clang-format on */

_Static_assert(FIRST_NUMBERED + COUNT_OF(numbered) >= ABI_SYSCALL_OTHER, "a name for each number");

bool syscall_is_named(int number) {
    return (size_t)number < COUNT_OF(names) && names[number];
}

const char *syscall_name(int number) {
    if (syscall_is_named(number))
        return names[number];
    if (number == ABI_SYSCALL_OTHER)
        return PREFIX "other";
    return number >= FIRST_NUMBERED && number < ABI_SYSCALL_OTHER ? numbered[number - FIRST_NUMBERED] : NULL;
}

const char *syscall_by_number(const char *function) {
    if (!string_starts_with(function, PREFIX) || !isdigit((unsigned char)function[strlen(PREFIX)]))
        return function;
    char *end = NULL;
    unsigned long number = strtoul(function + strlen(PREFIX), &end, 10);
    return !*end && number < ABI_SYSCALL_OTHER ? syscall_name((int)number) : function;
}

const char *syscall_successors(const char *name) {
    static const char *const pairs[][2] = {
        {"open", "openat"},
        {"open_nocancel", "openat"},
        {"open64", "openat"},
        {"stat", "newfstatat and statx"},
        {"lstat", "newfstatat and statx"},
        {"stat64", "newfstatat and statx"},
        {"lstat64", "newfstatat and statx"},
        {"fork", "clone and clone3"},
        {"posix_spawn", "clone3, then execve"},
        {"select", "pselect6"},
        {"nanosleep", "clock_nanosleep"},
        {"getdents", "getdents64"},
        {"pipe", "pipe2"},
        {"exec", "execve"},
        {"exece", "execve"},
        {"rexit", "exit_group"},
        {"pread", "pread64"},
        {"pwrite", "pwrite64"},
        {"sigaction", "rt_sigaction"},
        {"sigprocmask", "rt_sigprocmask"},
        {"waitpid", "wait4"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (string_equals(name, pairs[i][0]))
            return pairs[i][1];
    return NULL;
}
