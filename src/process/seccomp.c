#include "process/seccomp.h"

#include "process/proc.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A filter jumps only forwards, so one pass that merges the states reaching each instruction covers every path. */
enum { CELL_A = BPF_MEMWORDS, CELL_X, CELLS };

#define UNKNOWN (-1)

struct state {
    bool reached;
    int64_t cells[CELLS]; /* each a 32-bit value, or UNKNOWN */
};

static int64_t load_word(const struct seccomp_call *call, uint32_t offset) {
    if (offset == offsetof(struct seccomp_data, nr))
        return (uint32_t)call->number;
    if (offset == offsetof(struct seccomp_data, arch))
        return AUDIT_ARCH_X86_64;
    size_t index = (offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t);
    if (index >= COUNT_OF(call->arguments) || !(call->known >> index & 1))
        return UNKNOWN;
    return (uint32_t)(call->arguments[index] >> (offset % sizeof(uint64_t) * 8));
}

static int64_t load(const struct sock_filter *instruction, const struct state *state, const struct seccomp_call *call) {
    switch (BPF_MODE(instruction->code)) {
    case BPF_ABS:
        return load_word(call, instruction->k);
    case BPF_IMM:
        return instruction->k;
    case BPF_MEM:
        return state->cells[instruction->k % BPF_MEMWORDS];
    case BPF_LEN:
        return sizeof(struct seccomp_data);
    default:
        return UNKNOWN;
    }
}

static int64_t calculate(int operation, uint32_t a, uint32_t b) {
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_MUL:
        return (uint32_t)(a * b);
    case BPF_DIV:
        return b ? (int64_t)(a / b) : UNKNOWN;
    case BPF_AND:
        return a & b;
    case BPF_OR:
        return a | b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << b % 32;
    case BPF_RSH:
        return a >> b % 32;
    case BPF_NEG:
        return -a;
    default:
        return UNKNOWN;
    }
}

static bool compare(int operation, uint32_t a, uint32_t b) {
    switch (operation) {
    case BPF_JEQ:
        return a == b;
    case BPF_JGT:
        return a > b;
    case BPF_JGE:
        return a >= b;
    default:
        return (a & b) != 0;
    }
}

static void merge(struct state *into, const struct state *from) {
    if (!into->reached)
        *into = *from;
    for (size_t i = 0; i < CELLS; i++)
        if (into->cells[i] != from->cells[i])
            into->cells[i] = UNKNOWN;
}

static bool lets_through(int64_t verdict) {
    uint32_t action = (uint32_t)verdict & SECCOMP_RET_ACTION_FULL;
    return verdict != UNKNOWN && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
}

/* Carries `states[at]` over one instruction. `states[length]` stands for every bad end. */
static void step(const struct seccomp_filter *filter, const struct seccomp_call *call, struct state *states,
                 size_t at) {
    const struct sock_filter *instruction = &filter->code[at];
    struct state state = states[at];
    int64_t *a = &state.cells[CELL_A], *x = &state.cells[CELL_X];
    int64_t operand = BPF_SRC(instruction->code) == BPF_X ? *x : instruction->k;
    bool known = *a != UNKNOWN && operand != UNKNOWN;
    int operation = BPF_OP(instruction->code);
    size_t next = at + 1;
    switch (BPF_CLASS(instruction->code)) {
    case BPF_LD:
        *a = load(instruction, &state, call);
        break;
    case BPF_LDX:
        *x = load(instruction, &state, call);
        break;
    case BPF_ST:
        state.cells[instruction->k % BPF_MEMWORDS] = *a;
        break;
    case BPF_STX:
        state.cells[instruction->k % BPF_MEMWORDS] = *x;
        break;
    case BPF_ALU:
        if (operation == BPF_DIV && operand <= 0) /* dividing by zero kills */
            next = filter->length;
        *a = known ? calculate(operation, (uint32_t)*a, (uint32_t)operand) : UNKNOWN;
        break;
    case BPF_MISC:
        *a = *x = BPF_MISCOP(instruction->code) == BPF_TAX ? *a : *x;
        break;
    case BPF_JMP:
        if (operation == BPF_JA) {
            next += instruction->k;
        } else if (known) {
            next += compare(operation, (uint32_t)*a, (uint32_t)operand) ? instruction->jt : instruction->jf;
        } else {
            merge(&states[MIN(next + instruction->jt, filter->length)], &state);
            next += instruction->jf;
        }
        break;
    default:
        if (lets_through(BPF_RVAL(instruction->code) == BPF_A ? *a : instruction->k))
            return;
        next = filter->length;
    }
    merge(&states[MIN(next, filter->length)], &state);
}

