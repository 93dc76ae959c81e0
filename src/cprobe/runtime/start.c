/* Starts and ends the run, or the formatting of a log. */
#include "cprobe/runtime/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static volatile char control_path[] = CONTROL_PATH_MARK;
static struct thread program = {.running = &program.spare_running};

struct runtime runtime = {.program = &program};

/* Only up to the large arrays, which dowse maps after it. */
static struct control *map_control(const char *path) {
    const size_t size = offsetof(struct control, sites);
    uint64_t address = 0;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    void *bytes = pread(file, &address, sizeof(address), offsetof(struct control, address)) == sizeof(address)
                      ? mmap((void *)address, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                      : MAP_FAILED;
    close(file);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static void unmap_between(const void *start, const void *end) {
    uintptr_t first = ((uintptr_t)start + CONTROL_PAGE - 1) / CONTROL_PAGE * CONTROL_PAGE;
    if (first < (uintptr_t)end)
        munmap((void *)first, (uintptr_t)end - first);
}

/* Nothing is added to these once the probes run. */
static void trim_control(void) {
    const struct control *control = runtime.control;
    unmap_between(control->catalogue + control->catalogue_count, control->text);
    unmap_between(control->text + control->text_size, control->sites);
}

static bool ask(enum control_step question) {
    __atomic_store_n(&runtime.control->step, question, __ATOMIC_RELEASE);
    while (__atomic_load_n(&runtime.control->step, __ATOMIC_ACQUIRE) == question && !dowse_is_gone())
        system_sleep(500000);
    return runtime.control->step == question + 1;
}

static bool is_finish_put_off;

static bool may_finish(void) {
    return (runtime.is_running || __atomic_load_n(&is_finish_put_off, __ATOMIC_ACQUIRE)) && !dowse_is_gone() &&
           !is_in_child();
}

/* At the program's exit, or at a detach. */
static void finish(void) {
    static bool has_begun;
    if (!may_finish() || __atomic_exchange_n(&has_begun, true, __ATOMIC_ACQ_REL))
        return;
    event_end();
    threads_finish();
    pthread_key_delete(runtime.key);
    instances_close_all(&program);
    __atomic_store_n(&runtime.control->step, STEP_FINISHED, __ATOMIC_RELEASE);
}

/* dowse's errand, which may have interrupted an action. Then no further action starts, and it returns true to be sent
 * again. The last time, it treats its own thread as any other that is still in an action. */
static uint64_t detach(const char *unused, uint64_t is_last) {
    (void)unused;
    struct local own = local;
    if (!own.thread || !own.thread->busy_at || !may_finish()) {
        finish();
        return false;
    }
    __atomic_store_n(&is_finish_put_off, true, __ATOMIC_SEQ_CST);
    __atomic_store_n(&runtime.is_running, false, __ATOMIC_SEQ_CST);
    if (!is_last)
        return true;
    thread_disown();
    finish();
    local.thread = own.thread;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    local.guards = own.guards;
    return false;
}

static void silence_child(void) {
    if (runtime.is_running)
        __atomic_fetch_add(&runtime.control->forks, 1, __ATOMIC_RELAXED);
    runtime.is_running = false;
    runtime.logs[0] = NULL;
    if (local.thread)
        local.thread->running = &local.thread->spare_running;
}

/* dowse's part starts the last LD_PRELOAD, and a colon follows only if there was one before. The bytes are cleared
 * because /proc/self/environ shows them. */
static void restore_environment(size_t length) {
    char **entry = NULL;
    for (char **at = environ; at && *at; at++)
        if (strncmp(*at, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0)
            entry = at;
    char *value = entry ? *entry + strlen("LD_PRELOAD=") : NULL;
    if (!value || strlen(value) < length)
        return;
    if (value[length]) {
        size_t rest = strlen(value + length + 1);
        memmove(value, value + length + 1, rest);
        memset(value + rest, 0, length + 1);
        return;
    }
    memset(*entry, 0, strlen(*entry));
    for (; *entry; entry++)
        entry[0] = entry[1];
}

static bool prepare(void) {
    struct control *control = runtime.control;
    /* glibc would load the unwinder only once a thread exits, too late for its hooks. */
    dlopen("libgcc_s.so.1", RTLD_NOW);
    if ((uintptr_t)control != control->address)
        return fail("the program has taken the addresses that dowse chose; run dowse again");
    if (!libraries_load() || !ask(STEP_WANTS_SYMBOLS) || !log_map_open())
        return false;
    log_map_warm();
    runtime.symbols = (const struct symbol_table *)control->symbols;
    runtime.may_instrument = true;
    if (objects_instrument())
        instances_open_all(&program, ap_ProgramProbe);
    runtime.may_instrument = false;
    threads_prepare();
    return !runtime.has_failed && ask(STEP_WANTS_PATCHES) && objects_check() && threads_watch_ends();
}

/* The kernel maps nothing within the limit. */
static uint64_t first_stack_size(void) {
    const uint64_t most = UINT64_C(1) << 36;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    return limit.rlim_cur < most ? limit.rlim_cur : most;
}

__attribute__((constructor)) static void start(void) {
    int saved_errno = errno;
    struct control *control = runtime.control = control_path[0] == '/' ? map_control((const char *)control_path) : NULL;
    if (!control)
        return;
    if (control->launched_pid)
        restore_environment(control->preload_length);
    /* A library's constructor may have started another program while LD_PRELOAD was still dowse's. */
    if (control->launched_pid && control->launched_pid != (uint32_t)getpid())
        return;
    threads_claim_storage();
    floats_detect();
    runtime.clock_offset = control->clock_offset;
    clock_check_cycles();
    runtime.pid = (uint32_t)getpid();
    runtime.first_stack_size = first_stack_size();
    local.is_barred = true;
    program.running = &control->running[0].type;
    control->gates[GATE_ENTRY] = (uintptr_t)gate_entry;
    control->gates[GATE_RETURN] = (uintptr_t)gate_return;
    control->gates[GATE_OTHER] = (uintptr_t)gate_other;
    control->gates[GATE_FIND_FRAME] = (uintptr_t)gate_find_frame;
    control->gates[GATE_FIND_OBJECT] = (uintptr_t)gate_find_object;
    control->finish = (uintptr_t)detach;
    if (prepare()) {
        trim_control();
        pthread_atfork(NULL, NULL, silence_child);
        atexit(finish);
        __atomic_store_n(&control->step, STEP_RUNNING, __ATOMIC_RELEASE);
        __atomic_store_n(&runtime.is_running, true, __ATOMIC_RELEASE);
        local.is_barred = false;
        thread_begin();
    } else {
        __atomic_store_n(&control->step, STEP_FAILED, __ATOMIC_RELEASE);
        if (control->launched_pid && !dowse_is_gone())
            _exit(EXIT_FAILURE);
    }
    errno = saved_errno;
}

static void use_symbols(const struct symbol_table *table) {
    runtime.symbols = table;
}

static void begin_formatting(void) {
    instances_open_all(&program, ap_FormatProbe);
}

static void end_formatting(void) {
    instances_close_all(&program);
}

__attribute__((visibility("default")))
const struct formatter dowse_formatter = {use_symbols, library_adopt, begin_formatting, end_formatting};
