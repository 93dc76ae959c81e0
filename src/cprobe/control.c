/* dowse's side of the control file. */
#include "cprobe/run.h"
#include "process/presence.h"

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
