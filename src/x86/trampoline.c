/* Writes a plan out: the trampolines, then the bytes that lead to them.
 *
 * The trampolines start with a slot for each handler, then have this for each caught instruction, in address order:
 *     door:   lea 8(%rsp), %rsp                   only behind a door that is a call
 *     outer:  hooks for an entry, or for the end of a system call
 *     inner:  hooks for the instruction
 *             hooks for an exit, and the copy     or, if it is held, a jump back to it
 *             a jump to the next instruction      unless that one's copy follows
 * Their unwind tables come last. */
#include "x86/plan.h"
#include "x86/relocate.h"

#include <string.h>

enum {
    RED_ZONE = 128,
    WORD = 8,
    RUN_ALIGNMENT = 16,
    PREFIX_IGNORED = 0x2e,
    COPY_LIMIT = RUN_ALIGNMENT + 2 * RELOCATE_LIMIT,
    HOOK_LIMIT = 2 * 48, /* a branch that leaves both ways calls its hooks on each */
};

/* A jump to an address of the module, which goes to the copy instead if there is one: see `must_use_door`. */
struct link {
    size_t at;
    uint64_t target;
    bool is_outer;
};

struct emitter {
    struct patch_plan *plan;
    struct writer writer;
    const uint64_t *handlers;
    VECTOR(struct link) links;
    VECTOR(struct patch_origin) origins;
};

struct hooks {
    const struct hook *first, *end;
};

/* What a handler finds above its site. */
struct destination {
    enum { DESTINATION_NONE, DESTINATION_OPERAND, DESTINATION_SLOT, DESTINATION_ADDRESS, DESTINATION_RETPOLINE } kind;
    uint64_t address;
};

static size_t slot_count(const struct patch_plan *plan) {
    size_t count = 0;
    for (size_t i = 0; i < plan->hook_count; i++)
        count = MAX(count, (size_t)plan->hooks[i].point->handler + 1);
    return count;
}

size_t patch_size(const struct patch_plan *plan) {
    return slot_count(plan) * WORD + plan->copy_count * COPY_LIMIT + plan->hook_count * HOOK_LIMIT;
}

static void stand_for(struct emitter *emitter, uint64_t address, uint32_t depth) {
    struct patch_origin origin = {(uint32_t)emitter->writer.size, depth, address};
    size_t count = emitter->origins.count;
    struct patch_origin last = count ? emitter->origins.items[count - 1] : (struct patch_origin){.offset = UINT32_MAX};
    if (last.offset == origin.offset)
        emitter->origins.count--;
    else if (last.address == address && last.stack_depth == depth)
        return;
    VECTOR_PUSH(&emitter->origins, origin);
}

static void jump_to(struct emitter *emitter, uint64_t target, bool is_outer) {
    VECTOR_PUSH(&emitter->links, {writer_put_relative(&emitter->writer, OPCODE_JUMP), target, is_outer});
}

/* A branch to an entry is a call unless it comes from the function itself. */
static bool enters_function(const struct code *code, const struct instruction *branch) {
    uint64_t target = instruction_target(branch);
    return module_is_entry(code, target) &&
           module_piece_at(code, target)->body != module_piece_at(code, branch->address)->body;
}

static void call_handler(struct emitter *emitter, uint32_t handler) {
    struct writer *writer = &emitter->writer;
    uint64_t target = emitter->handlers[handler] - emitter->plan->bias;
    int64_t distance = (int64_t)(target - (writer->address + writer->size + JUMP_SIZE));
    if (distance == (int32_t)distance)
        writer_aim(writer, writer_put_relative(writer, OPCODE_CALL), target);
    else
        writer_aim(writer, writer_put_relative(writer, OPCODE_CALL_SLOT), writer->address + (uint64_t)handler * WORD);
}

