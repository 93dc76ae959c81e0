#include "recording/protobuf.h"

#include "consume/output.h"

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES };

void protobuf_number(struct text *out, unsigned field, uint64_t value) {
    WIRE_PUT(out, field << 3 | WIRE_VARINT, value);
}

void protobuf_double(struct text *out, unsigned field, double value) {
    wire_put(out, field << 3 | WIRE_FIXED64);
    text_append(out, &value, sizeof(value));
}

void protobuf_string(struct text *out, unsigned field, const char *text) {
    struct text harmless = {0};
    output_append_harmless(&harmless, text, strlen(text));
    protobuf_message(out, field, &harmless);
    text_free(&harmless);
}

void protobuf_message(struct text *out, unsigned field, struct text *message) {
    wire_put(out, field << 3 | WIRE_BYTES);
    wire_put_bytes(out, message->bytes, message->length);
    text_truncate(message, 0);
}
