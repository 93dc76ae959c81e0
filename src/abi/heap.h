/* abi/heap.h: the part of the shared file that holds contexts and a pool of blocks. Offsets are from its start.
 * Nothing here takes a lock, since a signal handler may allocate and a process may die at any instruction. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    ABI_CONTEXTS_AT = 4096,
    ABI_BLOCK_UNIT = 4096, /* a block is this times 2 to the power of its class, and is named by offset / unit */
    ABI_BLOCK_CLASSES = 20,
};

struct abi_heap {
    uint32_t context_count;  /* ever used */
    uint64_t spare_contexts; /* a stack of those that dowse took back from ended processes */
    _Alignas(64) uint64_t pool_used;
    uint64_t free_blocks[ABI_BLOCK_CLASSES];
};

struct abi_block {
    uint32_t next; /* in a stack of free blocks, or a shard's list */
    uint32_t size_class;
    uint64_t used; /* bytes of `words`, in a shard */
    uint64_t words[];
};

static inline uint64_t abi_block_size(uint32_t size_class) {
    return (uint64_t)ABI_BLOCK_UNIT << size_class;
}

/* A stack's head is the top item's number, 0 for none, under a count of changes that defeats ABA.
 * An item starts with the number of the next. */
static inline void abi_stack_push(uint64_t *head, uint32_t number, uint32_t *link) {
    uint64_t old = __atomic_load_n(head, __ATOMIC_RELAXED);
    do
        __atomic_store_n(link, (uint32_t)old, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(head, &old, ((old >> 32) + 1) << 32 | number, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED));
}

/* Item n lies at `items` + n * `stride`. One that starts after the offset `last` counts as the end. */
static inline uint32_t abi_stack_pop(uint64_t *head, const char *items, uint64_t stride, uint64_t last) {
    uint64_t old = __atomic_load_n(head, __ATOMIC_ACQUIRE);
    for (;;) {
        uint32_t number = (uint32_t)old;
        if (number == 0 || number * stride > last)
            return 0;
        uint32_t next = __atomic_load_n((const uint32_t *)(items + number * stride), __ATOMIC_RELAXED);
        if (__atomic_compare_exchange_n(head, &old, ((old >> 32) + 1) << 32 | next, true, __ATOMIC_ACQUIRE,
                                        __ATOMIC_ACQUIRE))
            return number;
    }
}
