/* Lists a symbol table as it stands, for those who need variables, and the files that statics come from. */
#include "image/demangle.h"
#include "image/private.h"

#include <string.h>

void image_each_symbol(struct image *image, void (*visit)(void *self, const struct image_symbol_entry *symbol),
                       void *self) {
    const struct elf_symbols *table = image_full_symbols(image);
    table = table->count ? table : &image->file.dynamic_symbols;
    const char *file = "";
    for (size_t i = 0; i < table->count; i++) {
        const Elf64_Sym *symbol = &table->items[i];
        const char *name = elf_symbol_name(table, symbol);
        int type = ELF64_ST_TYPE(symbol->st_info);
        if (type == STT_FILE)
            file = name;
        if ((type != STT_FUNC && type != STT_OBJECT) || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
            continue;
        bool is_static = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL && *file;
        visit(self, &(struct image_symbol_entry){symbol->st_value, symbol->st_size, name, is_static ? file : NULL,
                                                 type == STT_OBJECT});
    }
}

static void add_variable(void *self, const struct image_symbol_entry *symbol) {
    struct image *image = self;
    if (!symbol->is_data || !symbol->size)
        return;
    struct image_symbol_entry variable = *symbol;
    const char *bare = arena_strndup(&image->arena, symbol->name, strcspn(symbol->name, "@"));
    variable.name = demangle(&image->arena, bare, DEMANGLE_NAME);
    VECTOR_PUSH_IN(&image->arena, &image->variables, variable);
}

/* Of those at one address the last is found, so the best name goes last. */
static int compare_variables(const void *left, const void *right) {
    const struct image_symbol_entry *a = left, *b = right;
    return a->address != b->address ? compare_u64(a->address, b->address)
                                    : compare_u64(strlen(b->name), strlen(a->name)) ?: strcmp(a->name, b->name);
}

const struct image_symbol_entry *image_variable_at(struct image *image, uint64_t address) {
    if (!image->have.variables) {
        image->have.variables = true;
        image_each_symbol(image, add_variable, image);
        VECTOR_SORT(&image->variables, compare_variables);
    }
    const struct image_symbol_entry *found = VECTOR_FIND(&image->variables, address);
    return found && address - found->address < found->size ? found : NULL;
}
