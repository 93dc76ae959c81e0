/* x86/eh_frame.h: writes the unwind tables of generated code, as abi/eh_frame.h describes.
 * Offsets are from any one place; the tables hold no address but those of `eh_frame_stand_for`. */
#pragma once

#include "abi/eh_frame.h"
#include "base/text.h"
#include "base/vector.h"

/* All zeroes is empty. */
struct eh_frames {
    struct text bytes;
    VECTOR(struct abi_frame_index_entry) entries;
    uint32_t reached; /* by the rules of the last frame */
};

/* Ends the frame before, and starts one in which the return address is on top of the stack. */
void eh_frame_start(struct eh_frames *frames, uint32_t at);
/* Each of these rules holds from `at`. `depth` is how far the stack pointer is below the caller's. */
void eh_frame_set_depth(struct eh_frames *frames, uint32_t at, uint32_t depth);
void eh_frame_save(struct eh_frames *frames, uint32_t at, unsigned number, uint32_t depth);
void eh_frame_restore(struct eh_frames *frames, uint32_t at, unsigned number);
/* The code is not called, but runs in place of the instruction at `pc`. */
void eh_frame_stand_for(struct eh_frames *frames, uint32_t at, uint64_t pc);
/* Ends the last frame at `end`. Appends the index, which is to lie at `index_at`, and the frames; and frees them. */
void eh_frames_finish(struct eh_frames *frames, uint32_t end, uint32_t index_at, struct text *out);