static void push_destination(struct emitter *emitter, const struct instruction *instruction,
                             struct destination destination, uint64_t address, int32_t zone) {
    struct writer *writer = &emitter->writer;
    if (destination.kind == DESTINATION_OPERAND) {
        relocate_operand(writer, instruction, instruction_bytes(emitter->plan->code, instruction), OPERAND_PUSH, zone);
    } else if (destination.kind == DESTINATION_RETPOLINE) {
        writer_push_register(writer, (unsigned)retpoline_register(emitter->plan->code, destination.address));
    } else if (destination.kind == DESTINATION_SLOT) {
        writer_aim(writer, writer_put_relative(writer, OPCODE_PUSH_SLOT), destination.address);
    } else {
        uint64_t value = destination.address + emitter->plan->bias;
        writer_push(writer, (int32_t)value);
        stand_for(emitter, address, (uint32_t)zone + WORD);
        writer_set_high_half(writer, value);
    }
}

/* With jrcxz, which leaves the flags alone. */
static void call_guarded(struct emitter *emitter, const struct patch_point *point) {
    static const uint8_t load_table[] = {0x64, 0x48, 0x8b, 0x0c, 0x25}, load_word[] = {0x8b, 0x89};
    enum { PUSH_RCX = 0x51, POP_RCX = 0x59, JRCXZ = 0xe3 };
    struct writer *writer = &emitter->writer;
    stand_for(emitter, point->fires_at, 0);
    writer_move_stack(writer, -RED_ZONE);
    stand_for(emitter, point->fires_at, RED_ZONE);
    writer_put_byte(writer, PUSH_RCX);
    stand_for(emitter, point->fires_at, RED_ZONE + WORD);
    writer_put(writer, load_table, sizeof(load_table));
    writer_put_int32(writer, point->guard.table);
    writer_put(writer, load_word, sizeof(load_word));
    writer_put_int32(writer, (int32_t)(point->guard.word * sizeof(uint32_t)));
    writer_put(writer, (uint8_t[]){JRCXZ, 0}, 2);
    size_t skipped = writer->size;
    writer_push(writer, (int32_t)point->site);
    stand_for(emitter, point->fires_at, RED_ZONE + 2 * WORD);
    call_handler(emitter, point->handler);
    writer_put_byte(writer, POP_RCX);
    writer->bytes[skipped - 1] = (uint8_t)(writer->size - skipped);
    stand_for(emitter, point->fires_at, RED_ZONE + WORD);
    writer_put_byte(writer, POP_RCX);
    stand_for(emitter, point->fires_at, RED_ZONE);
    writer_move_stack(writer, RED_ZONE);
    stand_for(emitter, point->fires_at, 0);
}

static void call_returning(struct emitter *emitter, const struct patch_point *point) {
    static const uint8_t return_unless_cleared[] = {0xe3, 1, 0xc3}; /* jrcxz over a ret */
    stand_for(emitter, point->fires_at, 0);
    call_handler(emitter, point->handler);
    writer_put(&emitter->writer, return_unless_cleared, sizeof(return_unless_cleared));
}

/* An epilogue's unwind rules look for popped registers in the red zone. Those of the entry are as true, and do not. */
static uint64_t unwinds_as(const struct code *code, const struct patch_point *point) {
    return point->is_in_red_zone && point->red_zone == PATCH_USES_FREE_RED_ZONE && point->moment == PATCH_EXIT
               ? code->bodies[point->function].pieces->start
               : point->fires_at;
}

static void call_plain(struct emitter *emitter, struct hooks hooks, struct destination destination) {
    struct writer *writer = &emitter->writer;
    uint64_t address = unwinds_as(emitter->plan->code, hooks.first->point);
    int32_t zone = hooks.first->point->is_in_red_zone ? 0 : RED_ZONE;
    stand_for(emitter, address, 0);
    if (destination.kind == DESTINATION_NONE) {
        writer_move_stack(writer, -(zone + WORD));
    } else {
        writer_move_stack(writer, -zone);
        stand_for(emitter, address, (uint32_t)zone);
        push_destination(emitter, hooks.first->instruction, destination, address, zone);
    }
    for (const struct hook *hook = hooks.first; hook < hooks.end; hook++) {
        stand_for(emitter, address, (uint32_t)zone + WORD);
        writer_push(writer, (int32_t)hook->point->site);
        stand_for(emitter, address, (uint32_t)zone + 2 * WORD);
        call_handler(emitter, hook->point->handler);
        writer_move_stack(writer, hook + 1 < hooks.end ? WORD : zone + 2 * WORD);
    }
    stand_for(emitter, address, 0);
}

