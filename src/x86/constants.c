/* Reads constants out of code: the numbers of system calls, and the functions that an IFUNC resolver chooses from. */
#include "abi/events.h"
#include "x86/operands.h"

#include <emmintrin.h>
#include <sys/syscall.h>

enum {
    VISIT_LIMIT = 512,
    LONG_STRAY = 1 << 12,
    NUMBER_DISTANCE = 16,
    HELPER_DEPTH = 2,
    EXIT_DISTANCE = 4,
};

/* The question: what does this register hold just before this instruction? */
struct visit {
    const struct instruction *before;
    ZydisRegister wanted;
};

struct trace {
    struct code *code;
    uint64_t unbroken_from; /* from here to the call, only a branch is taken for a way in */
    struct visit visits[VISIT_LIMIT];
    size_t visit_count;
    bool has_value;
    uint64_t value;
};

static bool ask(struct trace *trace, const struct instruction *before, ZydisRegister wanted) {
    for (size_t i = 0; i < trace->visit_count; i++)
        if (trace->visits[i].before == before && trace->visits[i].wanted == wanted)
            return true;
    if (trace->visit_count == VISIT_LIMIT)
        return false;
    trace->visits[trace->visit_count++] = (struct visit){before, wanted};
    return true;
}

static bool answer(struct trace *trace, uint64_t value) {
    bool agrees = !trace->has_value || trace->value == value;
    trace->has_value = true;
    trace->value = value;
    return agrees;
}

/* Each of these returns false once the value is known not to be one constant. */
static bool trace_through(struct trace *trace, const struct instruction *instruction, ZydisRegister wanted) {
    struct operands operands;
    if (!operands_decode(trace->code, instruction->address, &operands))
        return false;
    if (!operands_change(&operands, wanted))
        return ask(trace, instruction, wanted);
    if (operands_register(&operands, 0) != wanted || operands.items[0].size < 32)
        return false;
    ZydisRegister source = operands_register(&operands, 1);
    if (operands.instruction.mnemonic == ZYDIS_MNEMONIC_XOR)
        return source == wanted && answer(trace, 0);
    if (operands.instruction.mnemonic != ZYDIS_MNEMONIC_MOV)
        return false;
    if (operands.items[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return answer(trace, operands.items[1].imm.value.u);
    return source && ask(trace, instruction, source);
}

static bool trace_ways_in(struct trace *trace, struct visit visit) {
    const struct instruction *previous = visit.before - 1;
    bool is_unbroken = visit.before->address - trace->unbroken_from < NUMBER_DISTANCE && trace->unbroken_from &&
                       instruction_runs_on(previous) && (previous->flags & IS_CODE);
    if (((visit.before->flags & IS_ENTERED) && !is_unbroken) || !(visit.before->flags & IS_CODE))
        return false;
    if (instruction_runs_on(previous) && (previous->flags & IS_CODE) && !trace_through(trace, previous, visit.wanted))
        return false;
    size_t count;
    const struct branch *branches = flow_branches_to(trace->code, visit.before, &count);
    for (size_t i = 0; i < count; i++)
        if (!trace_through(trace, flow_instruction_at(trace->code, branches[i].from->address), visit.wanted))
            return false;
    return true;
}

static int syscall_number(struct code *code, const struct instruction *syscall) {
    static const uint8_t musl_exit[] = {0x31, 0xc0, 0xb0, SYS_exit,
                                        0x0f, 0x05, 0xf4}; /* xor, mov to %al, syscall, hlt */
    const uint8_t *around = module_bytes(code, syscall->address - 4, sizeof(musl_exit));
    if (around && memcmp(around, musl_exit, sizeof(musl_exit)) == 0)
        return SYS_exit;
    struct trace trace = {.code = code};
    /* In an opaque body every instruction counts as entered, which is for the safety of patches alone. */
    if (module_piece_at(code, syscall->address)->body->is_opaque)
        trace.unbroken_from = syscall->address + 1 - NUMBER_DISTANCE;
    ask(&trace, syscall, ZYDIS_REGISTER_RAX);
    for (size_t i = 0; i < trace.visit_count; i++)
        if (!trace_ways_in(&trace, trace.visits[i]))
            return CODE_SYSCALL_UNKNOWN;
    return trace.has_value && trace.value < ABI_SYSCALL_OTHER ? (int)trace.value : CODE_SYSCALL_UNKNOWN;
}

/* musl unmaps a detached thread's stack before it exits; Go stores a word that lets another thread free it. */
static bool gives_up_stack(struct code *code, const struct instruction *instruction) {
    if (instruction->kind == INSTRUCTION_SYSCALL)
        return syscall_number(code, instruction) == SYS_munmap;
    return (instruction->flags & (IS_GO | MAY_FAULT | HAS_CONSTANT)) == (IS_GO | MAY_FAULT | HAS_CONSTANT);
}

static const struct instruction *find_stack_given_up(struct code *code, const struct instruction *syscall, int number) {
    for (const struct instruction *at = syscall - 1;
         number == SYS_exit && syscall - at <= EXIT_DISTANCE && instruction_runs_on(at); at--)
        if (gives_up_stack(code, at))
            return at;
    return NULL;
}

bool constants_stack_is_gone(struct code *code, const struct instruction *instruction) {
    const struct instruction *last = instruction;
    while (last->kind == INSTRUCTION_PLAIN && last - instruction < EXIT_DISTANCE)
        last++;
    const struct instruction *given_up =
        last->kind == INSTRUCTION_SYSCALL ? find_stack_given_up(code, last, syscall_number(code, last)) : NULL;
    return given_up && given_up < instruction;
}

static bool may_hold_syscall(struct code *code, struct piece *piece) {
    sweep_piece(code, piece);
    for (const struct instruction *instruction = piece->instructions; instruction->length; instruction++)
        if (instruction->kind == INSTRUCTION_SYSCALL)
            return true;
    return false;
}

static void piece_syscalls(struct code *code, struct piece *piece, code_syscall_vector *syscalls) {
    struct body *body = piece->body;
    flow_analyse(code, body);
    for (struct instruction *instruction = piece->instructions; instruction->length; instruction++) {
        if (instruction->kind != INSTRUCTION_SYSCALL || !(instruction->flags & IS_CODE))
            continue;
        int number = syscall_number(code, instruction);
        /* Outside functions, two bytes that nothing is seen to reach may well be data. */
        if (body->is_stray && !(instruction->flags & IS_CERTAIN) && number == CODE_SYSCALL_UNKNOWN)
            continue;
        const struct instruction *given_up = find_stack_given_up(code, instruction, number);
        VECTOR_PUSH(syscalls, {instruction->address, body->is_stray ? SIZE_MAX : (size_t)(body - code->bodies), number,
                               given_up ? given_up->address : 0, cancellable_stub(code, instruction) != NULL});
    }
}

/* `mov $number, %eax` */
static bool follows_number(const struct piece *piece, const uint8_t *syscall) {
    for (const uint8_t *at = syscall - MIN(syscall - piece->bytes, NUMBER_DISTANCE); at + 5 <= syscall; at++)
        if (at[0] == 0xb8 && (uint32_t)decode_int32(at + 1) < ABI_SYSCALL_OTHER)
            return true;
    return false;
}

static const uint8_t *find_syscall_bytes(const uint8_t *at, const uint8_t *end) {
    for (; end - at > (ptrdiff_t)sizeof(__m128i); at += sizeof(__m128i)) {
        __m128i first = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)at), _mm_set1_epi8(0x0f));
        __m128i second = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(at + 1)), _mm_set1_epi8(0x05));
        if (_mm_movemask_epi8(_mm_and_si128(first, second)))
            break;
    }
    for (; end - at > 1; at++)
        if (at[0] == 0x0f && at[1] == 0x05)
            return at;
    return NULL;
}

