/* Catches one instruction. A window is a run of instructions that are moved together, with a door at the first or
 * none. Every window that would serve is weighed, and they are tried from the cheapest up. */
#include "x86/operands.h"
#include "x86/plan.h"

enum {
    LOOK_BACK = 8, /* how many instructions before its goal a window may start */
    CALL_DOOR_LIMIT = 10,

};

/* Roughly by the time that each adds to a firing, and by the risk that it adds. */
enum cost {
    COST_INSTRUCTION = 1,
    COST_DOOR = 2,
    COST_CALL_DOOR = 4,
    COST_ENDBR = 4,
    COST_LONG_BRANCH = 6,
    COST_HOP = 10,
    COST_SHORT_BRANCH = 12,
    COST_FAULT = 16,
    COST_TRAP = 80,
    COST_PAGE_CROSSING = 200,
};

struct window {
    struct instruction *first;
    struct instruction *end;  /* after the last that is moved or written over */
    struct instruction *held; /* NULL, or the goal, which is then `end` */
    enum door door;
    uint64_t door_end;
    unsigned cost;
    enum effort effort;
};

static void charge(struct window *window, unsigned cost, enum effort effort) {
    window->cost += cost;
    window->effort = MAX(window->effort, effort);
}

static bool is_redirected(const struct planner *planner, const struct instruction *branch) {
    return planner_state(planner, branch->address) & (STATE_MOVED | STATE_RETARGETED);
}

/* Weighs leaving an instruction without a door, given that whatever runs on into it is moved. */
static bool weigh_closing(struct planner *planner, struct window *window, const struct instruction *instruction,
                          enum effort effort) {
    uint8_t state = planner_state(planner, instruction->address);
    if ((state & STATE_CAUGHT) && !(state & STATE_DOOR))
        return true;
    if ((instruction->flags & (IS_ENTERED | IS_RESUMED)) || (state & STATE_PARKED))
        return false;
    if (!(instruction->flags & IS_TARGET))
        return true;
    if (effort < EFFORT_REROUTE)
        return false;
    size_t count;
    const struct branch *branches = flow_branches_to(planner->code, instruction, &count);
    for (size_t i = 0; i < count; i++) {
        const struct instruction *from = branches[i].from;
        bool is_inside = from->address >= window->first->address && from->address < window->end->address;
        if (!is_inside && !is_redirected(planner, from))
            charge(window, instruction_is_short_branch(from) ? COST_SHORT_BRANCH : COST_LONG_BRANCH, EFFORT_REROUTE);
    }
    return true;
}

static bool weigh_moving(struct planner *planner, struct window *window, const struct instruction *instruction) {
    if ((instruction->flags & (IS_CODE | IS_FIXED)) != IS_CODE)
        return false;
    if (planner_state(planner, instruction->address) & STATE_MOVED)
        return true;
    charge(window, COST_INSTRUCTION, EFFORT_EXTEND);
    if (instruction->kind == INSTRUCTION_TRAP)
        charge(window, COST_TRAP, EFFORT_REROUTE);
    else if (instruction->flags & MAY_FAULT)
        charge(window, COST_FAULT, EFFORT_PLAIN);
    /* A shadow stack kills a return to an address that no call pushed. */
    if (instruction_is_call(instruction) && window->door != DOOR_CALL)
        return false;
    if (instruction->length == 4 && (instruction->flags & IS_ENTERED) &&
        decode_is_endbr(instruction_bytes(planner->code, instruction), instruction->length))
        charge(window, COST_ENDBR, EFFORT_SAFE);
    return true;
}

/* The door's bytes must be free, or belong to another door that the window can do away with. */
static bool weigh_door_bytes(const struct planner *planner, struct window *window) {
    uint64_t start = window->first->address;
    uint64_t absorbed_until = start;
    if (!planner->may_cover_breakpoints && breakpoints_lie_within(window->first, start, window->door_end))
        return false;
    for (uint64_t at = start; at < window->door_end; at++) {
        uint8_t state = planner_state(planner, at);
        enum door door = state & STATE_DOOR;
        if (at > start && (door == DOOR_JUMP || door == DOOR_HOP)) { /* never one after a pun, whose byte is taken */
            absorbed_until = at + door_size(door);
            charge(window, 0, EFFORT_REROUTE);
        }
        if (((state & STATE_TAKEN) && at >= absorbed_until) || (at > start && (state & STATE_PARKED)))
            return false;
    }
    if (window->door != DOOR_NONE && crosses_page(start, window->door_end - start))
        charge(window, COST_PAGE_CROSSING, EFFORT_REROUTE);
    return true;
}

static bool moves_stack(const struct code *code, const struct instruction *instruction) {
    struct operands operands;
    return !operands_decode(code, instruction->address, &operands) || operands_change(&operands, ZYDIS_REGISTER_RSP);
}

