/* engine/kernel/symbols.h: names the kernel's addresses from /proc/kallsyms, which is read when first needed. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"
#include "image/address_space.h"

struct kernel_symbol {
    uint64_t address;
    const char *name, *module;
};

/* A zeroed one is ready. */
struct kernel_symbols {
    const struct notices *notices;
    bool is_read;
    struct text file;
    VECTOR(struct kernel_symbol) sorted;
};

/* `self` is a struct kernel_symbols. */
struct address_name kernel_symbols_name(void *self, uint64_t address);
void kernel_symbols_close(struct kernel_symbols *symbols);
