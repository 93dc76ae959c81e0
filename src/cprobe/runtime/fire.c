/* What happens at a site. A call is known by its stack pointer at the entry, which it has again at each exit, so no
 * return address is changed. Hooks on the unwinder and on longjmp end the calls that will never return. */
#include "cprobe/runtime/activation.h"
#include "cprobe/runtime/stacks.h"

#include <locale.h>
#include <ucontext.h>

/* x86-64 glibc and libgcc */
enum { JUMP_BUFFER_STACK = 6, POINTER_ROTATION = 17, CONTEXT_FRAME_AT = 144 };

#define CHECK_OFFSET(type, member, offset) _Static_assert(offsetof(struct type, member) == (offset), #offset)
CHECK_OFFSET(activation, stack_pointer, ACTIVATION_STACK_POINTER);
CHECK_OFFSET(thread, calls, THREAD_CALLS);
CHECK_OFFSET(thread, stack.bottom, THREAD_STACK_BOTTOM);
CHECK_OFFSET(thread, stack.top, THREAD_STACK_TOP);
CHECK_OFFSET(thread, instances, THREAD_INSTANCES);
CHECK_OFFSET(thread, busy_at, THREAD_BUSY_AT);
CHECK_OFFSET(thread, keeps_floats, THREAD_KEEPS_FLOATS);
CHECK_OFFSET(thread, running, THREAD_RUNNING);
CHECK_OFFSET(thread, errno_at, THREAD_ERRNO_AT);
CHECK_OFFSET(thread, saved_errno, THREAD_SAVED_ERRNO);
CHECK_OFFSET(thread, dead, THREAD_DEAD);
CHECK_OFFSET(thread, quick, THREAD_QUICK);
CHECK_OFFSET(ap_ProbeInstance, next, INSTANCE_NEXT);
CHECK_OFFSET(ap_ProbeInstance, outer, INSTANCE_OUTER);
CHECK_OFFSET(ap_ProbeInstance, quick_action, INSTANCE_QUICK_ACTION);
CHECK_OFFSET(ap_ProbeInstance, function, INSTANCE_FUNCTION);
CHECK_OFFSET(ap_ProbeInstance, number, INSTANCE_NUMBER);
CHECK_OFFSET(runtime, is_running, RUNTIME_IS_RUNNING);
CHECK_OFFSET(runtime, forbids_side_stacks, RUNTIME_FORBIDS_SIDE_STACKS);
CHECK_OFFSET(local, room.bottom, LOCAL_ROOM_BOTTOM);
CHECK_OFFSET(local, room.top, LOCAL_ROOM_TOP);
CHECK_OFFSET(local, side_stack, LOCAL_SIDE_STACK);
CHECK_OFFSET(local, left_at, LOCAL_LEFT_AT);
CHECK_OFFSET(control, errors, CONTROL_ERRORS);

void fire_entry(struct frame *frame);
void fire_quick_end(void);
void fire_return(struct frame *frame);
void fire_other(struct frame *frame);

static inline bool firing_claim(struct thread *thread, const struct frame *frame) {
    if (__builtin_expect(thread->busy_at != 0, 0) &&
        !firing_abandon_if_left(thread, frame_stack(frame), frame_stack(frame)))
        return false;
    /* In this order: threads_finish clears the flag, has every CPU fence, and then looks for busy threads. */
    __atomic_store_n(&thread->busy_at, (uintptr_t)frame, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(!__atomic_load_n(&runtime.is_running, __ATOMIC_RELAXED) || dowse_is_gone(), 0)) {
        thread->busy_at = 0;
        return false;
    }
    thread->saved_errno = *thread->errno_at;
    return true;
}

static inline struct thread *firing_begin(struct frame *frame) {
    struct thread *thread = local.thread ?: thread_begin();
    if (!thread || !firing_claim(thread, frame))
        return NULL;
    thread->frame = frame;
    return thread;
}

