#include "bpf/assembler.h"

enum { WIDE_LOAD = BPF_LD | BPF_IMM | BPF_DW, JUMP = BPF_JMP | BPF_JA, RETURN = BPF_JMP | BPF_EXIT };

struct ebpf_function *ebpf_function_new(struct arena *arena, enum ebpf_linkage linkage) {
    struct ebpf_function *function = ARENA_NEW(arena, struct ebpf_function);
    *function = (struct ebpf_function){.arena = arena, .linkage = linkage};
    return function;
}

ebpf_label ebpf_label_new(struct ebpf_function *function) {
    VECTOR_PUSH_IN(function->arena, &function->labels, 0);
    return (ebpf_label)function->labels.count;
}

void ebpf_bind(struct ebpf_function *function, ebpf_label label) {
    function->labels.items[label - 1] = (uint32_t)function->items.count;
}

static struct ebpf_item *add(struct ebpf_function *function, int code, int target, int source, int64_t offset,
                             int64_t constant) {
    struct bpf_insn instruction = {(uint8_t)code, target & 15, source & 15, (int16_t)offset, (int32_t)constant};
    VECTOR_PUSH_IN(function->arena, &function->items, {.instruction = instruction});
    return &function->items.items[function->items.count - 1];
}

static bool is_narrow(int64_t constant) {
    return constant == (int32_t)constant;
}

void ebpf_alu(struct ebpf_function *function, int operation, int target, int source) {
    if (operation != BPF_MOV || target != source)
        add(function, BPF_ALU64 | operation | BPF_X, target, source, 0, 0);
}

void ebpf_alu_constant(struct ebpf_function *function, int operation, int target, int64_t constant) {
    if (operation == BPF_ADD && constant == 0)
        return;
    if (is_narrow(constant)) {
        add(function, BPF_ALU64 | operation, target, 0, 0, constant);
        return;
    }
    ebpf_set(function, R5, constant);
    ebpf_alu(function, operation, target, R5);
}

void ebpf_set(struct ebpf_function *function, int target, int64_t constant) {
    add(function, is_narrow(constant) ? BPF_ALU64 | BPF_MOV : WIDE_LOAD, target, 0, 0, constant);
    if (!is_narrow(constant))
        add(function, 0, 0, 0, 0, constant >> 32);
}

void ebpf_extend(struct ebpf_function *function, int target, unsigned size, bool is_signed) {
    if (size == 0 || size >= 8)
        return;
    ebpf_alu_constant(function, BPF_LSH, target, 64 - 8 * (int)size);
    ebpf_alu_constant(function, is_signed ? BPF_ARSH : BPF_RSH, target, 64 - 8 * (int)size);
}

void ebpf_swap_bytes(struct ebpf_function *function, int target, unsigned size) {
    add(function, BPF_ALU | BPF_END | BPF_TO_BE, target, 0, 0, 8 * (int64_t)size);
}

static int size_code(unsigned size) {
    static const uint8_t codes[] = {[1] = BPF_B, [2] = BPF_H, [4] = BPF_W, [8] = BPF_DW};
    return codes[size];
}

static void bring_near(struct ebpf_function *function, int *base, int64_t *offset) {
    if (*offset == (int16_t)*offset)
        return;
    ebpf_alu(function, BPF_MOV, R5, *base);
    ebpf_alu_constant(function, BPF_ADD, R5, *offset);
    *base = R5;
    *offset = 0;
}

void ebpf_load(struct ebpf_function *function, unsigned size, int target, int base, int64_t offset) {
    bring_near(function, &base, &offset);
    add(function, BPF_LDX | BPF_MEM | size_code(size), target, base, offset, 0);
}

void ebpf_store(struct ebpf_function *function, unsigned size, int base, int64_t offset, int source) {
    bring_near(function, &base, &offset);
    add(function, BPF_STX | BPF_MEM | size_code(size), base, source, offset, 0);
}

void ebpf_atomic(struct ebpf_function *function, int operation, unsigned size, int base, int source) {
    add(function, BPF_STX | BPF_ATOMIC | size_code(size), base, source, 0, operation);
}

