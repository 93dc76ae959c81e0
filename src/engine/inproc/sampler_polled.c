/* Samples that no perf event brings: of blocked threads, of time in the kernel, and all where perf events are denied.
 */
#include "base/clock.h"
#include "engine/inproc/sampler.h"
#include "process/usage.h"

#include <errno.h>

#define KERNEL_TIME_SLACK (30 * MILLISECOND)

static size_t index_of(const struct inproc *inproc, const struct sampled_probe *probe) {
    return (size_t)(probe - inproc->sampler->probes.items);
}

/* How many samples a CPU time is short of. */
static uint64_t samples_owed(const struct sampled_probe *probe, const struct account *account, uint64_t time) {
    uint64_t earned = (MAX(time, account->time_at_start) - account->time_at_start) / probe->profile.interval;
    return MAX(earned, account->samples) - account->samples;
}

/* One stop stands for all the CPU time that the thread has had since the last, so counts keep the rate asked for. */
void sampler_stop_running(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target) {
    struct sampled_process *process = sampler_process(inproc, target->process.pid, true);
    pid_vector tids = {0};
    usage_list_threads(process->pid, &tids);
    VECTOR_EACH (tid, &tids) {
        struct thread_times times;
        struct error err = {0};
        if (!usage_thread_times(process->pid, *tid, &times) || !times.is_runnable)
            continue;
        const struct account *account = &sampler_thread(inproc, process, *tid)->accounts[index_of(inproc, probe)];
        uint64_t owed = samples_owed(probe, account, times.total);
        if (owed && snapshot_running(&target->process, *tid, &inproc->once, &inproc->sampler->snapshot, &err)) {
            inproc->sampler->snapshot.cpu = times.cpu;
            sampler_fire(inproc, probe, target, owed);
        } else if (err.cause == EBUSY) {
            notice(&inproc->once, "cannot sample process %d: %s", process->pid, err.message);
        }
    }
    VECTOR_FREE(&tids);
}

/* Notes where the snapshot's thread is blocked, and tells whether it was there a round ago too. */
static bool stays_blocked(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target) {
    const struct snapshot *snapshot = &inproc->sampler->snapshot;
    struct sampled_process *process = sampler_process(inproc, target->process.pid, true);
    struct account *account = &sampler_thread(inproc, process, snapshot->tid)->accounts[index_of(inproc, probe)];
    uint64_t pc = snapshot->registers[ABI_RIP], sp = snapshot->registers[ABI_RSP];
    bool stays = account->blocked_round + 1 == probe->round && account->blocked_pc == pc && account->blocked_sp == sp;
    account->blocked_round = probe->round;
    account->blocked_pc = pc;
    account->blocked_sp = sp;
    return stays;
}

void sampler_read_blocked(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target,
                          uint64_t count, bool after_gap) {
    struct snapshot *snapshot = &inproc->sampler->snapshot;
    pid_vector tids = {0};
    usage_list_threads(target->process.pid, &tids);
    VECTOR_EACH (tid, &tids) {
        struct thread_times times = {0};
        if (!snapshot_blocked(&target->process, *tid, snapshot))
            continue;
        if (inproc->builtins_read >> ABI_BUILTIN_CPU & 1)
            usage_thread_times(target->process.pid, *tid, &times);
        snapshot->cpu = times.cpu;
        sampler_fire(inproc, probe, target, stays_blocked(inproc, probe, target) || !after_gap ? count : 1);
    }
    VECTOR_FREE(&tids);
}

static void fire_in_kernel(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target,
                           pid_t tid, uint32_t cpu, uint64_t count) {
    struct snapshot *snapshot = &inproc->sampler->snapshot;
    memset(snapshot, 0, offsetof(struct snapshot, stack));
    snapshot->tid = tid;
    snapshot->cpu = cpu;
    snapshot->time = clock_now();
    snapshot->kernel_pc = SNAPSHOT_SOME_KERNEL_PC;
    sampler_fire(inproc, probe, target, count);
}

/* The exact CPU time tells how many samples are missing. The kernel's rough count of its own share keeps other losses,
 * such as threads too short to be sampled, from passing for kernel time. */
static uint64_t kernel_samples_owed(const struct sampled_probe *probe, const struct account *account, uint64_t owed,
                                    uint64_t kernel_time) {
    kernel_time = MAX(kernel_time, account->kernel_time_at_start) - account->kernel_time_at_start;
    uint64_t credible = kernel_time ? (kernel_time + kernel_time / 4 + KERNEL_TIME_SLACK) / probe->profile.interval : 0;
    return MIN(owed, MAX(credible, account->kernel_samples) - account->kernel_samples);
}

void sampler_add_kernel_time(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target) {
    struct sampled_process *process = sampler_process(inproc, target->process.pid, true);
    struct account *whole = &process->accounts[index_of(inproc, probe)];
    /* Each CPU's event is part of the way to its next sample. */
    uint64_t under_way = MIN(probe->events.rings.count, process->threads.count) + probe->events.lost;
    uint64_t owed = samples_owed(probe, whole, process->time);
    if (owed <= under_way)
        return;
    owed = kernel_samples_owed(probe, whole, owed - under_way, usage_process_kernel_time(process->pid));
    whole->kernel_samples += owed;
    pid_vector tids = {0};
    if (owed)
        usage_list_threads(process->pid, &tids);
    VECTOR_EACH (tid, &tids) {
        struct thread_times times;
        if (!owed || !usage_thread_times(process->pid, *tid, &times))
            continue;
        struct account *account = &sampler_thread(inproc, process, *tid)->accounts[index_of(inproc, probe)];
        uint64_t share =
            kernel_samples_owed(probe, account, MIN(owed, samples_owed(probe, account, times.total)), times.kernel);
        account->kernel_samples += share;
        owed -= share;
        if (share)
            fire_in_kernel(inproc, probe, target, *tid, times.cpu, share);
    }
    VECTOR_FREE(&tids);
    /* The rest waits for its thread's count to catch up. Threads that have ended leave theirs to the main one. */
    if (owed * probe->profile.interval > KERNEL_TIME_SLACK || (owed && !process_is_alive(&target->process)))
        fire_in_kernel(inproc, probe, target, process->pid, 0, owed);
    else
        whole->kernel_samples -= owed;
}
