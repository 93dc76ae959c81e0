#include "consume/held.h"

#include "base/map.h"

struct speculation {
    struct speculation *next;
    uint64_t ticket;
    struct held_queue queue;
};

void held_push(struct held_queue *queue, const struct trace_record *record, uint64_t size) {
    size_t byte_count = record->word_count * sizeof(*record->words);
    struct held_record *held = memory_alloc(1, sizeof(*held) + byte_count);
    held->size = size;
    held->record = (struct trace_record){record->firing, held->words, record->word_count};
    if (byte_count)
        memcpy(held->words, record->words, byte_count);
    *(queue->first ? &queue->last->next : &queue->first) = held;
    queue->last = held;
    queue->size += size;
}

struct held_record *held_pop(struct held_queue *queue) {
    struct held_record *held = queue->first;
    if (held) {
        queue->first = held->next;
        queue->size -= held->size;
    }
    return held;
}

void held_free(struct held_queue *queue) {
    while (queue->first)
        free(held_pop(queue));
}

/* The link that points to the ticket's speculation, or the NULL that ends its chain. */
static struct speculation **find_link(struct speculations *speculations, uint64_t ticket) {
    struct speculation **link = &speculations->chains[hash_bytes(&ticket, sizeof(ticket)) % SPECULATION_CHAINS];
    while (*link && (*link)->ticket != ticket)
        link = &(*link)->next;
    return link;
}

static struct held_queue unlink_speculation(struct speculation **link) {
    struct speculation *speculation = *link;
    struct held_queue queue = speculation->queue;
    *link = speculation->next;
    free(speculation);
    return queue;
}

struct held_queue *speculations_queue(struct speculations *speculations, uint64_t ticket) {
    struct speculation **link = find_link(speculations, ticket);
    if (!*link) {
        *link = memory_alloc(1, sizeof(**link));
        (*link)->ticket = ticket;
    }
    return &(*link)->queue;
}

struct held_queue speculations_take(struct speculations *speculations, uint64_t ticket) {
    struct speculation **link = find_link(speculations, ticket);
    return *link ? unlink_speculation(link) : (struct held_queue){0};
}

void speculations_free(struct speculations *speculations) {
    for (size_t i = 0; i < SPECULATION_CHAINS; i++) {
        while (speculations->chains[i]) {
            struct held_queue queue = unlink_speculation(&speculations->chains[i]);
            held_free(&queue);
        }
    }
}
