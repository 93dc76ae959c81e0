/* agent/tail.c: return probes of functions that leave by a jump.
 *
 * If the jump lands in code whose exits are armed, the probe is noted under the stack pointer, and fires when that code
 * returns from the same frame: with the true value and at the true time. Otherwise it fires at the jump, where reading
 * the result is a fault. A frame that longjmp or an exception left is noticed when a new call reuses its stack pointer.
 */
#include "agent/agent.h"

/* The pair of slots for a stack pointer; gates.S has the same hash. */
static uint32_t pair_of(uint64_t stack_pointer) {
    return ((uint32_t)stack_pointer * UINT32_C(0x9e3779b1)) >> (33 - ABI_PENDING_BITS) << 1;
}

static void forget(const struct abi_pending_returns *returns) {
    STORE(&agent_pending.stack_pointers[returns->slot], 0);
}

static struct abi_pending_returns *find(const struct abi_frame *frame) {
    uint64_t stack_pointer = frame->rsp;
    uint32_t slot = pair_of(stack_pointer);
    if (agent_pending.stack_pointers[slot] != stack_pointer && agent_pending.stack_pointers[++slot] != stack_pointer)
        return NULL;
    struct abi_pending_returns *returns = &agent_pending.returns[agent_pending.numbers[slot]];
    if (returns->return_address == *(const uint64_t *)stack_pointer)
        return returns;
    forget(returns);
    return NULL;
}

static OUT_OF_LINE bool furnish(uint32_t slot) {
    uint32_t count;
    do {
        count = LOAD(&agent_pending.count);
        if (!agent_reach(ABI_PART_PENDING, agent_pending.returns + count + 2))
            return false;
    } while (!EXCHANGE_IF(&agent_pending.count, count, count + 1));
    agent_pending.returns[count + 1].slot = (uint16_t)slot;
    EXCHANGE_IF(&agent_pending.numbers[slot], 0, (uint16_t)(count + 1));
    return true;
}

static bool take_slot(uint32_t slot, uint64_t stack_pointer) {
    return (LOAD(&agent_pending.numbers[slot]) || furnish(slot)) &&
           EXCHANGE_IF(&agent_pending.stack_pointers[slot], 0, stack_pointer);
}

static struct abi_pending_returns *claim(const struct abi_frame *frame) {
    uint64_t stack_pointer = frame->rsp;
    uint32_t slot = pair_of(stack_pointer);
    if (!take_slot(slot, stack_pointer) && !take_slot(++slot, stack_pointer))
        return NULL;
    struct abi_pending_returns *returns = &agent_pending.returns[agent_pending.numbers[slot]];
    returns->return_address = *(const uint64_t *)stack_pointer;
    returns->count = returns->is_folded = 0;
    return returns;
}

static void fire(struct abi_frame *frame, uint32_t site_index, bool has_returned) {
    struct abi_context *context = agent_begin(frame);
    if (!context)
        return;
    struct abi_site *site = &agent_config.sites[site_index];
    if (!has_returned && !(site->flags & ABI_SITE_FIRED_EARLY))
        site->flags |= ABI_SITE_FIRED_EARLY;
    context->arguments[0] = has_returned; /* the routine reads its arguments from the frame only if so */
    agent_finish(context, site_index);
}

static void fire_all(struct abi_frame *frame, struct abi_pending_returns *returns, bool has_returned) {
    while (returns->count > 0)
        fire(frame, returns->sites[--returns->count], has_returned);
    forget(returns);
}

static bool stays_inside(const struct abi_site *site, uint64_t destination) {
    const struct abi_range *ranges = (const struct abi_range *)(agent_config.tables + site->ranges);
    for (uint32_t i = 0; i < site->range_count; i++)
        if (destination >= ranges[i].start && destination < ranges[i].end)
            return destination != ranges[0].start;
    return false;
}

