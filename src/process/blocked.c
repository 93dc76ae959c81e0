#include "process/blocked.h"

#include "base/clock.h"
#include "process/proc.h"
#include "process/sequel.h"
#include "process/tracee.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

struct call call_in(const struct user_regs_struct *r) {
    return (struct call){(int64_t)r->orig_rax, {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}};
}

void call_load(const struct call *call, struct user_regs_struct *r) {
    unsigned long long *const places[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
    r->orig_rax = (uint64_t)call->number;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        *places[i] = call->arguments[i];
}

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

uint64_t blocked_transfer_size(const struct process *process, const struct call *call) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_recvfrom:
        return waits_for_all(arguments[3]) ? arguments[2] : 0;
    case SYS_recvmsg:
        return waits_for_all(arguments[2]) ? message_size(process, arguments[1]) : 0;
    case SYS_write:
        return arguments[2];
    case SYS_writev:
        return vector_size(process, arguments[1], arguments[2]);
    case SYS_pwritev2:
        return arguments[5] & RWF_NOWAIT ? 0 : vector_size(process, arguments[1], arguments[2]);
    case SYS_sendto:
        return arguments[3] & MSG_DONTWAIT ? 0 : arguments[2];
    case SYS_sendmsg:
        return arguments[2] & MSG_DONTWAIT ? 0 : message_size(process, arguments[1]);
    case SYS_sendfile:
        return arguments[3];
    case SYS_splice:
        return arguments[4];
    default:
        return 0;
    }
}

uint64_t blocked_receive_flags(const struct call *call) {
    if (call->number == SYS_recvmsg)
        return call->arguments[2];
    return call->number == SYS_recvfrom || call->number == SYS_recvmmsg ? call->arguments[3] : 0;
}

uint64_t blocked_read_size(const struct process *process, const struct call *call) {
    if (blocked_receive_flags(call) & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE))
        return 0;
    switch (call->number) {
    case SYS_read:
    case SYS_recvfrom:
        return call->arguments[2];
    case SYS_readv:
        return vector_size(process, call->arguments[1], call->arguments[2]);
    case SYS_recvmsg:
        return message_size(process, call->arguments[1]);
    default:
        return 0;
    }
}

/* recvmmsg leaves what remains of its timeout in the program's variable, after each message. */
uint64_t blocked_batch_size(const struct process *process, const struct call *call) {
    uint32_t count = (uint32_t)call->arguments[2];
    struct timespec left;
    if (call->number == SYS_sendmmsg)
        return call->arguments[3] & MSG_DONTWAIT ? 0 : MIN(count, (uint32_t)IOV_MAX);
    if (call->number != SYS_recvmmsg || (call->arguments[3] & (MSG_DONTWAIT | MSG_WAITFORONE | MSG_OOB | MSG_ERRQUEUE)))
        return 0;
    bool is_over = call->arguments[4] && process_read(process, call->arguments[4], &left, sizeof(left)) &&
                   !left.tv_sec && !left.tv_nsec;
    return is_over ? 0 : count;
}

static bool find_descriptor(const struct call *call, struct channel *channel) {
    *channel = (struct channel){.descriptor = (int)call->arguments[call->number == SYS_splice ? 2 : 0]};
    switch (call->number) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
        channel->is_input = true;
        return true;
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_connect:
        return true;
    default:
        return false;
    }
}

static mode_t file_type(pid_t tid, int descriptor) {
    char entry[32];
    struct stat file;
    snprintf(entry, sizeof(entry), "fd/%d", descriptor);
    return stat(proc_path(tid, entry).text, &file) == 0 ? file.st_mode & S_IFMT : 0;
}

static enum disturbance classify(const struct process *process, pid_t tid, const struct call *call) {
    struct proc_status status;
    struct channel channel;
    if (call->number == SYS_vfork || call->number == SYS_clone || call->number == SYS_clone3)
        /* Job control may have stopped it on its way out of the call. */
        return proc_status(tid, &status) && status.state == 'D' ? DISTURBS_VFORK : DISTURBS_NOTHING;
    if (blocked_transfer_size(process, call) > 1)
        return DISTURBS_TRANSFER;
    if (find_descriptor(call, &channel)) {
        mode_t type = file_type(tid, channel.descriptor);
        if (type == S_IFCHR && blocked_channel(process, tid, call, &channel) && channel.low_mark)
            return DISTURBS_TRANSFER;
        return type == S_IFSOCK ? DISTURBS_WAIT : DISTURBS_NOTHING;
    }
    return tracee_stop_breaks((uint64_t)call->number) ? DISTURBS_WAIT : DISTURBS_NOTHING;
}

