/* A thread's state, from its birth or its first firing to its end. */
#include "cprobe/runtime/stacks.h"

#include <errno.h>
#include <limits.h>

enum { FINISH_PATIENCE_MS = 500, ACTION_STACK = 48 << 10 /* what printf may take, with a guard page */ };

static uint32_t own_guards[GUARD_SLOTS + SITE_LIMIT / 2];
static uint32_t *first_guards = own_guards;

__thread struct local local = {.guards = own_guards};

void threads_claim_storage(void) {
    struct storage_use *use = &runtime.control->storage;
    first_guards = use->first_guards ? (uint32_t *)use->first_guards : own_guards;
    *use = (struct storage_use){STORAGE_MARK,
                                (char *)&local - (char *)__builtin_thread_pointer(),
                                (uintptr_t)first_guards,
                                {(uintptr_t)threads_claim_storage}};
}

void threads_prepare(void) {
    for (uint32_t word = GUARD_ALWAYS; word < GUARD_SLOTS + runtime.slot_count; word++)
        first_guards[word] = 2;
    runtime.control->guard_table = (int32_t)((char *)&local.guards - (char *)__builtin_thread_pointer());
}

static uint32_t *claim_running(struct thread *thread) {
    for (uint32_t i = 1; i < RUNNING_LIMIT; i++)
        if (__sync_bool_compare_and_swap(&runtime.control->running[i].tid, 0, thread->tid))
            return &runtime.control->running[i].type;
    return &thread->spare_running;
}

static size_t thread_size(void) {
    return sizeof(struct thread) + (runtime.slot_count + 1) * sizeof(struct instance_list);
}

static size_t guards_size(void) {
    return (GUARD_SLOTS + runtime.slot_count) * sizeof(uint32_t);
}

static struct thread *thread_create(void) {
    struct thread *thread = system_map(thread_size(), MEMORY_PLAIN);
    /* So a child passes every guard, even one that was made without the handlers of fork(). */
    uint32_t *guards = thread ? system_map(guards_size(), MEMORY_WIPED_IN_CHILD) : NULL;
    if (!guards) {
        if (thread)
            system_unmap(thread, thread_size(), MEMORY_PLAIN);
        __atomic_fetch_add(&runtime.control->errors, 1, __ATOMIC_RELAXED);
        return NULL;
    }
    thread->instances = (struct instance_list *)(thread + 1);
    thread->guards = guards;
    thread->guards[GUARD_ALWAYS] = 2;
    thread->errno_at = &errno;
    thread->tid = system_tid();
    clock_check_cycles();
    thread->stack = stack_find_own();
    local.room = (struct stack_span){thread->stack.bottom + ACTION_STACK, thread->stack.top};
    thread->running = claim_running(thread);
    thread->busy_at = BUSY_FOR_GOOD;
    system_lock(&runtime.threads_lock);
    thread->next = runtime.threads;
    runtime.threads = thread;
    system_unlock(&runtime.threads_lock);
    return thread;
}

struct thread *thread_begin(void) {
    if (local.is_barred || !__atomic_load_n(&runtime.is_running, __ATOMIC_ACQUIRE) || dowse_is_gone() || is_in_child())
        return NULL;
    local.is_barred = true;
    int saved_errno = errno;
    struct thread *thread = local.thread = thread_create();
    if (thread) {
        floats_keep(thread);
        pthread_setspecific(runtime.key, thread);
        local.guards = thread->guards;
        instances_open_all(thread, ap_ThreadProbe);
        floats_restore(thread);
        __atomic_store_n(&thread->busy_at, 0, __ATOMIC_RELEASE);
    }
    errno = saved_errno;
    return thread;
}

/* The guards go first: a signal handler that passes them takes them to describe `local.thread`. */
void thread_disown(void) {
    local.guards = first_guards;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    local.thread = NULL;
}

