/* Turns the planner's choices into writes, and orders them so that the program runs rightly after any of them.
 * A short jump comes no earlier than its relay, and no instruction is written over while anything still leads to it. */
#include "x86/plan.h"

enum { STAGE_LIMIT = 24 };

struct dependency {
    struct change *first, *then;
};

struct ordering {
    struct patch_plan *plan;
    VECTOR(struct dependency) dependencies;
    VECTOR(const struct instruction *) pending;
    const struct change **visitors; /* for each copy, the last change on whose behalf it was visited */
};

typedef VECTOR(struct change) change_vector;

struct copy *changes_find_copy(const struct patch_plan *plan, uint64_t address) {
    size_t index = vector_lower_bound(plan->copies, plan->copy_count, sizeof(*plan->copies), address);
    return index < plan->copy_count && plan->copies[index].address == address ? &plan->copies[index] : NULL;
}

struct change *changes_find(const struct patch_plan *plan, uint64_t address) {
    struct change key = {.address = address};
    return plan->change_count ? bsearch(&key, plan->changes, plan->change_count, sizeof(key), compare_leading_address)
                              : NULL;
}

static void list_copies(struct patch_plan *plan, const struct planner *planner) {
    plan->copy_count = planner->caught.count;
    plan->copies = ARENA_ARRAY(plan->arena, struct copy, plan->copy_count);
    for (size_t i = 0; i < plan->copy_count; i++) {
        const struct instruction *instruction = planner->caught.items[i];
        plan->copies[i] =
            (struct copy){instruction->address, instruction, .state = planner_state(planner, instruction->address)};
    }
    qsort(plan->copies, plan->copy_count, sizeof(*plan->copies), compare_leading_address);
}

static uint32_t door_length(const struct copy *copy) {
    const struct instruction *last = copy->instruction;
    if ((copy->state & STATE_DOOR) != DOOR_CALL)
        return (uint32_t)door_size(copy->state & STATE_DOOR);
    while (!instruction_is_call(last))
        last++;
    return (uint32_t)(instruction_end(last) - copy->address);
}

static uint64_t retarget_address(const struct instruction *branch) {
    return branch->address + branch->delta_at;
}

/* A later window may have done away with the door, or moved the branch. */
static bool is_used(const struct planner *planner, const struct relay *relay) {
    uint8_t state = planner_state(planner, relay->user->address);
    return relay->is_for_door ? state & STATE_DOOR : !(state & STATE_MOVED);
}

static void list_changes(struct patch_plan *plan, const struct planner *planner) {
    change_vector changes = {0};
    for (const struct copy *copy = plan->copies; copy < plan->copies + plan->copy_count; copy++)
        if (copy->state & STATE_DOOR)
            VECTOR_PUSH(&changes,
                        {copy->address, door_length(copy), .kind = CHANGE_DOOR, .instruction = copy->instruction});
    VECTOR_EACH (item, &planner->retargeted) {
        const struct instruction *branch = *item;
        if (!(planner_state(planner, branch->address) & STATE_MOVED))
            VECTOR_PUSH(&changes, {retarget_address(branch), (uint32_t)(branch->length - branch->delta_at),
                                   .kind = CHANGE_RETARGET, .instruction = branch});
    }
    VECTOR_EACH (relay, &planner->relays)
        if (is_used(planner, relay))
            VECTOR_PUSH(&changes, {relay->address, JUMP_SIZE, .kind = CHANGE_RELAY, .instruction = relay->user,
                                   .is_for_door = relay->is_for_door});
    VECTOR_SORT_BY_ADDRESS(&changes);
    plan->change_count = changes.count;
    plan->changes = arena_copy(plan->arena, changes.items, changes.count * sizeof(*changes.items));
    VECTOR_FREE(&changes);
}

static void depend(struct ordering *ordering, struct change *first, struct change *then) {
    if (first && first != then)
        VECTOR_PUSH(&ordering->dependencies, {first, then});
}