static void call_hooks(struct emitter *emitter, struct hooks hooks, struct destination destination) {
    for (; hooks.first < hooks.end && hooks.first->point->may_return; hooks.first++)
        call_returning(emitter, hooks.first->point);
    for (; hooks.first < hooks.end && hooks.first->point->guard.table; hooks.first++)
        call_guarded(emitter, hooks.first->point);
    while (hooks.first < hooks.end) {
        struct hooks alike = {hooks.first, hooks.first};
        while (alike.end < hooks.end && alike.end->point->is_in_red_zone == alike.first->point->is_in_red_zone)
            alike.end++;
        call_plain(emitter, alike, destination);
        hooks.first = alike.end;
    }
}

static void call_before_frame(struct emitter *emitter, struct hooks entries) {
    enum { PUSH_TO_POP = 8 };
    const struct instruction *body = entries.first->instruction, *push = body - entries.first->taken_back;
    stand_for(emitter, body->address, 0);
    writer_put_byte(&emitter->writer, *instruction_bytes(emitter->plan->code, push) + PUSH_TO_POP);
    call_hooks(emitter, entries, (struct destination){DESTINATION_NONE, 0});
    for (const struct instruction *again = push; again < body; again++) {
        stand_for(emitter, again->address, 0);
        relocate_copy(&emitter->writer, again, instruction_bytes(emitter->plan->code, again));
    }
}

/* Takes from the front of `hooks` those of an instruction up to a moment. */
static struct hooks take_hooks(struct hooks *hooks, const struct instruction *instruction, enum patch_moment last) {
    struct hooks taken = {hooks->first, hooks->first};
    while (taken.end < hooks->end && taken.end->instruction == instruction && taken.end->point->moment <= last)
        taken.end++;
    hooks->first = taken.end;
    return taken;
}

/* The callee must find the original return address, for the sake of unwinders and of whatever looks at its caller. The
 * door has put the same on the shadow stack. */
static void emit_call(struct emitter *emitter, const struct instruction *call, const uint8_t *bytes) {
    struct writer *writer = &emitter->writer;
    size_t slot = writer_put_relative(writer, OPCODE_PUSH_SLOT);
    stand_for(emitter, call->address, WORD);
    if (call->kind == INSTRUCTION_CALL)
        jump_to(emitter, instruction_target(call), module_is_entry(emitter->plan->code, instruction_target(call)));
    else
        relocate_operand(writer, call, bytes, OPERAND_JUMP, WORD);
    uint64_t return_address = instruction_end(call) + emitter->plan->bias;
    writer_aim(writer, slot, writer->address + writer->size);
    writer_put(writer, &return_address, sizeof(return_address));
}

static struct destination branch_destination(const struct instruction *branch, const struct code_exit *exit) {
    if (exit->is_retpoline)
        return (struct destination){DESTINATION_RETPOLINE, exit->target};
    if (exit->kind == CODE_EXIT_SLOT)
        return (struct destination){DESTINATION_SLOT, exit->target};
    return (struct destination){exit->kind == CODE_EXIT_INDIRECT ? DESTINATION_ADDRESS : DESTINATION_NONE,
                                instruction_target(branch)};
}

static void emit_branch(struct emitter *emitter, const struct instruction *branch, const uint8_t *bytes,
                        struct hooks exits) {
    struct writer *writer = &emitter->writer;
    bool is_outer = enters_function(emitter->plan->code, branch);
    bool is_conditional = branch->kind == INSTRUCTION_BRANCH;
    bool has_hooks = exits.first < exits.end && exits.first->exit->kind != CODE_EXIT_FALL;
    if (is_conditional && !has_hooks) {
        VECTOR_PUSH(&emitter->links,
                    {relocate_branch(writer, branch, bytes, true), instruction_target(branch), is_outer});
        return;
    }
    size_t not_taken = is_conditional ? relocate_branch(writer, branch, bytes, false) : 0;
    if (has_hooks)
        call_hooks(emitter, exits, branch_destination(branch, exits.first->exit));
    jump_to(emitter, instruction_target(branch), is_outer);
    if (is_conditional)
        writer_aim(writer, not_taken, writer->address + writer->size);
}

