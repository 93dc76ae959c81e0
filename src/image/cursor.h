/* image/cursor.h: reads little-endian fields from bytes that may be damaged.
 * A read past the end gives 0 and sets `failed`, which stays set, so a parser checks once after many reads. */
#pragma once

#include "base/memory.h"

#include <string.h>

struct cursor {
    const uint8_t *next, *end;
    bool failed;
};

/* `bytes` may be NULL, which makes an empty cursor. */
static inline struct cursor cursor_over(const void *bytes, size_t size) {
    const uint8_t *start = bytes ? bytes : (const void *)"";
    return (struct cursor){start, start + (bytes ? size : 0), false};
}

static inline size_t cursor_left(const struct cursor *cursor) {
    return (size_t)(cursor->end - cursor->next);
}

static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size) {
    if (size > cursor_left(cursor)) {
        cursor->next = cursor->end;
        cursor->failed = true;
        return NULL;
    }
    cursor->next += size;
    return cursor->next - size;
}

/* Takes the next `size` bytes as a cursor of their own. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size) {
    struct cursor part = cursor_over(cursor_take(cursor, size), size);
    part.failed = cursor->failed;
    return part;
}

/* A copy that starts `offset` bytes further on. */
static inline struct cursor cursor_at(struct cursor cursor, uint64_t offset) {
    cursor_take(&cursor, offset);
    return cursor;
}

/* `size` is at most 8. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size) {
    uint64_t value = 0;
    const uint8_t *bytes = cursor_take(cursor, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline uint8_t cursor_byte(struct cursor *cursor) {
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed) {
    uint64_t value = 0;
    for (uint64_t shift = 0;; shift += 7) {
        uint8_t byte = cursor_byte(cursor);
        if (shift < 64)
            value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        return is_signed && (byte & 0x40) && shift + 7 < 64 ? value | UINT64_MAX << (shift + 7) : value;
    }
}

static inline uint64_t cursor_uleb(struct cursor *cursor) {
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor) {
    return (int64_t)cursor_leb128(cursor, true);
}

/* Gives "" on failure. */
static inline const char *cursor_string(struct cursor *cursor) {
    size_t length = cursor->next ? strnlen((const char *)cursor->next, cursor_left(cursor)) : 0;
    const uint8_t *string = cursor_take(cursor, length + 1);
    return string ? (const char *)string : "";
}
