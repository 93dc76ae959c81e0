/* The kernel engine's operations. BEGIN, END and ticks are eBPF too, which dowse has the kernel run on its own thread.
 */
#include "engine/kernel/kernel.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#define SCAN_INTERVAL (250 * MILLISECOND)

enum { EVENTS_AT_ONCE = 16, SCAN_SHARE = 20 };

static const struct probe_name *name_probe(void *self, uint32_t id) {
    return probe_table_name(&((struct kernel *)self)->probes, id);
}

static bool name_stack(void *self, uint64_t id, struct trace_stack *stack) {
    return stacks_frames(&((struct kernel *)self)->stacks, id, stack);
}

static struct address_space *name_address_space(void *self, uint32_t id) {
    return stacks_address_space(&((struct kernel *)self)->stacks, id);
}

static const char *name_thread(void *self, uint32_t tid) {
    const struct kernel *kernel = self;
    return tid == kernel->latest_tid ? kernel->latest_name : NULL;
}

static void kernel_close(struct engine *engine) {
    struct kernel *kernel = (struct kernel *)engine;
    loader_detach(&kernel->links);
    kernel_processes_close(kernel);
    ring_close(&kernel->records);
    ring_close(&kernel->stack_ring);
    if (kernel->memory)
        munmap(kernel->memory, kernel->layout.size);
    descriptors_close(&kernel->descriptors);
    stacks_close(&kernel->stacks);
    routines_free(&kernel->routines);
    kernel_types_close(&kernel->types);
    module_files_close(&kernel->files);
    probe_table_close(&kernel->probes);
    VECTOR_FREE(&kernel->words);
    map_free(&kernel->argument_lists);
    map_free(&kernel->told.texts);
    arena_free(&kernel->arena);
    free(kernel);
}

static struct engine *kernel_open(const struct engine_request *request, struct error *err) {
    if (!loader_check(err) || !process_check_proc(err))
        return NULL;
    struct kernel *kernel = memory_alloc(1, sizeof(*kernel));
    kernel->engine = (struct engine){.backend = &kernel_backend,
                                     .names = {.self = kernel,
                                               .probe = name_probe,
                                               .stack = name_stack,
                                               .address_space = name_address_space,
                                               .thread = name_thread}};
    kernel->request = *request;
    kernel->options = request->options;
    kernel->notices = request->notices;
    kernel->once = notices_once(&kernel->told, request->notices);
    kernel->files.notices = kernel->stacks.symbols.notices = &kernel->once;
    kernel->stacks.files = &kernel->files;
    probe_table_open(&kernel->probes);
    if (kernel_processes_open(kernel, err))
        return &kernel->engine;
    kernel_close(&kernel->engine);
    return NULL;
}

static bool kernel_enable(struct engine *engine, const struct ir_program *program, const struct trace_sink *sink,
                          uint32_t *matched, struct error *err) {
    struct kernel *kernel = (struct kernel *)engine;
    uint64_t site_count = 0;
    kernel->program = program;
    kernel->sink = sink;
    return kernel_match(kernel, matched, &site_count, err) && kernel_install(kernel, site_count, err);
}

/* One clause at a time, so that each printa() shows just the updates before it. As in DTrace, exit() ends the clauses
 * of every probe but END. */
static void fire_own(struct kernel *kernel, const struct own_firing *firing) {
    for (size_t i = 0; firing && i < firing->clauses.count; i++) {
        uint32_t clause = firing->clauses.items[i];
        struct error err;
        if (firing->probe != TRACE_PROBE_END && kernel_has_exited(kernel))
            break;
        if (!loader_run(kernel->own_programs[clause], (const uint64_t[]){firing->probe, clause, i == 0}, &err))
            notice_error(&kernel->once, &err);
        if (kernel->program->clauses.items[clause].records)
            kernel_drain(kernel);
    }
}

