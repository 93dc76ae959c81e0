/* bpf/assembler.h: eBPF functions with labels, linked into one program.
 * The verifier rejects code that nothing reaches, so linking leaves out every such instruction and function. */
#pragma once

#include "base/vector.h"

#include <linux/bpf.h>

enum ebpf_register { R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10 };

/* The verifier checks a global function once, on its own, and a callback as part of its caller. */
enum ebpf_linkage { EBPF_MAIN, EBPF_GLOBAL, EBPF_CALLBACK };

typedef uint32_t ebpf_label;

struct ebpf_item {
    struct bpf_insn instruction;
    ebpf_label target;            /* of a jump */
    struct ebpf_function *callee; /* of a call, or of a callback's address */
    bool is_reached;
    uint32_t position;
};

struct ebpf_function {
    struct arena *arena;
    enum ebpf_linkage linkage;
    const void *source; /* the caller's note of what it was made from */
    VECTOR(struct ebpf_item) items;
    VECTOR(uint32_t) labels; /* the item that each is bound to */
    bool is_linked;
    uint32_t start; /* in the linked program */
    uint32_t depth; /* 0 until it is asked for */
};

struct ebpf_code {
    VECTOR(struct bpf_insn) instructions;
    VECTOR(struct ebpf_function *) functions; /* by start */
};

struct ebpf_function *ebpf_function_new(struct arena *arena, enum ebpf_linkage linkage);
ebpf_label ebpf_label_new(struct ebpf_function *function);
void ebpf_bind(struct ebpf_function *function, ebpf_label label);

/* Operations and conditions are the kernel's: BPF_ADD, BPF_JEQ and so on. Sizes are in bytes. */
void ebpf_alu(struct ebpf_function *function, int operation, int target, int source);
/* A wide constant passes through R5. */
void ebpf_alu_constant(struct ebpf_function *function, int operation, int target, int64_t constant);
void ebpf_set(struct ebpf_function *function, int target, int64_t constant);
void ebpf_extend(struct ebpf_function *function, int target, unsigned size, bool is_signed);
void ebpf_swap_bytes(struct ebpf_function *function, int target, unsigned size);
/* A wide offset passes through R5. */
void ebpf_load(struct ebpf_function *function, unsigned size, int target, int base, int64_t offset);
void ebpf_store(struct ebpf_function *function, unsigned size, int base, int64_t offset, int source);
void ebpf_atomic(struct ebpf_function *function, int operation, unsigned size, int base, int source);
void ebpf_jump(struct ebpf_function *function, ebpf_label label);
void ebpf_branch(struct ebpf_function *function, int condition, int left, int right, ebpf_label label);
void ebpf_branch_constant(struct ebpf_function *function, int condition, int left, int64_t right, ebpf_label label);
void ebpf_call_helper(struct ebpf_function *function, enum bpf_func_id helper);
void ebpf_call(struct ebpf_function *function, struct ebpf_function *callee);
void ebpf_return(struct ebpf_function *function);
void ebpf_return_constant(struct ebpf_function *function, int value);
/* `kind` is BPF_PSEUDO_MAP_FD for the map itself, or BPF_PSEUDO_MAP_VALUE for its first value. */
void ebpf_set_map(struct ebpf_function *function, int target, int kind, int descriptor);
void ebpf_set_callback(struct ebpf_function *function, int target, struct ebpf_function *callback);

/* Returns NULL, or the function that is too long for a jump to cross. */
const struct ebpf_function *ebpf_link(struct ebpf_function *main, struct ebpf_code *code);
/* Of a linked function: how many frames it and its callees can have at once. */
uint32_t ebpf_depth(struct ebpf_function *function);
