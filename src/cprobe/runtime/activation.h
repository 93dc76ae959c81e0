/* cprobe/runtime/activation.h: a probe's data for one call, thread or run. It is inline, since firings depend on it. */
#pragma once

#include "cprobe/runtime/runtime.h"

/* Makes the probe's data and objects, and runs on_entry. `site` is NULL unless it is a function's. */
static inline void activation_open(struct thread *thread, struct ap_ProbeInstance *instance,
                                   const struct control_site *site) {
    const struct ap_ProbeType *type = instance->type;
    size_t data_at = (sizeof(struct activation) + type->variable_count * sizeof(uint64_t) + DATA_ALIGNMENT - 1) &
                     ~(size_t)(DATA_ALIGNMENT - 1);
    unsigned size_class = pool_class(data_at + type->data_size);
    struct activation *call = pool_take_dirty(thread, size_class), **list = site ? &thread->calls : &thread->own;
    if (!call)
        return;
    void **data = (void **)((char *)call + data_at);
    *call = (struct activation){.older = *list,
                                .instance = instance,
                                .stack_pointer = site ? (uintptr_t)thread->frame->stack : 0,
                                .site = site,
                                .function = site ? site->function : ap_NoFunctionId,
                                .data = (char *)data,
                                .size_class = size_class};
    data[0] = instance->outer;
    for (size_t i = 1; i < type->data_size / sizeof(*data); i++)
        data[i] = NULL;
    *list = call;
    instance->activations++;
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
    if (type->variable_count)
        values_capture(thread, call);
}

/* Runs on_exit of `*link`, and takes it off its list. */
static inline void activation_close(struct thread *thread, struct activation **link, ap_ProbeActionReasonT reason) {
    struct activation *call = *link;
    struct ap_ProbeInstance *instance = call->instance;
    *link = call->older;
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
    pool_give(thread, call, call->size_class);
}
