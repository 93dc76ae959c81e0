/* Runs the profile provider's probes. A sample is a copy of a thread's registers and stack; dowse runs the clauses for
 * it a few milliseconds later, so the thread is neither signalled nor made to run anything. */
#include "engine/inproc/sampler.h"

#include "base/clock.h"
#include "engine/named_processes.h"
#include "process/usage.h"

#include <errno.h>
#include <inttypes.h>

#define DRAIN_INTERVAL (8 * MILLISECOND)
#define SHORTEST_STOP_INTERVAL (SECOND / 99)
#define LONG_GAP (50 * MILLISECOND)
#define PRUNE_INTERVAL SECOND

static const char *how_to_allow(const struct error *cause) {
    if (cause->cause != EACCES && cause->cause != EPERM && cause->cause != ENOSYS)
        return "";
    if (perf_events_are_for_root_only())
        return "\n  for finer samples and no stops: sysctl kernel.perf_event_paranoid=2";
    return "\n  for finer samples and no stops: have the seccomp filter or security policy that dowse runs under allow "
           "perf_event_open";
}

static void fall_back(struct inproc *inproc, struct sampled_probe *probe, const struct error *cause) {
    perf_events_close(&probe->events);
    probe->stops_threads = true;
    notice(
        &inproc->once,
        "cannot use perf events (%s), so running threads are stopped briefly, up to 99 times a second, and each stop "
        "counts for the CPU time since the last%s",
        cause->message, how_to_allow(cause));
}

static bool is_started(const struct sampler *sampler, pid_t pid) {
    VECTOR_EACH (process, &sampler->processes)
        if ((*process)->pid == pid)
            return true;
    return false;
}

static void start_target(struct inproc *inproc, const struct target *target) {
    struct sampler *sampler = inproc->sampler;
    VECTOR_EACH (probe, &sampler->probes) {
        struct error err;
        probe->due = clock_now() + probe->profile.interval;
        if (probe->profile.is_blocked || probe->stops_threads)
            continue;
        probe->events.interval = probe->profile.interval;
        probe->events.follows_children = inproc->follows_children;
        if ((probe->events.rings.count == 0 && !perf_events_open(&probe->events, sampler->probes.count, &err)) ||
            (!perf_events_add(&probe->events, &target->process, &err) && process_is_alive(&target->process)))
            fall_back(inproc, probe, &err);
    }
    sampler_process(inproc, target->process.pid, false);
}

void sampler_start(struct inproc *inproc, bool only_launched) {
    pid_vector launched = {0};
    VECTOR_EACH (target, &inproc->targets)
        if ((*target)->is_launched)
            VECTOR_PUSH(&launched, (*target)->subject.pid);
    /* A child of a launched program has inherited its events. */
    VECTOR_EACH (target, &inproc->targets)
        if (inproc->sampler && !is_started(inproc->sampler, (*target)->process.pid) &&
            (only_launched ? (*target)->is_launched : !pids_contain(&launched, (*target)->subject.pid)))
            start_target(inproc, *target);
    VECTOR_FREE(&launched);
}

static bool is_polled(const struct sampled_probe *probe) {
    return probe->profile.is_blocked || probe->stops_threads;
}

uint64_t sampler_timeout(const struct inproc *inproc, uint64_t timeout) {
    uint64_t now = clock_now();
    for (size_t i = 0; inproc->sampler && i < inproc->sampler->probes.count; i++) {
        const struct sampled_probe *probe = &inproc->sampler->probes.items[i];
        timeout = MIN(timeout, is_polled(probe) ? MAX(probe->due, now) - now : DRAIN_INTERVAL);
    }
    return timeout;
}

/* Those of all the probes, in the order in which they were taken. */
static void fire_waiting(struct inproc *inproc) {
    struct sampler *sampler = inproc->sampler;
    uint64_t now = clock_now();
    if (inproc->layout.samples_speculate) /* a commit must come after the samples that it commits */
        inproc->collector.sampled_until = now;
    for (;;) {
        struct sampled_probe *first = NULL;
        uint64_t earliest = now;
        VECTOR_EACH (probe, &sampler->probes) {
            uint64_t time = perf_events_peek(&probe->events);
            first = time < earliest ? probe : first;
            earliest = MIN(time, earliest);
        }
        if (!first)
            return;
        perf_events_take(&first->events, &sampler->snapshot);
        const struct target *target = target_by_pid(inproc, sampler->snapshot.pid);
        if (target)
            sampler_fire(inproc, first, target, 1);
    }
}

static void note_time(struct sampled_process *process) {
    process->time = usage_process_time(process->pid) ?: process->time;
}

