/* Variables, members, elements and what pointers point to: finding them, reading them and writing them. */
#include "ir/lower.h"

enum { WORD = 8 };

static uint64_t stored_size(const struct location *location) {
    return location->keeps_64_bits ? WORD : type_size(location->type);
}

static uint32_t slot_of(const struct lowering *lowering, const struct variable *variable) {
    return lowering->slots[variable->index];
}

static struct ir_operand load_variable(struct lowering *lowering, const struct location *location) {
    const struct variable *variable = location->variable;
    struct ir_instruction load = {.opcode = IR_VARIABLE_LOAD, .id = slot_of(lowering, variable)};
    load.result = lowering_result(lowering, variable->type);
    return ir_emit(lowering, load, location->keys, variable->keys.count);
}

static struct ir_operand change_variable(struct lowering *lowering, const struct location *location,
                                         struct ir_instruction change, struct ir_operand value) {
    size_t count = location->variable->keys.count;
    change.id = slot_of(lowering, location->variable);
    location->keys[count] = value;
    return ir_emit(lowering, change, location->keys, count + 1);
}

static struct location locate_variable(struct lowering *lowering, const struct node *node) {
    const struct variable *variable = node->variable;
    struct location location = {.type = node->type, .keeps_64_bits = variable_keeps_64_bits(variable)};
    if (variable->scope == SCOPE_THREAD || node->count > 0) {
        location.variable = variable;
        location.keys = lower_operands(lowering, node->operands, node->count, node->count);
        return location;
    }
    bool is_global = variable->scope == SCOPE_GLOBAL;
    lowering->clause->uses_firing_storage |= !is_global;
    location.at = (struct ir_operand){is_global ? IR_GLOBAL : IR_FRAME, (uint32_t)stored_size(&location),
                                      slot_of(lowering, variable)};
    return location;
}

static bool is_whole_variable(const struct location *location) {
    return location->variable && location->whole.kind == IR_NONE;
}

void location_bring_into_memory(struct lowering *lowering, struct location *location) {
    if (location->variable && location->whole.kind == IR_NONE)
        location->at = location->whole = load_variable(lowering, location);
    if (location->at.kind == IR_PROBE_FIELD || location->at.kind == IR_EXECNAME) {
        struct ir_operand copy = lowering_result(lowering, location->type);
        ir_emit_copy(lowering, location->type, copy, location->at);
        location->at = copy;
    }
}

static struct ir_operand offset_from(struct lowering *lowering, struct ir_operand at, uint64_t offset, uint64_t size) {
    if (ir_is_scalar(at))
        return ir_emit_arithmetic(lowering, IR_ADD, false, at, operand_immediate((int64_t)offset));
    return operand_part(at, offset, size);
}

struct location location_of_member(struct lowering *lowering, struct location record, const struct member *member) {
    location_bring_into_memory(lowering, &record);
    struct location location = record;
    location.type = member->type;
    if (member->is_bit_field) {
        location.bits = member;
        location.bits_room = type_size(record.type);
    } else {
        location.at = offset_from(lowering, record.at, member->bit_offset / 8, type_size(member->type));
    }
    return location;
}

/* dowse's own arrays lie side by side, so an index out of bounds faults. In the traced program C's rules hold. */
static struct location locate_element(struct lowering *lowering, const struct node *node, bool may_be_end) {
    struct location location = lower_location(lowering, node->operands[0]);
    struct ir_operand index = lower_value(lowering, node->operands[1]).operand;
    location_bring_into_memory(lowering, &location);
    uint64_t size = type_size(node->type);
    uint64_t count = size ? location.at.size / size : 0;
    bool is_place = !ir_is_scalar(location.at);
    location.type = node->type;
    if (index.kind == IR_IMMEDIATE && (!is_place || (uint64_t)index.value < count)) {
        location.at = offset_from(lowering, location.at, (uint64_t)index.value * size, size);
        return location;
    }
    struct ir_operand offset =
        ir_emit_arithmetic(lowering, IR_MULTIPLY, false, index, operand_immediate((int64_t)size));
    location.at = ir_emit_arithmetic(lowering, IR_ADD, false, location_address(lowering, &location, false), offset);
    if (is_place) {
        int inside = lowering_label(lowering);
        ir_emit_branch(lowering, may_be_end ? IR_BELOW_EQUAL : IR_BELOW, index, operand_immediate((int64_t)count),
                       inside);
        EMIT(lowering, INSTRUCTION(IR_FAULT, .id = ABI_FAULT_BAD_ADDRESS), location.at);
        ir_emit_label(lowering, inside);
    }
    return location;
}