static void emit_moved(struct emitter *emitter, const struct instruction *instruction, struct hooks exits) {
    const struct code *code = emitter->plan->code;
    const uint8_t *bytes = instruction_bytes(code, instruction);
    if (instruction_is_call(instruction)) {
        if (exits.first < exits.end)
            call_hooks(emitter, exits, branch_destination(instruction, exits.first->exit));
        return emit_call(emitter, instruction, bytes);
    }
    if (instruction_is_branch(instruction)) {
        emit_branch(emitter, instruction, bytes, exits);
    } else if (instruction->kind != INSTRUCTION_NOP) {
        bool is_indirect = instruction->kind == INSTRUCTION_JUMP_INDIRECT;
        if (!instruction_runs_on(instruction))
            call_hooks(emitter, exits, (struct destination){is_indirect ? DESTINATION_OPERAND : DESTINATION_NONE, 0});
        relocate_copy(&emitter->writer, instruction, bytes);
    }
    if (exits.first == exits.end || !instruction_runs_on(instruction) || exits.first->exit->is_retpoline)
        return;
    if (exits.first->exit->kind == CODE_EXIT_FALL)
        call_hooks(emitter, exits, (struct destination){DESTINATION_NONE, 0});
    else if (exits.first->exit->kind == CODE_EXIT_INDIRECT)
        call_hooks(emitter, exits, (struct destination){DESTINATION_ADDRESS, exits_fall_target(code, instruction)});
}

/* Returns whether control runs on into whatever is written next. */
static bool emit_copy(struct emitter *emitter, struct copy *copy, struct hooks *hooks) {
    struct writer *writer = &emitter->writer;
    const struct instruction *instruction = copy->instruction;
    const struct destination none = {DESTINATION_NONE, 0};
    copy->door = (uint32_t)writer->size;
    if ((copy->state & STATE_DOOR) == DOOR_CALL) {
        stand_for(emitter, copy->address, WORD);
        writer_move_stack(writer, WORD);
    }
    copy->outer = (uint32_t)writer->size;
    struct hooks entries = take_hooks(hooks, instruction, PATCH_ENTRY);
    if (entries.first < entries.end && entries.first->taken_back)
        call_before_frame(emitter, entries);
    else
        call_hooks(emitter, entries, none);
    copy->inner = (uint32_t)writer->size;
    call_hooks(emitter, take_hooks(hooks, instruction, PATCH_BEFORE), none);
    stand_for(emitter, copy->address, 0);
    if (copy->state & STATE_HELD) {
        writer_aim(writer, writer_put_relative(writer, OPCODE_JUMP), copy->address);
        return false;
    }
    emit_moved(emitter, instruction, take_hooks(hooks, instruction, PATCH_EXIT));
    /* A signal handler may step over a trap. */
    return (instruction_runs_on(instruction) && !instruction_is_call(instruction)) ||
           instruction->kind == INSTRUCTION_TRAP;
}

/* A function is entered by its door, as from any caller, since a debugger's breakpoint may be there. */
static bool must_use_door(const struct patch_plan *plan, const struct copy *copy, bool is_outer) {
    enum door door = copy->state & STATE_DOOR;
    return door == DOOR_CALL || (door != DOOR_NONE && is_outer && module_is_entry(plan->code, copy->address));
}

static void emit_copies(struct emitter *emitter) {
    struct patch_plan *plan = emitter->plan;
    struct writer *writer = &emitter->writer;
    struct hooks hooks = {plan->hooks, plan->hooks + plan->hook_count};
    bool runs_on = false;
    for (struct copy *copy = plan->copies, *end = copy + plan->copy_count; copy < end; copy++) {
        while (!runs_on && writer->size % RUN_ALIGNMENT)
            writer_put_byte(writer, 0xcc);
        runs_on = emit_copy(emitter, copy, &hooks);
        uint64_t next = instruction_end(copy->instruction);
        if (runs_on && (copy + 1 == end || copy[1].address != next || must_use_door(plan, copy + 1, true))) {
            stand_for(emitter, next, 0);
            jump_to(emitter, next, true);
            runs_on = false;
        }
    }
    VECTOR_EACH (link, &emitter->links) {
        const struct copy *copy = changes_find_copy(plan, link->target);
        bool goes_to_copy = copy && !must_use_door(plan, copy, link->is_outer);
        writer_aim(writer, link->at,
                   goes_to_copy ? writer->address + (link->is_outer ? copy->outer : copy->inner) : link->target);
    }
}

