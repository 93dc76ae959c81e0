/* agent/number.c: integers and network addresses to text, and back. */
#include "agent/pure.h"
#include "agent/span.h"

/* The optional second argument, or 0 after a fault. */
SPAN_INLINE int64_t base_of(struct abi_call *call) {
    int64_t base = call->argument_count > 1 ? call->arguments[1].integer : 10;
    if (base >= 2 && base <= 36)
        return base;
    call->fault = ABI_FAULT_ILLEGAL_OPERATION;
    return 0;
}

/* Only a decimal number has a sign. */
uint64_t agent_lltostr(struct abi_call *call) {
    int64_t base = base_of(call);
    if (!base)
        return 0;
    uint64_t number = (uint64_t)call->arguments[0].integer;
    uint32_t length = 0;
    if (base == 10 && (int64_t)number < 0) {
        length = result_add(call, length, '-');
        number = -number;
    }
    if (base == 16 || (base == 8 && number))
        length = result_add(call, length, '0');
    if (base == 16)
        length = result_add(call, length, 'x');
    result_add_number(call, length, number, (uint64_t)base);
    return 0;
}

/* Unlike C's, it wraps on overflow. */
uint64_t agent_strtoll(struct abi_call *call) {
    int64_t base = base_of(call);
    struct span text = span_of_argument(call, 0);
    const char *next = text.bytes;
    const char *end = next + text.length;
    while (next < end && (*next == ' ' || *next == '\t'))
        next++;
    bool negative = next < end && *next == '-';
    next += negative || (next < end && *next == '+');
    if (base == 16 && end - next > 2 && next[0] == '0' && (next[1] | 0x20) == 'x')
        next += 2;
    uint64_t number = 0;
    for (; next < end && digit_value(*next) < base; next++)
        number = number * (uint64_t)base + (uint64_t)digit_value(*next);
    return negative ? -number : number;
}

SPAN_INLINE void add_dotted(struct abi_call *call, uint32_t length, const uint8_t *address) {
    for (int i = 0; i < 4; i++) {
        if (i)
            length = result_add(call, length, '.');
        length = result_add_number(call, length, address[i], 10);
    }
}

uint64_t agent_inet_ntoa(struct abi_call *call) {
    add_dotted(call, 0, (const uint8_t *)call->arguments[0].place);
    return 0;
}

enum { ADDRESS_GROUPS = 8 };

SPAN_INLINE uint32_t group_at(const uint8_t *address, int64_t index) {
    return (uint32_t)address[2 * index] << 8 | address[2 * index + 1];
}

/* The form of RFC 5952: "::" stands for the first longest run of two or more zero groups. */
uint64_t agent_inet_ntoa6(struct abi_call *call) {
    const uint8_t *address = (const uint8_t *)call->arguments[0].place;
    int gap = ADDRESS_GROUPS;
    int gap_length = 1;
    for (int i = 0, run = 0; i < ADDRESS_GROUPS; i++) {
        run = group_at(address, i) ? 0 : run + 1;
        if (run > gap_length) {
            gap = i + 1 - run;
            gap_length = run;
        }
    }
    bool ends_dotted = gap == 0 && (gap_length == 6 || (gap_length == 5 && group_at(address, 5) == 0xffff));
    uint32_t length = 0;
    for (int i = 0; i < ADDRESS_GROUPS; i++) {
        if (i == gap) {
            length = result_add(call, result_add(call, length, ':'), ':');
            i += gap_length - 1;
            continue;
        }
        if (i && i != gap + gap_length)
            length = result_add(call, length, ':');
        if (ends_dotted && i == 6) {
            add_dotted(call, length, address + 12);
            break;
        }
        length = result_add_number(call, length, group_at(address, i), 16);
    }
    return 0;
}
