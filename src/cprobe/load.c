/* Which programs can take the run-time library, and at which moments a running one can be made to call into libc. */
#include "base/clock.h"
#include "cprobe/run.h"
#include "process/inject.h"

#include <errno.h>
#include <link.h>
#include <sys/syscall.h>

#define PATIENCE (5 * SECOND)

bool load_check_program(const struct image_facts *program, struct error *err) {
    if (program->is_go)
        error_set(err, "it is a Go program, whose small stacks cannot run C");
    else if (!program->interpreter)
        error_set(err, "it is linked statically, so it cannot load a library of probes");
    else if (!strstr(program->interpreter, "ld-linux"))
        error_set(err, "its loader is %s, and a library of probes needs glibc's", program->interpreter);
    else
        return true;
    return error_remedy(err, "trace it with a D script instead");
}

bool load_scan_modules(struct probe_run *run, module_vector *modules, struct error *err) {
    struct arena arena = {0};
    mapping_vector all = {0}, mappings = {0};
    bool ok = process_mappings(&run->process, &arena, &all, err);
    /* The probes' own libraries are not to be probed. */
    VECTOR_EACH (mapping, &all)
        if (!string_starts_with(mapping->path, "/memfd:dowse-"))
            VECTOR_PUSH_IN(&arena, &mappings, *mapping);
    run->earlier_runs = 0;
    VECTOR_EACH (mapping, &all)
        run->earlier_runs += mapping->executable && string_equals(mapping->path, "/memfd:dowse-probes");
    modules->count = 0;
    modules_scan(&run->files, &run->process, &run->facts, &mappings, modules);
    unprobed_drop_copies(run, modules);
    arena_free(&arena);
    return ok &&
           ((modules->count > 0 && modules->items[0].is_executable) || error_set(err, "its executable cannot be read"));
}

uint64_t load_libc_function(const struct probe_run *run, const char *name) {
    VECTOR_EACH (module, &run->modules) {
        uint64_t address =
            string_starts_with(module_name(module), "libc.so") ? image_symbol(module->file->image, name) : 0;
        if (address)
            return address + module->bias;
    }
    return 0;
}

/* libc and the allocators hold no lock across these that the same thread cannot take again. x86-64 */
static bool waits_for_the_outside(const struct user_regs_struct *registers) {
    enum { FUTEX_COMMAND = 0x7f, FUTEX_WAIT_BITSET = 9 };
    switch (registers->orig_rax) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return (int64_t)registers->rax < 0; /* it was blocked, and did not merely pass through */
    case SYS_futex:                         /* a condition, a semaphore or a join; locks use the plain wait */
        return (registers->rsi & FUTEX_COMMAND) == FUTEX_WAIT_BITSET;
    default:
        return false;
    }
}

/* Outside libc, the loader and any allocator, a thread is in one of their locks only while they call it back. */
static bool is_in_plain_code(const struct probe_run *run, uint64_t pc) {
    VECTOR_EACH (module, &run->modules)
        if (pc >= module->extent.start && pc < module->extent.end)
            return !module->is_loader && !module->is_vdso && !image_symbol(module->file->image, "malloc");
    return false;
}

/* While the loader changes its lists, it calls the allocator, and resolvers in any library. */
static bool loader_is_at_rest(const struct probe_run *run) {
    VECTOR_EACH (module, &run->modules) {
        uint64_t debug = module->is_loader ? image_symbol(module->file->image, "_r_debug") : 0;
        struct r_debug state;
        if (debug && process_read(&run->process, debug + module->bias, &state, sizeof(state)))
            return state.r_map && state.r_state == RT_CONSISTENT;
    }
    return true;
}

/* A handler may have interrupted anything. */
static bool is_in_handler(struct hold *hold, struct held_thread *thread, const mapping_vector *mappings) {
    struct hold alone = {hold->process, hold->notices, .threads = {thread, 1, 1}};
    address_vector frames = {0};
    hold_signal_frames(&alone, mappings, &frames);
    bool has_frames = frames.count > 0;
    VECTOR_FREE(&frames);
    return has_frames;
}

