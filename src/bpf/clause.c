/* bpf/clause.c: eBPF for a clause. Arithmetic and branches are written here; the rest calls routines. */
#include "abi/context.h"
#include "base/text.h"
#include "bpf/generator.h"

#include <inttypes.h>

enum { LONGEST_PROCESS_NAME = 15 };

static const int conditions[] = {
    [IR_EQUAL] = BPF_JEQ,    [IR_NOT_EQUAL] = BPF_JNE,      [IR_LESS] = BPF_JSLT, [IR_LESS_EQUAL] = BPF_JSLE,
    [IR_GREATER] = BPF_JSGT, [IR_GREATER_EQUAL] = BPF_JSGE, [IR_BELOW] = BPF_JLT, [IR_BELOW_EQUAL] = BPF_JLE,
    [IR_ABOVE] = BPF_JGT,    [IR_ABOVE_EQUAL] = BPF_JGE};

static const struct subroutine {
    const char *routine, *arguments;
    char result;
} subroutines[] = {
#define X(constant, name, result, arguments) {"d_" #name, arguments, result},
    ABI_SUBROUTINES(X)
#undef X
};

struct value clause_operand(struct clause_writer *w, struct ir_operand operand) {
    struct generator *g = w->g;
    switch (operand.kind) {
    case IR_REGISTER:
        return WORD_AT(g->layout->registers + 8 * (uint64_t)w->slots[operand.value]);
    case IR_FRAME:
        return IN_CONTEXT(g->layout->frame + (uint64_t)operand.value);
    case IR_GLOBAL:
        return CONSTANT(g->layout->globals + (uint64_t)operand.value);
    case IR_CONSTANT:
        return CONSTANT(g->layout->constants + (uint64_t)operand.value);
    case IR_PROBE_FIELD:
        CALL(g, "probe_field", CONSTANT(operand.value));
        return generator_keep(g);
    case IR_EXECNAME:
        CALL(g, "load_execname");
        return IN_CONTEXT(CONTEXT_WORD(execname));
    default:
        return CONSTANT(operand.value);
    }
}

static struct value operand(struct clause_writer *w, uint32_t index) {
    return clause_operand(w, w->instruction->operands[index]);
}

static struct value result_place(struct clause_writer *w) {
    return clause_operand(w, w->instruction->result);
}

/* Stores R0, if the instruction has a scalar result. */
static void clause_result(struct clause_writer *w) {
    if (w->instruction->result.kind == IR_REGISTER)
        ebpf_store(w->g->out, 8, CONTEXT, result_place(w).number, R0);
}

/* It leaves R0 alone. */
static void generate_fault_check(struct clause_writer *w) {
    struct ebpf_function *out = w->g->out;
    ebpf_load(out, 8, R1, CONTEXT, CONTEXT_WORD(fault));
    ebpf_set(out, R2, (int64_t)((uint64_t)w->instruction->statement << 32 | w->instruction->line));
    ebpf_branch_constant(out, BPF_JNE, R1, 0, w->faulted);
}

static void generate_binary(struct clause_writer *w, int operation) {
    generate_value(w->g, R0, operand(w, 0));
    generate_operation(w->g, operation, operand(w, 1));
}

static void generate_division(struct clause_writer *w) {
    const struct ir_instruction *instruction = w->instruction;
    struct value divisor = operand(w, 1);
    if (divisor.kind != VALUE_CONSTANT || divisor.number == 0) {
        CALL(w->g, "check_divisor", divisor);
        generate_fault_check(w);
    }
    if (instruction->is_signed)
        CALL(w->g, instruction->opcode == IR_DIVIDE ? "signed_quotient" : "signed_remainder", operand(w, 0), divisor);
    else
        generate_binary(w, instruction->opcode == IR_DIVIDE ? BPF_DIV : BPF_MOD);
}

static void generate_conditional_jump(struct clause_writer *w, ebpf_label label) {
    generate_value(w->g, R0, operand(w, 0));
    generate_branch(w->g, conditions[w->instruction->condition], operand(w, 1), label);
}

static void generate_compare(struct clause_writer *w) {
    struct ebpf_function *out = w->g->out;
    ebpf_label done = ebpf_label_new(out);
    ebpf_set(out, R2, 1);
    generate_conditional_jump(w, done);
    ebpf_set(out, R2, 0);
    ebpf_bind(out, done);
    ebpf_alu(out, BPF_MOV, R0, R2);
}

