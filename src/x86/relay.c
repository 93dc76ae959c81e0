/* Finds five bytes near a short jump for the long jump that it needs: in dead padding, in what a window has left
 * free, or in room made by moving instructions that no probe wants. */
#include "x86/plan.h"

enum { REACH_BACK = 128, REACH_FORWARD = 127 };

/* Nothing is done to Go's code or to unknown code for a neighbour's sake. */
static struct instruction *host_at(struct planner *planner, uint64_t address) {
    const struct piece *piece = module_piece_at(planner->code, address);
    if (!piece || piece->body->is_go || (piece->body->is_stray && !piece->body->is_analysed))
        return NULL;
    struct instruction *host = flow_instruction_at(planner->code, address);
    breakpoints_mark(planner->code, address);
    return host;
}

static bool is_free(const struct planner *planner, const struct instruction *instruction) {
    return (instruction->flags & IS_DEAD) || (planner_state(planner, instruction->address) & STATE_MOVED);
}

static bool can_host(const struct planner *planner, const struct instruction *host, uint64_t address, bool may_move) {
    if (!planner->may_cover_breakpoints && breakpoints_lie_within(host, address, address + JUMP_SIZE))
        return false;
    for (; host->address < address + JUMP_SIZE; host++) {
        if (!host->length)
            return false;
        if (is_free(planner, host))
            continue;
        if (!may_move || (host->flags & (IS_CERTAIN | IS_FIXED)) != IS_CERTAIN || host->kind == INSTRUCTION_TRAP ||
            (host->address >= address && (host->flags & (IS_ENTERED | IS_RESUMED))))
            return false;
    }
    for (uint64_t at = address; at < address + JUMP_SIZE; at++)
        if (planner_state(planner, at) & (STATE_TAKEN | STATE_PARKED))
            return false;
    return !crosses_page(address, JUMP_SIZE);
}

struct request {
    struct relay relay;
    bool may_move;
    enum effort effort;
};

/* Writes on two pages cannot be made at once, so they must not wait for each other, as a hop and a relay in the room
 * that the hop frees would. A relay on another page than its user therefore needs a door on its own page. */
static bool is_freed_apart(const struct planner *planner, const struct request *request,
                           const struct instruction *host) {
    uint64_t page = request->relay.address / PLAN_PAGE_SIZE;
    while ((host->flags & IS_DEAD) && instruction_end(host) < request->relay.address + JUMP_SIZE)
        host++;
    for (; planner_state(planner, host->address) & STATE_MOVED; host--) {
        if (host->address / PLAN_PAGE_SIZE != page)
            return false;
        if (planner_state(planner, host->address) & STATE_DOOR)
            return (planner_state(planner, host->address) & STATE_DOOR) == DOOR_JUMP;
    }
    return true;
}

static bool claim(struct planner *planner, const struct request *request, struct instruction *host) {
    uint64_t address = request->relay.address;
    if (!can_host(planner, host, address, request->may_move))
        return false;
    struct checkpoint checkpoint = planner_checkpoint(planner);
    planner_take(planner, address, JUMP_SIZE, true);
    for (struct instruction *at = host; at->address < address + JUMP_SIZE; at++)
        if (!is_free(planner, at) && !window_catch(planner, at, true, request->effort))
            return planner_undo(planner, checkpoint);
    const struct instruction *user = request->relay.user;
    uint64_t user_end = request->relay.is_for_door
                            ? user->address + door_size(planner_state(planner, user->address) & STATE_DOOR)
                            : instruction_end(user);
    uint64_t start = MIN(address, user->address);
    if (crosses_page(start, MAX(address + JUMP_SIZE, user_end) - start) && !is_freed_apart(planner, request, host))
        return planner_undo(planner, checkpoint);
    VECTOR_PUSH(&planner->relays, request->relay);
    return true;
}

static bool search(struct planner *planner, struct request *request, uint64_t start, uint64_t end) {
    struct instruction *host = NULL;
    for (uint64_t at = start; at < end && planner->fuel; at++) {
        if (host && at == instruction_end(host))
            host++;
        if (!host || !host->length)
            host = host_at(planner, at);
        request->relay.address = at;
        if (host && claim(planner, request, host))
            return true;
    }
    return false;
}

/* The user's own piece comes first, so that a probe slows no other function where it need not. */
static bool search_reach(struct planner *planner, struct request *request, uint64_t from) {
    const struct piece *piece = module_piece_at(planner->code, request->relay.user->address);
    uint64_t start = from - MIN(from, REACH_BACK);
    uint64_t end = from + REACH_FORWARD + 1;
    uint64_t own_start = MAX(start, piece->start);
    uint64_t own_end = MIN(end, piece->limit);
    return search(planner, request, own_start, own_end) || search(planner, request, start, own_start) ||
           search(planner, request, own_end, end);
}

bool relay_place(struct planner *planner, struct instruction *user, uint64_t from, bool is_for_door,
                 enum effort effort) {
    struct request request = {.relay = {.user = user, .is_for_door = is_for_door}};
    if (search_reach(planner, &request, from))
        return true;
    request.may_move = true;
    for (request.effort = EFFORT_EXTEND; request.effort <= effort; request.effort++)
        if (search_reach(planner, &request, from))
            return true;
    return false;
}

bool relay_place_at(struct planner *planner, struct instruction *user, uint64_t address) {
    struct request request = {{address, user, true}, true, EFFORT_REROUTE};
    struct instruction *host = host_at(planner, address);
    return host && claim(planner, &request, host);
}
