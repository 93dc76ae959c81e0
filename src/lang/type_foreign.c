/* Types that cross the compiler's border. A program's debug information may hold thousands of structs that point
 * to each other, so a struct's members are read only when a script first needs them. */
#include "lang/script_limits.h"
#include "lang/type.h"

static struct type *import(struct types *types, const struct foreign_type *foreign, unsigned depth);

/* What D has no such type for, such as a 128-bit integer, is so many bytes. */
static struct type *import_bytes(struct types *types, const struct foreign_type *foreign) {
    return type_array(types, types->unsigned_integers[RANK_CHAR], MIN(foreign->size, TYPE_SIZE_LIMIT));
}

static struct type *import_number(struct types *types, const struct foreign_type *foreign, const char *name) {
    uint64_t size = foreign->size;
    bool is_float = foreign->kind == FOREIGN_FLOAT;
    if (size != 8 && size != 4 && (is_float || (size != 2 && size != 1)))
        return import_bytes(types, foreign);
    struct type *type = type_new(types, is_float ? TYPE_FLOAT : TYPE_INTEGER, name, size);
    type->is_signed = foreign->is_signed && !is_float;
    return type;
}

static struct type *import_new(struct types *types, const struct foreign_type *foreign, unsigned depth) {
    const char *name = foreign->name ? foreign->name : "";
    switch (foreign->kind) {
    case FOREIGN_VOID:
        return types->nothing;
    case FOREIGN_INTEGER:
    case FOREIGN_FLOAT:
        return import_number(types, foreign, name);
    case FOREIGN_POINTER:
        return type_pointer(types, import(types, foreign->target, depth + 1));
    case FOREIGN_ARRAY: {
        struct type *element = import(types, foreign->target, depth + 1);
        if (type_size(element) == 0)
            return import_bytes(types, foreign);
        return type_array(types, element, MIN(foreign->size, TYPE_SIZE_LIMIT) / type_size(element));
    }
    default: {
        enum type_kind kind = foreign->kind == FOREIGN_UNION ? TYPE_UNION : TYPE_STRUCT;
        bool is_known = (kind == TYPE_UNION || foreign->kind == FOREIGN_STRUCT) && foreign->size <= TYPE_SIZE_LIMIT;
        struct type *record = type_new(types, kind, name, is_known ? foreign->size : 0);
        record->is_incomplete = !is_known;
        record->unread = is_known ? foreign : NULL;
        return record;
    }
    }
}

static struct type *import(struct types *types, const struct foreign_type *foreign, unsigned depth) {
    if (!foreign || depth > NESTING_LIMIT)
        return types->nothing;
    uintptr_t key = (uintptr_t)foreign;
    struct type *type = map_get(&types->imported, &key, sizeof(key));
    if (!type) {
        type = import_new(types, foreign, depth);
        map_put(&types->imported, &key, sizeof(key), type);
    }
    return type;
}

struct type *type_import(struct types *types, const struct foreign_type *foreign) {
    return import(types, foreign, 0);
}

void type_import_members(struct types *types, struct type *record) {
    const struct foreign_type *foreign = record->unread;
    record->unread = NULL;
    for (size_t i = 0; foreign && i < foreign->member_count; i++) {
        const struct foreign_member *from = &foreign->members[i];
        struct member member = {.name = from->name ? from->name : "",
                                .type = type_import(types, from->type),
                                .bit_offset = from->bit_offset,
                                .bit_width = from->bit_width,
                                .is_bit_field = from->bit_width != 0};
        uint64_t bits = member.is_bit_field ? member.bit_width : type_size(member.type) * 8;
        bool fits = member.bit_offset <= record->size * 8 && bits <= record->size * 8 - member.bit_offset;
        if (fits && (!member.is_bit_field || (type_is(member.type, TYPE_INTEGER) && bits <= 64)))
            VECTOR_PUSH_IN(types->arena, &record->members, member);
    }
}

static enum foreign_kind export_kind(const struct type *type) {
    switch (type->real->kind) {
    case TYPE_INTEGER:
        return FOREIGN_INTEGER;
    case TYPE_FLOAT:
        return FOREIGN_FLOAT;
    case TYPE_POINTER:
        return FOREIGN_POINTER;
    case TYPE_ARRAY:
    case TYPE_STRING:
        return FOREIGN_ARRAY;
    case TYPE_STRUCT:
        return FOREIGN_STRUCT;
    case TYPE_UNION:
        return FOREIGN_UNION;
    default:
        return FOREIGN_OPAQUE;
    }
}

/* print() follows no pointer, so a pointer's target is left opaque. */
static const struct foreign_type *export_target(struct types *types, struct type *real) {
    if (real->kind != TYPE_POINTER)
        return real->target ? type_export(types, real->target) : NULL;
    struct foreign_type *opaque = ARENA_NEW(types->arena, struct foreign_type);
    *opaque = (struct foreign_type){.kind = FOREIGN_OPAQUE, .name = type_name(types, real->target)};
    return opaque;
}

const struct foreign_type *type_export(struct types *types, struct type *type) {
    if (type->exported)
        return type->exported;
    struct type *real = type->real;
    type_import_members(types, real);
    struct foreign_type *foreign = ARENA_NEW(types->arena, struct foreign_type);
    struct foreign_member *members = ARENA_ARRAY(types->arena, struct foreign_member, real->members.count);
    type->exported = foreign;
    *foreign = (struct foreign_type){.kind = export_kind(type),
                                     .name = type_name(types, type),
                                     .size = real->size,
                                     .is_signed = real->is_signed,
                                     .target = export_target(types, real),
                                     .members = members};
    VECTOR_EACH (member, &real->members)
        if (*member->name || !member->is_bit_field)
            members[foreign->member_count++] = (struct foreign_member){member->name, type_export(types, member->type),
                                                                       member->bit_offset, member->bit_width};
    return foreign;
}
