/* base/text.h: a growable run of bytes on the heap, and string tests. A zeroed text is empty. */
#pragma once

#include "base/memory.h"

#include <stdarg.h>
#include <string.h>

struct text {
    char *bytes; /* followed by a NUL once anything was appended */
    size_t length, capacity;
};

/* Makes room for `length` more bytes. */
void text_reserve(struct text *text, size_t length);

/* Lengthens the text by `length` bytes for the caller to fill. These three are inline for the printing of records. */
static inline char *text_extend(struct text *text, size_t length) {
    if (!text->bytes || text->capacity - text->length <= length)
        text_reserve(text, length);
    char *place = text->bytes + text->length;
    text->length += length;
    place[length] = '\0';
    return place;
}

static inline void text_append(struct text *text, const void *bytes, size_t length) {
    if (length)
        memcpy(text_extend(text, length), bytes, length);
}

static inline void text_append_char(struct text *text, char character) {
    *text_extend(text, 1) = character;
}

void text_append_string(struct text *text, const char *string);
void text_repeat(struct text *text, char character, size_t count);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprintf(struct text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void text_truncate(struct text *text, size_t length);
void text_free(struct text *text);

static inline const char *text_string(const struct text *text) {
    return text->bytes ? text->bytes : "";
}

bool string_equals(const char *a, const char *b);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);
/* What follows the last slash. */
const char *path_basename(const char *path);
