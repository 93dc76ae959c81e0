#include "process/injector.h"

#include "base/clock.h"
#include "process/refusal.h"
#include "process/tracee.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>

#define STEP_PATIENCE (10 * SECOND)

enum { LARGEST_ERRNO = 4095 };
enum progress { PROGRESS_MADE, PROGRESS_FAULTED, PROGRESS_LOST };

static bool is_fault(pid_t tid, int signal) {
    siginfo_t info;
    return (SIGNAL_BIT(signal) & FAULT_SIGNALS) && tracee_request(PTRACE_GETSIGINFO, tid, 0, (uintptr_t)&info) &&
           info.si_code > 0;
}

/* Runs the thread to its next system-call stop. */
static enum progress advance(const struct injector *injector) {
    pid_t tid = injector->thread->tid;
    uint64_t deadline = clock_now() + STEP_PATIENCE;
    for (struct stop stop = {STOP_CLEAN, 0}; stop.kind != STOP_SYSCALL;) {
        tracee_request(PTRACE_SYSCALL, tid, 0, (uint64_t)stop.signal);
        stop = tracee_wait(injector->hold, tid, deadline);
        if (stop.kind == STOP_NONE || stop.kind == STOP_GONE || stop.kind == STOP_EXEC)
            return PROGRESS_LOST;
        if (stop.kind == STOP_SIGNAL && is_fault(tid, stop.signal))
            return PROGRESS_FAULTED;
        /* Somebody sent it. Once it is blocked, passing it on puts it back in the queue. SIGSTOP takes effect on
         * release. */
        if (stop.kind == STOP_SIGNAL)
            tracee_set_mask(tid, UINT64_MAX);
    }
    return PROGRESS_MADE;
}

static enum progress make_calls(const struct injector *injector, struct sequence *sequence) {
    for (size_t i = 0; i < sequence->count; i++) {
        enum progress progress = advance(injector);
        if (progress == PROGRESS_MADE)
            progress = advance(injector);
        if (progress != PROGRESS_MADE)
            return progress;
        struct user_regs_struct registers;
        if (!tracee_request(PTRACE_GETREGS, injector->thread->tid, 0, (uintptr_t)&registers))
            return PROGRESS_LOST;
        sequence->results[i] = (int64_t)registers.rax;
        if (i == 0 && sequence->after_first && sequence->results[0] >= 0)
            sequence->after_first(sequence->self);
    }
    return PROGRESS_MADE;
}

/* The mask comes first: until the registers are back, the rest of the stub would still restore both. The stop is a
 * clean one so that the kernel itself restarts the interrupted call, or ends it for a handler. */
static bool leave_stub(const struct injector *injector, uint64_t mask) {
    struct held_thread *thread = injector->thread;
    tracee_resume_to_clean_stop(thread->tid, 0);
    return tracee_settle(injector->hold, thread->tid, clock_now() + STEP_PATIENCE, NULL) == STOP_CLEAN &&
           tracee_set_mask(thread->tid, mask) &&
           tracee_request(PTRACE_SETREGS, thread->tid, 0, (uintptr_t)&thread->registers);
}

/* After an exec that dowse missed, it would be writing to the old memory, which lives on if that was a vfork's. */
static bool thread_sees(pid_t tid, uint64_t address, const struct text *code) {
    uint64_t word = 0;
    return tracee_request(PTRACE_PEEKTEXT, tid, address, (uintptr_t)&word) &&
           memcmp(&word, code->bytes, sizeof(word)) == 0;
}

static bool write_stub(const struct injector *injector, const struct sequence *sequence, uint64_t mask,
                       struct user_regs_struct *entry) {
    struct user_regs_struct resume = tracee_rewound(&injector->thread->registers);
    struct text code = {0};
    *entry = stub_assemble(sequence->calls, sequence->count, &resume, mask, sequence->address, &code);
    bool ok = process_write(injector->hold->process, sequence->address, code.bytes, code.length) &&
              thread_sees(injector->thread->tid, sequence->address, &code);
    text_free(&code);
    return ok;
}

static bool check_filters(const struct injector *injector, const struct sequence *sequence, struct error *err) {
    for (const struct stub_call *call = sequence->calls; call < sequence->calls + sequence->count; call++) {
        struct seccomp_call question = {.number = call->number, .known = ~call->indirect};
        for (size_t i = 0; i < COUNT_OF(question.arguments); i++)
            question.arguments[i] = call->arguments[i];
        if (!seccomp_allows(&injector->filters, &question)) {
            error_set(err, "its seccomp filter forbids the %s call that tracing needs", call->name);
            err->cause = EPERM;
            return error_remedy(err, "run the program without its sandbox, or use -x engine=kernel as root");
        }
    }
    return true;
}

static bool check_results(const struct sequence *sequence, struct error *err) {
    for (size_t i = 0; i < sequence->count; i++)
        if (sequence->results[i] < 0 && sequence->results[i] >= -LARGEST_ERRNO)
            return error_from_errno(err, (int)-sequence->results[i], "%s failed in the process",
                                    sequence->calls[i].name);
    return true;
}

static bool lose(struct injector *injector, struct error *err) {
    injector->lost = true;
    /* A thread that is merely slow finishes the stub by itself, and the release waits for this stop. */
    tracee_request(PTRACE_INTERRUPT, injector->thread->tid, 0, 0);
    return refusal_ended(err);
}

bool injector_run(struct injector *injector, struct sequence *sequence, struct error *err) {
    struct held_thread *thread = injector->thread;
    uint64_t mask = 0;
    struct user_regs_struct entry;
    if (!check_filters(injector, sequence, err))
        return false;
    tracee_abort_restartable_sequence(injector->hold->process, thread);
    if (injector->lost || !tracee_get_mask(thread->tid, &mask))
        return lose(injector, err);
    if (!write_stub(injector, sequence, mask, &entry)) {
        error_set(err, "cannot write to the code of the process");
        return error_remedy(err, "run dowse again");
    }
    /* In this order: signals may be blocked only once the thread is bound to unblock them. */
    if (!tracee_request(PTRACE_SETREGS, thread->tid, 0, (uintptr_t)&entry) ||
        !tracee_set_mask(thread->tid, mask | ~FAULT_SIGNALS))
        return lose(injector, err);
    enum progress progress = make_calls(injector, sequence);
    if (progress == PROGRESS_LOST || !leave_stub(injector, mask))
        return lose(injector, err);
    if (progress == PROGRESS_FAULTED) {
        error_set(err, "the process traps the system calls that tracing needs");
        return error_remedy(err, "use -x engine=kernel as root");
    }
    return check_results(sequence, err);
}