/* The file holds "running", "-1 SP PC", or "NUMBER ARGUMENTS... SP PC". */
enum disturbance blocked_disturbance(const struct process *process, pid_t tid, struct call *call) {
    struct text text = {0};
    struct call found = {.number = -1};
    enum disturbance disturbance = DISTURBS_NOTHING;
    if (!proc_read(tid, "syscall", &text) || text.length == 0 || string_ends_with(text.bytes, " 0x0\n")) {
        disturbance = DISTURBS_UNKNOWN;
    } else if (text.bytes[0] != 'r' && text.bytes[0] != '-') {
        char *next = NULL;
        found.number = strtoll(text.bytes, &next, 10);
        for (size_t i = 0; i < COUNT_OF(found.arguments); i++)
            found.arguments[i] = strtoull(next, &next, 16);
        strtoull(next, &next, 16);
        bool is_mid_call =
            found.number == SYS_ppoll && sequel_place_of(process, strtoull(next, NULL, 16)) != SEQUEL_OUTSIDE;
        disturbance = is_mid_call ? DISTURBS_TRANSFER : classify(process, tid, &found);
    }
    text_free(&text);
    if (call)
        *call = found;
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

static int borrow(const struct process *process, const struct channel *channel) {
    return (int)syscall(SYS_pidfd_getfd, process->pidfd, channel->descriptor, 0);
}

/* Where the socket cannot be borrowed, its protocol's name still tells whether it is a stream. */
static void describe_socket(const struct process *process, pid_t tid, struct channel *channel) {
    int socket = borrow(process, channel), type = 0, domain = 0, mark = 0;
    if (socket < 0) {
        char entry[32], protocol[32] = "";
        snprintf(entry, sizeof(entry), "fd/%d", channel->descriptor);
        getxattr(proc_path(tid, entry).text, "system.sockprotoname", protocol, sizeof(protocol) - 1);
        channel->is_stream = !channel->is_input || strstr(protocol, "TCP") || strstr(protocol, "STREAM");
        return;
    }
    struct timeval timeout = {0};
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    getsockopt(socket, SOL_SOCKET, channel->is_input ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
               &(socklen_t){sizeof(timeout)});
    getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)});
    getsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &mark, &(socklen_t){sizeof(mark)});
    close(socket);
    channel->low_mark = channel->is_input && mark > 1 ? (uint64_t)mark : 0;
    channel->is_network = domain == AF_INET || domain == AF_INET6;
    channel->is_stream = type == SOCK_STREAM;
    channel->timeout = (uint64_t)MIN(timeout.tv_sec, INT32_MAX) * SECOND + (uint64_t)timeout.tv_usec * MICROSECOND;
}

/* The master of a pseudo-terminal shows the other end's settings. The kernel waits for one bufferful at the most. */
static void describe_terminal(const struct process *process, struct channel *channel) {
    enum { KERNEL_BUFFER = 64 };
    int device = borrow(process, channel), number = 0;
    struct termios settings;
    if (device < 0)
        return;
    channel->is_terminal = tcgetattr(device, &settings) == 0;
    if (channel->is_terminal && !(settings.c_lflag & ICANON) && settings.c_cc[VMIN] > 1 &&
        ioctl(device, TIOCGPTN, &number) != 0) {
        channel->low_mark = MIN(settings.c_cc[VMIN], (cc_t)KERNEL_BUFFER);
        channel->timeout = settings.c_cc[VTIME] * (SECOND / 10);
    }
    close(device);
}

int blocked_take_error(const struct process *process, const struct channel *channel) {
    int socket = borrow(process, channel), error = -1;
    if (socket < 0)
        return -1;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    close(socket);
    return error;
}

bool blocked_channel(const struct process *process, pid_t tid, const struct call *call, struct channel *channel) {
    if (!find_descriptor(call, channel))
        return false;
    channel->is_blocking = is_blocking(tid, channel->descriptor);
    mode_t type = channel->is_blocking ? file_type(tid, channel->descriptor) : 0;
    bool stops_at_full_pipe = call->number == SYS_sendfile || call->number == SYS_splice;
    if (type == S_IFSOCK)
        describe_socket(process, tid, channel);
    else
        channel->is_stream = type == S_IFCHR || (type == S_IFIFO && !stops_at_full_pipe);
    if (type == S_IFCHR && channel->is_input)
        describe_terminal(process, channel);
    return true;
}
