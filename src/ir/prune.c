/* Branches go forward only, so one backward walk sees every reader of a register before it comes to the
 * instruction that sets it. */
#include "ir/lower.h"

static bool only_computes(enum ir_opcode opcode) {
    switch (opcode) {
    case IR_MOVE:
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY:
    case IR_AND:
    case IR_OR:
    case IR_XOR:
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
    case IR_EXTEND:
    case IR_SWAP_BYTES:
    case IR_COMPARE:
    case IR_LOAD:
    case IR_ADDRESS:
    case IR_USER_REGISTER:
    case IR_BUILTIN:
    case IR_VARIABLE_LOAD:
        return true;
    default:
        return false;
    }
}

/* `registers` tells what the instructions after this one read, and `labels` where any branch goes. */
static bool is_needed(struct ir_instruction *instruction, const bool *registers, const bool *labels) {
    if (instruction->opcode == IR_LABEL)
        return labels[instruction->id];
    if (instruction->result.kind != IR_REGISTER || registers[instruction->result.value])
        return true;
    if (instruction->opcode == IR_ATOMIC_ADD || instruction->opcode == IR_VARIABLE_ADD)
        instruction->result = (struct ir_operand){0};
    return !only_computes(instruction->opcode);
}

static void renumber(struct ir_operand *operand, uint32_t *numbers, uint32_t *count) {
    if (operand->kind != IR_REGISTER)
        return;
    if (numbers[operand->value] == 0)
        numbers[operand->value] = ++*count;
    operand->value = numbers[operand->value] - 1;
}

static void close_gaps_in_registers(struct ir_clause *clause) {
    uint32_t *numbers = memory_alloc(clause->register_count + 1, sizeof(*numbers)); /* each plus one */
    clause->register_count = 0;
    VECTOR_EACH (instruction, &clause->instructions) {
        for (size_t i = 0; i < instruction->operand_count; i++)
            renumber((struct ir_operand *)&instruction->operands[i], numbers, &clause->register_count);
        renumber(&instruction->result, numbers, &clause->register_count);
    }
    free(numbers);
}

void prune_clause(struct ir_clause *clause) {
    bool *registers = memory_alloc(clause->register_count + 1, sizeof(bool));
    bool *labels = memory_alloc(clause->label_count + 1, sizeof(bool));
    VECTOR_EACH (instruction, &clause->instructions)
        if (instruction->opcode == IR_JUMP || instruction->opcode == IR_BRANCH)
            labels[instruction->id] = true;
    struct ir_instruction *instructions = clause->instructions.items;
    size_t first_kept = clause->instructions.count;
    for (size_t i = first_kept; i > 0; i--) {
        struct ir_instruction *instruction = &instructions[i - 1];
        if (!is_needed(instruction, registers, labels))
            continue;
        for (size_t j = 0; j < instruction->operand_count; j++)
            if (instruction->operands[j].kind == IR_REGISTER)
                registers[instruction->operands[j].value] = true;
        instructions[--first_kept] = *instruction;
    }
    if (first_kept > 0) {
        clause->instructions.items += first_kept;
        clause->instructions.count = clause->instructions.capacity = clause->instructions.count - first_kept;
    }
    free(registers);
    free(labels);
    close_gaps_in_registers(clause);
}
