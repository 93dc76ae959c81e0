/* x86/firing_filter.c: tests predicates on arguments and globals before a handler looks for its thread's context.
 * It only ever rejects: a firing that passes tests them again, in order with the clauses. */
#include "x86/firing_private.h"

static bool is_free_operand(const struct clause_plan *plan, struct ir_operand operand) {
    if (operand.kind == IR_REGISTER)
        return plan->homes[operand.value] < HOME_REGISTERS;
    return operand.kind == IR_NONE || operand.kind == IR_IMMEDIATE || operand.kind == IR_GLOBAL;
}

static bool is_free_argument(const struct firing *firing, uint32_t index) {
    if (firing->follows_syscall || index >= firing->argument_count)
        return !firing->follows_syscall;
    return firing->arguments[index].kind != ABI_LOCATION_MEMORY &&
           firing->arguments[index].kind != ABI_LOCATION_UNREADABLE;
}

/* Whether it needs no context, changes nothing and cannot fault. */
static bool is_free(const struct firing *firing, const struct clause_plan *plan,
                    const struct ir_instruction *instruction) {
    for (uint32_t i = 0; i < instruction->operand_count; i++)
        if (!is_free_operand(plan, instruction->operands[i]))
            return false;
    if (!is_free_operand(plan, instruction->result))
        return false;
    enum ir_opcode opcode = instruction->opcode;
    if (opcode == IR_ARGUMENT)
        return is_free_argument(firing, instruction->id);
    return opcode == IR_LOAD || (opcode <= IR_SKIP && opcode != IR_DIVIDE && opcode != IR_REMAINDER);
}

/* How many of the clause's first instructions make a whole test; 0 if none do. */
static size_t filter_length(const struct emitter *e, uint32_t id) {
    const struct ir_clause *clause = &e->compiler->program->clauses.items[id];
    size_t length = 0;
    bool has_new_test = false;
    for (size_t at = 0; at < clause->instructions.count; at++) {
        const struct ir_instruction *instruction = &clause->instructions.items[at];
        if (!is_free(e->firing, &e->compiler->plans[id], instruction))
            break;
        has_new_test |= instruction->opcode == IR_SKIP;
        if (has_new_test && !e->compiler->plans[id].is_jumped_over[at + 1]) {
            length = at + 1;
            has_new_test = false;
        }
    }
    return length;
}

void emit_filter(struct emitter *e, asm_label rejected) {
    const struct firing *firing = e->firing;
    for (size_t i = 0; i < firing->clause_count; i++)
        if (filter_length(e, firing->clauses[i]) == 0)
            return;
    asm_label passed = asm_new_label(e->as);
    /* Once dowse has gone, some firing must lower the semaphores. */
    ASM(e->as, TEST, SHARED(owner), IMMEDIATE((int32_t)ABI_OWNER_QUIET));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, passed);
    for (size_t i = 0; i < firing->clause_count; i++) {
        bool is_last = i + 1 == firing->clause_count;
        emit_clause_start(e, &e->compiler->program->clauses.items[firing->clauses[i]]);
        if (is_last)
            e->clause_end = rejected;
        for (size_t at = 0, length = filter_length(e, firing->clauses[i]); at < length; at++) {
            e->instruction = &e->clause->instructions.items[at];
            emit_instruction(e);
        }
        if (!is_last) {
            asm_jump(e->as, ZYDIS_MNEMONIC_JMP, passed);
            asm_bind(e->as, e->clause_end);
        }
    }
    asm_bind(e->as, passed);
}
