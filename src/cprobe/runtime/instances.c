/* Probe objects and their activations. All belong to one thread, and come from that thread's pool. */
#include "cprobe/runtime/runtime.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SMALLEST_CLASS = 7, POOL_STEP = 64 * 1024, DATA_ALIGNMENT = 64 };

static unsigned class_of(size_t size) {
    return size <= 1U << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - (unsigned)__builtin_clzll(size - 1);
}

static bool pool_grow(struct thread *thread, size_t size) {
    size = (size > POOL_STEP ? size : POOL_STEP) + DATA_ALIGNMENT;
    floats_keep(thread);
    void **mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        ap_Error(ap_FatalSev, "there is no memory left for the probes' data");
        return false;
    }
    mapping[0] = thread->mappings;
    mapping[1] = (void *)size;
    thread->mappings = (void *)mapping;
    thread->room = (char *)mapping + DATA_ALIGNMENT;
    thread->room_end = (char *)mapping + size;
    return true;
}

void *pool_take(struct thread *thread, size_t size) {
    unsigned class = class_of(size);
    uint64_t *block = thread->free_blocks[class];
    if (block) {
        thread->free_blocks[class] = *(void **)block;
        for (size_t i = 0; i < (size + 7) / 8; i++)
            block[i] = 0;
        return block;
    }
    size = (size_t)1 << class;
    if ((size_t)(thread->room_end - thread->room) < size && !pool_grow(thread, size))
        return NULL;
    thread->room += size;
    return thread->room - size;
}

void pool_give(struct thread *thread, void *block, size_t size) {
    *(void **)block = thread->free_blocks[class_of(size)];
    thread->free_blocks[class_of(size)] = block;
}

/* Atomic, since one thread may switch another's probe. */
static void set_enabled(struct ap_ProbeInstance *instance, bool is_enabled) {
    if (__atomic_exchange_n(&instance->is_enabled, is_enabled, __ATOMIC_RELAXED) == is_enabled ||
        instance->slot == NO_SLOT)
        return;
    uint32_t weight = instance->quick_action ? 1 : 2;
    bool is_all = instance->slot == runtime.slot_count;
    for (uint32_t slot = is_all ? 0 : instance->slot; slot < instance->slot + !is_all; slot++)
        __atomic_fetch_add(&instance->thread->wanted[slot], is_enabled ? weight : -weight, __ATOMIC_RELAXED);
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
    instance->serial = ++thread->serial;
    if (slot < runtime.slot_count && type->is_momentary && type->is_nofloat && !type->variable_count) {
        instance->number = type->number;
        instance->quick_action = type->on_entry;
        instance->function = runtime.control->sites[slot].function;
    }
    set_enabled(instance, true);
    if (slot == NO_SLOT)
        return instance;
    struct instance_list *list = &thread->instances[slot];
    instance->previous = list->last;
    *(list->last ? &list->last->next : &list->first) = instance;
    list->last = instance;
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
        pool_give(thread, instance, sizeof(*instance));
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

static void declare_objects(struct thread *thread, struct activation *call) {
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

static ap_FunctionIdT function_of(const struct activation *call) {
    return call->slot == NO_SLOT ? ap_NoFunctionId : runtime.control->sites[call->slot].function;
}

void activation_open(struct thread *thread, struct ap_ProbeInstance *instance, uint32_t slot,
                     struct activation **list) {
    const struct ap_ProbeType *type = instance->type;
    size_t data_at = (sizeof(struct activation) + type->variable_count * sizeof(uint64_t) + DATA_ALIGNMENT - 1) &
                     ~(size_t)(DATA_ALIGNMENT - 1);
    struct activation *call = pool_take(thread, data_at + type->data_size);
    if (!call)
        return;
    call->size = data_at + type->data_size;
    call->older = *list;
    call->instance = instance;
    call->slot = slot;
    call->arguments = (uint64_t *)(call + 1);
    call->data = (char *)call + data_at;
    *(void **)call->data = instance->outer;
    *list = call;
    instance->activations++;
    if (type->bind)
        type->bind(call->data);
    declare_objects(thread, call);
    if (type->initialise)
        action_run(thread, type->initialise, call->data, instance, function_of(call), ap_EntryAction);
    if (type->on_entry)
        action_run(thread, type->on_entry, call->data, instance, function_of(call), ap_EntryAction);
    if (slot != NO_SLOT) {
        call->stack_pointer = (uintptr_t)thread->frame->stack;
        values_capture(thread, call);
    }
}

/* A nested probe may still be active in a coroutine, and must not outlive the data that it sees. */
static void close_activations_of(struct thread *thread, const struct ap_ProbeInstance *instance) {
    while (instance->activations) {
        struct activation **link = &thread->calls;
        while ((*link)->instance != instance)
            link = &(*link)->older;
        activation_close(thread, link, ap_UnknownReason);
    }
}

void activation_close(struct thread *thread, struct activation **link, ap_ProbeActionReasonT reason) {
    struct activation *call = *link;
    struct ap_ProbeInstance *instance = call->instance;
    struct frame *frame = thread->frame;
    *link = call->older;
    if (instance->type->on_exit) {
        thread->frame = reason == ap_ExitAction ? frame : NULL;
        thread->site = call->slot == NO_SLOT ? NULL : &runtime.control->sites[call->slot];
        thread->closing = call;
        action_run(thread, instance->type->on_exit, call->data, instance, function_of(call), reason);
        thread->closing = NULL;
        thread->frame = frame;
    }
    for (struct ap_ProbeInstance *declared = call->declared, *next; declared; declared = next) {
        next = declared->sibling;
        close_activations_of(thread, declared);
        instance_retire(thread, declared);
    }
    instance->activations--;
    pool_give(thread, call, call->size);
}
