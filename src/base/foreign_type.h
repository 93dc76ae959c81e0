/* base/foreign_type.h: the type of a probe's argument, as a provider hands it to the compiler.
 * Types form a graph with cycles, owned by whoever read them. Equal pointers are the same type. */
#pragma once

#include "base/stability.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum foreign_kind {
    FOREIGN_VOID,
    FOREIGN_INTEGER, /* enumerations too */
    FOREIGN_FLOAT,
    FOREIGN_POINTER,
    FOREIGN_ARRAY,
    FOREIGN_STRUCT,
    FOREIGN_UNION,
    FOREIGN_OPAQUE, /* a function, or a struct that is only declared */
    FOREIGN_TEXT,   /* `name` is a D type name for the compiler to parse, such as "char *" */
};

struct foreign_member {
    const char *name; /* empty for an anonymous member or a base class, whose own members are then visible */
    const struct foreign_type *type;
    uint64_t bit_offset;
    uint32_t bit_width; /* 0 unless it is a bit-field */
};

struct foreign_type {
    enum foreign_kind kind;
    const char *name; /* as C spells it: "struct node *" */
    uint64_t size;
    bool is_signed;
    const struct foreign_type *target; /* what a pointer points to, or an array's element */
    const struct foreign_member *members;
    size_t member_count;
};

/* What `args[i]` means. */
struct foreign_argument {
    const struct foreign_type *native;
    const struct foreign_type *translated; /* NULL, or the type that a translator makes of `native` */
    uint32_t index; /* which of the site's argument locations holds the value, or a struct's address */
};

struct foreign_signature {
    const struct foreign_argument *arguments;
    size_t count;
    const char *declarations;                   /* NULL, or D declarations that the FOREIGN_TEXT names need */
    const struct provider_stability *stability; /* NULL, or what the provider's file declared */
};
