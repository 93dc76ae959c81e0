/* ir/lower.h: the checked tree to the IR. Only the files that do that include it. */
#pragma once

#include "ir/ir.h"
#include "lang/unit.h"

/* Returns NULL once it has reported a limit that the script exceeds. */
struct ir_program *lower_unit(struct unit *unit);

/* A scalar or a place. */
struct value {
    struct ir_operand operand;
    bool is_wide; /* it may need more bits than its type has; see type_is_int and variable_keeps_64_bits */
};

/* Where something is, for reading or writing. */
struct location {
    struct type *type;
    struct ir_operand at;      /* a place, or else a scalar that is its D address */
    const struct member *bits; /* of a bit-field, whose offset counts from `at` */
    uint64_t bits_room;        /* bytes from `at` that may be touched to reach those bits */
    bool keeps_64_bits;
    /* What lies in a self-> variable or an associative array is reached by its keys. A part of one is reached
     * through a copy of the whole, which is stored back after a write. */
    const struct variable *variable;
    struct ir_operand *keys; /* with room for one more */
    struct ir_operand whole;
};

/* Leaving a clause because its predicate is false is a branch to this label. */
enum { LABEL_SKIP = -1 };

struct lowering {
    struct unit *unit;
    struct arena *arena;
    struct ir_program *program;
    uint32_t *slots;        /* for each of the unit's variables: its offset, or its index in the program's */
    struct value *bindings; /* for each parameter of an inline or a translator */
    struct text constants;
    struct map strings; /* to their places among the constants */
    struct ir_operand strtok_rest;

    struct ir_clause *clause;
    uint64_t frame_top; /* the first byte that the statement has not yet used */
    uint32_t statement;
    struct span span;
    int end_label;            /* of the clause; negative in END, which runs on after exit() */
    unsigned condition_depth; /* of the ifs around the statement */
    uint64_t work;
    bool failed;
};

/* emit.c */
struct ir_operand operand_immediate(int64_t value);
/* Part of a place. */
struct ir_operand operand_part(struct ir_operand place, uint64_t offset, uint64_t size);
struct ir_operand lowering_register(struct lowering *lowering);
struct ir_operand lowering_temporary(struct lowering *lowering, uint64_t size);
/* A register or a temporary, as the type needs. */
struct ir_operand lowering_result(struct lowering *lowering, const struct type *type);
struct ir_operand lowering_string(struct lowering *lowering, const char *text);
int lowering_label(struct lowering *lowering);
bool type_is_place(const struct type *type);
/* Counts towards the limit on a program's size. Returns false once the lowering has failed. */
bool lowering_spend(struct lowering *lowering);
void lowering_exceed(struct lowering *lowering, const char *what, uint64_t limit, const char *unit);

/* Adds the instruction with a copy of the operands, and returns its result. */
struct ir_operand ir_emit(struct lowering *lowering, struct ir_instruction instruction,
                          const struct ir_operand *operands, size_t count);
#define EMIT(lowering, instruction, ...)                                                                               \
    ir_emit(lowering, instruction, (struct ir_operand[]){__VA_ARGS__},                                                 \
            sizeof((struct ir_operand[]){__VA_ARGS__}) / sizeof(struct ir_operand))
#define INSTRUCTION(...) ((struct ir_instruction){.opcode = __VA_ARGS__})
/* These skip what changes nothing, such as adding 0. */
struct ir_operand ir_emit_arithmetic(struct lowering *lowering, enum ir_opcode opcode, bool is_signed,
                                     struct ir_operand a, struct ir_operand b);
struct ir_operand ir_emit_extend(struct lowering *lowering, const struct type *type, struct ir_operand scalar);
struct ir_operand ir_emit_builtin(struct lowering *lowering, enum ir_builtin builtin);
struct ir_operand ir_emit_call(struct lowering *lowering, enum abi_subroutine subroutine, struct ir_operand result,
                               const struct ir_operand *arguments, size_t count);
/* Into a register or a place. */
void ir_emit_copy(struct lowering *lowering, const struct type *type, struct ir_operand to, struct ir_operand from);
void ir_emit_branch(struct lowering *lowering, enum ir_condition condition, struct ir_operand a, struct ir_operand b,
                    int label);
void ir_emit_jump(struct lowering *lowering, int label);
void ir_emit_label(struct lowering *lowering, int label);

/* lower_expression.c */
struct value lower_value(struct lowering *lowering, const struct node *node);
/* The same, cut to its type, as records, keys and variables hold it. */
struct ir_operand lower_exact(struct lowering *lowering, const struct node *node);
struct ir_operand value_exact(struct lowering *lowering, struct value value, const struct type *type);
/* Each in turn, so that none is changed by a later one. The first `exact_count` are cut to their types. The array has
 * room for one more. */
struct ir_operand *lower_operands(struct lowering *lowering, struct node *const *nodes, size_t count,
                                  size_t exact_count);
/* Goes to `label` if the node's truth is `when`, and else falls through. */
void lower_branch(struct lowering *lowering, const struct node *node, bool when, int label);
struct value value_convert(struct lowering *lowering, struct value value, const struct type *from,
                           const struct type *to);
struct value value_arithmetic(struct lowering *lowering, enum operation operation, const struct type *type,
                              struct value a, struct value b);

/* lower_location.c */
struct location lower_location(struct lowering *lowering, const struct node *node);
struct location location_of_member(struct lowering *lowering, struct location record, const struct member *member);
/* Makes it a place or an address, whose parts can be reached. */
void location_bring_into_memory(struct lowering *lowering, struct location *location);
struct value location_load(struct lowering *lowering, const struct location *location);
/* Returns the value as it was stored. */
struct value location_store(struct lowering *lowering, const struct location *location, struct value value);
void location_store_back(struct lowering *lowering, const struct location *location);
/* The address stays good until the firing ends if `is_kept`, and otherwise until the statement does. */
struct ir_operand location_address(struct lowering *lowering, const struct location *location, bool is_kept);
struct ir_operand lower_address(struct lowering *lowering, const struct node *node);
struct value lower_update(struct lowering *lowering, const struct node *node);

/* lower_call.c */
struct value lower_call(struct lowering *lowering, const struct node *call);

/* lower_action.c */
struct ir_value_type lower_type(const struct type *type);
void lower_action(struct lowering *lowering, const struct node *call);
/* Records the value of a statement such as ustack(). */
void lower_trace(struct lowering *lowering, const struct node *value);

/* prune.c: removes the instructions whose results nothing reads, and the labels that nothing goes to. */
void prune_clause(struct ir_clause *clause);

/* stopwatch.c: turns some readings of IR_BUILTIN_TIMESTAMP into IR_BUILTIN_STOPWATCH. */
void find_stopwatches(struct ir_program *program);
