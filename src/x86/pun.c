/* The last resort for one byte, such as a lone `ret` with the next function straight after it: only the opcode of a
 * short jump is written, and the byte that follows decides where its relay must lie. There are several to choose
 * from, since the next instruction can be given a door, and that door a prefix. */
#include "x86/plan.h"
#include "x86/relocate.h"

/* Segment overrides, REX and bnd, which a jump ignores. */
static const uint8_t PREFIXES[] = {0x26, 0x2e, 0x36, 0x3e, 0x40, 0x41, 0x42, 0x43, 0x44, 0x45, 0x46, 0x47,
                                   0x48, 0x49, 0x4a, 0x4b, 0x4c, 0x4d, 0x4e, 0x4f, 0x64, 0x65, 0xf2};

bool pun_is_needed(const struct instruction *instruction) {
    const struct instruction *next = instruction + 1;
    return instruction->length == 1 && (instruction->flags & (IS_ENTERED | IS_RESUMED)) && !(next->flags & IS_DEAD) &&
           ((next->flags & (IS_ENTERED | IS_RESUMED | IS_FIXED)) || !(next->flags & IS_CODE));
}

static bool place_relay(struct planner *planner, struct instruction *goal, uint8_t distance) {
    return relay_place_at(planner, goal, goal->address + HOP_SIZE + (uint64_t)(int64_t)(int8_t)distance);
}

/* With the next byte as it is, or as the door that it has will make it. */
static bool use_next_byte(struct planner *planner, struct instruction *goal) {
    struct checkpoint checkpoint = planner_checkpoint(planner);
    uint64_t next = goal->address + 1;
    uint8_t state = planner_state(planner, next);
    switch (state & STATE_DOOR) {
    case DOOR_JUMP:
        return place_relay(planner, goal, OPCODE_JUMP);
    case DOOR_HOP:
    case DOOR_PUN:
        return place_relay(planner, goal, OPCODE_SHORT_JUMP);
    case DOOR_NONE:
        if (state & STATE_TAKEN)
            return false;
        planner_take(planner, next, 1, true);
        return place_relay(planner, goal, *module_bytes(planner->code, next, 1)) || planner_undo(planner, checkpoint);
    default:
        return false;
    }
}

static bool use_new_door(struct planner *planner, struct instruction *goal, struct instruction *next, enum door door) {
    struct checkpoint checkpoint = planner_checkpoint(planner);
    if (!window_open_at(planner, next, door, EFFORT_REROUTE))
        return false;
    if (!door_is_prefixed(door))
        return use_next_byte(planner, goal) || planner_undo(planner, checkpoint);
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (place_relay(planner, goal, PREFIXES[i]))
            return true;
    return planner_undo(planner, checkpoint);
}

bool pun_place(struct planner *planner, struct instruction *goal) {
    struct checkpoint checkpoint = planner_checkpoint(planner);
    const struct piece *piece = module_piece_at(planner->code, goal->address + 1);
    if (goal->length != 1 || !piece || crosses_page(goal->address, HOP_SIZE) ||
        !window_open_at(planner, goal, DOOR_PUN, EFFORT_REROUTE))
        return false;
    /* A door first: the next instruction cannot have one later, once its own first byte is relied on. */
    bool may_open = !piece->body->is_go && (!piece->body->is_stray || piece->body->is_analysed);
    struct instruction *next = may_open ? flow_instruction_at(planner->code, goal->address + 1) : NULL;
    static const enum door doors[] = {DOOR_JUMP, DOOR_PREFIXED_JUMP, DOOR_HOP, DOOR_PREFIXED_HOP};
    for (size_t i = 0; next && (next->flags & IS_CERTAIN) && i < COUNT_OF(doors); i++)
        if (use_new_door(planner, goal, next, doors[i]))
            return true;
    return use_next_byte(planner, goal) || planner_undo(planner, checkpoint);
}
