#include "process/tracee.h"

#include "base/clock.h"
#include "process/proc.h"

#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GET_RSEQ_CONFIGURATION = 0x420f, SYSCALL_LENGTH = 2, SYSCALL_TRAP = SIGTRAP | 0x80 };

#define NAP MILLISECOND
#define CHECK_INTERVAL (5 * MILLISECOND)

bool tracee_request(int request, pid_t tid, uint64_t address, uint64_t data) {
    return syscall(SYS_ptrace, (long)request, (long)tid, address, data) >= 0;
}

/* Without TRACESYSGOOD, a thread whose tracer dies during a system-call stop is sent SIGTRAP. */
bool tracee_seize(pid_t tid) {
    return tracee_request(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC);
}

bool tracee_get_mask(pid_t tid, uint64_t *mask) {
    return tracee_request(PTRACE_GETSIGMASK, tid, sizeof(*mask), (uintptr_t)mask);
}

bool tracee_set_mask(pid_t tid, uint64_t mask) {
    return tracee_request(PTRACE_SETSIGMASK, tid, sizeof(mask), (uintptr_t)&mask);
}

static void reap(pid_t pid, pid_t tid) {
    struct proc_status status;
    if (tid == pid && proc_status(pid, &status) && status.parent == getpid())
        return;
    siginfo_t info;
    waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | __WALL);
}

struct stop tracee_poll(pid_t pid, pid_t tid) {
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
        return (struct stop){STOP_GONE, 0};
    if (info.si_pid == 0)
        return (struct stop){STOP_NONE, 0};
    if (info.si_code != CLD_TRAPPED) {
        reap(pid, tid);
        return (struct stop){STOP_GONE, 0};
    }
    int event = info.si_status >> 8;
    /* After an exec that changed the thread's id, ptrace fails until this stop is collected. It carries no signal. */
    if (event == PTRACE_EVENT_EXEC)
        waitid(P_PID, (id_t)tid, &info, WSTOPPED | WNOHANG | __WALL);
    if (event != 0)
        return (struct stop){event == PTRACE_EVENT_EXEC ? STOP_EXEC : STOP_CLEAN, 0};
    if (info.si_status == SYSCALL_TRAP)
        return (struct stop){STOP_SYSCALL, 0};
    return (struct stop){STOP_SIGNAL, info.si_status};
}

/* waitid() has no timeout, but each stop sends SIGCHLD. Another of dowse's threads may take it, hence the short nap. */
static struct stop wait_briefly(pid_t pid, pid_t tid, uint64_t until) {
    sigset_t child, previous;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child, &previous);
    struct timespec nap = clock_timespec(NAP);
    struct stop stop = tracee_poll(pid, tid);
    while (stop.kind == STOP_NONE && clock_now() < until) {
        sigtimedwait(&child, NULL, &nap);
        stop = tracee_poll(pid, tid);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return stop;
}

/* Its end is not reported while other threads live, nor when another thread's exec takes its place. */
static bool has_lost_main_thread(pid_t pid) {
    struct proc_status status;
    return !proc_status(pid, &status) || status.state == 'Z' || status.tracer != gettid();
}

struct stop tracee_wait(const struct hold *hold, pid_t tid, uint64_t deadline) {
    pid_t pid = hold->process->pid;
    struct stop stop = tracee_poll(pid, tid);
    while (stop.kind == STOP_NONE) {
        stop = wait_briefly(pid, tid, MIN(deadline, clock_now() + CHECK_INTERVAL));
        if (stop.kind != STOP_NONE)
            break;
        VECTOR_EACH (other, &hold->threads)
            if (other->tid != tid && other->tid != pid)
                tracee_poll(pid, other->tid);
        if (tid == pid && has_lost_main_thread(pid)) {
            tracee_poll(pid, tid);
            return (struct stop){STOP_GONE, 0};
        }
        if (clock_now() >= deadline)
            return tracee_poll(pid, tid);
    }
    return stop;
}

void tracee_resume_to_clean_stop(pid_t tid, int signal) {
    tracee_request(PTRACE_INTERRUPT, tid, 0, 0);
    tracee_request(PTRACE_CONT, tid, 0, (uint64_t)signal);
}

