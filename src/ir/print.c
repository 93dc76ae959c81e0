/* The IR as text, for -S. */
#include "base/format.h"
#include "ir/compile.h"

#include <ctype.h>

static const char *const opcode_names[] = {
    [IR_MOVE] = "move",
    [IR_ADD] = "add",
    [IR_SUBTRACT] = "subtract",
    [IR_MULTIPLY] = "multiply",
    [IR_AND] = "and",
    [IR_OR] = "or",
    [IR_XOR] = "xor",
    [IR_DIVIDE] = "divide",
    [IR_REMAINDER] = "remainder",
    [IR_SHIFT_LEFT] = "shift_left",
    [IR_SHIFT_RIGHT] = "shift_right",
    [IR_EXTEND] = "extend",
    [IR_SWAP_BYTES] = "swap_bytes",
    [IR_COMPARE] = "compare",
    [IR_LABEL] = "label",
    [IR_JUMP] = "jump",
    [IR_BRANCH] = "branch",
    [IR_SKIP] = "skip",
    [IR_FAULT] = "fault",
    [IR_LOAD] = "load",
    [IR_STORE] = "store",
    [IR_ATOMIC_ADD] = "atomic_add",
    [IR_COPY] = "copy",
    [IR_ZERO] = "zero",
    [IR_COPY_STRING] = "copy_string",
    [IR_ADDRESS] = "address",
    [IR_READ] = "read",
    [IR_READ_STRING] = "read_string",
    [IR_WRITE] = "write",
    [IR_ARGUMENT] = "argument",
    [IR_USER_REGISTER] = "user_register",
    [IR_BUILTIN] = "builtin",
    [IR_USER_STACK] = "user_stack",
    [IR_KERNEL_STACK] = "kernel_stack",
    [IR_CALL] = "call",
    [IR_VARIABLE_LOAD] = "variable_load",
    [IR_VARIABLE_STORE] = "variable_store",
    [IR_VARIABLE_ADD] = "variable_add",
    [IR_AGGREGATE] = "aggregate",
    [IR_RECORD] = "record",
    [IR_EXIT] = "exit",
};

/* These are in the order of their enumerations. */
static const char *const condition_names[] = {"==", "!=", "<", "<=", ">", ">=", "u<", "u<=", "u>", "u>="};
static const char *const field_names[] = {"probeprov", "probemod", "probefunc", "probename"};
static const char *const builtin_names[] = {
    "pid",         "tid",         "ppid",      "pgid",          "sid",           "uid",       "gid",      "euid",
    "egid",        "cpu",         "timestamp", "walltimestamp", "vtimestamp",    "errno",     "id",       "ucaller",
    "ustackdepth", "stack_place", "caller",    "stackdepth",    "address_space", "hasresult", "stopwatch"};
static const char *const function_names[] = {"count",  "sum",      "min",       "max",       "avg",
                                             "stddev", "quantize", "lquantize", "llquantize"};
static const char *const action_names[] = {"trace",     "tracemem", "print",     "printf", "system",    "freopen",
                                           "ftruncate", "printa",   "clear",     "trunc",  "normalize", "denormalize",
                                           "setopt",    "exit",     "speculate", "commit", "discard"};
static const char *const subroutine_names[] = {
#define X(constant, name, ...) #name,
    ABI_SUBROUTINES(X)
#undef X
};

#define NAME_IN(names, index) ((size_t)(index) < COUNT_OF(names) ? (names)[index] : "?")

static void print_quoted(const char *text, size_t size, struct text *out) {
    text_append_char(out, '"');
    for (size_t i = 0; i < size && text[i]; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte == '\n')
            text_append_string(out, "\\n");
        else
            text_printf(out, isprint(byte) && byte != '"' && byte != '\\' ? "%c" : "\\%03o", byte);
    }
    text_append_char(out, '"');
}

static void print_operand(const struct ir_program *program, struct ir_operand operand, struct text *out) {
    switch (operand.kind) {
    case IR_NONE:
        break;
    case IR_REGISTER:
    case IR_IMMEDIATE:
        text_printf(out, "%s%ld", operand.kind == IR_REGISTER ? "r" : "", operand.value);
        break;
    case IR_FRAME:
    case IR_GLOBAL:
        text_printf(out, "%s[%ld:%u]", operand.kind == IR_FRAME ? "frame" : "global", operand.value, operand.size);
        break;
    case IR_CONSTANT:
        print_quoted(program->constants + operand.value, operand.size, out);
        break;
    case IR_PROBE_FIELD:
        text_append_string(out, NAME_IN(field_names, operand.value));
        break;
    case IR_EXECNAME:
        text_append_string(out, "execname");
        break;
    }
}

