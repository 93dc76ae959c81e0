#include "lang/type.h"

#include "base/text.h"

enum { WORD = 8, LARGEST_ALIGNMENT = 16, ANONYMOUS_DEPTH_LIMIT = 16 };

struct type *type_new(struct types *types, enum type_kind kind, const char *name, uint64_t size) {
    struct type *type = ARENA_NEW(types->arena, struct type);
    bool is_natural = size > 0 && size <= LARGEST_ALIGNMENT && (size & (size - 1)) == 0;
    *type = (struct type){.kind = kind, .name = name, .real = type, .size = size, .alignment = is_natural ? size : 1};
    return type;
}

struct type *type_alias(struct types *types, const char *name, struct type *type) {
    struct type *alias = type_new(types, TYPE_ALIAS, name, 0);
    alias->real = type->real;
    return alias;
}

struct type *type_pointer(struct types *types, struct type *target) {
    if (!target->pointer) {
        target->pointer = type_new(types, TYPE_POINTER, NULL, WORD);
        target->pointer->target = target;
        target->pointer->depth = type_is_record(target) ? 1 : target->real->depth + 1;
    }
    return target->pointer;
}

struct type *type_array(struct types *types, struct type *element, uint64_t count) {
    struct type *array = type_new(types, TYPE_ARRAY, NULL, type_size(element) * count);
    array->target = element;
    array->count = count;
    array->alignment = element->real->alignment;
    array->depth = element->real->depth + 1;
    return array;
}

static void open_integers(struct types *types) {
    static const struct {
        const char *signed_name, *unsigned_name;
        uint64_t size;
    } ranks[RANK_COUNT] = {{"char", "unsigned char", 1},
                           {"short", "unsigned short", 2},
                           {"int", "unsigned int", 4},
                           {"long", "unsigned long", 8},
                           {"long long", "unsigned long long", 8}};
    for (size_t i = 0; i < RANK_COUNT; i++) {
        types->signed_integers[i] = type_new(types, TYPE_INTEGER, ranks[i].signed_name, ranks[i].size);
        types->signed_integers[i]->is_signed = true;
        types->unsigned_integers[i] = type_new(types, TYPE_INTEGER, ranks[i].unsigned_name, ranks[i].size);
    }
    types->character = types->signed_integers[RANK_CHAR];
    types->integer = types->signed_integers[RANK_INT];
    types->int64 = type_alias(types, "int64_t", types->signed_integers[RANK_LONG]);
    types->uint64 = type_alias(types, "uint64_t", types->unsigned_integers[RANK_LONG]);
    types->size = type_alias(types, "size_t", types->uint64);
    types->boolean = type_new(types, TYPE_INTEGER, "_Bool", 1);
    types->boolean->is_boolean = true;
}

static void open_stacks_and_symbols(struct types *types) {
    static const char *const user_names[DETAIL_COUNT] = {"user address", "user symbol", "user module"};
    static const char *const kernel_names[DETAIL_COUNT] = {"kernel address", "kernel symbol", "kernel module"};
    types->user_stack = type_new(types, TYPE_STACK, "user stack", WORD);
    types->kernel_stack = type_new(types, TYPE_STACK, "kernel stack", WORD);
    types->kernel_stack->is_kernel = true;
    for (enum symbol_detail detail = 0; detail < DETAIL_COUNT; detail++) {
        types->user_symbols[detail] = type_new(types, TYPE_SYMBOL, user_names[detail], 2 * (uint64_t)WORD);
        types->kernel_symbols[detail] = type_new(types, TYPE_SYMBOL, kernel_names[detail], 2 * (uint64_t)WORD);
        types->user_symbols[detail]->detail = types->kernel_symbols[detail]->detail = detail;
        types->kernel_symbols[detail]->is_kernel = true;
    }
}

void types_open(struct types *types, struct arena *arena, uint64_t string_size) {
    *types = (struct types){.arena = arena};
    open_integers(types);
    open_stacks_and_symbols(types);
    types->unknown = type_new(types, TYPE_UNKNOWN, "unknown", 0);
    types->nothing = type_new(types, TYPE_VOID, "void", 0);
    types->dynamic = type_new(types, TYPE_DYNAMIC, "dynamic object", 0);
    types->function = type_new(types, TYPE_FUNCTION, "function", 0);
    types->floats[0] = type_new(types, TYPE_FLOAT, "float", 4);
    types->floats[1] = type_new(types, TYPE_FLOAT, "double", 8);
    types->floats[2] = type_new(types, TYPE_FLOAT, "long double", 16);
    types->string = type_new(types, TYPE_STRING, "string", align_up(string_size, WORD));
    types->string->target = types->character;
    types->string->count = string_size;
    types->string->alignment = WORD;
    types->kernel_thread = type_new(types, TYPE_STRUCT, "struct task_struct", 0);
    types->kernel_thread->is_incomplete = types->kernel_thread->is_kernel = true;
}

void types_close(struct types *types) {
    map_free(&types->imported);
}

