#include "image/elf_file.h"

#include "base/text.h"
#include "image/note.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct cursor file_part(const struct elf_file *file, uint64_t offset, uint64_t size) {
    struct cursor rest = cursor_at(cursor_over(file->bytes, file->size), offset);
    return cursor_split(&rest, size);
}

static const void *take_array(struct cursor bytes, uint64_t count, size_t item_size, size_t alignment) {
    if (count == 0 || count > cursor_left(&bytes) / item_size || (uintptr_t)bytes.next % alignment)
        return NULL;
    return bytes.next;
}

#define ARRAY_IN(bytes, type, count) ((const type *)take_array(bytes, count, sizeof(type), _Alignof(type)))

const char *elf_section_name(const struct elf_file *file, const Elf64_Shdr *section) {
    struct cursor name = cursor_at(file->section_names, section->sh_name);
    return cursor_string(&name);
}

const Elf64_Shdr *elf_section(const struct elf_file *file, const char *name) {
    for (size_t i = 0; i < file->section_count; i++)
        if (string_equals(elf_section_name(file, &file->sections[i]), name))
            return &file->sections[i];
    return NULL;
}

const Elf64_Shdr *elf_dwarf_section(const struct elf_file *file) {
    const Elf64_Shdr *section = elf_section(file, ".debug_info");
    section = section ? section : elf_section(file, ".zdebug_info");
    return section && section->sh_type != SHT_NOBITS ? section : NULL;
}

struct cursor elf_section_contents(const struct elf_file *file, const Elf64_Shdr *section) {
    if (!section || section->sh_type == SHT_NOBITS)
        return cursor_over(NULL, 0);
    return file_part(file, section->sh_offset, section->sh_size);
}

const Elf64_Phdr *elf_segment(const struct elf_file *file, uint32_t type) {
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

struct cursor elf_loaded(const struct elf_file *file, uint64_t address) {
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return cursor_at(file_part(file, segment->p_offset, segment->p_filesz), address - segment->p_vaddr);
    }
    return cursor_over(NULL, 0);
}

uint64_t elf_dynamic(const struct elf_file *file, int64_t tag) {
    const Elf64_Phdr *segment = elf_segment(file, PT_DYNAMIC);
    if (!segment)
        return 0;
    struct cursor entries = file_part(file, segment->p_offset, segment->p_filesz);
    for (int64_t found; (found = (int64_t)cursor_unsigned(&entries, 8)) != DT_NULL;) {
        uint64_t value = cursor_unsigned(&entries, 8);
        if (found == tag)
            return value;
    }
    return 0;
}

static struct elf_symbols symbol_table(struct cursor symbols, uint64_t count, struct cursor strings) {
    const Elf64_Sym *items = ARRAY_IN(symbols, Elf64_Sym, count);
    const uint8_t *last = memrchr(strings.next, '\0', cursor_left(&strings));
    if (!items || !last)
        return (struct elf_symbols){0};
    return (struct elf_symbols){items, count, (const char *)strings.next, (size_t)(last + 1 - strings.next), NULL};
}

static struct elf_symbols symbols_of_section(const struct elf_file *file, uint32_t type) {
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if (section->sh_type == type && section->sh_link < file->section_count)
            return symbol_table(elf_section_contents(file, section), section->sh_size / sizeof(Elf64_Sym),
                                elf_section_contents(file, &file->sections[section->sh_link]));
    }
    return (struct elf_symbols){0};
}

/* Only the hash tables tell the loader's view of it. In GNU's, the last chain ends with the last symbol. */
static uint64_t count_dynamic_symbols(const struct elf_file *file) {
    uint64_t classic = elf_dynamic(file, DT_HASH);
    struct cursor table = elf_loaded(file, classic ? classic : elf_dynamic(file, DT_GNU_HASH));
    uint64_t buckets = cursor_unsigned(&table, 4);
    uint64_t first = cursor_unsigned(&table, 4);
    if (classic)
        return first;
    cursor_take(&table, cursor_unsigned(&table, 4) * 8 + 4);
    uint64_t last = 0;
    for (uint64_t i = 0; i < buckets && !table.failed; i++) {
        uint64_t chain = cursor_unsigned(&table, 4);
        last = MAX(last, chain);
    }
    if (last < first)
        return first;
    cursor_take(&table, (last - first) * 4);
    while (!(cursor_unsigned(&table, 4) & 1) && !table.failed)
        last++;
    return table.failed ? 0 : last + 1;
}

