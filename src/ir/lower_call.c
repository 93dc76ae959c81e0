/* Calls of subroutines. Most are one operation of the back end; the rest are made of those. */
#include "ir/lower.h"
#include "ir/trace.h"

#include <sys/socket.h>

enum { WORD = 8, IPV4_SIZE = 4, IPV6_SIZE = 16 };

/* copyin() takes one byte more than it fills, so that stringof() finds an end. */
static struct ir_operand lower_copyin(struct lowering *lowering, const struct ir_operand *arguments) {
    struct ir_operand size = arguments[1].kind == IR_IMMEDIATE
                                 ? operand_immediate((int64_t)((uint64_t)arguments[1].value + 1))
                                 : ir_emit_arithmetic(lowering, IR_ADD, false, arguments[1], operand_immediate(1));
    struct ir_operand copy = ir_emit_call(lowering, ABI_SUBROUTINE_ALLOCA, lowering_register(lowering), &size, 1);
    EMIT(lowering, INSTRUCTION(IR_CALL, .id = ABI_SUBROUTINE_BCOPY), arguments[0], copy, arguments[1]);
    return copy;
}

/* bcopy() and copyinto(). A destination such as self->buffer is filled as a copy, and then stored back. */
static void lower_fill(struct lowering *lowering, const struct node *call, size_t destination_index) {
    struct ir_operand arguments[3];
    struct location destination = {0};
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        const struct node *inner = call->operands[i];
        while (inner->kind == NODE_CONVERT && type_is(inner->type, TYPE_POINTER))
            inner = inner->operands[0];
        if (i != destination_index || inner->kind != NODE_ADDRESS) {
            arguments[i] = lower_value(lowering, call->operands[i]).operand;
            continue;
        }
        destination = lower_location(lowering, inner->operands[0]);
        location_bring_into_memory(lowering, &destination);
        arguments[i] = location_address(lowering, &destination, false);
    }
    EMIT(lowering, INSTRUCTION(IR_CALL, .id = ABI_SUBROUTINE_BCOPY), arguments[0], arguments[destination_index],
         arguments[3 - destination_index]);
    location_store_back(lowering, &destination);
}

/* It writes the text and its NUL, or as much of them as the size allows. */
static void lower_copyoutstr(struct lowering *lowering, const struct ir_operand *arguments) {
    struct location string = {.type = lowering->unit->types.string, .at = arguments[0]};
    struct ir_operand length = ir_emit_call(lowering, ABI_SUBROUTINE_STRLEN, lowering_register(lowering), arguments, 1);
    struct ir_operand size = ir_emit_arithmetic(lowering, IR_ADD, false, length, operand_immediate(1));
    int fits = lowering_label(lowering);
    ir_emit_branch(lowering, IR_BELOW_EQUAL, size, arguments[2], fits);
    EMIT(lowering, INSTRUCTION(IR_MOVE, .result = size), arguments[2]);
    ir_emit_label(lowering, fits);
    struct ir_operand from = location_address(lowering, &string, false);
    EMIT(lowering, INSTRUCTION(IR_CALL, .id = ABI_SUBROUTINE_COPYOUT), from, arguments[1], size);
}

static struct ir_operand lower_strtok(struct lowering *lowering, struct ir_operand *arguments,
                                      struct ir_operand result) {
    lowering->clause->uses_firing_storage = true;
    if (!ir_is_scalar(arguments[0]))
        ir_emit_copy(lowering, lowering->unit->types.string, lowering->strtok_rest, arguments[0]);
    arguments[0] = lowering->strtok_rest;
    return ir_emit_call(lowering, ABI_SUBROUTINE_STRTOK, result, arguments, 2);
}

static struct ir_operand lower_address_text(struct lowering *lowering, struct ir_operand address, uint64_t size,
                                            struct ir_operand result) {
    struct ir_operand bytes =
        EMIT(lowering, INSTRUCTION(IR_READ, .result = lowering_temporary(lowering, size)), address);
    return ir_emit_call(lowering, size == IPV4_SIZE ? ABI_SUBROUTINE_INET_NTOA : ABI_SUBROUTINE_INET_NTOA6, result,
                        &bytes, 1);
}

