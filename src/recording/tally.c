#include "recording/tally.h"

void tally_merge(struct tally *sum, const struct tally *part) {
    if (part->count) {
        bool is_first = sum->count == 0;
        sum->shortest = is_first ? part->shortest : MIN(sum->shortest, part->shortest);
        sum->longest = MAX(sum->longest, part->longest);
        sum->least = is_first ? part->least : MIN(sum->least, part->least);
        sum->greatest = is_first ? part->greatest : MAX(sum->greatest, part->greatest);
    }
    sum->count += part->count;
    sum->time += part->time;
    sum->weight = add_wrapping(sum->weight, part->weight);
    sum->live_count += part->live_count;
    sum->freed_count += part->freed_count;
    sum->live_weight = add_wrapping(sum->live_weight, part->live_weight);
    sum->freed_weight = add_wrapping(sum->freed_weight, part->freed_weight);
}

struct event_group *group_table_find(struct group_table *table, uint32_t thread, uint32_t path, uint32_t stack) {
    struct id_slot *slot = id_table_find(&table->numbers, id_pair(path, stack), thread);
    if (!slot->id) {
        VECTOR_PUSH(&table->groups, {thread, path, stack, TALLY_EMPTY});
        id_table_fill(&table->numbers, slot, id_pair(path, stack), thread, (uint32_t)table->groups.count);
    }
    return table->latest = &table->groups.items[slot->id - 1];
}

void group_table_clear(struct group_table *table) {
    id_table_clear(&table->numbers);
    table->groups.count = 0;
    table->latest = NULL;
}

void group_table_free(struct group_table *table) {
    id_table_free(&table->numbers);
    VECTOR_FREE(&table->groups);
}
