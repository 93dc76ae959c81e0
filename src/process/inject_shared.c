/* process/inject_shared.c: gets one of dowse's descriptors into a process for as long as it takes to map it.
 * Opening, mapping and closing are one stub, so that no descriptor stays behind if dowse dies. A descriptor that was
 * not obtained is negative, and the calls that use it fail harmlessly. */
#include "process/injector.h"
#include "process/limits.h"
#include "process/mappings.h"
#include "process/proc.h"
#include "process/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIDFD_OF_THREAD = O_EXCL, MMAP_DESCRIPTOR = 4 };

union one_descriptor {
    char space[CMSG_SPACE(sizeof(int))];
    size_t alignment;
};

/* The stub's variables, in the page after its code. */
struct variables {
    char path[64];
    int sockets[2];
    struct msghdr message;
    union one_descriptor control; /* its data is the descriptor to map, however that was obtained */
};

struct handover {
    struct injector *injector;
    int descriptor;
    uint64_t address;
    const struct file_window *windows;
    size_t count;
    uint64_t code, variables; /* in the process */
    int send_failure;         /* an errno value, or 0 */
};

#define VARIABLE(handover, member) ((handover)->variables + offsetof(struct variables, member))

static uint64_t received_descriptor(const struct handover *handover) {
    return VARIABLE(handover, control) + CMSG_LEN(0);
}

static void add_call(struct sequence *sequence, struct stub_call call, unsigned indirect) {
    call.indirect = indirect;
    sequence->calls[sequence->count++] = call;
}

static void add_map_and_close(const struct handover *handover, struct sequence *sequence) {
    uint64_t descriptor = received_descriptor(handover);
    for (const struct file_window *window = handover->windows; window < handover->windows + handover->count; window++)
        add_call(sequence,
                 STUB_CALL(mmap, handover->address + window->offset, window->size, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_FIXED_NOREPLACE, descriptor, window->offset),
                 1U << MMAP_DESCRIPTOR);
    add_call(sequence, STUB_CALL(close, descriptor), 1);
}

static bool run(const struct handover *handover, struct sequence *sequence, struct error *err) {
    struct variables variables = {.sockets = {-1, -1}};
    snprintf(variables.path, sizeof(variables.path), "/proc/%d/fd/%d", getpid(), handover->descriptor);
    uint64_t control = VARIABLE(handover, control);
    memcpy(&variables.message.msg_control, &control, sizeof(control));
    variables.message.msg_controllen = CMSG_LEN(sizeof(int));
    memset(&variables.control, -1, sizeof(variables.control));
    sequence->address = handover->code;
    if (!process_write(handover->injector->hold->process, handover->variables, &variables, sizeof(variables)))
        return refusal_ended(err);
    return injector_run(handover->injector, sequence, err);
}

/* In another pid namespace the same path would name some other process's file. */
static bool can_open_by_path(const struct handover *handover) {
    pid_t tid = handover->injector->thread->tid;
    char entry[64];
    snprintf(entry, sizeof(entry), "root/proc/%d/fd/%d", getpid(), handover->descriptor);
    struct stat ours, theirs;
    struct proc_status status;
    return proc_status(tid, &status) && status.effective_uid == geteuid() && fstat(handover->descriptor, &ours) == 0 &&
           stat(proc_path(tid, entry).text, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

static bool map_by_path(const struct handover *handover, struct error *err) {
    struct sequence sequence = {0};
    add_call(&sequence, STUB_CALL(openat, (uint64_t)AT_FDCWD, VARIABLE(handover, path), O_RDWR | O_CLOEXEC), 0);
    sequence.calls[0].result = received_descriptor(handover);
    add_map_and_close(handover, &sequence);
    return run(handover, &sequence, err);
}

static int borrow_descriptor(const struct injector *injector, int number) {
    int borrowed = (int)syscall(SYS_pidfd_getfd, injector->hold->process->pidfd, number, 0);
    if (borrowed >= 0 || errno == EPERM || errno == ENOSYS)
        return borrowed;
    /* A main thread that has ended has no descriptors. */
    int thread = (int)syscall(SYS_pidfd_open, injector->thread->tid, PIDFD_OF_THREAD);
    if (thread < 0)
        return -1;
    borrowed = (int)syscall(SYS_pidfd_getfd, thread, number, 0);
    close(thread);
    return borrowed;
}

static void send_descriptor(void *self) {
    struct handover *handover = self;
    int number = -1;
    process_read(handover->injector->hold->process, VARIABLE(handover, sockets[1]), &number, sizeof(number));
    int end = borrow_descriptor(handover->injector, number);
    union one_descriptor control = {0};
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.space, &header, sizeof(header));
    memcpy(control.space + CMSG_LEN(0), &handover->descriptor, sizeof(int));
    struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof(control)};
    if (end < 0 || sendmsg(end, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        handover->send_failure = errno;
    if (end >= 0)
        close(end);
}

static bool map_by_socket(struct handover *handover, struct error *err) {
    uint64_t sockets = VARIABLE(handover, sockets);
    struct sequence sequence = {.after_first = send_descriptor, .self = handover};
    add_call(&sequence, STUB_CALL(socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, sockets), 0);
    add_call(&sequence, STUB_CALL(recvmsg, sockets, VARIABLE(handover, message), MSG_DONTWAIT | MSG_CMSG_CLOEXEC), 1);
    add_map_and_close(handover, &sequence);
    add_call(&sequence, STUB_CALL(close, sockets), 1);
    add_call(&sequence, STUB_CALL(close, sockets + sizeof(int)), 1);
    if (run(handover, &sequence, err))
        return true;
    if (handover->send_failure) {
        error_from_errno(err, handover->send_failure, "cannot hand a descriptor to the process");
        return error_remedy(err, "run dowse as the same user and in the same container, or with CAP_SYS_PTRACE");
    }
    /* A descriptor that does not fit is dropped from the message. */
    if (err->cause == EMFILE || err->cause == EBADF) {
        error_set(err, "the process has used up its file descriptors, and tracing needs up to three for a moment");
        return error_remedy(err, "raise its `ulimit -n` with: prlimit --pid %d --nofile=N",
                            handover->injector->hold->process->pid);
    }
    return false;
}

static bool map_in_workspace(struct handover *handover, struct error *err) {
    /* Rights are only dropped from executable memory, never added, which every policy allows. */
    if (!inject_protect(handover->injector, handover->variables, PAGE_BYTES, PROT_READ | PROT_WRITE, err))
        return false;
    err->cause = 0;
    if (can_open_by_path(handover) && map_by_path(handover, err))
        return true;
    bool was_opened = err->cause == ENOMEM || err->cause == EAGAIN || err->cause == EEXIST;
    return (!was_opened && map_by_socket(handover, err)) ||
           process_blame_memory_limit(handover->injector->hold->process, err);
}

bool inject_map_shared(struct injector *injector, int descriptor, uint64_t address, const struct file_window *windows,
                       size_t count, struct error *err) {
    const uint64_t workspace = 2 * (uint64_t)PAGE_BYTES;
    struct handover handover = {
        .injector = injector, .descriptor = descriptor, .address = address, .windows = windows, .count = count};
    if (!inject_map(injector, &handover.code, workspace, PROT_READ | PROT_EXEC, err))
        return false;
    handover.variables = handover.code + PAGE_BYTES;
    bool ok = map_in_workspace(&handover, err);
    struct error ignored;
    inject_unmap(injector, handover.code, workspace, &ignored);
    return ok;
}