/* Returns the base register of the instruction's first operand, a place, and stores its offset from there. */
static int generate_place(struct clause_writer *w, int64_t *offset) {
    struct value place = operand(w, 0);
    *offset = place.number;
    if (place.kind != VALUE_WORD)
        return place.kind == VALUE_CONSTANT ? MEMORY : CONTEXT;
    *offset = 0;
    generate_pointer(w->g, R1, place);
    return R1;
}

static void generate_load_or_store(struct clause_writer *w) {
    const struct ir_instruction *instruction = w->instruction;
    unsigned size = instruction->operands[0].size;
    int64_t offset = 0;
    int base = generate_place(w, &offset);
    if (instruction->opcode == IR_STORE) {
        generate_value(w->g, R0, operand(w, 1));
        ebpf_store(w->g->out, size, base, offset, R0);
        return;
    }
    ebpf_load(w->g->out, size, R0, base, offset);
    if (instruction->is_signed)
        ebpf_extend(w->g->out, R0, size, true);
}

static void generate_atomic_add(struct clause_writer *w) {
    unsigned size = w->instruction->operands[0].size;
    struct value place = operand(w, 0);
    if (size < 4 || place.number % size) {
        CALL(w->g, "add_narrow", place, CONSTANT(size), operand(w, 1));
        return;
    }
    generate_pointer(w->g, R1, place);
    generate_value(w->g, R0, operand(w, 1));
    ebpf_atomic(w->g->out, BPF_ADD | BPF_FETCH, size, R1, R0);
}

static void generate_copy_string(struct clause_writer *w) {
    struct ir_operand from = w->instruction->operands[0];
    uint32_t size = w->g->program->string_size;
    CALL(w->g, "copy_string", result_place(w), operand(w, 0),
         CONSTANT(from.kind > IR_CONSTANT ? size : MIN(size, from.size + 1)));
}

static void generate_address(struct clause_writer *w) {
    struct ir_operand place = w->instruction->operands[0];
    enum abi_space space = place.kind == IR_FRAME ? ABI_SPACE_FRAME : ABI_SPACE_GLOBALS;
    if (place.kind == IR_CONSTANT)
        space = ABI_SPACE_CONSTANTS;
    ebpf_set(w->g->out, R0, (int64_t)ABI_OWN_ADDRESS(space, (uint64_t)place.value));
}

/* A scalar passes through the context. */
static void generate_read(struct clause_writer *w) {
    const struct ir_instruction *instruction = w->instruction;
    struct generator *g = w->g;
    struct value word = generator_local(g);
    bool is_scalar = instruction->result.kind == IR_REGISTER;
    if (instruction->opcode == IR_READ_STRING)
        CALL(g, "read_string", result_place(w), operand(w, 0), operand(w, 1));
    else
        CALL(g, instruction->is_padded ? "read_padded" : "read_bytes",
             is_scalar ? IN_CONTEXT(word.number) : result_place(w), operand(w, 0),
             CONSTANT(is_scalar ? instruction->width : instruction->result.size));
    generate_fault_check(w);
    if (is_scalar) {
        generate_value(g, R0, word);
        ebpf_extend(g->out, R0, instruction->width, instruction->is_signed);
    }
}

static void generate_write(struct clause_writer *w) {
    struct ir_operand value = w->instruction->operands[1];
    struct value from = operand(w, 1);
    if (ir_is_scalar(value)) {
        generate_value(w->g, R0, from);
        from = IN_CONTEXT(generator_keep(w->g).number);
    }
    CALL(w->g, "write_bytes", operand(w, 0), from, CONSTANT(ir_is_scalar(value) ? w->instruction->width : value.size));
    generate_fault_check(w);
}

static void generate_argument(struct clause_writer *w) {
    uint32_t index = w->instruction->id;
    if (index < ABI_ARGUMENT_LIMIT && w->g->hook->is_uprobe) {
        CALL(w->g, "check_argument", CONSTANT(index));
        generate_fault_check(w);
    }
    generate_value(w->g, R0,
                   index < ABI_ARGUMENT_LIMIT ? WORD_AT(CONTEXT_WORD(arguments) + 8 * (int64_t)index) : CONSTANT(0));
}

