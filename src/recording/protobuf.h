/* recording/protobuf.h: writes the fields of protocol buffers. A nested message is built in a text of its own. */
#pragma once

#include "recording/wire.h"

void protobuf_number(struct text *out, unsigned field, uint64_t value);
void protobuf_double(struct text *out, unsigned field, double value);
/* Bytes that are not UTF-8, or that a terminal would obey, become escapes. */
void protobuf_string(struct text *out, unsigned field, const char *text);
/* Also for packed numbers. It empties `message`, for the next one. */
void protobuf_message(struct text *out, unsigned field, struct text *message);
