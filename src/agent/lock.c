/* agent/lock.c: the plockstat provider's probes, as calls of glibc's lock functions show them. x86-64. */
#include "agent/events.h"

#include <linux/errno.h>
#include <linux/futex.h>

/* The starts of glibc's pthread_mutex_t and pthread_rwlock_t, which programs compile in, so they cannot change. */
struct mutex {
    uint32_t word, count, owner, users, kind;
};

struct rwlock {
    uint32_t words[6], writer;
};

enum { KIND_MASK = 3, KIND_RECURSIVE = 1, KIND_ERROR_CHECKING = 2, KIND_ROBUST = 16, KIND_INHERITS_PRIORITY = 32 };

static const struct abi_lock_function *function_at(uint32_t offset) {
    return (const struct abi_lock_function *)(agent_config.tables + offset);
}

static bool is_mutex(const struct abi_lock_function *function) {
    return function->operation <= ABI_MUTEX_WAIT;
}

/* These two load from the lock only what the function itself is about to, or just has. */
static bool is_held_again(const struct mutex *mutex) {
    return (mutex->kind & KIND_MASK) == KIND_RECURSIVE && mutex->count > 1;
}

static bool will_refuse_release(const struct mutex *mutex, uint32_t tid) {
    uint32_t kind = mutex->kind;
    if (kind & (KIND_ROBUST | KIND_INHERITS_PRIORITY))
        return (mutex->word & FUTEX_TID_MASK) != tid;
    return ((kind & KIND_MASK) == KIND_RECURSIVE || (kind & KIND_MASK) == KIND_ERROR_CHECKING) && mutex->owner != tid;
}

/* The release fires while the lock is still held, so that it comes before the next holder's acquire. */
void agent_on_lock_entry(struct abi_frame *frame) {
    const struct abi_site *site = agent_site(frame);
    const struct abi_lock_function *function = function_at(site->ranges);
    const struct abi_firing *release = &function->firings[ABI_LOCK_RELEASE];
    struct abi_context *thread = agent_thread();
    if (!thread)
        return;
    uint64_t lock = function->operation == ABI_MUTEX_WAIT ? frame->rsi : frame->rdi;
    if (lock < ABI_PAGE)
        return;
    bool is_writer = function->operation == ABI_READ_WRITE_UNLOCK ? ((const struct rwlock *)lock)->writer == thread->tid
                                                                  : function->operation == ABI_WRITE_LOCK;
    if (site->flags & ABI_SITE_REMEMBERS) {
        struct abi_open_call *call = agent_open_call(thread, frame->rsp);
        call->what = site->ranges;
        call->is_writer = is_writer;
        call->lock = lock;
    }
    if (release->routine && !is_mutex(function))
        agent_fire_event(frame, release, lock, is_writer, 0);
    else if (release->routine && !will_refuse_release((const struct mutex *)lock, thread->tid))
        agent_fire_event(frame, release, lock, is_held_again((const struct mutex *)lock), 0);
}

/* A futex call anywhere in the C library. A condition's own futex lies outside the mutex. */
void agent_on_lock_wait(struct abi_frame *frame) {
    uint32_t command = (uint32_t)frame->rsi & FUTEX_CMD_MASK;
    bool waits =
        command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
    struct abi_context *thread = waits ? agent_thread() : NULL;
    if (!thread)
        return;
    struct abi_open_call *call = &thread->open_calls[(thread->open_call_count - 1) % ABI_OPEN_CALLS];
    if (!call->stack_pointer || !call->lock || call->has_blocked || frame->rdi - call->lock >= sizeof(struct mutex))
        return;
    call->has_blocked = true;
    agent_fire_event(frame, &function_at(call->what)->firings[ABI_LOCK_BLOCK], call->lock, call->is_writer, 0);
}

/* A mutex's probes have no argument for the kind of hold. */
static void fire_outcome(struct abi_frame *frame, const struct abi_open_call *call, enum abi_lock_event event,
                         uint64_t outcome) {
    const struct abi_lock_function *function = function_at(call->what);
    if (is_mutex(function))
        agent_fire_event(frame, &function->firings[event], call->lock, outcome, 0);
    else
        agent_fire_event(frame, &function->firings[event], call->lock, call->is_writer, outcome);
}

void agent_on_lock_return(struct abi_frame *frame) {
    struct abi_context *thread = agent_thread();
    struct abi_open_call *call = thread ? agent_find_call(thread, frame, true) : NULL;
    if (!call)
        return;
    const struct abi_lock_function *function = function_at(call->what);
    uint32_t error = (uint32_t)frame->rax;
    bool is_wait = function->operation == ABI_MUTEX_WAIT;
    bool is_held = is_wait ? error != EPERM && error != ENOTRECOVERABLE : error == 0 || error == EOWNERDEAD;
    if (call->has_blocked)
        fire_outcome(frame, call, ABI_LOCK_BLOCKED, is_held);
    if (is_held && function->firings[ABI_LOCK_ACQUIRE].routine)
        fire_outcome(frame, call, ABI_LOCK_ACQUIRE,
                     is_mutex(function) && is_held_again((const struct mutex *)call->lock));
    else if (!is_held && error != EBUSY) /* as in DTrace, a failed try is no error */
        fire_outcome(frame, call, ABI_LOCK_ERROR, error);
    agent_close_call(thread, call);
}
