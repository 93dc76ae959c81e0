#include "process/mend.h"

#include "base/clock.h"
#include "process/proc.h"
#include "process/sequel.h"
#include "process/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PARKING_TIME (80 * MILLISECOND)

/* The most that the kernel moves in one call. */
static const uint64_t TRANSFER_LIMIT = INT_MAX & ~4095;

/* A call that was cut, as the program sees it. */
struct cut {
    struct user_regs_struct registers;
    struct call call;
    uint64_t done, deadline;
    uint64_t size;       /* what `done` should come to: bytes, or a batch's messages */
    bool has_returned;   /* rather than being stopped in a step that is yet to end */
    bool is_mid_message; /* in a batch */
    uint64_t frame;      /* of the sequel that the thread was in, or 0 */
};

static bool set_registers(struct held_thread *thread, const struct user_regs_struct *registers) {
    thread->registers = *registers;
    return tracee_request(PTRACE_SETREGS, thread->tid, 0, (uintptr_t)registers);
}

/* Never 0, which some calls take for no timeout. */
static uint64_t time_until(uint64_t deadline) {
    return deadline - MIN(deadline - 1, clock_now());
}

/* A timeout in memory must be a sequel's own. */
static void set_timeout(const struct process *process, struct user_regs_struct *registers, uint64_t deadline) {
    struct call call = call_in(registers);
    struct timeout timeout = deadline ? timeout_of(process, &call) : (struct timeout){0};
    struct timespec left = clock_timespec(time_until(deadline));
    if (timeout.form == TIMEOUT_MILLISECONDS)
        call.arguments[timeout.argument] = timeout_in_milliseconds(time_until(deadline));
    else if (timeout.form != TIMEOUT_NONE)
        process_write(process, timeout.address, &left, sizeof(left));
    call_load(&call, registers);
}

static bool is_unfinished(const struct user_regs_struct *registers) {
    return tracee_breakage(registers) != BROKEN_NEVER;
}

static struct cut unwind(const struct user_regs_struct *registers, const struct sequel_header *header) {
    struct cut cut = {*registers, header->call, header->total, header->deadline, .frame = registers->rsp};
    call_load(&header->call, &cut.registers);
    cut.registers.rip = cut.registers.rcx = header->pc;
    cut.registers.rsp = header->sp;
    cut.registers.rbx = header->rbx;
    cut.registers.rax = cut.done ?: (uint64_t)-RESTART_NO_HANDLER;
    return cut;
}

/* Whether ppoll is safe to add: it has no seccomp filter beyond those that dowse lives with. */
static bool may_poll(pid_t tid) {
    struct proc_status its, ours;
    return proc_status(tid, &its) &&
           (!its.seccomp_mode || (proc_status(gettid(), &ours) && ours.seccomp_mode == its.seccomp_mode &&
                                  its.seccomp_filters == ours.seccomp_filters));
}

static struct sequel_step *add_step(struct sequel *sequel, struct call call, int64_t expected) {
    struct sequel_step *step = &sequel->frame.steps[sequel->step_count++];
    *step = (struct sequel_step){call, -expected, .tally = sequel->address + offsetof(struct sequel_header, total)};
    return step;
}

static void add_last_step(struct sequel *sequel, struct call call) {
    add_step(sequel, call, -SEQUEL_LAST);
}

static uint64_t add_timespec(struct sequel *sequel, uint64_t length) {
    struct timespec time = clock_timespec(length);
    return sequel_add_data(sequel, &time, sizeof(time));
}

/* Any handler ends this wait. Without it SA_RESTART would restart a call that has yet to move a byte of the rest. */
static void add_readiness(struct sequel *sequel, const struct channel *channel, uint64_t patience) {
    struct pollfd wanted = {channel->descriptor, channel->is_input ? POLLIN : POLLOUT, 0};
    uint64_t list = sequel_add_data(sequel, &wanted, sizeof(wanted));
    struct call call = {SYS_ppoll, {list, 1, channel->timeout ? add_timespec(sequel, patience) : 0}};
    struct sequel_step *step = add_step(sequel, call, 1);
    step->tally = sequel_add_data(sequel, &(uint32_t){0}, sizeof(uint32_t));
    step->otherwise = -EAGAIN;
}

