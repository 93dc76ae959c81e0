/* Lists a symbol table as it stands, for those who need variables, and the files that statics come from. */
#include "image/private.h"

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
