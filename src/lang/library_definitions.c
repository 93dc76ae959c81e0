/* The built-in library's types, translators and inlines, in D. Each entry defines the name that it is listed under. */
#include "lang/library.h"

/* clang-format off */
#define TYPEDEF(type, name) {#name, "typedef " #type " " #name ";"}
#define DEFINE(name, ...) {#name, #__VA_ARGS__}

const struct library_definition library_definitions[] = {
    TYPEDEF(short, int16_t),
    TYPEDEF(int, int32_t), TYPEDEF(int, pid_t), TYPEDEF(int, key_t), TYPEDEF(int, clockid_t),
    TYPEDEF(int, processorid_t), TYPEDEF(int, psetid_t), TYPEDEF(int, chipid_t), TYPEDEF(int, lgrp_id_t),
    TYPEDEF(int, zoneid_t), TYPEDEF(int, projid_t), TYPEDEF(int, taskid_t), TYPEDEF(int, poolid_t),
    TYPEDEF(int, ctid_t), TYPEDEF(int, boolean_t), TYPEDEF(int, wchar_t), TYPEDEF(int, pri_t),
    TYPEDEF(long, int64_t), TYPEDEF(long, intptr_t), TYPEDEF(long, ssize_t), TYPEDEF(long, ptrdiff_t),
    TYPEDEF(long, intmax_t), TYPEDEF(long, off_t), TYPEDEF(long, off64_t), TYPEDEF(long, loff_t),
    TYPEDEF(long, offset_t), TYPEDEF(long, time_t), TYPEDEF(long, clock_t), TYPEDEF(long, suseconds_t),
    TYPEDEF(long, hrtime_t), TYPEDEF(long, blksize_t), TYPEDEF(long, blkcnt_t), TYPEDEF(long, user_ssize_t),
    TYPEDEF(long, user_long_t),
    TYPEDEF(long long, longlong_t),
    TYPEDEF(unsigned char, uint8_t), TYPEDEF(unsigned char, uchar_t), TYPEDEF(unsigned char, u_char),
    TYPEDEF(unsigned char, u_int8_t), TYPEDEF(unsigned char, u8),
    TYPEDEF(unsigned short, uint16_t), TYPEDEF(unsigned short, ushort_t), TYPEDEF(unsigned short, u_short),
    TYPEDEF(unsigned short, u_int16_t), TYPEDEF(unsigned short, u16), TYPEDEF(unsigned short, sa_family_t),
    TYPEDEF(unsigned short, in_port_t),
    TYPEDEF(unsigned int, uint32_t), TYPEDEF(unsigned int, uint_t), TYPEDEF(unsigned int, u_int),
    TYPEDEF(unsigned int, u_int32_t), TYPEDEF(unsigned int, u32), TYPEDEF(unsigned int, uid_t),
    TYPEDEF(unsigned int, gid_t), TYPEDEF(unsigned int, mode_t), TYPEDEF(unsigned int, socklen_t),
    TYPEDEF(unsigned int, in_addr_t), TYPEDEF(unsigned int, ipaddr_t), TYPEDEF(unsigned int, major_t),
    TYPEDEF(unsigned int, minor_t),
    TYPEDEF(unsigned long, uint64_t), TYPEDEF(unsigned long, ulong_t), TYPEDEF(unsigned long, u_long),
    TYPEDEF(unsigned long, u_int64_t), TYPEDEF(unsigned long, u64), TYPEDEF(unsigned long, uintptr_t),
    TYPEDEF(unsigned long, size_t), TYPEDEF(unsigned long, uintmax_t), TYPEDEF(unsigned long, id_t),
    TYPEDEF(unsigned long, dev_t), TYPEDEF(unsigned long, ino_t), TYPEDEF(unsigned long, nlink_t),
    TYPEDEF(unsigned long, pthread_t), TYPEDEF(unsigned long, user_addr_t), TYPEDEF(unsigned long, user_size_t),
    TYPEDEF(unsigned long, user_ulong_t),
    TYPEDEF(unsigned long long, u_longlong_t),
    TYPEDEF(_Bool, bool),
    TYPEDEF(char *, caddr_t),
    TYPEDEF(float, _Float32),
    TYPEDEF(double, _Float64), TYPEDEF(double, _Float32x),
    TYPEDEF(long double, _Float64x), TYPEDEF(long double, _Float128), TYPEDEF(long double, __float128),
    TYPEDEF(__int128, __int128_t), TYPEDEF(__int128, __uint128_t),
    TYPEDEF(char, int8_t),
    DEFINE(__builtin_va_list,
        typedef struct { unsigned gp_offset, fp_offset; void *stack, *registers; } __builtin_va_list[1];),

    DEFINE(struct timespec, struct timespec { time_t tv_sec; long tv_nsec; };),
    DEFINE(struct timeval, struct timeval { time_t tv_sec; suseconds_t tv_usec; };),
    TYPEDEF(struct timespec, timespec_t), TYPEDEF(struct timespec, timestruc_t),
    DEFINE(struct iovec, struct iovec { void *iov_base; size_t iov_len; };),
    DEFINE(struct pollfd, struct pollfd { int fd; short events, revents; };),
    DEFINE(struct in_addr, struct in_addr { in_addr_t s_addr; };),
    DEFINE(struct in6_addr, struct in6_addr { union { uint8_t s6_addr[16]; uint32_t s6_addr32[4]; }; };),
    TYPEDEF(struct in6_addr, in6_addr_t),
    DEFINE(struct sockaddr, struct sockaddr { sa_family_t sa_family; char sa_data[14]; };),
    DEFINE(struct sockaddr_un, struct sockaddr_un { sa_family_t sun_family; char sun_path[108]; };),
    DEFINE(struct sockaddr_in,
        struct sockaddr_in { sa_family_t sin_family; in_port_t sin_port; struct in_addr sin_addr; u8 sin_zero[8]; };),
    DEFINE(struct sockaddr_in6,
        struct sockaddr_in6 {
            sa_family_t sin6_family;
            in_port_t sin6_port;
            uint32_t sin6_flowinfo;
            struct in6_addr sin6_addr;
            uint32_t sin6_scope_id;
        };),

    /* A process starts with argc on its stack, then the pointers of argv, a NULL, and those of the environment. */
    DEFINE(psinfo_t,
        typedef struct psinfo {
            pid_t pr_pid, pr_ppid, pr_pgid, pr_sid;
            uid_t pr_uid, pr_euid;
            gid_t pr_gid, pr_egid;
            string pr_fname, pr_psargs;
            int pr_argc;
            uintptr_t pr_argv, pr_envp;
            char pr_dmodel;
            int pr_projid, pr_taskid, pr_poolid, pr_zoneid, pr_contract;
            int pr_nlwp;
            uintptr_t pr_addr;
            size_t pr_size, pr_rssize;
            dev_t pr_ttydev;
            timestruc_t pr_start;
        } psinfo_t;
        translator psinfo_t < struct task_struct *thread > {
            pr_pid = pid;
            pr_ppid = ppid;
            pr_pgid = __pgid;
            pr_sid = __sid;
            pr_uid = uid;
            pr_euid = __euid;
            pr_gid = gid;
            pr_egid = __egid;
            pr_fname = execname;
            pr_psargs = __psargs();
            pr_argc = *(long *)__first_stack();
            pr_argv = __first_stack() + 8;
            pr_envp = __first_stack() + 8 * (*(long *)__first_stack() + 2);
            pr_dmodel = PR_MODEL_LP64;
            pr_projid = 0;
            pr_taskid = 0;
            pr_poolid = 0;
            pr_zoneid = 0;
            pr_contract = 0;
            pr_addr = 0;
        };),
    DEFINE(curpsinfo, inline psinfo_t *curpsinfo = xlate <psinfo_t *> (curthread);),

    DEFINE(curproc, inline struct task_struct *curproc = (struct task_struct *)(uintptr_t)pid;),

    /* The names that ps(1) gives the scheduling policies. */
    DEFINE(__class_names,
        inline string __class_names[int policy] =
            policy == 0 ? "TS" : policy == 1 ? "FF" : policy == 2 ? "RR" : policy == 3 ? "B" : policy == 5 ? "IDL" :
            policy == 6 ? "DLN" : "?";),

    /* The profile provider's blocked-N. In every other probe the thread is running. */
    DEFINE(__thread_state,
        inline int __thread_state = probeprov == "sched" ? __scheduling(3) :
                                    probeprov == "profile" && probename[0] == 'b' ? SSLEEP : SONPROC;),

    /* A thread's priority is the kernel's: the lower, the more urgent. */
    DEFINE(lwpsinfo_t,
        typedef struct lwpsinfo {
            id_t pr_lwpid;
            char pr_state, pr_sname;
            processorid_t pr_onpro;
            int pr_flag, pr_pri;
            char pr_nice, pr_stype;
            string pr_clname;
            uintptr_t pr_addr, pr_wchan;
            short pr_syscall;
            processorid_t pr_bindpro;
        } lwpsinfo_t;
        translator lwpsinfo_t < struct task_struct *thread > {
            pr_lwpid = tid;
            pr_state = __thread_state;
            pr_sname = "?SRZTIO"[__thread_state];
            pr_onpro = cpu;
            pr_flag = 0;
            pr_pri = __scheduling(2) ? 99 - __scheduling(2) : 120 + __scheduling(1);
            pr_nice = __scheduling(1);
            pr_stype = 0;
            pr_clname = __class_names[__scheduling(0)];
            pr_addr = 0;
            pr_wchan = 0;
        };),
    DEFINE(curlwpsinfo, inline lwpsinfo_t *curlwpsinfo = xlate <lwpsinfo_t *> (curthread);),

    DEFINE(cpuinfo_t,
        typedef struct cpuinfo { processorid_t cpu_id; } cpuinfo_t;
        translator cpuinfo_t < processorid_t number > { cpu_id = number; };),
    DEFINE(curcpu, inline cpuinfo_t *curcpu = xlate <cpuinfo_t *> (cpu);),

    DEFINE(fileinfo_t,
        typedef struct fileinfo {
            string fi_name, fi_dirname, fi_pathname;
            offset_t fi_offset;
            string fi_fs, fi_mount;
            int fi_oflags;
        } fileinfo_t;
        translator fileinfo_t < int fd > {
            fi_name = basename(__fd_path(fd));
            fi_dirname = dirname(__fd_path(fd));
            fi_pathname = __fd_path(fd);
            fi_offset = __fd_offset(fd);
            fi_fs = __path_filesystem(__fd_path(fd));
            fi_mount = __path_mount(__fd_path(fd));
            fi_oflags = __fd_flags(fd);
        };),
    DEFINE(fds, inline fileinfo_t fds[int fd] = xlate <fileinfo_t> (fd);),
    DEFINE(cwd, inline string cwd = __cwd();),

    /* Linux has no zones and no interrupt levels, and its clock counts nanoseconds. */
    DEFINE(zonename, inline string zonename = "global";),
    DEFINE(root, inline string root = "/";),
    DEFINE(ipl, inline uint_t ipl = 0;),
    DEFINE(machtimestamp, inline uint64_t machtimestamp = timestamp;),
    DEFINE(mtons, inline uint64_t mtons[uint64_t time] = time;),

    /* A dev_t as stat(2) gives it. */
    DEFINE(getmajor, inline major_t getmajor[dev_t device] = (device >> 8 & 0xfff) | (device >> 32 & 0xfffff000);),
    DEFINE(getminor, inline minor_t getminor[dev_t device] = (device & 0xff) | (device >> 12 & 0xffffff00);),

    DEFINE(__text_at, inline string __text_at[uintptr_t address] = address ? copyinstr(address) : "";),

    /* In GCC's runtime an object starts with its class, whose third word is its name. */
    DEFINE(objc_classname,
        inline string objc_classname[uintptr_t object] = object ? copyinstr((*(uintptr_t **)object)[2]) : "nil";),

    {NULL, NULL},
};
/* clang-format on */