/* Makes `change` wait for the writes that cut off the pending instructions, all of them moved. */
static void depend_on_ways_in(struct ordering *ordering, struct change *change) {
    struct patch_plan *plan = ordering->plan;
    while (ordering->pending.count) {
        const struct instruction *instruction = ordering->pending.items[--ordering->pending.count];
        const struct copy *copy = changes_find_copy(plan, instruction->address);
        if (!copy || !(copy->state & STATE_MOVED)) {
            depend(ordering, changes_find(plan, retarget_address(instruction)), change);
            continue;
        }
        if (ordering->visitors[copy - plan->copies] == change)
            continue;
        ordering->visitors[copy - plan->copies] = change;
        if (copy->state & STATE_DOOR) {
            depend(ordering, changes_find(plan, copy->address), change);
            continue;
        }
        if (instruction_runs_on(instruction - 1) && (instruction[-1].flags & IS_CODE))
            VECTOR_PUSH(&ordering->pending, instruction - 1);
        size_t count;
        const struct branch *branches = flow_branches_to(plan->code, instruction, &count);
        for (size_t i = 0; i < count; i++)
            VECTOR_PUSH(&ordering->pending, branches[i].from);
    }
}

static void order_door(struct ordering *ordering, struct change *door) {
    uint64_t end = door->address + door->length;
    for (const struct instruction *at = door->instruction + 1; at->address < end; at++)
        if (at->flags & IS_TARGET)
            VECTOR_PUSH(&ordering->pending, at);
    if (door->length == 1)
        depend(ordering, changes_find(ordering->plan, end), door);
    depend_on_ways_in(ordering, door);
}

static void order_relay(struct ordering *ordering, struct change *relay) {
    struct patch_plan *plan = ordering->plan;
    struct change *user =
        changes_find(plan, relay->is_for_door ? relay->instruction->address : retarget_address(relay->instruction));
    user->relay = relay->address;
    depend(ordering, relay, user);
    const struct instruction *at = flow_instruction_at(plan->code, relay->address);
    for (; at->address < relay->address + relay->length; at++)
        if (!(at->flags & IS_DEAD))
            VECTOR_PUSH(&ordering->pending, at);
    depend_on_ways_in(ordering, relay);
}

static bool share_page(const struct change *a, const struct change *b) {
    uint64_t start = MIN(a->address, b->address);
    return !crosses_page(start, MAX(a->address + a->length, b->address + b->length) - start);
}

/* Writes in one page can be made at once, so only a cycle through several pages has no order. */
static bool assign_stages(const struct ordering *ordering, uint64_t *tangled_at) {
    for (bool changed = true; changed;) {
        changed = false;
        VECTOR_EACH (dependency, &ordering->dependencies) {
            uint32_t stage = dependency->first->stage + !share_page(dependency->first, dependency->then);
            if (stage <= dependency->then->stage)
                continue;
            *tangled_at = dependency->then->address;
            if (stage > STAGE_LIMIT)
                return false;
            dependency->then->stage = stage;
            changed = true;
        }
    }
    return true;
}

bool changes_list(struct patch_plan *plan, struct planner *planner, uint64_t *tangled_at) {
    list_copies(plan, planner);
    list_changes(plan, planner);
    struct ordering ordering = {plan,
                                .visitors = ARENA_ARRAY(&planner->arena, const struct change *, plan->copy_count)};
    for (struct change *change = plan->changes; change < plan->changes + plan->change_count; change++) {
        if (change->kind == CHANGE_DOOR)
            order_door(&ordering, change);
        else if (change->kind == CHANGE_RELAY)
            order_relay(&ordering, change);
    }
    bool is_ordered = assign_stages(&ordering, tangled_at);
    VECTOR_FREE(&ordering.dependencies);
    VECTOR_FREE(&ordering.pending);
    return is_ordered;
}
