/* image/packed.h: DWARF that is compressed with zstd, which libelf before 0.189 takes for none at all. */
#pragma once

#include "base/text.h"
#include "image/debug_private.h"

/* Takes a section's compression header off its contents; it is zeroed if there is none. */
Elf64_Chdr packed_take_header(const Elf64_Shdr *section, struct cursor *contents);
bool packed_uses_zstd(const struct elf_file *file);
/* Makes a copy of the file that has no such section, and that ends with its .debug_str and some room to spare. */
bool packed_copy(const struct elf_file *file, struct text *copy, struct error *err);
/* Whether a skeleton unit's .dwo file is there, and is compressed so. */
bool packed_has_split_unit(const struct image *image, Dwarf_Die *skeleton);
/* Has libdw read such a file, if that is what the unit has. The skeleton must lie in a `packed_copy`. */
void packed_load_split_unit(const struct image *image, Dwarf_Die *skeleton, const struct text *copy);
