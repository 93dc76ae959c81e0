#include "process/timeouts.h"

#include "base/clock.h"
#include "process/proc.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RING_EXTENDED = 1 << 3, RING_ABSOLUTE = 1 << 5, RING_REGISTERED = 1 << 6 };

static struct timeout find_place(const struct call *call) {
    switch (call->number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (struct timeout){.form = TIMEOUT_MILLISECONDS, .argument = 3};
    case SYS_rt_sigtimedwait:
    case SYS_ppoll:
        return (struct timeout){.form = TIMEOUT_TIMESPEC, .argument = 2};
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return (struct timeout){.form = TIMEOUT_TIMESPEC, .argument = 3};
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return (struct timeout){.form = TIMEOUT_TIMESPEC, .argument = 4};
    case SYS_io_uring_enter:
        if ((call->arguments[3] & (RING_EXTENDED | RING_ABSOLUTE | RING_REGISTERED)) == RING_EXTENDED)
            return (struct timeout){.form = TIMEOUT_RING, .argument = 4};
        return (struct timeout){0};
    default:
        return (struct timeout){0};
    }
}

struct timeout timeout_of(const struct process *process, const struct call *call) {
    struct timeout timeout = find_place(call);
    uint64_t value = call->arguments[timeout.argument];
    struct timespec length = {0};
    if (timeout.form == TIMEOUT_MILLISECONDS && (int)value > 0)
        timeout.length = (uint32_t)value * MILLISECOND;
    if (timeout.form == TIMEOUT_TIMESPEC)
        timeout.address = value;
    if (timeout.form == TIMEOUT_RING && value)
        process_read(process, value + RING_TIMEOUT_WORD * sizeof(value), &timeout.address, sizeof(value));
    if (timeout.address && process_read(process, timeout.address, &length, sizeof(length)) &&
        (uint64_t)length.tv_sec <= INT32_MAX)
        timeout.length = (uint64_t)length.tv_sec * SECOND + (uint64_t)length.tv_nsec;
    return timeout.length ? timeout : (struct timeout){0};
}

uint64_t timeout_in_milliseconds(uint64_t length) {
    return (length + MILLISECOND - 1) / MILLISECOND;
}

static const char *value_of(const struct text *text, const char *label) {
    const char *found = strstr(text_string(text), label);
    found = found ? strchr(found, ':') : NULL;
    return found ? found + 1 : "";
}

/* When it last ran, in milliseconds with six decimals, by the scheduler's clock on that processor. */
static uint64_t last_ran(const struct text *sched) {
    char *rest = NULL;
    uint64_t whole = strtoull(value_of(sched, "se.exec_start"), &rest, 10);
    return whole * MILLISECOND + (*rest == '.' ? strtoull(rest + 1, NULL, 10) : 0);
}

static uint64_t sleep_count(const struct text *sched) {
    return strtoull(value_of(sched, "nr_voluntary_switches"), NULL, 10);
}

static bool join_processor_of(pid_t tid, struct text *scratch) {
    enum { PROCESSOR_FIELD = 39 };
    proc_read(tid, "stat", scratch);
    const char *next = strrchr(text_string(scratch), ')'); /* the end of the second field */
    for (int field = 2; next && field < PROCESSOR_FIELD; field++)
        next = strchr(next + 1, ' ');
    cpu_set_t processors;
    CPU_ZERO(&processors);
    if (next)
        CPU_SET(strtoul(next, NULL, 10), &processors);
    return sched_setaffinity(0, sizeof(processors), &processors) == 0;
}

/* Each processor's clock leaves out its own interrupts and stolen time, so it can be compared only with itself. */
struct sleep timeout_sleep_of(pid_t tid) {
    struct text text = {0};
    proc_read(tid, "sched", &text);
    uint64_t then = last_ran(&text);
    struct sleep sleep = {.count = sleep_count(&text)};
    if (then && join_processor_of(tid, &text)) {
        clock_read(CLOCK_THREAD_CPUTIME_ID); /* brings the caller's own entry up to date */
        proc_read(gettid(), "sched", &text);
        uint64_t now = last_ran(&text);
        sleep.since = now >= then ? clock_now() - (now - then) : 0;
    }
    text_free(&text);
    return sleep;
}

bool timeout_is_same_sleep(pid_t tid, const struct sleep *sleep) {
    struct text text = {0};
    bool is_same = sleep->since && proc_read(tid, "sched", &text) && sleep_count(&text) == sleep->count + 1;
    text_free(&text);
    return is_same;
}
