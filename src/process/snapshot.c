#include "process/snapshot.h"

#include "base/clock.h"
#include "process/hold.h"
#include "process/proc.h"
#include "process/sequel.h"

#include <string.h>
#include <unistd.h>

static void begin(const struct process *process, pid_t tid, struct snapshot *snapshot) {
    memset(snapshot, 0, offsetof(struct snapshot, stack));
    snapshot->pid = process->pid;
    snapshot->tid = tid;
    snapshot->time = clock_now();
    snapshot->syscall = -1;
}

/* The read ends early at the top of the stack. */
static void copy_stack(const struct process *process, struct snapshot *snapshot) {
    ssize_t size =
        pread(process->memory, snapshot->stack, sizeof(snapshot->stack), (off_t)snapshot->registers[ABI_RSP]);
    snapshot->stack_size = (size_t)MAX(size, 0);
}

bool snapshot_running(const struct process *process, pid_t tid, const struct notices *notices,
                      struct snapshot *snapshot, struct error *err) {
    struct hold hold = {0};
    bool is_held = hold_one(&hold, process, tid, notices, err) && hold.threads.count > 0;
    if (is_held) {
        const struct user_regs_struct *from = &hold.threads.items[0].registers; /* x86-64 */
        const uint64_t registers[ABI_REGISTER_COUNT] = {
            from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi, from->rbp, from->rsp, from->r8,
            from->r9,  from->r10, from->r11, from->r12, from->r13, from->r14, from->r15, from->rip, from->eflags};
        begin(process, tid, snapshot);
        memcpy(snapshot->registers, registers, sizeof(registers));
        /* A thread that was in a system call stops on its way out. */
        snapshot->kernel_pc = (int64_t)from->orig_rax >= 0 ? SNAPSHOT_SOME_KERNEL_PC : 0;
        copy_stack(process, snapshot);
    }
    hold_release(&hold);
    return is_held;
}

/* The line is "running", or the call's number, its six arguments unless that is -1, the stack pointer and the pc. */
static bool parse_blocked(const char *line, struct snapshot *snapshot) {
    static const uint8_t order[] = {ABI_RDI, ABI_RSI, ABI_RDX, ABI_R10, ABI_R8, ABI_R9, ABI_RSP, ABI_RIP};
    char *next = NULL;
    snapshot->syscall = strtoll(line, &next, 10);
    for (size_t i = snapshot->syscall < 0 ? COUNT_OF(order) - 2 : 0; i < COUNT_OF(order) && next != line; i++)
        snapshot->registers[order[i]] = strtoull(next, &next, 16);
    snapshot->registers[ABI_RBP] = SNAPSHOT_UNKNOWN_FRAME;
    return snapshot->registers[ABI_RIP] != 0;
}

/* A thread that is finishing a call for dowse is shown in that call. */
static void see_through_sequel(const struct process *process, struct snapshot *snapshot) {
    uint64_t *registers = snapshot->registers;
    struct sequel_header header;
    if (snapshot->syscall < 0 || sequel_place_of(process, registers[ABI_RIP]) != SEQUEL_AFTER_CALL ||
        !process_read(process, registers[ABI_RSP], &header, sizeof(header)))
        return;
    snapshot->syscall = header.call.number;
    registers[ABI_RIP] = header.pc;
    registers[ABI_RSP] = header.sp;
}

bool snapshot_blocked(const struct process *process, pid_t tid, struct snapshot *snapshot) {
    struct text before = {0}, after = {0};
    begin(process, tid, snapshot);
    bool is_blocked =
        proc_read_of_thread(process->pid, tid, "syscall", &before) && parse_blocked(text_string(&before), snapshot);
    if (is_blocked) {
        see_through_sequel(process, snapshot);
        copy_stack(process, snapshot);
        /* If it woke meanwhile, the copy may be of another stack. */
        if (!proc_read_of_thread(process->pid, tid, "syscall", &after) ||
            !string_equals(before.bytes, text_string(&after)))
            snapshot->stack_size = 0;
    }
    text_free(&before);
    text_free(&after);
    return is_blocked;
}
