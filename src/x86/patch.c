/* Places each point at an instruction, and has those instructions caught: first all that a plain window serves, so
 * that no relay takes their room, then the rest with growing effort. */
#include "base/map.h"
#include "x86/plan.h"

enum {
    FUEL_PER_POINT = 20000,
    LAST_FUEL = 10 * FUEL_PER_POINT, /* for the few that would otherwise be refused */
    GO_CHECK_LIMIT = 8,              /* instructions in the longest stack check */
    TANGLE_RADIUS = 16,
};

/* The block that saves the arguments, calls morestack, restores them and starts the function again. */
static bool is_morestack_tail(struct code *code, uint64_t address, uint64_t entry) {
    const struct instruction *at = flow_instruction_at(code, address);
    bool calls = false;
    for (; at && instruction_runs_on(at) && at->kind != INSTRUCTION_BRANCH; at++)
        calls |= at->kind == INSTRUCTION_CALL;
    return calls && at->kind == INSTRUCTION_JUMP && instruction_target(at) == entry;
}

static struct instruction *after_stack_check(struct code *code, struct instruction *entry) {
    struct instruction *after = entry;
    for (struct instruction *at = entry; at - entry < GO_CHECK_LIMIT && instruction_runs_on(at); at++) {
        if (at->kind != INSTRUCTION_BRANCH)
            continue;
        if (!is_morestack_tail(code, instruction_target(at), entry->address))
            break;
        after = at + 1;
    }
    return after;
}

uint64_t code_entry_point(struct code *code, uint64_t entry) {
    struct instruction *first = flow_instruction_at(code, entry);
    return first && (first->flags & IS_GO) ? after_stack_check(code, first)->address : entry;
}

/* Finds the hook's instruction, or returns why there is none. */
static const char *anchor(struct code *code, struct hook *hook) {
    struct patch_point *point = hook->point;
    struct instruction *instruction = flow_instruction_at(code, point->address);
    if (!instruction)
        return "it lies outside the executable code";
    if (instruction->address != point->address)
        return "no instruction starts there";
    if (!(instruction->flags & IS_CODE))
        return instruction->kind == INSTRUCTION_INVALID ? "the instruction does not decode" : "nothing reaches it";
    if (point->moment == PATCH_ENTRY && !module_is_entry(code, point->address))
        return "no function starts there";
    if (point->moment == PATCH_ENTRY && (instruction->flags & IS_GO))
        instruction = after_stack_check(code, instruction);
    if (point->moment == PATCH_AFTER) {
        if (instruction->kind != INSTRUCTION_SYSCALL)
            return "it is not a system call";
        instruction++;
        if (!instruction->length && point->tells_arrivals) /* musl puts a symbol just there */
            instruction = flow_instruction_at(code, instruction_end(instruction - 1)) ?: instruction;
    }
    if (instruction->address != point->address &&
        (instruction->flags & (IS_CODE | (point->tells_arrivals ? 0 : IS_ENTERED))) != IS_CODE)
        return "other ways lead to the instruction after it";
    if (constants_stack_is_gone(code, instruction))
        return "the thread has already given up its stack there";
    hook->instruction = instruction;
    point->fires_at = instruction->address;
    bool may_use = point->red_zone == PATCH_USES_FREE_RED_ZONE;
    point->is_in_red_zone =
        point->red_zone == PATCH_HAS_NO_RED_ZONE ||
        (may_use && point->moment == PATCH_ENTRY && red_zone_is_free_at_entry(code, point->address));
    if (point->moment != PATCH_EXIT)
        return NULL;
    if (point->function < code->source.function_count)
        hook->exit = exits_find(code, &code->bodies[point->function], point->address);
    if (!hook->exit)
        return "the function does not leave there";
    if (hook->exit->kind == CODE_EXIT_FALL)
        point->fires_at = hook->exit->target;
    point->is_in_red_zone |= may_use && red_zone_is_free_at_exit(code, hook->exit);
    return NULL;
}

static int compare_hooks(const void *a, const void *b) {
    const struct hook *left = a;
    const struct hook *right = b;
    if (left->instruction != right->instruction)
        return compare_u64(left->instruction->address, right->instruction->address);
    if (left->point->moment != right->point->moment)
        return compare_u64(left->point->moment, right->point->moment);
    if (left->point->may_return != right->point->may_return)
        return right->point->may_return - left->point->may_return;
    return (left->point > right->point) - (left->point < right->point);
}

static void list_hooks(struct patch_plan *plan, struct patch_point *points, size_t count) {
    plan->hook_count = 0;
    for (struct patch_point *point = points; point < points + count; point++) {
        struct hook hook = {.point = point};
        if (!point->refusal)
            point->refusal = code_untouchable(plan->code, point->address, 1) ?: anchor(plan->code, &hook);
        if (!point->refusal)
            plan->hooks[plan->hook_count++] = hook;
    }
    qsort(plan->hooks, plan->hook_count, sizeof(*plan->hooks), compare_hooks);
}

