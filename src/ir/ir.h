/* ir/ir.h: a compiled script. It is all that a back end, an engine or a consumer knows of D.
 *
 * A clause is a list of instructions over 64-bit registers and places. Branches go forward only, so every clause ends.
 * A register may be assigned more than once, and is always assigned before it is read. Its value is sign- or
 * zero-extended from its D type. An instruction that faults abandons the clause and its record, and fires ERROR.
 *
 * A string place is 8-aligned and `ir_string_capacity` bytes long (a constant may be shorter). It has a NUL within
 * `string_size` bytes; what follows the NUL means nothing. D's NULL string is the empty one.
 *
 * A D address is an address in the traced program, or one that IR_ADDRESS or alloca made, which is no real address. */
#pragma once

#include "abi/location.h"
#include "abi/subroutines.h"
#include "base/probe_name.h"
#include "base/vector.h"
#include "ir/output.h"

enum ir_operand_kind {
    IR_NONE,
    IR_REGISTER,  /* `value` is its number, from 0 */
    IR_IMMEDIATE, /* `value` itself */
    /* Places: `size` bytes at offset `value`. */
    IR_FRAME,    /* one firing's own: `this->` variables, then the clause's temporaries */
    IR_GLOBAL,   /* starts zeroed */
    IR_CONSTANT, /* read-only */
    /* Read-only string places, allowed wherever a string is read except in IR_ADDRESS. */
    IR_PROBE_FIELD, /* `value` is a probe_field of the firing probe */
    IR_EXECNAME,
};

struct ir_operand {
    enum ir_operand_kind kind;
    uint32_t size;
    int64_t value;
};

enum ir_condition {
    IR_EQUAL,
    IR_NOT_EQUAL,
    IR_LESS,
    IR_LESS_EQUAL,
    IR_GREATER,
    IR_GREATER_EQUAL, /* signed */
    IR_BELOW,
    IR_BELOW_EQUAL,
    IR_ABOVE,
    IR_ABOVE_EQUAL, /* unsigned */
};

enum ir_builtin {
    IR_BUILTIN_PID,
    IR_BUILTIN_TID,
    IR_BUILTIN_PPID,
    IR_BUILTIN_PGID,
    IR_BUILTIN_SID,
    IR_BUILTIN_UID,
    IR_BUILTIN_GID,
    IR_BUILTIN_EUID,
    IR_BUILTIN_EGID,
    IR_BUILTIN_CPU,
    IR_BUILTIN_TIMESTAMP, /* the same throughout one clause */
    IR_BUILTIN_WALLTIMESTAMP,
    IR_BUILTIN_VTIMESTAMP,
    IR_BUILTIN_ERRNO,
    IR_BUILTIN_PROBE_ID,
    IR_BUILTIN_UCALLER,
    IR_BUILTIN_USTACKDEPTH,
    IR_BUILTIN_STACK_PLACE,   /* the stack pointer, or on a coroutine's stack an `abi_stack_place` */
    IR_BUILTIN_CALLER,        /* the kernel's stack: 0 in the in-process engine */
    IR_BUILTIN_STACKDEPTH,    /* likewise */
    IR_BUILTIN_ADDRESS_SPACE, /* the first word of an IR_VALUE_SYMBOL */
    IR_BUILTIN_HAS_RESULT,    /* whether argument 1 can be read */
    IR_BUILTIN_STOPWATCH,     /* IR_BUILTIN_TIMESTAMP, less all the time that the thread has waited for dowse */
};

/* Below, a, b and c are the operands in order. A scalar is a register or an immediate. */
enum ir_opcode {
    IR_MOVE, /* result = a */
    IR_ADD,
    IR_SUBTRACT,
    IR_MULTIPLY,
    IR_AND,
    IR_OR,
    IR_XOR,
    IR_DIVIDE,
    IR_REMAINDER,   /* by `is_signed`; fault on zero; INT64_MIN / -1 wraps */
    IR_SHIFT_LEFT,  /* by b modulo 64 */
    IR_SHIFT_RIGHT, /* likewise; arithmetic if `is_signed` */
    IR_EXTEND,      /* result = the low `width` bytes of a, extended by `is_signed` */
    IR_SWAP_BYTES,  /* result = the low `width` bytes of a in reverse order, zero-extended */
    IR_COMPARE,     /* result = a `condition` b, as 0 or 1 */

    IR_LABEL,  /* defines label `id` */
    IR_JUMP,   /* to label `id` */
    IR_BRANCH, /* to label `id` if a `condition` b */
    IR_SKIP,   /* ends the clause, with no record, if a `condition` b: the predicate; it comes before any IR_RECORD */
    IR_FAULT,  /* faults with abi_fault `id` and value a */

    IR_LOAD,        /* result = place a, of 1, 2, 4 or 8 bytes, extended by `is_signed` */
    IR_STORE,       /* place a = scalar b */
    IR_ATOMIC_ADD,  /* global place a += b; the result, if any, is the old value, zero-extended */
    IR_COPY,        /* result place = place a, of the same size */
    IR_ZERO,        /* result place = zeroes */
    IR_COPY_STRING, /* result string = the text in place a, which may be any place and need not have a NUL */

