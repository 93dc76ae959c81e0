/* DWARF's types as foreign types. Each unit repeats the types of its headers, so equal ones are made one.
 * Qualifiers are dropped, and a C++ reference is a pointer. */
#include "image/debug_private.h"

#include "base/text.h"

#include <inttypes.h>

static struct debug_type *convert(struct debug_info *info, Dwarf_Die *die, int depth);

/* `origin` tells structs of one name and size apart. */
static struct debug_type *intern(struct debug_info *info, struct debug_type type, uint64_t origin, bool *is_new) {
    const struct foreign_type *shape = &type.public;
    uint64_t numbers[] = {shape->kind, shape->size, shape->is_signed, (uintptr_t)shape->target, origin};
    struct text key = {0};
    text_append(&key, numbers, sizeof(numbers));
    text_append_string(&key, shape->name);
    struct map_entry *entry = map_insert(&info->types_by_shape, key.bytes, key.length);
    text_free(&key);
    if (is_new)
        *is_new = !entry->value;
    if (!entry->value)
        entry->value = arena_copy(&info->image->arena, &type, sizeof(type));
    return entry->value;
}

static struct debug_type *simple(struct debug_info *info, struct foreign_type type) {
    return intern(info, (struct debug_type){.public = type}, 0, NULL);
}

static struct debug_type *opaque(struct debug_info *info, const char *name) {
    return simple(info, (struct foreign_type){.kind = FOREIGN_OPAQUE, .name = name});
}

static struct debug_type *convert_target(struct debug_info *info, Dwarf_Die *die, int depth) {
    Dwarf_Die target;
    if (!die_follow(die, DW_AT_type, &target))
        return simple(info, (struct foreign_type){.kind = FOREIGN_VOID, .name = "void"});
    return convert(info, &target, depth + 1);
}

static const char *tagged_name(struct debug_info *info, const char *tag, Dwarf_Die *die) {
    const char *name = dwarf_diename(die);
    return arena_printf(&info->image->arena, "%s %s", tag, name ? name : "{...}");
}

static struct debug_type *convert_base(struct debug_info *info, Dwarf_Die *die) {
    uint64_t encoding = die_number(die, DW_AT_encoding, 0);
    const char *name = dwarf_diename(die);
    struct foreign_type type = {.kind = encoding == DW_ATE_float ? FOREIGN_FLOAT : FOREIGN_INTEGER,
                                .name = name ? name : "int",
                                .size = die_number(die, DW_AT_byte_size, 0),
                                .is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char};
    if (encoding == DW_ATE_complex_float) {
        struct foreign_type part = {.kind = FOREIGN_FLOAT, .name = "floating part", .size = type.size / 2};
        type.kind = FOREIGN_ARRAY;
        type.target = &simple(info, part)->public;
    }
    return simple(info, type);
}

static struct debug_type *convert_enumeration(struct debug_info *info, Dwarf_Die *die, int depth) {
    const struct foreign_type *base = &convert_target(info, die, depth)->public;
    return simple(info, (struct foreign_type){.kind = FOREIGN_INTEGER,
                                              .name = tagged_name(info, "enum", die),
                                              .size = die_number(die, DW_AT_byte_size, base->size),
                                              .is_signed = base->kind != FOREIGN_INTEGER || base->is_signed});
}

static struct debug_type *convert_pointer(struct debug_info *info, Dwarf_Die *die, int depth) {
    const struct foreign_type *target = &convert_target(info, die, depth)->public;
    const char *name =
        arena_printf(&info->image->arena, string_ends_with(target->name, "*") ? "%s*" : "%s *", target->name);
    return simple(info, (struct foreign_type){.kind = FOREIGN_POINTER, .name = name, .size = 8, .target = target});
}

