/* dowse's side of the control file. */
#include "cprobe/run.h"
#include "process/inject.h"
#include "process/presence.h"
#include "process/quiet.h"
#include "process/time_namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

bool control_open(struct probe_run *run, struct error *err) {
    if (!memory_file_open(&run->control_file, "dowse-control", "", 0, err))
        return false;
    int file = run->control_file.descriptor;
    if (ftruncate(file, sizeof(*run->control)) != 0 || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)
        return error_from_errno(err, errno, "cannot make the control file");
    struct control *control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (control == MAP_FAILED)
        return error_from_errno(err, errno, "cannot map the control file");
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&control->owner, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(&control->owner);
    control->text_size = 1;
    control->presence.is_bounded = true;
    presence_begin(&control->presence);
    run->control = control;
    return true;
}

/* The mutex is never unlocked, which would follow pointers that the program can change. It stays mapped, so that the
 * kernel finds it when dowse ends. */
void control_close(struct probe_run *run) {
    presence_end();
    if (run->control)
        __atomic_store_n((uint32_t *)&run->control->owner, 0, __ATOMIC_RELEASE);
    memory_file_close(&run->control_file);
}

bool control_place(struct probe_run *run, struct error *err) {
    struct control *control = run->control;
    mapping_vector mappings = {0};
    if (!process_mappings(&run->process, &run->arena, &mappings, err))
        return false;
    control->address = run->control_address =
        quiet_addresses(&mappings, sizeof(*control) + run->log_count * run->log_size, err);
    control->clock_offset = time_namespace_lag(run->process.pid);
    control->locks_memory = run->facts.locks_memory;
    return run->control_address != 0;
}

static bool map_windows(struct probe_run *run, const struct file_window *windows, size_t count, struct error *err) {
    struct arena arena = {0};
    struct hold hold = {0};
    mapping_vector mappings = {0};
    struct injector *injector = NULL;
    if (hold_all(&hold, &run->process, run->notices, err) && process_mappings(&run->process, &arena, &mappings, err))
        injector = inject_open(&hold, &mappings, err);
    bool ok = injector &&
              inject_map_shared(injector, run->control_file.descriptor, run->control_address, windows, count, err);
    struct error ignored;
    if (ok)
        inject_advise(injector, run->control_address, sizeof(struct control), MADV_DONTDUMP, &ignored);
    inject_close(injector);
    hold_release(&hold);
    arena_free(&arena);
    return ok;
}

bool control_make_room(struct probe_run *run, const uint64_t sizes[CONTROL_ARRAYS], struct error *err) {
    enum { SLACK = 32 << 10 };
    static const uint64_t bounds[] = {offsetof(struct control, sites), offsetof(struct control, landings),
                                      offsetof(struct control, locations), offsetof(struct control, symbols),
                                      sizeof(struct control)};
    struct file_window windows[CONTROL_ARRAYS];
    uint64_t grown[CONTROL_ARRAYS];
    size_t count = 0;
    for (int i = 0; i < CONTROL_ARRAYS; i++) {
        uint64_t mapped = grown[i] = run->mapped_sizes[i], most = bounds[i + 1] - bounds[i];
        if (mapped && MIN(sizes[i], most) <= mapped)
            continue;
        grown[i] = MIN(most, align_up(sizes[i] + sizes[i] / 4 + SLACK, CONTROL_PAGE));
        windows[count++] = (struct file_window){bounds[i] + mapped, grown[i] - mapped};
    }
    if (count && !map_windows(run, windows, count, err))
        return false;
    memcpy(run->mapped_sizes, grown, sizeof(grown));
    return true;
}

uint32_t control_add_text(struct probe_run *run, const char *text) {
    uint32_t offset = run->control->text_size;
    size_t size = strlen(text) + 1;
    if (offset + size > TEXT_LIMIT)
        return 0;
    memcpy(run->control->text + offset, text, size);
    run->control->text_size += (uint32_t)size;
    return offset;
}

const char *control_text(struct probe_run *run, uint32_t offset) {
    const char *text = run->control->text + MIN(offset, TEXT_LIMIT - 1);
    return arena_strndup(&run->arena, text, strnlen(text, TEXT_LIMIT - MIN(offset, TEXT_LIMIT - 1)));
}