static void generate_builtin(struct clause_writer *w) {
    static const char *const routines[] = {
        [IR_BUILTIN_PID] = "d_pid",
        [IR_BUILTIN_TID] = "d_tid",
        [IR_BUILTIN_PPID] = "d_ppid",
        [IR_BUILTIN_PGID] = "d_pgid",
        [IR_BUILTIN_SID] = "d_sid",
        [IR_BUILTIN_UID] = "d_uid",
        [IR_BUILTIN_GID] = "d_gid",
        [IR_BUILTIN_EUID] = "d_euid",
        [IR_BUILTIN_EGID] = "d_egid",
        [IR_BUILTIN_CPU] = "d_cpu",
        [IR_BUILTIN_TIMESTAMP] = "d_timestamp",
        [IR_BUILTIN_WALLTIMESTAMP] = "d_walltimestamp",
        [IR_BUILTIN_VTIMESTAMP] = "d_vtimestamp",
        [IR_BUILTIN_ERRNO] = "d_errno",
        [IR_BUILTIN_PROBE_ID] = "d_probe_id",
        [IR_BUILTIN_CALLER] = "d_caller",
        [IR_BUILTIN_STACKDEPTH] = "d_stackdepth",
        [IR_BUILTIN_ADDRESS_SPACE] = "address_space",
        [IR_BUILTIN_UCALLER] = "d_ucaller",
        [IR_BUILTIN_STOPWATCH] = "d_timestamp",
        [IR_BUILTIN_HAS_RESULT] = "d_hasresult",
    };
    uint32_t id = w->instruction->id;
    if (id == IR_BUILTIN_STACK_PLACE)
        return CALL(w->g, "user_register", CONSTANT(ABI_RSP));
    bool needs_unwinding = id == IR_BUILTIN_USTACKDEPTH || (id == IR_BUILTIN_UCALLER && !w->g->hook->is_uprobe);
    const struct ebpf_hook *hook = w->g->hook;
    if (id == IR_BUILTIN_CALLER && hook->dispatch != EBPF_RUN_ONE && !hook->is_uprobe && !hook->interval &&
        !hook->is_about_next_thread)
        generator_fail(w->g,
                       "%s:%" PRIu32 ": at a tracepoint, caller would be dowse's own code; stack(2) shows the kernel's",
                       w->clause->source_name, w->instruction->line);
    if (id == IR_BUILTIN_HAS_RESULT && !hook->is_uprobe)
        ebpf_set(w->g->out, R0, 1);
    else if (hook->dispatch == EBPF_RUN_ONE && needs_unwinding)
        ebpf_set(w->g->out, R0, 0);
    else if (!needs_unwinding)
        CALL(w->g, routines[id]);
    else
        generator_fail(w->g,
                       "%s:%" PRIu32 ": the kernel engine unwinds a program's stack after the probe, so a clause "
                       "cannot have %s; ustack() shows the same frames",
                       w->clause->source_name, w->instruction->line,
                       id == IR_BUILTIN_UCALLER ? "ucaller, except at a probe in a program's code" : "ustackdepth");
    if (id == IR_BUILTIN_UCALLER)
        generate_fault_check(w);
}

/* The kernel keeps only the start of a process's name, which must not make a comparison fail in silence. */
static bool generate_long_name_comparison(struct clause_writer *w) {
    const struct ir_operand *operands = w->instruction->operands;
    uint32_t text = operands[0].kind == IR_EXECNAME;
    if (operands[!text].kind != IR_EXECNAME || operands[text].kind != IR_CONSTANT)
        return false;
    const char *name = w->g->program->constants + operands[text].value;
    if (strlen(name) <= LONGEST_PROCESS_NAME)
        return false;
    notice(w->g->setup->notices,
           "the kernel keeps %d characters of a process's name, so \"%s\" is compared as \"%.*s\"",
           LONGEST_PROCESS_NAME, name, LONGEST_PROCESS_NAME, name);
    CALL(w->g, "compare_strings", operand(w, 0), operand(w, 1), CONSTANT(LONGEST_PROCESS_NAME));
    return true;
}

static bool is_result_read(const struct clause_writer *w) {
    const struct ir_instruction *end = w->clause->instructions.items + w->clause->instructions.count;
    struct ir_operand result = w->instruction->result;
    for (const struct ir_instruction *later = w->instruction + 1; later < end && result.kind == IR_REGISTER; later++)
        for (uint32_t i = 0; i < later->operand_count; i++)
            if (later->operands[i].kind == IR_REGISTER && later->operands[i].value == result.value)
                return true;
    return false;
}

