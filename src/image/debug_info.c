/* Opens an image's DWARF, and lists its units. */
#include "image/packed.h"

static const struct elf_file *file_with_dwarf(struct image *image) {
    return image->file.has_dwarf ? &image->file : image_debug_file(image);
}

struct debug_survey debug_info_survey(struct image *image) {
    const struct elf_file *file = file_with_dwarf(image);
    if (!file->has_dwarf)
        return (struct debug_survey){0};
    const Elf64_Shdr *section = elf_dwarf_section(file);
    struct cursor contents = elf_section_contents(file, section);
    Elf64_Chdr header = packed_take_header(section, &contents);
    uint64_t size = MAX(header.ch_size, section->sh_size);
    return (struct debug_survey){size, file != &image->file && image->debug_file_is_installed, header.ch_size != 0};
}

static bool open_dwarf(struct debug_info *info, const struct elf_file *file, bool from_copy, struct error *err) {
    elf_version(EV_CURRENT);
    if (from_copy && !packed_copy(file, &info->unpacked, err))
        return false;
    info->elf = from_copy ? elf_memory(info->unpacked.bytes, info->unpacked.length)
                          : elf_begin(file->descriptor, ELF_C_READ_MMAP, NULL);
    if (!info->elf)
        return error_set(err, "%s", elf_errmsg(-1));
    info->dwarf = dwarf_begin_elf(info->elf, DWARF_C_READ, NULL);
    return info->dwarf || error_set(err, "%s", dwarf_errmsg(-1));
}

static bool has_packed_split_unit(struct debug_info *info) {
    uint8_t type;
    Dwarf_Die die, split;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &die, &split) == 0;)
        if (type == DW_UT_skeleton && !split.addr && packed_has_split_unit(info->image, &die))
            return true;
    return false;
}

static bool open_with_split_units(struct debug_info *info, const struct elf_file *file, struct error *err) {
    if (!packed_uses_zstd(file)) {
        if (!open_dwarf(info, file, false, err))
            return false;
        if (!has_packed_split_unit(info))
            return true;
        dwarf_end(info->dwarf);
        elf_end(info->elf);
        info->dwarf = NULL;
        info->elf = NULL;
    }
    if (!open_dwarf(info, file, true, err))
        return false;
    uint8_t type;
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;)
        if (type == DW_UT_skeleton)
            packed_load_split_unit(info->image, &die, &info->unpacked);
    return true;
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
    VECTOR_SORT_BY_ADDRESS(&info->unit_ranges);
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
    if (open_with_split_units(info, file, &err))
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
    text_free(&info->unpacked);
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