/* The call that is the door writes below the stack pointer before the moved instructions have run. That is harmless if
 * none of them looks there, and the original call writes the same word or this is an entry. Every way in must lead
 * through the door, so none can pass by the hooks of an entry or of a system call's end. */
static bool suits_call_door(const struct planner *planner, const struct window *window) {
    const struct instruction *first = window->first, *last = window->end - 1;
    bool is_entry = module_is_entry(planner->code, first->address);
    if (!instruction_is_call(last) || window->end->address - first->address > CALL_DOOR_LIMIT ||
        ((first->flags & IS_TARGET) && (is_entry || first[-1].kind == INSTRUCTION_SYSCALL)))
        return false;
    for (const struct instruction *at = first; at < last; at++)
        if (at->kind > INSTRUCTION_NOP || (at->flags & HAS_MEMORY) || (at[1].flags & IS_TARGET) ||
            (!is_entry && moves_stack(planner->code, at)))
            return false;
    return true;
}

static bool weigh_door(struct planner *planner, struct window *window) {
    const struct instruction *previous = window->first - 1;
    switch (window->door) {
    case DOOR_NONE:
        return !instruction_runs_on(previous) || !(previous->flags & IS_CODE) ||
               (planner_state(planner, previous->address) & STATE_MOVED);
    case DOOR_CALL:
        window->door_end = window->end->address;
        charge(window, COST_CALL_DOOR, EFFORT_SAFE);
        return suits_call_door(planner, window) && weigh_door_bytes(planner, window);
    case DOOR_HOP:
    case DOOR_PREFIXED_HOP:
    case DOOR_PUN:
        /* Go may preempt a goroutine at a relay, and would then read the tables of the code that was there. */
        charge(window, COST_HOP, EFFORT_REROUTE);
        return !(window->first->flags & IS_GO) && weigh_door_bytes(planner, window);
    default:
        charge(window, COST_DOOR, EFFORT_SAFE);
        return weigh_door_bytes(planner, window);
    }
}

/* Completes a window that has its first instruction, its door and what it holds. Returns whether it could serve. */
static bool weigh(struct planner *planner, struct window *window, struct instruction *goal, enum effort effort) {
    if (planner->fuel == 0)
        return false;
    planner->fuel--;
    window->door_end = window->first->address + door_size(window->door);
    window->end = window->held ? goal : goal + 1;
    for (; window->end->address < window->door_end; window->end++)
        if (window->held || !window->end->length)
            return false;
    if (!weigh_door(planner, window))
        return false;
    for (const struct instruction *at = window->first; at < window->end; at++) {
        if (at->flags & IS_DEAD)
            continue;
        bool has_door = at == window->first && window->door != DOOR_NONE;
        if (!weigh_moving(planner, window, at) || (!has_door && !weigh_closing(planner, window, at, effort)))
            return false;
    }
    return (!window->held || weigh_closing(planner, window, goal, effort)) && window->effort <= effort;
}

static void retarget(struct planner *planner, struct instruction *branch) {
    planner_set(planner, branch->address, planner_state(planner, branch->address) | STATE_RETARGETED);
    VECTOR_PUSH(&planner->retargeted, branch);
}

static bool redirect(struct planner *planner, struct instruction *branch, enum effort effort) {
    flow_instruction_at(planner->code, branch->address);
    if (is_redirected(planner, branch))
        return true;
    if ((branch->flags & (IS_CERTAIN | IS_FIXED)) != IS_CERTAIN)
        return false;
    if (!instruction_is_short_branch(branch)) {
        if (!crosses_page(branch->address + branch->delta_at, sizeof(int32_t)) ||
            !window_catch(planner, branch, true, EFFORT_PLAIN))
            retarget(planner, branch);
        return true;
    }
    if (window_catch(planner, branch, true, EFFORT_SAFE))
        return true;
    bool may_relay = !(branch->flags & IS_GO);
    uint64_t from = instruction_end(branch);
    if (may_relay && relay_place(planner, branch, from, false, EFFORT_EXTEND)) {
        retarget(planner, branch);
        return true;
    }
    if (window_catch(planner, branch, true, effort - 1))
        return true;
    if (!may_relay || !relay_place(planner, branch, from, false, effort - 1))
        return false;
    retarget(planner, branch);
    return true;
}

bool window_redirect_branches(struct planner *planner, const struct instruction *target, enum effort effort) {
    struct checkpoint checkpoint = planner_checkpoint(planner);
    size_t count;
    const struct branch *branches = flow_branches_to(planner->code, target, &count);
    for (size_t i = 0; i < count; i++)
        if (!redirect(planner, branches[i].from, effort))
            return planner_undo(planner, checkpoint);
    return true;
}