/* A long stray is most often data that shares a segment with code, and is not decoded for two bytes alone. */
static bool has_syscall_bytes(const struct piece *piece) {
    bool is_doubtful = piece->body->is_stray && piece->end - piece->start > LONG_STRAY;
    const uint8_t *end = piece_bytes(piece, piece->end);
    for (const uint8_t *at = piece->bytes; (at = find_syscall_bytes(at, end)); at++)
        if (!is_doubtful || follows_number(piece, at))
            return true;
    return false;
}

void code_syscalls(struct code *code, code_syscall_vector *syscalls) {
    VECTOR_EACH (piece, &code->pieces)
        if (has_syscall_bytes(piece) && may_hold_syscall(code, piece))
            piece_syscalls(code, piece, syscalls);
}

static void collect_choices(struct code *code, struct body *body, unsigned depth, address_vector *choices) {
    flow_analyse(code, body);
    size_t known = choices->count;
    BODY_EACH (instruction, body) {
        uint64_t address = instruction->flags & IS_CODE ? operands_address_taken(code, instruction) : 0;
        if (module_is_entry(code, address))
            VECTOR_PUSH(choices, address);
    }
    if (choices->count > known || depth == 0)
        return;
    /* It leaves the choice to a helper. */
    BODY_EACH (instruction, body)
        if ((instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP) &&
            module_is_entry(code, instruction_target(instruction)))
            collect_choices(code, module_piece_at(code, instruction_target(instruction))->body, depth - 1, choices);
}

void code_ifunc_choices(struct code *code, size_t resolver, address_vector *entries) {
    address_vector choices = {0};
    collect_choices(code, &code->bodies[resolver], HELPER_DEPTH, &choices);
    addresses_sort(&choices);
    VECTOR_EACH (choice, &choices)
        VECTOR_PUSH(entries, *choice);
    VECTOR_FREE(&choices);
}