enum stop_kind tracee_settle(const struct hold *hold, pid_t tid, uint64_t deadline, bool *loaded) {
    for (;;) {
        struct stop stop = tracee_wait(hold, tid, deadline);
        if (stop.kind == STOP_NONE || stop.kind == STOP_GONE || stop.kind == STOP_CLEAN)
            return stop.kind;
        if (loaded && stop.kind == STOP_EXEC)
            *loaded = true;
        tracee_resume_to_clean_stop(tid, stop.signal);
    }
}

bool tracee_stop_breaks(uint64_t number) {
    static const uint16_t numbers[] = {
        SYS_epoll_wait,   SYS_epoll_pwait,    SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,    SYS_semtimedop,
        SYS_io_getevents, SYS_io_uring_enter, SYS_accept,       SYS_accept4,         SYS_connect,  SYS_recvfrom,
        SYS_recvmsg,      SYS_recvmmsg,       SYS_sendto,       SYS_sendmsg,         SYS_sendmmsg, SYS_read,
        SYS_readv,        SYS_preadv2,        SYS_write,        SYS_writev,          SYS_pwritev2, SYS_sendfile,
        SYS_splice,       SYS_io_pgetevents,
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* x86-64 */
bool tracee_capture(struct held_thread *thread) {
    struct user_regs_struct *registers = &thread->registers;
    if (!tracee_request(PTRACE_GETREGS, thread->tid, 0, (uintptr_t)registers))
        return false;
    if ((int64_t)registers->rax != -EINTR || !tracee_stop_breaks(registers->orig_rax))
        return true;
    /* Should a handler run after all, the kernel turns this back into EINTR. */
    registers->rax = (uint64_t)-RESTART_NO_HANDLER;
    return tracee_request(PTRACE_SETREGS, thread->tid, 0, (uintptr_t)registers);
}

/* x86-64 */
struct user_regs_struct tracee_rewound(const struct user_regs_struct *registers) {
    struct user_regs_struct rewound = *registers;
    uint64_t reason = -registers->rax;
    bool repeats = reason == RESTART_SYS || reason == RESTART_NO_INTR || reason == RESTART_NO_HANDLER;
    if ((int64_t)registers->orig_rax >= 0 && (repeats || reason == RESTART_BLOCK)) {
        rewound.rax = repeats ? registers->orig_rax : SYS_restart_syscall;
        rewound.rip -= SYSCALL_LENGTH;
    }
    return rewound;
}

/* x86-64 */
enum breakage tracee_breakage(const struct user_regs_struct *registers) {
    uint64_t reason = (int64_t)registers->orig_rax >= 0 ? -registers->rax : 0;
    if (reason == RESTART_SYS)
        return BROKEN_WITHOUT_RESTART_FLAG;
    return reason == RESTART_NO_HANDLER || reason == RESTART_BLOCK ? BROKEN_ALWAYS : BROKEN_NEVER;
}

/* x86-64 */
uint64_t tracee_mask_address(const struct process *process, const struct user_regs_struct *registers) {
    uint64_t call = registers->orig_rax, address = 0;
    if (call == SYS_rt_sigsuspend)
        address = registers->rdi;
    else if (call == SYS_ppoll)
        address = registers->r10;
    else if (call == SYS_epoll_pwait || call == SYS_epoll_pwait2)
        address = registers->r8;
    else if (call == SYS_pselect6 && !process_read(process, registers->r9, &address, sizeof(address)))
        return 0;
    return address;
}

uint64_t tracee_mask_of_call(const struct process *process, const struct user_regs_struct *registers) {
    uint64_t address = tracee_mask_address(process, registers), mask = 0;
    return address && process_read(process, address, &mask, sizeof(mask)) ? mask : 0;
}

struct rseq_configuration {
    uint64_t area;
    uint32_t size, signature, flags, padding;
};

void tracee_abort_restartable_sequence(const struct process *process, struct held_thread *thread) {
    struct rseq_configuration configuration = {0};
    uint64_t address = 0;
    struct rseq_cs section;
    if (tracee_request(GET_RSEQ_CONFIGURATION, thread->tid, sizeof(configuration), (uintptr_t)&configuration) &&
        configuration.area &&
        process_read(process, configuration.area + offsetof(struct rseq, rseq_cs), &address, sizeof(address)) &&
        address && process_read(process, address, &section, sizeof(section)) &&
        thread->registers.rip - section.start_ip < section.post_commit_offset)
        thread->registers.rip = section.abort_ip;
}
