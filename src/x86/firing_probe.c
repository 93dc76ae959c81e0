/* x86/firing_probe.c: machine code for a probe's arguments and the built-in variables. */
#include "x86/firing_private.h"

_Static_assert((int)ABI_BUILTIN_PPID == IR_BUILTIN_PPID && (int)ABI_BUILTIN_CPU == IR_BUILTIN_CPU &&
                   (int)ABI_BUILTIN_STACK_PLACE == IR_BUILTIN_STACK_PLACE,
               "the agent takes the IR's numbers");

/* Leaves the address of the firing's struct abi_site in `target`. */
static void emit_site_address(struct emitter *e, ZydisRegister target) {
    if (e->firing->kind == FIRING_HANDLER)
        ASM(e->as, MOV, R32(target), FRAME(site));
    else
        ASM(e->as, MOV, R32(target), CONTEXT(site));
    ASM(e->as, SHL, R64(target), IMMEDIATE(6));
    ASM(e->as, ADD, R64(target), CONFIG_POINTER(sites));
}

void emit_program_stack(struct emitter *e, ZydisRegister target) {
    emit_site_address(e, target);
    ASM(e->as, MOV, R32(target), asm_memory(target, offsetof(struct abi_site, flags), 4));
    ASM(e->as, AND, R32(target), IMMEDIATE(ABI_SITE_RED_ZONE));
    ASM(e->as, LEA, R64(target), asm_indexed(RSP, target, 1, sizeof(struct abi_frame) - ABI_FRAME_TOP, 8));
}

/* The value that a register had at the site. It may be put in `scratch`. */
static asm_operand program_register(struct emitter *e, unsigned number, ZydisRegister scratch) {
    if (number == ABI_MODULE_BASE || number == ABI_RIP) {
        emit_site_address(e, scratch);
        return asm_memory(scratch, number == ABI_RIP ? offsetof(struct abi_site, pc) : offsetof(struct abi_site, bias),
                          8);
    }
    if (e->firing->kind != FIRING_HANDLER) {
        ASM(e->as, MOV, R64(scratch), CONTEXT_POINTER(busy));
        return asm_memory(scratch, abi_frame_slot(number), 8);
    }
    if (number == ABI_RSP) {
        emit_program_stack(e, scratch);
        return R64(scratch);
    }
    return e->saved >> number & 1 ? FRAME_SLOT(abi_frame_slot(number), 8) : R64(machine_register(number));
}

/* Into rdx. */
static void emit_location_address(struct emitter *e, const struct abi_location *location) {
    ASM(e->as, MOV, R64(RDX), IMMEDIATE(location->value));
    if (location->base != ABI_NO_REGISTER) {
        asm_operand base = program_register(e, location->base, RAX);
        ASM(e->as, ADD, R64(RDX), base);
    }
    if (location->index != ABI_NO_REGISTER && location->scale) {
        asm_operand index = program_register(e, location->index, RAX);
        ASM(e->as, IMUL, R64(RAX), index, IMMEDIATE(location->scale));
        ASM(e->as, ADD, R64(RDX), R64(RAX));
    }
}

/* Even a word of the stack goes through the agent: a tenth argument may lie past the end of a coroutine's. */
static asm_operand emit_location_read(struct emitter *e, const struct abi_location *location) {
    if (e->firing->kind == FIRING_HANDLER)
        emit_note_site(e, false);
    emit_location_address(e, location);
    ASM(e->as, LEA, R64(RAX), CONTEXT(call.arguments[0]));
    ASM(e->as, MOV, R32(RCX), IMMEDIATE(location->size));
    emit_call(e, ABI_AGENT_READ_BYTES);
    emit_fault_check(e);
    return CONTEXT(call.arguments[0]);
}

static void emit_location(struct emitter *e, const struct abi_location *location, ZydisRegister target) {
    asm_operand source = R64(RDX);
    switch ((enum abi_location_kind)location->kind) {
    case ABI_LOCATION_CONSTANT:
        ASM(e->as, MOV, R64(RDX), IMMEDIATE(location->value));
        break;
    case ABI_LOCATION_REGISTER:
        source = program_register(e, location->base, RDX);
        if (location->value) {
            asm_extend(e->as, RDX, source, 8, false);
            ASM(e->as, SHR, R64(RDX), IMMEDIATE(location->value & 63));
            source = R64(RDX);
        }
        break;
    case ABI_LOCATION_VECTOR:
        ASM(e->as, MOVQ, R64(RDX), asm_register(ZYDIS_REGISTER_XMM0 + location->base % 16));
        break;
    case ABI_LOCATION_MEMORY:
        source = emit_location_read(e, location);
        break;
    case ABI_LOCATION_ADDRESS:
        emit_location_address(e, location);
        break;
    case ABI_LOCATION_OFFSET:
        emit_site_address(e, RDX);
        return asm_extend(e->as, target, asm_memory(RDX, offsetof(struct abi_site, offset), 4), 4, true);
    case ABI_LOCATION_UNREADABLE:
        return emit_fault_jump(e, ZYDIS_MNEMONIC_JMP, ABI_FAULT_UNREADABLE_ARGUMENT);
    }
    asm_extend(e->as, target, source, location->size ? location->size : 8, location->is_signed);
}

