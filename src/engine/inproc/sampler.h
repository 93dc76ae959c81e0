/* engine/inproc/sampler.h: the state of the profile provider's probes, shared by the sampler's files. */
#pragma once

#include "engine/inproc/proxy.h"
#include "process/perf_events.h"
#include "provider/profile.h"

/* CPU time, and how many samples stand for it. */
struct account {
    uint64_t time_at_start, kernel_time_at_start;
    uint64_t samples, kernel_samples;
    uint64_t blocked_round, blocked_pc, blocked_sp; /* when and where a thread was last seen blocked */
};

struct sampled_thread {
    uint64_t tid;
    pid_t inner_tid;                   /* 0 until it is needed */
    const struct abi_context *context; /* where its own was last seen, or NULL */
    struct proxy_thread proxy;
    struct account *accounts; /* one for each probe */
};

struct sampled_process {
    pid_t pid;
    uint64_t time; /* its CPU time, as last read */
    struct account *accounts;
    VECTOR(struct sampled_thread) threads; /* by tid */
};

struct sampled_probe {
    struct profile_probe profile;
    VECTOR(uint32_t) clauses;
    struct abi_firing firing;
    struct perf_events events;
    bool reads_shared;                /* variables that the program's own probes set */
    bool stops_threads;               /* since perf events are denied */
    uint64_t time_used, time_sampled; /* by the processes that have been forgotten */
    uint64_t round, time_away;        /* looks at blocked threads so far, and the long gaps between them */
    uint64_t due;                     /* the next look at the threads, unless perf events serve */
};

struct sampler {
    VECTOR(struct sampled_probe) probes;
    VECTOR(struct sampled_process *) processes;
    uint64_t pruned_at;
    VECTOR(struct abi_range) shared_variables;
    uint64_t unrecalled; /* samples left out, since their values were no longer known */
    uint64_t lost_reported;
    struct snapshot snapshot; /* the one being fired */
};

/* sampler_threads.c */
/* Makes it if need be. Unless `is_new`, the CPU time that it has had so far does not count. */
struct sampled_process *sampler_process(struct inproc *inproc, pid_t pid, bool is_new);
/* Likewise. The result is valid until the next call. */
struct sampled_thread *sampler_thread(struct inproc *inproc, struct sampled_process *process, pid_t tid);
/* Forgets the threads and processes that have ended; with `all`, every one. */
void sampler_prune(struct inproc *inproc, bool all);
/* Fires a probe for the sampler's snapshot, `count` times. */
void sampler_fire(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target,
                  uint64_t count);

/* sampler_history.c */
bool sampler_has_goroutines(const struct target *target);
/* Sets the shared variables of `thread` as they were at `time`. Returns false if that is no longer known, or with
 * `must_be_steady`, if they have changed since. */
bool sampler_recall(struct inproc *inproc, const struct target *target, struct sampled_thread *thread, uint64_t time,
                    bool must_be_steady);

/* sampler_polled.c: the samples that dowse has to go and get. */
void sampler_stop_running(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target);
void sampler_read_blocked(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target,
                          uint64_t count, bool after_gap);
/* Makes up for the samples that fell in the kernel, where an ordinary user gets none. */
void sampler_add_kernel_time(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target);
