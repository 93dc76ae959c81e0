/* Cuts the executable segments into pieces, and finds the piece that holds an address. */
#include "x86/module.h"

enum { BLOCK_SHIFT = 7, PADDING_ALIGNMENT = 16, PADDING_LIMIT = 4096 };

/* No jump could reach across more. */
static const uint64_t EXTENT_LIMIT = (uint64_t)1 << 31;

struct owned_range {
    struct code_range range;
    struct body *body;
    bool is_entry;
};

typedef VECTOR(struct owned_range) owned_range_vector;

static int compare_ranges(const void *a, const void *b) {
    const struct owned_range *left = a;
    const struct owned_range *right = b;
    int order = compare_u64(left->range.start, right->range.start);
    if (order == 0)
        order = left->is_entry - right->is_entry; /* of two that start together the last is kept */
    return order ? order : (left->body < right->body) - (left->body > right->body);
}

static owned_range_vector sorted_ranges(struct code *code) {
    owned_range_vector ranges = {0};
    for (size_t i = 0; i < code->source.function_count; i++) {
        const struct code_function *function = &code->source.functions[i];
        code->bodies[i].is_go = function->is_go;
        for (uint32_t j = 0; j < function->range_count; j++)
            if (function->ranges[j].start < function->ranges[j].end)
                VECTOR_PUSH(&ranges, {function->ranges[j], &code->bodies[i], j == 0});
    }
    VECTOR_SORT(&ranges, compare_ranges);
    return ranges;
}

/* Where unknown bytes follow, they may be a function that starts with nops: padding then ends once aligned. */
static uint64_t padding_end(const struct piece *piece, uint64_t next) {
    uint64_t aligned = align_up(piece->end, PADDING_ALIGNMENT);
    uint64_t kept = piece->end;
    uint64_t at = piece->end;
    while (at < next && at - piece->end < PADDING_LIMIT) {
        size_t length = decode_padding(piece_bytes(piece, at), next - at);
        if (length == 0)
            break;
        at += length;
        if (at <= aligned)
            kept = at;
    }
    return at == next ? at : kept == aligned ? kept : piece->end;
}

static void add_stray(struct code *code, const struct code_segment *segment, uint64_t start, uint64_t end) {
    if (start >= end)
        return;
    struct body *body = ARENA_NEW(&code->arena, struct body);
    body->is_stray = true;
    VECTOR_PUSH(&code->pieces, {start, end, end, segment->bytes + (start - segment->address), .body = body});
}

static void cut_segment(struct code *code, const struct code_segment *segment, const owned_range_vector *ranges) {
    uint64_t at = segment->address;
    uint64_t segment_end = segment->address + segment->size;
    for (size_t i = 0; i < ranges->count; i++) {
        const struct owned_range *owned = &ranges->items[i];
        uint64_t start = owned->range.start;
        uint64_t next = i + 1 < ranges->count ? MIN(owned[1].range.start, segment_end) : segment_end;
        if (start < at || start >= next)
            continue;
        add_stray(code, segment, at, start);
        struct piece piece = {start, MIN(owned->range.end, next), .bytes = segment->bytes + (start - segment->address),
                              .body = owned->body};
        at = piece.limit = padding_end(&piece, next);
        VECTOR_PUSH(&code->pieces, piece);
    }
    add_stray(code, segment, at, segment_end);
}

static void cut_pieces(struct code *code) {
    VECTOR(struct code_segment) segments = {0};
    for (size_t i = 0; i < code->source.segment_count; i++)
        if (code->source.segments[i].executable && code->source.segments[i].size)
            VECTOR_PUSH(&segments, code->source.segments[i]);
    VECTOR_SORT_BY_ADDRESS(&segments);
    owned_range_vector ranges = sorted_ranges(code);
    if (segments.count)
        code->extent = (struct code_range){segments.items[0].address, segments.items[0].address};
    VECTOR_EACH (segment, &segments) {
        uint64_t end = segment->address + segment->size;
        if (segment->address < code->extent.end || end < segment->address || end > INT64_MAX ||
            end - code->extent.start > EXTENT_LIMIT)
            continue;
        cut_segment(code, segment, &ranges);
        code->extent.end = end;
    }
    VECTOR_FREE(&ranges);
    VECTOR_FREE(&segments);
}

