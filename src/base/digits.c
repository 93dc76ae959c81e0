#include "base/digits.h"

static char *decimal_before(char *end, uint64_t value) {
    for (; value >= 100; value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        *--end = (char)('0' + pair % 10);
        *--end = (char)('0' + pair / 10);
    }
    *--end = (char)('0' + value % 10);
    if (value >= 10)
        *--end = (char)('0' + value / 10);
    return end;
}

char *digits_before(char *end, uint64_t value, unsigned base, bool upper_case) {
    if (base == 10)
        return decimal_before(end, value);
    const char *digits = upper_case ? "0123456789ABCDEF" : "0123456789abcdef";
    unsigned shift = base == 16 ? 4 : 3;
    do {
        *--end = digits[value & (base - 1)];
        value >>= shift;
    } while (value);
    return end;
}

void digits_append_unsigned(struct text *text, uint64_t value) {
    char buffer[DIGITS_LIMIT];
    char *end = buffer + sizeof(buffer);
    const char *first = decimal_before(end, value);
    text_append(text, first, (size_t)(end - first));
}

void digits_append_signed(struct text *text, int64_t value) {
    if (value < 0)
        text_append_char(text, '-');
    digits_append_unsigned(text, magnitude_of(value));
}
