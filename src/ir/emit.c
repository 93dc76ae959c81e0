/* Appends instructions to a clause, and hands out its registers, labels and frame space. */
#include "ir/lower.h"
#include "lang/script_limits.h"

enum { WORD = 8, WORK_PER_INSTRUCTION = 8 };

struct ir_operand operand_immediate(int64_t value) {
    return (struct ir_operand){.kind = IR_IMMEDIATE, .value = value};
}

struct ir_operand operand_part(struct ir_operand place, uint64_t offset, uint64_t size) {
    return (struct ir_operand){place.kind, (uint32_t)size, place.value + (int64_t)offset};
}

bool type_is_place(const struct type *type) {
    return type_size(type) > WORD || type_is_record(type) || type_is(type, TYPE_ARRAY) || type_is(type, TYPE_STRING);
}

void lowering_exceed(struct lowering *lowering, const char *what, uint64_t limit, const char *unit) {
    if (!lowering->failed)
        diagnostics_error(&lowering->unit->diagnostics, lowering->span, "D_LIMIT", "%s exceed the limit of %lu %s",
                          what, limit, unit);
    lowering->failed = true;
}

bool lowering_spend(struct lowering *lowering) {
    if (++lowering->work > (uint64_t)INSTRUCTION_LIMIT * WORK_PER_INSTRUCTION)
        lowering_exceed(lowering, "the clauses", INSTRUCTION_LIMIT, "instructions");
    return !lowering->failed;
}

struct ir_operand lowering_register(struct lowering *lowering) {
    return (struct ir_operand){.kind = IR_REGISTER, .value = lowering->clause->register_count++};
}

struct ir_operand lowering_temporary(struct lowering *lowering, uint64_t size) {
    struct ir_operand place = {IR_FRAME, (uint32_t)size, (int64_t)lowering->frame_top};
    lowering->frame_top += align_up(size, WORD);
    if (lowering->frame_top > FRAME_LIMIT)
        lowering_exceed(lowering, "the this-> variables and this statement's temporaries", FRAME_LIMIT >> 20, "MiB");
    else
        lowering->program->frame_size = MAX(lowering->program->frame_size, (uint32_t)lowering->frame_top);
    return place;
}

struct ir_operand lowering_result(struct lowering *lowering, const struct type *type) {
    if (type_is(type, TYPE_VOID))
        return (struct ir_operand){0};
    return type_is_place(type) ? lowering_temporary(lowering, type_size(type)) : lowering_register(lowering);
}

struct ir_operand lowering_string(struct lowering *lowering, const char *text) {
    size_t length = strnlen(text, lowering->program->string_size - 1);
    struct map_entry *entry = map_insert(&lowering->strings, text, length);
    if (!entry->value) {
        struct text *constants = &lowering->constants;
        struct ir_operand place = {IR_CONSTANT, (uint32_t)align_up(length + 1, WORD), (int64_t)constants->length};
        entry->value = arena_copy(lowering->arena, &place, sizeof(place));
        text_append(constants, text, length);
        text_repeat(constants, '\0', place.size - length);
        if (constants->length > GLOBALS_LIMIT)
            lowering_exceed(lowering, "the string constants", GLOBALS_LIMIT >> 20, "MiB");
    }
    return *(struct ir_operand *)entry->value;
}

int lowering_label(struct lowering *lowering) {
    return (int)lowering->clause->label_count++;
}

struct ir_operand ir_emit(struct lowering *lowering, struct ir_instruction instruction,
                          const struct ir_operand *operands, size_t count) {
    lowering->work += WORK_PER_INSTRUCTION - 1;
    if (!lowering_spend(lowering))
        return instruction.result;
    instruction.operands = count ? arena_copy(lowering->arena, operands, count * sizeof(*operands)) : NULL;
    instruction.operand_count = (uint32_t)count;
    instruction.statement = lowering->statement;
    instruction.line = lowering->span.line;
    VECTOR_PUSH_IN(lowering->arena, &lowering->clause->instructions, instruction);
    return instruction.result;
}

static bool is_immediate(struct ir_operand operand, int64_t value) {
    return operand.kind == IR_IMMEDIATE && operand.value == value;
}