/* The routine takes the result's place, if it is a string; the arguments; and whether the optional one is there. */
static void generate_subroutine(struct clause_writer *w) {
    const struct ir_instruction *instruction = w->instruction;
    const struct subroutine *subroutine = &subroutines[instruction->id];
    struct value arguments[EBPF_PARAMETERS];
    size_t count = 0;
    if (instruction->id == ABI_SUBROUTINE_STRCMP && generate_long_name_comparison(w))
        return;
    if (instruction->id == ABI_SUBROUTINE_ASK_RECORDER && w->g->setup->is_recording && is_result_read(w))
        generator_fail(w->g,
                       "%s:%" PRIu32 ": a probe in the kernel cannot wait for the answer of ask_recorder(); record "
                       "this instrument without --all, and without sched, io or sdt probes",
                       w->clause->source_name, instruction->line);
    if (subroutine->result == 's')
        arguments[count++] = result_place(w);
    for (uint32_t i = 0; i < instruction->operand_count; i++)
        arguments[count++] = operand(w, i);
    if (strchr(subroutine->arguments, '|')) {
        bool is_given = instruction->operand_count == strlen(subroutine->arguments) - 1;
        if (!is_given)
            arguments[count++] = CONSTANT(0);
        arguments[count++] = CONSTANT(is_given);
    }
    generate_routine(w->g, subroutine->routine, arguments, count);
    if (instruction->id != ABI_SUBROUTINE_STRCMP && instruction->id != ABI_SUBROUTINE_STRLEN)
        generate_fault_check(w);
}

/* A scalar result is left in R0. */
static void generate_instruction(struct clause_writer *w) {
    static const int operations[] = {
        [IR_ADD] = BPF_ADD, [IR_SUBTRACT] = BPF_SUB, [IR_MULTIPLY] = BPF_MUL,  [IR_AND] = BPF_AND,
        [IR_OR] = BPF_OR,   [IR_XOR] = BPF_XOR,      [IR_SHIFT_LEFT] = BPF_LSH};
    const struct ir_instruction *instruction = w->instruction;
    struct generator *g = w->g;
    switch (instruction->opcode) {
    case IR_MOVE:
        return generate_value(g, R0, operand(w, 0));
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY:
    case IR_AND:
    case IR_OR:
    case IR_XOR:
    case IR_SHIFT_LEFT:
        return generate_binary(w, operations[instruction->opcode]);
    case IR_SHIFT_RIGHT:
        return generate_binary(w, instruction->is_signed ? BPF_ARSH : BPF_RSH);
    case IR_DIVIDE:
    case IR_REMAINDER:
        return generate_division(w);
    case IR_EXTEND:
        generate_value(g, R0, operand(w, 0));
        return ebpf_extend(g->out, R0, instruction->width, instruction->is_signed);
    case IR_SWAP_BYTES:
        generate_value(g, R0, operand(w, 0));
        return ebpf_swap_bytes(g->out, R0, instruction->width);
    case IR_COMPARE:
        return generate_compare(w);
    case IR_LABEL:
        return ebpf_bind(g->out, w->first_label + instruction->id);
    case IR_JUMP:
        return ebpf_jump(g->out, w->first_label + instruction->id);
    case IR_BRANCH:
        return generate_conditional_jump(w, w->first_label + instruction->id);
    case IR_SKIP:
        return generate_conditional_jump(w, w->ends.done);
    case IR_FAULT:
        CALL(g, "fail", CONSTANT(instruction->id), operand(w, 0));
        return generate_fault_check(w);
    case IR_LOAD:
    case IR_STORE:
        return generate_load_or_store(w);
    case IR_ATOMIC_ADD:
        return generate_atomic_add(w);
    case IR_COPY:
        return CALL(g, "copy_bytes", result_place(w), operand(w, 0), CONSTANT(instruction->result.size));
    case IR_ZERO:
        return CALL(g, "zero", result_place(w), CONSTANT(instruction->result.size));
    case IR_COPY_STRING:
        return generate_copy_string(w);
    case IR_ADDRESS:
        return generate_address(w);
    case IR_READ:
    case IR_READ_STRING:
        return generate_read(w);
    case IR_WRITE:
        return generate_write(w);
    case IR_ARGUMENT:
        return generate_argument(w);
    case IR_USER_REGISTER:
        return CALL(g, "user_register", CONSTANT(instruction->id));
    case IR_BUILTIN:
        return generate_builtin(w);
    case IR_USER_STACK:
        return CALL(g, "user_stack", CONSTANT(instruction->id));
    case IR_KERNEL_STACK:
        return CALL(g, "kernel_stack", CONSTANT(instruction->id));
    case IR_CALL:
        return generate_subroutine(w);
    case IR_VARIABLE_LOAD:
    case IR_VARIABLE_STORE:
    case IR_VARIABLE_ADD:
        return generate_variable(w);
    case IR_AGGREGATE:
        return generate_aggregate(w);
    case IR_RECORD:
        return generate_record_action(w);
    case IR_EXIT:
        return CALL(g, "note_exit", operand(w, 0));
    }
}

