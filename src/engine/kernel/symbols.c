#include "engine/kernel/symbols.h"

#include "base/file.h"

#include <string.h>

enum { LARGEST_FILE = 1 << 28, LONGEST_FUNCTION = 1 << 20 };

/* A line is "ADDRESS TYPE NAME", and perhaps a tab and "[MODULE]". Hidden addresses are 0. */
static void read_symbols(struct kernel_symbols *symbols) {
    struct error ignored;
    char *rest = NULL;
    symbols->is_read = true;
    if (!file_read("/proc/kallsyms", LARGEST_FILE, &symbols->file, &ignored) || !symbols->file.length)
        return;
    for (char *line = strtok_r(symbols->file.bytes, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *name = NULL;
        uint64_t address = strtoull(line, &name, 16);
        if (!address || strlen(name) < 4)
            continue;
        char *module = strstr(name, "\t[");
        if (module) {
            *module = '\0';
            module[2 + strcspn(module + 2, "]")] = '\0';
        }
        VECTOR_PUSH(&symbols->sorted, {address, name + 3, module ? module + 2 : "vmlinux"});
    }
    VECTOR_SORT_BY_ADDRESS(&symbols->sorted);
}

struct address_name kernel_symbols_name(void *self, uint64_t address) {
    struct kernel_symbols *symbols = self;
    if (!symbols->is_read)
        read_symbols(symbols);
    if (symbols->sorted.count == 0)
        notice(symbols->notices,
               "the kernel's addresses have no names, since /proc/kallsyms hides them from this user; "
               "root or CAP_SYSLOG sees them");
    size_t after = VECTOR_LOWER_BOUND(&symbols->sorted, address + 1);
    const struct kernel_symbol *symbol = after ? &symbols->sorted.items[after - 1] : NULL;
    if (!symbol || address - symbol->address > LONGEST_FUNCTION)
        return (struct address_name){0};
    return (struct address_name){.module = symbol->module, .function = symbol->name, .function_start = symbol->address};
}

void kernel_symbols_close(struct kernel_symbols *symbols) {
    VECTOR_FREE(&symbols->sorted);
    text_free(&symbols->file);
}