void emit_argument(struct emitter *e) {
    const struct firing *firing = e->firing;
    uint32_t index = e->instruction->id;
    ZydisRegister target = result_register(e);
    if ((firing->kind == FIRING_ROUTINE && index < ABI_ARGUMENT_LIMIT) || (firing->follows_syscall && index < 2)) {
        ASM(e->as, MOV, R64(target), asm_memory(RBX, (int64_t)offsetof(struct abi_context, arguments[index]), 8));
    } else if (index >= firing->argument_count) {
        ASM(e->as, XOR, R32(target), R32(target));
    } else if (firing->kind == FIRING_TAIL_RETURN && firing->arguments[index].kind != ABI_LOCATION_OFFSET) {
        ASM(e->as, CMP, CONTEXT(arguments[0]), IMMEDIATE(0));
        emit_fault_jump(e, ZYDIS_MNEMONIC_JZ, ABI_FAULT_UNREADABLE_ARGUMENT);
        emit_location(e, &firing->arguments[index], target);
    } else {
        emit_location(e, &firing->arguments[index], target);
    }
    emit_result(e, target);
}

static void emit_clock_read(struct emitter *e) {
    if (!e->compiler->setup.has_cycle_clock || e->firing->is_sampled) {
        ASM(e->as, MOV, R32(RAX), IMMEDIATE(ABI_BUILTIN_TIMESTAMP));
        emit_call(e, ABI_AGENT_BUILTIN);
        return;
    }
    asm_label forbidden = asm_new_label(e->as);
    asm_label done = asm_new_label(e->as);
    VECTOR_PUSH(&e->cold, {COLD_CLOCK, forbidden, done, e->instruction, ABI_FAULT_NONE, 0, e->clause->id});
    ASM(e->as, CMP, asm_resized(CONFIG_POINTER(forbids_cycles), 1), IMMEDIATE(0));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, forbidden);
    ASM(e->as, MOV, R32(RAX), SHARED(clock));
    ASM(e->as, AND, R32(RAX), IMMEDIATE(sizeof(struct abi_clock)));
    ASM(e->as, LEA, R64(RCX), SHARED(clocks[0].multiplier));
    ASM(e->as, ADD, R64(RCX), R64(RAX));
    ASM_BARE(e->as, RDTSC);
    ASM(e->as, SHL, R64(RDX), IMMEDIATE(32));
    ASM(e->as, OR, R64(RAX), R64(RDX));
    ASM(e->as, MUL, asm_memory(RCX, offsetof(struct abi_clock, multiplier), 8));
    ASM(e->as, MOV, R64(RAX), asm_memory(RCX, offsetof(struct abi_clock, offset), 8));
    ASM(e->as, ADD, R64(RAX), R64(RDX));
    asm_bind(e->as, done);
}

static void emit_time_waited(struct emitter *e, ZydisRegister target) {
    ASM(e->as, MOV, R64(target), CONTEXT_POINTER(variables));
    ASM(e->as, MOV, R64(target), asm_memory(target, 0, 8));
}

/* A clause that reads the clock more than once keeps the first reading in the context. */
void emit_timestamp(struct emitter *e) {
    if (e->plan->clock_reads <= 1) {
        emit_clock_read(e);
        return;
    }
    asm_label known = asm_new_label(e->as);
    ASM(e->as, MOV, R64(RAX), CONTEXT(now));
    ASM(e->as, TEST, R64(RAX), R64(RAX));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, known);
    emit_clock_read(e);
    ASM(e->as, MOV, CONTEXT(now), R64(RAX));
    if (e->plan->has_stopwatch) {
        emit_time_waited(e, RCX);
        ASM(e->as, MOV, CONTEXT(waited_by_now), R64(RCX));
    }
    asm_bind(e->as, known);
}

/* A goroutine's variables go with it to other threads, whose waits are not its own. */
static void emit_stopwatch(struct emitter *e) {
    emit_timestamp(e);
    if (e->firing->in_goroutine)
        return;
    if (e->plan->clock_reads > 1)
        ASM(e->as, MOV, R64(RCX), CONTEXT(waited_by_now));
    else
        emit_time_waited(e, RCX);
    ASM(e->as, SUB, R64(RAX), R64(RCX));
}

static void emit_has_result(struct emitter *e) {
    const struct firing *firing = e->firing;
    bool is_lost = firing->argument_count > 1 && firing->arguments[1].kind == ABI_LOCATION_UNREADABLE;
    if (firing->kind == FIRING_TAIL_RETURN && !is_lost)
        ASM(e->as, MOV, R64(RAX), CONTEXT(arguments[0]));
    else
        ASM(e->as, MOV, R32(RAX), IMMEDIATE(!is_lost));
}

