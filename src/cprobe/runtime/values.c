/* `$1`, `$return` and `$name`. An action works on a widened copy, which goes back afterwards if it has changed. */
#include "cprobe/runtime/runtime.h"

#include <stdio.h>

static const struct abi_location *values_location(const struct control_site *site, const struct ap_Variable *variable) {
    return &runtime.control->locations[site->locations + variable->index];
}

static uint64_t register_value(const struct frame *frame, uint8_t number) {
    return number == STACK_POINTER ? frame_stack(frame) : number < 16 ? frame->registers[number] : 0;
}

static inline void copy_value(void *to, const void *from, size_t size) {
    if (size == sizeof(uint64_t))
        __builtin_memcpy(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        __builtin_memcpy(to, from, sizeof(uint32_t));
    else if (size == sizeof(uint16_t))
        __builtin_memcpy(to, from, sizeof(uint16_t));
    else
        *(char *)to = *(const char *)from;
}

static inline uint64_t widen(uint64_t value, const struct abi_location *location) {
    unsigned spare = (64 - 8 * location->size) % 64;
    return location->is_signed && location->unused != LOCATION_IS_FLOAT ? (uint64_t)((int64_t)(value << spare) >> spare)
                                                                        : value << spare >> spare;
}

__attribute__((noinline)) static void borrow_rare(struct thread *thread, const struct abi_location *location,
                                                  struct borrowed *copy) {
    uint64_t address = register_value(thread->frame, location->base) + (uint64_t)location->value, value = 0;
    if (location->kind == ABI_LOCATION_VECTOR)
        copy->home = floats_register(thread, location->base);
    else if (location->kind == ABI_LOCATION_MEMORY)
        copy->home = (void *)address;
    else if (location->kind != ABI_LOCATION_UNREADABLE)
        copy->value = location->kind == ABI_LOCATION_CONSTANT ? (uint64_t)location->value : address;
    if (!copy->home)
        return;
    copy_value(&value, copy->home, copy->size);
    copy->value = widen(value, location);
}

static inline void borrow(struct thread *thread, const struct abi_location *location, struct borrowed *copy) {
    copy->size = location->size;
    copy->is_register = location->kind == ABI_LOCATION_REGISTER && location->base != STACK_POINTER;
    if (!copy->is_register) {
        borrow_rare(thread, location, copy);
        return;
    }
    copy->home = &thread->frame->registers[location->base];
    copy->is_signed = location->is_signed;
    copy->value = widen(thread->frame->registers[location->base], location);
}

/* At an exit only the result and the globals are still in place. */
static bool is_live_at_exit(const struct ap_Variable *variable, const struct abi_location *location) {
    return variable->name[0] == '\0' || (location->kind == ABI_LOCATION_MEMORY && location->base == ABI_NO_REGISTER);
}

void values_capture(struct thread *thread, struct activation *call) {
    const struct ap_ProbeType *type = call->instance->type;
    for (uint32_t i = 0; i < type->variable_count; i++) {
        const struct abi_location *location = values_location(call->site, &type->variables[i]);
        if (type->variables[i].place != ap_AtExit || is_live_at_exit(&type->variables[i], location))
            continue;
        struct borrowed copy = {0};
        borrow(thread, location, &copy);
        call->arguments[i] = copy.value;
    }
}

enum { PROBLEM_SIZE = 512 };

static inline bool is_usable(const struct abi_location *location, const struct ap_Variable *variable) {
    return location->kind != ABI_LOCATION_UNREADABLE && (location->unused == LOCATION_IS_FLOAT) == variable->is_float;
}

static void describe(char *problem, const struct control_site *site, const struct ap_Variable *variable) {
    const struct abi_location *location = values_location(site, variable);
    const char *name = *variable->name ? variable->name : "return", *function = ap_SymbolName(site->function);
    if (location->unused == LOCATION_IS_UNDECLARED && !*variable->name)
        snprintf(problem, PROBLEM_SIZE, "there is no $return in %s, which returns nothing", function);
    else if (location->unused == LOCATION_IS_UNDECLARED)
        snprintf(problem, PROBLEM_SIZE, "there is no $%s in %s, which takes %d argument%s", name, function,
                 (int)location->value, location->value == 1 ? "" : "s");
    else if (location->kind == ABI_LOCATION_UNREADABLE)
        snprintf(problem, PROBLEM_SIZE,
                 "cannot find $%s in %s; check the name, and build the program with -g and less optimisation", name,
                 function);
    else
        snprintf(problem, PROBLEM_SIZE,
                 "$%s of %s has another type than the probe was compiled for; give dowse cc -x the file that has it, "
                 "and name an overload by its symbol",
                 name, function);
}

bool values_check(const struct control_site *site, const struct ap_Variable *variable, const char *where) {
    char problem[PROBLEM_SIZE];
    if (is_usable(values_location(site, variable), variable))
        return true;
    describe(problem, site, variable);
    return fail("%s: %s", where, problem);
}

/* The first is told, and dowse gives the count at the end. */
static bool is_first_fault(void) {
    if (__atomic_fetch_add(&runtime.control->faults, 1, __ATOMIC_RELAXED) > 0)
        return false;
    floats_keep(local.thread);
    return true;
}

__attribute__((noinline, cold)) static void complain(const struct ap_ProbeType *type,
                                                     const struct ap_Variable *variable) {
    char problem[PROBLEM_SIZE];
    if (!is_first_fault())
        return;
    describe(problem, local.thread->site, variable);
    ap_Error(ap_ErrorSev, "%s: %s; it reads as 0", type->where, problem);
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
    if (!is_usable(location, wanted))
        complain(type, wanted);
    else if (thread->closing && !is_live_at_exit(wanted, location))
        copy->value = thread->closing->arguments[variable];
    else if (thread->frame)
        borrow(thread, location, copy);
    copy->original = copy->value;
    return &copy->value;
}

void values_return(const struct thread *thread, const struct borrowed *copy) {
    if (!copy->home) {
        const char *name = runtime.control->text + runtime.control->variables[copy->variable];
        if (is_first_fault())
            ap_Error(ap_ErrorSev, "$%s cannot be changed at this point in %s", *name ? name : "return",
                     ap_SymbolName(thread->site->function));
        return;
    }
    /* Compilers rely on a narrow integer filling 32 bits, and on the upper half being clear. */
    if (copy->is_register && copy->size < sizeof(uint64_t))
        *(uint64_t *)copy->home = (uint32_t)widen(
            copy->value, &(struct abi_location){.size = (uint8_t)copy->size, .is_signed = copy->is_signed});
    else
        copy_value(copy->home, &copy->value, copy->size);
}