void sampler_drain(struct inproc *inproc) {
    if (!inproc->sampler || !inproc->is_started || inproc->is_detached)
        return;
    /* CPU times are read first, so that every sample that they cover is waiting by then. */
    VECTOR_EACH (target, &inproc->targets) {
        pid_t pid = (*target)->process.pid;
        if (is_started(inproc->sampler, pid) || inproc->sampler->pruned_at)
            note_time(sampler_process(inproc, pid, true));
    }
    fire_waiting(inproc);
    VECTOR_EACH (probe, &inproc->sampler->probes)
        VECTOR_EACH (target, &inproc->targets)
            if (!is_polled(probe) && !probe->events.sees_kernel && is_started(inproc->sampler, (*target)->process.pid))
                sampler_add_kernel_time(inproc, probe, *target);
}

static void poll_threads(struct inproc *inproc, struct sampled_probe *probe, uint64_t now) {
    uint64_t interval =
        probe->stops_threads ? MAX(probe->profile.interval, SHORTEST_STOP_INTERVAL) : probe->profile.interval;
    uint64_t count = (now - probe->due) / interval + 1;
    /* Where a thread is now says little about a long gap, unless it was there before the gap too. */
    bool after_gap = probe->profile.is_blocked && (count - 1) * interval > LONG_GAP;
    probe->time_away += after_gap ? (count - 1) * interval : 0;
    probe->round++;
    probe->due += count * interval;
    VECTOR_EACH (target, &inproc->targets) {
        if (probe->stops_threads)
            sampler_stop_running(inproc, probe, *target);
        else /* rounds that dowse was late for still count; those of a long stop do not */
            sampler_read_blocked(inproc, probe, *target, MIN(count, SECOND / interval + 1), after_gap);
    }
}

void sampler_poll(struct inproc *inproc) {
    struct sampler *sampler = inproc->sampler;
    if (!sampler)
        return;
    sampler_drain(inproc);
    uint64_t now = clock_now();
    VECTOR_EACH (probe, &sampler->probes)
        if (is_polled(probe) && probe->due <= now)
            poll_threads(inproc, probe, now);
    if (now - sampler->pruned_at >= PRUNE_INTERVAL) {
        sampler_prune(inproc, false);
        sampler->pruned_at = now;
    }
}

/* A thread that lives for less than an interval, or that runs only between two stops, may never be sampled. */
static void tell_of_unsampled_time(const struct inproc *inproc, const struct sampled_probe *probe) {
    uint64_t seen = probe->time_sampled + probe->events.lost * probe->profile.interval;
    uint64_t unseen = MAX(probe->time_used, seen) - seen;
    if (!probe->profile.is_blocked && unseen > probe->time_used / 10 &&
        unseen > MAX(SECOND / 10, 20 * probe->profile.interval))
        notice(inproc->notices, "%s has no samples for %" PRIu64 "%% of the CPU time, which came in short bursts; %s",
               probe->profile.name.name, 100 * unseen / probe->time_used,
               probe->stops_threads ? "perf events would catch more" : "a higher rate would catch more");
}

static void tell_of_gaps(const struct inproc *inproc, const struct sampled_probe *probe) {
    if (probe->time_away > MAX(SECOND / 10, probe->round * probe->profile.interval / 10))
        notice(inproc->notices,
               "%s missed the waits that began or ended in %" PRIu64 " ms when dowse was busy; "
               "a longer run, or one with fewer other probes, gives truer shares",
               probe->profile.name.name, probe->time_away / MILLISECOND);
}

void sampler_report_drops(struct inproc *inproc) {
    struct sampler *sampler = inproc->sampler;
    if (!sampler)
        return;
    uint64_t lost = 0;
    VECTOR_EACH (probe, &sampler->probes)
        lost += probe->events.lost;
    if (lost > sampler->lost_reported)
        inproc->collector.sink->drop(inproc->collector.sink->self, TRACE_DROP_SAMPLE, lost - sampler->lost_reported);
    sampler->lost_reported = lost;
}

void sampler_close(struct inproc *inproc) {
    struct sampler *sampler = inproc->sampler;
    if (!sampler)
        return;
    inproc->collector.sampled_until = 0;
    sampler_prune(inproc, true);
    sampler_report_drops(inproc);
    VECTOR_EACH (probe, &sampler->probes) {
        tell_of_unsampled_time(inproc, probe);
        tell_of_gaps(inproc, probe);
        perf_events_close(&probe->events);
    }
    if (sampler->unrecalled)
        notice(inproc->notices,
               "%" PRIu64 " sample%s left out, since what self-> or a speculation held at the time is not known\n"
               "  change those less often; samples of the kernel's time need root for this",
               sampler->unrecalled, sampler->unrecalled == 1 ? " was" : "s were");
    VECTOR_FREE(&sampler->shared_variables);
    VECTOR_FREE(&sampler->processes);
    VECTOR_FREE(&sampler->probes);
    free(sampler);
    inproc->sampler = NULL;
}
