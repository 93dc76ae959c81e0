/* Runs DWARF call frame programs, following only what an `abi_unwind_rule` can say. */
#include "image/frames.h"

#include <dwarf.h>

enum saved_kind { SAVED_SAME, SAVED_FROM_CFA, SAVED_FROM_RBP, SAVED_UNDEFINED, SAVED_ELSEWHERE };

struct saved {
    enum saved_kind kind;
    int64_t offset;
};

struct frame_state {
    enum abi_unwind_kind kind;
    uint64_t cfa_register;
    int64_t cfa_offset;
    struct saved rbp, rbx, return_address;
};

enum { REMEMBERED_LIMIT = 8 };

struct machine {
    const struct frame_common *common;
    struct cursor program;
    uint64_t address;
    struct frame_state state, initial, remembered[REMEMBERED_LIMIT];
    size_t depth;
};

static struct saved *column(struct frame_state *state, uint64_t number) {
    switch (number) {
    case ABI_RBP:
        return &state->rbp;
    case ABI_RBX:
        return &state->rbx;
    case ABI_RIP:
        return &state->return_address;
    default:
        return NULL;
    }
}

static void save(struct machine *machine, uint64_t number, struct saved how) {
    struct saved *saved = column(&machine->state, number);
    if (saved)
        *saved = how;
}

static void restore(struct machine *machine, uint64_t number) {
    const struct saved *initial = column(&machine->initial, number);
    if (initial)
        save(machine, number, *initial);
}

static int64_t read_factored(struct machine *machine, bool is_signed) {
    return (int64_t)(cursor_leb128(&machine->program, is_signed) * (uint64_t)machine->common->data_alignment);
}

static struct cursor read_block(struct machine *machine) {
    return cursor_split(&machine->program, cursor_uleb(&machine->program));
}

static struct saved saved_by_expression(struct cursor expression) {
    bool from_rbp = cursor_byte(&expression) == DW_OP_breg0 + ABI_RBP;
    int64_t offset = cursor_sleb(&expression);
    return (struct saved){from_rbp && !cursor_left(&expression) ? SAVED_FROM_RBP : SAVED_ELSEWHERE, offset};
}

static void define_cfa_by_expression(struct frame_state *state, struct cursor expression) {
    static const uint8_t plt[] = {DW_OP_breg7, 8,        DW_OP_breg16, 0,         DW_OP_lit15, DW_OP_and,
                                  DW_OP_lit11, DW_OP_ge, DW_OP_lit3,   DW_OP_shl, DW_OP_plus};
    bool is_plt = cursor_left(&expression) == sizeof(plt) && memcmp(expression.next, plt, sizeof(plt)) == 0;
    state->cfa_register = (uint64_t)cursor_byte(&expression) - DW_OP_breg0;
    state->cfa_offset = cursor_sleb(&expression);
    bool is_load = cursor_byte(&expression) == DW_OP_deref && !cursor_left(&expression);
    state->kind = is_load ? ABI_UNWIND_INDIRECT : ABI_UNWIND_UNKNOWN;
    if (is_plt)
        state->kind = ABI_UNWIND_PLT;
}

/* Returns false if the operation is not one that says where a register is. */
static bool step_register(struct machine *machine, uint8_t operation) {
    uint64_t number = cursor_uleb(&machine->program);
    struct saved how = {SAVED_ELSEWHERE, 0};
    switch (operation) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        how = (struct saved){SAVED_FROM_CFA, read_factored(machine, operation == DW_CFA_offset_extended_sf)};
        break;
    case DW_CFA_restore_extended:
        restore(machine, number);
        return true;
    case DW_CFA_undefined:
        how.kind = SAVED_UNDEFINED;
        break;
    case DW_CFA_same_value:
        how.kind = SAVED_SAME;
        break;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
    case DW_CFA_GNU_negative_offset_extended:
        cursor_uleb(&machine->program);
        break;
    case DW_CFA_expression:
        how = saved_by_expression(read_block(machine));
        break;
    case DW_CFA_val_expression:
        read_block(machine);
        break;
    default:
        return false;
    }
    save(machine, number, how);
    return true;
}

