#include "base/json_writer.h"

#include "base/digits.h"
#include "base/utf8.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void begin_value(struct json_writer *json) {
    if (json->needs_comma)
        text_append_char(json->out, ',');
    json->needs_comma = true;
}

static void punctuate(struct json_writer *json, char mark, bool ends_value) {
    text_append_char(json->out, mark);
    json->needs_comma = ends_value;
}

void json_begin_object(struct json_writer *json) {
    begin_value(json);
    punctuate(json, '{', false);
}

void json_end_object(struct json_writer *json) {
    punctuate(json, '}', true);
}

void json_begin_array(struct json_writer *json) {
    begin_value(json);
    punctuate(json, '[', false);
}

void json_end_array(struct json_writer *json) {
    punctuate(json, ']', true);
}

void json_end_line(struct json_writer *json) {
    punctuate(json, '\n', false);
}

struct json_writer *json_key(struct json_writer *json, const char *key) {
    json_write_string(json, key);
    punctuate(json, ':', false);
    return json;
}

static void append_escape(struct text *out, unsigned char byte) {
    if (byte == '"' || byte == '\\')
        text_append(out, (char[]){'\\', (char)byte}, 2);
    else if (byte == '\n')
        text_append_string(out, "\\n");
    else if (byte == '\t')
        text_append_string(out, "\\t");
    else
        text_printf(out, "\\u%04x", byte < 0x80 ? byte : 0xfffd);
}

/* How many bytes at the start stand for themselves. */
static size_t plain_length(const char *bytes, size_t length) {
    size_t plain = 0;
    while (plain < length) {
        unsigned char byte = (unsigned char)bytes[plain];
        size_t step = byte < 0x80 ? byte >= ' ' && byte != '"' && byte != '\\' && byte != '<' && byte != 0x7f
                                  : utf8_length(bytes + plain, length - plain);
        if (step == 0)
            break;
        plain += step;
    }
    return plain;
}

void json_write_text(struct json_writer *json, const char *bytes, size_t length) {
    begin_value(json);
    text_append_char(json->out, '"');
    for (size_t done = 0; done < length;) {
        size_t plain = plain_length(bytes + done, length - done);
        text_append(json->out, bytes + done, plain);
        done += plain;
        if (done < length)
            append_escape(json->out, (unsigned char)bytes[done++]);
    }
    text_append_char(json->out, '"');
}

void json_write_string(struct json_writer *json, const char *string) {
    if (string)
        json_write_text(json, string, strlen(string));
    else
        json_write_null(json);
}

void json_write_hex(struct json_writer *json, const void *bytes, size_t length) {
    begin_value(json);
    char *place = text_extend(json->out, 2 * length + 2);
    memset(place, '0', 2 * length + 2);
    place[0] = place[2 * length + 1] = '"';
    for (size_t i = 0; i < length; i++)
        digits_before(place + 2 * i + 3, ((const unsigned char *)bytes)[i], 16, false);
}

void json_write_int(struct json_writer *json, int64_t value) {
    begin_value(json);
    digits_append_signed(json->out, value);
}

void json_write_uint(struct json_writer *json, uint64_t value) {
    begin_value(json);
    digits_append_unsigned(json->out, value);
}

void json_write_double(struct json_writer *json, double value) {
    if (!isfinite(value)) {
        json_write_null(json);
        return;
    }
    char number[32];
    snprintf(number, sizeof(number), "%.15g", value);
    if (strtod(number, NULL) != value)
        snprintf(number, sizeof(number), "%.17g", value);
    json_write_raw(json, number, strlen(number));
}

void json_write_bool(struct json_writer *json, bool value) {
    json_write_raw(json, value ? "true" : "false", value ? 4 : 5);
}

void json_write_null(struct json_writer *json) {
    json_write_raw(json, "null", 4);
}

void json_write_raw(struct json_writer *json, const char *value, size_t length) {
    begin_value(json);
    text_append(json->out, value, length);
}
