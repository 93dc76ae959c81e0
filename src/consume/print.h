/* consume/print.h: values, formats and aggregations as text, laid out as DTrace lays them out. */
#pragma once

#include "base/foreign_type.h"
#include "base/format.h"
#include "consume/output.h"
#include "consume/record.h"
#include "consume/rows.h"

struct printer {
    struct text *out;
    struct output *output; /* NULL, or the output whose buffer `out` is */
    const struct ir_program *program;
    const struct options *options;
    struct symbols *symbols;
};

/* The same printer, writing into a text that goes to no output. */
static inline struct printer print_into(const struct printer *printer, struct text *out) {
    return (struct printer){out, NULL, printer->program, printer->options, printer->symbols};
}

/* In these a negative width pads on the right. */
void print_integer(struct text *out, uint64_t bits, bool is_signed, int width);
/* Text that the traced program may have chosen, which must not command a terminal. */
void print_text(const struct printer *printer, const char *bytes, size_t length, int width);
void print_stack(const struct printer *printer, uint64_t id, size_t indent, int width);
const char *print_symbol_text(const struct printer *printer, const struct value *symbol);

void print_trace(const struct printer *printer, const struct value *value);
void print_hex_dump(struct text *out, const char *bytes, size_t length);
/* A key of an aggregation. Beside a bar or a packed histogram, strings take less room. */
void print_key(const struct printer *printer, const struct value *key, bool narrow);
int print_narrow_key_width(const struct ir_value_type *type);
/* print(): the value with the names and types of its members. */
void print_typed(const struct printer *printer, const struct foreign_type *type, const struct value *value);

/* What the conversions of a format take, in order. Under printa() the values are the row's keys. */
struct format_arguments {
    const struct value *next, *end;
    const struct rows *rows;
    const struct row *row;
    size_t column;
};

static inline struct format_arguments record_format_arguments(const struct record_action *step) {
    return (struct format_arguments){.next = step->values, .end = step->values + step->action->value_count};
}

void print_format(const struct printer *printer, const struct format *format, struct format_arguments arguments);
/* One conversion, without the literal text before it. */
void print_conversion(const struct printer *printer, const struct format_piece *piece,
                      struct format_arguments *arguments);

/* By `format`, or in the default layout if it is NULL. */
void print_rows(const struct printer *printer, const struct rows *rows, const struct format *format);
