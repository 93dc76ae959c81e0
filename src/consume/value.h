/* consume/value.h: one value out of a record or a key. The words came from the traced program, so reading checks them.
 * A value points into the words that it was read from. */
#pragma once

#include "base/memory.h"
#include "ir/output.h"

struct value {
    const struct ir_value_type *type;
    union {
        const uint64_t *words;
        const char *bytes;
    };
    size_t length; /* in bytes; a string's leaves out its NUL */
};

struct value_reader {
    const uint64_t *next, *end;
};

/* False if the words end before the value does. */
bool value_read(struct value_reader *reader, const struct ir_value_type *type, struct value *value);
/* The bytes that DTrace would set aside for it, which is what bufsize and specsize measure. */
uint64_t value_declared_size(const struct ir_value_type *type, uint32_t string_size);
/* An integer's low `size` bytes, extended with zeroes or with their sign. */
uint64_t value_unsigned(const struct value *value);
int64_t value_signed(const struct value *value);
/* Reads a float, a double or a long double, by `size`. */
long double value_float(const void *bytes, size_t size);
/* A string, or bytes up to their first NUL. */
size_t value_text_length(const struct value *value);
/* Orders two values of one kind as DTrace orders keys: integers as unsigned, the rest byte by byte. */
int value_compare(const struct value *a, const struct value *b);
