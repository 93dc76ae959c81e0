#include "base/format.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { WIDTH_LIMIT = 1 << 20, POINTER_DIGITS = 16 };

struct reader {
    const char *next;
    size_t number; /* of the conversion, from 1 */
    struct error *err;
};

static const char *read_literal(struct arena *arena, struct reader *reader) {
    struct text literal = {0};
    while (*reader->next && (reader->next[0] != '%' || reader->next[1] == '%')) {
        text_append_char(&literal, *reader->next);
        reader->next += *reader->next == '%' ? 2 : 1;
    }
    const char *copy = arena_strdup(arena, text_string(&literal));
    text_free(&literal);
    return copy;
}

static bool *flag_named(struct format_piece *piece, char name) {
    static const char names[] = "-+ 0#'@";
    bool *flags[] = {&piece->left,      &piece->plus,  &piece->space,      &piece->zero,
                     &piece->alternate, &piece->group, &piece->aggregation};
    const char *found = name ? strchr(names, name) : NULL;
    return found ? flags[found - names] : NULL;
}

/* A width or a precision. */
static bool read_amount(struct reader *reader, int *amount) {
    if (*reader->next == '*' || *reader->next == '?') {
        *amount = *reader->next++ == '*' ? FORMAT_FROM_ARGUMENT : POINTER_DIGITS;
        return true;
    }
    for (*amount = 0; isdigit((unsigned char)*reader->next); reader->next++) {
        *amount = *amount * 10 + (*reader->next - '0');
        if (*amount > WIDTH_LIMIT)
            return error_set(reader->err, "conversion #%zu is wider than the limit, %d", reader->number, WIDTH_LIMIT);
    }
    return true;
}

/* Flags may stand anywhere before the conversion's letter: both %@8d and %8@d are in use. */
static bool read_modifiers(struct reader *reader, struct format_piece *piece) {
    for (size_t length = 0; *reader->next;) {
        char next = *reader->next;
        bool *flag = flag_named(piece, next);
        if (flag) {
            *flag = true;
            reader->next++;
        } else if (next == '.' && piece->precision == FORMAT_ABSENT) {
            reader->next++;
            if (!read_amount(reader, &piece->precision))
                return false;
        } else if (strchr("123456789*?", next) && piece->width == FORMAT_ABSENT) {
            if (!read_amount(reader, &piece->width))
                return false;
        } else if (strchr("hlLjtzw", next) && length + 1 < sizeof(piece->length)) {
            piece->length[length++] = *reader->next++;
        } else {
            break;
        }
    }
    return true;
}

static bool read_conversion(struct reader *reader, struct format_piece *piece) {
    if (!read_modifiers(reader, piece))
        return false;
    piece->conversion = *reader->next;
    if (!piece->conversion) {
        error_set(reader->err, "the format ends in the middle of conversion #%zu", reader->number);
        return error_remedy(reader->err, "write %%%% for a percent sign");
    }
    if (piece->conversion == '$')
        return error_set(reader->err, "conversion #%zu is positional (%%n$), which D does not have", reader->number);
    if (!strchr("aAcCdeEfgGikopsSTuxXY", piece->conversion)) {
        error_set(reader->err, "conversion #%zu is unknown: %%%c", reader->number,
                  isprint((unsigned char)piece->conversion) ? piece->conversion : '?');
        return error_remedy(reader->err, "write %%%% for a percent sign");
    }
    reader->next++;
    return true;
}

struct format *format_parse(struct arena *arena, const char *text, struct error *err) {
    struct format *format = ARENA_NEW(arena, struct format);
    format->text = arena_strdup(arena, text);
    for (struct reader reader = {text, 1, err}; *reader.next; reader.number++) {
        struct format_piece piece = {
            .literal = read_literal(arena, &reader), .width = FORMAT_ABSENT, .precision = FORMAT_ABSENT};
        if (*reader.next == '%') {
            reader.next++;
            if (!read_conversion(&reader, &piece))
                return NULL;
        }
        VECTOR_PUSH_IN(arena, &format->pieces, piece);
    }
    return format;
}
