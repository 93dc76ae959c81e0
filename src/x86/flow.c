/* Tells, for each swept instruction of a body, whether it is code, dead padding or data, and how control reaches it.
 *
 * Code is first what the entry, branches and jump tables reach. Of the rest, a run that looks like code is taken for
 * code unless something reads it. Whatever remains is never patched. A doubt about how control arrives always
 * resolves to IS_ENTERED, which costs at worst a refusal. */
#include "x86/operands.h"

enum {
    PADDING_ALIGNMENT = 8,
    STRAY_SWEEP_LIMIT = 1 << 16,
    RESYNC_DISTANCE = 16, /* two readings of the same bytes agree again within this many instructions */
};

/* An instruction that takes an address within the body. */
struct taking {
    uint64_t address;
    struct instruction *taken;
    const struct instruction *taker;
};

struct flow {
    struct code *code;
    struct body *body;
    VECTOR(struct instruction *) pending, subroutines;
    VECTOR(struct taking) takings; /* by address, once all are noted */
    bool jumps_indirectly, calls;
    bool has_unswept_code; /* which may branch anywhere */
};

static void mark(struct flow *flow, uint64_t address, uint16_t flags) {
    struct instruction *instruction = sweep_find_in(flow->body, address);
    if (instruction && instruction->address == address)
        instruction->flags |= flags;
}

static void note_undecoded(struct flow *flow, uint64_t address) {
    if (!flow->body->undecoded_at)
        flow->body->undecoded_at = address;
}

/* A jump over a prefix, such as `lock`, is the one kind of overlap that is understood. */
static bool skips_prefix(const struct flow *flow, const struct instruction *instruction, uint64_t address) {
    const struct piece *piece = module_piece_at(flow->code, address);
    struct instruction inner = decode_instruction(piece_bytes(piece, address), piece->limit - address, address);
    return instruction_end(&inner) == instruction_end(instruction) && inner.kind == instruction->kind;
}

/* Control is known to arrive at the address, which the instruction holds. */
static void arrive(struct flow *flow, struct instruction *instruction, uint64_t address, uint16_t how) {
    if (instruction->address == address) {
        instruction->flags |= how;
        if (!(instruction->flags & IS_CODE) || instruction->is_in_subroutine)
            VECTOR_PUSH(&flow->pending, instruction);
        return;
    }
    instruction->flags |= IS_FIXED | IS_ENTERED;
    if (skips_prefix(flow, instruction, address)) {
        VECTOR_PUSH(&flow->pending, instruction);
        return;
    }
    note_undecoded(flow, address);
    for (size_t i = 0; i < RESYNC_DISTANCE && instruction[i].length; i++)
        instruction[i].flags |= IS_FIXED;
    flow->has_unswept_code = true;
}

static void arrive_by_call(struct flow *flow, struct instruction *instruction, uint64_t address) {
    if (instruction->address != address) {
        arrive(flow, instruction, address, IS_ENTERED);
        return;
    }
    instruction->flags |= IS_ENTERED;
    VECTOR_PUSH(&flow->subroutines, instruction);
}

static void take(struct flow *flow, uint64_t address, const struct instruction *taker) {
    struct instruction *taken = sweep_find_in(flow->body, address);
    if (!taken || address == flow->body->pieces->start)
        return;
    if (taken->address == address)
        taken->flags |= IS_ENTERED;
    /* A constant that falls within an instruction is just a number. */
    if (taken->address == address || (taker->flags & IS_LEA))
        VECTOR_PUSH(&flow->takings, {taken->address, taken, taker});
}

static void note_own_operands(struct flow *flow) {
    BODY_EACH (instruction, flow->body) {
        flow->jumps_indirectly |=
            instruction->kind == INSTRUCTION_JUMP_INDIRECT || retpoline_entered_by(flow->code, instruction);
        flow->calls |= instruction_is_call(instruction);
        if (!(instruction->flags & (IS_RIP_RELATIVE | HAS_CONSTANT)))
            continue;
        take(flow, operands_address_taken(flow->code, instruction), instruction);
        if ((instruction->flags & (IS_RIP_RELATIVE | IS_LEA)) == IS_RIP_RELATIVE) {
            struct instruction *read = sweep_find_in(flow->body, instruction_target(instruction));
            if (read)
                read->flags |= IS_DATA | IS_FIXED;
        }
    }
}

