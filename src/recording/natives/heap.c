/* The allocations instrument: ends the blocks of a program that has called exec. */
#include "recording/native.h"

struct heap {
    struct recorder *recorder;
    const struct instrument *instrument;
};

struct gone_blocks {
    pid_t pid;
    address_vector addresses;
};

static bool heap_open(void **self, struct recorder *recorder, const struct instrument *instrument,
                      struct engine_request *targets, struct error *err) {
    (void)targets;
    (void)err;
    struct heap *heap = *self = memory_alloc(1, sizeof(*heap));
    *heap = (struct heap){recorder, instrument};
    return true;
}

static void note_block(void *self, const struct open_event *block) {
    struct gone_blocks *gone = self;
    if ((pid_t)block->pid == gone->pid)
        VECTOR_PUSH(&gone->addresses, block->key);
}

static void end_blocks(struct recorder *recorder, struct track_writer *track, pid_t pid) {
    struct gone_blocks gone = {.pid = pid};
    track_each_open(track, note_block, &gone);
    struct datum values[COLUMN_LIMIT] = {0};
    struct event_input event = {
        .time = recorder_now(recorder), .thread = recorder_thread(recorder, pid, pid), .values = values};
    VECTOR_EACH (address, &gone.addresses) {
        values[track_writer_shape(track)->key_column].bits = *address;
        track_end(track, &event);
    }
    VECTOR_FREE(&gone.addresses);
}

static int64_t heap_answer(void *self, const struct engine_question *question) {
    struct heap *heap = self;
    if (!string_equals(question->text, "exec"))
        return 0;
    engine_drain(recorder_engine(heap->recorder));
    VECTOR_EACH (shape, &heap->instrument->tracks)
        if (shape->kind == TRACK_ALLOCATIONS)
            end_blocks(heap->recorder, recorder_track(heap->recorder, heap->instrument, shape->name), question->pid);
    return 0;
}

const struct recorder_native heap_native = {.name = "heap", .open = heap_open, .answer = heap_answer, .close = free};
