/* Any text gives operands that the back ends can compile, or that say why they are unreadable. */
#include "provider/usdt_operand.h"

#include <stdlib.h>

static uint64_t find_symbol(void *self, const char *name) {
    (void)self;
    return name[0] == 's' ? 0x4000 : 0;
}

static bool is_register(uint8_t number) {
    return number <= ABI_R15;
}

static bool is_sound(const struct usdt_operand *operand) {
    const struct abi_location *at = &operand->location;
    if ((at->kind == ABI_LOCATION_UNREADABLE) != (operand->problem != NULL) || at->size > 8 ||
        __builtin_popcount(at->size) != 1 || at->scale > 8 || __builtin_popcount(at->scale) != 1)
        return false;
    if (at->kind == ABI_LOCATION_REGISTER || at->kind == ABI_LOCATION_VECTOR)
        return is_register(at->base);
    return (is_register(at->base) || at->base >= ABI_MODULE_BASE) &&
           (is_register(at->index) || at->index == ABI_NO_REGISTER);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena arena = {0};
    struct usdt_operand operands[ABI_PLAIN_ARGUMENTS];
    struct usdt_symbols symbols = {find_symbol, NULL};
    size_t count = usdt_operands_parse(&arena, arena_strndup(&arena, (const char *)data, size), &symbols, operands);
    for (size_t i = 0; i < count; i++)
        if (!is_sound(&operands[i]))
            abort();
    arena_free(&arena);
    return 0;
}
