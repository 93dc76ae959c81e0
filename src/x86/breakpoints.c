/* Marks where a debugger is apt to put a breakpoint. It writes one byte there, which within a jump of ours would send
 * the program astray; on a jump's first byte it works as anywhere. */
#include "x86/module.h"

struct instruction *breakpoints_after_frame(const struct code *code, struct instruction *first) {
    static const uint8_t push_and_mov[] = {0x55, 0x48, 0x89, 0xe5};
    const uint8_t *bytes = module_bytes(code, first->address, sizeof(push_and_mov));
    bool makes_frame = bytes && memcmp(bytes, push_and_mov, sizeof(push_and_mov)) == 0;
    return makes_frame && first->length == 1 && first[1].length == 3 && first[2].length ? first + 2 : NULL;
}

bool breakpoints_follow_push(const struct code *code, const struct instruction *first) {
    enum { PUSH_RAX = 0x50, PUSH_RSP = 0x54 };
    uint8_t opcode = first->length == 1 ? *instruction_bytes(code, first) : 0;
    return (opcode & 0xf8) == PUSH_RAX && opcode != PUSH_RSP && first[1].is_breakpoint;
}

void breakpoints_mark(struct code *code, uint64_t address) {
    struct piece *piece = module_piece_at(code, address);
    if (piece->has_breakpoints)
        return;
    piece->has_breakpoints = true;
    address_vector statements = {0};
    if (code->source.statements)
        code->source.statements(code->source.self, piece->start, piece->end, &statements);
    struct instruction *first = piece->instructions;
    first += decode_is_endbr(piece->bytes, first->length);
    size_t opening_count = 0; /* the function's own heading is one */
    VECTOR_EACH (statement, &statements) {
        opening_count += *statement <= first->address;
        struct instruction *instruction = sweep_find(piece, *statement);
        instruction->is_breakpoint |= instruction->address == *statement;
    }
    piece->opens_with_body = opening_count > 1;
    /* With no lines to go by, `break FUNCTION` stops once the frame pointer is set. */
    struct instruction *body = statements.count ? NULL : breakpoints_after_frame(code, first);
    if (body)
        body->is_breakpoint = true;
    VECTOR_FREE(&statements);
}

bool breakpoints_lie_within(const struct instruction *first, uint64_t start, uint64_t end) {
    for (const struct instruction *at = first; at->length && at->address < end; at++)
        if (at->is_breakpoint && at->address > start && !(at->flags & IS_DEAD))
            return true;
    return false;
}
