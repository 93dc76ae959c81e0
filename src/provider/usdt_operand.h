/* provider/usdt_operand.h: a static probe's arguments, which its note gives in the assembler's words:
 * `-4@%edi 8@16(%rbp,%rax,8) 8f@total(%rip)`. Whatever is not understood is unreadable; nothing is guessed. */
#pragma once

#include "abi/location.h"
#include "base/arena.h"

struct usdt_operand {
    struct abi_location location;
    bool is_float;
    const char *text;
    const char *problem; /* NULL, or why the location is ABI_LOCATION_UNREADABLE */
};

struct usdt_symbols {
    /* The address of a symbol in the file, or 0 if it has none or several. */
    uint64_t (*find)(void *self, const char *name);
    void *self;
};

/* Returns how many operands it stored. Any after the last that fits are ignored. */
size_t usdt_operands_parse(struct arena *arena, const char *text, const struct usdt_symbols *symbols,
                           struct usdt_operand operands[ABI_PLAIN_ARGUMENTS]);
