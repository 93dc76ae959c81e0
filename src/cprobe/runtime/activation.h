/* cprobe/runtime/activation.h: a probe's data for one call, thread or run. It is inline, since firings depend on it. */
#pragma once

#include "cprobe/runtime/runtime.h"

/* Makes the probe's data and objects, and runs on_entry. `site` is NULL unless it is a function's. */
ALWAYS_INLINE void activation_open(struct thread *thread, struct ap_ProbeInstance *instance,
                                   const struct control_site *site) {
    const struct ap_ProbeType *type = instance->type;
    struct activation *call = pool_take_dirty(thread, instance->size_class);
    struct activation **list = site ? &thread->calls : &thread->own;
    if (!call)
        return;
    void **data = (void **)((char *)call + instance->data_at);
    /* One by one: for a whole struct the compiler would use a slow `rep stos`. */
    call->older = *list;
    call->instance = instance;
    call->declared = NULL;
    call->stack_pointer = site ? frame_stack(thread->frame) : 0;
    call->site = site;
    call->function = site ? site->function : ap_NoFunctionId;
    call->data = (char *)data;
    call->is_jumping = call->has_entered = false;
    call->caller = 0;
    data[0] = instance->outer;
    for (size_t i = 1; i < type->data_size / sizeof(*data); i++)
        data[i] = NULL;
    instance->activations++;
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* a signal handler may leave the firing anywhere: see abandon.c */
    *list = call;
    if (site)
        thread->guards[GUARD_HAS_CALLS] = true;
    else
        type->bind(data);
    if (type->object_count)
        instances_declare(thread, call);
    if (type->initialise)
        action_run(thread, type->initialise, data, instance, call->function, ap_EntryAction);
    if (type->on_entry)
        action_run(thread, type->on_entry, data, instance, call->function, ap_EntryAction);
    if (instance->keeps_arguments)
        values_capture(thread, call);
    call->has_entered = true;
}

/* Runs on_exit of `*link`, and takes it off its list. */
ALWAYS_INLINE void activation_close(struct thread *thread, struct activation **link, ap_ProbeActionReasonT reason) {
    struct activation *call = *link;
    struct ap_ProbeInstance *instance = call->instance;
    *link = call->older;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (call->site)
        thread->guards[GUARD_HAS_CALLS] = thread->calls != NULL;
    if (instance->type->on_exit) {
        struct frame *frame = thread->frame;
        thread->frame = reason == ap_ExitAction ? frame : NULL;
        thread->site = call->site;
        thread->closing = call;
        action_run(thread, instance->type->on_exit, call->data, instance, call->function, reason);
        thread->closing = NULL;
        thread->frame = frame;
    }
    if (call->declared)
        instances_end(thread, call);
    instance->activations--;
    pool_give(thread, call, instance->size_class);
}
