/* consume/print_format.c: the conversions of printf() and printa(). Integers and strings, the hot ones, bypass libc. */
#include "base/clock.h"
#include "base/digits.h"
#include "consume/histogram.h"
#include "consume/print.h"

#include <stdio.h>

/* A width may come from the traced program. */
enum { WIDTH_LIMIT = 1 << 16 };

/* A piece with its `*`s filled in. */
struct conversion {
    const struct format_piece *piece;
    int width;     /* negative to pad on the right */
    int precision; /* negative if there is none */
};

static int take_amount(int amount, struct format_arguments *arguments) {
    int64_t taken = amount;
    if (amount == FORMAT_FROM_ARGUMENT)
        taken = arguments->next != arguments->end ? (int32_t)(arguments->next++)->words[0] : 0;
    return (int)MAX(-WIDTH_LIMIT, MIN(taken, WIDTH_LIMIT));
}

static const char *sign_of(const struct format_piece *piece, bool negative) {
    if (negative)
        return "-";
    if (piece->plus)
        return "+";
    return piece->space ? " " : "";
}

static void lay_out_number(struct text *out, const struct conversion *conversion, const char *prefix,
                           const char *digits, size_t digit_count) {
    size_t prefix_length = prefix[0] ? 1 + (prefix[1] != '\0') : 0;
    size_t room = magnitude_of(conversion->width);
    size_t length = prefix_length + MAX(digit_count, (size_t)MAX(conversion->precision, 0));
    if (conversion->piece->zero && conversion->width > 0 && conversion->precision < 0)
        length = MAX(length, room);
    char *place = text_extend(out, MAX(length, room));
    if (room > length) {
        memset(place, ' ', room);
        place += conversion->width > 0 ? room - length : 0;
    }
    if (length > digit_count) {
        memset(place, '0', length - digit_count);
        memcpy(place, prefix, prefix_length);
    }
    memcpy(place + length - digit_count, digits, digit_count);
}

static void convert_integer(struct text *out, const struct conversion *conversion, const struct value *value) {
    const struct format_piece *piece = conversion->piece;
    char letter = piece->conversion;
    uint64_t number = value_unsigned(value);
    unsigned base = 10;
    const char *prefix = "";
    if (letter == 'i' || (letter == 'd' && value->type->is_signed)) {
        int64_t signed_number = value_signed(value);
        number = magnitude_of(signed_number);
        prefix = sign_of(piece, signed_number < 0);
    } else if (letter == 'o') {
        base = 8;
    } else if (letter != 'd' && letter != 'u') {
        base = 16;
        if (piece->alternate && number)
            prefix = letter == 'X' ? "0X" : "0x";
    }
    char buffer[DIGITS_LIMIT];
    char *end = buffer + sizeof(buffer);
    char *first = digits_before(end, number, base, letter == 'X');
    if (base == 8 && piece->alternate && number)
        *--first = '0';
    lay_out_number(out, conversion, prefix, first, (size_t)(end - first));
}

/* As in DTrace, a precision of 0 is none. */
static void convert_text(const struct printer *printer, const struct conversion *conversion, const char *bytes,
                         size_t length) {
    if (conversion->precision > 0)
        length = MIN(length, (size_t)conversion->precision);
    print_text(printer, bytes, length, conversion->width);
}

static void append_escaped(struct text *out, const char *bytes, size_t length) {
    static const char special[] = "\a\b\f\n\r\t\v\"\\";
    static const char letters[] = "abfnrtv\"\\0";
    for (size_t i = 0; i < length; i++) {
        const char *found = strchr(special, bytes[i]);
        if (found)
            text_append(out, (char[]){'\\', letters[found - special]}, 2);
        else if (bytes[i] >= ' ' && bytes[i] <= '~')
            text_append_char(out, bytes[i]);
        else
            text_printf(out, "\\%03o", (unsigned char)bytes[i]);
    }
}

static void append_code_point(struct text *out, uint32_t code) {
    if (code > 0x10ffff)
        code = 0xfffd;
    int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text_append_char(out, (char)((trailing ? 0xf80U >> trailing & 0xf0 : 0) | code >> (6 * trailing)));
    while (trailing-- > 0)
        text_append_char(out, (char)(0x80 | (code >> (6 * trailing) & 0x3f)));
}

static void append_wide(struct text *out, const struct value *value) {
    for (size_t i = 0; i + sizeof(uint32_t) <= value->length; i += sizeof(uint32_t)) {
        uint32_t code = 0;
        memcpy(&code, value->bytes + i, sizeof(code));
        if (code == 0)
            break;
        append_code_point(out, code);
    }
}

static void append_time(struct text *out, uint64_t nanoseconds, bool for_mail) {
    time_t seconds = (time_t)((int64_t)nanoseconds / (int64_t)SECOND);
    struct tm local = {0};
    localtime_r(&seconds, &local);
    char text[64];
    text_append(out, text, strftime(text, sizeof(text), for_mail ? "%a, %d %b %Y %T %Z" : "%Y %b %e %T", &local));
}

static bool is_wide(const struct format_piece *piece) {
    return piece->length[0] == 'l' || piece->length[0] == 'w';
}

