#include "x86/eh_frame.h"

#include "abi/unwind.h"

#include <dwarf.h>
#include <string.h>

/* A frame starts with its length, the way back to the CIE, and the start and size of its code. */
enum { LENGTH_AT = 0, CIE_AT = 4, START_AT = 8, SIZE_AT = 12, RULES_AT = 17, WORD = 8 };

#define PUT(frames, ...)                                                                                               \
    text_append(&(frames)->bytes, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void set_field(struct eh_frames *frames, const struct abi_frame_index_entry *entry, size_t field,
                      uint32_t value) {
    memcpy(frames->bytes.bytes + entry->frame + field, &value, sizeof(value));
}

static void put_number(struct eh_frames *frames, uint32_t value) {
    for (; value >= 0x80; value >>= 7)
        PUT(frames, (uint8_t)(value | 0x80));
    PUT(frames, (uint8_t)value);
}

static void put_common_entry(struct eh_frames *frames) {
    PUT(frames, 20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, -WORD & 0x7f, ABI_RIP, 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4);
    PUT(frames, DW_CFA_def_cfa, ABI_RSP, WORD, DW_CFA_offset | ABI_RIP, 1, DW_CFA_nop, DW_CFA_nop);
}

static void end_frame(struct eh_frames *frames, uint32_t end) {
    if (frames->entries.count == 0)
        return put_common_entry(frames);
    const struct abi_frame_index_entry *last = &frames->entries.items[frames->entries.count - 1];
    text_repeat(&frames->bytes, DW_CFA_nop, align_up(frames->bytes.length, 4) - frames->bytes.length);
    set_field(frames, last, LENGTH_AT, (uint32_t)frames->bytes.length - (uint32_t)last->frame - CIE_AT);
    set_field(frames, last, CIE_AT, (uint32_t)last->frame + CIE_AT);
    set_field(frames, last, SIZE_AT, end - (uint32_t)last->start);
}

void eh_frame_start(struct eh_frames *frames, uint32_t at) {
    end_frame(frames, at);
    VECTOR_PUSH(&frames->entries, {(int32_t)at, (int32_t)frames->bytes.length});
    text_repeat(&frames->bytes, 0, RULES_AT);
    frames->reached = at;
}

static void advance(struct eh_frames *frames, uint32_t at) {
    uint32_t distance = at - frames->reached;
    frames->reached = at;
    if (distance >= 1 << 6) {
        PUT(frames, DW_CFA_advance_loc4);
        text_append(&frames->bytes, &distance, sizeof(distance));
    } else if (distance) {
        PUT(frames, (uint8_t)(DW_CFA_advance_loc | distance));
    }
}

void eh_frame_set_depth(struct eh_frames *frames, uint32_t at, uint32_t depth) {
    advance(frames, at);
    PUT(frames, DW_CFA_def_cfa_offset);
    put_number(frames, depth);
}

void eh_frame_save(struct eh_frames *frames, uint32_t at, unsigned number, uint32_t depth) {
    advance(frames, at);
    PUT(frames, (uint8_t)(DW_CFA_offset | number));
    put_number(frames, depth / WORD);
}

void eh_frame_restore(struct eh_frames *frames, uint32_t at, unsigned number) {
    advance(frames, at);
    PUT(frames, (uint8_t)(DW_CFA_restore | number));
}

/* An unwinder looks up the byte before a return address. */
void eh_frame_stand_for(struct eh_frames *frames, uint32_t at, uint64_t pc) {
    uint64_t return_address = pc + 1;
    advance(frames, at);
    PUT(frames, DW_CFA_val_expression, ABI_RIP, 1 + sizeof(return_address), DW_OP_const8u);
    text_append(&frames->bytes, &return_address, sizeof(return_address));
}

void eh_frames_finish(struct eh_frames *frames, uint32_t end, uint32_t index_at, struct text *out) {
    end_frame(frames, end);
    PUT(frames, 0, 0, 0, 0);
    size_t count = frames->entries.count;
    uint32_t frames_at = (uint32_t)(sizeof(struct abi_frame_index) + count * sizeof(struct abi_frame_index_entry));
    struct abi_frame_index index = {ABI_FRAME_INDEX_ENCODINGS,
                                    (int32_t)(frames_at - offsetof(struct abi_frame_index, frames)), (uint32_t)count};
    text_append(out, &index, sizeof(index));
    VECTOR_EACH (entry, &frames->entries) {
        struct abi_frame_index_entry placed = {(int32_t)((uint32_t)entry->start - index_at),
                                               entry->frame + (int32_t)frames_at};
        set_field(frames, entry, START_AT, (uint32_t)placed.start - (uint32_t)placed.frame - START_AT);
        text_append(out, &placed, sizeof(placed));
    }
    text_append(out, frames->bytes.bytes, frames->bytes.length);
    text_free(&frames->bytes);
    VECTOR_FREE(&frames->entries);
}
