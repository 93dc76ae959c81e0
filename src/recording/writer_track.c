/* Adds events to a track's block, and pairs each end with its beginning. */
#include "recording/writer_private.h"

#include "abi/region.h"

enum { BLOCK_STRINGS = 2 << 20, ENDINGS_SIZE = 256 << 10 };

/* A stack pointer this far above a frame's is on another stack, such as a signal handler's. */
#define ANOTHER_STACK (UINT64_C(64) << 20)

#define AT(field) ((size_t)(field)*FIELD_STRIDE)

/* These run for every event, or only now and then. */
#define HOT __attribute__((flatten))
#define RARE __attribute__((noinline))

const struct track_shape *track_writer_shape(const struct track_writer *track) {
    return track->shape;
}

uint32_t track_writer_index(const struct track_writer *track) {
    return track->index;
}

bool track_has_open_calls(const struct track_writer *track, uint32_t thread) {
    return thread < track->threads.count && track->threads.items[thread].frames.count > 0;
}

/* The strings of a block are numbered from 1; 0 is the empty one. */
RARE static uint64_t string_number(struct track_writer *track, const char *text) {
    if (!text || !*text)
        return 0;
    struct map_entry *known = map_insert(&track->string_numbers, text, strlen(text));
    if (!known->value) {
        known->value = track;
        wire_put_string(&track->strings, text);
    }
    return (uint64_t)(known - track->string_numbers.entries.items) + 1;
}

/* `row` points at an event's first field. */
static inline void fill_columns(struct track_writer *track, uint64_t *restrict row, const struct datum *values,
                                uint32_t first, uint32_t end) {
    uint32_t text_columns = track->text_columns;
    for (size_t i = first; i < end; i++)
        row[AT(FIELD_COLUMNS + i)] = text_columns >> i & 1 ? string_number(track, values[i].text) : values[i].bits;
}

RARE static uint32_t name_from_column(struct track_writer *track, const struct event_input *event) {
    const struct track_shape *shape = track->shape;
    const char *text = event->values[shape->name_column].text;
    if (!text || !*text)
        return event->name;
    if (shape->kind != TRACK_CALLS || shape->columns[shape->name_column].type != COLUMN_SELECTOR)
        return writer_name(track->writer, "", text);
    struct text message = {0};
    text_printf(&message, "-[nil %s]", text);
    uint32_t name = writer_name(track->writer, "", message.bytes);
    text_free(&message);
    return name;
}

static inline uint32_t name_of(struct track_writer *track, const struct event_input *event) {
    return track->has_name_column ? name_from_column(track, event) : event->name;
}

/* Takes the next row, and fills in what is known at the event's beginning. */
static inline uint64_t *start_row(struct track_writer *track, const struct event_input *event, uint64_t time,
                                  uint32_t path) {
    if (track->count == track->count_limit || track->strings.length > BLOCK_STRINGS)
        track_seal(track);
    uint64_t *restrict row = track->fields + track->count++;
    row[AT(FIELD_TIME)] = time;
    row[AT(FIELD_THREAD)] = event->thread;
    row[AT(FIELD_PATH)] = path;
    row[AT(FIELD_STACK)] = event->stack;
    fill_columns(track, row, event->values, 0, track->begin_count);
    return row;
}

/* Adds an open event, and returns its serial number. */
static inline uint64_t add_row(struct track_writer *track, const struct event_input *event, uint64_t time,
                               uint32_t path) {
    uint64_t *row = start_row(track, event, time, path);
    row[AT(FIELD_DURATION)] = 0;
    row[AT(FIELD_STATE)] = EVENT_OPEN;
    for (size_t i = track->begin_count; i < track->column_count; i++)
        row[AT(FIELD_COLUMNS + i)] = 0;
    return track->first_serial + (uint64_t)(row - track->fields);
}

struct ending {
    uint64_t serial, time;
    uint32_t thread;
    int64_t weight;
    enum event_state state;
    const struct datum *values; /* if it is whole */
};

RARE static void put_ending(struct track_writer *track, struct ending ending) {
    const struct track_shape *shape = track->shape;
    struct text *out = &track->endings;
    if (out->length == 0)
        wire_put(out, track->index);
    WIRE_PUT(out, ending.serial, ending.time, ending.thread, zigzag(ending.weight), ending.state);
    for (uint32_t i = shape->begin_count; ending.values && i < shape->column_count; i++) {
        if (column_holds_text(shape->columns[i].type))
            wire_put_string(out, ending.values[i].text);
        else
            wire_put(out, ending.values[i].bits);
    }
    if (out->length > ENDINGS_SIZE)
        track_flush_endings(track);
}