/* The caller may be another thread, which then stands in for it. No vector register is live here. */
static void close_everything(struct thread *thread) {
    local.thread = thread;
    thread->busy_at = BUSY_FOR_GOOD;
    thread->keeps_floats = true;
    thread->frame = NULL;
    thread->borrowed_count = 0;
    for (struct activation *own = thread->own; own; own = own->older)
        own->instance->type->bind(own->data);
    for (const struct activation *call = thread->calls; call; call = call->older)
        count_if_lost(call);
    instances_close_all(thread);
    thread_disown();
}

/* glibc clears each key before it calls the destructor, going upwards, and starts again if any was set meanwhile. */
static bool has_keys_from(pthread_key_t first) {
    for (pthread_key_t key = first; key < PTHREAD_KEYS_MAX; key++)
        if (pthread_getspecific(key))
            return true;
    return false;
}

static bool await_other_destructors(struct thread *thread) {
    if (++thread->destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        return has_keys_from(0) && pthread_setspecific(runtime.key, thread) == 0;
    if (has_keys_from(runtime.key))
        __atomic_fetch_add(&runtime.control->early_thread_ends, 1, __ATOMIC_RELAXED);
    return false;
}

static void thread_end(void *state) {
    struct thread *thread = state;
    if (!runtime.is_running || dowse_is_gone() || !thread->guards[GUARD_ALWAYS])
        return;
    thread->busy_at = BUSY_FOR_GOOD;
    system_lock(&runtime.threads_lock);
    bool is_mine = runtime.is_running;
    system_unlock(&runtime.threads_lock);
    if (!is_mine || await_other_destructors(thread)) {
        thread->busy_at = 0;
        return;
    }
    close_everything(thread);
    log_release();
    if (thread->running != &thread->spare_running)
        thread->running[1] = 0;
    system_lock(&runtime.threads_lock);
    is_mine = runtime.is_running;
    struct thread **link = &runtime.threads;
    while (is_mine && *link != thread)
        link = &(*link)->next;
    if (is_mine)
        *link = thread->next;
    __atomic_store_n(&thread->busy_at, 0, __ATOMIC_RELEASE);
    system_unlock(&runtime.threads_lock);
    if (!is_mine)
        return;
    if (local.side_stack && !local.left_at && !runtime.is_filtered)
        system_unmap(__atomic_exchange_n(&local.side_stack, NULL, __ATOMIC_RELAXED), SIDE_STACK_SIZE, MEMORY_PLAIN);
    pool_close(thread);
    system_unmap(thread->guards, guards_size(), MEMORY_WIPED_IN_CHILD);
    system_unmap(thread, thread_size(), MEMORY_PLAIN);
}

/* Takes the highest key whose value glibc keeps without calling malloc. */
bool threads_watch_ends(void) {
    enum { LAST_INLINE_KEY = 31 };
    pthread_key_t keys[LAST_INLINE_KEY + 1];
    size_t count = 0;
    while ((!count || keys[count - 1] < LAST_INLINE_KEY) && pthread_key_create(&keys[count], thread_end) == 0)
        count++;
    if (!count)
        return fail("the program has used up its pthread keys");
    size_t chosen = count - 1 - (count > 1 && keys[count - 1] > LAST_INLINE_KEY);
    for (size_t i = 0; i < count; i++)
        if (i != chosen)
            pthread_key_delete(keys[i]);
    runtime.key = keys[chosen];
    return true;
}

void threads_finish(void) {
    struct thread *self = local.thread;
    system_lock(&runtime.threads_lock);
    runtime.is_running = false;
    struct thread *first = runtime.threads;
    system_unlock(&runtime.threads_lock);
    if (first && (first != self || first->next))
        system_fence_all();
    thread_disown();
    int patience = FINISH_PATIENCE_MS;
    for (struct thread *thread = first; thread; thread = thread->next) {
        bool is_busy; /* once idle, it runs no more actions, though each firing sets its flag for an instant */
        while ((is_busy = thread != self && __atomic_load_n(&thread->busy_at, __ATOMIC_ACQUIRE)) && patience-- > 0)
            system_sleep(1000000);
        if (!is_busy)
            close_everything(thread);
        else
            ap_Error(ap_WarningSev, "thread %u is still in an action, so its on_exit actions do not run", thread->tid);
    }
    local.is_barred = true;
}
