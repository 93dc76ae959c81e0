/* agent/text.c: comparing, searching and cutting strings. */
#include "agent/pure.h"
#include "agent/span.h"

SPAN_INLINE int64_t clamp(int64_t value, int64_t least, int64_t greatest) {
    if (value < least)
        return least;
    return value > greatest ? greatest : value;
}

SPAN_INLINE int64_t find_forward(struct span text, struct span part, int64_t from) {
    for (int64_t position = from; position + part.length <= text.length; position++)
        if (span_has_at(text, position, part))
            return position;
    return -1;
}

SPAN_INLINE bool has_character(struct span text, char character) {
    for (int64_t i = 0; i < text.length; i++)
        if (text.bytes[i] == character)
            return true;
    return false;
}

/* A negative position means no match. */
SPAN_INLINE uint64_t result_from(struct abi_call *call, struct span text, int64_t position) {
    return result_of_span(call, span_between(text, position < 0 ? text.length : position, text.length));
}

uint64_t agent_strcmp(struct abi_call *call) {
    const unsigned char *a = (const unsigned char *)call->arguments[0].place;
    const unsigned char *b = (const unsigned char *)call->arguments[1].place;
    for (uint32_t i = 0; i + 1 < call->string_size; i++) {
        int64_t difference = (int64_t)a[i] - b[i];
        if (difference || !a[i])
            return (uint64_t)difference;
    }
    return 0;
}

uint64_t agent_strlen(struct abi_call *call) {
    return (uint64_t)span_of_argument(call, 0).length;
}

uint64_t agent_strjoin(struct abi_call *call) {
    struct span first = span_of_argument(call, 0);
    struct span second = span_of_argument(call, 1);
    if (first.length + second.length >= call->string_size) {
        call->fault = ABI_FAULT_NO_SCRATCH;
        return 0;
    }
    span_copy(call->result, first);
    span_copy(call->result + first.length, second);
    call->result[first.length + second.length] = '\0';
    return 0;
}

uint64_t agent_strchr(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    int64_t position = 0;
    while (position < text.length && text.bytes[position] != (char)call->arguments[1].integer)
        position++;
    return result_from(call, text, position);
}

uint64_t agent_strrchr(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    int64_t position = text.length - 1;
    while (position >= 0 && text.bytes[position] != (char)call->arguments[1].integer)
        position--;
    return result_from(call, text, position);
}

uint64_t agent_strstr(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    return result_from(call, text, find_forward(text, span_of_argument(call, 1), 0));
}

uint64_t agent_strtok(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    struct span delimiters = span_of_argument(call, 1);
    int64_t start = 0;
    while (start < text.length && has_character(delimiters, text.bytes[start]))
        start++;
    int64_t end = start;
    while (end < text.length && !has_character(delimiters, text.bytes[end]))
        end++;
    result_of_span(call, span_between(text, start, end));
    char *rest = call->arguments[0].place;
    span_copy(rest, span_between(text, end, text.length));
    rest[text.length - end] = '\0';
    return 0;
}

/* As in Perl, a negative start counts from the end, and a negative length leaves that much off the end. */
uint64_t agent_substr(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    int64_t start = clamp(call->arguments[1].integer, INT32_MIN, INT32_MAX);
    if (start < 0)
        start += text.length;
    int64_t end = text.length;
    if (call->argument_count > 2) {
        int64_t length = clamp(call->arguments[2].integer, INT32_MIN, INT32_MAX);
        end = length < 0 ? text.length + length : start + length;
    }
    start = clamp(start, 0, text.length);
    return result_of_span(call, span_between(text, start, clamp(end, start, text.length)));
}

uint64_t agent_index(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    int64_t from = call->argument_count > 2 ? clamp(call->arguments[2].integer, 0, text.length) : 0;
    return (uint64_t)find_forward(text, span_of_argument(call, 1), from);
}

uint64_t agent_rindex(struct abi_call *call) {
    struct span text = span_of_argument(call, 0);
    struct span part = span_of_argument(call, 1);
    int64_t position = text.length - part.length;
    if (call->argument_count > 2 && call->arguments[2].integer < position)
        position = call->arguments[2].integer;
    if (position < 0)
        return part.length ? UINT64_MAX : 0;
    while (position >= 0 && !span_has_at(text, position, part))
        position--;
    return (uint64_t)position;
}

SPAN_INLINE uint64_t change_case(struct abi_call *call, char first, char last) {
    struct span text = span_of_argument(call, 0);
    for (int64_t i = 0; i < text.length; i++) {
        char character = text.bytes[i];
        call->result[i] = (char)(character >= first && character <= last ? character ^ 0x20 : character);
    }
    call->result[text.length] = '\0';
    return 0;
}

uint64_t agent_toupper(struct abi_call *call) {
    return change_case(call, 'a', 'z');
}

uint64_t agent_tolower(struct abi_call *call) {
    return change_case(call, 'A', 'Z');
}
