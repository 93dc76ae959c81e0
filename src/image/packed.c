#include "image/packed.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

enum { COMPRESSED_WITH_ZSTD = 2, SPARE_ROOM = sizeof("/proc/self/fd/2147483647") };
#define UNPACKED_SECTION_LIMIT (UINT64_C(4) << 30)

Elf64_Chdr packed_take_header(const Elf64_Shdr *section, struct cursor *contents) {
    Elf64_Chdr header = {0};
    const uint8_t *bytes = section->sh_flags & SHF_COMPRESSED ? cursor_take(contents, sizeof(header)) : NULL;
    if (bytes)
        memcpy(&header, bytes, sizeof(header));
    return header;
}

bool packed_uses_zstd(const struct elf_file *file) {
    for (size_t i = 0; i < file->section_count; i++) {
        struct cursor contents = elf_section_contents(file, &file->sections[i]);
        if (packed_take_header(&file->sections[i], &contents).ch_type == COMPRESSED_WITH_ZSTD)
            return true;
    }
    return false;
}

/* Appends the section's unpacked bytes to a copy of the file, and points the copy's header of it there. */
static bool unpack_section(const struct elf_file *file, size_t index, struct text *copy, struct error *err) {
    Elf64_Shdr section = file->sections[index];
    struct cursor packed = elf_section_contents(file, &section);
    Elf64_Chdr header = packed_take_header(&section, &packed);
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

bool packed_copy(const struct elf_file *file, struct text *copy, struct error *err) {
    memcpy(text_extend(copy, file->size), file->bytes, file->size);
    const Elf64_Shdr *strings = elf_section(file, ".debug_str");
    for (size_t i = 0; i < file->section_count; i++)
        if (&file->sections[i] != strings && !unpack_section(file, i, copy, err))
            return false;
    if (!strings)
        return true;
    size_t index = (size_t)(strings - file->sections);
    if (!(strings->sh_flags & SHF_COMPRESSED)) {
        struct cursor contents = elf_section_contents(file, strings);
        Elf64_Shdr moved = *strings;
        moved.sh_offset = copy->length;
        moved.sh_size = cursor_left(&contents);
        text_append(copy, contents.next, moved.sh_size);
        memcpy(copy->bytes + file->header->e_shoff + index * sizeof(moved), &moved, sizeof(moved));
    } else if (!unpack_section(file, index, copy, err)) {
        return false;
    }
    text_repeat(copy, '\0', SPARE_ROOM);
    return true;
}

static const char *string_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

static const char *split_name(Dwarf_Die *skeleton) {
    return string_of(skeleton, DW_AT_dwo_name) ?: string_of(skeleton, DW_AT_GNU_dwo_name);
}

static bool map_if_packed(const struct image *image, const char *path, struct elf_file *file) {
    struct error ignored;
    int descriptor = open_under_root(image->root, path, 0);
    if (descriptor < 0)
        return false;
    bool is_mapped = elf_file_map(file, descriptor, &ignored);
    close(descriptor);
    if (is_mapped && packed_uses_zstd(file))
        return true;
    if (is_mapped)
        elf_file_close(file);
    return false;
}

/* Where libdw looks: beside the program, then where it was compiled. */
static bool map_split_file(const struct image *image, Dwarf_Die *skeleton, struct elf_file *file) {
    const char *name = split_name(skeleton), *own = image->facts.path;
    if (!name || name[0] == '/')
        return name && map_if_packed(image, name, file);
    struct arena arena = {0};
    const char *beside = arena_printf(&arena, "%.*s%s", (int)(path_basename(own) - own), own, name);
    const char *built = arena_printf(&arena, "%s/%s", string_of(skeleton, DW_AT_comp_dir) ?: ".", name);
    bool is_found = map_if_packed(image, beside, file) || map_if_packed(image, built, file);
    arena_free(&arena);
    return is_found;
}

bool packed_has_split_unit(const struct image *image, Dwarf_Die *skeleton) {
    struct elf_file file;
    if (!map_split_file(image, skeleton, &file))
        return false;
    elf_file_close(&file);
    return true;
}

/* libdw opens a .dwo file itself, once, by the name in the skeleton. For that moment the name is the unpacked file's.
 */
static void load_from(int descriptor, Dwarf_Die *skeleton, char *name) {
    char kept[SPARE_ROOM];
    Dwarf_Die split;
    memcpy(kept, name, sizeof(kept));
    snprintf(name, sizeof(kept), "/proc/self/fd/%d", descriptor);
    dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    memcpy(name, kept, sizeof(kept));
}

void packed_load_split_unit(const struct image *image, Dwarf_Die *skeleton, const struct text *copy) {
    size_t name_at = (uintptr_t)split_name(skeleton) - (uintptr_t)copy->bytes;
    struct elf_file file;
    if (name_at >= copy->length - SPARE_ROOM || !map_split_file(image, skeleton, &file))
        return;
    struct text unpacked = {0};
    struct error err;
    int descriptor = memfd_create("dowse-dwo", MFD_CLOEXEC);
    if (!packed_copy(&file, &unpacked, &err))
        notice(image->notices, "cannot read %s: %s", split_name(skeleton), err.message);
    else if (descriptor >= 0 && write(descriptor, unpacked.bytes, unpacked.length) == (ssize_t)unpacked.length)
        load_from(descriptor, skeleton, copy->bytes + name_at);
    if (descriptor >= 0)
        close(descriptor);
    text_free(&unpacked);
    elf_file_close(&file);
}