static inline void end_row(struct track_writer *track, const struct ending *ending) {
    if (track->strings.length > BLOCK_STRINGS)
        track_seal(track);
    if (ending->serial < track->first_serial) {
        put_ending(track, *ending);
        return;
    }
    uint64_t *restrict row = track->fields + (ending->serial - track->first_serial);
    uint64_t start = row[AT(FIELD_TIME)];
    row[AT(FIELD_DURATION)] = MAX(ending->time, start) - start;
    row[AT(FIELD_STATE)] = ending->state;
    if (ending->values)
        fill_columns(track, row, ending->values, track->begin_count, track->column_count);
}

static void count_unmatched(struct track_writer *track) {
    track->unmatched++;
    track->has_new_counts = true;
}

static inline struct thread_frames *frames_of(struct track_writer *track, uint32_t thread) {
    while (track->threads.count <= thread)
        VECTOR_PUSH(&track->threads, {0});
    return &track->threads.items[thread];
}

static inline struct open_frame *top_of(const struct thread_frames *thread) {
    return thread->frames.count ? &thread->frames.items[thread->frames.count - 1] : NULL;
}

/* No two moments of a thread are equal, so that times alone tell how its events nest. */
static inline uint64_t advance(struct thread_frames *thread, uint64_t time) {
    return thread->last_time = MAX(time, thread->last_time + 1);
}

static inline void pop_frame(struct track_writer *track, uint32_t id, uint64_t time, enum event_state state,
                             const struct datum *values) {
    struct thread_frames *thread = &track->threads.items[id];
    uint64_t serial = thread->frames.items[--thread->frames.count].serial;
    end_row(track, &(struct ending){serial, advance(thread, time), id, 0, state, values});
}

void writer_note_tail_calls(struct writer *writer, uint32_t name) {
    while (writer->has_tail_calls.count <= name)
        VECTOR_PUSH(&writer->has_tail_calls, false);
    writer->has_tail_calls.items[name] = true;
}

/* The top frame's function is called again in the same place: either tail calls led back to it, or its return was
 * lost. A frame that is entered again returns along with the new one, so it forgets its return address, and a third
 * call ends it. The last of the longest chain that the agent holds does not: later links come and go above it. */
RARE static bool enters_again(const struct track_writer *track, struct thread_frames *thread) {
    struct open_frame *frame = top_of(thread);
    if (frame->function >= track->writer->has_tail_calls.count || !track->writer->has_tail_calls.items[frame->function])
        return false;
    if (thread->frames.count < ABI_PENDING_SITES || frame[1 - ABI_PENDING_SITES].stack_pointer != frame->stack_pointer)
        frame->return_address = UINT64_MAX;
    return true;
}

/* Whether a new call shows that the top frame is gone. One at the same place is its tail call, or inlined in it, if it
 * returns to the same address. */
static inline bool is_left_behind(const struct track_writer *track, struct thread_frames *thread,
                                  const struct event_input *call) {
    const struct open_frame *frame = top_of(thread);
    if (!frame->stack_pointer || call->stack_pointer - frame->stack_pointer >= ANOTHER_STACK)
        return false;
    return call->stack_pointer > frame->stack_pointer || call->return_address != frame->return_address ||
           (call->name == frame->function && !enters_again(track, thread));
}

static inline uint32_t path_within(struct track_writer *track, uint32_t parent, uint32_t name) {
    if (track->latest_path_key != id_pair(parent, name) || !track->latest_path) {
        track->latest_path_key = id_pair(parent, name);
        track->latest_path = writer_path(track->writer, parent, name);
    }
    return track->latest_path;
}

/* Ends the calls that a new event shows to be over, and returns its path. */
static inline uint32_t place_nested(struct track_writer *track, struct thread_frames *thread,
                                    const struct event_input *event) {
    while (track->is_calls && thread->frames.count && is_left_behind(track, thread, event))
        pop_frame(track, event->thread, thread->last_time, EVENT_UNWOUND, NULL);
    return path_within(track, thread->frames.count ? top_of(thread)->path : 0, name_of(track, event));
}

static inline void begin_nested(struct track_writer *track, const struct event_input *event) {
    struct thread_frames *thread = frames_of(track, event->thread);
    uint32_t path = place_nested(track, thread, event);
    uint64_t serial = add_row(track, event, advance(thread, event->time), path);
    VECTOR_PUSH(&thread->frames, {serial, event->stack_pointer, event->return_address, event->name, path});
}

HOT void track_add_call(struct track_writer *track, const struct event_input *call, uint64_t end_time) {
    struct thread_frames *thread = frames_of(track, call->thread);
    uint32_t path = place_nested(track, thread, call);
    uint64_t start = advance(thread, call->time), duration = advance(thread, end_time) - start;
    uint64_t *row = start_row(track, call, start, path);
    row[AT(FIELD_DURATION)] = duration;
    row[AT(FIELD_STATE)] = EVENT_WHOLE;
    fill_columns(track, row, call->values, track->begin_count, track->column_count);
}