struct location lower_location(struct lowering *lowering, const struct node *node) {
    switch (lowering_spend(lowering) ? node->kind : NODE_UNKNOWN) {
    case NODE_VARIABLE: {
        struct location location = locate_variable(lowering, node);
        if (type_is(node->type, TYPE_ARRAY))
            location_bring_into_memory(lowering, &location);
        return location;
    }
    case NODE_MEMBER:
        return location_of_member(lowering, lower_location(lowering, node->operands[0]), node->member);
    case NODE_INDEX:
        return locate_element(lowering, node, false);
    case NODE_DEREFERENCE:
        return (struct location){.type = node->type, .at = lower_value(lowering, node->operands[0]).operand};
    default:
        return (struct location){.type = node->type, .at = lower_value(lowering, node).operand};
    }
}

static struct ir_operand load_scalar(struct lowering *lowering, struct ir_operand at, uint64_t size, bool is_signed) {
    struct ir_instruction load = {
        .opcode = ir_is_scalar(at) ? IR_READ : IR_LOAD, .width = (uint8_t)size, .is_signed = is_signed};
    load.result = lowering_register(lowering);
    return EMIT(lowering, load, at);
}

static void store_scalar(struct lowering *lowering, struct ir_operand at, uint64_t size, struct ir_operand scalar) {
    EMIT(lowering, INSTRUCTION(ir_is_scalar(at) ? IR_WRITE : IR_STORE, .width = (uint8_t)size), at, scalar);
}

/* The smallest word that holds a bit-field, kept inside the struct wherever that is large enough. */
struct bit_word {
    struct ir_operand at;
    uint64_t size, shift;
};

static struct bit_word find_bits(struct lowering *lowering, const struct location *location) {
    const struct member *bits = location->bits;
    uint64_t size = 1;
    while (size * 8 < bits->bit_offset % 8 + bits->bit_width && size < WORD)
        size *= 2;
    uint64_t start = MIN(bits->bit_offset / 8, MAX(location->bits_room, size) - size);
    return (struct bit_word){offset_from(lowering, location->at, start, size), size, bits->bit_offset - start * 8};
}

static struct ir_operand extract_bits(struct lowering *lowering, const struct location *location,
                                      struct ir_operand word, uint64_t shift) {
    int64_t unused = 64 - (int64_t)location->bits->bit_width;
    word = ir_emit_arithmetic(lowering, IR_SHIFT_LEFT, false, word, operand_immediate(unused - (int64_t)shift));
    return ir_emit_arithmetic(lowering, IR_SHIFT_RIGHT, location->type->real->is_signed, word,
                              operand_immediate(unused));
}

static struct ir_operand store_bits(struct lowering *lowering, const struct location *location,
                                    struct ir_operand scalar) {
    struct bit_word word = find_bits(lowering, location);
    uint64_t mask = UINT64_MAX >> (64 - location->bits->bit_width) << word.shift;
    struct ir_operand others = load_scalar(lowering, word.at, word.size, false);
    others = ir_emit_arithmetic(lowering, IR_AND, false, others, operand_immediate((int64_t)~mask));
    struct ir_operand bits =
        ir_emit_arithmetic(lowering, IR_SHIFT_LEFT, false, scalar, operand_immediate((int64_t)word.shift));
    bits = ir_emit_arithmetic(lowering, IR_AND, false, bits, operand_immediate((int64_t)mask));
    store_scalar(lowering, word.at, word.size, ir_emit_arithmetic(lowering, IR_OR, false, others, bits));
    return extract_bits(lowering, location, scalar, 0);
}

struct value location_load(struct lowering *lowering, const struct location *location) {
    const struct type *type = location->type;
    struct value value = {location->at, location->keeps_64_bits};
    if (is_whole_variable(location)) {
        value.operand = load_variable(lowering, location);
    } else if (location->bits) {
        struct bit_word word = find_bits(lowering, location);
        value.operand = extract_bits(lowering, location, load_scalar(lowering, word.at, word.size, false), word.shift);
    } else if (type_size(type) == 0) {
        value.operand = (struct ir_operand){.kind = IR_FRAME}; /* it has no bytes to read */
    } else if (!type_is_place(type)) {
        value.operand = load_scalar(lowering, location->at, stored_size(location), type->real->is_signed);
    } else if (ir_is_scalar(location->at) && type_is(type, TYPE_STRING)) {
        value.operand = EMIT(lowering, INSTRUCTION(IR_READ_STRING, .result = lowering_result(lowering, type)),
                             location->at, operand_immediate(lowering->program->string_size));
    } else if (ir_is_scalar(location->at)) {
        value.operand = EMIT(lowering, INSTRUCTION(IR_READ, .result = lowering_result(lowering, type)), location->at);
    }
    return value;
}

void location_store_back(struct lowering *lowering, const struct location *location) {
    if (location->variable)
        change_variable(lowering, location, INSTRUCTION(IR_VARIABLE_STORE), location->whole);
}

