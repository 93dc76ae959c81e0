/* bpf/generator.h: what the files of the eBPF back end share.
 *
 * Every function has the same four registers. Its variables are words of the context, never of the stack: the verifier
 * forgets what goes into a map, so its work grows only with the length of the code, and a loop looks the same on
 * every round. Results come in R0. */
#pragma once

#include "bpf/program.h"

enum { CONTEXT = R6, MEMORY = R7, CONTEXT_OFFSET = R8, HOOK_ARGUMENT = R9 };

#define CONTEXT_WORD(name) ((int64_t)offsetof(struct ebpf_context, name))

/* What takes no work to get. */
enum value_kind {
    VALUE_CONSTANT,
    VALUE_WORD,    /* the word at this offset in the context */
    VALUE_CONTEXT, /* the offset in memory of this offset in the context */
    VALUE_SHARED,  /* the word at this offset in memory */
};

struct value {
    enum value_kind kind;
    int64_t number;
};

#define CONSTANT(number) ((struct value){VALUE_CONSTANT, (int64_t)(number)})
#define WORD_AT(offset) ((struct value){VALUE_WORD, (int64_t)(offset)})
#define IN_CONTEXT(offset) ((struct value){VALUE_CONTEXT, (int64_t)(offset)})

struct pending_routine {
    const struct routine *routine;
    struct ebpf_function *function;
};

struct generator {
    const struct ebpf_setup *setup;
    const struct ebpf_hook *hook;
    const struct ebpf_layout *layout;
    const struct ir_program *program;
    struct arena *arena;
    struct error *err;
    bool has_failed;
    struct ebpf_function *out;
    struct scope *scope; /* of the routine being compiled */
    uint32_t locals_used, locals_peak;
    VECTOR(struct pending_routine) routines;
    struct ebpf_function **clauses; /* by id */
    uint64_t arguments_read;
    bool reads_kernel_stack, uses_firing_storage;
};

/* values.c */
/* Keeps the first failure. */
void generator_fail(struct generator *g, const char *format, ...) PRINTF_LIKE(2, 3);
/* A word of the context that is the caller's until it lowers `locals_used` again. */
struct value generator_local(struct generator *g);
/* Puts R0 in a new local. */
struct value generator_keep(struct generator *g);
void generate_value(struct generator *g, int target, struct value value);
/* By way of R0. */
void generate_set_word(struct generator *g, int64_t offset, struct value value);
/* Turns an offset into a pointer that the verifier accepts. */
void generate_pointer(struct generator *g, int target, struct value offset);
void generate_masked_pointer(struct generator *g, int target, unsigned alignment);
/* R0 = R0 `operation` right, and a jump if R0 `condition` right. */
void generate_operation(struct generator *g, int operation, struct value right);
void generate_branch(struct generator *g, int condition, struct value right, ebpf_label label);
/* Sets the four registers from R1 and R2. */
void generate_prologue(struct generator *g);
void generate_function_call(struct generator *g, struct ebpf_function *function);

/* names.c: what is not a variable. */
bool names_resolve(struct generator *g, const char *name, struct value *value);
struct ebpf_member names_member(struct generator *g, const char *name);

/* routine.c */
void generate_routine(struct generator *g, const char *name, const struct value *arguments, size_t count);
#define CALL(g, name, ...)                                                                                             \
    generate_routine(g, name, (const struct value[]){CONSTANT(0), ##__VA_ARGS__} + 1,                                  \
                     sizeof((const struct value[]){CONSTANT(0), ##__VA_ARGS__}) / sizeof(struct value) - 1)
/* Compiles the global routines that have been called. */
void generate_pending_routines(struct generator *g);

/* intrinsics.c. Returns false if the call is of no intrinsic. */
bool generate_intrinsic(struct generator *g, const struct term *call, const struct value *arguments, size_t count);

/* clause.c and clause_data.c */
/* Where a clause goes when it is over, after a fault, and once it has called exit(). */
struct clause_ends {
    ebpf_label done, faulted, exited;
};

struct clause_writer {
    struct generator *g;
    const struct ir_clause *clause;
    const struct ir_instruction *instruction;
    uint32_t *slots;
    ebpf_label first_label, faulted;
    struct clause_ends ends;
};

/* Its function returns 0, or 1 after a fault, or 2 once it has called exit(). */
enum { CLAUSE_DONE, CLAUSE_FAULTED, CLAUSE_EXITED };
struct ebpf_function *clause_function(struct generator *g, uint32_t id);
/* The same code, in the function that is being written. */
void generate_clause(struct generator *g, uint32_t id, struct clause_ends ends);
/* A scalar, or the offset of a place. */
struct value clause_operand(struct clause_writer *w, struct ir_operand operand);
void generate_variable(struct clause_writer *w);
void generate_aggregate(struct clause_writer *w);
void generate_record_action(struct clause_writer *w);
