/* process/snapshot.h: where a thread is: its registers and the top of its stack. */
#pragma once

#include "abi/unwind.h"
#include "process/find.h"

/* No frame has this address: it stands for an rbp that /proc does not tell. */
enum { SNAPSHOT_UNKNOWN_FRAME = 1, SNAPSHOT_STACK_SIZE = 60 << 10 };

struct snapshot {
    pid_t pid, tid;
    uint32_t cpu;
    uint64_t time;
    uint64_t registers[ABI_REGISTER_COUNT]; /* the program's own, also in the kernel; all 0 if it has none left */
    uint64_t kernel_pc;                     /* 0 unless it was running in the kernel */
    int64_t syscall;                        /* of a blocked thread, or -1 */
    size_t stack_size;
    _Alignas(8) char stack[SNAPSHOT_STACK_SIZE]; /* from the stack pointer up */
};

/* Stands for an address in the kernel that dowse may not know. */
#define SNAPSHOT_SOME_KERNEL_PC UINT64_C(0xffffffff80000000)

/* Stops a thread with ptrace for as long as it takes to copy it. */
bool snapshot_running(const struct process *process, pid_t tid, const struct notices *notices,
                      struct snapshot *snapshot, struct error *err);
/* Never disturbs the thread, and knows only some of its registers. Returns false unless it is blocked. */
bool snapshot_blocked(const struct process *process, pid_t tid, struct snapshot *snapshot);
