/* Lists the ways out of a function. A jump to other code is one, unless that code is really a part of the function
 * that the source did not know of: then the exits of that part count instead. */
#include "x86/module.h"

#include <inttypes.h>

enum { PART_LIMIT = 8 };

struct search {
    struct code *code;
    struct body *parts[PART_LIMIT]; /* the function, then the bodies that it takes in */
    size_t part_count;
    code_exit_vector exits;
    const char *failure;
};

static void fail(struct search *search, const char *format, uint64_t address) PRINTF_LIKE(2, 0);

static void fail(struct search *search, const char *format, uint64_t address) {
    if (!search->failure)
        search->failure = arena_printf(&search->code->arena, format, address);
}

static bool is_part(const struct search *search, const struct body *body) {
    for (size_t i = 0; i < search->part_count; i++)
        if (search->parts[i] == body)
            return true;
    return false;
}

/* Whether nothing but the parts found so far leads into the body. */
static bool is_private(const struct search *search, const struct body *body) {
    const address_vector *labels = search->code->source.labels;
    if (body->is_stray || body->pieces->is_called || (labels && addresses_contain(labels, body->pieces->start)))
        return false;
    reference_vector references = {0};
    for (const struct piece *piece = body->pieces; piece; piece = piece->next)
        references_into(search->code, piece, &references);
    bool is_shared = false;
    VECTOR_EACH (reference, &references) {
        struct piece *from = module_piece_at(search->code, reference->source);
        if (reference->kind == REFERENCE_WORD || is_part(search, from->body))
            continue;
        sweep_piece(search->code, from);
        is_shared |= instruction_target(sweep_find(from, reference->source)) == reference->target;
    }
    VECTOR_FREE(&references);
    return !is_shared;
}

/* Whether the body jumps into the middle of the function. */
static bool comes_back(const struct search *search, const struct body *body) {
    VECTOR_EACH (branch, &search->parts[0]->branches)
        if (module_piece_at(search->code, branch->from->address)->body == body)
            return true;
    return false;
}

static bool is_part_of_function(const struct search *search, const struct instruction *jump, const struct piece *to) {
    const struct code *code = search->code;
    uint64_t target = instruction_target(jump);
    if (module_frame_is_gone(code, jump->address) == 0)
        return !module_is_entry(code, target) || module_frame_is_gone(code, target) != 1;
    return !to->is_called && comes_back(search, to->body) && is_private(search, to->body);
}

static bool can_leave(struct code *code, struct piece *piece) {
    sweep_piece(code, piece);
    for (const struct instruction *at = piece->instructions; at->length; at++) {
        const struct piece *to = instruction_is_branch(at) ? module_piece_at(code, instruction_target(at)) : piece;
        if (at->kind == INSTRUCTION_RETURN || at->kind == INSTRUCTION_JUMP_INDIRECT || !to || to->body != piece->body)
            return true;
    }
    return false;
}

/* Compilers put the label of something unreachable at the very end of a part, or in a cold part of no bytes. Either
 * way it may be where another function's part starts. */
static bool is_unreachable_label(const struct search *search, struct piece *to, uint64_t address) {
    const struct piece *before = module_piece_at(search->code, address - 1);
    if (before && before->end == address && is_part(search, before->body))
        return true;
    return to && to->start == address && to != to->body->pieces && !can_leave(search->code, to);
}

static bool describe_jump(struct search *search, const struct instruction *jump, struct code_exit *exit) {
    uint64_t target = instruction_target(jump);
    struct piece *to = module_piece_at(search->code, target);
    if (to && is_part(search, to->body))
        return false;
    if (is_unreachable_label(search, to, target) && module_frame_is_gone(search->code, jump->address) == 0)
        return false;
    *exit = (struct code_exit){jump->address, CODE_EXIT_JUMP, .target = target};
    if (!to)
        return true;
    if (!module_is_entry(search->code, target) &&
        decode_stub(piece_bytes(to, target), to->limit - target, target, &exit->target)) {
        exit->kind = CODE_EXIT_SLOT;
        return true;
    }
    if (!is_part_of_function(search, jump, to))
        return true;
    if (to->body->is_stray || search->part_count == PART_LIMIT)
        fail(search, "it goes on in unknown code at 0x%" PRIx64, target);
    else
        search->parts[search->part_count++] = to->body;
    return false;
}

static bool sets_r10_or_r11(const struct code *code, const struct instruction *instruction) {
    const uint8_t *bytes = instruction->length >= 3 ? module_bytes(code, instruction->address, 3) : NULL;
    return bytes && (((bytes[0] & 0xf7) == 0x41 && (bytes[1] & 0xfe) == 0xba) ||
                     memcmp(bytes, "\x45\x31\xdb", 3) == 0 || memcmp(bytes, "\x45\x31\xd2", 3) == 0);
}

/* Under -fsplit-stack, __morestack takes two sizes in those registers and runs the function's body on a new stack. The
 * body has returned by the time that this instruction passes the result on. */
static bool follows_morestack(const struct code *code, const struct instruction *ret) {
    return ret[-1].length && ret[-1].kind == INSTRUCTION_CALL && sets_r10_or_r11(code, ret - 2) &&
           sets_r10_or_r11(code, ret - 3);
}