static bool step_cfa(struct machine *machine, uint8_t operation) {
    struct frame_state *state = &machine->state;
    if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_sf || operation == DW_CFA_def_cfa_register) {
        state->kind = ABI_UNWIND_REGISTER;
        state->cfa_register = cursor_uleb(&machine->program);
    }
    if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_offset)
        state->cfa_offset = (int64_t)cursor_uleb(&machine->program);
    if (operation == DW_CFA_def_cfa_sf || operation == DW_CFA_def_cfa_offset_sf)
        state->cfa_offset = read_factored(machine, true);
    if (operation == DW_CFA_def_cfa_expression)
        define_cfa_by_expression(state, read_block(machine));
    return true;
}

static bool advance(struct machine *machine, uint64_t units) {
    machine->address += units * machine->common->code_alignment;
    return true;
}

/* Runs one operation, and returns whether it was understood. */
static bool step(struct machine *machine) {
    uint8_t byte = cursor_byte(&machine->program);
    uint8_t operand = byte & 0x3f;
    uint8_t operation = byte & 0xc0 ? byte & 0xc0 : byte;
    switch (operation) {
    case DW_CFA_nop:
        return true;
    case DW_CFA_advance_loc:
        return advance(machine, operand);
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        return advance(machine, cursor_unsigned(&machine->program, (size_t)1 << (operation - DW_CFA_advance_loc1)));
    case DW_CFA_offset:
        save(machine, operand, (struct saved){SAVED_FROM_CFA, read_factored(machine, false)});
        return true;
    case DW_CFA_restore:
        restore(machine, operand);
        return true;
    case DW_CFA_remember_state:
        if (machine->depth == REMEMBERED_LIMIT)
            return false;
        machine->remembered[machine->depth++] = machine->state;
        return true;
    case DW_CFA_restore_state:
        if (machine->depth == 0)
            return false;
        machine->state = machine->remembered[--machine->depth];
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
    case DW_CFA_def_cfa_expression:
        return step_cfa(machine, operation);
    case DW_CFA_GNU_args_size:
        cursor_uleb(&machine->program);
        return true;
    default:
        return step_register(machine, operation);
    }
}

static int16_t saved_offset(struct saved saved, enum abi_unwind_kind kind) {
    enum saved_kind expressible = kind == ABI_UNWIND_INDIRECT ? SAVED_FROM_RBP : SAVED_FROM_CFA;
    if (saved.kind != expressible || saved.offset != (int16_t)saved.offset)
        return ABI_UNWIND_SAME;
    return (int16_t)saved.offset;
}

static struct abi_unwind_rule rule_of(const struct frame_state *state) {
    if (state->return_address.kind == SAVED_UNDEFINED)
        return unwind_rule_of_kind(ABI_UNWIND_END);
    if (state->kind == ABI_UNWIND_UNKNOWN || state->return_address.kind != SAVED_FROM_CFA ||
        state->return_address.offset != -8 || state->cfa_register > ABI_R15 ||
        state->cfa_offset != (int32_t)state->cfa_offset)
        return unwind_rule_of_kind(ABI_UNWIND_UNKNOWN);
    return (struct abi_unwind_rule){(int32_t)state->cfa_offset, saved_offset(state->rbp, state->kind),
                                    saved_offset(state->rbx, state->kind), state->kind, (uint8_t)state->cfa_register};
}

void frame_visit_rules(const struct frame *frame, unwind_visitor *visit, void *self) {
    if (frame->common->is_signal_frame) {
        visit(self, frame->range, unwind_rule_of_kind(ABI_UNWIND_SIGNAL));
        return;
    }
    struct machine machine = {.common = frame->common, .program = frame->common->program};
    bool understood = true;
    while (understood && cursor_left(&machine.program))
        understood = step(&machine);
    machine.initial = machine.state;
    machine.program = frame->program;
    uint64_t start = machine.address = frame->range.start;
    while (understood && start < frame->range.end && cursor_left(&machine.program)) {
        understood = step(&machine) && !machine.program.failed && machine.address >= start;
        if (!understood || machine.address == start)
            continue;
        if (!visit(self, (struct address_range){start, MIN(machine.address, frame->range.end)},
                   rule_of(&machine.state)))
            return;
        start = machine.address;
    }
    if (understood && start < frame->range.end)
        visit(self, (struct address_range){start, frame->range.end}, rule_of(&machine.state));
}