    IR_ADDRESS,     /* result = the D address of place a; this and the next three never touch a bad address */
    IR_READ,        /* result = what is at D address a: `width` bytes by `is_signed`, or a whole place */
    IR_READ_STRING, /* result string = the text at D address a, at most b bytes of it (unsigned) */
    IR_WRITE,       /* `width` bytes of scalar b, or place b, go to D address a, which must be dowse's own */

    IR_ARGUMENT,      /* result = the probe's argument location `id`; 0 where it has none */
    IR_USER_REGISTER, /* result = abi_register `id` at the site */
    IR_BUILTIN,       /* result = ir_builtin `id` */
    IR_USER_STACK,    /* result = the id of the thread's stack, of at most `id` frames */
    IR_KERNEL_STACK,  /* likewise; the empty stack, 0, in the in-process engine */
    IR_CALL,          /* result = abi_subroutine `id` of the operands */

    /* Variable `id`. The operands start with its keys. What was never stored reads as zeroes, and storing zeroes
     * (or an empty string) frees an element. A value is a scalar or a place, as the variable's type says. */
    IR_VARIABLE_LOAD,  /* result = the value */
    IR_VARIABLE_STORE, /* the last operand is the value */
    IR_VARIABLE_ADD,   /* atomically adds the last operand, wrapping as the type does; any result is the old value */

    IR_AGGREGATE, /* aggregation `id`; the operands are its keys, the value, and the increment of a bucket */
    IR_RECORD,    /* adds action `id` to the clause's record; the operands are its values */
    IR_EXIT,      /* stops tracing, with status a, once the clause ends */
};

struct ir_instruction {
    enum ir_opcode opcode;
    enum ir_condition condition;
    uint32_t id;
    uint8_t width;
    bool is_signed;
    bool is_padded; /* an IR_READ that may run past the end of what alloca() and copyin() gave, and get zeroes */
    struct ir_operand result;
    const struct ir_operand *operands;
    uint32_t operand_count;
    uint32_t statement; /* for ERROR: 0 in the predicate, else the statement's number from 1 */
    uint32_t line;
};

struct ir_description {
    struct probe_name name; /* with macro arguments replaced */
    const char *text;       /* as written */
};

struct ir_clause {
    uint32_t id;     /* its index in the program */
    uint32_t source; /* the index of the script that it came from */
    const char *source_name;
    uint32_t line;
    VECTOR(struct ir_description) descriptions;
    VECTOR(struct ir_instruction) instructions;
    uint32_t register_count, label_count;
    bool records;             /* it makes a record each time it ends well, even one with no action */
    bool omits_empty_record;  /* except that one: all its actions lie in branches of an `if` */
    bool reads_aggregations;  /* it has printa(), clear(), trunc() or the like */
    bool controls;            /* it has an action for which `ir_action_controls` holds */
    bool uses_firing_storage; /* it touches the first `firing_storage_size` bytes of the frame */
    bool mentions_process;    /* its predicate reads pid, tid, ppid or execname, or calls progenyof() */
    bool uses_args;           /* args[], not only arg0 and the like */
};

/* A `self->` variable, an associative array, or both. */
struct ir_variable {
    const char *name;
    bool per_thread;
    struct ir_value_type type;
    const struct ir_value_type *keys;
    uint32_t key_count;
};

struct ir_program {
    VECTOR(struct ir_clause) clauses;
    VECTOR(struct ir_variable) variables;
    VECTOR(struct ir_aggregation) aggregations;
    VECTOR(struct ir_action) actions;
    const char *constants;
    uint32_t constants_size, globals_size;
    uint32_t firing_storage_size; /* the start of the frame, zeroed for each firing and kept from clause to clause */
    uint32_t frame_size;          /* all of it */
    uint32_t string_size;         /* the `strsize` option, and one for the NUL */
    bool has_stopwatches;
};

static inline uint32_t ir_string_capacity(const struct ir_program *program) {
    return (uint32_t)align_up(program->string_size, 8);
}

static inline bool ir_is_scalar(struct ir_operand operand) {
    return operand.kind == IR_REGISTER || operand.kind == IR_IMMEDIATE;
}

static inline bool ir_reads_typed_arguments(const struct ir_clause *clause) {
    VECTOR_EACH (instruction, &clause->instructions)
        if (instruction->opcode == IR_ARGUMENT && instruction->id >= ABI_PLAIN_ARGUMENTS)
            return true;
    return false;
}

/* A predicate on a `self->` variable holds only where another clause has set it. */
static inline bool ir_limits_itself(const struct ir_program *program, const struct ir_clause *clause) {
    VECTOR_EACH (instruction, &clause->instructions)
        if (instruction->statement == 0 && instruction->opcode == IR_VARIABLE_LOAD &&
            program->variables.items[instruction->id].per_thread)
            return true;
    return clause->mentions_process;
}
