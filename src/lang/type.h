/* lang/type.h: D's types, laid out as C lays them out on LP64.
 * A typedef is a type of its own that has only a name; every question about it is put to its `real` type. */
#pragma once

#include "base/foreign_type.h"
#include "base/map.h"

enum type_kind {
    TYPE_UNKNOWN, /* of a mistake already reported, or of args[] in a draft; it is accepted everywhere */
    TYPE_VOID,
    TYPE_INTEGER, /* enumerations too */
    TYPE_FLOAT,
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_STRING,
    TYPE_STRUCT,
    TYPE_UNION,
    TYPE_FUNCTION,
    TYPE_STACK,
    TYPE_SYMBOL,
    TYPE_DYNAMIC, /* of what has no value: an aggregation, an aggregating function, a translated pointer */
    TYPE_ALIAS,
};

enum symbol_detail { DETAIL_ADDRESS, DETAIL_FUNCTION, DETAIL_MODULE, DETAIL_COUNT };

struct member {
    const char *name; /* empty for an anonymous struct or union, and for padding */
    struct type *type;
    uint64_t bit_offset;
    uint32_t bit_width;
    bool is_bit_field;
    uint64_t alignment; /* asked for by an attribute, or 0 */
};

struct type {
    enum type_kind kind;
    const char *name; /* NULL for what is spelled from its target */
    struct type *real;
    struct type *target; /* of a pointer, an array or a string */
    uint64_t size, alignment;
    uint64_t count; /* of an array's elements; 0 if it is not given */
    uint32_t depth; /* of the types that it is made from */
    bool is_signed, is_boolean, is_enumeration;
    bool is_incomplete; /* only its tag is known */
    bool is_kernel;     /* a kernel stack or symbol, or a struct that only the kernel could read */
    enum symbol_detail detail;
    VECTOR(struct member) members;

    struct type *pointer;                /* to this, once it was asked for */
    const struct foreign_type *unread;   /* where the members are, until they are first needed */
    const struct foreign_type *exported; /* see type_export */
};

enum integer_rank { RANK_CHAR, RANK_SHORT, RANK_INT, RANK_LONG, RANK_LONG_LONG, RANK_COUNT };

struct types {
    struct arena *arena;
    struct type *unknown, *nothing, *dynamic, *function, *string, *boolean;
    struct type *signed_integers[RANK_COUNT], *unsigned_integers[RANK_COUNT];
    struct type *character, *integer, *int64, *uint64, *size;
    struct type *floats[3]; /* float, double, long double */
    struct type *user_stack, *kernel_stack;
    struct type *user_symbols[DETAIL_COUNT], *kernel_symbols[DETAIL_COUNT];
    struct type *kernel_thread;
    struct map imported; /* from the address of a foreign type */
};

void types_open(struct types *types, struct arena *arena, uint64_t string_size);
void types_close(struct types *types);

struct type *type_new(struct types *types, enum type_kind kind, const char *name, uint64_t size);
struct type *type_alias(struct types *types, const char *name, struct type *type);
struct type *type_pointer(struct types *types, struct type *target);
struct type *type_array(struct types *types, struct type *element, uint64_t count);
/* Places the members of a struct or union, and completes it. */
void type_lay_out(struct type *record, bool is_packed, uint64_t alignment);
/* Looks inside anonymous members too; the offset in `found` is from the start of `record`. */
bool type_find_member(struct types *types, struct type *record, const char *name, struct member *found);

const char *type_name(struct types *types, const struct type *type);
/* Whether values of the two are laid out alike and mean the same, whatever typedefs name them. */
bool type_equals(const struct type *a, const struct type *b);
/* C's integer promotion, and its usual arithmetic conversions. */
struct type *type_promote(struct types *types, struct type *type);
struct type *type_common(struct types *types, struct type *a, struct type *b);
/* The value that an integer type holds for these bits. */
int64_t type_wrap(const struct type *type, int64_t value);

/* A provider's type as D's, and D's as print() needs it. */
struct type *type_import(struct types *types, const struct foreign_type *foreign);
void type_import_members(struct types *types, struct type *record);
const struct foreign_type *type_export(struct types *types, struct type *type);

static inline bool type_is(const struct type *type, enum type_kind kind) {
    return type->real->kind == kind;
}

static inline uint64_t type_size(const struct type *type) {
    return type->real->size;
}

static inline bool type_is_record(const struct type *type) {
    return type_is(type, TYPE_STRUCT) || type_is(type, TYPE_UNION);
}

static inline bool type_is_scalar(const struct type *type) {
    return type_is(type, TYPE_INTEGER) || type_is(type, TYPE_POINTER);
}

static inline bool type_is_character(const struct type *type) {
    return type_is(type, TYPE_INTEGER) && type_size(type) == 1 && !type->real->is_boolean;
}

/* A pointer, an array or a string. */
static inline bool type_has_target(const struct type *type) {
    return type->real->target != NULL;
}

static inline bool type_points_to_void(const struct type *type) {
    return type_is(type, TYPE_POINTER) && type_is(type->real->target, TYPE_VOID);
}

static inline bool type_holds_text(const struct type *type) {
    return type_has_target(type) && type_is_character(type->real->target);
}

/* Arithmetic on `int` is not cut to 32 bits until the result is stored, cast or recorded. C leaves that overflow
 * undefined, and scripts written for DTrace count on `5 * 1000000000` being what it says. */
static inline bool type_is_int(const struct type *type) {
    return type_is(type, TYPE_INTEGER) && type_size(type) == 4 && type->real->is_signed;
}