static struct call with_pieces(struct sequel *sequel, struct call call, uint64_t pieces, uint64_t count) {
    if (call.number != SYS_sendmsg && call.number != SYS_recvmsg) {
        call.arguments[1] = pieces;
        call.arguments[2] = count;
        return call;
    }
    /* The address and the control data went with the first bytes. */
    struct msghdr message = {.msg_iov = (void *)pieces, .msg_iovlen = count};
    call.arguments[1] = sequel_add_data(sequel, &message, sizeof(message));
    call.arguments[2] &= ~(uint64_t)MSG_FASTOPEN;
    return call;
}

/* The program's own list serves from the first piece that is untouched. */
static bool add_rest_of_pieces(struct sequel *sequel, const struct process *process, const struct cut *cut) {
    struct msghdr message = {.msg_iov = (void *)cut->call.arguments[1], .msg_iovlen = cut->call.arguments[2]};
    bool is_message = cut->call.number == SYS_sendmsg || cut->call.number == SYS_recvmsg;
    if (is_message && !process_read(process, cut->call.arguments[1], &message, sizeof(message)))
        return false;
    struct iovec piece;
    uint64_t next = (uintptr_t)message.msg_iov, left = message.msg_iovlen, skipped = cut->done;
    for (;; skipped -= piece.iov_len) {
        if (left-- == 0 || !process_read(process, next, &piece, sizeof(piece)))
            return false;
        next += sizeof(piece);
        if (skipped < piece.iov_len)
            break;
    }
    piece = (struct iovec){(void *)((uintptr_t)piece.iov_base + skipped), piece.iov_len - skipped};
    if (piece.iov_len >= cut->size - cut->done) {
        piece.iov_len = cut->size - cut->done;
        left = 0;
    } else if (!blocked_transfer_size(process, &cut->call)) {
        return false; /* the other pieces would wait for the whole low-water mark again */
    }
    struct call first = with_pieces(sequel, cut->call, sequel_add_data(sequel, &piece, sizeof(piece)), 1);
    add_step(sequel, first, left ? (int64_t)piece.iov_len : -SEQUEL_LAST);
    if (left)
        add_last_step(sequel, with_pieces(sequel, cut->call, next, left));
    return true;
}

static uint64_t message_address(const struct call *batch, uint64_t index) {
    return batch->arguments[1] + index * sizeof(struct mmsghdr);
}

/* Of a batch, and 32 bits wide: how much of the last message that was begun has moved. */
static uint64_t last_length_address(const struct cut *cut) {
    return message_address(&cut->call, cut->done - 1) + offsetof(struct mmsghdr, msg_len);
}

/* That message, as a call of its own. */
static struct cut last_message(const struct process *process, const struct cut *cut) {
    const uint64_t *arguments = cut->call.arguments;
    struct cut message = {.call = {cut->call.number == SYS_sendmmsg ? SYS_sendmsg : SYS_recvmsg,
                                   {arguments[0], message_address(&cut->call, cut->done - 1), arguments[3]}}};
    if (process_read(process, last_length_address(cut), &message.done, sizeof(uint32_t)))
        message.size = MIN(blocked_transfer_size(process, &message.call), TRANSFER_LIMIT);
    return message;
}

/* A message that went in part is already counted, so the rest of it adds only to its length. */
static bool add_rest_of_batch(struct sequel *sequel, const struct process *process, const struct cut *cut) {
    struct cut message = last_message(process, cut);
    struct sequel_step *step = &sequel->frame.steps[sequel->step_count];
    if (cut->is_mid_message && (cut->call.number != SYS_sendmmsg || !add_rest_of_pieces(sequel, process, &message)))
        return false;
    for (int64_t rest = (int64_t)(message.size - message.done); step < sequel->frame.steps + sequel->step_count;
         step++) {
        step->tally = last_length_address(cut);
        if (step->minus_expected == SEQUEL_LAST && cut->done < cut->size)
            step->minus_expected = -rest;
        rest += step->minus_expected;
    }
    struct call call = cut->call;
    call.arguments[1] = message_address(&call, cut->done);
    call.arguments[2] = cut->size - cut->done;
    if (cut->done < cut->size)
        add_last_step(sequel, call);
    return true;
}

