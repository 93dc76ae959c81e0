/* x86/firing_instruction.c: machine code for arithmetic, branches, places and subroutines. */
#include "x86/firing_private.h"

enum { LARGEST_INLINE_COPY = 32 };

static struct ir_operand operand(const struct emitter *e, uint32_t index) {
    return e->instruction->operands[index];
}

static void emit_binary(struct emitter *e, ZydisMnemonic mnemonic) {
    asm_operand right = emit_source(e, operand(e, 1), RCX);
    ZydisRegister target = result_register(e);
    if (right.type == ZYDIS_OPERAND_TYPE_REGISTER && right.reg.value == target)
        target = RAX;
    emit_load(e, target, operand(e, 0));
    if (mnemonic == ZYDIS_MNEMONIC_IMUL && right.type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        ASM(e->as, IMUL, R64(target), R64(target), right);
    else
        ASM_WITH(e->as, 0, mnemonic, R64(target), right);
    emit_result(e, target);
}

static void emit_shift(struct emitter *e, ZydisMnemonic mnemonic) {
    asm_operand count = IMMEDIATE(operand(e, 1).value & 63);
    if (operand(e, 1).kind == IR_REGISTER) {
        emit_load(e, RCX, operand(e, 1));
        count = asm_sized_register(RCX, 1);
    }
    ZydisRegister target = result_register(e);
    emit_load(e, target, operand(e, 0));
    ASM_WITH(e->as, 0, mnemonic, R64(target), count);
    emit_result(e, target);
}

/* The CPU traps on INT64_MIN / -1 as it does on zero. */
static void emit_division(struct emitter *e) {
    asm_label done = asm_new_label(e->as);
    emit_load(e, RCX, operand(e, 1));
    ASM(e->as, TEST, R64(RCX), R64(RCX));
    emit_fault_jump(e, ZYDIS_MNEMONIC_JZ, ABI_FAULT_DIVIDE_BY_ZERO);
    emit_load(e, RAX, operand(e, 0));
    ASM(e->as, XOR, R32(RDX), R32(RDX));
    if (e->instruction->is_signed) {
        asm_label divide = asm_new_label(e->as);
        ASM(e->as, CMP, R64(RCX), IMMEDIATE(-1));
        asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, divide);
        ASM(e->as, NEG, R64(RAX));
        asm_jump(e->as, ZYDIS_MNEMONIC_JMP, done);
        asm_bind(e->as, divide);
        ASM_BARE(e->as, CQO);
        ASM(e->as, IDIV, R64(RCX));
    } else {
        ASM(e->as, DIV, R64(RCX));
    }
    asm_bind(e->as, done);
    emit_result(e, e->instruction->opcode == IR_DIVIDE ? RAX : RDX);
}

static void emit_extension(struct emitter *e) {
    const struct ir_instruction *instruction = e->instruction;
    ZydisRegister target = result_register(e);
    emit_load(e, target, operand(e, 0));
    if (instruction->opcode == IR_EXTEND) {
        asm_extend(e->as, target, R64(target), instruction->width, instruction->is_signed);
    } else {
        ASM(e->as, BSWAP, R64(target));
        ASM(e->as, SHR, R64(target), IMMEDIATE(64 - 8 * instruction->width));
    }
    emit_result(e, target);
}

struct condition_code {
    ZydisMnemonic jump, set;
};