static bool has_opcode(const struct ir_clause *clause, enum ir_opcode opcode) {
    VECTOR_EACH (instruction, &clause->instructions)
        if (instruction->opcode == opcode)
            return true;
    return false;
}

static void generate_statements(struct clause_writer *w) {
    struct generator *g = w->g;
    const struct ir_clause *clause = w->clause;
    generate_set_word(g, CONTEXT_WORD(now), CONSTANT(0));
    if (clause->records)
        generate_set_word(g, CONTEXT_WORD(record_end), IN_CONTEXT(g->layout->record + sizeof(struct ebpf_event)));
    VECTOR_EACH (instruction, &clause->instructions) {
        w->instruction = instruction;
        g->locals_used = 0;
        generate_instruction(w);
        clause_result(w);
    }
    if (clause->records)
        CALL(g, "finish_record", CONSTANT(clause->id), CONSTANT(clause->omits_empty_record),
             CONSTANT(clause->controls ? g->setup->control_room : 0));
    if (has_opcode(clause, IR_EXIT)) {
        CALL(g, "finish_exit");
        ebpf_branch_constant(g->out, BPF_JNE, R0, 0, w->ends.exited);
    }
    ebpf_jump(g->out, w->ends.done);
    ebpf_bind(g->out, w->faulted);
    ebpf_store(g->out, 8, CONTEXT, CONTEXT_WORD(fault_place), R2);
    generate_set_word(g, CONTEXT_WORD(fault_clause), CONSTANT(clause->id));
    ebpf_jump(g->out, w->ends.faulted);
}

/* No clause calls another, so all use the first of the locals. */
void generate_clause(struct generator *g, uint32_t id, struct clause_ends ends) {
    uint32_t outer_used = g->locals_used, outer_peak = g->locals_peak;
    const struct ir_clause *clause = &g->program->clauses.items[id];
    struct clause_writer w = {g, clause, .slots = ARENA_ARRAY(g->arena, uint32_t, clause->register_count + 1),
                              .ends = ends};
    g->locals_used = g->locals_peak = 0;
    ebpf_assign_registers(clause, w.slots);
    w.faulted = ebpf_label_new(g->out);
    w.first_label = w.faulted + 1;
    for (uint32_t i = 0; i < clause->label_count; i++)
        ebpf_label_new(g->out);
    generate_statements(&w);
    if (g->locals_peak > EBPF_CLAUSE_LOCALS)
        generator_fail(g, "internal error: a clause has too many temporaries");
    g->locals_used = outer_used;
    g->locals_peak = outer_peak;
}

struct ebpf_function *clause_function(struct generator *g, uint32_t id) {
    if (g->clauses[id])
        return g->clauses[id];
    struct ebpf_function *outer = g->out;
    struct ebpf_function *out = g->out = g->clauses[id] = ebpf_function_new(g->arena, EBPF_GLOBAL);
    ebpf_label ends[CLAUSE_EXITED + 1];
    for (size_t end = 0; end < COUNT_OF(ends); end++)
        ends[end] = ebpf_label_new(out);
    out->source = &g->program->clauses.items[id];
    generate_prologue(g);
    generate_clause(g, id, (struct clause_ends){ends[CLAUSE_DONE], ends[CLAUSE_FAULTED], ends[CLAUSE_EXITED]});
    for (size_t end = 0; end < COUNT_OF(ends); end++) {
        ebpf_bind(out, ends[end]);
        ebpf_return_constant(out, (int)end);
    }
    g->out = outer;
    return out;
}
