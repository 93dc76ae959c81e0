/* A function's control flow, for those outside this folder. */
#include "x86/module.h"

static int compare_steps(const void *a, const void *b) {
    return compare_u64(((const struct flow_step *)a)->address, ((const struct flow_step *)b)->address);
}

static bool calls_for_good(struct code *code, const struct instruction *instruction) {
    uint64_t target = instruction_target(instruction);
    if (instruction->kind != INSTRUCTION_CALL || !module_is_entry(code, target))
        return false;
    code_exit_vector exits = {0};
    struct error ignored;
    size_t callee = (size_t)(module_piece_at(code, target)->body - code->bodies);
    bool never_returns = code_exits(code, callee, &exits, &ignored) && exits.count == 0;
    VECTOR_FREE(&exits);
    return never_returns;
}

void code_steps(struct code *code, size_t function, flow_step_vector *steps) {
    struct body *body = &code->bodies[function];
    flow_analyse(code, body);
    BODY_EACH (instruction, body) {
        if (!(instruction->flags & IS_CODE) || instruction->address >= piece_->end)
            continue;
        bool is_switch = instruction->flags & IS_SWITCH;
        bool runs_on = instruction_runs_on(instruction) && instruction_end(instruction) < piece_->end &&
                       !calls_for_good(code, instruction);
        VECTOR_PUSH(steps, {.address = instruction->address,
                            .next = runs_on ? instruction_end(instruction) : 0,
                            .target = instruction_is_branch(instruction) ? instruction_target(instruction) : 0,
                            .is_call = instruction_is_call(instruction),
                            .is_packed = decode_is_packed(instruction_bytes(code, instruction), instruction->length),
                            .leaves = instruction->kind == INSTRUCTION_RETURN ||
                                      (instruction->kind == INSTRUCTION_JUMP_INDIRECT && !is_switch),
                            .is_switch = is_switch,
                            .is_entered = (instruction->flags & IS_ENTERED) != 0});
    }
    VECTOR_SORT(steps, compare_steps);
}

size_t code_decode_step(const uint8_t *bytes, size_t size, uint64_t address, struct flow_step *step) {
    struct instruction instruction;
    if (size < INSTRUCTION_MAX_LENGTH || !decode_common(bytes, address, &instruction))
        instruction = decode_instruction(bytes, size, address);
    *step = (struct flow_step){.address = address,
                               .next = instruction_runs_on(&instruction) ? instruction_end(&instruction) : 0,
                               .target = instruction_is_branch(&instruction) ? instruction_target(&instruction) : 0,
                               .is_switch = instruction.kind == INSTRUCTION_JUMP_INDIRECT &&
                                            !(instruction.flags & IS_RIP_RELATIVE)};
    return instruction.kind == INSTRUCTION_INVALID ? 0 : instruction.length;
}

void code_jumps_in(struct code *code, size_t function, address_vector *jumps) {
    struct body *body = &code->bodies[function];
    flow_analyse(code, body);
    VECTOR_EACH (branch, &body->branches)
        if (!module_is_entry(code, branch->target) && module_piece_at(code, branch->from->address)->body != body)
            VECTOR_PUSH(jumps, branch->from->address);
}