static struct condition_code emit_comparison(struct emitter *e) {
#define CODE(suffix)                                                                                                   \
    { ZYDIS_MNEMONIC_J##suffix, ZYDIS_MNEMONIC_SET##suffix }
    static const struct condition_code codes[] = {
        [IR_EQUAL] = CODE(Z),     [IR_NOT_EQUAL] = CODE(NZ),     [IR_LESS] = CODE(L),  [IR_LESS_EQUAL] = CODE(LE),
        [IR_GREATER] = CODE(NLE), [IR_GREATER_EQUAL] = CODE(NL), [IR_BELOW] = CODE(B), [IR_BELOW_EQUAL] = CODE(BE),
        [IR_ABOVE] = CODE(NBE),   [IR_ABOVE_EQUAL] = CODE(NB)};
#undef CODE
    asm_operand left = emit_source(e, operand(e, 0), RAX);
    if (left.type != ZYDIS_OPERAND_TYPE_REGISTER) {
        emit_load(e, RAX, operand(e, 0));
        left = R64(RAX);
    }
    asm_operand right = emit_source(e, operand(e, 1), RCX);
    ASM(e->as, CMP, left, right);
    return codes[e->instruction->condition];
}

static void emit_compare(struct emitter *e) {
    ZydisMnemonic set = emit_comparison(e).set;
    ASM_WITH(e->as, 0, set, asm_sized_register(RAX, 1));
    asm_extend(e->as, result_register(e), R64(RAX), 1, false);
    emit_result(e, result_register(e));
}

static void emit_place_load(struct emitter *e) {
    struct ir_operand place = operand(e, 0);
    asm_operand memory = asm_memory(RAX, 0, 8);
    if (place.kind == IR_PROBE_FIELD)
        emit_place_address(e, RAX, place);
    else
        memory = place_memory(e, place, 8);
    asm_extend(e->as, result_register(e), memory, place.size, e->instruction->is_signed);
    emit_result(e, result_register(e));
}

static void emit_atomic_add(struct emitter *e) {
    unsigned size = operand(e, 0).size;
    emit_load(e, RAX, operand(e, 1));
    ASM_WITH(e->as, ZYDIS_ATTRIB_HAS_LOCK, ZYDIS_MNEMONIC_XADD, place_memory(e, operand(e, 0), size),
             asm_sized_register(RAX, size));
    asm_extend(e->as, RAX, R64(RAX), size, false);
    emit_result(e, RAX);
}

static void emit_copy(struct emitter *e, enum abi_entry_point function, uint32_t size) {
    emit_place_address(e, RAX, e->instruction->result);
    emit_place_address(e, RDX, operand(e, 0));
    if (function == ABI_AGENT_COPY_BYTES && size <= LARGEST_INLINE_COPY && size % 8 == 0) {
        for (uint32_t done = 0; done < size; done += 8) {
            ASM(e->as, MOV, R64(RCX), asm_memory(RDX, done, 8));
            ASM(e->as, MOV, asm_memory(RAX, done, 8), R64(RCX));
        }
        return;
    }
    ASM(e->as, MOV, R32(RCX), IMMEDIATE(size));
    emit_call(e, function);
}

static void emit_zero(struct emitter *e) {
    emit_place_address(e, RAX, e->instruction->result);
    ASM(e->as, MOV, R32(RDX), IMMEDIATE(e->instruction->result.size));
    emit_call(e, ABI_AGENT_ZERO_BYTES);
}

static void emit_address(struct emitter *e) {
    struct ir_operand place = operand(e, 0);
    enum abi_space space = place.kind == IR_FRAME ? ABI_SPACE_FRAME : ABI_SPACE_GLOBALS;
    if (place.kind == IR_CONSTANT)
        space = ABI_SPACE_CONSTANTS;
    ASM(e->as, MOV, R64(result_register(e)), IMMEDIATE(ABI_OWN_ADDRESS(space, (uint64_t)place.value)));
    emit_result(e, result_register(e));
}

/* A scalar passes through the context. */
static void emit_read(struct emitter *e) {
    const struct ir_instruction *instruction = e->instruction;
    bool is_scalar = instruction->result.kind == IR_REGISTER;
    if (is_scalar)
        ASM(e->as, LEA, R64(RAX), CONTEXT(call.arguments[0]));
    else
        emit_place_address(e, RAX, instruction->result);
    emit_load(e, RDX, operand(e, 0));
    if (instruction->opcode == IR_READ_STRING)
        emit_load(e, RCX, operand(e, 1));
    else
        ASM(e->as, MOV, R32(RCX), IMMEDIATE(is_scalar ? instruction->width : instruction->result.size));
    enum abi_entry_point read_bytes = instruction->is_padded ? ABI_AGENT_READ_PADDED : ABI_AGENT_READ_BYTES;
    emit_call(e, instruction->opcode == IR_READ_STRING ? ABI_AGENT_READ_STRING : read_bytes);
    emit_fault_check(e);
    if (is_scalar) {
        asm_extend(e->as, result_register(e), CONTEXT(call.arguments[0]), instruction->width, instruction->is_signed);
        emit_result(e, result_register(e));
    }
}

static void emit_write(struct emitter *e) {
    struct ir_operand value = operand(e, 1);
    if (ir_is_scalar(value)) {
        emit_store(e, CONTEXT(call.arguments[0]), value, RAX);
        ASM(e->as, LEA, R64(RDX), CONTEXT(call.arguments[0]));
    } else {
        emit_place_address(e, RDX, value);
    }
    emit_load(e, RAX, operand(e, 0));
    ASM(e->as, MOV, R32(RCX), IMMEDIATE(ir_is_scalar(value) ? e->instruction->width : value.size));
    emit_call(e, ABI_AGENT_WRITE_BYTES);
    emit_fault_check(e);
}

static void emit_subroutine(struct emitter *e) {
    const struct ir_instruction *instruction = e->instruction;
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        asm_operand slot = CONTEXT(call.arguments[0]);
        slot.mem.displacement += 8 * (int64_t)i;
        if (ir_is_scalar(operand(e, i))) {
            emit_store(e, slot, operand(e, i), RAX);
        } else {
            emit_place_address(e, RAX, operand(e, i));
            ASM(e->as, MOV, slot, R64(RAX));
        }
    }
    ASM(e->as, MOV, CONTEXT(call.argument_count), IMMEDIATE(instruction->operand_count));
    if (instruction->result.kind != IR_NONE && instruction->result.kind != IR_REGISTER) {
        emit_place_address(e, RAX, instruction->result);
        ASM(e->as, MOV, CONTEXT_POINTER(call.result), R64(RAX));
    }
    emit_call(e, ABI_AGENT_SUBROUTINES + instruction->id);
    emit_fault_check(e);
    emit_result(e, RAX);
}

