/* Opens an image's DWARF, and lists its units. */
#include "image/debug_private.h"

#include "base/text.h"

#include <zstd.h>

enum { COMPRESSED_WITH_ZSTD = 2 };
#define UNPACKED_SECTION_LIMIT (UINT64_C(4) << 30)

static const struct elf_file *file_with_dwarf(struct image *image) {
    return image->file.has_dwarf ? &image->file : image_debug_file(image);
}

static Elf64_Chdr take_compression_header(const Elf64_Shdr *section, struct cursor *contents) {
    Elf64_Chdr header = {0};
    const uint8_t *bytes = section->sh_flags & SHF_COMPRESSED ? cursor_take(contents, sizeof(header)) : NULL;
    if (bytes)
        memcpy(&header, bytes, sizeof(header));
    return header;
}

struct debug_survey debug_info_survey(struct image *image) {
    const struct elf_file *file = file_with_dwarf(image);
    if (!file->has_dwarf)
        return (struct debug_survey){0};
    const Elf64_Shdr *section = elf_dwarf_section(file);
    struct cursor contents = elf_section_contents(file, section);
    Elf64_Chdr header = take_compression_header(section, &contents);
    uint64_t size = MAX(header.ch_size, section->sh_size);
    return (struct debug_survey){size, file != &image->file && image->debug_file_is_installed, header.ch_size != 0};
}

static bool uses_zstd(const struct elf_file *file) {
    for (size_t i = 0; i < file->section_count; i++) {
        struct cursor contents = elf_section_contents(file, &file->sections[i]);
        if (take_compression_header(&file->sections[i], &contents).ch_type == COMPRESSED_WITH_ZSTD)
            return true;
    }
    return false;
}

/* Appends the section's unpacked bytes to a copy of the file, and points the copy's header of it there. */
static bool unpack_section(const struct elf_file *file, size_t index, struct text *copy, struct error *err) {
    Elf64_Shdr section = file->sections[index];
    struct cursor packed = elf_section_contents(file, &section);
    Elf64_Chdr header = take_compression_header(&section, &packed);
    if (header.ch_type != COMPRESSED_WITH_ZSTD)
        return true;
    text_repeat(copy, '\0', -copy->length % 16);
    section.sh_offset = copy->length;
    section.sh_size = header.ch_size;
    section.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    if (header.ch_size > UNPACKED_SECTION_LIMIT || ZSTD_decompress(text_extend(copy, header.ch_size), header.ch_size,
                                                                   packed.next, cursor_left(&packed)) != header.ch_size)
        return error_set(err, "its zstd-compressed section %s is damaged", elf_section_name(file, &section));
    memcpy(copy->bytes + file->header->e_shoff + index * sizeof(section), &section, sizeof(section));
    return true;
}

/* libelf before 0.189 takes a file compressed with zstd for one without DWARF. */
static bool open_unpacked(struct debug_info *info, const struct elf_file *file, struct error *err) {
    struct text copy = {0};
    text_append(&copy, file->bytes, file->size);
    bool ok = true;
    for (size_t i = 0; ok && i < file->section_count; i++)
        ok = unpack_section(file, i, &copy, err);
    info->unpacked = copy.bytes;
    info->elf = ok ? elf_memory(copy.bytes, copy.length) : NULL;
    return ok;
}

static bool open_dwarf(struct debug_info *info, const struct elf_file *file, struct error *err) {
    elf_version(EV_CURRENT);
    if (!uses_zstd(file))
        info->elf = elf_begin(file->descriptor, ELF_C_READ_MMAP, NULL);
    else if (!open_unpacked(info, file, err))
        return false;
    if (!info->elf)
        return error_set(err, "%s", elf_errmsg(-1));
    info->dwarf = dwarf_begin_elf(info->elf, DWARF_C_READ, NULL);
    return info->dwarf || error_set(err, "%s", dwarf_errmsg(-1));
}

static void add_unit(struct debug_info *info, Dwarf_Die *die, Dwarf_Die *contents) {
    struct arena *arena = &info->image->arena;
    struct unit *unit = ARENA_NEW(arena, struct unit);
    unit->die = *die;
    unit->contents = *contents;
    VECTOR_PUSH_IN(arena, &info->units, unit);
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start && start < end && image_is_code(info->image, start))
            VECTOR_PUSH_IN(arena, &info->unit_ranges, {{start, end}, unit});
}

static void list_units(struct debug_info *info) {
    bool lacks_split_unit = false;
    uint8_t type;
    Dwarf_Die die, split;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &die, &split) == 0;) {
        bool is_split = type == DW_UT_skeleton && split.addr;
        lacks_split_unit |= type == DW_UT_skeleton && !is_split;
        if (type == DW_UT_compile || type == DW_UT_partial || type == DW_UT_skeleton)
            add_unit(info, &die, is_split ? &split : &die);
    }
    VECTOR_SORT(&info->unit_ranges, compare_leading_address);
    if (lacks_split_unit)
        notice(info->image->notices, "part of the DWARF of %s is in .dwo files that are not where it was built",
               info->image->facts.name);
}

struct debug_info *image_debug_info(struct image *image) {
    if (image->debug_info)
        return image->debug_info;
    struct debug_info *info = image->debug_info = ARENA_NEW(&image->arena, struct debug_info);
    info->image = image;
    const struct elf_file *file = file_with_dwarf(image);
    struct error err;
    if (!file->has_dwarf)
        return info;
    if (open_dwarf(info, file, &err))
        list_units(info);
    else
        notice(image->notices, "cannot read the DWARF of %s: %s", image->facts.name, err.message);
    return info;
}

void debug_info_close(struct debug_info *info) {
    if (!info)
        return;
    dwarf_end(info->dwarf);
    elf_end(info->elf);
    free(info->unpacked);
    map_free(&info->names);
    map_free(&info->types_by_die);
    map_free(&info->types_by_shape);
    map_free(&info->definitions);
}

struct unit *debug_unit_at(struct image *image, uint64_t address) {
    const struct unit_range *found = VECTOR_FIND(&image_debug_info(image)->unit_ranges, address);
    return found && range_holds(found->range, address) ? found->unit : NULL;
}

/* libdw's own dwarf_decl_file aborts on a split unit. */
const char *die_file(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}
