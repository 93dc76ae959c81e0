/* agent/pool.c: blocks for records, aggregations and scratch memory. */
#include "agent/agent.h"

uint32_t agent_take_block(uint64_t bytes, uint32_t least_class) {
    uint32_t size_class = least_class;
    while (size_class < ABI_BLOCK_CLASSES && abi_block_size(size_class) < bytes + sizeof(struct abi_block))
        size_class++;
    if (size_class == ABI_BLOCK_CLASSES)
        return 0;
    struct abi_heap *heap = agent_config.heap;
    const struct abi_layout *layout = &agent_config.layout;
    uint32_t number = abi_stack_pop(&heap->free_blocks[size_class], (char *)heap, ABI_BLOCK_UNIT,
                                    (layout->heap.size - abi_block_size(size_class)) / ABI_BLOCK_UNIT);
    while (!number) {
        uint64_t used = LOAD(&heap->pool_used);
        if (layout->pool_offset + used + abi_block_size(size_class) > layout->heap.size)
            return 0;
        if (EXCHANGE_IF(&heap->pool_used, used, used + abi_block_size(size_class)))
            number = (uint32_t)((layout->pool_offset + used) / ABI_BLOCK_UNIT);
    }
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
