#include "recording/track.h"

#include "base/digits.h"

#include <inttypes.h>

const char *track_kind_word(enum track_kind kind) {
    static const char *const words[TRACK_KINDS] = {"point",     "interval", "calls",       "value",
                                                   "assertion", "samples",  "allocations", "log"};
    return words[kind];
}

const char *column_type_word(enum column_type type) {
    static const char *const words[COLUMN_TYPES] = {"int",    "uint",   "pointer", "bytes",   "time",
                                                    "double", "string", "symbol",  "selector"};
    return words[type];
}

static void append_grouped(struct text *out, uint64_t number) {
    char buffer[DIGITS_LIMIT];
    char *end = buffer + sizeof(buffer);
    for (const char *digit = digits_before(end, number, 10, false); digit < end; digit++) {
        text_append_char(out, *digit);
        if (end - digit > 1 && (end - digit) % 3 == 1)
            text_append_char(out, ',');
    }
}

/* To three digits, in the largest unit that leaves one before the point. */
static void append_scaled(struct text *out, uint64_t number, double step, const char *const *units) {
    double scaled = (double)number;
    size_t unit = 0;
    for (; scaled >= step && units[unit + 1]; unit++)
        scaled /= step;
    int decimals = unit == 0 ? 0 : (scaled < 99.95) + (scaled < 9.995);
    text_printf(out, "%.*f %s", decimals, scaled, units[unit]);
}

void quantity_describe(struct text *out, enum column_type unit, int64_t quantity) {
    static const char *const times[] = {"ns", "us", "ms", "s", NULL};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    if (quantity < 0)
        text_append_char(out, '-');
    if (unit == COLUMN_TIME)
        append_scaled(out, magnitude_of(quantity), 1000, times);
    else if (unit == COLUMN_BYTES)
        append_scaled(out, magnitude_of(quantity), 1024, sizes);
    else
        append_grouped(out, magnitude_of(quantity));
}

void datum_describe(struct text *out, enum column_type type, const struct datum *datum) {
    if (type == COLUMN_TIME || type == COLUMN_BYTES)
        quantity_describe(out, type, datum->integer);
    else
        datum_spell(out, type, datum);
}

void datum_spell(struct text *out, enum column_type type, const struct datum *datum) {
    switch (type) {
    case COLUMN_INT:
    case COLUMN_BYTES:
    case COLUMN_TIME:
        return digits_append_signed(out, datum->integer);
    case COLUMN_UINT:
        return digits_append_unsigned(out, datum->bits);
    case COLUMN_POINTER:
        return text_printf(out, "0x%" PRIx64, datum->bits);
    case COLUMN_DOUBLE:
        return text_printf(out, "%.15g", datum->real);
    default:
        return text_append_string(out, datum->text ? datum->text : "");
    }
}
