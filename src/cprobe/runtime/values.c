/* `$1`, `$return` and `$name`. An action works on a widened copy, which goes back afterwards if it has changed. */
#include "cprobe/runtime/runtime.h"

const struct abi_location *values_location(const struct control_site *site, const struct ap_Variable *variable) {
    return &runtime.control->locations[site->locations + variable->index];
}

static uint64_t register_value(const struct frame *frame, uint8_t number) {
    return number == STACK_POINTER ? (uintptr_t)frame->stack : number < 16 ? frame->registers[number] : 0;
}

static void copy_bytes(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
}

static void borrow(struct thread *thread, const struct abi_location *location, struct borrowed *copy) {
    uint64_t address = register_value(thread->frame, location->base) + (uint64_t)location->value;
    if (location->kind == ABI_LOCATION_REGISTER)
        copy->home = &thread->frame->registers[location->base];
    else if (location->kind == ABI_LOCATION_VECTOR)
        copy->home = floats_register(thread, location->base);
    else if (location->kind == ABI_LOCATION_MEMORY)
        copy->home = (void *)address;
    else if (location->kind != ABI_LOCATION_UNREADABLE)
        copy->value = location->kind == ABI_LOCATION_CONSTANT ? (uint64_t)location->value : address;
    if (!copy->home)
        return;
    copy->size = location->size;
    copy->is_register = location->kind == ABI_LOCATION_REGISTER;
    copy_bytes(&copy->value, copy->home, copy->size);
    unsigned spare = (64 - 8 * copy->size) % 64;
    if (location->is_signed && location->unused != LOCATION_IS_FLOAT)
        copy->value = (uint64_t)((int64_t)(copy->value << spare) >> spare);
}

/* At an exit only the result and the globals are still in place. */
static bool is_live_at_exit(const struct ap_Variable *variable, const struct abi_location *location) {
    return variable->name[0] == '\0' || (location->kind == ABI_LOCATION_MEMORY && location->base == ABI_NO_REGISTER);
}

void values_capture(struct thread *thread, struct activation *call) {
    const struct ap_ProbeType *type = call->instance->type;
    for (uint32_t i = 0; i < type->variable_count; i++) {
        const struct abi_location *location = values_location(thread->site, &type->variables[i]);
        struct borrowed copy = {0};
        if (type->variables[i].place == ap_AtExit && !is_live_at_exit(&type->variables[i], location))
            borrow(thread, location, &copy);
        call->arguments[i] = copy.value;
    }
}

static void complain(const char *problem, const char *name) {
    static uint32_t count;
    if (__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) > 0)
        return;
    floats_keep(local.thread);
    ap_Error(ap_ErrorSev, "$%s %s in %s; later faults of this kind are not reported", *name ? name : "return", problem,
             ap_SymbolName(local.thread->site->function));
}

void *ap_Locate(const struct ap_ProbeType *type, uint32_t variable) {
    struct thread *thread = local.thread;
    const struct ap_Variable *wanted = &type->variables[variable];
    for (uint32_t i = 0; i < thread->borrowed_count; i++)
        if (thread->borrowed[i].variable == wanted->index)
            return &thread->borrowed[i].value;
    struct borrowed *copy = &thread->borrowed[thread->borrowed_count++];
    const struct abi_location *location = values_location(thread->site, wanted);
    *copy = (struct borrowed){.variable = wanted->index};
    if (location->kind == ABI_LOCATION_UNREADABLE)
        complain("reads as 0, since it cannot be found", wanted->name);
    else if ((location->unused == LOCATION_IS_FLOAT) != wanted->is_float)
        complain("reads as 0, since it has another type", wanted->name);
    else if (thread->closing && !is_live_at_exit(wanted, location))
        copy->value = thread->closing->arguments[variable];
    else if (thread->frame)
        borrow(thread, location, copy);
    copy->original = copy->value;
    return &copy->value;
}

void values_return(struct thread *thread) {
    for (struct borrowed *copy = thread->borrowed; copy < thread->borrowed + thread->borrowed_count; copy++) {
        if (copy->value == copy->original)
            continue;
        const struct control *control = runtime.control;
        if (!copy->home) {
            complain("cannot be changed at this point", control->text + control->variables[copy->variable]);
            continue;
        }
        /* Compilers rely on a narrow integer filling 32 bits, and on the upper half being clear. */
        if (copy->is_register && copy->size < sizeof(uint64_t))
            *(uint64_t *)copy->home = 0;
        copy_bytes(copy->home, &copy->value, copy->size);
    }
    thread->borrowed_count = 0;
}
