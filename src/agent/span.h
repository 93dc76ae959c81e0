/* agent/span.h: measured runs of text, and the writing of string results, for the pure subroutines. */
#pragma once

#include "abi/subroutines.h"

#include <stdbool.h>

#define SPAN_INLINE static inline __attribute__((always_inline))

struct span {
    const char *bytes;
    int64_t length;
};

SPAN_INLINE struct span span_of_argument(const struct abi_call *call, int index) {
    struct span text = {call->arguments[index].place, 0};
    while (text.length + 1 < call->string_size && text.bytes[text.length])
        text.length++;
    return text;
}

SPAN_INLINE struct span span_between(struct span text, int64_t start, int64_t end) {
    return (struct span){text.bytes + start, end - start};
}

/* `part` must fit in `text` at `position`. */
SPAN_INLINE bool span_has_at(struct span text, int64_t position, struct span part) {
    for (int64_t i = 0; i < part.length; i++)
        if (text.bytes[position + i] != part.bytes[i])
            return false;
    return true;
}

SPAN_INLINE void span_copy(char *destination, struct span text) {
    for (int64_t i = 0; i < text.length; i++)
        destination[i] = text.bytes[i];
}

/* These three set the result. The last two add to its first `length` bytes, and return its new length. */
SPAN_INLINE uint64_t result_of_span(struct abi_call *call, struct span text) {
    span_copy(call->result, text);
    call->result[text.length] = '\0';
    return 0;
}

SPAN_INLINE uint32_t result_add(struct abi_call *call, uint32_t length, char character) {
    if (length + 1 < call->string_size)
        call->result[length++] = character;
    call->result[length] = '\0';
    return length;
}

SPAN_INLINE uint32_t result_add_number(struct abi_call *call, uint32_t length, uint64_t number, uint64_t base) {
    uint64_t unit = 1;
    for (uint64_t greatest = number / base; unit <= greatest;)
        unit *= base;
    for (; unit; unit /= base) {
        uint64_t digit = number / unit;
        number %= unit;
        length = result_add(call, length, (char)(digit < 10 ? '0' + digit : 'a' + digit - 10));
    }
    return length;
}

/* The value of a digit or a letter, or more than any base. */
SPAN_INLINE int64_t digit_value(char character) {
    if (character >= '0' && character <= '9')
        return character - '0';
    char letter = (char)(character | 0x20);
    return letter >= 'a' && letter <= 'z' ? letter - 'a' + 10 : INT64_MAX;
}
