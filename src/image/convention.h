/* image/convention.h: where the System V ABI puts a function's arguments and its result.
 * A value that is spread over registers is unreadable, but still takes its place. */
#pragma once

#include "image/debug_private.h"

/* What the arguments so far have used. */
struct convention {
    size_t integers, vectors;
    uint64_t stack;
};

/* Call it first: a result in memory takes a hidden argument. */
struct abi_location convention_result(struct convention *used, const struct debug_type *type);
/* At the function's entry. */
struct abi_location convention_next_argument(struct convention *used, const struct debug_type *type);
/* The same for an integer or a pointer. */
struct abi_location convention_next_word(struct convention *used);

/* Whether a D expression holds the value itself, not its address. */
static inline bool type_is_scalar(const struct foreign_type *type) {
    bool is_number = type->kind == FOREIGN_INTEGER || type->kind == FOREIGN_FLOAT;
    return (is_number || type->kind == FOREIGN_POINTER) && type->size <= 8 && __builtin_popcountll(type->size) == 1;
}

static inline bool type_is_aggregate(const struct foreign_type *type) {
    return type->kind == FOREIGN_STRUCT || type->kind == FOREIGN_UNION || type->kind == FOREIGN_ARRAY;
}