void ebpf_jump(struct ebpf_function *function, ebpf_label label) {
    add(function, JUMP, 0, 0, 0, 0)->target = label;
}

void ebpf_branch(struct ebpf_function *function, int condition, int left, int right, ebpf_label label) {
    add(function, BPF_JMP | condition | BPF_X, left, right, 0, 0)->target = label;
}

void ebpf_branch_constant(struct ebpf_function *function, int condition, int left, int64_t right, ebpf_label label) {
    if (is_narrow(right)) {
        add(function, BPF_JMP | condition, left, 0, 0, right)->target = label;
        return;
    }
    ebpf_set(function, R5, right);
    ebpf_branch(function, condition, left, R5, label);
}

void ebpf_call_helper(struct ebpf_function *function, enum bpf_func_id helper) {
    add(function, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void ebpf_call(struct ebpf_function *function, struct ebpf_function *callee) {
    add(function, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 0)->callee = callee;
}

void ebpf_return(struct ebpf_function *function) {
    add(function, RETURN, 0, 0, 0, 0);
}

void ebpf_return_constant(struct ebpf_function *function, int value) {
    ebpf_set(function, R0, value);
    ebpf_return(function);
}

void ebpf_set_map(struct ebpf_function *function, int target, int kind, int descriptor) {
    add(function, WIDE_LOAD, target, kind, 0, descriptor);
    add(function, 0, 0, 0, 0, 0);
}

void ebpf_set_callback(struct ebpf_function *function, int target, struct ebpf_function *callback) {
    add(function, WIDE_LOAD, target, BPF_PSEUDO_FUNC, 0, 0)->callee = callback;
    add(function, 0, 0, 0, 0, 0);
}

static struct ebpf_item *item_at(const struct ebpf_function *function, ebpf_label label) {
    return &function->items.items[function->labels.items[label - 1]];
}

static void include(struct ebpf_function *function, struct ebpf_code *code) {
    if (!function->is_linked)
        VECTOR_PUSH_IN(function->arena, &code->functions, function);
    function->is_linked = true;
}

/* Jumps go forward only, so one pass finds all that is reached. Returns the position after the function. */
static uint32_t place(struct ebpf_function *function, uint32_t position, struct ebpf_code *code) {
    bool falls_through = true;
    function->start = position;
    VECTOR_EACH (item, &function->items) {
        item->is_reached |= falls_through;
        if (!item->is_reached)
            continue;
        item->position = position++;
        falls_through = item->instruction.code != JUMP && item->instruction.code != RETURN;
        if (item->target)
            item_at(function, item->target)->is_reached = true;
        if (item->callee)
            include(item->callee, code);
    }
    return position;
}

static bool resolve(const struct ebpf_function *function, struct ebpf_code *code) {
    VECTOR_EACH (item, &function->items) {
        if (!item->is_reached)
            continue;
        struct bpf_insn instruction = item->instruction;
        if (item->target) {
            uint32_t distance = item_at(function, item->target)->position - item->position - 1;
            if (distance > INT16_MAX)
                return false;
            instruction.off = (int16_t)distance;
        }
        if (item->callee)
            instruction.imm = (int32_t)(item->callee->start - item->position - 1);
        VECTOR_PUSH_IN(function->arena, &code->instructions, instruction);
    }
    return true;
}

const struct ebpf_function *ebpf_link(struct ebpf_function *main, struct ebpf_code *code) {
    uint32_t position = 0;
    include(main, code);
    for (size_t i = 0; i < code->functions.count; i++)
        position = place(code->functions.items[i], position, code);
    VECTOR_EACH (function, &code->functions)
        if (!resolve(*function, code))
            return *function;
    return NULL;
}

uint32_t ebpf_depth(struct ebpf_function *function) {
    if (function->depth)
        return function->depth;
    uint32_t deepest = 0;
    VECTOR_EACH (item, &function->items) {
        uint32_t depth = item->is_reached && item->callee ? ebpf_depth(item->callee) : 0;
        deepest = MAX(deepest, depth);
    }
    return function->depth = deepest + 1;
}
