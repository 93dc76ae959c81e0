/* abi/objc.h: how GCC's Objective-C runtime finds a selector's name. The agent and dowse both follow it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads a word of the program; 0 if it cannot. */
typedef uint64_t abi_word_reader(const void *self, uint64_t address);

/* `names` is the runtime's variable that points to a sparse array, whose first word points to its buckets. A selector's
 * first word holds its bucket, and above that its place there. Returns the name's address, or 0. */
static inline uint64_t abi_selector_name(uint64_t names, uint64_t selector, abi_word_reader *read, const void *self) {
    uint64_t id = read(self, selector);
    uint64_t buckets = id ? read(self, read(self, names)) : 0;
    uint64_t bucket = buckets ? read(self, buckets + 8 * (id & UINT32_MAX)) : 0;
    return bucket ? read(self, bucket + 8 * (id >> 32)) : 0;
}
