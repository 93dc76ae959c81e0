/* x86/code.h: what is known of one module's machine code. It decodes only the functions that it is asked about,
 * and remembers them. Addresses are the file's own. */
#pragma once

#include "base/error.h"
#include "base/flow_step.h"
#include "base/vector.h"

struct code_range {
    uint64_t start, end;
};

struct code_segment {
    uint64_t address, size;
    const uint8_t *bytes;
    bool executable;
};

struct code_pointer {
    uint64_t slot, target;
};

struct code_function {
    const struct code_range *ranges; /* the first starts at the entry; the others are its cold parts */
    uint32_t range_count;
    bool is_go;
};

/* All of it outlives the `struct code`. */
struct code_source {
    const struct code_segment *segments;
    size_t segment_count;
    const struct code_function *functions; /* by entry address */
    size_t function_count;
    const address_vector *labels;   /* sorted: where control arrives with no branch in sight */
    const struct code_range *fixed; /* sorted: never to be patched or moved */
    size_t fixed_count;
    bool is_position_dependent; /* jump tables and labels may then be absolute addresses with no relocation */
    /* Whether the unwind tables say that the return address is on top of the stack: 1, 0, or -1 for no table. */
    int (*frame_is_gone)(void *self, uint64_t address);
    /* For `code_untouchable`. The first is NULL if the module is known to read none of its code. */
    const char *(*known_untouchable)(void *self, uint64_t address);
    const char *(*name_of)(void *self, uint64_t address); /* of the function there, or that the slot there leads to */
    uint64_t (*pointer_at)(void *self, uint64_t address);
    const struct code_pointer *(*relocations)(void *self, size_t *count); /* by slot */
    struct code_range offset_table;
    void *self;
    /* NULL, or appends the addresses from `start` to `end` at which statements of the source begin. */
    void (*statements)(void *self, uint64_t start, uint64_t end, address_vector *starts);
};

enum code_exit_kind {
    CODE_EXIT_RETURN,
    CODE_EXIT_JUMP,     /* to `target`, another function; if conditional, only when taken */
    CODE_EXIT_SLOT,     /* through the pointer at `target`, directly or by way of a PLT stub */
    CODE_EXIT_INDIRECT, /* through a register or memory: an exit if it lands outside the function or on its entry */
    CODE_EXIT_FALL,     /* this last instruction runs on into the function at `target` */
};

struct code_exit {
    uint64_t address;
    enum code_exit_kind kind;
    uint64_t target;
    bool is_retpoline; /* CODE_EXIT_INDIRECT: `target` is the retpoline's first instruction, this one or a thunk's */
};

typedef VECTOR(struct code_exit) code_exit_vector;

enum { CODE_SYSCALL_UNKNOWN = -1 };

struct code_syscall {
    uint64_t address;
    size_t function; /* SIZE_MAX outside every function */
    int number;      /* or CODE_SYSCALL_UNKNOWN, unless it is the same on every path */
    /* 0, or the instruction before this `exit` by which the thread gives up its stack. No later point is armed. */
    uint64_t stack_given_up_at;
    bool is_cancellable; /* no point before it is armed: see code_cancellable_calls */
};

typedef VECTOR(struct code_syscall) code_syscall_vector;

/* A call with the address of the thread's flag, the system call's number and its six arguments. */
struct code_cancellable_call {
    uint64_t address;
    size_t function;
    bool is_jump;
    uint32_t cancelled_bits; /* if the flag has any of these, no system call is made */
    uint64_t returns_to;     /* unless it is a jump */
};

typedef VECTOR(struct code_cancellable_call) code_cancellable_vector;

struct code *code_open(const struct code_source *source);
void code_close(struct code *code);
/* In these, `function` is an index into the source's functions, and results are appended in address order. */
void code_instructions(struct code *code, size_t function, address_vector *starts);
/* One instruction that no function is known to hold; any jump through a register or a table `is_switch`. Returns its
 * length, or 0. */
size_t code_decode_step(const uint8_t *bytes, size_t size, uint64_t address, struct flow_step *step);
void code_steps(struct code *code, size_t function, flow_step_vector *steps);
/* Where an entry probe fires: at the entry, or in Go after the stack check, which may run several times in a call. */
uint64_t code_entry_point(struct code *code, uint64_t entry);
/* The jumps by which other functions come into this one past its entry, as glibc's mempcpy does into memmove. */
void code_jumps_in(struct code *code, size_t function, address_vector *jumps);
/* Fails if part of the function does not decode, since an exit may lie there. */
bool code_exits(struct code *code, size_t function, code_exit_vector *exits, struct error *err);
/* Whether a caller may read the function's result. Appends the entries of those that only return it in turn. */
bool code_result_is_read(struct code *code, uint64_t entry, bool is_float, address_vector *heirs);
void code_ifunc_choices(struct code *code, size_t resolver, address_vector *entries);
/* NULL, or why these bytes must not change, with the cure: the program copies or checks them. */
const char *code_untouchable(struct code *code, uint64_t address, size_t size);
/* Every `syscall` instruction of the module. */
void code_syscalls(struct code *code, code_syscall_vector *syscalls);
/* The calls that lead to one that `is_cancellable`. */
void code_cancellable_calls(struct code *code, const struct code_syscall *found, code_cancellable_vector *calls);