static bool place_entries_at(struct planner *planner, struct hook *first, const struct hook *end,
                             const struct instruction *opening, struct instruction *later) {
    const struct instruction *entry = first->instruction;
    for (const struct instruction *at = entry; at <= later; at++)
        if ((at->flags & (at == entry ? IS_TARGET : IS_TARGET | IS_ENTERED)) || planner_state(planner, at->address))
            return false;
    struct hook *hook = first;
    for (; hook < end && hook->instruction < later && hook->instruction >= entry; hook++)
        if (hook->point->moment != PATCH_ENTRY || hook->is_placed)
            return false;
    if (!window_open_at(planner, later, DOOR_JUMP, EFFORT_PLAIN) &&
        !(later->is_breakpoint && window_open_at(planner, later, DOOR_CALL, EFFORT_PLAIN)))
        return false;
    for (struct hook *moved = first; moved < hook; moved++) {
        moved->instruction = later;
        moved->taken_back = (uint8_t)(later - opening);
        moved->point->fires_at = opening->address;
        moved->is_placed = true;
    }
    return true;
}

/* Moves the entries of a function past endbr64 and past the making of its frame, which gdb reads to find where the body
 * starts, or else past the first push. None makes any difference to them. Returns whether it placed them. */
static bool place_entries_later(struct planner *planner, struct hook *first, const struct hook *end) {
    struct instruction *entry = first->instruction;
    if (first->point->moment != PATCH_ENTRY)
        return false;
    breakpoints_mark(planner->code, entry->address);
    struct instruction *opening = entry + decode_is_endbr(instruction_bytes(planner->code, entry), entry->length);
    struct instruction *body = breakpoints_after_frame(planner->code, opening);
    bool is_go = entry->flags & IS_GO; /* whose debuggers go by its tables alone */
    if (body && !body->is_breakpoint && (is_go || module_piece_at(planner->code, entry->address)->opens_with_body))
        body = NULL;
    if (body && place_entries_at(planner, first, end, opening, body))
        return true;
    if (!is_go && (body || breakpoints_follow_push(planner->code, opening)) &&
        place_entries_at(planner, first, end, opening, opening + 1))
        return true;
    return opening != entry && place_entries_at(planner, first, end, opening, opening);
}

/* Branches must pass by the hooks for an entry and for the end of a system call. */
static bool must_redirect(const struct hook *hook) {
    return hook->point->moment < PATCH_BEFORE && (hook->instruction->flags & IS_TARGET);
}

static bool place(struct planner *planner, struct hook *hook, enum effort effort) {
    struct checkpoint checkpoint = planner_checkpoint(planner);
    if (!window_catch(planner, hook->instruction, hook->exit, effort))
        return false;
    return !must_redirect(hook) || window_redirect_branches(planner, hook->instruction, effort) ||
           planner_undo(planner, checkpoint);
}

static void refuel(struct planner *planner) {
    planner->fuel = planner->may_cover_breakpoints ? LAST_FUEL : FUEL_PER_POINT;
    planner->journal.count = 0;
}

static void place_with_effort(struct patch_plan *plan, struct planner *planner) {
    struct hook *end = plan->hooks + plan->hook_count;
    for (enum effort effort = EFFORT_REROUTE; effort <= EFFORT_DEEP; effort++) {
        for (struct hook *hook = plan->hooks; hook < end; hook++) {
            refuel(planner);
            hook->is_placed = hook->is_placed || place(planner, hook, effort);
        }
    }
    for (struct hook *hook = plan->hooks; hook < end; hook++) {
        refuel(planner);
        if (!hook->is_placed && pun_place(planner, hook->instruction))
            hook->is_placed = place(planner, hook, EFFORT_DEEP);
    }
}

static void place_all(struct patch_plan *plan, struct planner *planner) {
    struct hook *end = plan->hooks + plan->hook_count;
    /* A pun leaves little choice, so it comes first; backwards, since it needs the byte after it to be settled. */
    for (size_t i = plan->hook_count; i-- > 0;) {
        refuel(planner);
        if (pun_is_needed(plan->hooks[i].instruction))
            pun_place(planner, plan->hooks[i].instruction);
    }
    for (struct hook *hook = plan->hooks; hook < end; hook++) {
        refuel(planner);
        if (!hook->is_placed && !place_entries_later(planner, hook, end) && !must_redirect(hook))
            hook->is_placed = place(planner, hook, EFFORT_PLAIN);
    }
    place_with_effort(plan, planner);
    planner->may_cover_breakpoints = true; /* in Go's assembly, where each instruction is a statement */
    place_with_effort(plan, planner);
}

