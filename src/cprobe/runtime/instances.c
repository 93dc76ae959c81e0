/* Probe objects. Each belongs to one thread, and comes from that thread's pool. */
#include "cprobe/runtime/activation.h"

/* Atomic, since one thread may switch another's probe. */
static void set_enabled(struct ap_ProbeInstance *instance, bool is_enabled) {
    if (__atomic_exchange_n(&instance->is_enabled, is_enabled, __ATOMIC_RELAXED) == is_enabled ||
        instance->slot == NO_SLOT)
        return;
    uint32_t weight = instance->quick_action ? 1 : 2;
    bool is_all = instance->slot == runtime.slot_count;
    for (uint32_t slot = is_all ? 0 : instance->slot; slot < instance->slot + !is_all; slot++)
        __atomic_fetch_add(&instance->thread->guards[GUARD_SLOTS + slot], is_enabled ? weight : -weight,
                           __ATOMIC_RELAXED);
}

void ap_EnableProbe(ap_ProbeInstancePtrT instance) {
    for (; instance && !instance->is_deleted; instance = instance->twin)
        set_enabled(instance, true);
}

void ap_DisableProbe(ap_ProbeInstancePtrT instance) {
    for (; instance && !instance->is_deleted; instance = instance->twin)
        set_enabled(instance, false);
}

ap_ProbeStateT ap_ProbeState(ap_ProbeInstancePtrT instance) {
    bool is_active = instance && (instance->activations || (instance->thread->quick == instance && instance->number &&
                                                            *instance->thread->running == instance->number));
    if (!instance || !instance->is_enabled)
        return is_active ? ap_ProbeActiveButDisabled : ap_ProbeDisabled;
    return is_active ? ap_ProbeActive : ap_ProbeEnabled;
}

ap_DataPointerT ap_InstanceData(ap_ProbeInstancePtrT instance) {
    return instance ? instance->data : NULL;
}

