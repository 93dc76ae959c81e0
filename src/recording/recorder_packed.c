/* The hottest records begin or end one event, with only numbers. This takes them where they lie, and a call that made
 * no other call in one step. The program can write there, so no size or index is read twice. */
#include "recording/recorder_private.h"

#include "abi/context.h"

/* A record has its action, its values, a call's stack pointer and, at a beginning, perhaps the stack. */
enum {
    TIME_WORD = offsetof(struct abi_record, time) / sizeof(uint64_t),
    ACTION_WORD = sizeof(struct abi_record) / sizeof(uint64_t),
    SMALLEST_EVENT = sizeof(struct abi_record) + sizeof(uint64_t),
    PREFETCH_DISTANCE = 2048,
    LONGEST_REPEAT = 128, /* so that its records stay in the nearest cache */
};

typedef const volatile struct abi_record *shared_record;

static inline const volatile uint64_t *words_of(shared_record record) {
    return (const volatile uint64_t *)(record + 1);
}

/* NULL unless a whole beginning or end lies at `next`. */
static inline const struct event_plan *plan_at(const struct recorder *recorder, const char *next, const char *end) {
    shared_record record = (shared_record)next;
    size_t size = __atomic_load_n(&record->size, __ATOMIC_ACQUIRE);
    if (size < SMALLEST_EVENT || size >= (size_t)(end - next))
        return NULL;
    uint64_t id = words_of(record)[0];
    return id < recorder->plan_count && recorder->plans[id].packed_size == size ? &recorder->plans[id] : NULL;
}

/* Returns a call's stack pointer, else 0. */
static inline uint64_t read_values(const struct event_plan *plan, shared_record record, struct datum *values) {
    const volatile uint64_t *words = words_of(record) + 1;
    size_t count = plan->argument_count;
    for (size_t i = 0; i < count; i++)
        values[plan->places[i]].bits = words[i];
    return plan->is_call ? words[count] : 0;
}

/* A function that is hot enough to keep dowse busy is mostly called in a loop. `first` is a call that has been added;
 * this adds those right after it that come from the same place, and returns where they end. */
static const char *take_repeats(const struct recorder *recorder, const struct trace_packed *packed, const char *first,
                                const struct event_plan *entry, const struct event_plan *exit,
                                const struct event_input *call) {
    const size_t size = entry->packed_size + exit->packed_size, stride = size / sizeof(uint64_t);
    const size_t exit_at = entry->packed_size / sizeof(uint64_t);
    const volatile uint64_t *model = (const volatile uint64_t *)first, *words = model + stride;
    /* The sizes come first, since a record's other words are written before its size. */
    const size_t places[] = {0, exit_at, ACTION_WORD, exit_at + ACTION_WORD, exit_at - 2, exit_at - 1, stride - 1};
    uint64_t expected[COUNT_OF(places)];
    for (size_t i = 0; i < COUNT_OF(places); i++)
        expected[i] = model[places[i]];
    size_t count = 0, room = MIN((size_t)(packed->end - first - 1) / size - 1, LONGEST_REPEAT);
    for (const volatile uint64_t *next = words; count < room; count++, next += stride) {
        uint64_t differences = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < COUNT_OF(places); i++)
            differences |= __atomic_load_n(&next[places[i]], __ATOMIC_ACQUIRE) ^ expected[i];
        if (differences || ((shared_record)next)->tid != ((shared_record)model)->tid ||
            next[TIME_WORD] > packed->until || next[exit_at + TIME_WORD] > packed->alone_until)
            break;
        __builtin_prefetch((const char *)next + PREFETCH_DISTANCE);
        __builtin_prefetch((const char *)next + PREFETCH_DISTANCE + 64);
    }
    if (count)
        count = track_repeat_call(entry->track, call,
                                  &(struct repeated_calls){count, stride, words + TIME_WORD,
                                                           words + exit_at + TIME_WORD, words + ACTION_WORD + 1,
                                                           words + exit_at + ACTION_WORD + 1, recorder->start});
    return first + (1 + count) * size;
}

static const char *take_packed(void *self, const struct trace_packed *packed) {
    static const struct known_stack no_stack;
    struct recorder *recorder = self;
    const char *next = packed->next, *end = packed->end;
    struct datum values[COLUMN_LIMIT + 1];
    struct event_input event = {.values = values};
    for (const struct event_plan *plan; (plan = plan_at(recorder, next, end));) {
        shared_record record = (shared_record)next;
        uint64_t time = record->time;
        if (time > packed->until)
            break;
        __builtin_prefetch(next + PREFETCH_DISTANCE);
        __builtin_prefetch(next + PREFETCH_DISTANCE + 64);
        uint32_t probe = record->probe, tid = record->tid;
        event.time = file_time(time, recorder->start);
        event.thread = names_thread(recorder, packed->pid, tid);
        event.name = names_probe(recorder, probe);
        event.stack_pointer = read_values(plan, record, values);
        if (event.stack_pointer & ABI_ON_COROUTINE)
            break;
        next += plan->packed_size;
        if (plan->verb == EVENT_END) {
            track_end(plan->track, &event);
            continue;
        }
        const struct known_stack *known =
            plan->has_stack ? names_stack(recorder, ((const volatile uint64_t *)next)[-1], probe) : &no_stack;
        event.stack = plan->owner->with_stacks ? known->stack : 0;
        event.return_address = known->return_address;
        if (!plan->is_call) {
            track_begin(plan->track, &event);
            continue;
        }
        values[0].bits = known->caller;

        /* Only beginnings have an order among threads, so the return need not wait for another's turn. */
        const struct event_plan *exit = plan_at(recorder, next, end);
        record = (shared_record)next;
        if (exit && exit->verb == EVENT_END && exit->track == plan->track && record->tid == tid &&
            record->time <= packed->alone_until && names_probe(recorder, record->probe) == event.name &&
            read_values(exit, record, values) == event.stack_pointer) {
            track_add_call(plan->track, &event, file_time(record->time, recorder->start));
            next += exit->packed_size;
            if (plan_at(recorder, next, end) == plan && ((shared_record)next)->probe == probe &&
                ((shared_record)next)->time <= packed->until)
                next = take_repeats(recorder, packed, next - exit->packed_size - plan->packed_size, plan, exit, &event);
        } else {
            track_begin(plan->track, &event);
        }
    }
    return next;
}

void packed_plan(struct recorder *recorder) {
    for (struct event_plan *plan = recorder->plans; plan < recorder->plans + recorder->plan_count; plan++) {
        bool is_end = plan->verb == EVENT_END && !plan->has_stack;
        bool is_beginning = plan->verb == EVENT_BEGIN && (plan->has_stack || !plan->is_call);
        if (!plan->track || !plan->has_only_integers || !plan->ignores_gate || !(is_beginning || is_end))
            continue;
        plan->packed_size =
            SMALLEST_EVENT + sizeof(uint64_t) * (plan->argument_count + plan->is_call + plan->has_stack);
        recorder->sink.take_packed = take_packed;
    }
}
