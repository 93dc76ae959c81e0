/* abi/eh_frame.h: how the program's unwinder finds the tables of dowse's code, so that an exception or a cancellation
 * that starts in a signal handler passes through it. They are an ordinary .eh_frame, with an index. */
#pragma once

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