static bool add_rest_of_transfer(struct sequel *sequel, const struct process *process, const struct cut *cut) {
    struct call call = cut->call;
    uint64_t *arguments = call.arguments, rest = cut->size - cut->done;
    if (call.number == SYS_sendfile) {
        arguments[3] = rest;
    } else if (call.number == SYS_splice) { /* it moves what the pipe holds, and waits for no more */
        arguments[4] = rest;
        arguments[5] |= SPLICE_F_NONBLOCK;
    } else if (call.number == SYS_sendmmsg || call.number == SYS_recvmmsg) {
        return add_rest_of_batch(sequel, process, cut);
    } else if (call.number == SYS_write || call.number == SYS_read || call.number == SYS_sendto ||
               call.number == SYS_recvfrom) {
        arguments[1] += cut->done;
        arguments[2] = rest;
        arguments[3] &= ~(uint64_t)MSG_FASTOPEN;
    } else {
        return add_rest_of_pieces(sequel, process, cut);
    }
    add_last_step(sequel, call);
    return true;
}

static void add_rest_of_wait(struct sequel *sequel, const struct process *process, struct call call, uint64_t left) {
    struct timeout timeout = timeout_of(process, &call);
    uint64_t *argument = &call.arguments[timeout.argument], ring[RING_WORDS];
    if (timeout.form == TIMEOUT_MILLISECONDS) {
        *argument = timeout_in_milliseconds(left);
    } else if (timeout.form == TIMEOUT_TIMESPEC) {
        *argument = add_timespec(sequel, left);
    } else if (timeout.form == TIMEOUT_RING && process_read(process, *argument, ring, sizeof(ring))) {
        ring[RING_TIMEOUT_WORD] = add_timespec(sequel, left);
        *argument = sequel_add_data(sequel, ring, sizeof(ring));
    }
    add_last_step(sequel, call);
}

static const mapping_vector *mappings_of(struct mender *mender) {
    struct error ignored;
    if (!mender->mappings.count)
        process_mappings(mender->process, &mender->arena, &mender->mappings, &ignored);
    return &mender->mappings;
}

static bool is_in_c_library(struct mender *mender, uint64_t address) {
    const struct mapping *mapping = mapping_at(mappings_of(mender), address);
    const char *name = mapping ? path_basename(mapping->path) : "";
    return string_starts_with(name, "libc.so") || string_starts_with(name, "libc-2") ||
           string_starts_with(name, "ld-musl");
}

/* A C library's wrapper, and any that returns at once, has no further use for its arguments. */
static bool can_shorten_in_place(struct mender *mender, const struct cut *cut) {
    enum { RETURN = 0xc3 };
    uint8_t next = 0;
    uint64_t pc = cut->registers.rip;
    if (timeout_of(mender->process, &cut->call).form != TIMEOUT_MILLISECONDS)
        return false;
    if (pc != mender->wrapper &&
        ((process_read(mender->process, pc, &next, 1) && next == RETURN) || is_in_c_library(mender, pc)))
        mender->wrapper = pc;
    return pc == mender->wrapper;
}

static uint64_t routine_for(struct mender *mender, uint64_t pc) {
    if (!mender->has_sought_routine)
        mender->routine = sequel_install(mender->process, mappings_of(mender), pc);
    mender->has_sought_routine = true;
    return mender->routine;
}

static uint64_t add_parking(struct sequel *sequel, const struct process *process, const struct cut *cut) {
    uint64_t length = cut->deadline ? MIN(time_until(cut->deadline), PARKING_TIME) : PARKING_TIME;
    uint64_t mask = tracee_mask_of_call(process, &cut->registers);
    uint64_t mask_address =
        tracee_mask_address(process, &cut->registers) ? sequel_add_data(sequel, &mask, sizeof(mask)) : 0;
    add_step(sequel, (struct call){SYS_ppoll, {0, 0, add_timespec(sequel, length), mask_address, sizeof(mask)}}, 0);
    sequel->frame.header.starts_parked = true;
    return length;
}