static inline void firing_end(struct thread *thread) {
    if (__builtin_expect(thread->dead != NULL, 0))
        instances_sweep(thread);
    if (__builtin_expect(thread->keeps_floats, 0))
        floats_restore(thread);
    if (__builtin_expect(*thread->errno_at != thread->saved_errno, 0))
        *thread->errno_at = thread->saved_errno;
    __atomic_store_n(&thread->busy_at, 0, __ATOMIC_RELEASE);
}

/* Ends the calls below `address`, which the thread has left in some way that no hook saw. A signal handler's stack may
 * be a local array of the thread's. */
static void close_abandoned(struct thread *thread, uint64_t address) {
    while (thread->calls && thread->calls->stack_pointer < address && span_holds(thread->stack, address) &&
           span_holds(thread->stack, thread->calls->stack_pointer) &&
           !span_holds(system_signal_stack(address), address))
        activation_close(thread, &thread->calls, ap_UnknownReason);
}

/* The link to the newest activation of the call that has this stack pointer, or NULL. */
static struct activation **find_call(struct thread *thread, uint64_t address) {
    close_abandoned(thread, address);
    for (struct activation **link = &thread->calls; *link; link = &(*link)->older) {
        if ((*link)->stack_pointer == address)
            return link;
        if (is_under(thread, *link, address))
            break;
    }
    return NULL;
}

static void close_call(struct thread *thread, uint64_t address, ap_ProbeActionReasonT reason) {
    for (struct activation **link; (link = find_call(thread, address));)
        activation_close(thread, link, reason);
}

/* On another stack than the thread's own, before the call at this place goes on or ends. */
__attribute__((noinline)) static void close_if_reused(struct thread *thread, uint64_t address) {
    struct activation **link = find_call(thread, address);
    if (link && stack_is_reused(thread, *link)) {
        count_if_lost(*link);
        close_call(thread, address, ap_UnknownReason);
    }
}

static inline void check_place(struct thread *thread, uint64_t address) {
    if (__builtin_expect(!span_holds(thread->stack, address), 0))
        close_if_reused(thread, address);
}

ALWAYS_INLINE void activate(struct thread *thread, struct ap_ProbeInstance *instance, const struct control_site *site,
                            uint64_t newest) {
    for (; instance && instance->serial <= newest; instance = instance->next) {
        const struct ap_ProbeType *type = instance->type;
        if (!instance->is_enabled)
            continue;
        thread->site = site;
        if (!type->is_momentary) {
            activation_open(thread, instance, site);
        } else if (type->on_entry) {
            instance->activations++;
            action_run(thread, type->on_entry, (void *)&instance->outer, instance, site->function, ap_EntryAction);
            instance->activations--;
        }
    }
}

__attribute__((noinline)) static void activate_others(struct thread *thread, const struct control_site *site,
                                                      uint64_t newest) {
    while (site->sibling) {
        site = &runtime.control->sites[site->sibling];
        activate(thread, thread->instances[site->slot].first, site, newest);
    }
    activate(thread, thread->instances[runtime.slot_count].first, site, newest);
}

__attribute__((noinline)) static void meet_earlier_calls(struct thread *thread, uint64_t address) {
    check_place(thread, address);
    struct activation **link = find_call(thread, address);
    if (link && (*link)->is_jumping) {
        (*link)->is_jumping = false;
    } else if (link) {
        count_if_lost(*link);
        close_call(thread, address, ap_UnknownReason);
    }
}

void fire_entry(struct frame *frame) {
    struct thread *thread = firing_begin(frame);
    if (!thread)
        return;
    if (thread->calls && !is_under(thread, thread->calls, frame_stack(frame)))
        meet_earlier_calls(thread, frame_stack(frame));
    /* A probe that this very call brings into being waits for the next. */
    uint64_t newest = thread->serial;
    const struct control_site *site = &runtime.control->sites[frame->site];
    activate(thread, thread->instances[site->slot].first, site, newest);
    if (__builtin_expect(site->sibling || thread->instances[runtime.slot_count].first, 0))
        activate_others(thread, site, newest);
    if (__builtin_expect(!span_holds(thread->stack, frame_stack(frame)), 0))
        stack_note_call(thread);
    firing_end(thread);
}

