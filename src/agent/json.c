/* agent/json.c: json(text, selector), which picks one value out of a JSON text.
 * A selector is keys and indexes, as in "a.b[2].c" or "a.b.2.c". A string comes without its quotes but with its
 * escapes; any other value comes as written. What is missing, malformed or cut short gives the empty string.
 * Each skip_ function returns what follows the thing at `next`, or NULL if that thing is not well formed. */
#include "agent/pure.h"
#include "agent/span.h"

#include <stddef.h>

SPAN_INLINE bool is_space(char character) {
    return character == ' ' || character == '\t' || character == '\n' || character == '\r';
}

SPAN_INLINE const char *skip_spaces(const char *next, const char *end) {
    while (next < end && is_space(*next))
        next++;
    return next;
}

SPAN_INLINE const char *skip_mark(const char *next, const char *end, char mark) {
    next = skip_spaces(next, end);
    return next < end && *next == mark ? skip_spaces(next + 1, end) : NULL;
}

SPAN_INLINE const char *skip_string(const char *next, const char *end) {
    if (next == end || *next != '"')
        return NULL;
    for (next++; next < end; next++) {
        if (*next == '"')
            return next + 1;
        if (*next != '\\')
            continue;
        if (++next == end)
            return NULL;
        for (int digits = *next == 'u' ? 4 : 0; digits > 0; digits--)
            if (++next == end || digit_value(*next) >= 16)
                return NULL;
    }
    return NULL;
}

SPAN_INLINE const char *skip_nested(const char *next, const char *end) {
    for (uint32_t depth = 0; next && next < end;) {
        char character = *next;
        next = character == '"' ? skip_string(next, end) : next + 1;
        if (character == '{' || character == '[')
            depth++;
        else if ((character == '}' || character == ']') && --depth == 0)
            return next;
    }
    return NULL;
}

/* A word of up to eight letters as one integer, so that comparing it needs no constant data. */
#define WORD4(a, b, c, d) ((uint64_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

SPAN_INLINE const char *skip_word(const char *next, const char *end) {
    uint64_t word = 0;
    for (; next < end && *next >= 'a' && *next <= 'z'; next++)
        word = word << 8 | (uint8_t)*next;
    bool known = word == WORD4('t', 'r', 'u', 'e') || word == WORD4('n', 'u', 'l', 'l') ||
                 word == (WORD4('f', 'a', 'l', 's') << 8 | 'e');
    return known ? next : NULL;
}

SPAN_INLINE const char *skip_digits(const char *next, const char *end) {
    const char *first = next;
    while (next < end && digit_value(*next) < 10)
        next++;
    return next > first ? next : NULL;
}

SPAN_INLINE const char *skip_number(const char *next, const char *end) {
    next = skip_digits(next + (*next == '-'), end);
    if (next && next < end && *next == '.')
        next = skip_digits(next + 1, end);
    if (next && next < end && (*next | 0x20) == 'e') {
        next++;
        next = skip_digits(next + (next < end && (*next == '+' || *next == '-')), end);
    }
    return next;
}

SPAN_INLINE const char *skip_value(const char *next, const char *end) {
    if (next == end)
        return NULL;
    if (*next == '"')
        return skip_string(next, end);
    if (*next == '{' || *next == '[')
        return skip_nested(next, end);
    next = *next >= 'a' ? skip_word(next, end) : skip_number(next, end);
    /* A number that runs to the end of the text may have been cut short. */
    bool is_whole = next && next < end && (is_space(*next) || *next == ',' || *next == '}' || *next == ']');
    return is_whole ? next : NULL;
}

SPAN_INLINE const char *find_member(const char *next, const char *end, struct span key) {
    for (next = skip_mark(next, end, '{'); next;) {
        const char *after = skip_string(next, end);
        if (!after)
            return NULL;
        bool found = after - next - 2 == key.length && span_has_at((struct span){next, after - next}, 1, key);
        next = skip_mark(after, end, ':');
        if (found || !next)
            return next;
        next = skip_value(next, end);
        next = next ? skip_mark(next, end, ',') : NULL;
    }
    return NULL;
}

SPAN_INLINE const char *find_element(const char *next, const char *end, struct span digits) {
    uint32_t index = 0;
    for (int64_t i = 0; i < digits.length; i++) {
        if (digit_value(digits.bytes[i]) >= 10 || index > UINT32_MAX / 16)
            return NULL;
        index = index * 10 + (uint32_t)digit_value(digits.bytes[i]);
    }
    for (next = skip_mark(next, end, '['); next && index > 0; index--) {
        next = skip_value(next, end);
        next = next ? skip_mark(next, end, ',') : NULL;
    }
    return next;
}

SPAN_INLINE bool is_separator(char character) {
    return character == '.' || character == '[' || character == ']';
}

uint64_t agent_json(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    struct span selector = span_of_argument(call, 1);
    const char *end = text.bytes + text.length;
    const char *next = selector.length ? skip_spaces(text.bytes, end) : NULL;
    for (int64_t start = 0; next && start < selector.length; start++) {
        struct span step = {selector.bytes + start, 0};
        for (; start < selector.length && !is_separator(selector.bytes[start]); start++)
            step.length++;
        if (step.length)
            next = next < end && *next == '[' ? find_element(next, end, step) : find_member(next, end, step);
    }
    const char *after = next ? skip_value(next, end) : NULL;
    if (!after)
        return result_of_span(call, (struct span){text.bytes, 0});
    int64_t quotes = *next == '"' && after - next >= 2;
    return result_of_span(call, (struct span){next + quotes, after - next - 2 * quotes});
}