/* By edges: a ring that merely has something in it can wait for the next round. */
static void watch(const struct kernel *kernel, int descriptor) {
    epoll_ctl(kernel->events, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

static bool open_events(struct kernel *kernel, struct error *err) {
    kernel->events = epoll_create1(EPOLL_CLOEXEC);
    if (kernel->events < 0)
        return error_from_errno(err, errno, "cannot wait for the kernel's events");
    VECTOR_PUSH(&kernel->descriptors, kernel->events);
    watch(kernel, kernel->records.map);
    if (kernel->stack_ring.size)
        watch(kernel, kernel->stack_ring.map);
    VECTOR_EACH (named, &kernel->processes)
        watch(kernel, (*named)->process.pidfd);
    return true;
}

static bool kernel_start(struct engine *engine, struct error *err) {
    struct kernel *kernel = (struct kernel *)engine;
    if (!kernel->setup.in_root_namespace && !loader_run(kernel->first_program, (const uint64_t[3]){0}, err))
        return false;
    if (!open_events(kernel, err) || !kernel_attach(kernel, err))
        return false;
    fire_own(kernel, own_firings_find(&kernel->own_firings, TRACE_PROBE_BEGIN));
    if (!kernel_has_exited(kernel)) {
        __atomic_store_n(kernel->shared->is_stopped, 0, __ATOMIC_SEQ_CST);
        kernel_processes_release(kernel);
    }
    kernel->snapshot_at = kernel->counted_at = clock_now();
    kernel->scan_at = kernel->snapshot_at + SCAN_INTERVAL;
    own_firings_start(&kernel->own_firings, kernel->snapshot_at);
    return true;
}

static void await_work(const struct kernel *kernel, uint64_t timeout) {
    struct epoll_event events[EVENTS_AT_ONCE];
    struct timespec duration = clock_timespec(timeout);
    epoll_pwait2(kernel->events, events, COUNT_OF(events), &duration, NULL);
}

/* The kernel tells of most new modules, and a search now and then finds the rest. */
static void look_for_modules(struct kernel *kernel, uint64_t now) {
    struct error err;
    if (kernel->probes_programs && now >= kernel->scan_at) {
        kernel_processes_scan(kernel);
        kernel->scan_at = now + MAX(SCAN_INTERVAL, SCAN_SHARE * (clock_now() - now));
    }
    if (kernel->probes_programs && !kernel_arm_modules(kernel, true, &err))
        notice_error(&kernel->once, &err);
}

static enum engine_state kernel_poll(struct engine *engine, uint64_t timeout) {
    struct kernel *kernel = (struct kernel *)engine;
    const struct ebpf_shared *shared = kernel->shared;
    if (!kernel_has_exited(kernel))
        await_work(kernel, own_firings_wait(&kernel->own_firings, clock_now(), timeout));
    bool are_gone = kernel_processes_are_gone(kernel);
    uint64_t now = clock_now();
    for (const struct own_firing *tick;
         !kernel_has_exited(kernel) && (tick = own_firings_due(&kernel->own_firings, now));)
        fire_own(kernel, tick);
    kernel_drain(kernel);
    if (now - MIN(now, kernel->snapshot_at) >= kernel->options->aggrate ||
        __atomic_load_n(&shared->pool_used[shared->shard[0]], __ATOMIC_RELAXED) > kernel->layout.pool_size / 8)
        kernel_snapshot(kernel);
    if (now - kernel->counted_at >= ENGINE_DROP_INTERVAL) {
        kernel_report_drops(kernel);
        kernel->counted_at = now;
    }
    look_for_modules(kernel, now);
    if (kernel_has_exited(kernel))
        return ENGINE_EXITED;
    return are_gone ? ENGINE_TARGETS_GONE : ENGINE_RUNNING;
}

static void take_snapshot(struct engine *engine) {
    kernel_snapshot((struct kernel *)engine);
}

static void take_records(struct engine *engine) {
    kernel_drain((struct kernel *)engine);
}

static void count_drops(struct engine *engine) {
    kernel_report_drops((struct kernel *)engine);
}

static int kernel_stop(struct engine *engine) {
    struct kernel *kernel = (struct kernel *)engine;
    __atomic_store_n(kernel->shared->is_stopped, 1, __ATOMIC_SEQ_CST);
    kernel_settle(kernel); /* the links go later, since the results should not wait for that */
    kernel_drain(kernel);
    kernel_snapshot(kernel);
    fire_own(kernel, own_firings_find(&kernel->own_firings, TRACE_PROBE_END));
    kernel_drain(kernel);
    kernel_snapshot(kernel);
    kernel_report_drops(kernel);
    kernel_summarise(kernel);
    return (int)(uint32_t)kernel->shared->exit_status[0];
}

const struct engine_backend kernel_backend = {
    .open = kernel_open,
    .signature = kernel_signature,
    .list = kernel_list,
    .enable = kernel_enable,
    .start = kernel_start,
    .poll = kernel_poll,
    .snapshot = take_snapshot,
    .count_drops = count_drops,
    .drain = take_records,
    .processes = kernel_processes_visit,
    .stop = kernel_stop,
    .close = kernel_close,
};
