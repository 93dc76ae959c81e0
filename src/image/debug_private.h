/* image/debug_private.h: what the files that read DWARF share. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "image/debug_info.h"
#include "image/private.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct scope {
    struct debug_scope public; /* first, so that each points to the other */
    Dwarf_Die die;
    struct unit *unit;
    size_t index, end; /* in the unit's scopes: itself, and the first that does not lie within it */
};

/* A row of the line table at which a statement begins. */
struct statement {
    uint64_t address;
    const char *file;
    uint32_t line, column;
};

struct scope_range {
    struct address_range range;
    struct scope *scope;
};

struct unit {
    Dwarf_Die die;
    Dwarf_Die contents; /* the same, unless they are in a .dwo file */
    bool has_scopes, has_statements;
    bool marks_statements;                /* optimised by gcc, which then has exactly one row for each statement */
    VECTOR(struct scope *) scopes;        /* each before those within it */
    VECTOR(struct scope_range) functions; /* sorted */
    VECTOR(struct statement) statements;  /* by address, then in the program's order */
};

struct unit_range {
    struct address_range range;
    struct unit *unit;
};

struct debug_info {
    struct image *image;
    Elf *elf;
    Dwarf *dwarf;         /* NULL if there is none, or it cannot be read */
    struct text unpacked; /* empty, or the copy of the file that `elf` reads */
    VECTOR(struct unit *) units;
    VECTOR(struct unit_range) unit_ranges; /* sorted */
    struct map names;                      /* demangled, by the address of the mangled string */
    struct map types_by_die, types_by_shape, definitions;
    bool has_definitions;
    VECTOR(struct debug_type *) unfinished; /* structs whose members are still to be read */
};

struct debug_type {
    struct foreign_type public; /* first, so that each points to the other */
    Dwarf_Die die;
    bool is_vector;
    bool is_pinned;        /* C++ may not copy it bit by bit, so it is passed by its address */
    bool is_only_declared; /* so nothing tells how it is passed */
};

/* Bounds every walk down a damaged file. */
enum { DEBUG_DEPTH_LIMIT = 128 };

#define DIE_EACH_CHILD(child, parent)                                                                                  \
    for (Dwarf_Die child##_storage, *child = dwarf_child(parent, &child##_storage) == 0 ? &child##_storage : NULL;     \
         child; child = dwarf_siblingof(child, child) == 0 ? child : NULL)

/* Never NULL: without DWARF it has no units. */
struct debug_info *image_debug_info(struct image *image);
struct unit *debug_unit_at(struct image *image, uint64_t address);
/* The type that a DIE's DW_AT_type names, with all that it leads to. */
const struct debug_type *debug_type_of(struct image *image, Dwarf_Die *die);

/* The file that an attribute such as DW_AT_decl_file names, or NULL. */
const char *die_file(Dwarf_Die *die, unsigned name);

/* These follow abstract origins and specifications. */
static inline uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t absent) {
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value : absent;
}

static inline bool die_flag(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    bool value;
    return dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &value) == 0 && value;
}

static inline bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target) {
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), target) != NULL;
}

static inline struct abi_location location_of_kind(enum abi_location_kind kind, uint8_t base, int64_t value) {
    return (struct abi_location){value, kind, 8, false, base, ABI_NO_REGISTER, 1, 0};
}
