/* The state of each byte while windows are chosen, with a journal so that a failed attempt can be taken back. */
#include "x86/plan.h"

static uint8_t *state_of(struct planner *planner, uint64_t address) {
    uint64_t offset = address - planner->code->extent.start;
    uint8_t **page = &planner->states[offset / PLAN_PAGE_SIZE];
    if (!*page)
        *page = arena_alloc(&planner->arena, PLAN_PAGE_SIZE);
    return *page + offset % PLAN_PAGE_SIZE;
}

static bool is_in_code(const struct planner *planner, uint64_t address) {
    return address >= planner->code->extent.start && address < planner->code->extent.end;
}

void planner_open(struct planner *planner, struct code *code, const address_vector *avoid) {
    *planner = (struct planner){.code = code};
    size_t pages = (code->extent.end - code->extent.start) / PLAN_PAGE_SIZE + 1;
    planner->states = ARENA_ARRAY(&planner->arena, uint8_t *, pages);
    for (size_t i = 0; avoid && i < avoid->count; i++)
        if (is_in_code(planner, avoid->items[i]))
            *state_of(planner, avoid->items[i]) = STATE_PARKED;
}

void planner_close(struct planner *planner) {
    VECTOR_FREE(&planner->caught);
    VECTOR_FREE(&planner->retargeted);
    VECTOR_FREE(&planner->relays);
    VECTOR_FREE(&planner->journal);
    arena_free(&planner->arena);
}

uint8_t planner_state(const struct planner *planner, uint64_t address) {
    if (!is_in_code(planner, address))
        return 0;
    uint64_t offset = address - planner->code->extent.start;
    const uint8_t *page = planner->states[offset / PLAN_PAGE_SIZE];
    return page ? page[offset % PLAN_PAGE_SIZE] : 0;
}

void planner_set(struct planner *planner, uint64_t address, uint8_t state) {
    uint8_t *kept = state_of(planner, address);
    VECTOR_PUSH(&planner->journal, {address, *kept});
    *kept = state;
}

void planner_take(struct planner *planner, uint64_t address, size_t size, bool taken) {
    for (uint64_t at = address; at < address + size; at++)
        planner_set(planner, at, (planner_state(planner, at) & ~STATE_TAKEN) | (taken ? STATE_TAKEN : 0));
}

struct checkpoint planner_checkpoint(const struct planner *planner) {
    return (struct checkpoint){planner->caught.count, planner->retargeted.count, planner->relays.count,
                               planner->journal.count};
}

bool planner_undo(struct planner *planner, struct checkpoint checkpoint) {
    while (planner->journal.count > checkpoint.journal) {
        const struct undo *undo = &planner->journal.items[--planner->journal.count];
        *state_of(planner, undo->address) = undo->state;
    }
    planner->caught.count = checkpoint.caught;
    planner->retargeted.count = checkpoint.retargeted;
    planner->relays.count = checkpoint.relays;
    return false;
}
