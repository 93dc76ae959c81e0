#include "process/hold.h"

#include "base/clock.h"
#include "process/mend.h"
#include "process/parking.h"
#include "process/proc.h"
#include "process/reaper.h"
#include "process/refusal.h"
#include "process/stops.h"
#include "process/tracee.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ptrace.h>

#include <sys/wait.h>
#include <unistd.h>

#define TRACER_PATIENCE (250 * MILLISECOND) /* the other tracer may be a dowse, about to let go */
#define STOP_PATIENCE (3 * SECOND)
#define RETRY_INTERVAL (200 * MICROSECOND)

static bool does_not_stop(pid_t tid, const char *reason, struct error *err) {
    error_set(err, "thread %d does not stop: %s", tid, reason);
    err->cause = ETIMEDOUT;
    return error_remedy(err, "try again once it runs");
}

/* A thread that is seized cannot be let go until it has stopped, so one that cannot stop is best left alone. */
static enum disturbance await_good_moment(const struct process *process, pid_t tid, uint64_t start, struct call *call) {
    for (;; clock_sleep(RETRY_INTERVAL)) {
        enum disturbance disturbance = blocked_disturbance(process, tid, call);
        if (disturbance != DISTURBS_VFORK || clock_now() - start > STOP_PATIENCE)
            return disturbance;
    }
}

/* Waits until the threads can stop, and parks those whose calls that would break. One that shows as running may have
 * been woken in the middle of such a call. */
static bool make_ready(const struct hold *hold, const pid_vector *tids, bool parks_running, struct error *err) {
    uint64_t start = clock_now();
    pid_vector fragile = {0};
    bool ok = true;
    for (size_t i = 0; i < tids->count && ok; i++) {
        struct call call;
        enum disturbance disturbance = await_good_moment(hold->process, tids->items[i], start, &call);
        bool is_running = disturbance == DISTURBS_NOTHING && call.number < 0;
        if (disturbance == DISTURBS_VFORK)
            ok = does_not_stop(tids->items[i], "it is waiting for a child that it made with vfork", err);
        if (disturbance == DISTURBS_WAIT || disturbance == DISTURBS_TRANSFER || (is_running && parks_running))
            VECTOR_PUSH(&fragile, tids->items[i]);
    }
    if (ok)
        parking_move(hold->process, &fragile, hold->notices);
    VECTOR_FREE(&fragile);
    return ok;
}

/* Adds the thread to the hold, unless it has ended. */
static bool seize(struct hold *hold, pid_t tid, struct error *err) {
    uint64_t deadline = clock_now() + TRACER_PATIENCE;
    for (int unexplained = 0; !tracee_seize(tid); clock_sleep(RETRY_INTERVAL)) {
        int cause = errno;
        struct proc_status status;
        if (cause == ESRCH || !proc_status(tid, &status) || !status.has_memory)
            return true;
        if (status.tracer == gettid()) /* an earlier hold gave up on it */
            break;
        if (status.tracer != 0 && clock_now() > deadline)
            return refusal_traced_by(status.tracer, err);
        if (status.tracer == 0 && ++unexplained > 3)
            return refusal_explain(tid, cause, "ptrace", err);
    }
    VECTOR_PUSH(&hold->threads, {.tid = tid});
    return true;
}

static bool replaced_its_program(struct error *err) {
    error_set(err, "it has just started another program");
    err->cause = EAGAIN;
    return error_remedy(err, "run dowse again");
}

/* Stops the threads from index `first` on, and drops those that end instead. All are interrupted before any is waited
 * for, so that those that run give their processors to the rest. */
