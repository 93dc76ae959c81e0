/* Finds what may point from one body into another, without decoding: every byte that could be the opcode of a jump,
 * a call or a RIP-relative lea is taken for one. That misses nothing, and flow analysis weeds out the false ones by
 * decoding only the bodies that they lie in. */
#include "x86/module.h"

#include <emmintrin.h>
#include <string.h>

enum {
    VECTOR_BYTES = 16,
    SHORT_REACH = 130,
    /* Some linkers put read-only data in the executable segment; code lies at most this far from known functions. */
    TEXT_MARGIN = 1 << 20,
    TABLE_ENTRY_LIMIT = 1 << 16,
};

struct table {
    uint64_t address;
    uint64_t source;
};

struct scan {
    struct code *code;
    struct code_range text;
    VECTOR(struct table) tables;
};

static bool in_text(const struct scan *scan, uint64_t address) {
    return address >= scan->text.start && address < scan->text.end;
}

static bool table_entry(const struct scan *scan, uint64_t table, uint64_t at, uint64_t *target) {
    const uint8_t *bytes = module_bytes(scan->code, at, sizeof(int32_t));
    if (!bytes)
        return false;
    *target = table + (uint64_t)(int64_t)decode_int32(bytes);
    return in_text(scan, *target) && *target != table;
}

static void note_table(struct scan *scan, uint64_t table, uint64_t source) {
    uint64_t target;
    if (table_entry(scan, table, table, &target)) {
        VECTOR_PUSH(&scan->tables, {table, source});
        module_piece_at(scan->code, source)->body->takes_table = true;
    }
}

static void note(struct scan *scan, const struct piece *from, uint64_t source, uint64_t target,
                 enum reference_kind kind) {
    struct piece *to = module_piece_at(scan->code, target);
    bool is_entry = to && to->start == target && to->body->pieces == to && !to->body->is_stray;
    if (kind == REFERENCE_ADDRESS && !is_entry)
        note_table(scan, target, source);
    if (is_entry && kind != REFERENCE_BRANCH) {
        to->is_called = true;
        return;
    }
    if (!to || (from && to->body == from->body) || !in_text(scan, target))
        return;
    uint64_t slot;
    if (to->body->is_stray && decode_stub(piece_bytes(to, target), to->limit - target, target, &slot))
        return;
    VECTOR_PUSH(&scan->code->references, {target, source, kind});
}

static void consider(struct scan *scan, const struct piece *piece, uint64_t at) {
    const uint8_t *bytes = piece_bytes(piece, at);
    size_t opcode_size = (bytes[0] & 0xfe) == 0xe8 ? 1 : 2;
    uint64_t end = at + opcode_size + sizeof(int32_t);
    if (end > piece->limit)
        return;
    enum reference_kind kind = bytes[0] == 0xe8 ? REFERENCE_CALL : REFERENCE_BRANCH;
    if (bytes[0] == 0x8d && (bytes[1] & 0xc7) == 0x05)
        kind = REFERENCE_ADDRESS;
    else if (opcode_size == 2 && (bytes[0] != 0x0f || (bytes[1] & 0xf0) != 0x80))
        return;
    uint64_t target = end + (uint64_t)(int64_t)decode_int32(bytes + opcode_size);
    if (kind == REFERENCE_ADDRESS || !piece_holds(piece, target))
        note(scan, piece, end - 1, target, kind);
}

static __m128i matches(__m128i bytes, int mask, int value) {
    return _mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8((char)mask)), _mm_set1_epi8((char)value));
}

/* A bit for each of 16 bytes that may start one of the opcodes. Reads 17. */
static unsigned opcode_mask(const uint8_t *bytes) {
    __m128i first = _mm_loadu_si128((const __m128i *)bytes);
    __m128i second = _mm_loadu_si128((const __m128i *)(bytes + 1));
    __m128i conditional = _mm_and_si128(matches(first, 0xff, 0x0f), matches(second, 0xf0, 0x80));
    __m128i lea = _mm_and_si128(matches(first, 0xff, 0x8d), matches(second, 0xc7, 0x05));
    return (unsigned)_mm_movemask_epi8(_mm_or_si128(matches(first, 0xfe, 0xe8), _mm_or_si128(conditional, lea)));
}

static void scan_piece(struct scan *scan, const struct piece *piece) {
    uint64_t at = MAX(piece->start, scan->text.start);
    uint64_t end = MIN(piece->end, scan->text.end);
    for (; at + VECTOR_BYTES < end; at += VECTOR_BYTES)
        for (unsigned mask = opcode_mask(piece_bytes(piece, at)); mask; mask &= mask - 1)
            consider(scan, piece, at + (unsigned)__builtin_ctz(mask));
    for (; at + sizeof(int32_t) < end; at++)
        consider(scan, piece, at);
}