static void note_reference(struct flow *flow, const struct reference *reference) {
    uint64_t target = reference->target;
    struct piece *piece = module_piece_at(flow->code, reference->source);
    bool is_instruction = reference->kind != REFERENCE_TABLE && reference->kind != REFERENCE_WORD;
    if (!is_instruction || (piece->body->is_stray && piece->end - piece->start > STRAY_SWEEP_LIMIT)) {
        mark(flow, target, IS_ENTERED);
        return;
    }
    sweep_piece(flow->code, piece);
    struct instruction *from = sweep_find(piece, reference->source);
    struct instruction *to = sweep_find_in(flow->body, target);
    if (instruction_end(from) != reference->source + 1 || instruction_target(from) != target || !from->delta_at) {
        if (piece->is_irregular)
            mark(flow, target, IS_ENTERED);
    } else if (from->flags & IS_RIP_RELATIVE) {
        take(flow, target, from);
    } else if (to->address != target && !skips_prefix(flow, to, target)) {
        return; /* data that only looks like a branch */
    } else if (from->kind == INSTRUCTION_CALL) {
        arrive_by_call(flow, to, target);
    } else if (piece->body->is_stray) {
        arrive(flow, to, target, IS_ENTERED);
    } else {
        arrive(flow, to, target, IS_TARGET);
        VECTOR_PUSH_IN(&flow->code->arena, &flow->body->branches, {target, from});
    }
}

static void note_fixed(const struct code_source *source, const struct piece *piece) {
    size_t low = vector_lower_bound(source->fixed, source->fixed_count, sizeof(*source->fixed), piece->start);
    low -= low > 0 && source->fixed[low - 1].end > piece->start;
    for (; low < source->fixed_count && source->fixed[low].start < piece->limit; low++) {
        struct instruction *instruction = sweep_find(piece, MAX(source->fixed[low].start, piece->start));
        for (; instruction->length && instruction->address < source->fixed[low].end; instruction++)
            instruction->flags |= IS_FIXED;
    }
}

/* A cold part that starts with a `ret` has no room for a jump there, but the branches to it can be redirected. */
static bool is_cold_return(const struct flow *flow, const struct piece *piece) {
    if (piece == flow->body->pieces || piece->instructions->kind != INSTRUCTION_RETURN)
        return false;
    struct piece *before = module_piece_at(flow->code, piece->start - 1);
    if (!before || before->body->is_stray)
        return false;
    sweep_piece(flow->code, before);
    const struct instruction *last = sweep_find(before, piece->start - 1);
    return !instruction_runs_on(last) ||
           (instruction_is_call(last) && !module_frame_is_gone(flow->code, last->address));
}

static void note_ways_in(struct flow *flow, const struct piece *piece) {
    const address_vector *labels = flow->code->source.labels;
    for (size_t i = labels ? addresses_lower_bound(labels, piece->start) : 0;
         labels && i < labels->count && labels->items[i] < piece->limit; i++)
        mark(flow, labels->items[i], IS_ENTERED);
    note_fixed(&flow->code->source, piece);
    if (!is_cold_return(flow, piece))
        piece->instructions->flags |= IS_ENTERED;
    bool has_entry = piece == flow->body->pieces && !flow->body->is_stray;
    if (has_entry)
        VECTOR_PUSH(&flow->pending, piece->instructions);
    reference_vector references = {0};
    references_into(flow->code, piece, &references);
    VECTOR_EACH (reference, &references)
        if (!has_entry || reference->target != piece->start)
            note_reference(flow, reference);
    VECTOR_FREE(&references);
}