static bool stop_seized(struct hold *hold, size_t first, struct error *err) {
    for (size_t i = first; i < hold->threads.count; i++)
        tracee_request(PTRACE_INTERRUPT, hold->threads.items[i].tid, 0, 0);
    uint64_t deadline = clock_now() + STOP_PATIENCE;
    bool ok = true, loaded = false;
    size_t kept = first;
    struct mender mender = {.process = hold->process, .notices = hold->notices};
    for (size_t i = first; i < hold->threads.count; i++) {
        struct held_thread thread = hold->threads.items[i];
        enum stop_kind kind = tracee_settle(hold, thread.tid, deadline, &loaded);
        if (kind == STOP_NONE)
            ok = does_not_stop(thread.tid, "it is in an uninterruptible wait, or frozen", err);
        if (kind == STOP_GONE && thread.tid == hold->process->pid && !proc_has_ended(thread.tid))
            loaded = true; /* another thread has taken its id */
        if (kind != STOP_CLEAN)
            continue;
        if (tracee_capture(&thread))
            mend_thread(&mender, &thread, NULL);
        hold->threads.items[kept++] = thread;
    }
    mender_free(&mender);
    hold->threads.count = kept;
    return loaded ? replaced_its_program(err) : ok;
}

static bool stop_threads(struct hold *hold, const pid_vector *tids, struct error *err) {
    size_t first = hold->threads.count;
    bool seized = true;
    for (size_t i = 0; i < tids->count && seized; i++)
        seized = seize(hold, tids->items[i], err);
    struct error later;
    return stop_seized(hold, first, seized ? err : &later) && seized;
}

/* Lists the threads that are not held and have not ended. Returns false if the listing may have skipped some, which
 * happens when a thread ends in the middle of it. */
static bool list_unheld(const struct hold *hold, pid_vector *unheld) {
    address_vector held = {0};
    VECTOR_EACH (thread, &hold->threads)
        VECTOR_PUSH(&held, (uint64_t)thread->tid);
    addresses_sort(&held);
    pid_vector tids = {0};
    proc_list_threads(hold->process->pid, &tids);
    unheld->count = 0;
    bool steady = true;
    VECTOR_EACH (tid, &tids) {
        if (addresses_contain(&held, (uint64_t)*tid))
            continue;
        if (!proc_has_ended(*tid))
            VECTOR_PUSH(unheld, *tid);
        else if (*tid != hold->process->pid)
            steady = false;
    }
    VECTOR_FREE(&tids);
    VECTOR_FREE(&held);
    return steady;
}

/* Only a thread that runs can make another, so this ends when a listing shows none that is not held. */
static bool stop_every_thread(struct hold *hold, pid_vector *tids, struct reaper *reaper, struct error *err) {
    uint64_t deadline = clock_now() + STOP_PATIENCE;
    for (;;) {
        if (!reaper->running && hold->threads.count + tids->count > 1)
            reaper_start(reaper, hold->process->pid);
        if (!stop_threads(hold, tids, err))
            return false;
        bool steady = list_unheld(hold, tids);
        bool late = clock_now() > deadline;
        if (tids->count == 0 && (steady || late))
            return true;
        if (late)
            return does_not_stop(tids->items[0], "it is being made or ending", err);
    }
}

static bool conclude(struct hold *hold, bool ok, struct error *err) {
    const struct process *process = hold->process;
    if (ok && hold->threads.count > 0 && tracee_capture(&hold->threads.items[0]) && process_is_alive(process))
        return true;
    hold_release(hold);
    /* A seized thread that execs comes back under the process's id. */
    struct proc_status status;
    if ((ok || err->cause != ETIMEDOUT) && proc_status(process->pid, &status) && status.tracer == gettid() &&
        status.has_memory) {
        VECTOR_PUSH(&hold->threads, {.tid = process->pid});
        hold_release(hold);
        return replaced_its_program(err);
    }
    return ok && refusal_ended(err);
}

bool hold_all(struct hold *hold, const struct process *process, const struct notices *notices, struct error *err) {
    *hold = (struct hold){.process = process, .notices = notices, .defers_stops = true};
    stops_defer();
    pid_vector tids = {0};
    proc_list_threads(process->pid, &tids);
    bool ok = process_is_alive(process) ? make_ready(hold, &tids, true, err) : refusal_ended(err);
    struct reaper reaper = {0};
    ok = ok && stop_every_thread(hold, &tids, &reaper, err);
    reaper_stop(&reaper);
    VECTOR_FREE(&tids);
    return conclude(hold, ok, err);
}

