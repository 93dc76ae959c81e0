#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void text_reserve(struct text *text, size_t length) {
    size_t needed = text->length + length + 1;
    if (!text->bytes || needed > text->capacity) {
        text->capacity = MAX(needed, MAX(64, text->capacity * 2));
        text->bytes = memory_resize(text->bytes, text->capacity, 1);
        text->bytes[text->length] = '\0';
    }
}

void text_append_string(struct text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_repeat(struct text *text, char character, size_t count) {
    memset(text_extend(text, count), character, count);
}

void text_vprintf(struct text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    char small[256];
    int length = vsnprintf(small, sizeof(small), format, again);
    va_end(again);
    if (length >= (int)sizeof(small))
        vsnprintf(text_extend(text, (size_t)length), (size_t)length + 1, format, arguments);
    else if (length > 0)
        text_append(text, small, (size_t)length);
}

void text_printf(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_truncate(struct text *text, size_t length) {
    if (length < text->length) {
        text->length = length;
        text->bytes[length] = '\0';
    }
}

void text_free(struct text *text) {
    free(text->bytes);
    *text = (struct text){0};
}

bool string_equals(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

bool string_starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && string_equals(string + length - suffix_length, suffix);
}

const char *path_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