struct ap_ProbeInstance *instance_create(struct thread *thread, struct ap_ProbeType *type, uint32_t slot, void *outer) {
    struct ap_ProbeInstance *instance = pool_take(thread, sizeof(*instance));
    if (!instance)
        return NULL;
    instance->type = type;
    instance->thread = thread;
    instance->slot = slot;
    instance->outer = outer;
    size_t head = sizeof(struct activation) + type->variable_count * sizeof(uint64_t);
    instance->data_at = (uint32_t)(head + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    instance->size_class = pool_class(instance->data_at + type->data_size);
    for (uint32_t i = 0; i < type->variable_count; i++)
        instance->keeps_arguments |= type->variables[i].place == ap_AtExit && type->variables[i].name[0];
    instance->serial = ++thread->serial;
    if (slot < runtime.slot_count && type->is_momentary && type->is_nofloat && !type->variable_count &&
        runtime.control->sites[slot].function) {
        instance->number = type->number;
        instance->quick_action = type->on_entry;
        instance->function = runtime.control->sites[slot].function;
    }
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (slot != NO_SLOT) {
        struct instance_list *list = &thread->instances[slot];
        instance->previous = list->last;
        *(list->last ? &list->last->next : &list->first) = instance;
        list->last = instance;
    }
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    set_enabled(instance, true);
    return instance;
}

/* It stays on its function's list until the firing ends, since that list may be being walked. */
static void instance_retire(struct thread *thread, struct ap_ProbeInstance *instance) {
    set_enabled(instance, false);
    instance->is_deleted = true;
    instance->sibling = thread->dead;
    thread->dead = instance;
}

void instances_sweep(struct thread *thread) {
    for (struct ap_ProbeInstance **link = &thread->dead, *instance; (instance = *link);) {
        if (instance->activations) {
            link = &instance->sibling;
            continue;
        }
        struct instance_list *list = &thread->instances[instance->slot];
        *link = instance->sibling;
        *(instance->previous ? &instance->previous->next : &list->first) = instance->next;
        *(instance->next ? &instance->next->previous : &list->last) = instance->previous;
        pool_give(thread, instance, pool_class(sizeof(*instance)));
    }
}

void instances_mend(struct thread *thread) {
    for (struct instance_list *list = thread->instances; list <= thread->instances + runtime.slot_count; list++) {
        list->last = NULL;
        for (struct ap_ProbeInstance *instance = list->first; instance; instance = instance->next) {
            instance->previous = list->last;
            list->last = instance;
        }
    }
}

ap_ProbeInstancePtrT ap_New(struct ap_ProbeType *type, ap_FunctionIdT function, ap_DataPointerT data) {
    ap_ProbeVectorIndexT slot = ap_FunctionToProbeVectorIndex(function);
    if (!local.thread || slot == ap_NoProbeVectorIndex) {
        floats_keep(local.thread);
        if (ap_IsNoFunctionId(function))
            ap_Error(ap_ErrorSev, "%s: new was given no function; test its id with ap_IsNoFunctionId", type->where);
        else
            ap_Error(ap_ErrorSev, "%s: cannot make this probe for %s: %s", type->where, ap_SymbolName(function),
                     local.thread ? "call ap_InstrumentFunction for it in the on_entry of a program probe"
                                  : "a probe belongs to a thread, so use new in a thread probe or a function probe");
        return NULL;
    }
    struct ap_ProbeInstance *instance = instance_create(local.thread, type, (uint32_t)slot, NULL);
    if (instance)
        instance->data = data;
    return instance;
}

void ap_Delete(ap_ProbeInstancePtrT instance) {
    if (!instance || instance->is_deleted)
        return;
    if (instance->thread == local.thread && !instance->outer && instance->slot != NO_SLOT) {
        instance_retire(local.thread, instance);
        return;
    }
    floats_keep(local.thread);
    ap_Error(ap_ErrorSev, "%s: only a probe that new made in the same thread can be deleted", instance->type->where);
}

void instances_declare(struct thread *thread, struct activation *call) {
    const struct ap_ProbeType *type = call->instance->type;
    for (const struct ap_Object *object = type->objects; object < type->objects + type->object_count; object++) {
        struct ap_ProbeInstance *twin = NULL;
        for (uint32_t i = 0; i < (object->function ? object->slot_count : 1); i++) {
            uint32_t slot = object->function ? object->slots[i] : runtime.slot_count;
            struct ap_ProbeInstance *instance = instance_create(thread, object->type, slot, call->data);
            if (!instance)
                return;
            instance->twin = twin;
            instance->sibling = call->declared;
            twin = call->declared = instance;
        }
        if (object->handle)
            *(ap_ProbeInstancePtrT *)(call->data + object->handle) = twin;
    }
}

/* A nested probe may still be active in a coroutine, and must not outlive the data that it sees. */
static void close_activations_of(struct thread *thread, const struct ap_ProbeInstance *instance) {
    for (struct activation **link = &thread->calls; instance->activations && *link;) {
        if ((*link)->instance == instance)
            activation_close(thread, link, ap_UnknownReason);
        else
            link = &(*link)->older;
    }
}

void instances_end(struct thread *thread, struct activation *call) {
    for (struct ap_ProbeInstance *declared = call->declared, *next; declared; declared = next) {
        next = declared->sibling;
        close_activations_of(thread, declared);
        instance_retire(thread, declared);
    }
}

void instances_open_all(struct thread *thread, enum ap_ProbeKind kind) {
    EACH_TYPE(type) {
        struct ap_ProbeInstance *instance =
            type->kind == kind && !runtime.has_failed ? instance_create(thread, type, NO_SLOT, NULL) : NULL;
        if (instance)
            activation_open(thread, instance, NULL);
    }
}

void instances_close_all(struct thread *thread) {
    while (thread->calls)
        activation_close(thread, &thread->calls, ap_ThreadExiting);
    while (thread->own)
        activation_close(thread, &thread->own, ap_ThreadExiting);
}
