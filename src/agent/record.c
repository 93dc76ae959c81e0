/* agent/record.c: finds room for a context's next record. Compiled clauses call it only at `limit`. */
#include "agent/agent.h"

enum { LARGEST_CLASS = 6, LINK_SIZE = 8, RING_AT = 1 << 20, CONTROL_ROOM = 4 << 20 };

static bool start_block(struct abi_context *context, uint64_t size) {
    uint32_t least_class = context->cursor ? LEAST(context->block_class + 1, LARGEST_CLASS) : 0;
    uint32_t number = agent_take_block(size + LINK_SIZE, least_class);
    if (!number)
        return false;
    struct abi_block *block = agent_block(number);
    block->words[0] = 0;
    context->block_class = block->size_class;
    context->block_end = (char *)block + abi_block_size(block->size_class) - LINK_SIZE;
    if (context->cursor)
        STORE((uint64_t *)context->cursor, (uint64_t)number << 32 | ABI_RECORD_LINK);
    else
        STORE(&context->first_block, number);
    context->cursor = context->counted_to = (char *)block->words;
    return true;
}

static bool find_room(struct abi_context *context, uint64_t size, uint64_t overdraft) {
    uint64_t capacity = agent_config.program.buffer_size;
    uint64_t backlog = context->written - LOAD(&context->consumed);
    if (backlog + size > LEAST(capacity / 4, RING_AT))
        agent_ring();
    if (backlog + size > capacity + overdraft ||
        (context->cursor + size > context->block_end && !start_block(context, size)))
        return false;
    uint64_t room = capacity - LEAST(backlog, capacity);
    context->limit = context->cursor + LEAST((uint64_t)(context->block_end - context->cursor), room);
    return true;
}

static OUT_OF_LINE bool wait_for_room(struct abi_context *context, uint64_t size, uint64_t overdraft) {
    if (agent_config.answer || size > agent_config.program.buffer_size + overdraft ||
        abi_presence_is_lost(&agent_shared.presence))
        return false;
    bool found = false;
    uint64_t paused_at = agent_pause_stopwatch();
    agent_start_waiting(context);
    while (!found && !(LOAD(&agent_shared.owner) & ABI_OWNER_DIED) && !LOAD(&agent_shared.abandoned)) {
        uint32_t drained = LOAD(&agent_shared.drained);
        /* If it has no backlog, it is the pool that cannot grow, and no wait would end that. */
        bool has_backlog = context->written != LOAD(&context->consumed);
        found = find_room(context, size, overdraft);
        if (!found && (!has_backlog || !agent_await_dowse(&agent_shared.drained, drained)))
            break;
    }
    agent_stop_waiting(context);
    agent_resume_stopwatch(paused_at);
    return found;
}

/* With no room the clause still runs, for its variables and aggregations, and writes its record where nobody reads. */
char *agent_reserve_record(struct abi_context *context, uint64_t size, uint64_t may_control) {
    if (context->discarding)
        context->cursor = context->counted_to;
    context->discarding = false;
    context->written += (uint64_t)(context->cursor - context->counted_to);
    context->counted_to = context->cursor;
    if (!find_room(context, size, 0) && !(agent_config.program.waits_for_buffer && wait_for_room(context, size, 0))) {
        if (!may_control)
            agent_count(ABI_DROPPED_RECORDS);
        context->discarding = true;
        context->cursor = context->limit = (char *)context + agent_config.program.discard;
    }
    return context->cursor;
}

/* A record that was written where nobody reads turns out to have trunc(), commit() or the like. It may overfill the
 * buffer by some way, and beyond that waits for room, under any policy. */
void agent_rescue_record(struct abi_context *context) {
    struct abi_record *lost = (struct abi_record *)((char *)context + agent_config.program.discard);
    uint32_t size = lost->size;
    if (!context->has_control)
        return agent_count(ABI_DROPPED_RECORDS);
    context->cursor = context->counted_to;
    if (!find_room(context, size, CONTROL_ROOM)) {
        if (!wait_for_room(context, size, CONTROL_ROOM)) {
            context->cursor = context->limit = (char *)lost;
            return agent_count(ABI_DROPPED_RECORDS);
        }
        lost->time = agent_now();
    }
    struct abi_record *record = (struct abi_record *)context->cursor;
    lost->size = 0;
    agent_copy_bytes(NULL, context->cursor, (const char *)lost, size + sizeof(uint64_t));
    context->cursor += size;
    context->discarding = false;
    STORE(&record->size, size);
}
