/* x86/firing_operand.c: IR operands as machine operands, and calls into the agent. */
#include "x86/firing_private.h"

ZydisRegister machine_register(enum abi_register number) {
    static const ZydisRegister first_eight[] = {
        RAX, RDX, RCX, RBX, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RBP, RSP};
    return number < ABI_R8 ? first_eight[number] : (ZydisRegister)(ZYDIS_REGISTER_R8 + (number - ABI_R8));
}

enum abi_register home_register(uint32_t home) {
    static const enum abi_register homes[HOME_REGISTERS] = {ABI_R12, ABI_R13, ABI_R15, ABI_R14};
    return homes[home];
}

static asm_operand home_of(const struct emitter *e, struct ir_operand operand) {
    uint32_t home = e->plan->homes[operand.value];
    if (home < HOME_REGISTERS)
        return R64(machine_register(home_register(home)));
    return asm_memory(RBX, e->compiler->layout.spills + 8 * (int64_t)(home - HOME_REGISTERS), 8);
}

asm_operand emit_source(struct emitter *e, struct ir_operand scalar, ZydisRegister scratch) {
    if (scalar.kind == IR_REGISTER)
        return home_of(e, scalar);
    if (scalar.value == (int32_t)scalar.value)
        return IMMEDIATE(scalar.value);
    emit_load(e, scratch, scalar);
    return R64(scratch);
}

void emit_load(struct emitter *e, ZydisRegister target, struct ir_operand scalar) {
    if (scalar.kind == IR_REGISTER)
        asm_extend(e->as, target, home_of(e, scalar), 8, false);
    else
        ASM(e->as, MOV, R64(target), IMMEDIATE(scalar.value));
}

void emit_store(struct emitter *e, asm_operand memory, struct ir_operand scalar, ZydisRegister scratch) {
    unsigned size = memory.mem.size;
    asm_operand source = emit_source(e, scalar, scratch);
    bool is_immediate = source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    if (source.type == ZYDIS_OPERAND_TYPE_MEMORY || (is_immediate && size < 4)) {
        emit_load(e, scratch, scalar);
        ASM(e->as, MOV, memory, asm_sized_register(scratch, size));
    } else {
        ASM(e->as, MOV, memory, is_immediate ? source : asm_resized(source, size));
    }
}

ZydisRegister result_register(const struct emitter *e) {
    if (e->instruction->result.kind != IR_REGISTER)
        return RAX;
    asm_operand home = home_of(e, e->instruction->result);
    return home.type == ZYDIS_OPERAND_TYPE_REGISTER ? home.reg.value : RAX;
}

void emit_result(struct emitter *e, ZydisRegister value) {
    if (e->instruction->result.kind != IR_REGISTER)
        return;
    asm_operand home = home_of(e, e->instruction->result);
    if (home.type != ZYDIS_OPERAND_TYPE_REGISTER || home.reg.value != value)
        ASM(e->as, MOV, home, R64(value));
}

asm_operand place_memory(const struct emitter *e, struct ir_operand place, unsigned size) {
    switch (place.kind) {
    case IR_FRAME:
        return asm_memory(RBX, e->compiler->layout.frame + place.value, size);
    case IR_GLOBAL:
        return asm_in_region(ABI_SHARED_AT + ABI_GLOBALS_AT + place.value, size);
    case IR_CONSTANT:
        return asm_in_region(e->compiler->layout.constants + place.value, size);
    default:
        return asm_in_region(ABI_CONFIG_AT + offsetof(struct abi_config, execname), size);
    }
}

void emit_place_address(struct emitter *e, ZydisRegister target, struct ir_operand place) {
    if (place.kind != IR_PROBE_FIELD) {
        ASM(e->as, LEA, R64(target), place_memory(e, place, 8));
        return;
    }
    _Static_assert(sizeof(struct abi_probe) == 16, "the shift below");
    ASM(e->as, MOV, R32(target), CONTEXT(probe));
    ASM(e->as, SHL, R64(target), IMMEDIATE(4));
    ASM(e->as, ADD, R64(target), CONFIG_POINTER(probes));
    ASM(e->as, MOV, R32(target), asm_memory(target, 4 * place.value, 4));
    ASM(e->as, AND, R64(target), CONFIG_POINTER(names_mask));
    ASM(e->as, ADD, R64(target), CONFIG_POINTER(tables));
}

void emit_call(struct emitter *e, enum abi_entry_point function) {
    if (e->firing->kind == FIRING_HANDLER) {
        const uint32_t *entry_points = e->compiler->setup.agent->entry_points;
        ASM(e->as, MOV, CONTEXT(callee),
            IMMEDIATE(entry_points[function] | (function >= ABI_AGENT_SUBROUTINES ? ABI_CALLEE_SUBROUTINE : 0) |
                      e->home_count << ABI_CALLEE_HOMES_SHIFT));
        ASM(e->as, CALL, IMMEDIATE(entry_points[ABI_AGENT_CALL]));
        return;
    }
    ASM(e->as, MOV, R64(ZYDIS_REGISTER_RDI), R64(RBX));
    if (function >= ABI_AGENT_SUBROUTINES)
        ASM(e->as, ADD, R64(ZYDIS_REGISTER_RDI), IMMEDIATE(offsetof(struct abi_context, call)));
    ASM(e->as, MOV, R64(ZYDIS_REGISTER_RSI), R64(RAX));
    ASM(e->as, CALL, IMMEDIATE(e->compiler->setup.agent->entry_points[function]));
}

void emit_fault_jump(struct emitter *e, ZydisMnemonic jump, enum abi_fault fault) {
    asm_label start = asm_new_label(e->as);
    VECTOR_PUSH(&e->cold, {COLD_FAULT, start, e->clause_end, e->instruction, fault, 0, e->clause->id});
    asm_jump(e->as, jump, start);
}

void emit_fault_check(struct emitter *e) {
    ASM(e->as, CMP, CONTEXT(call.fault), IMMEDIATE(0));
    emit_fault_jump(e, ZYDIS_MNEMONIC_JNZ, ABI_FAULT_NONE);
}

void emit_note_site(struct emitter *e, bool with_probe) {
    _Static_assert(sizeof(struct abi_site) == 64, "the shift below");
    ASM(e->as, MOV, R32(RAX), FRAME(site));
    ASM(e->as, MOV, CONTEXT(site), R32(RAX));
    if (!with_probe)
        return;
    ASM(e->as, SHL, R64(RAX), IMMEDIATE(6));
    ASM(e->as, ADD, R64(RAX), CONFIG_POINTER(sites));
    ASM(e->as, MOV, R32(RAX), asm_memory(RAX, offsetof(struct abi_site, probe), 4));
    ASM(e->as, MOV, CONTEXT(probe), R32(RAX));
}
