/* agent/pool.c: blocks for records, aggregations and scratch memory. */
#include "agent/agent.h"

static uint32_t take_free(uint32_t size_class) {
    struct abi_heap *heap = agent_config.heap;
    return agent_pop(ABI_PART_POOL, &heap->free_blocks[size_class], (char *)heap, ABI_BLOCK_UNIT,
                     abi_block_size(size_class));
}

static uint32_t take_new(uint32_t size_class) {
    struct abi_heap *heap = agent_config.heap;
    for (;;) {
        uint64_t used = LOAD(&heap->pool_used), offset = agent_config.layout.pool_offset + used;
        if (!agent_reach(ABI_PART_POOL, (char *)heap + offset + abi_block_size(size_class)))
            return 0;
        if (EXCHANGE_IF(&heap->pool_used, used, used + abi_block_size(size_class)))
            return (uint32_t)(offset / ABI_BLOCK_UNIT);
    }
}

uint32_t agent_take_block(uint64_t bytes, uint32_t least_class) {
    uint32_t needed = 0;
    while (needed < ABI_BLOCK_CLASSES && abi_block_size(needed) < bytes + sizeof(struct abi_block))
        needed++;
    uint32_t size_class = needed > least_class ? needed : least_class;
    if (size_class >= ABI_BLOCK_CLASSES)
        return 0;
    uint32_t number = take_free(size_class) ?: take_new(size_class);
    /* The pool cannot grow, so any block that will do is better than none. */
    for (uint32_t other = needed; !number && other < ABI_BLOCK_CLASSES; other++)
        number = take_free(size_class = other);
    if (!number)
        number = take_new(size_class = needed);
    if (!number)
        return 0;
    struct abi_block *block = agent_block(number);
    block->next = 0;
    block->size_class = size_class;
    block->used = 0;
    return number;
}

void agent_give_block(uint32_t number) {
    struct abi_block *block = agent_block(number);
    abi_stack_push(&agent_config.heap->free_blocks[block->size_class], number, &block->next);
}