size_t track_repeat_call(struct track_writer *track, const struct event_input *call,
                         const struct repeated_calls *more) {
    static const size_t same_fields[] = {FIELD_THREAD, FIELD_PATH, FIELD_STACK, FIELD_STATE, FIELD_COLUMNS};
    struct thread_frames *thread = &track->threads.items[call->thread];
    if (thread->frames.count && top_of(thread)->stack_pointer == call->stack_pointer)
        return 0; /* the next call may end that frame */
    const size_t count = MIN(more->count, track->count_limit - track->count), stride = more->stride;
    uint64_t *restrict rows = track->fields + track->count;
    uint64_t time = thread->last_time;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = file_time(more->starts[i * stride], more->origin);
        uint64_t end = file_time(more->ends[i * stride], more->origin);
        rows[AT(FIELD_TIME) + i] = start = MAX(start, time + 1);
        time = MAX(end, start + 1);
        rows[AT(FIELD_DURATION) + i] = time - start;
    }
    thread->last_time = time;
    for (size_t i = 0; i < COUNT_OF(same_fields); i++)
        field_fill(rows + AT(same_fields[i]), count, (rows - 1)[AT(same_fields[i])]);
    for (size_t column = 1; column < track->column_count; column++) {
        const volatile uint64_t *values = column < track->begin_count ? more->arguments + (column - 1)
                                                                      : more->results + (column - track->begin_count);
        for (size_t i = 0; i < count; i++)
            rows[AT(FIELD_COLUMNS + column) + i] = values[i * stride];
    }
    track->count += count;
    return count;
}

/* How many frames there are up to the one that returns; 0 if it is not there. One with another stack pointer will do
 * if it is the latest, since Go moves its stacks and the kernel engine does not follow that. */
static inline size_t find_returning(const struct thread_frames *thread, const struct event_input *event) {
    const struct open_frame *frames = thread->frames.items;
    size_t count = thread->frames.count;
    for (size_t i = count; i > 0 && frames[i - 1].stack_pointer <= event->stack_pointer; i--)
        if (frames[i - 1].function == event->name && frames[i - 1].stack_pointer == event->stack_pointer)
            return i;
    return count && frames[count - 1].function == event->name ? count : 0;
}

/* Names that share one piece of code, as memcpy and memmove do, enter and return in the same order. So a call at the
 * same stack pointer ends with the one around it, and its own return comes next. */
RARE static void pop_inner_frames(struct track_writer *track, const struct event_input *event, size_t count) {
    struct thread_frames *thread = &track->threads.items[event->thread];
    thread->owed_returns = 0;
    while (thread->frames.count > count) {
        bool is_twin = top_of(thread)->stack_pointer == event->stack_pointer;
        thread->owed_returns += is_twin;
        pop_frame(track, event->thread, is_twin ? event->time : thread->last_time,
                  is_twin ? EVENT_UNREAD : EVENT_UNWOUND, NULL);
    }
}

static inline void end_nested(struct track_writer *track, const struct event_input *event) {
    struct thread_frames *thread = frames_of(track, event->thread);
    size_t count = track->is_calls ? find_returning(thread, event) : thread->frames.count;
    if (count == 0) {
        if (thread->owed_returns)
            thread->owed_returns--;
        else
            count_unmatched(track);
        return;
    }
    if (thread->frames.count > count)
        pop_inner_frames(track, event, count);
    pop_frame(track, event->thread, event->time, event->values ? EVENT_WHOLE : EVENT_UNREAD, event->values);
}

void track_unwind(struct track_writer *track, const struct event_input *event) {
    struct thread_frames *thread = frames_of(track, event->thread);
    if (track->shape->kind == TRACK_ALLOCATIONS) {
        thread->resized_key = event->stack_pointer;
        thread->resized_serial = track->first_serial + track->count;
    }
    while (thread->frames.count && top_of(thread)->stack_pointer < event->stack_pointer)
        pop_frame(track, event->thread, event->time, EVENT_UNWOUND, NULL);
}

static uint64_t key_of(const struct track_writer *track, const struct event_input *event) {
    const struct datum *key = &event->values[track->shape->key_column];
    if (!column_holds_text(track->shape->columns[track->shape->key_column].type))
        return key->bits;
    return key->text && *key->text ? hash_bytes(key->text, strlen(key->text)) : 0;
}

