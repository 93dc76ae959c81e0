/* ir/output.h: what a script's records and aggregations hold, and what the consumer does with them.
 *
 * Keys and recorded values are packed one after another, each in whole 8-byte words and padded with zeroes. */
#pragma once

#include "lang/actions.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ir_value_kind {
    IR_VALUE_INTEGER,      /* a scalar; one word, already extended */
    IR_VALUE_FLOAT,        /* a scalar; one word, the bits of a float or a double by `size` */
    IR_VALUE_STRING,       /* a string place; its text and a NUL */
    IR_VALUE_BYTES,        /* a place; `size` bytes */
    IR_VALUE_USER_STACK,   /* a scalar; one word, the stack's id */
    IR_VALUE_KERNEL_STACK, /* likewise */
    IR_VALUE_SYMBOL,       /* a place; two words, an address space and an address */
};

enum ir_symbol_style {
    IR_SYMBOL_ADDRESS,  /* uaddr(): module`function+offset */
    IR_SYMBOL_FUNCTION, /* usym(), ufunc(): module`function */
    IR_SYMBOL_MODULE,   /* umod() */
};

struct ir_value_type {
    enum ir_value_kind kind;
    uint32_t size; /* of the D type */
    bool is_signed;
    bool is_pointer;
    bool is_text;   /* bytes that are an array of characters */
    bool is_kernel; /* a symbol from sym(), func() or mod() */
    enum ir_symbol_style symbol_style;
};

/* Each has the words of state that are named here, which add up across threads unless they are an extreme. */
enum ir_aggregating_function {
    IR_COUNT,      /* count */
    IR_SUM,        /* sum */
    IR_MIN,        /* the least value */
    IR_MAX,        /* the greatest value */
    IR_AVG,        /* count, and the 128-bit sum, low word first */
    IR_STDDEV,     /* the same, and the 192-bit sum of squares */
    IR_QUANTIZE,   /* a word for each bucket */
    IR_LQUANTIZE,  /* likewise */
    IR_LLQUANTIZE, /* likewise */
};

/* Bucket 63 holds 0, bucket 64 + n holds 2^n up to the next power, and bucket 62 - n holds -(2^n) down to the next. */
enum { IR_QUANTIZE_BUCKETS = 127, IR_QUANTIZE_ZERO_BUCKET = 63 };

struct ir_aggregation {
    const char *name; /* without the @ */
    enum ir_aggregating_function function;
    const struct ir_value_type *keys;
    uint32_t key_count;
    uint32_t word_count;
    /* lquantize() and llquantize(): bucket 0 holds what is below bounds[0], and bucket i + 1 holds from bounds[i] up
     * to the next bound. There are `word_count` - 1 bounds. */
    const int64_t *bounds;
    int64_t step; /* lquantize(): the distance between bounds */
};

/* An action's values are its arguments, and those that have a format keep it in `format`. The exceptions:
 *   TRACE       also stands for ustack(), usym() and the like as statements
 *   TRACEMEM    has the bytes, then perhaps how many of them to show
 *   PRINT       has `print_type` to show its value by
 *   PRINTA to DENORMALIZE have `aggregations`; TRUNC also has how many to keep, and NORMALIZE the divisor
 *   EXIT        only has the status: IR_EXIT does the stopping, without waiting for the consumer
 *   SPECULATE, COMMIT and DISCARD have a ticket from the speculation subroutines, or 0 for none. The consumer holds a
 *               record that speculates until its ticket is committed or discarded. */
enum ir_action_kind {
#define X(constant, ...) IR_ACTION_##constant,
    BUILTIN_RECORDED_ACTIONS(X)
#undef X
        IR_ACTION_EVENT, /* a script_action's values, with its `tag`; only the recorder asks for these */
};

/* Whether the action decides what later ones show, so that its record must not be dropped. */
static inline bool ir_action_controls(enum ir_action_kind kind) {
    return kind >= IR_ACTION_FREOPEN && kind != IR_ACTION_SPECULATE && kind != IR_ACTION_EVENT;
}

#define IR_TAG_STACK UINT32_MAX

struct ir_action {
    enum ir_action_kind kind;
    const struct ir_value_type *values;
    uint32_t value_count;
    const struct format *format;           /* see base/format.h; NULL if it has none */
    const struct foreign_type *print_type; /* see base/foreign_type.h */
    const uint32_t *aggregations;
    uint32_t aggregation_count;
    uint32_t tag;
};