/* What is done with the addresses that are taken of instructions from `first` to `last`; data if any is read. */
static enum address_use use_of_run(const struct flow *flow, const struct instruction *first,
                                   const struct instruction *last) {
    enum address_use result = ADDRESS_USE_CODE;
    size_t i = VECTOR_LOWER_BOUND(&flow->takings, first->address);
    for (; i < flow->takings.count && flow->takings.items[i].address <= last->address; i++) {
        enum address_use use = operands_address_use(flow->code, flow->takings.items[i].taker);
        if (use == ADDRESS_USE_DATA)
            return use;
        if (use == ADDRESS_USE_UNKNOWN && !flow->jumps_indirectly)
            result = use;
    }
    return result;
}

static bool call_returns(struct flow *flow, struct instruction *call) {
    struct instruction *next = call + 1;
    if (next->kind == INSTRUCTION_INVALID || (next->flags & IS_DATA))
        return false;
    if ((next->flags & IS_ENTERED) && use_of_run(flow, next, next) == ADDRESS_USE_DATA)
        return false;
    while (instruction_is_padding(next))
        next++;
    /* A compiler makes a frame before any call, so only assembly can mean a last call to return. */
    return next->length || module_frame_is_gone(flow->code, call->address) == 1;
}

/* A call within the body is really a jump if the callee pops the address of what follows, or if what follows is the
 * `pause` that catches speculation in a retpoline. */
static void follow_call(struct flow *flow, struct instruction *call, struct instruction *callee) {
    const uint8_t *bytes = instruction_bytes(flow->code, callee);
    bool pops = (bytes[callee->length == 2 && bytes[0] == 0x41] & 0xf8) == 0x58;
    if (pops && callee > call + 1)
        call[1].flags |= IS_DATA;
    if (pops || (call[1].length == 2 && memcmp(instruction_bytes(flow->code, call + 1), "\xf3\x90", 2) == 0))
        arrive(flow, callee, instruction_target(call), IS_ENTERED);
    else
        arrive_by_call(flow, callee, instruction_target(call));
}

static void reach_from(struct flow *flow, struct instruction *at, uint16_t flags, bool is_in_subroutine) {
    for (; at->length && (!(at->flags & IS_CODE) || at->is_in_subroutine > is_in_subroutine); at++) {
        if (at->kind == INSTRUCTION_INVALID) {
            note_undecoded(flow, at->address);
            flow->has_unswept_code = true;
            return;
        }
        at->flags |= flags;
        at->is_in_subroutine = is_in_subroutine;
        bool is_direct = instruction_is_branch(at) || at->kind == INSTRUCTION_CALL;
        struct instruction *target = is_direct ? sweep_find_in(flow->body, instruction_target(at)) : NULL;
        if (target && at->kind == INSTRUCTION_CALL)
            follow_call(flow, at, target);
        else if (target)
            arrive(flow, target, instruction_target(at), IS_TARGET);
        if (instruction_is_call(at) && !call_returns(flow, at))
            return;
        if (instruction_is_call(at) || at->kind == INSTRUCTION_TRAP)
            at[1].flags |= IS_RESUMED;
        if (!instruction_runs_on(at))
            return;
    }
}

static void reach(struct flow *flow, uint16_t flags) {
    while (flow->pending.count)
        reach_from(flow, flow->pending.items[--flow->pending.count], flags, false);
    while (flow->subroutines.count) {
        reach_from(flow, flow->subroutines.items[--flow->subroutines.count], flags, true);
        while (flow->pending.count)
            reach_from(flow, flow->pending.items[--flow->pending.count], flags, true);
    }
}

/* The last of the unreached instructions that control would run through from `first`; NULL if they look like data. */
static struct instruction *plausible_run(const struct flow *flow, struct instruction *first) {
    for (struct instruction *at = first;; at++) {
        if (at->kind == INSTRUCTION_INVALID || (at->flags & IS_DATA))
            return NULL;
        if ((at->flags & IS_ODD) && at->kind != INSTRUCTION_TRAP)
            return NULL;
        if (instruction_is_branch(at)) {
            const struct instruction *target = sweep_find_in(flow->body, instruction_target(at));
            if (target ? target->address != instruction_target(at)
                       : !module_piece_at(flow->code, instruction_target(at)))
                return NULL;
        }
        if (!instruction_runs_on(at) || instruction_is_call(at) || !at[1].length || (at[1].flags & IS_CODE))
            return at;
    }
}