static bool describe(struct search *search, const struct instruction *instruction, struct code_exit *exit) {
    uint64_t retpoline = retpoline_entered_by(search->code, instruction);
    if (retpoline) {
        *exit = (struct code_exit){instruction->address, CODE_EXIT_INDIRECT, retpoline, .is_retpoline = true};
        return module_frame_is_gone(search->code, instruction->address) != 0;
    }
    *exit = (struct code_exit){instruction->address, .kind = CODE_EXIT_RETURN};
    if (instruction_is_branch(instruction))
        return describe_jump(search, instruction, exit);
    if (instruction->kind != INSTRUCTION_JUMP_INDIRECT)
        return instruction->kind == INSTRUCTION_RETURN && !retpoline_ends_at(search->code, instruction) &&
               !follows_morestack(search->code, instruction);
    bool has_slot = instruction->flags & IS_RIP_RELATIVE;
    exit->kind = has_slot ? CODE_EXIT_SLOT : CODE_EXIT_INDIRECT;
    exit->target = has_slot ? instruction_target(instruction) : 0;
    return !(instruction->flags & IS_SWITCH) && module_frame_is_gone(search->code, instruction->address) != 0;
}

uint64_t exits_fall_target(const struct code *code, const struct instruction *last) {
    return module_piece_at(code, last->address)->limit;
}

static bool restores_stack(const uint8_t *bytes) {
    const uint8_t *opcode = (bytes[0] & 0xf0) == 0x40 ? bytes + 1 : bytes;
    return (*opcode & 0xf8) == 0x58 || *opcode == 0xc9 || ((*opcode == 0x83 || *opcode == 0x81) && opcode[1] == 0xc4);
}

/* The instruction from which control runs out of the piece and into the next function, or NULL. */
static const struct instruction *find_fall(const struct search *search, const struct piece *piece) {
    const struct instruction *last = piece->instructions + piece->instruction_count - 1;
    for (; last > piece->instructions && last->kind == INSTRUCTION_NOP && (last->flags & IS_CODE); last--)
        if (!instruction_runs_on(last - 1))
            return NULL; /* the label of something unreachable */
    if (!(last->flags & IS_CODE) || !instruction_runs_on(last) || instruction_is_call(last) ||
        last->kind == INSTRUCTION_SYSCALL)
        return NULL;
    const struct piece *next = module_piece_at(search->code, piece->limit);
    if (!next || is_part(search, next->body))
        return NULL;
    bool has_frame = module_frame_is_gone(search->code, last->address) == 0;
    return has_frame && !restores_stack(piece_bytes(piece, last->address)) ? NULL : last;
}

/* Straight code that ends in a call, as glibc's __chk_fail does. */
static bool never_returns(struct code *code, uint64_t address) {
    const struct instruction *at = flow_instruction_at(code, address);
    while (at && at->length && at->kind == INSTRUCTION_PLAIN)
        at++;
    return at && instruction_is_call(at) && (at->flags & IS_CODE) && !(at[1].flags & IS_CODE);
}

static void search_piece(struct search *search, const struct piece *piece) {
    const struct instruction *fall = find_fall(search, piece);
    for (const struct instruction *instruction = piece->instructions; instruction->length; instruction++) {
        if (!(instruction->flags & IS_CODE) || instruction->is_in_subroutine ||
            (instruction->kind < INSTRUCTION_BRANCH && instruction != fall))
            continue;
        if (instruction_is_branch(instruction) && instruction != fall &&
            piece_holds(piece, instruction_target(instruction)))
            continue;
        struct code_exit exit;
        bool leaves = describe(search, instruction, &exit);
        /* A branch that leaves both ways has no one target, unless there is no coming back from one of them. */
        if (instruction == fall && leaves && never_returns(search->code, instruction_target(instruction)))
            leaves = false;
        if (instruction == fall)
            exit = (struct code_exit){exit.address, leaves ? CODE_EXIT_INDIRECT : CODE_EXIT_FALL,
                                      .target = leaves ? 0 : piece->limit};
        if (leaves || instruction == fall)
            VECTOR_PUSH(&search->exits, exit);
    }
}

static void find_exits(struct code *code, struct body *body) {
    if (body->has_exits)
        return;
    body->has_exits = true;
    struct search search = {.code = code, .parts = {body}, .part_count = 1};
    if (!body->pieces)
        search.failure = "it lies outside the executable code";
    for (size_t i = 0; i < search.part_count && !search.failure; i++) {
        struct body *part = search.parts[i];
        size_t known = search.exits.count;
        flow_analyse(code, part);
        if (part->undecoded_at)
            fail(&search, "the code at 0x%" PRIx64 " is not understood", part->undecoded_at);
        for (const struct piece *piece = part->pieces; piece; piece = piece->next)
            search_piece(&search, piece);
        if (i > 0 && search.exits.count > known && !is_private(&search, part))
            fail(&search, "it returns through code at 0x%" PRIx64 " that other functions share", part->pieces->start);
    }
    VECTOR_SORT_BY_ADDRESS(&search.exits);
    body->exits_failure = search.failure;
    if (!search.failure && search.exits.count) {
        body->exits.items = arena_copy(&code->arena, search.exits.items, search.exits.count * sizeof(struct code_exit));
        body->exits.count = body->exits.capacity = search.exits.count;
    }
    VECTOR_FREE(&search.exits);
}

const struct code_exit *exits_find(struct code *code, struct body *body, uint64_t address) {
    find_exits(code, body);
    struct code_exit key = {.address = address};
    return body->exits.count ? bsearch(&key, body->exits.items, body->exits.count, sizeof(key), compare_leading_address)
                             : NULL;
}

bool code_exits(struct code *code, size_t function, code_exit_vector *exits, struct error *err) {
    struct body *body = &code->bodies[function];
    find_exits(code, body);
    if (body->exits_failure)
        return error_set(err, "%s", body->exits_failure);
    VECTOR_EACH (exit, &body->exits)
        VECTOR_PUSH(exits, *exit);
    return true;
}
