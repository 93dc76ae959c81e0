/* Gives a sample the `self->` values that its thread had at the time: takes them as they are now, and undoes the
 * changes since, which agent/history.c has kept. All of that lies in memory that the target could scribble on. */
#include "engine/inproc/sampler.h"
#include "process/usage.h"

static bool is_threads(const struct abi_context *context, const struct target *target,
                       const struct sampled_thread *thread) {
    return __atomic_load_n(&context->token, __ATOMIC_ACQUIRE) == target->identity.token &&
           __atomic_load_n(&context->history_tid, __ATOMIC_ACQUIRE) == (uint32_t)thread->inner_tid;
}

static const struct abi_context *find_context(const struct inproc *inproc, const struct target *target,
                                              struct sampled_thread *thread) {
    if (thread->context && is_threads(thread->context, target, thread))
        return thread->context;
    const char *heap = inproc->store.bytes + inproc->store.layout.heap.offset;
    uint32_t count = __atomic_load_n(&((const struct abi_heap *)heap)->context_count, __ATOMIC_ACQUIRE);
    for (size_t i = 0; i < MIN(count, inproc->layout.context_limit); i++) {
        thread->context = (const struct abi_context *)(heap + ABI_CONTEXTS_AT + i * inproc->layout.context_size);
        if (is_threads(thread->context, target, thread))
            return thread->context;
    }
    return thread->context = NULL;
}

static const struct abi_change *changes_of(const struct inproc *inproc, const struct abi_context *context) {
    const struct abi_layout *layout = &inproc->store.layout;
    uint64_t offset = (uint64_t)__atomic_load_n(&context->history_block, __ATOMIC_ACQUIRE) * ABI_BLOCK_UNIT;
    if (offset < layout->pool_offset ||
        offset + sizeof(struct abi_block) + ABI_HISTORY_LENGTH * sizeof(struct abi_change) > layout->heap.size)
        return NULL;
    return (const struct abi_change *)(inproc->store.bytes + layout->heap.offset + offset + sizeof(struct abi_block));
}

/* Returns how many changes it undid, or -1 if the history does not reach back that far. One that is not yet written
 * out has not yet been made. */
static int64_t undo_since(const struct inproc *inproc, const struct abi_context *context, uint64_t time,
                          char *variables) {
    uint64_t count = __atomic_load_n(&context->history_count, __ATOMIC_ACQUIRE);
    const struct abi_change *changes = changes_of(inproc, context);
    if (!changes)
        return count ? -1 : 0;
    uint64_t serial = count;
    for (; serial > 0 && count - serial < ABI_HISTORY_LENGTH; serial--) {
        const struct abi_change *shared = &changes[(serial - 1) % ABI_HISTORY_LENGTH];
        if (__atomic_load_n(&shared->serial, __ATOMIC_ACQUIRE) != (uint32_t)serial)
            continue;
        struct abi_change change = *shared;
        if (change.time <= time)
            break;
        if ((uint64_t)change.offset + sizeof(change.earlier) <= inproc->layout.variables_size)
            memcpy(variables + change.offset, &change.earlier, sizeof(change.earlier));
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    bool is_overwritten = __atomic_load_n(&context->history_count, __ATOMIC_ACQUIRE) - serial >= ABI_HISTORY_LENGTH;
    return is_overwritten ? -1 : (int64_t)(count - serial);
}

bool sampler_has_goroutines(const struct target *target) {
    VECTOR_EACH (loaded, &target->modules)
        if (image_facts(loaded->module.file->image)->is_go)
            return true;
    return false;
}

bool sampler_recall(struct inproc *inproc, const struct target *target, struct sampled_thread *thread, uint64_t time,
                    bool must_be_steady) {
    const struct abi_context *context = find_context(inproc, target, thread);
    char *variables = thread->proxy.variables;
    VECTOR_EACH (range, &inproc->sampler->shared_variables) {
        if (context)
            memcpy(variables + range->start, (const char *)context + inproc->layout.variables + range->start,
                   range->end - range->start);
        else
            memset(variables + range->start, 0, range->end - range->start);
    }
    if (sampler_has_goroutines(target))
        return false;
    /* A thread with no context has never fired a probe, unless it has ended and another has taken that. */
    if (!context)
        return usage_inner_tid((pid_t)thread->tid) != 0;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    int64_t undone = undo_since(inproc, context, time, variables);
    return (must_be_steady ? undone == 0 : undone >= 0) && is_threads(context, target, thread);
}
