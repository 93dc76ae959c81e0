/* recording/wire.h: variable-length integers and strings, as the recording and protocol buffers both have them.
 * A reader that runs out stays failed and gives zeroes, so its caller checks once, at the end. */
#pragma once

#include "base/text.h"

#include <string.h>

static inline uint64_t zigzag(int64_t value) {
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t unzigzag(uint64_t value) {
    return (int64_t)(value >> 1 ^ -(value & 1));
}

/* Weights come from the traced program, so their sums wrap. */
static inline int64_t add_wrapping(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t subtract_wrapping(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

void wire_put(struct text *out, uint64_t value);
/* Each of the further arguments in turn. */
#define WIRE_PUT(out, ...) wire_put_all(out, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / 8)
void wire_put_all(struct text *out, const uint64_t *values, size_t count);
/* The length, then the bytes. */
void wire_put_bytes(struct text *out, const void *bytes, size_t size);
/* With its NUL. NULL is the empty string. */
void wire_put_string(struct text *out, const char *string);

struct wire {
    const uint8_t *next, *end;
    bool has_failed;
};

static inline struct wire wire_of(const void *bytes, size_t size) {
    return (struct wire){bytes, size ? (const uint8_t *)bytes + size : bytes, false};
}

static inline size_t wire_left(const struct wire *wire) {
    return (size_t)(wire->end - wire->next);
}

static inline uint64_t wire_fail(struct wire *wire) {
    wire->has_failed = true;
    wire->next = wire->end;
    return 0;
}

static inline uint64_t wire_get(struct wire *wire) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && wire->next != wire->end; shift += 7) {
        uint8_t byte = *wire->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return wire_fail(wire);
}

static inline int64_t wire_get_signed(struct wire *wire) {
    return unzigzag(wire_get(wire));
}

/* Fails unless it is below `limit`. */
static inline uint64_t wire_get_below(struct wire *wire, uint64_t limit) {
    uint64_t value = wire_get(wire);
    return value < limit ? value : wire_fail(wire);
}

static inline uint32_t wire_get_id(struct wire *wire, size_t limit) {
    return (uint32_t)wire_get_below(wire, MIN(limit, UINT32_MAX));
}

/* How many items follow, each of at least a byte. */
static inline size_t wire_get_count(struct wire *wire) {
    uint64_t count = wire_get(wire);
    return count <= wire_left(wire) ? count : wire_fail(wire);
}

/* These point into the reader's bytes. */
struct wire wire_get_bytes(struct wire *wire);
const char *wire_get_string(struct wire *wire);