static const char *explain(const struct code *code, const struct hook *hook) {
    const struct instruction *instruction = hook->instruction;
    if (instruction->kind == INSTRUCTION_SYSCALL)
        return "there is no room for a jump before the system call";
    if (instruction->flags & IS_GO)
        return "there is no room for a jump among instructions that Go lets move";
    if (instruction->flags & IS_FIXED)
        return "the instruction must run at its own address";
    if (module_piece_at(code, instruction->address)->body->is_opaque)
        return "a jump that is not understood may land anywhere in the function";
    if (must_redirect(hook))
        return "a branch that lands there cannot be redirected";
    return "there is no room for a jump";
}

/* Returns whether that refused any more points. */
static bool refuse_groups(struct patch_point *points, size_t count) {
    struct map refused = {0};
    for (struct patch_point *point = points; point < points + count; point++)
        if (point->refusal && point->group && !map_get(&refused, &point->group, sizeof(point->group)))
            map_put(&refused, &point->group, sizeof(point->group), point);
    bool refused_more = false;
    for (struct patch_point *point = points; refused.entries.count && point < points + count; point++) {
        const struct patch_point *cause = map_get(&refused, &point->group, sizeof(point->group));
        if (cause && !point->refusal) {
            point->refusal = cause->refusal;
            refused_more = true;
        }
    }
    map_free(&refused);
    return refused_more;
}

static void drop_refused_hooks(struct patch_plan *plan) {
    size_t kept = 0;
    for (size_t i = 0; i < plan->hook_count; i++)
        if (!plan->hooks[i].point->refusal)
            plan->hooks[kept++] = plan->hooks[i];
    plan->hook_count = kept;
}

static void refuse_near(struct patch_plan *plan, uint64_t address, uint64_t radius, const char *reason) {
    for (struct hook *hook = plan->hooks; hook < plan->hooks + plan->hook_count; hook++)
        if (hook->instruction->address - (address - radius) <= 2 * radius)
            hook->point->refusal = reason ?: "its jumps cannot be written safely across a page boundary";
}

/* A relay or a redirected branch may lie well away from its point. */
static const char *find_trespass(const struct patch_plan *plan, uint64_t *address) {
    const char *reason = NULL;
    for (size_t i = 0; i < plan->change_count && !reason; i++)
        reason = code_untouchable(plan->code, *address = plan->changes[i].address, plan->changes[i].length);
    return reason;
}

struct patch_plan *patch_plan(struct arena *arena, struct code *code, struct patch_point *points, size_t count,
                              const address_vector *avoid) {
    struct patch_plan *plan = ARENA_NEW(arena, struct patch_plan);
    *plan = (struct patch_plan){.arena = arena, .code = code, .hooks = ARENA_ARRAY(arena, struct hook, count)};
    for (size_t i = 0; i < count; i++)
        points[i].refusal = NULL;
    uint64_t radius = TANGLE_RADIUS;
    for (bool is_first = true, is_done = false; !is_done; is_first = false) {
        list_hooks(plan, points, count);
        refuse_groups(points, count);
        drop_refused_hooks(plan);
        struct planner planner;
        planner_open(&planner, code, avoid);
        place_all(plan, &planner);
        for (struct hook *hook = plan->hooks; hook < plan->hooks + plan->hook_count; hook++)
            if (!hook->is_placed)
                hook->point->refusal = explain(code, hook);
        /* Start again, once, rather than leave windows for points that will not fire. */
        bool starts_again = refuse_groups(points, count) && is_first;
        drop_refused_hooks(plan);
        uint64_t tangled_at;
        is_done = !starts_again && changes_list(plan, &planner, &tangled_at);
        const char *trespass = is_done ? find_trespass(plan, &tangled_at) : NULL;
        is_done &= !trespass;
        if (!is_done && !starts_again) {
            refuse_near(plan, tangled_at, radius, trespass);
            radius *= 2;
        }
        planner_close(&planner);
    }
    return plan;
}

uint64_t patch_move_in(const struct patch_plan *plan, uint64_t pc) {
    const struct copy *copy = changes_find_copy(plan, pc - plan->bias);
    bool is_cut_off = copy && (copy->state & STATE_MOVED) && !(copy->state & STATE_DOOR);
    return is_cut_off ? plan->trampolines_at + copy->inner : pc;
}

bool patch_is_amid_call(const struct patch_plan *plan, uint64_t pc) {
    const struct copy *copy = changes_find_copy(plan, pc - plan->bias);
    const struct copy *door = copy;
    while (door && door > plan->copies && !(door->state & STATE_DOOR) && !instruction_is_call(door[-1].instruction))
        door--;
    return door != copy && (door->state & STATE_DOOR) == DOOR_CALL;
}

uint64_t patch_move_out(const struct patch_plan *plan, uint64_t pc) {
    const struct change *change = changes_find(plan, pc - plan->bias);
    return change && change->kind == CHANGE_RELAY ? plan->trampolines_at + change->leads_to : pc;
}

struct patch_origins patch_origins(struct patch_plan *plan) {
    return plan->origins;
}
