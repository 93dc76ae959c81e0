#include "recording/wire.h"

enum { VARINT_LIMIT = 10 };

void wire_put_all(struct text *out, const uint64_t *values, size_t count) {
    char *next = text_extend(out, count * VARINT_LIMIT);
    for (size_t i = 0; i < count; i++) {
        uint64_t value = values[i];
        for (; value >= 0x80; value >>= 7)
            *next++ = (char)(value | 0x80);
        *next++ = (char)value;
    }
    text_truncate(out, (size_t)(next - out->bytes));
}

void wire_put(struct text *out, uint64_t value) {
    wire_put_all(out, &value, 1);
}

void wire_put_bytes(struct text *out, const void *bytes, size_t size) {
    wire_put(out, size);
    if (size)
        text_append(out, bytes, size);
}

void wire_put_string(struct text *out, const char *string) {
    text_append_string(out, string ? string : "");
    text_append_char(out, '\0');
}

struct wire wire_get_bytes(struct wire *wire) {
    size_t size = wire_get_count(wire);
    struct wire part = wire_of(wire->next, size);
    part.has_failed = wire->has_failed;
    wire->next = part.end;
    return part;
}

const char *wire_get_string(struct wire *wire) {
    const char *string = (const char *)wire->next;
    const uint8_t *end = wire_left(wire) ? memchr(wire->next, '\0', wire_left(wire)) : NULL;
    if (!end) {
        wire_fail(wire);
        return "";
    }
    wire->next = end + 1;
    return string;
}
