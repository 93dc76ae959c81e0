/* Blocks whose sizes are powers of two, from mappings that last as long as their thread. */
#include "cprobe/runtime/runtime.h"

enum { POOL_STEP = 64 * 1024 };

static bool pool_grow(struct thread *thread, size_t size) {
    size = (size > POOL_STEP ? size : POOL_STEP) + DATA_ALIGNMENT;
    void **mapping = system_map(size, MEMORY_PLAIN);
    if (!mapping) {
        static const char reason[] = "there is no memory left for the probes' data; check the program's `ulimit -v`, "
                                     "`ulimit -d` and `ulimit -l`";
        if (runtime.control && runtime.control->step == STEP_LOADING)
            return fail("%s", reason);
        floats_keep(thread);
        ap_Error(ap_FatalSev, "%s", reason);
        return false;
    }
    mapping[0] = thread->mappings;
    mapping[1] = (void *)size;
    thread->mappings = (void *)mapping;
    thread->room = (char *)mapping + DATA_ALIGNMENT;
    thread->room_end = (char *)mapping + size;
    return true;
}

void *pool_carve(struct thread *thread, unsigned size_class) {
    size_t size = (size_t)1 << size_class;
    if ((size_t)(thread->room_end - thread->room) < size && !pool_grow(thread, size))
        return NULL;
    thread->room += size;
    return thread->room - size;
}

void *pool_take(struct thread *thread, size_t size) {
    unsigned size_class = pool_class(size ?: 1);
    bool is_used = thread->free_blocks[size_class] != NULL;
    uint64_t *block = pool_take_dirty(thread, size_class);
    for (size_t i = 0; is_used && i < (size + 7) / 8; i++)
        block[i] = 0;
    return block;
}

void pool_close(struct thread *thread) {
    for (void **mapping = (void **)thread->mappings, **next; mapping; mapping = next) {
        next = (void **)mapping[0];
        system_unmap((void *)mapping, (size_t)mapping[1], MEMORY_PLAIN);
    }
}
