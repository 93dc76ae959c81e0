/* abi/events.h: probes that have no code of their own, and that the agent fires when it sees their event: at a system
 * call, or in one of the C library's lock functions. */
#pragma once

#include <stdint.h>

enum {
    ABI_SYSCALL_LIMIT = 512,  /* of the calls that the agent itself may make */
    ABI_SYSCALL_OTHER = 1024, /* each number below has probes of its own, and the rest share this one's */
    ABI_SYSCALL_COUNT,
};

/* Indexes into a process's table of abi_firing. */
enum abi_event {
    ABI_EVENT_SYSCALL_ENTRY = 0, /* plus the call's number */
    ABI_EVENT_SYSCALL_RETURN = ABI_SYSCALL_COUNT,
    ABI_EVENT_CREATE = 2 * ABI_SYSCALL_COUNT,
    ABI_EVENT_START,
    ABI_EVENT_EXEC,
    ABI_EVENT_EXEC_SUCCESS,
    ABI_EVENT_EXEC_FAILURE,
    ABI_EVENT_EXIT,
    ABI_EVENT_LWP_CREATE,
    ABI_EVENT_LWP_START,
    ABI_EVENT_LWP_EXIT,
    ABI_EVENT_SIGNAL_SEND,
    ABI_EVENT_COUNT
};

/* Indexes into the table of one lock function. */
enum abi_lock_event {
    ABI_LOCK_ACQUIRE,
    ABI_LOCK_RELEASE,
    ABI_LOCK_BLOCK,
    ABI_LOCK_BLOCKED,
    ABI_LOCK_ERROR,
    ABI_LOCK_EVENT_COUNT
};

enum abi_lock_operation {
    ABI_MUTEX_LOCK,
    ABI_MUTEX_UNLOCK,
    ABI_MUTEX_WAIT, /* for a condition: it releases the mutex, its second argument, and takes it again */
    ABI_READ_LOCK,
    ABI_WRITE_LOCK,
    ABI_READ_WRITE_UNLOCK,
};

struct abi_firing {
    uint32_t probe;
    uint32_t routine; /* in the region; 0 if the probe is off */
};

struct abi_lock_function {
    uint32_t operation;
    struct abi_firing firings[ABI_LOCK_EVENT_COUNT];
};

/* What a call's return must know of its entry. The stack pointer is the same at both. */
struct abi_open_call {
    uint64_t stack_pointer; /* 0 once it has returned */
    uint64_t lock;          /* 0 for a system call */
    uint32_t what;          /* the call's number, or where the abi_lock_function is in the tables */
    uint16_t has_blocked, is_writer;
};

enum { ABI_OPEN_CALLS = 8, ABI_EXEC_SLOTS = 256, ABI_EXIT_SLOTS = 4096 };

/* What a thread leaves for itself as it calls exec: the new program has the same pid, and another token. */
struct abi_exec {
    uint32_t inner_pid; /* 0 if the slot is free */
    uint32_t token;
    uint32_t syscall;
    uint32_t variables_block;
    uint64_t thread_key;
    uint64_t held_since; /* set by dowse, which holds the new program from then until it is armed */
};

/* What `__process_fact` tells of another process, as text. The proc provider's translators use these numbers. */
enum abi_process_fact {
    ABI_FACT_NAME,
    ABI_FACT_ARGUMENTS,
    ABI_FACT_PARENT,
    ABI_FACT_GROUP,
    ABI_FACT_SESSION,
    ABI_FACT_UID,
    ABI_FACT_GID,
    ABI_FACT_EUID,
    ABI_FACT_EGID,
    ABI_FACT_PROCESS, /* of a thread */
    ABI_FACT_STATE,   /* a letter */
    ABI_FACT_PIDFD,   /* the process that this descriptor of the asker's stands for */
};