/* The first case of agent_stack_place. */
static void emit_stack_place(struct emitter *e) {
    if (e->firing->kind != FIRING_HANDLER) {
        ASM(e->as, MOV, R32(RAX), IMMEDIATE(ABI_BUILTIN_STACK_PLACE));
        return emit_call(e, ABI_AGENT_BUILTIN);
    }
    asm_label elsewhere = asm_new_label(e->as);
    asm_label found = asm_new_label(e->as);
    VECTOR_PUSH(&e->cold, {COLD_STACK_PLACE, elsewhere, found, e->instruction, ABI_FAULT_NONE, 0, e->clause->id});
    emit_program_stack(e, RAX);
    ASM(e->as, CMP, R64(RAX), CONTEXT(room.end));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNB, elsewhere);
    ASM(e->as, CMP, R64(RAX), CONTEXT(stack.start));
    asm_jump(e->as, ZYDIS_MNEMONIC_JB, elsewhere);
    asm_bind(e->as, found);
}

void emit_builtin(struct emitter *e) {
    switch (e->instruction->id) {
    case IR_BUILTIN_HAS_RESULT:
        emit_has_result(e);
        break;
    case IR_BUILTIN_PID:
        ASM(e->as, MOV, R32(RAX), CONTEXT(pid));
        break;
    case IR_BUILTIN_TID:
        ASM(e->as, MOV, R32(RAX), CONTEXT(tid));
        break;
    case IR_BUILTIN_PROBE_ID:
        ASM(e->as, MOV, R32(RAX), CONTEXT(probe));
        break;
    case IR_BUILTIN_ERRNO:
        ASM(e->as, MOVSXD, R64(RAX), CONTEXT(error_number));
        break;
    case IR_BUILTIN_ADDRESS_SPACE:
        ASM(e->as, MOV, R32(RAX), asm_resized(CONFIG_POINTER(identity.address_space), 4));
        break;
    case IR_BUILTIN_TIMESTAMP:
        emit_timestamp(e);
        break;
    case IR_BUILTIN_STOPWATCH:
        emit_stopwatch(e);
        break;
    case IR_BUILTIN_WALLTIMESTAMP:
        emit_timestamp(e);
        ASM(e->as, ADD, R64(RAX), SHARED(wall_offset));
        break;
    case IR_BUILTIN_STACK_PLACE:
        emit_stack_place(e);
        break;
    case IR_BUILTIN_CALLER:
    case IR_BUILTIN_STACKDEPTH:
        ASM(e->as, XOR, R32(RAX), R32(RAX));
        break;
    default:
        ASM(e->as, MOV, R32(RAX), IMMEDIATE(e->instruction->id));
        emit_call(e, ABI_AGENT_BUILTIN);
        emit_fault_check(e);
    }
    emit_result(e, RAX);
}

/* The lookup of agent_user_stack. */
static void emit_known_caller(struct emitter *e, asm_label missed) {
    _Static_assert(sizeof(struct abi_known_caller) == 16, "the shift below");
#define KNOWN(field, size) asm_indexed(RBX, RAX, 1, offsetof(struct abi_context, known_callers[0].field), size)
    emit_program_stack(e, RDX);
    ASM(e->as, LEA, R32(RAX), asm_memory(RDX, 7, 8));
    ASM(e->as, TEST, R32(RAX), IMMEDIATE(ABI_PAGE - 8));
    asm_jump(e->as, ZYDIS_MNEMONIC_JZ, missed);
    ASM(e->as, MOV, R32(RAX), asm_resized(CONFIG_POINTER(identity.serial), 4));
    ASM(e->as, CMP, R32(RAX), CONTEXT(known_callers_serial));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, missed);
    ASM(e->as, MOV, R64(RDX), asm_memory(RDX, 0, 8));
    ASM(e->as, MOV, R32(RCX), CONTEXT(site));
    ASM(e->as, LEA, R32(RAX), asm_indexed(RCX, RDX, 1, 0, 8));
    ASM(e->as, AND, R32(RAX), IMMEDIATE(ABI_KNOWN_CALLERS - 1));
    ASM(e->as, SHL, R32(RAX), IMMEDIATE(4));
    ASM(e->as, CMP, R32(RCX), KNOWN(site, 4));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, missed);
    ASM(e->as, CMP, R64(RDX), KNOWN(return_address, 8));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, missed);
    ASM(e->as, MOV, R32(RAX), KNOWN(stack, 4));
#undef KNOWN
}

void emit_user_stack(struct emitter *e) {
    if (e->instruction->id == CALLER_FRAMES && e->firing->kind == FIRING_HANDLER) {
        asm_label missed = asm_new_label(e->as);
        asm_label found = asm_new_label(e->as);
        VECTOR_PUSH(&e->cold, {COLD_CALLER, missed, found, e->instruction, ABI_FAULT_NONE, 0, e->clause->id});
        emit_known_caller(e, missed);
        asm_bind(e->as, found);
    } else {
        ASM(e->as, MOV, R32(RAX), IMMEDIATE(e->instruction->id));
        emit_call(e, ABI_AGENT_USER_STACK);
    }
    emit_result(e, RAX);
}
