/* In the file, calls nest by thread. Those of a goroutine or another coroutine must not, so while it has any under way
 * it has a lane to itself: another thread of the file, with the ids of the one on which the outermost began. */
#include "recording/recorder_private.h"

#include "abi/context.h"

uint64_t lanes_place_of(uint64_t target, uint64_t stack_pointer, uint64_t place) {
    bool is_same_stack = (place & ABI_ON_COROUTINE) && target - stack_pointer <= UINT32_MAX - (uint32_t)place;
    return is_same_stack ? place + (target - stack_pointer) : target;
}

static uint32_t take_lane(struct recorder *recorder, uint32_t id) {
    struct thread_state *thread = &recorder->threads.items[id];
    uint32_t lane = thread->next_idle_lane;
    if (lane) {
        thread->next_idle_lane = recorder->threads.items[lane].next_idle_lane;
        return lane;
    }
    const char *name = arena_printf(&recorder->arena, "%s (coroutine)", thread->name);
    struct thread_state copy = {.pid = thread->pid, .tid = thread->tid, .lane_of = id};
    VECTOR_PUSH(&recorder->threads, copy);
    return writer_put_thread(recorder->writer, 0, &(struct recording_thread){copy.pid, copy.tid, name});
}

static void give_lane(struct recorder *recorder, uint32_t id) {
    struct thread_state *lane = &recorder->threads.items[id], *thread = &recorder->threads.items[lane->lane_of];
    lane->next_idle_lane = thread->next_idle_lane;
    thread->next_idle_lane = id;
}

static uint64_t coroutine_of(const struct recorder *recorder, const struct event_input *event) {
    return id_pair(recorder->threads.items[event->thread].pid, (uint32_t)(event->stack_pointer >> 32));
}

bool lanes_move_gate(struct recorder *recorder, enum event_verb verb, const struct event_input *event) {
    uint64_t coroutine = coroutine_of(recorder, event);
    uint32_t place = (uint32_t)event->stack_pointer;
    struct id_slot *slot = id_table_find(&recorder->gates, coroutine, 0);
    if (verb == EVENT_BEGIN && slot->id)
        slot->id = MAX(slot->id, place);
    else if (verb == EVENT_BEGIN)
        id_table_fill(&recorder->gates, slot, coroutine, 0, place ?: 1);
    bool closes = verb != EVENT_BEGIN && slot->id && place >= (uint64_t)slot->id + (verb == EVENT_UNWIND);
    if (closes)
        id_table_remove(&recorder->gates, slot);
    return closes;
}

bool lanes_is_under_gate(struct recorder *recorder, const struct event_input *event) {
    return id_table_find(&recorder->gates, coroutine_of(recorder, event), 0)->id != 0;
}

void lanes_write(struct recorder *recorder, const struct event_plan *plan, struct event_input *event) {
    uint64_t coroutine = coroutine_of(recorder, event);
    uint32_t track = track_writer_index(plan->track);
    struct id_slot *slot = id_table_find(&recorder->lanes, coroutine, track);
    if (!slot->id)
        id_table_fill(&recorder->lanes, slot, coroutine, track, take_lane(recorder, event->thread));
    event->thread = slot->id;
    if (plan->verb == EVENT_BEGIN)
        track_begin(plan->track, event);
    else if (plan->verb == EVENT_END)
        track_end(plan->track, event);
    else
        track_unwind(plan->track, event);
    if (track_has_open_calls(plan->track, event->thread))
        return;
    id_table_remove(&recorder->lanes, slot);
    give_lane(recorder, event->thread);
}
