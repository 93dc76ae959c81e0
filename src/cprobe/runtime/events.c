/* Tells dowse of new libraries, children and programs. */
#include "cprobe/runtime/runtime.h"

#include <link.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { MOST_WAITS = 60000, MOST_WAITS_AT_END = 200 };

static bool is_heeded(void) {
    return runtime.is_running && !runtime.control->ignores_loads && !dowse_is_gone();
}

/* False if dowse did not answer in time. */
static bool ask_for_look(int most_waits) {
    struct control *control = runtime.control;
    uint32_t asked = __atomic_add_fetch(&control->loads_asked, 1, __ATOMIC_SEQ_CST);
    system_wake(&control->loads_asked);
    for (int waits = 0; waits < most_waits; waits++) {
        uint32_t answered = __atomic_load_n(&control->loads_answered, __ATOMIC_ACQUIRE);
        if ((int32_t)(answered - asked) >= 0 || !is_heeded())
            return true;
        if (!system_await_dowse(&control->loads_answered, answered))
            break;
    }
    return false;
}

void event_loader(const struct control_site *site) {
    const struct r_debug *loader = (const struct r_debug *)site->destination;
    if (is_heeded() && !is_in_child() && (!loader || loader->r_state == RT_CONSISTENT) && !ask_for_look(MOST_WAITS))
        runtime.control->loads_unanswered++;
}

void event_end(void) {
    if (!is_heeded())
        return;
    runtime.control->is_ending = true;
    ask_for_look(MOST_WAITS_AT_END);
}

/* A child of vfork or posix_spawn shares this memory, and may try several paths. One of fork is counted already. */
void event_exec(const char *path) {
    struct control *control = runtime.control;
    if (!runtime.is_running)
        return;
    uint32_t pid = system_pid();
    if (runtime.is_filtered)
        __atomic_fetch_add(&control->filtered_execs, 1, __ATOMIC_RELAXED);
    if (pid != runtime.pid && pid != local.last_child)
        __atomic_fetch_add(&control->children, 1, __ATOMIC_RELAXED);
    local.last_child = pid;
    /* The kernel checks the pointer. */
    if (pid != runtime.pid || !system_has_file(path))
        return;
    for (size_t i = 0; i + 1 < sizeof(control->exec_path) && (control->exec_path[i] = path[i]);)
        i++;
}

/* libseccomp asks what the kernel supports by passing no filter. */
static void note_filter(const uint64_t *call) {
    int number = (int)call[0], operation = (int)call[1];
    bool is_prctl = number == SYS_prctl && operation == PR_SET_SECCOMP, is_seccomp = number == SYS_seccomp;
    if ((!is_prctl && !is_seccomp) || !runtime.is_running)
        return;
    bool is_strict =
        is_prctl ? (int)call[2] == SECCOMP_MODE_STRICT : operation == SECCOMP_SET_MODE_STRICT && !(int)call[2];
    if (is_strict || ((is_prctl || operation == SECCOMP_SET_MODE_FILTER) && call[3])) {
        log_map_before_filter();
        clock_before_filter();
        system_expect_filter(is_strict ? 0 : call[3]);
    }
    /* That mode forbids even reading the clock. */
    if (is_strict && !is_in_child()) {
        runtime.control->went_strict = true;
        runtime.is_running = false;
    }
}

void event_system_call(const struct control_site *site, const struct frame *frame) {
    static const uint16_t numbers[] = {
        [AT_LOCK_ALL] = SYS_mlockall, [AT_SETRLIMIT] = SYS_setrlimit, [AT_PRLIMIT] = SYS_prlimit64,
        [AT_NAMESPACE] = SYS_setns,   [AT_PRCTL] = SYS_prctl,         [AT_SYSCALL] = 0};
    const uint64_t *registers = frame->registers;
    const uint64_t words[] = {numbers[site->kind], registers[ABI_RDI], registers[ABI_RSI], registers[ABI_RDX],
                              registers[ABI_RCX]};
    const uint64_t *call = words + (site->kind == AT_SYSCALL); /* its number, then its arguments */
    int number = (int)call[0];
    if (number == SYS_prctl && (int)call[1] == PR_SET_TSC && (int)call[2] == PR_TSC_SIGSEGV)
        __atomic_store_n(&runtime.forbids_cycles, true, __ATOMIC_RELAXED);
    else if (number == SYS_setns)
        clock_before_namespace();
    else if (number == SYS_mlockall || (number == SYS_setrlimit && (int)call[1] == RLIMIT_AS) ||
             (number == SYS_prlimit64 && (int)call[2] == RLIMIT_AS && call[3]))
        log_map_give_back();
    else
        note_filter(call);
}
