/* Empties a context's aggregation shard into the sink. */
#include "engine/inproc/collector.h"

static uint64_t *room_for(address_vector *words, size_t count) {
    while (words->capacity < count || !words->items)
        words->items = vector_grow(NULL, words->items, &words->capacity, sizeof(*words->items));
    return words->items;
}

static void deliver(struct collector *collector, uint32_t id, const uint64_t *shared_state) {
    const struct ir_aggregation *aggregation = &collector->program->aggregations.items[id];
    uint64_t *state = room_for(&collector->state, aggregation->word_count);
    memcpy(state, shared_state, aggregation->word_count * sizeof(*state));
    if (aggregation->function == IR_MIN || aggregation->function == IR_MAX)
        state[0] ^= aggregation->function == IR_MIN ? ABI_MIN_MASK : ABI_MAX_MASK;
    collector->sink->aggregate(collector->sink->self, id, room_for(&collector->key, 1), collector->key.count,
                               (const int64_t *)state);
}

static const char *known_string(const struct collector *collector, uint64_t word) {
    unsigned kind = (uint8_t)(word >> 8);
    uint32_t number = (uint32_t)(word >> 32);
    if (kind == ABI_KNOWN_CONSTANT)
        return number < collector->program->constants_size ? collector->program->constants + number : "";
    const struct probe_name *name = probe_table_name(collector->probes, number);
    return name && kind - ABI_KNOWN_PROBE_FIELD < PROBE_FIELDS ? name->fields[kind - ABI_KNOWN_PROBE_FIELD] : "";
}

static void append_string(struct collector *collector, const char *string, size_t most) {
    size_t length = strnlen(string, MIN(most, collector->program->string_size - 1));
    size_t count = length / 8 + 1;
    uint64_t *words = room_for(&collector->key, collector->key.count + count) + collector->key.count;
    words[count - 1] = 0;
    memcpy(words, string, length);
    collector->key.count += count;
}

/* Copies a key, spelling out the strings that it gives by number. The sink checks the rest. */
static void read_key(struct collector *collector, const struct ir_aggregation *aggregation, const uint64_t *words,
                     size_t count) {
    collector->key.count = 0;
    for (size_t at = 0, i = 0; at < count && i < aggregation->key_count; i++) {
        const struct ir_value_type *type = &aggregation->keys[i];
        uint64_t word = words[at];
        size_t size = type->kind == IR_VALUE_SYMBOL ? 2 : 1;
        if (type->kind == IR_VALUE_BYTES)
            size = align_up(type->size, 8) / 8;
        if (type->kind != IR_VALUE_STRING) {
            for (size_t end = MIN(count, at + size); at < end; at++)
                VECTOR_PUSH(&collector->key, words[at]);
        } else if (word && !(uint8_t)word) {
            size_t left = (uint8_t)(word >> 8) == ABI_KNOWN_CONSTANT
                              ? collector->program->constants_size - MIN(word >> 32, collector->program->constants_size)
                              : SIZE_MAX;
            append_string(collector, known_string(collector, word), left);
            at++;
        } else {
            size_t before = collector->key.count;
            append_string(collector, (const char *)(words + at), 8 * (count - at));
            at += collector->key.count - before;
        }
    }
}

static bool harvest_block(struct collector *collector, const struct abi_block *block, uint64_t block_size) {
    uint64_t count = __atomic_load_n(&block->used, __ATOMIC_ACQUIRE) / 8;
    if (count > (block_size - sizeof(*block)) / 8)
        return false;
    for (uint64_t at = 0; at < count;) {
        uint64_t header = __atomic_load_n(&block->words[at++], __ATOMIC_RELAXED);
        uint64_t key_words = header >> 16;
        uint32_t id = (uint16_t)header;
        if (id >= collector->program->aggregations.count)
            return false;
        const struct ir_aggregation *aggregation = &collector->program->aggregations.items[id];
        if (key_words + aggregation->word_count > count - at)
            return false;
        read_key(collector, aggregation, block->words + at, key_words);
        deliver(collector, id, block->words + at + key_words);
        at += key_words + aggregation->word_count;
    }
    return true;
}

static void harvest_table(struct collector *collector, struct reader *reader, struct abi_shard *shard) {
    uint64_t blocks_left = collector->store->layout.heap.size / ABI_BLOCK_UNIT;
    for (uint32_t number = shard->newest_block; number && !reader->is_damaged;) {
        uint64_t size = 0;
        const struct abi_block *block = collector_block(collector, reader, number, &size);
        if (!block || !blocks_left-- || !harvest_block(collector, block, size)) {
            collector_damaged(collector, reader);
            return;
        }
        uint32_t next = block->next;
        if (!reader->is_abandoned)
            collector_free_block(collector, reader, number);
        number = next;
    }
    if (!reader->is_abandoned && (shard->table_block || shard->newest_block)) {
        collector_free_block(collector, reader, shard->table_block);
        *shard = (struct abi_shard){0};
    }
}

void collector_harvest(struct collector *collector, struct reader *reader, uint32_t shard) {
    char *bytes = (char *)reader->context + collector->layout->shards[shard];
    collector->key.count = 0;
    for (uint32_t id = 0; id < collector->program->aggregations.count; id++) {
        uint32_t offset = firing_shard_offset(collector->compiler, id);
        uint64_t *updated = (uint64_t *)(bytes + offset);
        if (offset && *updated) {
            deliver(collector, id, updated + 1);
            memset(updated, 0, 8 * (1 + (size_t)collector->program->aggregations.items[id].word_count));
        }
    }
    harvest_table(collector, reader, (struct abi_shard *)bytes);
}