/* The conversions that make a text of their own, which is then cut and padded as a string is. */
static void convert_through_text(const struct printer *printer, const struct conversion *conversion,
                                 const struct value *value) {
    struct text text = {0};
    char letter = conversion->piece->conversion;
    if (letter == 'S')
        append_escaped(&text, value->bytes, MIN(value_text_length(value) + 1, value->type->size));
    else if (letter == 'C')
        append_escaped(&text, value->bytes, 1);
    else if (letter == 'Y' || letter == 'T')
        append_time(&text, value->words[0], letter == 'T');
    else
        append_wide(&text, value);
    convert_text(printer, conversion, text_string(&text), text.length);
    text_free(&text);
}

static void convert_float(struct text *out, const struct conversion *conversion, const struct value *value) {
    const struct format_piece *piece = conversion->piece;
    char format[16];
    snprintf(format, sizeof(format), "%%%s%s%s*.*L%c", sign_of(piece, false), piece->zero ? "0" : "",
             piece->alternate ? "#" : "", piece->conversion);
    text_printf(out, format, conversion->width, conversion->precision,
                value_float(value->bytes, MIN(value->length, value->type->size)));
}

static void convert_character(const struct printer *printer, const struct conversion *conversion,
                              const struct value *value) {
    /* `printf("%c[1m", 27)` is how scripts reach the terminal, and one character alone commands nothing. */
    struct printer raw = print_into(printer, printer->out);
    print_text(&raw, value->bytes, 1, conversion->width);
}

static void convert_address(const struct printer *printer, const struct conversion *conversion,
                            const struct value *value) {
    const struct trace_names *names = printer->symbols->names;
    uint32_t space =
        conversion->piece->conversion == 'A' && names->only_space ? names->only_space(names->self) : TRACE_KERNEL_SPACE;
    const char *text = value->type->kind == IR_VALUE_SYMBOL
                           ? print_symbol_text(printer, value)
                           : symbols_name(printer->symbols, space, value_unsigned(value), IR_SYMBOL_ADDRESS)->text;
    convert_text(printer, conversion, text, strlen(text));
}

static void convert(const struct printer *printer, const struct conversion *conversion, const struct value *value) {
    switch (conversion->piece->conversion) {
    case 's':
    case 'c':
        if (is_wide(conversion->piece))
            convert_through_text(printer, conversion, value);
        else if (conversion->piece->conversion == 's')
            convert_text(printer, conversion, value->bytes, value_text_length(value));
        else
            convert_character(printer, conversion, value);
        break;
    case 'S':
    case 'C':
    case 'Y':
    case 'T':
        convert_through_text(printer, conversion, value);
        break;
    case 'a':
    case 'A':
        convert_address(printer, conversion, value);
        break;
    case 'k': /* a width to the left is the indent */
        print_stack(printer, value->words[0], (size_t)MAX(-conversion->width, 0), MAX(conversion->width, 0));
        break;
    case 'e':
    case 'E':
    case 'f':
    case 'g':
    case 'G':
        convert_float(printer->out, conversion, value);
        break;
    default:
        convert_integer(printer->out, conversion, value);
    }
}

/* Each %@ takes the next column, and stays with the last. */
static void convert_total(const struct printer *printer, const struct conversion *conversion,
                          struct format_arguments *arguments) {
    size_t column = MIN(arguments->column, arguments->rows->column_count - 1);
    arguments->column++;
    const struct ir_aggregation *aggregation = arguments->rows->columns[column]->aggregation;
    const struct total *total = arguments->row->cells[column].total;
    if (aggregation_has_buckets(aggregation)) {
        histogram_print(printer->out, printer->options, aggregation, total);
        return;
    }
    struct ir_value_type type = {IR_VALUE_INTEGER, sizeof(int64_t), .is_signed = aggregation->function != IR_COUNT};
    uint64_t number = (uint64_t)total_value(aggregation, total->state, total->normal);
    convert(printer, conversion, &(struct value){.type = &type, .words = &number, .length = sizeof(number)});
}

void print_conversion(const struct printer *printer, const struct format_piece *piece,
                      struct format_arguments *arguments) {
    struct conversion conversion = {piece, 0, -1};
    if (piece->width != FORMAT_ABSENT)
        conversion.width = take_amount(piece->width, arguments);
    if (piece->left && conversion.width > 0)
        conversion.width = -conversion.width;
    if (piece->precision != FORMAT_ABSENT)
        conversion.precision = take_amount(piece->precision, arguments);
    if (piece->aggregation && arguments->row)
        convert_total(printer, &conversion, arguments);
    else if (arguments->next != arguments->end)
        convert(printer, &conversion, arguments->next++);
}

void print_format(const struct printer *printer, const struct format *format, struct format_arguments arguments) {
    VECTOR_EACH (piece, &format->pieces) {
        if (piece->literal[0] && !piece->literal[1])
            text_append_char(printer->out, piece->literal[0]);
        else if (piece->literal[0])
            text_append_string(printer->out, piece->literal);
        if (piece->conversion)
            print_conversion(printer, piece, &arguments);
    }
}