static bool is_power_of_two(struct ir_operand operand) {
    return operand.kind == IR_IMMEDIATE && __builtin_popcountl((uint64_t)operand.value) == 1;
}

struct ir_operand ir_emit_arithmetic(struct lowering *lowering, enum ir_opcode opcode, bool is_signed,
                                     struct ir_operand a, struct ir_operand b) {
    bool commutes =
        opcode == IR_ADD || opcode == IR_MULTIPLY || opcode == IR_AND || opcode == IR_OR || opcode == IR_XOR;
    if (commutes && a.kind == IR_IMMEDIATE && b.kind != IR_IMMEDIATE)
        return ir_emit_arithmetic(lowering, opcode, is_signed, b, a);
    if (is_power_of_two(b) && (opcode == IR_MULTIPLY || (opcode == IR_DIVIDE && !is_signed)))
        return ir_emit_arithmetic(lowering, opcode == IR_MULTIPLY ? IR_SHIFT_LEFT : IR_SHIFT_RIGHT, false, a,
                                  operand_immediate(__builtin_ctzl((uint64_t)b.value)));
    if (is_power_of_two(b) && opcode == IR_REMAINDER && !is_signed)
        return ir_emit_arithmetic(lowering, IR_AND, false, a, operand_immediate((int64_t)((uint64_t)b.value - 1)));
    bool keeps_zero = opcode != IR_MULTIPLY && opcode != IR_AND && opcode != IR_DIVIDE && opcode != IR_REMAINDER;
    if ((keeps_zero && is_immediate(b, 0)) || (opcode == IR_DIVIDE && is_immediate(b, 1)))
        return a;
    return EMIT(lowering, INSTRUCTION(opcode, .is_signed = is_signed, .result = lowering_register(lowering)), a, b);
}

struct ir_operand ir_emit_extend(struct lowering *lowering, const struct type *type, struct ir_operand scalar) {
    if (type_size(type) >= WORD)
        return scalar;
    if (scalar.kind == IR_IMMEDIATE)
        return operand_immediate(type_wrap(type, scalar.value));
    struct ir_instruction extend = {
        .opcode = IR_EXTEND, .width = (uint8_t)type_size(type), .is_signed = type->real->is_signed};
    extend.result = lowering_register(lowering);
    return EMIT(lowering, extend, scalar);
}

struct ir_operand ir_emit_builtin(struct lowering *lowering, enum ir_builtin builtin) {
    return ir_emit(lowering, INSTRUCTION(IR_BUILTIN, .id = builtin, .result = lowering_register(lowering)), NULL, 0);
}

struct ir_operand ir_emit_call(struct lowering *lowering, enum abi_subroutine subroutine, struct ir_operand result,
                               const struct ir_operand *arguments, size_t count) {
    return ir_emit(lowering, INSTRUCTION(IR_CALL, .id = subroutine, .result = result), arguments, count);
}

void ir_emit_copy(struct lowering *lowering, const struct type *type, struct ir_operand to, struct ir_operand from) {
    if (to.kind == IR_NONE || (to.kind == from.kind && to.value == from.value))
        return;
    enum ir_opcode opcode = type_is(type, TYPE_STRING) ? IR_COPY_STRING : IR_COPY;
    EMIT(lowering, INSTRUCTION(ir_is_scalar(to) ? IR_MOVE : opcode, .result = to), from);
}

void ir_emit_branch(struct lowering *lowering, enum ir_condition condition, struct ir_operand a, struct ir_operand b,
                    int label) {
    if (label == LABEL_SKIP)
        EMIT(lowering, INSTRUCTION(IR_SKIP, .condition = condition), a, b);
    else
        EMIT(lowering, INSTRUCTION(IR_BRANCH, .condition = condition, .id = (uint32_t)label), a, b);
}

void ir_emit_jump(struct lowering *lowering, int label) {
    if (label == LABEL_SKIP)
        ir_emit_branch(lowering, IR_EQUAL, operand_immediate(0), operand_immediate(0), label);
    else
        ir_emit(lowering, INSTRUCTION(IR_JUMP, .id = (uint32_t)label), NULL, 0);
}

void ir_emit_label(struct lowering *lowering, int label) {
    ir_emit(lowering, INSTRUCTION(IR_LABEL, .id = (uint32_t)label), NULL, 0);
}
