#include "cprobe/variables.h"

#include "cprobe/shared.h"

#include <ctype.h>

/* x86-64 */
static struct abi_location by_convention(size_t number) {
    static const uint8_t registers[] = {ABI_RAX, ABI_RDI, ABI_RSI, ABI_RDX, ABI_RCX, ABI_R8, ABI_R9};
    struct abi_location location = {.kind = ABI_LOCATION_REGISTER, .size = sizeof(uint64_t), .index = ABI_NO_REGISTER};
    location.base = number < COUNT_OF(registers) ? registers[number] : ABI_RSP;
    if (number >= COUNT_OF(registers)) {
        location.kind = ABI_LOCATION_MEMORY;
        location.value = (int64_t)((number - COUNT_OF(registers) + 1) * sizeof(uint64_t));
    }
    return location;
}

struct debug_value variable_find(struct image *image, const struct image_function *function, uint64_t address,
                                 const char *name) {
    enum { MOST_ARGUMENTS = 64 };
    struct debug_value value = {.location.kind = ABI_LOCATION_UNREADABLE}, none = value;
    struct debug_parameters parameters;
    bool is_named = *name && !isdigit((unsigned char)*name), is_entry = address == function->ranges[0].start;
    size_t number = strtoul(name, NULL, 10);
    const struct debug_scope *scope = debug_scope_outermost(debug_scope_at(image, address));
    if (is_named)
        return scope && debug_variable_at(image, scope, address, name, &value) ? value : none;
    bool is_described = scope && debug_parameters_at(image, scope, address, &parameters);
    if (is_described && number == 0 && parameters.result.type)
        return parameters.result;
    if (is_described && number - 1 < (parameters.is_variadic ? DEBUG_PARAMETER_LIMIT : parameters.count))
        return parameters.items[number - 1];
    if (is_described && (number == 0 || parameters.count < DEBUG_PARAMETER_LIMIT) && !parameters.is_variadic) {
        none.location.unused = LOCATION_IS_UNDECLARED;
        none.location.value = (int64_t)parameters.count;
    }
    if (is_described)
        return none;
    if (is_entry && number <= MOST_ARGUMENTS)
        value.location = by_convention(number);
    return value;
}