/* `link` leads to the event, from the key's slot or from a later event. */
static void end_keyed_at(struct track_writer *track, struct id_slot *slot, uint32_t *link, uint64_t time,
                         const struct datum *values) {
    uint32_t number = *link;
    struct keyed_event *keyed = &track->keyed.items[number - 1];
    if (link == &slot->id && !keyed->older)
        id_table_remove(&track->keys, slot);
    else
        *link = keyed->older;
    track->live = subtract_wrapping(track->live, keyed->event.weight);
    keyed->is_used = false;
    keyed->older = track->free_keyed;
    track->free_keyed = number;
    end_row(track, &(struct ending){keyed->serial, time, keyed->event.thread, keyed->event.weight,
                                    values ? EVENT_WHOLE : EVENT_UNWOUND, values});
}

/* Whether the thread is done resizing a block whose address has meanwhile gone to a new one. `number` may be 0. */
static bool was_replaced(struct track_writer *track, uint32_t id, uint64_t key, uint32_t number) {
    struct thread_frames *thread = frames_of(track, id);
    if (!key || thread->resized_key != key)
        return false;
    thread->resized_key = 0;
    return !number || track->keyed.items[number - 1].serial >= thread->resized_serial;
}

static void end_keyed(struct track_writer *track, const struct event_input *event) {
    uint64_t key = key_of(track, event);
    struct id_slot *slot = id_table_find(&track->keys, key, track->writer->pids.items[event->thread]);
    if (was_replaced(track, event->thread, key, slot->id))
        return;
    if (!slot->id) {
        if (key || track->shape->kind != TRACK_ALLOCATIONS)
            count_unmatched(track);
        return;
    }
    uint32_t *link = &slot->id;
    for (struct keyed_event *keyed; (keyed = &track->keyed.items[*link - 1])->older; link = &keyed->older)
        if (keyed->event.thread == event->thread)
            break;
    end_keyed_at(track, slot, link, event->time, event->values);
}

static uint32_t keep_keyed(struct track_writer *track, const struct keyed_event *keyed) {
    uint32_t number = track->free_keyed;
    if (!number) {
        VECTOR_PUSH(&track->keyed, *keyed);
        return (uint32_t)track->keyed.count;
    }
    track->free_keyed = track->keyed.items[number - 1].older;
    track->keyed.items[number - 1] = *keyed;
    return number;
}

static void begin_keyed(struct track_writer *track, const struct event_input *event) {
    const struct track_shape *shape = track->shape;
    bool is_block = shape->kind == TRACK_ALLOCATIONS;
    uint64_t key = key_of(track, event);
    uint32_t pid = track->writer->pids.items[event->thread];
    if (is_block && !key)
        return;
    struct id_slot *slot = id_table_find(&track->keys, key, pid);
    if (is_block && slot->id) { /* the address is in use again, so the old block was freed unseen */
        end_keyed_at(track, slot, &slot->id, event->time, NULL);
        slot = id_table_find(&track->keys, key, pid);
    }
    uint32_t name = name_of(track, event);
    uint64_t serial = add_row(track, event, event->time, writer_path(track->writer, 0, name));
    int64_t weight = is_block ? event->values[shape->weight_column].integer : 0;
    struct open_event open = {key, event->time, weight, event->thread, event->stack, name, pid};
    uint32_t number = keep_keyed(track, &(struct keyed_event){open, serial, slot->id, true});
    if (slot->id)
        slot->id = number;
    else
        id_table_fill(&track->keys, slot, key, pid, number);
    track->live = add_wrapping(track->live, weight);
    track->has_new_counts |= track->live > track->peak;
    track->peak = MAX(track->peak, track->live);
}

HOT void track_begin(struct track_writer *track, const struct event_input *event) {
    if (!track->is_keyed)
        begin_nested(track, event);
    else
        begin_keyed(track, event);
}

HOT void track_end(struct track_writer *track, const struct event_input *event) {
    if (!track->is_keyed)
        end_nested(track, event);
    else
        end_keyed(track, event);
}

void track_add(struct track_writer *track, const struct event_input *event, uint64_t duration) {
    const struct open_frame *outer = track_nests(track->shape) ? top_of(frames_of(track, event->thread)) : NULL;
    uint32_t path = writer_path(track->writer, outer ? outer->path : 0, name_of(track, event));
    uint64_t serial = add_row(track, event, event->time, path);
    end_row(track, &(struct ending){serial, event->time + duration, event->thread, 0, EVENT_WHOLE, event->values});
}

void track_each_open(const struct track_writer *track, void (*visit)(void *self, const struct open_event *event),
                     void *self) {
    VECTOR_EACH (keyed, &track->keyed)
        if (keyed->is_used)
            visit(self, &keyed->event);
}

void track_writer_close(struct track_writer *track) {
    VECTOR_EACH (thread, &track->threads)
        VECTOR_FREE(&thread->frames);
    VECTOR_FREE(&track->threads);
    VECTOR_FREE(&track->keyed);
    id_table_free(&track->keys);
    map_free(&track->string_numbers);
    text_free(&track->strings);
    text_free(&track->endings);
    free(track->fields);
    free(track);
}