static bool write_sequel(struct mender *mender, struct held_thread *thread, const struct cut *cut,
                         const struct channel *channel) {
    const struct process *process = mender->process;
    const struct user_regs_struct *own = &cut->registers;
    struct sequel sequel = {.frame.header = {own->rip, own->rsp, own->rbx, cut->done, cut->call, cut->deadline}};
    bool polls = may_poll(thread->tid), has_own_timeout = timeout_of(process, &cut->call).form != TIMEOUT_NONE;
    sequel.frame.header.is_needed =
        cut->done || (cut->deadline && (has_own_timeout || polls) && !can_shorten_in_place(mender, cut));
    if (!sequel.frame.header.is_needed && !(mender->parks && polls))
        return false;
    sequel.address = cut->frame ?: sequel_find_room(process, mappings_of(mender), thread->tid, own);
    if (!sequel.address)
        return false;
    uint64_t parked = mender->parks && polls ? add_parking(&sequel, process, cut) : 0;
    uint64_t left = cut->deadline ? time_until(cut->deadline - parked) : channel->timeout;
    /* Without a timer, a terminal is ready only once it has all of VMIN again. */
    bool shows_readiness = !channel->is_terminal || channel->timeout;
    if (polls && shows_readiness && (cut->done || (cut->deadline && channel->timeout)))
        add_readiness(&sequel, channel, left);
    if (cut->done && !add_rest_of_transfer(&sequel, process, cut))
        return false;
    if (!cut->done && cut->deadline)
        add_rest_of_wait(&sequel, process, cut->call, left);
    else if (!cut->done)
        add_last_step(&sequel, cut->call);
    struct user_regs_struct registers = *own;
    if (!routine_for(mender, own->rip) || !sequel_write(&sequel, process, mender->routine, &registers))
        return false;
    thread->is_mid_transfer = cut->done > 0;
    thread->deadline = cut->deadline;
    return set_registers(thread, &registers);
}

static void wait_on_in_place(struct mender *mender, struct held_thread *thread, const struct cut *cut) {
    if (cut->frame && set_registers(thread, &cut->registers))
        sequel_vacate(mender->process, cut->frame);
    thread->deadline = cut->deadline && can_shorten_in_place(mender, cut) ? cut->deadline : 0;
    mend_timeout(mender->process, thread);
}

/* The first part of a message has overwritten the size of its buffer for control data, so descriptors that
 * came with the rest would be lost. */
static bool wants_control_data(const struct process *process, const struct call *call) {
    struct msghdr message;
    return call->number == SYS_recvmsg &&
           (!process_read(process, call->arguments[1], &message, sizeof(message)) || message.msg_control);
}

static void report_cut(const struct mender *mender, pid_t tid, const struct channel *channel, const struct cut *cut) {
    struct cut part = cut->is_mid_message ? last_message(mender->process, cut) : *cut;
    notice(mender->notices,
           "stopping thread %d cut a transfer on its descriptor %d short, at %lu of %lu %s, as Ctrl-Z would", tid,
           channel->descriptor, part.done, part.size,
           blocked_batch_size(mender->process, &part.call) ? "messages" : "bytes");
}

/* The most that a call could have moved. */
static uint64_t full_size(const struct process *process, const struct call *call) {
    uint64_t size = blocked_transfer_size(process, call) ?: blocked_read_size(process, call);
    return size ? MIN(size, TRANSFER_LIMIT) : blocked_batch_size(process, call);
}

/* Some kernels keep what ended a recvmmsg as the socket's error, so that the next call would fail for the stop. */
static bool batch_is_owed_more(const struct mender *mender, pid_t tid, struct cut *cut, const struct channel *channel) {
    struct cut message = last_message(mender->process, cut);
    cut->is_mid_message = channel->is_stream && message.done < message.size;
    if (cut->done >= cut->size)
        return cut->is_mid_message;
    int error = channel->is_input && cut->has_returned ? blocked_take_error(mender->process, channel) : 0;
    bool may_go_on = error == 0 || error == EINTR || error == RESTART_SYS;
    if (!may_go_on)
        report_cut(mender, tid, channel, cut);
    return may_go_on;
}

/* For a call that has moved something: whether it would have moved more. Brings `cut->size` down to a low-water mark.
 */
static bool is_owed_more(const struct mender *mender, pid_t tid, struct cut *cut, const struct channel *channel) {
    if (blocked_batch_size(mender->process, &cut->call))
        return channel->is_blocking && batch_is_owed_more(mender, tid, cut, channel);
    if (!blocked_transfer_size(mender->process, &cut->call))
        cut->size = MIN(cut->size, channel->low_mark);
    return channel->is_stream && cut->done < cut->size;
}

