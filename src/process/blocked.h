/* process/blocked.h: the system call that a thread is in, and what a stop does to it. Private to this folder. x86-64 */
#pragma once

#include "process/hold.h"

struct call {
    int64_t number;
    uint64_t arguments[6];
};

struct call call_in(const struct user_regs_struct *registers);
void call_load(const struct call *call, struct user_regs_struct *registers);

/* From the least harm to the most. */
enum disturbance {
    DISTURBS_NOTHING,
    DISTURBS_WAIT,     /* it may fail with EINTR, which has to be mended */
    DISTURBS_TRANSFER, /* it may come back short, which has to be mended */
    DISTURBS_VFORK,    /* it cannot stop until its child execs or exits */
    DISTURBS_UNKNOWN,  /* it has ended, or is a worker of the kernel's */
};

/* Looks without stopping the thread. `call` may be NULL. */
enum disturbance blocked_disturbance(const struct process *process, pid_t tid, struct call *call);
/* How many bytes a call means to move before it returns, if it can be cut part of the way; else 0. */
uint64_t blocked_transfer_size(const struct process *process, const struct call *call);
/* How many bytes a read has room for, if it may wait for some; else 0. */
uint64_t blocked_read_size(const struct process *process, const struct call *call);
/* How many messages a sendmmsg or a recvmmsg means to move before it returns; else 0. */
uint64_t blocked_batch_size(const struct process *process, const struct call *call);
/* The MSG_ flags of a call that receives; else 0. */
uint64_t blocked_receive_flags(const struct call *call);

/* The descriptor that a call reads or writes. */
struct channel {
    int descriptor;
    bool is_input;
    bool is_stream;  /* a blocking pipe, terminal or stream socket, which is short only for a reason */
    bool is_network; /* so no descriptors pass through it */
    bool is_blocking;
    bool is_terminal;  /* known only for input */
    uint64_t timeout;  /* a blocking socket's, or a terminal's between two bytes; or 0 */
    uint64_t low_mark; /* how many bytes a read waits for, if that is more than one: SO_RCVLOWAT or VMIN */
};

/* False if the call has none. */
bool blocked_channel(const struct process *process, pid_t tid, const struct call *call, struct channel *channel);
/* Clears the error that a socket keeps for its next call, and returns that; -1 if the socket is out of reach. */
int blocked_take_error(const struct process *process, const struct channel *channel);