static void emit_user_register(struct emitter *e) {
    if (e->instruction->id == ABI_RSP && e->firing->kind == FIRING_HANDLER && !e->firing->is_sampled) {
        emit_program_stack(e, result_register(e));
        return emit_result(e, result_register(e));
    }
    ASM(e->as, MOV, R32(RAX), IMMEDIATE(e->instruction->id));
    emit_call(e, ABI_AGENT_USER_REGISTER);
    emit_result(e, RAX);
}

void emit_clause_start(struct emitter *e, const struct ir_clause *clause) {
    e->clause = clause;
    e->plan = &e->compiler->plans[clause->id];
    e->clause_end = asm_new_label(e->as);
    e->first_label = e->clause_end + 1;
    for (uint32_t i = 0; i < clause->label_count; i++)
        asm_new_label(e->as);
}

void emit_instruction(struct emitter *e) {
    const struct ir_instruction *instruction = e->instruction;
    switch (instruction->opcode) {
    case IR_MOVE:
        emit_load(e, result_register(e), operand(e, 0));
        return emit_result(e, result_register(e));
    case IR_ADD:
        return emit_binary(e, ZYDIS_MNEMONIC_ADD);
    case IR_SUBTRACT:
        return emit_binary(e, ZYDIS_MNEMONIC_SUB);
    case IR_MULTIPLY:
        return emit_binary(e, ZYDIS_MNEMONIC_IMUL);
    case IR_AND:
        return emit_binary(e, ZYDIS_MNEMONIC_AND);
    case IR_OR:
        return emit_binary(e, ZYDIS_MNEMONIC_OR);
    case IR_XOR:
        return emit_binary(e, ZYDIS_MNEMONIC_XOR);
    case IR_DIVIDE:
    case IR_REMAINDER:
        return emit_division(e);
    case IR_SHIFT_LEFT:
        return emit_shift(e, ZYDIS_MNEMONIC_SHL);
    case IR_SHIFT_RIGHT:
        return emit_shift(e, instruction->is_signed ? ZYDIS_MNEMONIC_SAR : ZYDIS_MNEMONIC_SHR);
    case IR_EXTEND:
    case IR_SWAP_BYTES:
        return emit_extension(e);
    case IR_COMPARE:
        return emit_compare(e);
    case IR_LABEL:
        return asm_bind(e->as, e->first_label + instruction->id);
    case IR_JUMP:
        return asm_jump(e->as, ZYDIS_MNEMONIC_JMP, e->first_label + instruction->id);
    case IR_BRANCH:
        return asm_jump(e->as, emit_comparison(e).jump, e->first_label + instruction->id);
    case IR_SKIP:
        return asm_jump(e->as, emit_comparison(e).jump, e->clause_end);
    case IR_FAULT:
        emit_store(e, CONTEXT(call.fault_value), operand(e, 0), RAX);
        ASM(e->as, MOV, CONTEXT(call.fault), IMMEDIATE(instruction->id));
        return emit_fault_jump(e, ZYDIS_MNEMONIC_JMP, ABI_FAULT_NONE);
    case IR_LOAD:
        return emit_place_load(e);
    case IR_STORE:
        return emit_store(e, place_memory(e, operand(e, 0), operand(e, 0).size), operand(e, 1), RAX);
    case IR_ATOMIC_ADD:
        return emit_atomic_add(e);
    case IR_COPY:
        return emit_copy(e, ABI_AGENT_COPY_BYTES, instruction->result.size);
    case IR_ZERO:
        return emit_zero(e);
    case IR_COPY_STRING:
        return emit_copy(e, ABI_AGENT_COPY_STRING, operand(e, 0).kind > IR_CONSTANT ? INT32_MAX : operand(e, 0).size);
    case IR_ADDRESS:
        return emit_address(e);
    case IR_READ:
    case IR_READ_STRING:
        return emit_read(e);
    case IR_WRITE:
        return emit_write(e);
    case IR_ARGUMENT:
        return emit_argument(e);
    case IR_USER_REGISTER:
        return emit_user_register(e);
    case IR_BUILTIN:
        return emit_builtin(e);
    case IR_USER_STACK:
        return emit_user_stack(e);
    case IR_KERNEL_STACK:
        ASM(e->as, XOR, R32(RAX), R32(RAX));
        return emit_result(e, RAX);
    case IR_CALL:
        return emit_subroutine(e);
    case IR_VARIABLE_LOAD:
    case IR_VARIABLE_STORE:
    case IR_VARIABLE_ADD:
        return emit_variable(e);
    case IR_AGGREGATE:
        return emit_aggregate(e);
    case IR_RECORD:
        return emit_record_action(e);
    case IR_EXIT:
        emit_store(e, CONTEXT(exit_status), operand(e, 0), RAX);
        return ASM(e->as, MOV, CONTEXT(is_exiting), IMMEDIATE(1));
    }
}