/* gates.S has run a quick action, which has left something to clear up. */
void fire_quick_end(void) {
    firing_end(local.thread);
}

void fire_return(struct frame *frame) {
    struct thread *thread = firing_begin(frame);
    if (!thread)
        return;
    uint64_t address = frame_stack(frame);
    check_place(thread, address);
    while (thread->calls && thread->calls->stack_pointer == address)
        activation_close(thread, &thread->calls, ap_ExitAction);
    if (thread->calls && !is_under(thread, thread->calls, address))
        close_call(thread, address, ap_ExitAction);
    firing_end(thread);
}

static bool is_landing(uint64_t address) {
    uint64_t found = LANDING_REMOVED;
    uint32_t size = __atomic_load_n(&runtime.control->landing_size, __ATOMIC_ACQUIRE);
    for (uint32_t tries = 0; found != LANDING_FREE && found != address && tries < size; tries++)
        found = __atomic_load_n(&runtime.control->landings[landing_place(size, address, tries)], __ATOMIC_RELAXED);
    return found == address && found > LANDING_REMOVED;
}

/* The call goes on if the jump lands in a function whose exits are armed. Otherwise it ends here, with no result. */
static void at_jump(struct thread *thread, const struct control_site *site) {
    uint64_t to = thread->frame->destination, address = frame_stack(thread->frame);
    bool lands = site->lands;
    if (site->kind == AT_COMPUTED_JUMP) {
        if ((to > site->ranges[0][0] && to < site->ranges[0][1]) ||
            (to >= site->ranges[1][0] && to < site->ranges[1][1]))
            return;
        lands = (lands && to == site->destination) || is_landing(to);
    }
    check_place(thread, address);
    struct activation **link = find_call(thread, address);
    if (link && lands) {
        (*link)->is_jumping = true;
    } else if (link) {
        __atomic_fetch_add(&runtime.control->early_exits, 1, __ATOMIC_RELAXED);
        thread->frame = NULL;
        close_call(thread, address, ap_ExitAction);
    }
}

static bool is_call_of(const struct activation *call, const struct control_site *line) {
    return call->site->slot == line->slot && call->function == line->function;
}

/* The stack pointer at the entry of the call that is at a line. Without unwind tables, the nearest above will do. */
static uint64_t place_of_line(const struct thread *thread, const struct control_site *site) {
    uint64_t address = frame_stack(thread->frame), nearest = UINT64_MAX;
    if (site->frame_offset)
        return (site->frame_register == STACK_POINTER ? address : thread->frame->registers[site->frame_register]) +
               (uint64_t)site->frame_offset - sizeof(uint64_t);
    for (const struct activation *call = thread->calls; call; call = call->older)
        if (is_call_of(call, site) && call->stack_pointer >= address && call->stack_pointer < nearest)
            nearest = call->stack_pointer;
    return nearest;
}

/* A call may have several activations, or none while those of its callers go on. */
static void at_line(struct thread *thread, struct control_site *site) {
    close_abandoned(thread, frame_stack(thread->frame));
    uint64_t place = place_of_line(thread, site);
    for (struct activation *call = thread->calls; call && !is_under(thread, call, place); call = call->older) {
        if (call->stack_pointer != place || !is_call_of(call, site))
            continue;
        const struct ap_ProbeType *type = call->instance->type;
        thread->site = site;
        for (const struct ap_LineAction *line = type->lines; line < type->lines + type->line_count; line++)
            if (line->line == site->line)
                action_run(thread, line->action, call->data, call->instance, site->function, ap_OffsetAction);
    }
}

/* Control is about to resume with this stack pointer. That ends the calls on the way up to it, and those of a signal
 * handler whose stack it leaves, but none of a coroutine that is waiting. */