/* With no relocations, any word may be the address of a label. */
static void scan_words(struct scan *scan, const struct code_segment *segment) {
    for (uint64_t offset = -segment->address % 8; offset + 8 <= segment->size; offset += 8) {
        uint64_t word;
        memcpy(&word, segment->bytes + offset, sizeof(word));
        if (in_text(scan, word))
            note(scan, NULL, 0, word, REFERENCE_WORD);
    }
}

/* A table may lead into a cold part that is not known to belong to its function. */
static void scan_tables(struct scan *scan) {
    struct code *code = scan->code;
    VECTOR_SORT_BY_ADDRESS(&scan->tables);
    for (size_t i = 0; i < scan->tables.count; i++) {
        const struct table *table = &scan->tables.items[i];
        uint64_t end = table->address + TABLE_ENTRY_LIMIT * sizeof(int32_t);
        if (i + 1 < scan->tables.count)
            end = MIN(end, table[1].address);
        if (end == table->address)
            continue;
        VECTOR_PUSH(&code->tables, table->address);
        const struct piece *from = module_piece_at(code, table->source);
        uint64_t target;
        for (uint64_t at = table->address; at < end && table_entry(scan, table->address, at, &target); at += 4) {
            const struct piece *to = module_piece_at(code, target);
            if (to && to->body != from->body)
                VECTOR_PUSH(&code->references, {target, table->source, REFERENCE_TABLE});
        }
    }
}

/* Data that shares a segment with code must not pass for the target of a table. */
static struct code_range find_text(const struct code *code) {
    struct code_range text = code->extent;
    const struct piece *first = code->pieces.items;
    const struct piece *last = first + code->pieces.count - 1;
    if (first == last)
        return text;
    if (first->body->is_stray && first->end - first->start > TEXT_MARGIN)
        text.start = first->end - TEXT_MARGIN;
    if (last->body->is_stray && last->end - last->start > TEXT_MARGIN)
        text.end = last->start + TEXT_MARGIN;
    return text;
}

static void scan_module(struct code *code) {
    struct scan scan = {code, find_text(code), {0}};
    VECTOR_EACH (piece, &code->pieces)
        scan_piece(&scan, piece);
    scan_tables(&scan);
    for (size_t i = 0; code->source.is_position_dependent && i < code->source.segment_count; i++)
        scan_words(&scan, &code->source.segments[i]);
    VECTOR_SORT_BY_ADDRESS(&code->references);
    VECTOR_FREE(&scan.tables);
    code->has_references = true;
}

/* A bit for each of the first 16 bytes, or of the `count` that there are, that is the opcode of a short branch. */
static unsigned short_branch_mask(const uint8_t *bytes, size_t count) {
    typedef uint8_t block __attribute__((vector_size(VECTOR_BYTES)));
    block opcodes = {0};
    if (count >= VECTOR_BYTES)
        memcpy(&opcodes, bytes, VECTOR_BYTES);
    else
        memcpy(&opcodes, bytes, count);
    return (unsigned)_mm_movemask_epi8(
        (__m128i)(((opcodes & 0xf0) == 0x70) | (opcodes == 0xeb) | ((opcodes & 0xfc) == 0xe0)));
}

static void short_branches(const struct piece *from, const struct piece *to, reference_vector *found) {
    if (from->body == to->body)
        return;
    uint64_t start = MAX(from->start, to->start - MIN(to->start, SHORT_REACH));
    uint64_t end = MIN(from->end, to->limit + SHORT_REACH);
    for (uint64_t block = start; block + 2 <= end; block += VECTOR_BYTES) {
        for (unsigned mask = short_branch_mask(piece_bytes(from, block), end - block - 1); mask; mask &= mask - 1) {
            uint64_t at = block + (unsigned)__builtin_ctz(mask);
            uint64_t target = at + 2 + (uint64_t)(int64_t)(int8_t)piece_bytes(from, at)[1];
            if (target - to->start < to->limit - to->start)
                VECTOR_PUSH(found, {target, at + 1, REFERENCE_BRANCH});
        }
    }
}

void references_into(struct code *code, const struct piece *piece, reference_vector *found) {
    if (!code->has_references)
        scan_module(code);
    size_t low = VECTOR_LOWER_BOUND(&code->references, piece->start);
    for (; low < code->references.count && code->references.items[low].target < piece->limit; low++)
        VECTOR_PUSH(found, code->references.items[low]);
    const struct piece *first = code->pieces.items;
    for (const struct piece *other = piece; other > first && other[-1].limit + SHORT_REACH > piece->start; other--)
        short_branches(other - 1, piece, found);
    const struct piece *end = first + code->pieces.count;
    for (const struct piece *other = piece + 1; other < end && other->start < piece->limit + SHORT_REACH; other++)
        short_branches(other, piece, found);
}