static void carry_on(struct mender *mender, struct held_thread *thread, struct cut *cut, const struct sleep *sleep) {
    const struct process *process = mender->process;
    struct channel channel = {0};
    cut->size = full_size(process, &cut->call);
    if (cut->done && cut->done >= cut->size && !blocked_batch_size(process, &cut->call))
        return;
    blocked_channel(process, thread->tid, &cut->call, &channel);
    if (cut->done && !is_owed_more(mender, thread->tid, cut, &channel))
        return;
    bool only_peeks = blocked_receive_flags(&cut->call) & MSG_PEEK;
    /* The old sequel is about to be written over. */
    if (cut->frame || (only_peeks && cut->done)) {
        cut->done = only_peeks ? 0 : cut->done;
        cut->registers.rax = cut->done ?: (uint64_t)-RESTART_NO_HANDLER;
        set_registers(thread, &cut->registers);
    }
    uint64_t length = cut->call.number == SYS_connect ? 0 : channel.timeout ?: timeout_of(process, &cut->call).length;
    if (!cut->deadline && length)
        cut->deadline = (sleep && timeout_is_same_sleep(thread->tid, sleep) ? sleep->since : clock_now()) + length;
    if (!(cut->done && !channel.is_network && wants_control_data(process, &cut->call)) &&
        write_sequel(mender, thread, cut, &channel))
        return;
    if (!cut->done)
        wait_on_in_place(mender, thread, cut);
    else
        report_cut(mender, thread->tid, &channel, cut);
}

/* Does what the routine would have with the result of a step that came back short. */
static void add_result(const struct process *process, struct held_thread *thread, struct cut *cut) {
    uint64_t result = thread->registers.rax;
    if (cut->call.number != SYS_sendmmsg || thread->registers.orig_rax != SYS_sendmsg) {
        cut->done += result;
        return;
    }
    uint32_t length = (uint32_t)(last_message(process, cut).done + result);
    if (set_registers(thread, &cut->registers))
        process_write(process, last_length_address(cut), &length, sizeof(length));
}

static void mend_in_sequel(struct mender *mender, struct held_thread *thread, bool is_before_call) {
    struct user_regs_struct registers = thread->registers;
    struct sequel_header header;
    if (!process_read(mender->process, registers.rsp, &header, sizeof(header)))
        return;
    struct cut cut = unwind(&registers, &header);
    struct call step = call_in(&registers);
    bool is_waiting = is_before_call || is_unfinished(&registers);
    thread->is_mid_transfer = header.total > 0;
    thread->deadline = is_waiting ? header.deadline : 0;
    /* Leaving the parking takes one write of the registers, so dowse may die at any instant. */
    if (header.starts_parked && sequel_is_at_first_step(&registers) && is_waiting && !mender->parks) {
        if (!header.is_needed) {
            wait_on_in_place(mender, thread, &cut);
        } else if (sequel_skip_step(mender->process, &registers)) {
            set_timeout(mender->process, &registers, thread->deadline); /* it had left the parking out */
            set_registers(thread, &registers);
        }
    } else if (is_waiting && mender->parks) {
        carry_on(mender, thread, &cut, NULL);
    } else if (!is_waiting && (int64_t)registers.rax > 0 &&
               (registers.rax < full_size(mender->process, &step) || step.number == SYS_sendmmsg)) {
        add_result(mender->process, thread, &cut);
        cut.deadline = 0;
        cut.has_returned = true;
        carry_on(mender, thread, &cut, NULL);
    }
}

void mend_thread(struct mender *mender, struct held_thread *thread, const struct sleep *sleep) {
    struct user_regs_struct registers = thread->registers;
    enum sequel_place place = sequel_place_of(mender->process, registers.rip);
    struct cut cut = {registers, call_in(&registers), .done = (int64_t)registers.rax > 0 ? registers.rax : 0,
                      .has_returned = true};
    bool was_broken = (int64_t)registers.rax == -RESTART_NO_HANDLER && tracee_stop_breaks(registers.orig_rax);
    if (place == SEQUEL_LEAVING) {
        sequel_finish_leaving(mender->process, &registers);
        set_registers(thread, &registers);
    } else if (place == SEQUEL_BEFORE_CALL || place == SEQUEL_AFTER_CALL) {
        mend_in_sequel(mender, thread, place == SEQUEL_BEFORE_CALL);
    } else if (place == SEQUEL_OUTSIDE && (cut.done || (was_broken && mender->parks))) {
        carry_on(mender, thread, &cut, sleep);
    } else if (place == SEQUEL_OUTSIDE && was_broken) { /* it has only just begun, or it would have been parked */
        uint64_t length = timeout_of(mender->process, &cut.call).length;
        cut.deadline = length ? clock_now() + length : 0;
        wait_on_in_place(mender, thread, &cut);
    }
}

void mender_free(struct mender *mender) {
    arena_free(&mender->arena);
}

void mend_timeout(const struct process *process, struct held_thread *thread) {
    struct user_regs_struct registers = thread->registers;
    if (!thread->deadline || !is_unfinished(&registers))
        return;
    set_timeout(process, &registers, thread->deadline);
    set_registers(thread, &registers);
}