static void unwind_to(struct thread *thread, uint64_t address, ap_ProbeActionReasonT reason) {
    uint64_t from = frame_stack(thread->frame);
    struct stack_span passed = {0}, handler = {0};
    if (span_holds(thread->stack, address))
        passed = (struct stack_span){thread->stack.bottom, address};
    else if (address - from < LARGEST_OTHER_STACK && !span_holds(thread->stack, from))
        passed = (struct stack_span){from, address};
    if (thread->calls && !span_holds(passed, from))
        handler = system_signal_stack(from);
    for (struct activation **link = &thread->calls; *link;) {
        if (span_holds(passed, (*link)->stack_pointer) || span_holds(handler, (*link)->stack_pointer)) {
            activation_close(thread, link, thread->is_exiting ? ap_ThreadExiting : reason);
            link = &thread->calls; /* its nested probes have gone from the list too */
        } else {
            if (is_under(thread, *link, address - 1))
                break;
            link = &(*link)->older;
        }
    }
}

/* A switch upwards within the thread's stack is to a coroutine that runs in a local array. */
static void at_switch(struct thread *thread, const ucontext_t *next) {
    uint64_t from = frame_stack(thread->frame), to = (uint64_t)next->uc_mcontext.gregs[REG_RSP]; /* x86-64 */
    if (to > from && span_holds(thread->stack, from) && span_holds(thread->stack, to)) {
        thread->stack = (struct stack_span){0};
        local.room.top = from;
    }
}

static uint64_t longjmp_target(const uint64_t *buffer) {
    uint64_t guard, mangled = buffer[JUMP_BUFFER_STACK];
    __asm__("mov %%fs:0x30, %0" : "=r"(guard));
    return (mangled >> POINTER_ROTATION | mangled << (64 - POINTER_ROTATION)) ^ guard;
}

static uint64_t landing_pad_target(const struct control_site *site, char *context) {
    uint64_t (*get_frame)(void *) = (uint64_t(*)(void *))site->destination;
    return get_frame ? get_frame(context) : *(const uint64_t *)(context + CONTEXT_FRAME_AT);
}

void fire_other(struct frame *frame) {
    struct control_site *site = &runtime.control->sites[frame->site];
    void *argument = (void *)frame->registers[ABI_RDI];
    /* These matter even during an action, and start no thread probe. */
    if (site->kind == AT_LOADER || site->kind == AT_EXEC) {
        site->kind == AT_LOADER ? event_loader(site) : event_exec(argument);
        return;
    }
    if (site->kind >= AT_LOCK_ALL) {
        event_system_call(site, frame);
        return;
    }
    if (!local.guards[GUARD_ALWAYS]) /* a child */
        return;
    /* The hook is at the start of the function that does this, and the thread's on_entry may need it done. */
    if (site->kind == AT_THREAD_START && runtime.is_running && !local.thread)
        uselocale(uselocale(NULL));
    if (local.thread && local.thread->busy_at && (site->kind == AT_LONGJMP || site->kind == AT_LANDING_PAD))
        firing_abandon_if_left(local.thread, frame_stack(frame),
                               site->kind == AT_LONGJMP ? longjmp_target(argument)
                                                        : landing_pad_target(site, argument));
    struct thread *thread = firing_begin(frame);
    if (!thread)
        return;
    if (site->kind == AT_LINE) {
        __atomic_fetch_add(&site->count, 1, __ATOMIC_RELAXED);
        at_line(thread, site);
    } else if (site->kind == AT_JUMP || site->kind == AT_COMPUTED_JUMP) {
        at_jump(thread, site);
    } else if (site->kind == AT_LANDING_PAD) {
        unwind_to(thread, landing_pad_target(site, argument), ap_CppExceptionPropagated);
    } else if (site->kind == AT_LONGJMP) {
        unwind_to(thread, longjmp_target(argument), ap_UnknownReason);
    } else if (site->kind == AT_SWITCH && frame->registers[ABI_RSI]) {
        at_switch(thread, (const ucontext_t *)frame->registers[ABI_RSI]);
    } else if (site->kind == AT_FORCED_UNWIND) {
        thread->is_exiting = true;
    }
    firing_end(thread);
}

void ap_SetErrno(int value) {
    if (local.thread)
        local.thread->saved_errno = value;
}
