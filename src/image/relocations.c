/* The pointers that the loader writes into a file's data. */
#include "image/private.h"

static uint64_t word_in_file(const struct image *image, uint64_t address) {
    struct cursor bytes = elf_loaded(&image->file, address);
    return cursor_unsigned(&bytes, 8);
}

static struct cursor dynamic_table(const struct image *image, int64_t address_tag, int64_t size_tag) {
    struct cursor rest = elf_loaded(&image->file, elf_dynamic(&image->file, address_tag));
    return cursor_split(&rest, elf_dynamic(&image->file, size_tag));
}

static uint64_t symbol_target(const struct image *image, uint64_t index, uint64_t addend) {
    const struct elf_symbols *table = &image->file.dynamic_symbols;
    if (index >= table->count || table->items[index].st_shndx == SHN_UNDEF)
        return 0;
    return table->items[index].st_value + addend;
}

static void read_explicit(struct image *image, struct cursor table) {
    while (cursor_left(&table) >= sizeof(Elf64_Rela)) {
        uint64_t address = cursor_unsigned(&table, 8);
        uint64_t info = cursor_unsigned(&table, 8);
        uint64_t addend = cursor_unsigned(&table, 8);
        uint64_t type = ELF64_R_TYPE(info);
        if (type == R_X86_64_RELATIVE || type == R_X86_64_IRELATIVE)
            VECTOR_PUSH(&image->relocations, {address, addend});
        else if (type == R_X86_64_64 || type == R_X86_64_GLOB_DAT)
            VECTOR_PUSH(&image->relocations, {address, symbol_target(image, ELF64_R_SYM(info), addend)});
    }
}

/* RELR: an even word is an address; an odd one is a bitmap of the 63 words that follow the last one covered. */
static void read_packed(struct image *image, struct cursor table) {
    uint64_t next = 0;
    while (cursor_left(&table) >= 8) {
        uint64_t entry = cursor_unsigned(&table, 8);
        bool is_bitmap = entry & 1;
        uint64_t address = is_bitmap ? next : entry;
        next = address + (is_bitmap ? 63 * 8 : 8);
        for (uint64_t bits = is_bitmap ? entry >> 1 : 1; bits; bits >>= 1, address += 8)
            if (bits & 1)
                VECTOR_PUSH(&image->relocations, {address, word_in_file(image, address)});
    }
}

const relocation_vector *image_relocations(struct image *image) {
    if (!image->have.relocations) {
        image->have.relocations = true;
        read_packed(image, dynamic_table(image, DT_RELR, DT_RELRSZ));
        read_explicit(image, dynamic_table(image, DT_RELA, DT_RELASZ));
        VECTOR_SORT_BY_ADDRESS(&image->relocations);
    }
    return &image->relocations;
}

const uint64_t *image_relocated_words(struct image *image, size_t *count) {
    const relocation_vector *relocations = image_relocations(image);
    *count = relocations->count;
    return (const uint64_t *)relocations->items;
}

uint64_t image_pointer(struct image *image, uint64_t address) {
    const relocation_vector *relocations = image_relocations(image);
    const struct relocation *relocation = VECTOR_FIND(relocations, address);
    return relocation && relocation->address == address ? relocation->target : word_in_file(image, address);
}

const char *image_lazy_symbol(const struct image *image, uint64_t slot) {
    const struct elf_symbols *symbols = &image->file.dynamic_symbols;
    struct cursor table = dynamic_table(image, DT_JMPREL, DT_PLTRELSZ);
    while (cursor_left(&table) >= sizeof(Elf64_Rela)) {
        uint64_t address = cursor_unsigned(&table, 8);
        uint64_t info = cursor_unsigned(&table, 8);
        cursor_unsigned(&table, 8);
        if (address == slot && ELF64_R_TYPE(info) == R_X86_64_JUMP_SLOT && ELF64_R_SYM(info) < symbols->count)
            return elf_symbol_name(symbols, &symbols->items[ELF64_R_SYM(info)]);
    }
    return NULL;
}

/* The first slot that an IFUNC resolver fills, among those at `slot` or of `resolver`; zeros if there is none. */
static struct relocation find_ifunc(struct image *image, uint64_t slot, uint64_t resolver) {
    /* A static program has only the section, and a library without section headers only the tag. */
    struct cursor table = elf_section_contents(&image->file, elf_section(&image->file, ".rela.plt"));
    if (!cursor_left(&table))
        table = dynamic_table(image, DT_JMPREL, DT_PLTRELSZ);
    if (!cursor_left(&table)) /* where lld puts those of a static program */
        table = elf_section_contents(&image->file, elf_section(&image->file, ".rela.dyn"));
    while (cursor_left(&table) >= sizeof(Elf64_Rela)) {
        uint64_t address = cursor_unsigned(&table, 8);
        uint64_t info = cursor_unsigned(&table, 8);
        uint64_t addend = cursor_unsigned(&table, 8);
        if ((address == slot || addend == resolver) && ELF64_R_TYPE(info) == R_X86_64_IRELATIVE)
            return (struct relocation){address, addend};
    }
    return (struct relocation){0};
}

uint64_t image_ifunc_slot(struct image *image, uint64_t resolver) {
    return find_ifunc(image, 0, resolver).address;
}

uint64_t image_ifunc_resolver(struct image *image, uint64_t slot) {
    return find_ifunc(image, slot, 0).target;
}