static void reach_if_code(struct flow *flow, struct instruction *first, uint16_t flags) {
    const struct instruction *last = plausible_run(flow, first);
    enum address_use use = last ? use_of_run(flow, first, last) : ADDRESS_USE_DATA;
    if (use == ADDRESS_USE_CODE) {
        arrive(flow, first, first->address, IS_ENTERED);
        reach(flow, flags);
    } else if (use == ADDRESS_USE_UNKNOWN && last->kind != INSTRUCTION_TRAP && !instruction_is_padding(last)) {
        note_undecoded(flow, first->address);
    }
}

static void reach_labels(struct flow *flow) {
    uint16_t flags = flow->body->is_stray ? IS_CODE : IS_CODE | IS_CERTAIN;
    BODY_EACH (instruction, flow->body)
        if ((instruction->flags & (IS_ENTERED | IS_CODE)) == IS_ENTERED)
            reach_if_code(flow, instruction, flags);
}

/* Marks the padding that starts here, and returns the instruction after it. Nops that align nothing may be code. */
static struct instruction *skip_padding(struct instruction *first) {
    struct instruction *end = first;
    bool is_traps = true;
    for (; instruction_is_padding(end) && !(end->flags & (IS_CODE | IS_ENTERED | IS_DATA)); end++)
        is_traps &= end->kind == INSTRUCTION_TRAP;
    bool may_resume = (first->flags & IS_RESUMED) && instruction_is_padding(first - 1) && !is_traps;
    if (end->length && (may_resume || (!is_traps && end->address % PADDING_ALIGNMENT != 0)))
        return first;
    for (struct instruction *at = first; at < end; at++)
        at->flags |= IS_DEAD;
    return end;
}

/* What nothing is seen to reach is dead code, or code that is reached in some way that was missed, or data. */
static void classify_rest(struct flow *flow) {
    bool may_hide_code = flow->jumps_indirectly || flow->calls || flow->body->is_stray;
    BODY_EACH (instruction, flow->body) {
        bool follows_code =
            (instruction[-1].flags & IS_CODE) || (flow->body->is_stray && !instruction_runs_on(instruction - 1));
        if ((instruction->flags & (IS_CODE | IS_DEAD)) || !follows_code)
            continue;
        struct instruction *first = skip_padding(instruction);
        bool follows_trap = instruction[-1].kind == INSTRUCTION_TRAP; /* a signal handler may step over it */
        if ((may_hide_code || follows_trap) && first->length && !(first->flags & (IS_CODE | IS_ENTERED)))
            reach_if_code(flow, first, IS_CODE);
    }
    /* Padding that a later run turned out to reach. */
    BODY_EACH (instruction, flow->body)
        if (instruction->flags & (IS_CODE | IS_FIXED))
            instruction->flags &= (uint16_t)~IS_DEAD;
}

/* Arithmetic on a label could land anywhere, except in the straight line that opens the function. */
static void enter_everywhere(struct flow *flow) {
    bool is_opening = !flow->body->is_stray;
    BODY_EACH (instruction, flow->body) {
        if (!is_opening && (instruction->flags & IS_CODE))
            instruction->flags |= IS_ENTERED;
        else if (!is_opening && !(instruction->flags & IS_DEAD) && !instruction_is_padding(instruction))
            note_undecoded(flow, instruction->address);
        is_opening &= instruction->kind <= INSTRUCTION_NOP && !(instruction[1].flags & IS_ENTERED);
    }
}

/* Another function that names a place in this one, which nothing here leads to, is a signal handler that resumes
 * there after a fault, as in a JVM's SafeFetch. */
static bool has_recovery_label(const struct flow *flow) {
    VECTOR_EACH (taking, &flow->takings)
        if (!(taking->taken->flags & (IS_CODE | IS_FIXED)) &&
            module_piece_at(flow->code, taking->taker->address)->body != flow->body &&
            plausible_run(flow, taking->taken) && operands_address_use(flow->code, taking->taker) != ADDRESS_USE_DATA)
            return true;
    return false;
}