bool seccomp_filter_allows(const struct seccomp_filter *filter, const struct seccomp_call *call) {
    struct state *states = memory_alloc(filter->length + 1, sizeof(*states));
    states[0].reached = true;
    for (size_t at = 0; at < filter->length; at++)
        if (states[at].reached)
            step(filter, call, states, at);
    bool allowed = !states[filter->length].reached;
    free(states);
    return allowed;
}

bool seccomp_allows(const struct seccomp_filters *filters, const struct seccomp_call *call) {
    VECTOR_EACH (filter, &filters->filters)
        if (!seccomp_filter_allows(filter, call))
            return false;
    return true;
}

static void remember(struct seccomp_filters *filters, const struct sock_filter *code, size_t length) {
    VECTOR_EACH (filter, &filters->filters)
        if (filter->length == length && memcmp(filter->code, code, length * sizeof(*code)) == 0)
            return;
    const struct sock_filter *copy = arena_copy(&filters->arena, code, length * sizeof(*code));
    VECTOR_PUSH_IN(&filters->arena, &filters->filters, {copy, length});
}

/* The kernel allows this for a stopped thread, to a tracer with CAP_SYS_ADMIN and no filter of its own. */
static bool fetch_filters(pid_t tid, struct seccomp_filters *filters) {
    struct sock_filter code[BPF_MAXINSNS];
    for (long index = 0;; index++) {
        long length = syscall(SYS_ptrace, (long)PTRACE_SECCOMP_GET_FILTER, (long)tid, index, code);
        if (length < 0)
            return errno == ENOENT && index > 0;
        remember(filters, code, (size_t)length);
    }
}

static bool refuse(pid_t tid, const struct proc_status *status, struct error *err) {
    if (status->seccomp_mode == SECCOMP_MODE_STRICT) {
        error_set(err, "thread %d is in strict seccomp mode, where the system calls that set tracing up are fatal",
                  tid);
        error_remedy(err, START_IT_INSTEAD ", or use -x engine=kernel as root");
    } else {
        error_set(err,
                  "thread %d has a seccomp filter that dowse may not read, and that could kill it for the system "
                  "calls that set tracing up",
                  tid);
        error_remedy(err, "run dowse as root outside any sandbox, or " START_IT_INSTEAD);
    }
    err->cause = EPERM;
    return false;
}

/* Filters are inherited and never removed, so a thread that has as many as another most likely has the same ones. That
 * serves for dowse's own, such as a container's, and for threads that are not held and so cannot be asked. */
static bool account_for(pid_t tid, const struct proc_status *ours, int *depth_read, struct seccomp_filters *filters,
                        struct error *err) {
    struct proc_status status;
    if (!proc_status(tid, &status) || !status.has_memory || status.seccomp_mode == SECCOMP_MODE_DISABLED)
        return true;
    if (status.seccomp_mode == SECCOMP_MODE_STRICT)
        return refuse(tid, &status, err);
    if (fetch_filters(tid, filters)) {
        *depth_read = MAX(*depth_read, status.seccomp_filters);
        return true;
    }
    bool like_ours = ours->seccomp_mode == SECCOMP_MODE_FILTER && status.seccomp_filters == ours->seccomp_filters;
    return like_ours || status.seccomp_filters == *depth_read || refuse(tid, &status, err);
}

bool seccomp_read(const struct hold *hold, struct seccomp_filters *filters, struct error *err) {
    struct proc_status ours;
    proc_status(gettid(), &ours);
    int depth_read = -1;
    bool ok = true;
    address_vector held = {0};
    VECTOR_EACH (thread, &hold->threads) {
        ok = ok && account_for(thread->tid, &ours, &depth_read, filters, err);
        VECTOR_PUSH(&held, (uint64_t)thread->tid);
    }
    addresses_sort(&held);
    pid_vector tids = {0};
    proc_list_threads(hold->process->pid, &tids);
    VECTOR_EACH (tid, &tids)
        ok = ok && (addresses_contain(&held, (uint64_t)*tid) || account_for(*tid, &ours, &depth_read, filters, err));
    VECTOR_FREE(&tids);
    VECTOR_FREE(&held);
    return ok;
}

void seccomp_free(struct seccomp_filters *filters) {
    arena_free(&filters->arena);
    *filters = (struct seccomp_filters){0};
}
