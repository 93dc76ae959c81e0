/* The sampler's own records of the threads that it has seen. */
#include "engine/inproc/sampler.h"

#include "base/clock.h"
#include "engine/named_processes.h"
#include "image/address_space.h"
#include "process/usage.h"

#define LATELY (50 * MILLISECOND)

static struct account *open_accounts(const struct sampler *sampler, uint64_t time, uint64_t kernel_time) {
    struct account *accounts = memory_alloc(sampler->probes.count, sizeof(*accounts));
    for (size_t i = 0; i < sampler->probes.count; i++)
        accounts[i] = (struct account){.time_at_start = time, .kernel_time_at_start = kernel_time};
    return accounts;
}

static struct sampled_thread *find_thread_at(struct inproc *inproc, struct sampled_process *process, pid_t tid,
                                             struct thread_times start) {
    size_t at = VECTOR_LOWER_BOUND(&process->threads, (uint64_t)tid);
    if (at < process->threads.count && process->threads.items[at].tid == (uint64_t)tid)
        return &process->threads.items[at];
    struct sampled_thread thread = {
        (uint64_t)tid,
        .proxy = {memory_alloc(inproc->layout.variables_size + 8, 1),
                  __atomic_add_fetch(&inproc->store.shared->thread_serial, 1, __ATOMIC_RELAXED)},
        .accounts = open_accounts(inproc->sampler, start.total, start.kernel)};
    VECTOR_PUSH(&process->threads, thread);
    struct sampled_thread *place = &process->threads.items[at];
    memmove(place + 1, place, (process->threads.count - 1 - at) * sizeof(thread));
    *place = thread;
    return place;
}

struct sampled_thread *sampler_thread(struct inproc *inproc, struct sampled_process *process, pid_t tid) {
    return find_thread_at(inproc, process, tid, (struct thread_times){0});
}

struct sampled_process *sampler_process(struct inproc *inproc, pid_t pid, bool is_new) {
    struct sampler *sampler = inproc->sampler;
    VECTOR_EACH (known, &sampler->processes)
        if ((*known)->pid == pid)
            return *known;
    struct sampled_process *process = memory_alloc(1, sizeof(*process));
    process->pid = pid;
    process->accounts = is_new ? open_accounts(sampler, 0, 0)
                               : open_accounts(sampler, usage_process_time(pid), usage_process_kernel_time(pid));
    VECTOR_PUSH(&sampler->processes, process);
    pid_vector tids = {0};
    if (!is_new)
        usage_list_threads(pid, &tids);
    VECTOR_EACH (tid, &tids) {
        struct thread_times times;
        if (usage_thread_times(pid, *tid, &times))
            find_thread_at(inproc, process, *tid, times);
    }
    VECTOR_FREE(&tids);
    return process;
}

static void prune_threads(struct sampled_process *process, bool all) {
    pid_vector tids = {0};
    size_t kept = 0;
    if (!all)
        usage_list_threads(process->pid, &tids);
    VECTOR_EACH (thread, &process->threads) {
        if (pids_contain(&tids, (pid_t)thread->tid)) {
            process->threads.items[kept++] = *thread;
            continue;
        }
        free(thread->proxy.variables);
        free(thread->accounts);
    }
    process->threads.count = kept;
    VECTOR_FREE(&tids);
}

static void close_accounts(struct sampler *sampler, const struct sampled_process *process) {
    VECTOR_EACH (probe, &sampler->probes) {
        const struct account *account = &process->accounts[probe - sampler->probes.items];
        probe->time_used += MAX(process->time, account->time_at_start) - account->time_at_start;
        probe->time_sampled += account->samples * probe->profile.interval;
    }
}

void sampler_prune(struct inproc *inproc, bool all) {
    struct sampler *sampler = inproc->sampler;
    size_t kept = 0;
    VECTOR_EACH (process, &sampler->processes) {
        bool is_gone = all || !target_by_pid(inproc, (*process)->pid);
        prune_threads(*process, is_gone);
        if (!is_gone) {
            sampler->processes.items[kept++] = *process;
            continue;
        }
        close_accounts(sampler, *process);
        VECTOR_FREE(&(*process)->threads);
        free((*process)->accounts);
        free(*process);
    }
    sampler->processes.count = kept;
}

void sampler_fire(struct inproc *inproc, const struct sampled_probe *probe, const struct target *target,
                  uint64_t count) {
    const struct snapshot *snapshot = &inproc->sampler->snapshot;
    size_t index = (size_t)(probe - inproc->sampler->probes.items);
    struct sampled_process *process = sampler_process(inproc, target->process.pid, true);
    struct sampled_thread *thread = sampler_thread(inproc, process, snapshot->tid);
    process->accounts[index].samples += count;
    thread->accounts[index].samples += count;
    if (!thread->inner_tid)
        thread->inner_tid = target->facts.inner_pid == process->pid ? snapshot->tid : usage_inner_tid(snapshot->tid);
    /* Kernel time that is made up for may have been spent at any moment lately. */
    bool is_made_up = snapshot->kernel_pc == SNAPSHOT_SOME_KERNEL_PC && !snapshot->registers[ABI_RIP];
    if (probe->reads_shared &&
        !sampler_recall(inproc, target, thread, snapshot->time - (is_made_up ? LATELY : 0), is_made_up)) {
        inproc->sampler->unrecalled += count;
        return;
    }
    struct abi_sample sample;
    proxy_prepare(inproc, target, snapshot, thread->proxy, &sample);
    sample.builtins[ABI_BUILTIN_TID] = (uint64_t)(thread->inner_tid ?: snapshot->tid);
    if (!sample.marker)
        sample.marker = probe->profile.is_blocked ? ADDRESS_MARK_BLOCKED
                        : snapshot->kernel_pc     ? ADDRESS_MARK_KERNEL
                                                  : 0;
    sample.arguments[0] = snapshot->kernel_pc;
    sample.arguments[1] = snapshot->kernel_pc ? 0 : sample.pc ? sample.pc : sample.marker;
    sample.arguments[2] = probe->profile.interval;
    sample.arguments[3] = probe->profile.is_blocked ? (uint64_t)snapshot->syscall : 0;
    sample.is_forgotten = false;
    for (uint64_t fired = 0; fired < count; fired++)
        proxy_fire(inproc, target, &sample, probe->firing);
    inproc->sampler->unrecalled += sample.is_forgotten ? count : 0;
}