static void catch_as(struct planner *planner, struct instruction *instruction, uint8_t how) {
    uint8_t state = planner_state(planner, instruction->address);
    if (!(state & STATE_CAUGHT))
        VECTOR_PUSH(&planner->caught, instruction);
    if (state & STATE_DOOR)
        planner_take(planner, instruction->address, door_size(state & STATE_DOOR), false);
    state = planner_state(planner, instruction->address);
    planner_set(planner, instruction->address, (state & ~(STATE_DOOR | STATE_CAUGHT)) | how);
}

static void mark(struct planner *planner, const struct window *window) {
    for (struct instruction *at = window->first; at < window->end; at++)
        if (!(at->flags & IS_DEAD))
            catch_as(planner, at, STATE_MOVED);
    if (window->held)
        catch_as(planner, window->held, STATE_HELD);
    uint64_t start = window->first->address;
    planner_take(planner, start, window->door_end - start, true);
    planner_set(planner, start, planner_state(planner, start) | window->door);
}

static bool commit(struct planner *planner, const struct window *window, enum effort effort) {
    struct checkpoint checkpoint = planner_checkpoint(planner);
    mark(planner, window);
    const struct instruction *end = window->held ? window->end + 1 : window->end;
    for (const struct instruction *at = window->first + (window->door != DOOR_NONE); at < end; at++)
        if (!window_redirect_branches(planner, at, effort))
            return planner_undo(planner, checkpoint);
    if (door_is_hop(window->door) && !relay_place(planner, window->first, window->door_end, true, effort - 1))
        return planner_undo(planner, checkpoint);
    return true;
}

struct choices {
    struct window items[(LOOK_BACK + 1) * (DOOR_HOP + 1) * 2]; /* by cost */
    size_t count;
};

static void offer(struct planner *planner, struct choices *choices, struct window window, struct instruction *goal,
                  enum effort effort) {
    if (!weigh(planner, &window, goal, effort))
        return;
    size_t at = choices->count++;
    for (; at > 0 && choices->items[at - 1].cost > window.cost; at--)
        choices->items[at] = choices->items[at - 1];
    choices->items[at] = window;
}

static bool can_start_earlier(const struct planner *planner, const struct instruction *first) {
    const struct instruction *previous = first - 1;
    return !(first->flags & (IS_ENTERED | IS_RESUMED)) && (previous->flags & (IS_CODE | IS_FIXED)) == IS_CODE &&
           instruction_runs_on(previous) && !(planner_state(planner, previous->address) & STATE_MOVED);
}

static void list_choices(struct planner *planner, struct choices *choices, struct instruction *goal, bool must_move,
                         enum effort effort) {
    bool may_hold = !must_move && ((goal->flags & (IS_FIXED | MAY_FAULT)) || instruction_is_call(goal));
    enum door last_door = effort >= EFFORT_REROUTE ? DOOR_HOP : effort >= EFFORT_SAFE ? DOOR_CALL : DOOR_NONE;
    for (struct instruction *first = goal; goal - first <= LOOK_BACK; first--) {
        for (enum door door = DOOR_NONE; door <= last_door; door++) {

            offer(planner, choices, (struct window){.first = first, .door = door}, goal, effort);
            if (may_hold)
                offer(planner, choices, (struct window){.first = first, .door = door, .held = goal}, goal, effort);
        }
        /* A plain window cannot fail to commit, and one that starts earlier cannot be cheaper than this. */
        unsigned floor = (unsigned)(goal - first + 2) * COST_INSTRUCTION + COST_DOOR;
        if (!can_start_earlier(planner, first) ||
            (effort < EFFORT_REROUTE && choices->count && choices->items[0].cost <= floor))
            break;
    }
}

bool window_catch(struct planner *planner, struct instruction *goal, bool must_move, enum effort effort) {
    if (planner_state(planner, goal->address) & (must_move ? STATE_MOVED : STATE_CAUGHT))
        return true;
    if (!(goal->flags & IS_CODE))
        return false;
    breakpoints_mark(planner->code, goal->address);
    struct choices choices;
    choices.count = 0;
    list_choices(planner, &choices, goal, must_move, effort);
    for (size_t i = 0; i < choices.count; i++)
        if (commit(planner, &choices.items[i], MAX(effort, EFFORT_REROUTE)))
            return true;
    return false;
}

bool window_open_at(struct planner *planner, struct instruction *goal, enum door door, enum effort effort) {
    struct window window = {.first = goal, .door = door};
    if (!goal->length) /* the mark after a piece's last instruction */
        return false;
    breakpoints_mark(planner->code, goal->address);
    return !(planner_state(planner, goal->address) & STATE_CAUGHT) && weigh(planner, &window, goal, effort) &&
           commit(planner, &window, MAX(effort, EFFORT_REROUTE));
}