static void read_symbols(struct elf_file *file) {
    file->symbols = symbols_of_section(file, SHT_SYMTAB);
    struct elf_symbols *dynamic = &file->dynamic_symbols;
    *dynamic = symbols_of_section(file, SHT_DYNSYM);
    if (dynamic->count == 0 && elf_dynamic(file, DT_SYMTAB)) {
        struct cursor strings = elf_loaded(file, elf_dynamic(file, DT_STRTAB));
        *dynamic = symbol_table(elf_loaded(file, elf_dynamic(file, DT_SYMTAB)), count_dynamic_symbols(file),
                                cursor_split(&strings, elf_dynamic(file, DT_STRSZ)));
    }
    uint64_t versions = elf_dynamic(file, DT_VERSYM);
    if (versions)
        dynamic->versions = ARRAY_IN(elf_loaded(file, versions), Elf64_Half, dynamic->count);
}

static void read_sections(struct elf_file *file) {
    const Elf64_Ehdr *header = file->header;
    struct cursor table = cursor_at(cursor_over(file->bytes, file->size), header->e_shoff);
    const Elf64_Shdr *first = ARRAY_IN(table, Elf64_Shdr, 1);
    if (!header->e_shoff || !first)
        return;
    /* Numbers too large for the header are kept in the first section. */
    uint64_t count = header->e_shnum ? header->e_shnum : first->sh_size;
    uint64_t names = header->e_shstrndx == SHN_XINDEX ? first->sh_link : header->e_shstrndx;
    if (!ARRAY_IN(table, Elf64_Shdr, count) || names >= count)
        return;
    file->sections = first;
    file->section_count = count;
    file->section_names = elf_section_contents(file, &first[names]);
}

static void find_build_id(struct elf_file *file, struct cursor notes) {
    for (struct note note; note_next(&notes, &note);)
        if (note.type == NT_GNU_BUILD_ID && string_equals(note.owner, "GNU"))
            file->build_id = note.descriptor;
}

static bool read_tables(struct elf_file *file, struct error *err) {
    struct cursor whole = cursor_over(file->bytes, file->size);
    const Elf64_Ehdr *header = file->header = ARRAY_IN(whole, Elf64_Ehdr, 1);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return error_set(err, "it is not an ELF file");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64)
        return error_set(err, "it is not a 64-bit x86 file");
    file->segments = ARRAY_IN(cursor_at(whole, header->e_phoff), Elf64_Phdr, header->e_phnum);
    file->segment_count = file->segments ? header->e_phnum : 0;
    read_sections(file);
    read_symbols(file);
    file->build_id = cursor_over(NULL, 0);
    find_build_id(file, elf_section_contents(file, elf_section(file, ".note.gnu.build-id")));
    for (size_t i = 0; i < file->segment_count && !cursor_left(&file->build_id); i++)
        if (file->segments[i].p_type == PT_NOTE)
            find_build_id(file, file_part(file, file->segments[i].p_offset, file->segments[i].p_filesz));
    return true;
}

static bool open_bytes(struct elf_file *file, void *bytes, size_t size, bool is_mapped, struct error *err) {
    *file = (struct elf_file){.bytes = bytes, .size = size, .is_mapped = is_mapped};
    if (read_tables(file, err))
        return true;
    elf_file_close(file);
    return false;
}

bool elf_file_map(struct elf_file *file, int descriptor, struct error *err) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return error_from_errno(err, errno, "fstat");
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return error_set(err, "it is not an ELF file");
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return error_from_errno(err, errno, "mmap");
    if (!open_bytes(file, bytes, (size_t)status.st_size, true, err))
        return false;
    file->descriptor = elf_dwarf_section(file) ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    file->has_dwarf = file->descriptor >= 0;
    return true;
}

bool elf_file_adopt(struct elf_file *file, void *bytes, size_t size, struct error *err) {
    return open_bytes(file, bytes, size, false, err);
}

void elf_file_close(struct elf_file *file) {
    if (file->has_dwarf)
        close(file->descriptor);
    if (file->is_mapped)
        munmap(file->bytes, file->size);
    else
        free(file->bytes);
    *file = (struct elf_file){0};
}