static bool is_landing(uint64_t destination) {
    const struct abi_module *module = agent_module_at(destination);
    if (!module)
        return false;
    const struct abi_landing *landings = (const struct abi_landing *)(agent_config.tables + module->landings);
    uint32_t offset = (uint32_t)(destination - module->start);
    uint32_t low = 0;
    for (uint32_t high = module->landing_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (landings[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < module->landing_count && landings[low].start <= offset;
}

enum { STAYS = 0, LEAVES_UNSEEN = 2 };

/* Where the jump will land if that is armed for pending returns; else one of the above. */
static uint64_t landing_of(const struct abi_frame *frame) {
    const struct abi_site *site = agent_site(frame);
    if (!(site->flags & ABI_SITE_COMPUTED))
        return site->flags & ABI_SITE_LANDS ? site->destination : LEAVES_UNSEEN;
    if (frame->destination == site->destination && (site->flags & ABI_SITE_LANDS))
        return site->bound_destination;
    if (LOAD(&agent_process.state) != ABI_PROCESS_TRACED && !agent_thread())
        return STAYS; /* a silent child's sites may be another module's by now */
    if (stays_inside(site, frame->destination))
        return STAYS;
    return !(site->flags & ABI_SITE_GO) && is_landing(frame->destination) ? frame->destination : LEAVES_UNSEEN;
}

/* At an entry the folded method's jump is still under way; at an exit it has landed, and `destination` is 0. */
static bool runs_for_folded(const struct abi_frame *frame, uint64_t destination) {
    const struct abi_pending_returns *returns = find(frame);
    return returns && returns->is_folded && returns->destination == destination;
}

/* The jump that is all there is of a folded method, or one into the middle of a function whose `ret`s are probed. */
void agent_on_folded_jump(struct abi_frame *frame) {
    const struct abi_site *site = agent_site(frame);
    if (!(site->flags & ABI_SITE_LANDS) || !agent_thread())
        return;
    struct abi_pending_returns *returns = find(frame);
    returns = returns ? returns : claim(frame);
    if (returns) {
        returns->destination = site->bound_destination;
        returns->is_folded = true;
    }
}

/* The entry or a `ret` of the method that it was folded into. */
void agent_on_shared_code(struct abi_frame *frame) {
    if (agent_thread() && !runs_for_folded(frame, agent_site(frame)->destination))
        fire(frame, frame->site, true);
}

/* A tail jump of a function that has a return probe. */
void agent_on_tail_jump(struct abi_frame *frame) {
    uint64_t landing = landing_of(frame);
    if (landing == STAYS || !agent_thread() ||
        ((agent_site(frame)->flags & ABI_SITE_SHARED) && runs_for_folded(frame, 0)))
        return;
    struct abi_pending_returns *returns = landing == LEAVES_UNSEEN ? NULL : find(frame);
    if (!returns && landing != LEAVES_UNSEEN)
        returns = claim(frame);
    if (returns)
        returns->destination = landing;
    if (returns && returns->count < ABI_PENDING_SITES)
        returns->sites[returns->count++] = frame->site;
    else
        fire(frame, frame->site, false);
}

/* A tail jump of a landing, after that: the pending returns go on with it, or fire here. */
void agent_on_tail_pass(struct abi_frame *frame) {
    uint64_t landing = landing_of(frame);
    struct abi_pending_returns *returns = landing != STAYS && agent_thread() ? find(frame) : NULL;
    if (returns)
        returns->is_folded = false;
    if (returns && landing == LEAVES_UNSEEN)
        fire_all(frame, returns, false);
    else if (returns)
        returns->destination = landing;
}

void agent_on_tail_entry(struct abi_frame *frame) {
    struct abi_pending_returns *returns = agent_thread() ? find(frame) : NULL;
    if (returns && (returns->destination == agent_site(frame)->destination || returns->destination == ABI_ANY_ENTRY))
        returns->destination = 0;
    else if (returns)
        forget(returns);
}

void agent_on_tail_return(struct abi_frame *frame) {
    struct abi_pending_returns *returns = agent_thread() ? find(frame) : NULL;
    if (returns)
        fire_all(frame, returns, true);
}