static uint32_t change_destination(const struct patch_plan *plan, const struct change *change) {
    const struct instruction *instruction = change->instruction;
    if (change->kind == CHANGE_DOOR || change->is_for_door)
        return changes_find_copy(plan, instruction->address)->door;
    const struct copy *copy = changes_find_copy(plan, instruction_target(instruction));
    return enters_function(plan->code, instruction) ? copy->outer : copy->inner;
}

/* The writer is at the change's address. */
static void write_change(struct writer *writer, const struct patch_plan *plan, struct change *change) {
    change->leads_to = change_destination(plan, change);
    uint64_t destination = plan->trampolines_at - plan->bias + change->leads_to;
    enum door door =
        change->kind == CHANGE_DOOR ? changes_find_copy(plan, change->address)->state & STATE_DOOR : DOOR_NONE;
    if (door_is_prefixed(door))
        writer_put_byte(writer, (uint8_t)(change[-1].relay - (change->address + 1)));
    if (change->relay) {
        if (door != DOOR_NONE)
            writer_put_byte(writer, OPCODE_SHORT_JUMP);
        if (door != DOOR_PUN)
            writer_put_byte(writer, (uint8_t)(change->relay - (change->address + change->length)));
    } else if (change->kind == CHANGE_RETARGET) {
        writer_aim(writer, 0, destination);
    } else {
        /* Prefixes rather than nops, so that no thread can stop within the door. */
        while (writer->size + JUMP_SIZE < change->length)
            writer_put_byte(writer, PREFIX_IGNORED);
        writer_aim(writer, writer_put_relative(writer, door == DOOR_CALL ? OPCODE_CALL : OPCODE_JUMP), destination);
    }
}

static bool write_changes(struct patch_plan *plan, struct patch_code *result) {
    struct patch_write *writes = ARENA_ARRAY(plan->arena, struct patch_write, plan->change_count);
    bool is_in_reach = true;
    for (size_t i = 0; i < plan->change_count; i++) {
        struct change *change = &plan->changes[i];
        struct writer writer = {arena_alloc(plan->arena, change->length), .address = change->address};
        write_change(&writer, plan, change);
        is_in_reach &= !writer.is_out_of_reach;
        writes[i] = (struct patch_write){change->address + plan->bias, change->length, change->stage, writer.bytes};
    }
    result->writes = writes;
    result->write_count = plan->change_count;
    return is_in_reach;
}

bool patch_emit(struct patch_plan *plan, uint64_t bias, uint64_t trampolines_at, const uint64_t *handlers,
                size_t handler_count, struct patch_code *result, struct error *err) {
    size_t slots = slot_count(plan);
    if (slots > handler_count)
        return error_set(err, "a point names handler %zu of %zu", slots - 1, handler_count);
    plan->bias = bias;
    plan->trampolines_at = trampolines_at;
    struct emitter emitter = {
        plan, {arena_alloc(plan->arena, patch_size(plan)), .address = trampolines_at - bias}, .handlers = handlers};
    if (slots)
        writer_put(&emitter.writer, handlers, slots * WORD);
    emit_copies(&emitter);
    size_t origins_size = emitter.origins.count * sizeof(struct patch_origin);
    plan->origins =
        (struct patch_origins){arena_copy(plan->arena, emitter.origins.items, origins_size), emitter.origins.count};
    VECTOR_FREE(&emitter.links);
    VECTOR_FREE(&emitter.origins);
    *result = (struct patch_code){.trampolines = emitter.writer.bytes, .trampolines_size = emitter.writer.size};
    if (!write_changes(plan, result) || emitter.writer.is_out_of_reach)
        return error_set(err, "the trampolines are more than 2 GiB from code or data that they need");
    patch_frames_append(plan, result);
    return true;
}
