/* Decodes a piece from start to end. Data between instructions would throw a plain sweep out of step, so wherever
 * nothing has yet been seen to reach, no instruction may lie across a place that something does reach. */
#include "x86/module.h"

#include <string.h>

struct sweep {
    struct piece *piece;
    uint8_t *anchors; /* for each byte, whether an instruction is known to start there */
};

static void anchor(struct sweep *sweep, uint64_t address) {
    if (piece_holds(sweep->piece, address))
        sweep->anchors[address - sweep->piece->start] = 1;
}

static void anchor_labels(struct sweep *sweep, const address_vector *labels) {
    if (!labels)
        return;
    size_t i = addresses_lower_bound(labels, sweep->piece->start);
    for (; i < labels->count && labels->items[i] < sweep->piece->limit; i++)
        anchor(sweep, labels->items[i]);
}

/* Assembly may keep a table of offsets in the midst of its code, before the cases. */
static void anchor_table(struct sweep *sweep, uint64_t table) {
    uint64_t end = sweep->piece->end;
    for (uint64_t at = table; at + sizeof(int32_t) <= end; at += sizeof(int32_t)) {
        uint64_t target = table + (uint64_t)(int64_t)decode_int32(piece_bytes(sweep->piece, at));
        if (!piece_holds(sweep->piece, target) || (target >= table && target < at + sizeof(int32_t)))
            return;
        anchor(sweep, target);
        if (target > at)
            end = MIN(end, target);
    }
}

/* Notes where a reached instruction leads. Returns whether the next is reached too. */
static bool follow(struct sweep *sweep, const struct instruction *instruction) {
    uint64_t target = instruction_target(instruction);
    if (instruction->delta > 0 && target < sweep->piece->end) {
        if (instruction->flags & IS_LEA)
            anchor_table(sweep, target);
        else if (!(instruction->flags & IS_RIP_RELATIVE))
            anchor(sweep, target);
        if (instruction->kind == INSTRUCTION_CALL) /* it may be a call over data, for that data's address */
            return false;
    }
    return instruction_runs_on(instruction);
}

static bool lies_across_anchor(const struct sweep *sweep, const struct instruction *instruction) {
    const uint8_t *anchors = sweep->anchors + (instruction->address - sweep->piece->start);
    return memchr(anchors + 1, 1, instruction->length - 1U);
}

/* Assembly may align the label after a call that does not return with copies of any byte, as glibc's ____longjmp_chk
 * does. Returns how many there are, if reading them as code would run across that label. */
static size_t filler_after(const struct sweep *sweep, const struct instruction *call) {
    enum { LOCK_PREFIX = 0xf0, LONGEST_FILLER = 64 };
    const struct piece *piece = sweep->piece;
    uint64_t start = instruction_end(call);
    const uint8_t *bytes = piece_bytes(piece, start), *anchors = sweep->anchors + (start - piece->start);
    size_t size = 0;
    while (start + size < piece->end && size < LONGEST_FILLER && !anchors[size] && bytes[size] == bytes[0])
        size++;
    if (size == 0 || !anchors[size] || bytes[0] == LOCK_PREFIX)
        return 0;
    return size % decode_instruction(bytes, piece->limit - start, start).length ? size : 0;
}

void sweep_piece(struct code *code, struct piece *piece) {
    if (piece->instructions)
        return;
    struct sweep sweep = {piece, memory_alloc(piece->limit - piece->start + 1, 1)};
    anchor_labels(&sweep, code->source.labels);
    code->swept.count = 0;
    VECTOR_PUSH(&code->swept, {.address = piece->start, .flags = IS_FIXED});
    bool is_reached = true;
    uint64_t readable_end =
        piece->limit +
        (module_bytes(code, piece->start, piece->limit - piece->start + INSTRUCTION_MAX_LENGTH) == piece->bytes
             ? INSTRUCTION_MAX_LENGTH
             : 0);
    for (uint64_t at = piece->start; at < piece->limit;) {
        uint64_t bound = at < piece->end ? piece->end : piece->limit;
        struct instruction instruction;
        if (readable_end - at < INSTRUCTION_MAX_LENGTH || !decode_common(piece_bytes(piece, at), at, &instruction) ||
            instruction.length > bound - at)
            instruction = decode_instruction(piece_bytes(piece, at), bound - at, at);
        is_reached |= sweep.anchors[at - piece->start];
        if (!is_reached && lies_across_anchor(&sweep, &instruction))
            instruction = (struct instruction){.address = at, .length = 1, .flags = IS_FIXED};
        piece->is_irregular |= instruction.kind == INSTRUCTION_INVALID;
        is_reached = is_reached && follow(&sweep, &instruction);
        VECTOR_PUSH(&code->swept, instruction);
        at += instruction.length;
        for (size_t left = instruction.kind == INSTRUCTION_CALL ? filler_after(&sweep, &instruction) : 0; left; left--)
            VECTOR_PUSH(&code->swept, {.address = at++, .length = 1, .flags = IS_FIXED});
    }
    VECTOR_PUSH(&code->swept, {.address = piece->limit, .flags = IS_FIXED});
    struct instruction *kept = arena_copy(&code->arena, code->swept.items, code->swept.count * sizeof(*kept));
    piece->instructions = kept + 1;
    piece->instruction_count = (uint32_t)code->swept.count - 2;
    free(sweep.anchors);
}

struct instruction *sweep_find(const struct piece *piece, uint64_t address) {
    struct instruction *found = piece->instructions;
    for (size_t count = piece->instruction_count; count > 1;) {
        size_t half = count / 2;
        found = found[half].address <= address ? found + half : found;
        count -= half;
    }
    return found;
}

struct instruction *sweep_find_in(const struct body *body, uint64_t address) {
    for (const struct piece *piece = body->pieces; piece; piece = piece->next)
        if (piece_holds(piece, address))
            return sweep_find(piece, address);
    return NULL;
}