/* For where a signal handler, or Go's runtime, knows a fault by its address. */
static void fix_faults(struct body *body) {
    BODY_EACH (instruction, body) {
        bool faults = (instruction->flags & MAY_FAULT) && !(instruction->flags & IS_DEAD);
        instruction->flags |= faults ? IS_FIXED : 0;
    }
}

static void fix_cancellable_stub(const struct code *code, struct body *body) {
    BODY_EACH (instruction, body) {
        struct instruction *at = instruction->kind == INSTRUCTION_SYSCALL ? cancellable_stub(code, instruction) : NULL;
        for (; at && at < instruction; at++)
            at->flags |= IS_FIXED;
    }
}

/* After a recovered panic, Go resumes at a call of deferreturn that only its own tables name. */
static void mark_go(struct body *body) {
    BODY_EACH (instruction, body)
        instruction->flags |= IS_GO | (instruction->kind == INSTRUCTION_CALL ? IS_ENTERED : 0);
}

void flow_analyse(struct code *code, struct body *body) {
    if (body->is_analysed)
        return;
    body->is_analysed = true;
    struct flow flow = {.code = code, .body = body};
    for (struct piece *piece = body->pieces; piece; piece = piece->next)
        sweep_piece(code, piece);
    for (struct piece *piece = body->pieces; piece; piece = piece->next)
        note_ways_in(&flow, piece);
    note_own_operands(&flow);
    VECTOR_SORT_BY_ADDRESS(&flow.takings);
    address_vector cases = {0};
    if (flow.jumps_indirectly || body->takes_table)
        jump_table_targets(code, body, &cases);
    VECTOR_EACH (address, &cases)
        mark(&flow, *address, IS_ENTERED);
    reach(&flow, IS_CODE | IS_CERTAIN);
    for (struct piece *piece = body->pieces; piece; piece = piece->next)
        if (!(piece->instructions->flags & IS_TARGET))
            piece->instructions->flags |= IS_ENTERED;
    bool knows_faults = body->is_go || (!body->is_stray && has_recovery_label(&flow));
    reach_labels(&flow);
    classify_rest(&flow);
    body->is_opaque |= flow.has_unswept_code;
    if (body->is_opaque && !body->is_stray)
        enter_everywhere(&flow);
    if (knows_faults)
        fix_faults(body);
    fix_cancellable_stub(code, body);
    if (body->is_go)
        mark_go(body);
    VECTOR_FREE(&cases);
    VECTOR_FREE(&flow.pending);
    VECTOR_FREE(&flow.subroutines);
    VECTOR_FREE(&flow.takings);
}

struct instruction *flow_instruction_at(struct code *code, uint64_t address) {
    struct piece *piece = module_piece_at(code, address);
    if (!piece)
        return NULL;
    flow_analyse(code, piece->body);
    return sweep_find(piece, address);
}

static int compare_branches(const void *a, const void *b) {
    const struct branch *left = a;
    const struct branch *right = b;
    return left->target != right->target ? compare_u64(left->target, right->target)
                                         : compare_u64(left->from->address, right->from->address);
}

static void add_own_branches(struct code *code, struct body *body) {
    BODY_EACH (instruction, body) {
        const struct piece *to = instruction_is_branch(instruction) && (instruction->flags & IS_CODE)
                                     ? module_piece_at(code, instruction_target(instruction))
                                     : NULL;
        if (to && to->body == body)
            VECTOR_PUSH_IN(&code->arena, &body->branches, {instruction_target(instruction), instruction});
    }
    VECTOR_SORT(&body->branches, compare_branches);
    body->has_own_branches = true;
}

const struct branch *flow_branches_to(struct code *code, const struct instruction *target, size_t *count) {
    *count = 0;
    if (!(target->flags & IS_TARGET))
        return NULL;
    struct body *body = module_piece_at(code, target->address)->body;
    if (!body->has_own_branches)
        add_own_branches(code, body);
    const struct branch *branches = body->branches.items;
    size_t low = VECTOR_LOWER_BOUND(&body->branches, target->address);
    while (low + *count < body->branches.count && branches[low + *count].target == target->address)
        ++*count;
    return *count ? &branches[low] : NULL;
}
