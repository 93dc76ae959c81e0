/* abi/eh_frame.h: how the program's unwinder finds the tables of dowse's code, so that an exception or a cancellation
 * that starts in a signal handler passes through it. They are an ordinary .eh_frame, with an index. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An .eh_frame_hdr as linkers write it. The entries are sorted, and their offsets are from the index. */
struct abi_frame_index {
    uint32_t encodings;
    int32_t frames; /* from this field */
    uint32_t count;

    struct abi_frame_index_entry {
        int32_t start, frame;
    } entries[];
};

#define ABI_FRAME_INDEX_ENCODINGS UINT32_C(0x3b031b01)

/* Each compiled firing is followed by this aligned word, and then by its own index. */
#define ABI_FRAME_INDEX_MARK UINT64_C(0x31466573776f64cc)

static inline uint64_t abi_frame_address(const struct abi_frame_index *index, int32_t offset) {
    return (uint64_t)index + (uint64_t)(int64_t)offset;
}

/* The last entry that starts at or before `pc`, or NULL. */
static inline const struct abi_frame_index_entry *abi_frame_entry(const struct abi_frame_index *index, uint64_t pc) {
    uint32_t low = 0;
    for (uint32_t high = index ? index->count : 0; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (abi_frame_address(index, index->entries[middle].start) <= pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &index->entries[low - 1] : NULL;
}

/* A relay is one jump, in the program's own code, where the program's tables say nothing or something else. */
static inline bool abi_is_relay(const struct abi_frame_index *relays, uint64_t pc) {
    const struct abi_frame_index_entry *entry = abi_frame_entry(relays, pc);
    return entry && abi_frame_address(relays, entry->start) == pc;
}

/* These answer, in `result`, for the functions that unwinders ask, unless `index` is NULL. They return whether they
 * have. This is libgcc's _Unwind_Find_FDE. `bases` are those of text, of data and of the function. */
static inline bool abi_find_frame(const struct abi_frame_index *index, uint64_t pc, uint64_t bases[3],
                                  uint64_t *result) {
    const struct abi_frame_index_entry *entry = abi_frame_entry(index, pc);
    if (!entry)
        return false;
    bases[0] = bases[1] = 0;
    bases[2] = abi_frame_address(index, entry->start);
    *result = abi_frame_address(index, entry->frame);
    return true;
}

/* glibc's _dl_find_object, which serves the unwinders that are linked into stripped files. */
static inline bool abi_find_object(const struct abi_frame_index *index, uint64_t pc, uint64_t object[5],
                                   uint64_t *result) {
    enum { FLAGS, MAP_START, MAP_END, LINK_MAP, INDEX };
    if (!abi_frame_entry(index, pc))
        return false;
    object[FLAGS] = object[LINK_MAP] = 0;
    object[MAP_START] = pc;
    object[MAP_END] = pc + 1;
    object[INDEX] = (uint64_t)index;
    *result = 0;
    return true;
}
