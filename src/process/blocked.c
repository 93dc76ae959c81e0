#include "process/blocked.h"

#include "process/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

struct call {
    int64_t number;
    uint64_t arguments[6];
};

static uint64_t vector_size(const struct process *process, uint64_t address, uint64_t count) {
    struct iovec pieces[IOV_MAX];
    if (count > IOV_MAX || !process_read(process, address, pieces, count * sizeof(*pieces)))
        return 0;
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].iov_len;
    return size;
}

static uint64_t message_size(const struct process *process, uint64_t address) {
    struct msghdr message;
    if (!process_read(process, address, &message, sizeof(message)))
        return 0;
    return vector_size(process, (uintptr_t)message.msg_iov, message.msg_iovlen);
}

static bool waits_for_all(uint64_t flags) {
    return (flags & (MSG_WAITALL | MSG_DONTWAIT)) == MSG_WAITALL;
}

/* How many bytes a call means to move before it returns, if it can be cut part of the way; else 0. */
static uint64_t transfer_size(const struct process *process, const struct call *call) {
    const uint64_t *arguments = call->arguments;
    uint64_t sent = 0;
    switch (call->number) {
    case SYS_recvfrom:
        return waits_for_all(arguments[3]) ? arguments[2] : 0;
    case SYS_recvmsg:
        return waits_for_all(arguments[2]) ? message_size(process, arguments[1]) : 0;
    case SYS_write:
        sent = arguments[2];
        break;
    case SYS_writev:
        sent = vector_size(process, arguments[1], arguments[2]);
        break;
    case SYS_sendto:
        sent = arguments[3] & MSG_DONTWAIT ? 0 : arguments[2];
        break;
    case SYS_sendmsg:
        sent = arguments[2] & MSG_DONTWAIT ? 0 : message_size(process, arguments[1]);
        break;
    default:
        break;
    }
    return sent;
}

static enum disturbance classify(const struct process *process, pid_t tid, const struct call *call) {
    struct proc_status status;
    switch (call->number) {
    case SYS_vfork:
    case SYS_clone:
    case SYS_clone3:
        /* Job control may have stopped it on its way out of the call. */
        return proc_status(tid, &status) && status.state == 'D' ? DISTURBS_VFORK : DISTURBS_NOTHING;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_semtimedop:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
        return DISTURBS_TIMEOUT;
    case SYS_recvfrom:
    case SYS_recvmsg:
        return transfer_size(process, call) > 1 ? DISTURBS_TRANSFER : DISTURBS_NOTHING;
    default:
        return transfer_size(process, call) > PIPE_BUF ? DISTURBS_TRANSFER : DISTURBS_NOTHING;
    }
}

/* The file holds "running", "-1 SP PC", or "NUMBER ARGUMENTS... SP PC". */
enum disturbance blocked_disturbance(const struct process *process, pid_t tid) {
    struct text text = {0};
    enum disturbance disturbance = DISTURBS_NOTHING;
    if (!proc_read(tid, "syscall", &text) || text.length == 0 || string_ends_with(text.bytes, " 0x0\n")) {
        disturbance = DISTURBS_UNKNOWN;
    } else if (text.bytes[0] != 'r' && text.bytes[0] != '-') {
        char *next = NULL;
        struct call call = {.number = strtoll(text.bytes, &next, 10)};
        for (size_t i = 0; i < COUNT_OF(call.arguments); i++)
            call.arguments[i] = strtoull(next, &next, 16);
        disturbance = classify(process, tid, &call);
    }
    text_free(&text);
    return disturbance;
}

static bool is_blocking(pid_t tid, int descriptor) {
    static const char label[] = "flags:";
    char entry[32];
    snprintf(entry, sizeof(entry), "fdinfo/%d", descriptor);
    struct text text = {0};
    proc_read(tid, entry, &text);
    const char *flags = strstr(text_string(&text), label);
    bool blocking = flags && !(strtoul(flags + strlen(label), NULL, 8) & O_NONBLOCK);
    text_free(&text);
    return blocking;
}

void blocked_report_cut(const struct hold *hold, const struct held_thread *thread) {
    const struct user_regs_struct *r = &thread->registers; /* x86-64 */
    struct call call = {(int64_t)r->orig_rax, {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}};
    if ((int64_t)r->rax <= 0)
        return;
    uint64_t size = transfer_size(hold->process, &call);
    if (r->rax < size && is_blocking(thread->tid, (int)r->rdi))
        notice(hold->notices,
               "stopping thread %d cut a transfer on its descriptor %d short, at %llu of %lu bytes, as Ctrl-Z would",
               thread->tid, (int)r->rdi, r->rax, size);
}
