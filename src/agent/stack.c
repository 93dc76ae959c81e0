/* agent/stack.c: walks the calling thread's stack by flattened unwind tables, and interns it as it goes.
 * A node of the shared tree remembers its frame's rule, so a stack seen before costs no search. x86-64 only. */
#include "agent/agent.h"

/* In a ucontext, as words. */
enum { SIGNAL_RBP = 15, SIGNAL_RBX = 16, SIGNAL_RSP = 20, SIGNAL_RIP = 21 };

const struct abi_module *agent_module_at(uint64_t pc) {
    const struct abi_module *end = agent_config.modules + LOAD(&agent_config.module_count);
    for (const struct abi_module *module = agent_config.modules; module < end; module++)
        if (pc >= module->start && pc < module->end)
            return module;
    return NULL;
}

/* The last of `count` sorted items, each starting with a 32-bit offset, that starts at or before `offset`. */
static const void *find_last(uint32_t table, uint32_t count, uint64_t item_size, uint64_t offset) {
    const char *items = agent_config.tables + table;
    uint32_t low = 0;
    for (uint32_t high = count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (*(const uint32_t *)(items + middle * item_size) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? items + (low - 1) * item_size : NULL;
}

static bool is_in_agent(uint64_t pc) {
    return pc - (uint64_t)agent_region < ABI_CONFIG_AT;
}

/* Generated code has no tables, and often keeps frame pointers. */
static void find_rule(uint64_t pc, struct abi_unwind_rule *rule) {
    const struct abi_module *module = agent_module_at(pc);
    const struct abi_unwind_row *row =
        module ? find_last(module->rows, module->row_count, sizeof(*row), pc - module->start) : NULL;
    if (row && row->rule.kind != ABI_UNWIND_UNKNOWN)
        *rule = row->rule;
    else if (module ? module->has_frame_pointers : !is_in_agent(pc))
        *rule = (struct abi_unwind_rule){16, -16, ABI_UNWIND_SAME, ABI_UNWIND_REGISTER, ABI_RBP};
    else
        rule->kind = ABI_UNWIND_UNKNOWN;
}

/* Another process may have made a node beyond what this one has mapped. */
static bool has_node(uint64_t number) {
    return agent_reach(ABI_PART_STACKS, agent_config.stack_nodes + number + 1);
}

static uint32_t take_node(void) {
    uint32_t count;
    do {
        count = LOAD(&agent_shared.stack_node_count);
        if (!has_node(count + UINT64_C(1)))
            return 0;
    } while (!EXCHANGE_IF(&agent_shared.stack_node_count, count, count + 1));
    return agent_config.stack_nodes[count + 1].pc ? 0 : count + 1;
}

/* Whether another thread fills the link first or not, it is filled if this succeeds. */
static OUT_OF_LINE bool add_node(uint32_t *link, uint32_t parent, uint64_t pc) {
    uint32_t number = take_node();
    if (!number)
        return false;
    struct abi_stack_node *node = &agent_config.stack_nodes[number];
    node->pc = pc;
    node->parent = parent;
    find_rule(pc & ABI_STACK_EXACT ? pc - ABI_STACK_EXACT : pc - 1, &node->rule);
    if (EXCHANGE_IF(link, 0, number) && !(parent & ABI_STACK_ROOT))
        EXCHANGE_IF(&agent_config.stack_nodes[parent].first_child, 0, number);
    return true;
}

/* Each bucket is a trie of the hash's further bits, so a few buckets serve any number of nodes. */
static OUT_OF_LINE uint32_t find_node(uint32_t parent, uint64_t pc) {
    enum { BRANCH_BITS = 3, DEEPEST_TRIE = 64 };
    _Static_assert(sizeof(struct abi_stack_node) == sizeof(uint32_t) << BRANCH_BITS, "a branch takes a node's place");
    uint64_t hash = (pc ^ (uint64_t)parent << 24) * ABI_HASH_MULTIPLIER;
    uint32_t *link = &agent_config.stack_buckets[hash >> (64 - ABI_STACK_BUCKET_BITS)];
    for (int depth = 0; depth < DEEPEST_TRIE; depth++) {
        if ((!LOAD(link) && !add_node(link, parent, pc)) || !has_node(LOAD(link)))
            break;
        struct abi_stack_node *node = &agent_config.stack_nodes[*link];
        if (node->pc == pc && node->parent == parent)
            return *link;
        if (!LOAD(&node->branch))
            EXCHANGE_IF(&node->branch, 0, take_node());
        uint32_t branch = LOAD(&node->branch);
        if (!branch || !has_node(branch))
            break;
        hash = (hash ^ hash >> 32) * ABI_HASH_MULTIPLIER;
        link = (uint32_t *)&agent_config.stack_nodes[branch] + (hash >> (64 - BRANCH_BITS));
    }
    return 0;
}

/* Coroutine and signal stacks are copied a piece at a time. Returns 0 if it cannot be read. */
static OUT_OF_LINE uint64_t peek_word(struct abi_context *context, uint64_t address) {
    const struct abi_sample *sample = agent_config.sample;
    if (sample) {
        uint64_t offset = address - sample->frame.rsp;
        return offset < sample->stack_size && offset + 8 <= sample->stack_size
                   ? *(const unaligned_word *)(sample->stack + offset)
                   : 0;
    }
    uint64_t start = address & ~(uint64_t)(sizeof(context->window) - 1);
    if (address % 8)
        return agent_peek(context->tid, &context->walk.word, address, 8) ? context->walk.word : 0;
    if (context->window_address != start) {
        context->window_address = agent_peek(context->tid, context->window, start, sizeof(context->window)) ? start : 0;
        if (!context->window_address)
            return 0;
    }
    return context->window[(address - start) / 8];
}

static inline uint64_t read_word(struct abi_context *context, uint64_t address) {
    if (__builtin_expect(address - context->walk.direct_start < context->walk.direct_size, 1))
        return *(const unaligned_word *)address; /* NOLINT(clang-analyzer-core.NullDereference): within the stack */
    return peek_word(context, address);
}

/* Where the return address of the handler that a signal interrupted is. Around its busy part, the stack pointer is at
 * the top of its frame, except at its first instruction and its last. */
static uint64_t interrupted_handler(struct abi_context *context) {
    const uint64_t open_frame = 0xc024648d48; /* lea -64(%rsp), %rsp */
    const uint64_t first_five = 0xffffffffff;
    const uint8_t ret = 0xc3;
    const struct abi_walk *walk = &context->walk;
    for (const struct abi_context *outer = context->outer; outer; outer = outer->outer)
        if (outer->busy && (uint64_t)&outer->busy->return_address - walk->sp < ABI_PAGE)
            return (uint64_t)&outer->busy->return_address;
    uint64_t code = read_word(context, walk->pc);
    return (code & first_five) == open_frame || (uint8_t)code == ret ? walk->sp : walk->sp + ABI_FRAME_SAVED;
}

/* A signal may have arrived in dowse's own code: carry on from the program's. */
static OUT_OF_LINE void leave_own_code(struct abi_context *context) {
    struct abi_walk *walk = &context->walk;
    uint64_t pc = walk->pc;
    uint64_t sp = walk->sp;
    if (is_in_agent(pc)) {
        sp = interrupted_handler(context) + 8;
        pc = read_word(context, sp - 8);
    }
    const struct abi_module *module = agent_module_at(pc);
    const struct abi_origin *origin =
        module ? find_last(module->origins, module->origin_count, sizeof(*origin), pc - module->start) : NULL;
    if (origin) {
        walk->pc = origin->pc;
        walk->sp = sp + origin->stack_depth;
    }
}

/* The rules that few frames have. Returns false where the walk cannot go on. */
static OUT_OF_LINE bool step_rarely(struct abi_context *context, const struct abi_unwind_rule *rule, bool is_first) {
    struct abi_walk *walk = &context->walk;
    if (rule->kind == ABI_UNWIND_SIGNAL) {
        walk->rbp = read_word(context, walk->sp + 8 * SIGNAL_RBP);
        walk->rbx = read_word(context, walk->sp + 8 * SIGNAL_RBX);
        walk->pc = read_word(context, walk->sp + 8 * SIGNAL_RIP);
        walk->sp = read_word(context, walk->sp + 8 * SIGNAL_RSP);
        leave_own_code(context);
        walk->pc |= ABI_STACK_EXACT;
        return walk->sp != 0;
    }
    uint64_t cfa = (uint64_t)(int64_t)rule->cfa_offset;
    if (rule->kind == ABI_UNWIND_PLT)
        cfa = walk->sp + (walk->pc % 16 >= 11 ? 16 : 8);
    else if (rule->cfa_register == ABI_RSP)
        cfa += walk->sp;
    else if (rule->cfa_register == ABI_RBP || rule->cfa_register == ABI_RBX)
        cfa += rule->cfa_register == ABI_RBP ? walk->rbp : walk->rbx;
    else if (is_first && rule->cfa_register < ABI_RIP)
        cfa += *abi_frame_register(context->busy, rule->cfa_register);
    else
        return false;
    uint64_t saved = cfa;
    if (rule->kind == ABI_UNWIND_INDIRECT) {
        cfa = read_word(context, cfa);
        saved = walk->rbp;
    }
    if (rule->rbx_offset != ABI_UNWIND_SAME)
        walk->rbx = read_word(context, saved + (uint64_t)rule->rbx_offset);
    if (rule->rbp_offset != ABI_UNWIND_SAME)
        walk->rbp = read_word(context, saved + (uint64_t)rule->rbp_offset);
    walk->pc = read_word(context, cfa - 8);
    walk->sp = cfa;
    return true;
}

static inline bool step(struct abi_context *context, const struct abi_unwind_rule *rule, bool is_first) {
    struct abi_walk *walk = &context->walk;
    if (rule->kind != ABI_UNWIND_REGISTER || (rule->cfa_register | 1) != ABI_RSP)
        return rule->kind != ABI_UNWIND_UNKNOWN && step_rarely(context, rule, is_first);
    uint64_t cfa = (rule->cfa_register == ABI_RSP ? walk->sp : walk->rbp) + (uint64_t)(int64_t)rule->cfa_offset;
    if (cfa <= walk->sp)
        return false;
    if (rule->rbp_offset != ABI_UNWIND_SAME)
        walk->rbp = read_word(context, cfa + (uint64_t)rule->rbp_offset);
    if (rule->rbx_offset != ABI_UNWIND_SAME)
        walk->rbx = read_word(context, cfa + (uint64_t)rule->rbx_offset);
    walk->pc = read_word(context, cfa - 8);
    walk->sp = cfa;
    return true;
}

static void start_walk(struct abi_context *context) {
    struct abi_walk *walk = &context->walk;
    const struct abi_frame *frame = context->busy;
    uint64_t end = agent_stack_end(context);
    walk->direct_start = frame->rsp - ABI_RED_ZONE;
    walk->direct_size = end ? end - 7 - walk->direct_start : 0;
    context->window_address = 0;
    walk->pc = agent_config.sites[context->site].pc | ABI_STACK_EXACT;
    walk->sp = frame->rsp;
    walk->rbp = frame->rbp;
    walk->rbx = frame->rbx;
}

/* Returns the innermost node. An epilogue's rule still names the slots of registers that it has popped, and a copy of
 * the stack lacks those. */
static OUT_OF_LINE uint32_t start_sample_walk(struct abi_context *context, struct abi_sample *sample) {
    struct abi_walk *walk = &context->walk;
    struct abi_unwind_rule *rule = &sample->first_rule;
    uint32_t number = ABI_STACK_ROOT | agent_config.identity.address_space;
    walk->direct_size = 0;
    walk->pc = sample->pc | ABI_STACK_EXACT;
    walk->sp = sample->frame.rsp;
    walk->rbp = sample->frame.rbp;
    walk->rbx = sample->frame.rbx;
    if (sample->marker)
        number = find_node(number, sample->marker | ABI_STACK_EXACT);
    if (number && sample->pc)
        number = find_node(number, walk->pc);
    if (!sample->pc || !number)
        return number & ABI_STACK_ROOT ? 0 : number;
    *rule = agent_config.stack_nodes[number].rule;
    if (rule->cfa_register == ABI_RSP && rule->cfa_offset + rule->rbp_offset < 0)
        rule->rbp_offset = ABI_UNWIND_SAME;
    if (rule->cfa_register == ABI_RSP && rule->cfa_offset + rule->rbx_offset < 0)
        rule->rbx_offset = ABI_UNWIND_SAME;
    return number;
}

/* Takes the usual steps, which stay on the thread's own stack and lead to a node's first child, with the walk in
 * registers. Returns the node where that ends. */
static inline uint32_t follow_first_children(struct abi_walk *walk, uint32_t number, uint64_t frame_limit) {
    const struct abi_stack_node *nodes = agent_config.stack_nodes, *node = &nodes[number];
    const uint64_t start = walk->direct_start, size = walk->direct_size;
    uint64_t sp = walk->sp, rbp = walk->rbp, rbx = walk->rbx, depth = walk->depth;
    for (; depth < frame_limit; depth++) {
        const struct abi_unwind_rule *rule = &node->rule;
        uint32_t child = LOAD(&node->first_child);
        uint64_t cfa = (rule->cfa_register == ABI_RSP ? sp : rbp) + (uint64_t)(int64_t)rule->cfa_offset;
        if (!child || rule->kind != ABI_UNWIND_REGISTER || (rule->cfa_register | 1) != ABI_RSP || cfa <= sp ||
            cfa - 8 - start >= size || *(const unaligned_word *)(cfa - 8) != nodes[child].pc)
            break;
        uint64_t rbp_at = cfa + (uint64_t)rule->rbp_offset, rbx_at = cfa + (uint64_t)rule->rbx_offset;
        bool has_rbp = rule->rbp_offset != ABI_UNWIND_SAME, has_rbx = rule->rbx_offset != ABI_UNWIND_SAME;
        if ((has_rbp && rbp_at - start >= size) || (has_rbx && rbx_at - start >= size))
            break;
        rbp = has_rbp ? *(const unaligned_word *)rbp_at : rbp;
        rbx = has_rbx ? *(const unaligned_word *)rbx_at : rbx;
        sp = cfa;
        node = &nodes[number = child];
    }
    walk->pc = node->pc;
    walk->sp = sp;
    walk->rbp = rbp;
    walk->rbx = rbx;
    walk->depth = depth;
    return number;
}

/* Returns the stack's id, and leaves its depth and its last pc in the context's `walk`. */
static OUT_OF_LINE uint64_t walk_stack(struct abi_context *context, uint64_t frame_limit) {
    static const struct abi_unwind_rule no_frame = {8, ABI_UNWIND_SAME, ABI_UNWIND_SAME, ABI_UNWIND_REGISTER, ABI_RSP};
    struct abi_walk *walk = &context->walk;
    walk->depth = 0;
    if ((agent_config.answer && !agent_config.sample) || frame_limit == 0)
        return 0;
    const struct abi_stack_node *nodes = agent_config.stack_nodes;
    const struct abi_unwind_rule *first_rule = NULL; /* unless the node has it */
    uint32_t number;
    if (agent_config.sample) {
        number = start_sample_walk(context, agent_config.sample);
        first_rule = &agent_config.sample->first_rule;
        if (!agent_config.sample->pc)
            return number;
    } else {
        start_walk(context);
        number = has_node(agent_config.identity.earlier_nodes)
                     ? find_node(ABI_STACK_ROOT | agent_config.identity.address_space, walk->pc)
                     : 0;
        first_rule = agent_config.sites[context->site].flags & ABI_SITE_NO_FRAME ? &no_frame : NULL;
    }
    while (number) {
        if (++walk->depth > 1 || !first_rule)
            number = follow_first_children(walk, number, frame_limit);
        const struct abi_unwind_rule *rule = &nodes[number].rule;
        bool is_first = walk->depth == 1;
        if (walk->depth == frame_limit || rule->kind == ABI_UNWIND_END)
            return number;
        if (!step(context, is_first && first_rule ? first_rule : rule, is_first) || !(walk->pc << 1))
            return rule->cfa_register == ABI_RBP && !walk->rbp ? number : number | ABI_STACK_CUT_SHORT;
        uint32_t child = LOAD(&nodes[number].first_child);
        number = nodes[child].pc == walk->pc ? child : find_node(number, walk->pc);
    }
    agent_count(ABI_DROPPED_STACKS);
    return 0;
}

/* An exit has a way out even in a function without rules, whose entry has none, and the two must agree. */
uint64_t agent_stack_base(struct abi_context *context) {
    uint32_t first = find_node(ABI_STACK_ROOT | agent_config.identity.address_space,
                               agent_config.sites[context->site].pc | ABI_STACK_EXACT);
    if (!first || agent_config.stack_nodes[first].rule.kind == ABI_UNWIND_UNKNOWN)
        return 0;
    return walk_stack(context, UINT16_MAX) ? context->walk.sp : 0;
}

static bool has_return_address_on_top(const struct abi_context *context, uint32_t stack) {
    const struct abi_stack_node *nodes = agent_config.stack_nodes;
    const struct abi_unwind_rule *rule = &nodes[nodes[stack].parent].rule;
    return agent_config.sites[context->site].flags & ABI_SITE_NO_FRAME ||
           (rule->kind == ABI_UNWIND_REGISTER && rule->cfa_register == ABI_RSP && rule->cfa_offset == 8);
}

static OUT_OF_LINE uint64_t learn_caller(struct abi_context *context) {
    uint32_t serial = agent_config.identity.serial;
    if (context->known_callers_serial != serial)
        for (uint32_t i = 0; i < ABI_KNOWN_CALLERS; i++)
            context->known_callers[i].site = 0;
    context->known_callers_serial = serial;
    uint64_t stack = walk_stack(context, 2);
    if (stack && context->walk.depth == 2 && has_return_address_on_top(context, (uint32_t)stack))
        context->known_callers[abi_known_caller_slot(context->site, context->walk.pc)] =
            (struct abi_known_caller){context->walk.pc, context->site, (uint32_t)stack};
    return stack;
}

/* A function is often asked only for its caller, which seldom changes. Handlers do this lookup inline. At a page's
 * edge the stack may be empty, with nothing mapped above it. */
uint64_t agent_user_stack(struct abi_context *context, uint64_t frame_limit) {
    if (frame_limit != 2 || agent_config.answer || !context->site || (context->busy->rsp + 7) % ABI_PAGE < 8)
        return walk_stack(context, frame_limit);
    uint64_t top = *(const unaligned_word *)context->busy->rsp;
    const struct abi_known_caller *known = &context->known_callers[abi_known_caller_slot(context->site, top)];
    if (known->site != context->site || known->return_address != top ||
        context->known_callers_serial != agent_config.identity.serial)
        return learn_caller(context);
    context->walk.depth = 2;
    context->walk.pc = top;
    return known->stack;
}