static void store_place(struct lowering *lowering, const struct location *location, struct ir_operand place) {
    if (!ir_is_scalar(location->at)) {
        ir_emit_copy(lowering, location->type, location->at, place);
        return;
    }
    struct location source = {.type = location->type, .at = place};
    location_bring_into_memory(lowering, &source);
    EMIT(lowering, INSTRUCTION(IR_WRITE), location->at, source.at);
}

struct value location_store(struct lowering *lowering, const struct location *location, struct value value) {
    if (location->keeps_64_bits)
        value.is_wide = true;
    else
        value = (struct value){value_exact(lowering, value, location->type), false};
    if (is_whole_variable(location)) {
        change_variable(lowering, location, INSTRUCTION(IR_VARIABLE_STORE), value.operand);
        return value;
    }
    if (location->bits)
        value.operand = store_bits(lowering, location, value.operand);
    else if (type_is_place(location->type))
        store_place(lowering, location, value.operand);
    else
        store_scalar(lowering, location->at, stored_size(location), value.operand);
    location_store_back(lowering, location);
    return value;
}

struct ir_operand location_address(struct lowering *lowering, const struct location *location, bool is_kept) {
    struct location in_memory = *location;
    location_bring_into_memory(lowering, &in_memory);
    struct ir_operand at = in_memory.at;
    if (ir_is_scalar(at))
        return at;
    if (!is_kept || at.kind != IR_FRAME || at.value < lowering->program->firing_storage_size || at.size == 0)
        return EMIT(lowering, INSTRUCTION(IR_ADDRESS, .result = lowering_register(lowering)), at);
    /* The next statement reuses a temporary, so the pointer gets a copy. */
    struct ir_operand size = operand_immediate(at.size);
    struct ir_operand address = ir_emit_call(lowering, ABI_SUBROUTINE_ALLOCA, lowering_register(lowering), &size, 1);
    EMIT(lowering, INSTRUCTION(IR_WRITE), address, at);
    return address;
}

/* As in C, a pointer may point just past an array. */
struct ir_operand lower_address(struct lowering *lowering, const struct node *node) {
    struct location location =
        node->kind == NODE_INDEX ? locate_element(lowering, node, true) : lower_location(lowering, node);
    return location_address(lowering, &location, true);
}

/* Whether other threads may be changing it too. */
static bool is_shared(const struct location *location) {
    if (location->variable)
        return is_whole_variable(location) && location->variable->scope == SCOPE_GLOBAL;
    return location->at.kind == IR_GLOBAL && !location->bits;
}

/* Returns the old value. */
static struct value add_atomically(struct lowering *lowering, const struct location *location, enum operation operation,
                                   struct ir_operand amount) {
    if (operation == OPERATION_SUBTRACT && amount.kind == IR_IMMEDIATE)
        amount.value = (int64_t)(0 - (uint64_t)amount.value);
    else if (operation == OPERATION_SUBTRACT)
        amount = ir_emit_arithmetic(lowering, IR_SUBTRACT, false, operand_immediate(0), amount);
    struct ir_operand old = lowering_register(lowering);
    if (location->variable)
        change_variable(lowering, location, INSTRUCTION(IR_VARIABLE_ADD, .result = old), amount);
    else
        EMIT(lowering, INSTRUCTION(IR_ATOMIC_ADD, .result = old), location->at, amount);
    return (struct value){location->keeps_64_bits ? old : ir_emit_extend(lowering, location->type, old),
                          location->keeps_64_bits};
}

struct value lower_update(struct lowering *lowering, const struct node *node) {
    struct value amount = lower_value(lowering, node->operands[1]);
    struct location location = lower_location(lowering, node->operands[0]);
    const struct type *type = location.keeps_64_bits ? lowering->unit->types.int64 : location.type;
    const struct type *working = location.keeps_64_bits && type_is_int(node->working_type) ? type : node->working_type;
    bool is_sum = node->operation == OPERATION_ADD || node->operation == OPERATION_SUBTRACT;
    bool is_atomic = is_sum && is_shared(&location) && !type->real->is_boolean;
    struct value old = is_atomic ? add_atomically(lowering, &location, node->operation, amount.operand)
                                 : location_load(lowering, &location);
    struct value new =
        value_arithmetic(lowering, node->operation, working, value_convert(lowering, old, type, working), amount);
    if (type->real->is_boolean)
        new = (struct value){
            EMIT(lowering, INSTRUCTION(IR_COMPARE, .condition = IR_NOT_EQUAL, .result = lowering_register(lowering)),
                 new.operand, operand_immediate(0)),
            false};
    else
        new = value_convert(lowering, new, working, type);
    new.is_wide = location.keeps_64_bits;
    if (!is_atomic)
        new = location_store(lowering, &location, new);
    return node->is_postfix ? old : new;
}
