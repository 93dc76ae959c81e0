/* consume/print_value.c: the default look of a traced value or a key. */
#include "base/digits.h"
#include "base/utf8.h"
#include "consume/print.h"

#include <inttypes.h>

enum { TRACE_TEXT_WIDTH = -33, KEY_TEXT_WIDTH = -50, NARROW_TEXT_WIDTH = 16, DUMP_ROW = 16 };

static void append_padded(struct text *out, const char *bytes, size_t length, int width) {
    size_t room = magnitude_of(width);
    if (room <= length) {
        text_append(out, bytes, length);
        return;
    }
    char *place = memset(text_extend(out, room), ' ', room);
    memcpy(width < 0 ? place : place + room - length, bytes, length);
}

void print_integer(struct text *out, uint64_t bits, bool is_signed, int width) {
    char buffer[DIGITS_LIMIT];
    char *end = buffer + sizeof(buffer);
    bool negative = is_signed && (int64_t)bits < 0;
    char *first = digits_before(end, negative ? -bits : bits, 10, false);
    if (negative)
        *--first = '-';
    append_padded(out, first, (size_t)(end - first), width);
}

/* Scripts clear the screen and set colours with string constants. */
static bool is_in_script(const struct ir_program *program, const char *bytes, size_t length) {
    const char *end = program->constants + program->constants_size;
    for (const char *constant = program->constants; constant < end;) {
        size_t constant_length = strnlen(constant, (size_t)(end - constant));
        if (constant_length == length && memcmp(constant, bytes, length) == 0)
            return true;
        constant += constant_length + 1;
    }
    return false;
}

void print_text(const struct printer *printer, const char *bytes, size_t length, int width) {
    if (!printer->output || !printer->output->is_terminal) {
        append_padded(printer->out, bytes, length, width);
        return;
    }
    struct text harmless = {0};
    output_append_harmless(&harmless, bytes, length);
    if (harmless.length == length || (printer->program->constants && is_in_script(printer->program, bytes, length)))
        append_padded(printer->out, bytes, length, width);
    else
        append_padded(printer->out, harmless.bytes, harmless.length, width);
    text_free(&harmless);
}

static void print_stack_line(const struct printer *printer, const char *text, size_t indent, int width) {
    text_repeat(printer->out, ' ', indent);
    print_text(printer, text, strlen(text), width);
    text_append_char(printer->out, '\n');
}

void print_stack(const struct printer *printer, uint64_t id, size_t indent, int width) {
    const struct named_stack *stack = symbols_stack(printer->symbols, id);
    text_append_char(printer->out, '\n');
    VECTOR_EACH (frame, &stack->frames) {
        if (printer->options->stacksymbols)
            print_stack_line(printer, (*frame)->text, indent, width);
        else if (!(*frame)->name.is_inlined)
            text_printf(printer->out, "%*s0x%" PRIx64 "\n", (int)indent, "", (*frame)->address);
    }
    if (stack->cut_short)
        print_stack_line(printer, "[stack cut short]", indent, width);
}

const char *print_symbol_text(const struct printer *printer, const struct value *symbol) {
    return symbols_name(printer->symbols, symbol->words[0], symbol->words[1], symbol->type->symbol_style)->text;
}

static void print_dump_row(struct text *out, size_t offset, const unsigned char *bytes, size_t length) {
    text_printf(out, "%10zx:", offset);
    size_t hex_width = 3 * DUMP_ROW + 2;
    char *place = memset(text_extend(out, hex_width + length + 1), ' ', hex_width);
    for (size_t i = 0; i < length; i++) {
        place[3 * i + 1] = '0';
        digits_before(place + 3 * i + 3, bytes[i], 16, false);
        place[hex_width + i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '.');
    }
    place[hex_width + length] = '\n';
}

void print_hex_dump(struct text *out, const char *bytes, size_t length) {
    if (length == 0)
        return;
    text_append_string(out, "\n             0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f  0123456789abcdef\n");
    for (size_t offset = 0; offset < length; offset += DUMP_ROW)
        print_dump_row(out, offset, (const unsigned char *)bytes + offset, MIN((size_t)DUMP_ROW, length - offset));
}

static bool is_readable(const char *bytes, size_t length) {
    for (size_t i = 0; i < length;) {
        unsigned char byte = (unsigned char)bytes[i];
        size_t step = byte < 0x7f ? byte >= ' ' || (byte >= '\a' && byte <= '\r') : utf8_length(bytes + i, length - i);
        /* The size of a string may have cut its last character in two. */
        if (step == 0 || byte == 0x7f)
            return byte >= 0xc2 && byte <= 0xf4 && i > 0 && length - i < 4;
        i += step;
    }
    return true;
}

/* An array of characters counts as text if nothing but zeroes follows it. */
static bool shows_as_text(const struct printer *printer, const struct value *value) {
    if (value->type->kind == IR_VALUE_BYTES && !value->type->is_text)
        return false;
    size_t length = value_text_length(value);
    for (size_t i = length; i < value->length; i++)
        if (value->bytes[i] || length == 0)
            return false;
    return !printer->options->rawbytes && is_readable(value->bytes, length);
}

static int integer_width(uint32_t size) {
    static const int widths[] = {[1] = 3, [2] = 5, [4] = 8};
    return size < COUNT_OF(widths) && widths[size] ? widths[size] : 16;
}

static void print_in_column(const struct printer *printer, const char *text, size_t length, int width) {
    text_repeat(printer->out, ' ', (width != 0) + (width < 0));
    print_text(printer, text, length, width);
}

/* With a `text_width` of 0, numbers and text stand bare. */
static void print_value(const struct printer *printer, const struct value *value, int text_width) {
    switch (value->type->kind) {
    case IR_VALUE_INTEGER:
        text_repeat(printer->out, ' ', text_width != 0);
        print_integer(printer->out, value->words[0], value->type->is_signed,
                      text_width ? integer_width(value->type->size) : 0);
        break;
    case IR_VALUE_FLOAT:
        text_printf(printer->out, text_width ? " %16Lg" : "%Lg",
                    value_float(value->bytes, MIN(value->length, value->type->size)));
        break;
    case IR_VALUE_STRING:
    case IR_VALUE_BYTES:
        if (shows_as_text(printer, value))
            print_in_column(printer, value->bytes, value_text_length(value), text_width);
        else
            print_hex_dump(printer->out, value->bytes, value->length + (value->type->kind == IR_VALUE_STRING));
        break;
    case IR_VALUE_USER_STACK:
    case IR_VALUE_KERNEL_STACK:
        print_stack(printer, value->words[0], printer->options->stackindent, 0);
        break;
    case IR_VALUE_SYMBOL: {
        const char *text = print_symbol_text(printer, value);
        print_in_column(printer, text, strlen(text), KEY_TEXT_WIDTH);
        break;
    }
    }
}

void print_trace(const struct printer *printer, const struct value *value) {
    print_value(printer, value, printer->options->quiet ? 0 : TRACE_TEXT_WIDTH);
}

void print_key(const struct printer *printer, const struct value *key, bool narrow) {
    print_value(printer, key, narrow ? NARROW_TEXT_WIDTH : KEY_TEXT_WIDTH);
}

int print_narrow_key_width(const struct ir_value_type *type) {
    if (type->kind == IR_VALUE_SYMBOL)
        return 2 - KEY_TEXT_WIDTH;
    return 1 + (type->kind == IR_VALUE_INTEGER ? integer_width(type->size) : NARROW_TEXT_WIDTH);
}
