/* agent/aggregate.c: a context's own table of keyed aggregations. No other thread touches it, so nothing is atomic.
 * Compiled clauses try the first slot themselves when the key has a fixed size. */
#include "agent/agent.h"

enum { SLOTS_PER_ENTRY = 4, LARGEST_CLASS = 8 };

static uint64_t key_words_of(uint64_t header) {
    return header >> 16;
}

/* `key` starts with its header, as an entry does. */
static uint64_t **first_slot(const struct abi_shard *shard, const uint64_t *key) {
    uint64_t hash = key[0];
    for (uint64_t i = 1; i <= key_words_of(key[0]); i++)
        hash = (hash ^ key[i]) * ABI_HASH_MULTIPLIER;
    return (uint64_t **)((char *)shard + shard->slots_from) + ((hash >> 32) * shard->slot_count >> 32);
}

static bool has_key(const uint64_t *entry, const uint64_t *key) {
    for (uint64_t i = 0; i <= key_words_of(key[0]); i++)
        if (entry[i] != key[i])
            return false;
    return true;
}

static uint64_t **find_slot(const struct abi_shard *shard, const uint64_t *key) {
    uint64_t **slots = (uint64_t **)((char *)shard + shard->slots_from);
    uint64_t **slot = first_slot(shard, key);
    while (*slot && !has_key(*slot, key))
        if (++slot == slots + shard->slot_count)
            slot = slots;
    return slot;
}

static OUT_OF_LINE bool grow_table(struct abi_shard *shard) {
    uint32_t old_block = shard->table_block;
    uint32_t number = agent_take_block(old_block ? abi_block_size(agent_block(old_block)->size_class) : 0, 0);
    if (!number)
        return false;
    struct abi_block *block = agent_block(number);
    uint64_t old_count = shard->slot_count;
    uint64_t size = abi_block_size(block->size_class) - sizeof(*block);
    agent_zero_bytes(NULL, (char *)block->words, size);
    shard->table_block = number;
    shard->slots_from = (uint64_t)((char *)block->words - (char *)shard);
    shard->slot_count = size / sizeof(uint64_t *);
    for (uint64_t i = 0; i < old_count; i++) {
        uint64_t *entry = (uint64_t *)agent_block(old_block)->words[i];
        if (entry)
            *find_slot(shard, entry) = entry;
    }
    if (old_block)
        agent_give_block(old_block);
    return true;
}

static struct abi_block *block_with_room(struct abi_shard *shard, uint64_t size) {
    struct abi_block *block = shard->newest_block ? agent_block(shard->newest_block) : NULL;
    if (block && sizeof(*block) + block->used + size <= abi_block_size(block->size_class))
        return block;
    uint32_t number = agent_take_block(size, block ? LEAST(block->size_class + 1, LARGEST_CLASS) : 0);
    if (!number)
        return NULL;
    agent_block(number)->next = shard->newest_block;
    STORE(&shard->newest_block, number);
    return agent_block(number);
}

static OUT_OF_LINE uint64_t *add_entry(struct abi_shard *shard, const uint64_t *key, uint64_t state_words) {
    uint64_t key_size = 8 * (1 + key_words_of(key[0]));
    uint64_t size = key_size + 8 * state_words;
    uint64_t limit = agent_config.program.aggregation_size;
    if (shard->bytes + size > limit / 8 && !LOAD(&agent_shared.wants_snapshot)) {
        STORE(&agent_shared.wants_snapshot, 1);
        agent_ring();
    }
    bool is_crowded = (shard->entry_count + 1) * SLOTS_PER_ENTRY > shard->slot_count;
    struct abi_block *block = NULL;
    if (shard->bytes + size <= limit && (!is_crowded || grow_table(shard)))
        block = block_with_room(shard, size);
    if (!block) {
        agent_count(ABI_DROPPED_AGGREGATIONS);
        return NULL;
    }
    char *entry = (char *)block->words + block->used;
    agent_copy_bytes(NULL, entry, (const char *)key, key_size);
    agent_zero_bytes(NULL, entry + key_size, size - key_size);
    STORE(&block->used, block->used + size);
    shard->bytes += size;
    shard->entry_count++;
    *find_slot(shard, key) = (uint64_t *)entry;
    return (uint64_t *)(entry + key_size);
}

/* The key lies in the context, after a word for its header, up to `key_end`. Returns the state, or NULL for a drop. */
uint64_t *agent_find_aggregate(struct abi_context *context, const uint64_t *key_end, uint64_t aggregation,
                               uint64_t state_words) {
    struct abi_shard *shard = (struct abi_shard *)((char *)context + (uint32_t)context->epoch);
    uint64_t *key = (uint64_t *)((char *)context + agent_config.program.key);
    key[0] = abi_entry_header((uint32_t)aggregation, (uint32_t)(key_end - key - 1));
    uint64_t *entry = *find_slot(shard, key);
    return entry ? entry + (key_end - key) : add_entry(shard, key, state_words);
}

/* `bounds` starts with how many follow. */
uint64_t *agent_find_bucket(void *unused, uint64_t *buckets, int64_t value, const int64_t *bounds) {
    (void)unused;
    uint64_t low = 0;
    for (uint64_t high = (uint64_t)bounds[0]; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (bounds[1 + middle] <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return buckets + low;
}