static void print_action(const struct ir_program *program, const struct ir_action *action, struct text *out) {
    text_printf(out, " %s", NAME_IN(action_names, action->kind));
    if (action->format) {
        text_append_char(out, ' ');
        print_quoted(action->format->text, SIZE_MAX, out);
    }
    for (size_t i = 0; i < action->aggregation_count; i++)
        text_printf(out, " @%s", program->aggregations.items[action->aggregations[i]].name);
}

/* What the instruction's `id` means. */
static void print_subject(const struct ir_program *program, const struct ir_instruction *instruction,
                          struct text *out) {
    uint32_t id = instruction->id;
    switch (instruction->opcode) {
    case IR_JUMP:
    case IR_BRANCH:
        text_printf(out, " L%u", id);
        break;
    case IR_FAULT:
    case IR_ARGUMENT:
    case IR_USER_REGISTER:
    case IR_USER_STACK:
    case IR_KERNEL_STACK:
        text_printf(out, " %u", id);
        break;
    case IR_BUILTIN:
        text_printf(out, " %s", NAME_IN(builtin_names, id));
        break;
    case IR_CALL:
        text_printf(out, " %s", NAME_IN(subroutine_names, id));
        break;
    case IR_VARIABLE_LOAD:
    case IR_VARIABLE_STORE:
    case IR_VARIABLE_ADD:
        text_printf(out, " %s%s", program->variables.items[id].per_thread ? "self->" : "",
                    program->variables.items[id].name);
        break;
    case IR_AGGREGATE:
        text_printf(out, " @%s %s", program->aggregations.items[id].name,
                    NAME_IN(function_names, program->aggregations.items[id].function));
        break;
    case IR_RECORD:
        print_action(program, &program->actions.items[id], out);
        break;
    default:
        break;
    }
}

static void print_instruction(const struct ir_program *program, const struct ir_instruction *instruction,
                              struct text *out) {
    enum ir_opcode opcode = instruction->opcode;
    if (opcode == IR_LABEL) {
        text_printf(out, "       L%u:\n", instruction->id);
        return;
    }
    text_printf(out, "%5u    ", instruction->line);
    print_operand(program, instruction->result, out);
    text_printf(out, "%s%s", instruction->result.kind == IR_NONE ? "" : " = ", NAME_IN(opcode_names, opcode));
    if (instruction->width)
        text_printf(out, ".%c%d", instruction->is_signed ? 's' : 'u', instruction->width * 8);
    else if (opcode == IR_DIVIDE || opcode == IR_REMAINDER || opcode == IR_SHIFT_RIGHT)
        text_printf(out, ".%c", instruction->is_signed ? 's' : 'u');
    print_subject(program, instruction, out);
    bool compares = opcode == IR_COMPARE || opcode == IR_BRANCH || opcode == IR_SKIP;
    for (size_t i = 0; i < instruction->operand_count; i++) {
        if (i == 0)
            text_append_string(out, compares && opcode != IR_COMPARE ? " if " : " ");
        else if (compares)
            text_printf(out, " %s ", NAME_IN(condition_names, instruction->condition));
        else
            text_append_string(out, ", ");
        print_operand(program, instruction->operands[i], out);
    }
    text_append_char(out, '\n');
}

void ir_print(const struct ir_program *program, struct text *out) {
    VECTOR_EACH (clause, &program->clauses) {
        text_printf(out, "clause %u, %s:%u:", clause->id, clause->source_name, clause->line);
        VECTOR_EACH (description, &clause->descriptions) {
            const struct probe_name *name = &description->name;
            text_printf(out, " %s:%s:%s:%s", name->provider, name->module, name->function, name->name);
        }
        text_append_char(out, '\n');
        VECTOR_EACH (instruction, &clause->instructions)
            print_instruction(program, instruction, out);
    }
    text_printf(out, "bytes: %u of globals, %u of constants, %u of frame\n", program->globals_size,
                program->constants_size, program->frame_size);
}