static pid_t least_disturbed(const struct process *process) {
    pid_vector tids = {0};
    proc_list_threads(process->pid, &tids);
    pid_t best = process->pid;
    enum disturbance least = DISTURBS_UNKNOWN;
    for (size_t i = 0; i < tids.count && least != DISTURBS_NOTHING; i++) {
        enum disturbance disturbance = blocked_disturbance(process, tids.items[i], NULL);
        if (disturbance < least) {
            least = disturbance;
            best = tids.items[i];
        }
    }
    VECTOR_FREE(&tids);
    return best;
}

static bool stop_one(struct hold *hold, pid_t tid, struct error *err) {
    char entry[32];
    snprintf(entry, sizeof(entry), "task/%d", tid);
    if (access(proc_path(hold->process->pid, entry).text, F_OK) != 0)
        return true; /* it has ended, or the traced program named a thread that is not its own */
    const pid_vector tids = {.items = &tid, .count = 1};
    return make_ready(hold, &tids, false, err) && stop_threads(hold, &tids, err);
}

bool hold_one(struct hold *hold, const struct process *process, pid_t tid, const struct notices *notices,
              struct error *err) {
    *hold = (struct hold){.process = process, .notices = notices, .defers_stops = true};
    stops_defer();
    bool ok = process_is_alive(process) || refusal_ended(err);
    if (tid != 0)
        return conclude(hold, ok && stop_one(hold, tid, err), err);
    /* The chosen thread may end before it is seized. */
    uint64_t deadline = clock_now() + STOP_PATIENCE;
    while (ok && hold->threads.count == 0 && proc_live_thread(process->pid) && clock_now() < deadline)
        ok = stop_one(hold, least_disturbed(process), err);
    return conclude(hold, ok, err);
}

bool hold_update(struct held_thread *thread, struct error *err) {
    return tracee_request(PTRACE_SETREGS, thread->tid, 0, (uintptr_t)&thread->registers) ||
           error_from_errno(err, errno, "cannot set the registers of thread %d", thread->tid);
}

uint64_t hold_resume_address(const struct held_thread *thread) {
    return tracee_rewound(&thread->registers).rip;
}

void hold_release(struct hold *hold) {
    size_t killed = 0;
    VECTOR_EACH (thread, &hold->threads)
        mend_timeout(hold->process, thread);
    VECTOR_EACH (thread, &hold->threads)
        if (!tracee_request(PTRACE_DETACH, thread->tid, 0, (uint64_t)thread->pending_signal))
            hold->threads.items[killed++] = *thread;
    /* A thread that was killed while held stays a zombie until its tracer has seen it. The main one comes last. */
    hold->threads.count = killed;
    uint64_t deadline = killed ? clock_now() + STOP_PATIENCE : 0;
    VECTOR_EACH (thread, &hold->threads)
        if (tracee_settle(hold, thread->tid, deadline, NULL) == STOP_CLEAN)
            tracee_request(PTRACE_DETACH, thread->tid, 0, 0);
    if (killed)
        tracee_poll(hold->process->pid, hold->process->pid);
    VECTOR_FREE(&hold->threads);
    if (hold->defers_stops)
        stops_allow();
    hold->defers_stops = false;
}

void hold_release_stragglers(void) {
    siginfo_t info = {0};
    struct proc_status status;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) != 0 || info.si_pid == 0 ||
        !proc_status(info.si_pid, &status) || status.tracer != gettid())
        return;
    const struct hold hold = {.process = &(struct process){.pid = status.process}};
    struct held_thread thread = {.tid = info.si_pid};
    if (tracee_settle(&hold, thread.tid, clock_now(), NULL) == STOP_CLEAN && tracee_capture(&thread))
        tracee_request(PTRACE_DETACH, thread.tid, 0, 0);
}
