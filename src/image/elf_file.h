/* image/elf_file.h: the tables of an ELF file, read in place. Every pointer given out was checked against the file's
 * size and its type's alignment. A file with no section headers still has its dynamic symbols. */
#pragma once

#include "base/error.h"
#include "image/cursor.h"

#include <elf.h>

struct elf_symbols {
    const Elf64_Sym *items;
    size_t count;
    const char *strings; /* the last is terminated */
    size_t strings_size;
    const Elf64_Half *versions; /* NULL, or one for each symbol */
};

/* A zeroed one is an absent file, in which every search finds nothing. */
struct elf_file {
    uint8_t *bytes;
    size_t size;
    bool is_mapped; /* else on the heap */
    bool has_dwarf;
    int descriptor; /* kept, for libdw, only if it has DWARF */
    const Elf64_Ehdr *header;
    const Elf64_Phdr *segments;
    size_t segment_count;
    const Elf64_Shdr *sections;
    size_t section_count;
    struct cursor section_names;
    struct elf_symbols symbols, dynamic_symbols;
    struct cursor build_id;
};

/* The descriptor stays the caller's. */
bool elf_file_map(struct elf_file *file, int descriptor, struct error *err);
/* Takes over `bytes`, from the heap, even if it fails. */
bool elf_file_adopt(struct elf_file *file, void *bytes, size_t size, struct error *err);
void elf_file_close(struct elf_file *file);

const char *elf_section_name(const struct elf_file *file, const Elf64_Shdr *section);
const Elf64_Shdr *elf_section(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_dwarf_section(const struct elf_file *file);
/* Empty for a NULL section. */
struct cursor elf_section_contents(const struct elf_file *file, const Elf64_Shdr *section);
const Elf64_Phdr *elf_segment(const struct elf_file *file, uint32_t type);
/* From a loaded address to the end of its segment's bytes; empty if there are none. */
struct cursor elf_loaded(const struct elf_file *file, uint64_t address);
/* The value of a tag in the dynamic section, or 0. */
uint64_t elf_dynamic(const struct elf_file *file, int64_t tag);

static inline const char *elf_symbol_name(const struct elf_symbols *table, const Elf64_Sym *symbol) {
    return symbol->st_name < table->strings_size ? table->strings + symbol->st_name : "";
}

/* Whether it is an old version, which only programs linked long ago bind to. */
static inline bool elf_symbol_is_superseded(const struct elf_symbols *table, const Elf64_Sym *symbol) {
    return table->versions && (table->versions[symbol - table->items] & 0x8000);
}
