/* base/json_writer.h: writes JSON as it goes, into a text that the caller may empty at any point.
 * The writer places commas and colons; the caller balances the brackets. Integers keep all 64 bits. The output is
 * valid UTF-8 whatever the input, and can stand inside an HTML script element. */
#pragma once

#include "base/text.h"

struct json_writer {
    struct text *out;
    bool needs_comma;
};

void json_begin_object(struct json_writer *json);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json);
void json_end_array(struct json_writer *json);
/* Ends a top-level value with a newline. */
void json_end_line(struct json_writer *json);
/* Returns `json`, so that a member is one line: json_write_int(json_key(json, "pid"), pid). */
struct json_writer *json_key(struct json_writer *json, const char *key);

/* NULL gives null. A byte that is not part of valid UTF-8 gives U+FFFD. */
void json_write_string(struct json_writer *json, const char *string);
void json_write_text(struct json_writer *json, const char *bytes, size_t length);
/* A string of two hexadecimal digits for each byte. */
void json_write_hex(struct json_writer *json, const void *bytes, size_t length);
void json_write_int(struct json_writer *json, int64_t value);
void json_write_uint(struct json_writer *json, uint64_t value);
/* An infinity or a NaN gives null. */
void json_write_double(struct json_writer *json, double value);
void json_write_bool(struct json_writer *json, bool value);
void json_write_null(struct json_writer *json);
/* A value that is JSON already. */
void json_write_raw(struct json_writer *json, const char *value, size_t length);