static struct ir_operand lower_inet_ntop(struct lowering *lowering, const struct ir_operand *arguments,
                                         struct ir_operand result) {
    int version4 = lowering_label(lowering);
    int version6 = lowering_label(lowering);
    int done = lowering_label(lowering);
    ir_emit_branch(lowering, IR_EQUAL, arguments[0], operand_immediate(AF_INET), version4);
    ir_emit_branch(lowering, IR_EQUAL, arguments[0], operand_immediate(AF_INET6), version6);
    EMIT(lowering, INSTRUCTION(IR_FAULT, .id = ABI_FAULT_ILLEGAL_OPERATION), arguments[0]);
    ir_emit_label(lowering, version6);
    lower_address_text(lowering, arguments[1], IPV6_SIZE, result);
    ir_emit_jump(lowering, done);
    ir_emit_label(lowering, version4);
    lower_address_text(lowering, arguments[1], IPV4_SIZE, result);
    ir_emit_label(lowering, done);
    return result;
}

static struct ir_operand lower_stack(struct lowering *lowering, const struct node *call, struct ir_operand result) {
    const struct options *options = lowering->unit->request->options;
    bool is_kernel = call->type->real->is_kernel;
    uint64_t frames = is_kernel ? options->stackframes : options->ustackframes;
    if (call->count > 0)
        frames = (uint64_t)call->operands[0]->value;
    struct ir_instruction walk = {.opcode = is_kernel ? IR_KERNEL_STACK : IR_USER_STACK, .result = result};
    walk.id = (uint32_t)MIN(frames, TRACE_STACK_LIMIT);
    return ir_emit(lowering, walk, NULL, 0);
}

static struct ir_operand lower_symbol(struct lowering *lowering, const struct type *type, struct ir_operand address,
                                      struct ir_operand result) {
    struct ir_operand space = type->real->is_kernel ? operand_immediate(TRACE_KERNEL_SPACE)
                                                    : ir_emit_builtin(lowering, IR_BUILTIN_ADDRESS_SPACE);
    EMIT(lowering, INSTRUCTION(IR_STORE, .width = WORD), operand_part(result, 0, WORD), space);
    EMIT(lowering, INSTRUCTION(IR_STORE, .width = WORD), operand_part(result, WORD, WORD), address);
    return result;
}

static struct ir_operand lower_subroutine(struct lowering *lowering, const struct node *call) {
    static const enum abi_subroutine subroutines[] = {
#define X(constant, ...) [CALL_##constant] = ABI_SUBROUTINE_##constant,
        BUILTIN_SUBROUTINES(X)
#undef X
    };
    enum builtin_function_id id = call->function->id;
    struct ir_operand *arguments = lower_operands(lowering, call->operands, call->count, 0);
    struct ir_operand result = lowering_result(lowering, call->type);
    if (id < COUNT_OF(subroutines))
        return ir_emit_call(lowering, subroutines[id], result, arguments, call->count);
    if (type_is(call->type, TYPE_STACK))
        return lower_stack(lowering, call, result);
    if (type_is(call->type, TYPE_SYMBOL))
        return lower_symbol(lowering, call->type, arguments[0], result);
    switch (id) {
    case CALL_COPYIN:
        return lower_copyin(lowering, arguments);
    case CALL_COPYINSTR:
        return EMIT(lowering, INSTRUCTION(IR_READ_STRING, .result = result), arguments[0],
                    call->count > 1 ? arguments[1] : operand_immediate(lowering->program->string_size));
    case CALL_COPYOUTSTR:
        lower_copyoutstr(lowering, arguments);
        return result;
    case CALL_STRTOK:
        return lower_strtok(lowering, arguments, result);
    case CALL_INET_NTOA:
    case CALL_INET_NTOA6:
        return lower_address_text(lowering, arguments[0], id == CALL_INET_NTOA ? IPV4_SIZE : IPV6_SIZE, result);
    case CALL_INET_NTOP:
        return lower_inet_ntop(lowering, arguments, result);
    default: /* htons() and its kin */
        return EMIT(lowering, INSTRUCTION(IR_SWAP_BYTES, .width = (uint8_t)type_size(call->type), .result = result),
                    arguments[0]);
    }
}

struct value lower_call(struct lowering *lowering, const struct node *call) {
    enum builtin_function_id id = call->function->id;
    struct value value = {0};
    if (id == CALL_BCOPY || id == CALL_COPYINTO)
        lower_fill(lowering, call, id == CALL_BCOPY ? 1 : 2);
    else if (id >= CALL_TRACE)
        lower_action(lowering, call);
    else
        value.operand = lower_subroutine(lowering, call);
    return value;
}
