#include "process/snapshot.h"

#include "base/clock.h"
#include "process/hold.h"
#include "process/proc.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The fields of /proc/ID/stat, counted as in proc(5). */
enum { STAT_STATE = 3, STAT_USER_TIME = 14, STAT_KERNEL_TIME = 15, STAT_CPU = 39 };

static const char *stat_field(const struct text *stat, int number) {
    const char *at = strrchr(text_string(stat), ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

static uint64_t stat_time(const struct text *stat, int number) {
    return strtoull(stat_field(stat, number), NULL, 10) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

static bool read_of_thread(pid_t pid, pid_t tid, const char *name, struct text *contents) {
    char entry[48];
    snprintf(entry, sizeof(entry), "task/%d/%s", tid, name);
    return proc_read(pid, entry, contents);
}

void snapshot_list_threads(pid_t pid, pid_vector *tids) {
    proc_list_threads(pid, tids);
}

pid_t snapshot_inner_tid(pid_t tid) {
    struct proc_status status;
    return proc_status(tid, &status) && status.has_memory ? status.inner_id : 0;
}

bool snapshot_thread_times(pid_t pid, pid_t tid, struct thread_times *times) {
    struct text text = {0};
    bool ok = read_of_thread(pid, tid, "stat", &text);
    times->kernel = stat_time(&text, STAT_KERNEL_TIME);
    times->total = times->kernel + stat_time(&text, STAT_USER_TIME);
    times->cpu = (uint32_t)strtoul(stat_field(&text, STAT_CPU), NULL, 10);
    times->is_runnable = stat_field(&text, STAT_STATE)[0] == 'R';
    uint64_t exact = ok && read_of_thread(pid, tid, "schedstat", &text) ? strtoull(text_string(&text), NULL, 10) : 0;
    if (exact)
        times->total = exact;
    text_free(&text);
    return ok;
}

uint64_t snapshot_process_time(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return 0;
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t snapshot_process_kernel_time(pid_t pid) {
    struct text stat = {0};
    uint64_t time = proc_read(pid, "stat", &stat) ? stat_time(&stat, STAT_KERNEL_TIME) : 0;
    text_free(&stat);
    return time;
}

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

bool snapshot_blocked(const struct process *process, pid_t tid, struct snapshot *snapshot) {
    struct text before = {0}, after = {0};
    begin(process, tid, snapshot);
    bool is_blocked =
        read_of_thread(process->pid, tid, "syscall", &before) && parse_blocked(text_string(&before), snapshot);
    if (is_blocked) {
        copy_stack(process, snapshot);
        /* If it woke meanwhile, the copy may be of another stack. */
        if (!read_of_thread(process->pid, tid, "syscall", &after) || !string_equals(before.bytes, text_string(&after)))
            snapshot->stack_size = 0;
    }
    text_free(&before);
    text_free(&after);
    return is_blocked;
}

static uint64_t kilobytes_after(const struct text *status, const char *label) {
    const char *line = strstr(text_string(status), label);
    return line ? strtoull(line + strlen(label), NULL, 10) << 10 : 0;
}

struct memory_use snapshot_memory_use(pid_t pid) {
    struct text status = {0};
    proc_read(proc_live_thread(pid), "status", &status);
    struct memory_use use = {kilobytes_after(&status, "\nVmRSS:"), kilobytes_after(&status, "\nRssAnon:"),
                             kilobytes_after(&status, "\nVmSwap:"), kilobytes_after(&status, "\nVmSize:")};
    text_free(&status);
    return use;
}

char snapshot_thread_state(pid_t tid) {
    struct proc_status status = {0};
    proc_status(tid, &status);
    return status.state;
}