/* A filter that is there already must allow the calls of dlopen and of the run-time library. */
static bool check_filters(struct control *control, struct hold *hold, const mapping_vector *mappings,
                          struct error *err) {
#define CALL(name)                                                                                                     \
    { SYS_##name, #name }
    static const struct {
        int number;
        const char *name;
    } needed[] = {CALL(openat), CALL(read),   CALL(pread64),  CALL(fstat),      CALL(newfstatat),  CALL(close),
                  CALL(brk),    CALL(mmap),   CALL(mprotect), CALL(munmap),     CALL(madvise),     CALL(futex),
                  CALL(ppoll),  CALL(getpid), CALL(access),   CALL(membarrier), CALL(sched_yield), CALL(sigaltstack)};
#undef CALL
    struct injector *injector = inject_open(hold, mappings, err);
    if (!injector)
        return false;
    size_t allowed = 0;
    while (allowed < COUNT_OF(needed) && inject_allows(injector, needed[allowed].number))
        allowed++;
    control->forbids_growing = !inject_allows(injector, SYS_mremap) || !inject_allows(injector, SYS_munlock) ||
                               !inject_allows(injector, SYS_prlimit64);
    control->forbids_prctl = !inject_allows(injector, SYS_prctl);
    control->forbids_clock = !inject_allows(injector, SYS_clock_gettime);
    inject_close(injector);
    if (allowed == COUNT_OF(needed))
        return true;
    error_set(err, "its seccomp filter forbids the %s call that probes in C need", needed[allowed].name);
    return error_remedy(err, "start the program with dowse run, or trace it with a D script");
}

/* A worker that waits for a condition has the least to lose: signals go to the main thread, and it expects to be woken
 * for nothing. */
static struct held_thread *choose_thread(const struct probe_run *run, struct hold *hold,
                                         const mapping_vector *mappings) {
    struct held_thread *chosen = NULL;
    VECTOR_EACH (thread, &hold->threads) {
        bool is_idle_worker = thread->tid != run->process.pid && thread->registers.orig_rax == SYS_futex;
        if ((chosen && !is_idle_worker) || thread->pending_signal || thread->is_mid_transfer ||
            !(waits_for_the_outside(&thread->registers) || is_in_plain_code(run, thread->registers.rip)) ||
            is_in_handler(hold, thread, mappings))
            continue;
        if (is_idle_worker)
            return thread;
        chosen = thread;
    }
    return chosen;
}

static bool try_threads(struct probe_run *run, struct hold *hold, bool *is_sent, struct error *err) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    bool ok = process_mappings(&run->process, &arena, &mappings, err);
    struct held_thread *thread = ok && loader_is_at_rest(run) ? choose_thread(run, hold, &mappings) : NULL;
    *is_sent = thread != NULL;
    if (thread && !run->is_patched) {
        ok = check_filters(run->control, hold, &mappings, err);
        if (ok)
            thread_storage_reuse(run, hold, &mappings);
    }
    ok = ok && (!thread || errand_send(&run->errand, hold, thread, &mappings, err));
    arena_free(&arena);
    return ok;
}

bool load_send_errand(struct probe_run *run, struct error *err) {
    run->errand.errno_location = load_libc_function(run, "__errno_location");
    if (!run->errand.errno_location || !run->errand.function)
        return error_set(err, "it has not loaded glibc 2.34 or later, whose dlopen attaching needs");
    for (uint64_t deadline = clock_now() + PATIENCE; clock_now() < deadline; clock_sleep(MILLISECOND)) {
        struct hold hold = {0};
        bool is_sent = false;
        bool ok = hold_all(&hold, &run->process, run->notices, err) && try_threads(run, &hold, &is_sent, err);
        hold_release(&hold);
        if (is_sent || !ok)
            return ok;
    }
    error_set(err, "for 5 seconds each of its threads was where it may hold a lock of the C library");
    return error_remedy(err, "try again, or start the program with dowse run");
}

void load_remedy_once_running(struct error *err) {
    if (err->cause == EPERM)
        error_remedy(err, "run the program without its sandbox, or dowse as root outside any");
}