/* Where a member starts, given the first free bit. */
static uint64_t place_member(const struct member *member, uint64_t free_bit, uint64_t alignment, bool is_packed) {
    if (!member->is_bit_field)
        return align_up(free_bit, alignment * 8);
    uint64_t unit = member->type->real->alignment * 8;
    bool straddles = free_bit % unit + member->bit_width > unit;
    return member->bit_width == 0 || (straddles && !is_packed) ? align_up(free_bit, unit) : free_bit;
}

void type_lay_out(struct type *record, bool is_packed, uint64_t alignment) {
    uint64_t end = 0;
    record->alignment = MAX(alignment, 1);
    VECTOR_EACH (member, &record->members) {
        const struct type *type = member->type->real;
        uint64_t natural = is_packed && type->kind != TYPE_STRING ? 1 : type->alignment;
        uint64_t own = MAX(natural, member->alignment);
        member->bit_offset = record->kind == TYPE_UNION ? 0 : place_member(member, end, own, is_packed);
        end = MAX(end, member->bit_offset + (member->is_bit_field ? member->bit_width : type->size * 8));
        if (!member->is_bit_field || *member->name)
            record->alignment = MAX(record->alignment, own);
        record->depth = MAX(record->depth, type->depth + 1);
    }
    record->size = align_up(align_up(end, 8) / 8, record->alignment);
    record->is_incomplete = false;
}

static bool find_member(struct types *types, struct type *record, const char *name, struct member *found, int depth) {
    type_import_members(types, record);
    VECTOR_EACH (member, &record->members) {
        if (string_equals(member->name, name)) {
            *found = *member;
            return true;
        }
    }
    VECTOR_EACH (member, &record->members) {
        if (!*member->name && type_is_record(member->type) && depth < ANONYMOUS_DEPTH_LIMIT &&
            find_member(types, member->type->real, name, found, depth + 1)) {
            found->bit_offset += member->bit_offset;
            return true;
        }
    }
    return false;
}

bool type_find_member(struct types *types, struct type *record, const char *name, struct member *found) {
    return find_member(types, record->real, name, found, 0);
}

static void spell(const struct type *type, struct text *out) {
    if (type->name) {
        text_append_string(out, type->name);
    } else if (type->kind == TYPE_POINTER && type->target->kind == TYPE_FUNCTION) {
        text_append_string(out, "int (*)()"); /* D keeps no prototypes */
    } else if (type->kind == TYPE_POINTER) {
        spell(type->target, out);
        text_append_string(out, string_ends_with(text_string(out), "*") ? "*" : " *");
    } else {
        const struct type *element = type;
        while (element->kind == TYPE_ARRAY && !element->name)
            element = element->target;
        spell(element, out);
        text_append_char(out, ' ');
        for (; type != element; type = type->target)
            text_printf(out, "[%lu]", type->count);
    }
}

const char *type_name(struct types *types, const struct type *type) {
    if (type->name)
        return type->name;
    struct text name = {0};
    spell(type, &name);
    const char *copy = arena_strdup(types->arena, name.bytes);
    text_free(&name);
    return copy;
}

/* A struct may be known twice under one tag: from the script, and from the traced program. */
static bool records_equal(const struct type *a, const struct type *b) {
    bool is_anonymous = string_ends_with(a->name, " ");
    return !is_anonymous && string_equals(a->name, b->name) &&
           (a->size == b->size || a->is_incomplete || b->is_incomplete);
}

bool type_equals(const struct type *a, const struct type *b) {
    a = a->real;
    b = b->real;
    if (a == b || a->kind != b->kind)
        return a == b;
    switch (a->kind) {
    case TYPE_INTEGER:
    case TYPE_FLOAT:
        return a->size == b->size && a->is_signed == b->is_signed && a->is_boolean == b->is_boolean;
    case TYPE_POINTER:
    case TYPE_ARRAY:
        return a->count == b->count && type_equals(a->target, b->target);
    case TYPE_STRUCT:
    case TYPE_UNION:
        return records_equal(a, b);
    default:
        return false;
    }
}

struct type *type_promote(struct types *types, struct type *type) {
    return type_size(type) < type_size(types->integer) || (type->real->is_enumeration && type_is_int(type))
               ? types->integer
               : type;
}

struct type *type_common(struct types *types, struct type *a, struct type *b) {
    a = type_promote(types, a);
    b = type_promote(types, b);
    if (type_size(a) != type_size(b))
        return type_size(a) > type_size(b) ? a : b;
    return a->real->is_signed && !b->real->is_signed ? b : a;
}

int64_t type_wrap(const struct type *type, int64_t value) {
    type = type->real;
    if (type->is_boolean)
        return value != 0;
    if (type->size == 0 || type->size >= WORD)
        return value;
    unsigned unused = 64 - (unsigned)type->size * 8;
    uint64_t high = (uint64_t)value << unused;
    return type->is_signed ? (int64_t)high >> unused : (int64_t)(high >> unused);
}