static struct debug_type *convert_array(struct debug_info *info, Dwarf_Die *die, int depth) {
    enum { DIMENSION_LIMIT = 16 };
    uint64_t lengths[DIMENSION_LIMIT];
    size_t count = 0;
    DIE_EACH_CHILD (child, die)
        if (dwarf_tag(child) == DW_TAG_subrange_type && count < DIMENSION_LIMIT)
            lengths[count++] = die_number(child, DW_AT_count, die_number(child, DW_AT_upper_bound, UINT64_MAX) + 1);
    struct debug_type *type = convert_target(info, die, depth);
    const char *element = type->public.name;
    for (const char *bounds = ""; count > 0; count--) {
        bounds = arena_printf(&info->image->arena, "[%" PRIu64 "]%s", lengths[count - 1], bounds);
        struct debug_type array = {.public = {.kind = FOREIGN_ARRAY,
                                              .name = arena_printf(&info->image->arena, "%s %s", element, bounds),
                                              .size = lengths[count - 1] * type->public.size,
                                              .target = &type->public},
                                   .is_vector = die_flag(die, DW_AT_GNU_vector)};
        type = intern(info, array, array.is_vector, NULL);
    }
    return type;
}

static bool is_record(int tag) {
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* Only those outside any namespace, whose bare name is their whole name. */
static void index_definitions(struct debug_info *info) {
    info->has_definitions = true;
    VECTOR_EACH (unit, &info->units) {
        DIE_EACH_CHILD (child, &(*unit)->contents) {
            const char *name = is_record(dwarf_tag(child)) ? dwarf_diename(child) : NULL;
            if (!name || dwarf_hasattr(child, DW_AT_declaration))
                continue;
            struct map_entry *entry = map_insert(&info->definitions, name, strlen(name));
            Dwarf_Die *known = entry->value;
            if (!known)
                entry->value = arena_copy(&info->image->arena, child, sizeof(*child));
            else if (known->addr && die_number(known, DW_AT_decl_line, 0) != die_number(child, DW_AT_decl_line, 0))
                known->addr = NULL; /* two files define different structs of that name */
        }
    }
}

/* clang leaves a class to the library that instantiates it. The commonest of those is std::string. */
static struct debug_type *declared_record(struct debug_info *info, const char *name, const char *bare) {
    struct debug_type *type = opaque(info, name);
    type->is_pinned = bare && string_starts_with(bare, "basic_string<");
    type->is_only_declared = !type->is_pinned;
    return type;
}

static struct debug_type *convert_record(struct debug_info *info, Dwarf_Die *die, int depth) {
    bool is_union = dwarf_tag(die) == DW_TAG_union_type;
    Dwarf_Die in_type_unit;
    if (die_follow(die, DW_AT_signature, &in_type_unit))
        return convert(info, &in_type_unit, depth + 1);
    const char *name = tagged_name(info, is_union ? "union" : "struct", die);
    const char *bare = dwarf_diename(die);
    if (dwarf_hasattr(die, DW_AT_declaration)) {
        if (!info->has_definitions)
            index_definitions(info);
        Dwarf_Die *definition = bare ? map_get_string(&info->definitions, bare) : NULL;
        return definition && definition->addr ? convert(info, definition, depth + 1)
                                              : declared_record(info, name, bare);
    }
    struct debug_type record = {.public = {.kind = is_union ? FOREIGN_UNION : FOREIGN_STRUCT,
                                           .name = name,
                                           .size = die_number(die, DW_AT_byte_size, 0)},
                                .die = *die};
    uint64_t line = bare ? die_number(die, DW_AT_decl_line, 0) : 0;
    const char *file = line ? die_file(die, DW_AT_decl_file) : NULL;
    uint64_t origin = file ? line + hash_bytes(path_basename(file), strlen(path_basename(file))) : line;
    bool is_new;
    struct debug_type *type = intern(info, record, line ? origin : (uintptr_t)die->addr, &is_new);
    if (is_new)
        VECTOR_PUSH_IN(&info->image->arena, &info->unfinished, type);
    return type;
}

static struct debug_type *convert_typedef(struct debug_info *info, Dwarf_Die *die, int depth) {
    struct debug_type *target = convert_target(info, die, depth);
    const char *name = dwarf_diename(die);
    bool has_members = target->public.kind == FOREIGN_STRUCT || target->public.kind == FOREIGN_UNION;
    if (name && has_members && string_ends_with(target->public.name, "{...}"))
        target->public.name = name;
    if (!name || has_members)
        return target;
    struct debug_type alias = *target;
    alias.public.name = name;
    return intern(info, alias, alias.is_vector, NULL);
}

static struct debug_type *convert_by_tag(struct debug_info *info, Dwarf_Die *die, int depth) {
    switch (dwarf_tag(die)) {
    case DW_TAG_base_type:
        return convert_base(info, die);
    case DW_TAG_enumeration_type:
        return convert_enumeration(info, die, depth);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return convert_pointer(info, die, depth);
    case DW_TAG_array_type:
        return convert_array(info, die, depth);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return convert_record(info, die, depth);
    case DW_TAG_typedef:
        return convert_typedef(info, die, depth);
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return convert_target(info, die, depth);
    case DW_TAG_subroutine_type:
        return opaque(info, "function");
    default:
        return opaque(info, "unknown");
    }
}

static struct debug_type *convert(struct debug_info *info, Dwarf_Die *die, int depth) {
    const void *key = die->addr;
    struct debug_type *type = map_get(&info->types_by_die, (const void *)&key, sizeof(key));
    if (!type) {
        type = depth > DEBUG_DEPTH_LIMIT ? opaque(info, "unknown") : convert_by_tag(info, die, depth);
        map_put(&info->types_by_die, (const void *)&key, sizeof(key), type);
    }
    return type;
}

static uint64_t member_bit_offset(Dwarf_Die *die, const struct foreign_member *member) {
    uint64_t offset = die_number(die, DW_AT_data_bit_offset, 8 * die_number(die, DW_AT_data_member_location, 0));
    if (!dwarf_hasattr(die, DW_AT_bit_offset))
        return offset;
    /* The older form counts from the most significant bit of the field's container. */
    return offset + 8 * die_number(die, DW_AT_byte_size, member->type->size) - die_number(die, DW_AT_bit_offset, 0) -
           member->bit_width;
}

static bool takes_own_type(struct debug_info *info, const struct debug_type *record, Dwarf_Die *method) {
    DIE_EACH_CHILD (child, method) {
        Dwarf_Die type;
        if (dwarf_tag(child) != DW_TAG_formal_parameter || die_flag(child, DW_AT_artificial))
            continue;
        return die_follow(child, DW_AT_type, &type) && dwarf_tag(&type) != DW_TAG_pointer_type &&
               convert(info, &type, 0)->public.target == &record->public;
    }
    return false;
}

/* A virtual method, or the programmer's own destructor, copy constructor or move constructor. */
static bool pins_record(struct debug_info *info, struct debug_type *record, Dwarf_Die *method) {
    const char *name = dwarf_diename(method);
    const char *own = dwarf_diename(&record->die);
    if (die_number(method, DW_AT_virtuality, 0))
        return true;
    if (!name || !own || die_flag(method, DW_AT_artificial) || die_flag(method, DW_AT_deleted) ||
        die_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
        return false;
    bool constructs = strlen(name) == strcspn(own, "<") && string_starts_with(own, name);
    return name[0] == '~' || (constructs && takes_own_type(info, record, method));
}

static void read_members(struct debug_info *info, struct debug_type *record) {
    VECTOR(struct foreign_member) members = {0};
    record->is_pinned = die_number(&record->die, DW_AT_calling_convention, 0) == DW_CC_pass_by_reference;
    DIE_EACH_CHILD (child, &record->die) {
        int tag = dwarf_tag(child);
        if (tag == DW_TAG_subprogram && !record->is_pinned)
            record->is_pinned = pins_record(info, record, child);
        /* A static member is a declaration, and a virtual base has no fixed place. */
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(child, DW_AT_declaration) ||
            die_number(child, DW_AT_virtuality, 0))
            continue;
        const char *name = dwarf_diename(child);
        struct foreign_member member = {.name = name ? name : "",
                                        .type = &convert_target(info, child, 0)->public,
                                        .bit_width = (uint32_t)die_number(child, DW_AT_bit_size, 0)};
        member.bit_offset = member_bit_offset(child, &member);
        if (member.type != &record->public)
            VECTOR_PUSH_IN(&info->image->arena, &members, member);
    }
    record->public.members = members.items;
    record->public.member_count = members.count;
}

const struct debug_type *debug_type_of(struct image *image, Dwarf_Die *die) {
    struct debug_info *info = image_debug_info(image);
    const struct debug_type *type = convert_target(info, die, 0);
    while (info->unfinished.count)
        read_members(info, info->unfinished.items[--info->unfinished.count]);
    return type;
}
