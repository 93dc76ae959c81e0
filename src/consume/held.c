#include "consume/held.h"

#include "base/map.h"

struct speculation {
    struct speculation *next;
    uint64_t ticket;
    struct held_queue queue;
};

static struct held_record *push(struct held_queue *queue, const void *bytes, size_t byte_count, uint64_t size) {
    struct held_record *held = memory_alloc(1, sizeof(*held) + byte_count);
    held->size = size;
    if (byte_count)
        memcpy(held->words, bytes, byte_count);
    *(queue->first ? &queue->last->next : &queue->first) = held;
    queue->last = held;
    queue->size += size;
    return held;
}

void held_push(struct held_queue *queue, const struct trace_record *record, uint64_t size) {
    struct held_record *held = push(queue, record->words, record->word_count * sizeof(*record->words), size);
    held->record = (struct trace_record){record->firing, held->words, record->word_count};
}

void held_push_text(struct held_queue *queue, const struct trace_firing *firing, const struct text *shown,
                    uint64_t size) {
    struct held_record *held = push(queue, shown->bytes, shown->length, size);
    held->record.firing = *firing;
    held->shown = (const char *)held->words;
    held->shown_length = shown->length;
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
