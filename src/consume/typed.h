/* consume/typed.h: reads the members of a value that print() recorded, by its type. */
#pragma once

#include "base/foreign_type.h"
#include "consume/value.h"

/* Types come from other programs' debug information, which may describe anything. */
enum { TYPED_DEPTH_LIMIT = 64 };

struct typed {
    const struct foreign_type *type;
    const char *bytes;
    size_t length;                 /* never beyond the recorded bytes */
    uint32_t bit_shift, bit_width; /* of a bit-field */
};

struct typed typed_of(const struct foreign_type *type, const struct value *value);
struct typed typed_member(struct typed whole, size_t index);
size_t typed_element_count(struct typed array);
struct typed typed_element(struct typed array, size_t index);
/* An integer or a pointer, extended with zeroes or with its sign. */
uint64_t typed_unsigned(struct typed integer);
int64_t typed_signed(struct typed integer);
bool typed_is_character(const struct foreign_type *type);
/* Whether it is an array of characters that holds a printable string, and then how long that is. */
bool typed_is_string(struct typed array, size_t *length);
