/* Tells which bytes of a module must stay as they are, because the program copies or checks them. One quick pass notes
 * the pieces that seem to take addresses of code. A piece is decoded only once a patch falls among its addresses. */
#include "x86/pointer_tables.h"
#include "x86/self_reads.h"

#include <emmintrin.h>

enum {
    VECTOR_BYTES = 16,
    OPERAND_BYTES = 1 + sizeof(int32_t),
    LARGE_STRAY = 64 << 10,
    QUESTIONS_BEFORE_ALL = 512, /* after so many it is cheaper to decode every suspect than to search them */
};

static __m128i matches(__m128i bytes, int mask, int value) {
    return _mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8((char)mask)), _mm_set1_epi8((char)value));
}

/* A bit for each of 16 bytes that four bytes of an address may follow: a RIP-relative operand's, or in
 * position-dependent code a move of a constant's. */
static unsigned operand_mask(const struct code *code, const uint8_t *bytes) {
    __m128i all = _mm_loadu_si128((const __m128i *)bytes);
    __m128i found = matches(all, 0xc7, 0x05);
    if (code->source.is_position_dependent)
        found = _mm_or_si128(found, _mm_or_si128(matches(all, 0xf8, 0xb8), matches(all, 0xf8, 0xc0)));
    return (unsigned)_mm_movemask_epi8(found);
}

static uint64_t address_taken(const struct code *code, const struct piece *piece, uint64_t at) {
    const uint8_t *bytes = piece_bytes(piece, at);
    uint64_t operand = (uint64_t)(int64_t)decode_int32(bytes + 1);
    if ((bytes[0] & 0xf8) == 0xc0 && (at == piece->start || bytes[-1] != 0xc7)) /* a linker makes these of loads */
        return 0;
    if ((bytes[0] & 0xc7) != 0x05)
        return self_reads_is_landmark(code, operand) ? operand : 0;
    uint64_t target = at + OPERAND_BYTES + operand;
    if (target >= code->extent.start && target <= code->extent.end)
        return (at > piece->start && bytes[-1] == 0x8d) || module_is_entry(code, target) ? target : 0;
    return target == code->source.segments->address ? code->extent.start : self_reads_slot_target(code, target);
}

static void widen(const struct code *code, struct code_range *span, uint64_t address) {
    const struct piece *taken = module_piece_at(code, address);
    span->start = MIN(span->start, address);
    span->end = MAX(span->end, MAX(taken ? taken->end : 0, address + SELF_READ_LENGTH_LIMIT));
}

static void scan_piece(struct code *code, struct piece *piece) {
    struct suspect suspect = {piece, {UINT64_MAX, 0}, code->suspect_sources.count, 0};
    piece->is_scanned = true;
    for (uint64_t from = piece->start; from < piece->end; from += VECTOR_BYTES) {
        uint8_t last[VECTOR_BYTES] = {0};
        const uint8_t *bytes = piece_bytes(piece, from);
        if (from + VECTOR_BYTES > piece->limit)
            bytes = memcpy(last, bytes, piece->limit - from);
        for (unsigned mask = operand_mask(code, bytes); mask; mask &= mask - 1) {
            uint64_t at = from + (unsigned)__builtin_ctz(mask);
            uint64_t target = at + OPERAND_BYTES <= piece->end ? address_taken(code, piece, at) : 0;
            if (!target)
                continue;
            widen(code, &suspect.span, target);
            VECTOR_PUSH(&code->suspect_sources, at);
            suspect.source_count++;
        }
    }
    if (suspect.source_count == 0)
        return;
    /* There the other end may be a constant in any instruction. */
    for (uint64_t at = piece->start; code->source.is_position_dependent && at + sizeof(int32_t) <= piece->end; at++) {
        uint64_t constant = (uint32_t)decode_int32(piece_bytes(piece, at));
        if (constant <= code->extent.end && self_reads_is_landmark(code, constant))
            widen(code, &suspect.span, constant);
    }
    VECTOR_PUSH(&code->suspects, suspect);
}

static void examine_suspects(struct code *code, struct code_range range) {
    size_t kept = 0;
    VECTOR_EACH (suspect, &code->suspects) {
        if (code->questions > QUESTIONS_BEFORE_ALL ||
            (suspect->span.start < range.end && range.start < suspect->span.end))
            self_reads_follow(code, suspect->piece, code->suspect_sources.items + suspect->first_source,
                              suspect->source_count);
        else
            code->suspects.items[kept++] = *suspect;
    }
    code->suspects.count = kept;
}

static bool runs_anywhere(struct code *code, struct piece *function) {
    sweep_piece(code, function);
    for (const struct instruction *at = function->instructions; at->length; at++)
        if (at->kind == INSTRUCTION_CALL || (at->flags & IS_RIP_RELATIVE) ||
            (instruction_is_branch(at) && !piece_holds(function, instruction_target(at))))
            return false;
    return true;
}

/* Data points to a great many functions, so only those are looked up whose copy would run as it is. */
static void examine_table_users(struct code *code, struct piece *function) {
    address_vector users = {0};
    function->is_sought = true;
    if (runs_anywhere(code, function))
        pointer_tables_users(code, function, &users);
    VECTOR_EACH (user, &users) {
        struct piece *piece = module_piece_at(code, *user);
        if (piece && !piece->body->is_stray && !piece->body->is_go)
            self_reads_follow_table(code, piece, *user);
    }
    VECTOR_FREE(&users);
}

/* A large stray is mostly data, and waits until a patch falls in it. */
static bool is_worth_scanning(const struct piece *piece) {
    return !piece->body->is_go && !(piece->body->is_stray && piece->end - piece->start > LARGE_STRAY);
}

const char *code_untouchable(struct code *code, uint64_t address, size_t size) {
    const struct code_source *source = &code->source;
    if (!source->known_untouchable)
        return NULL;
    const char *reason =
        source->known_untouchable(source->self, address) ?: source->known_untouchable(source->self, address + size - 1);
    if (reason)
        return reason;
    for (size_t i = 0; code->questions == 0 && i < code->pieces.count; i++)
        if (is_worth_scanning(&code->pieces.items[i]))
            scan_piece(code, &code->pieces.items[i]);
    struct piece *own = module_piece_at(code, address);
    if (own && own->body->is_stray && !own->is_scanned)
        scan_piece(code, own);
    code->questions++;
    examine_suspects(code, (struct code_range){address, address + size});
    if (own && !own->is_sought && !own->body->is_go && module_is_entry(code, own->start))
        examine_table_users(code, own);
    VECTOR_EACH (range, &code->read_ranges)
        if (range->start < address + size && address < range->end)
            return "the program reads this code as data, to copy or to check it; probe its callers instead";
    return NULL;
}