static void index_pieces(struct code *code) {
    size_t blocks = ((code->extent.end - code->extent.start) >> BLOCK_SHIFT) + 1;
    code->first_piece = ARENA_ARRAY(&code->arena, uint32_t, blocks);
    uint32_t index = 0;
    for (size_t block = 0; block < blocks; block++) {
        uint64_t start = code->extent.start + (block << BLOCK_SHIFT);
        while (index < code->pieces.count && code->pieces.items[index].limit <= start)
            index++;
        code->first_piece[block] = index;
    }
}

/* A function whose entry is in no piece of its own keeps none. */
static void link_pieces(struct code *code) {
    for (size_t i = 0; i < code->source.function_count; i++) {
        const struct code_function *function = &code->source.functions[i];
        struct piece *entry = function->range_count ? module_piece_at(code, function->ranges[0].start) : NULL;
        if (entry && entry->body == &code->bodies[i] && entry->start == function->ranges[0].start)
            entry->body->pieces = entry;
    }
    VECTOR_EACH (piece, &code->pieces) {
        if (!piece->body->pieces && !piece->body->is_stray) {
            piece->body = ARENA_NEW(&code->arena, struct body);
            piece->body->is_stray = true;
        }
        struct piece *first = piece->body->pieces;
        if (!first) {
            piece->body->pieces = piece;
        } else if (first != piece) {
            piece->next = first->next;
            first->next = piece;
        }
    }
}

struct code *code_open(const struct code_source *source) {
    struct code *code = memory_alloc(1, sizeof(*code));
    code->source = *source;
    code->bodies = ARENA_ARRAY(&code->arena, struct body, source->function_count);
    cut_pieces(code);
    index_pieces(code);
    link_pieces(code);
    return code;
}

void code_close(struct code *code) {
    if (!code)
        return;
    VECTOR_FREE(&code->pieces);
    VECTOR_FREE(&code->references);
    VECTOR_FREE(&code->tables);
    VECTOR_FREE(&code->swept);
    VECTOR_FREE(&code->suspects);
    VECTOR_FREE(&code->suspect_sources);
    VECTOR_FREE(&code->read_ranges);
    VECTOR_FREE(&code->pointer_tables.pointers);
    VECTOR_FREE(&code->pointer_tables.by_target);
    VECTOR_FREE(&code->pointer_tables.users);
    arena_free(&code->arena);
    free(code);
}

struct piece *module_piece_at(const struct code *code, uint64_t address) {
    if (address < code->extent.start || address >= code->extent.end)
        return NULL;
    struct piece *piece = &code->pieces.items[code->first_piece[(address - code->extent.start) >> BLOCK_SHIFT]];
    while (piece->limit <= address)
        piece++;
    return piece->start <= address ? piece : NULL;
}

const uint8_t *module_bytes(const struct code *code, uint64_t address, size_t size) {
    for (size_t i = 0; i < code->source.segment_count; i++) {
        const struct code_segment *segment = &code->source.segments[i];
        uint64_t offset = address - segment->address;
        if (offset < segment->size && size <= segment->size - offset)
            return segment->bytes + offset;
    }
    return NULL;
}

bool module_is_entry(const struct code *code, uint64_t address) {
    const struct piece *piece = module_piece_at(code, address);
    return piece && piece->start == address && piece->body->pieces == piece && !piece->body->is_stray;
}

int module_frame_is_gone(const struct code *code, uint64_t address) {
    return code->source.frame_is_gone ? code->source.frame_is_gone(code->source.self, address) : -1;
}

void code_instructions(struct code *code, size_t function, address_vector *starts) {
    struct body *body = &code->bodies[function];
    flow_analyse(code, body);
    address_vector found = {0};
    BODY_EACH (instruction, body)
        if ((instruction->flags & IS_CODE) && instruction->address < piece_->end)
            VECTOR_PUSH(&found, instruction->address);
    addresses_sort(&found);
    VECTOR_EACH (address, &found)
        VECTOR_PUSH(starts, *address);
    VECTOR_FREE(&found);
}
