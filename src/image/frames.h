/* image/frames.h: the entries of .eh_frame and .debug_frame. Each describes the stack over one range of code. */
#pragma once

#include "image/private.h"

/* A CIE: what many entries have in common. */
struct frame_common {
    struct cursor program;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint8_t address_encoding, handlers_encoding;
    bool has_augmentation, is_signal_frame;
};

/* An FDE. */
struct frame {
    struct address_range range;
    uint64_t previous; /* where the code of the entry before it in the file starts */
    uint64_t handlers; /* the address of its exception table (LSDA), or 0 */
    const struct frame_common *common;
    struct cursor program;
};

struct frame_table {
    const struct frame *items; /* by address */
    size_t count;
};

const struct frame_table *image_frames(struct image *image);
const struct frame *image_frame_at(struct image *image, uint64_t address);
/* Reads a pointer in one of the DW_EH_PE encodings. `bias` turns the cursor's position into an address. */
uint64_t frame_read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t bias);

/* Receives the rule that holds over a range, and returns whether to go on. */
typedef bool unwind_visitor(void *self, struct address_range range, struct abi_unwind_rule rule);

/* Runs the entry's program, and visits its rules in order. */
void frame_visit_rules(const struct frame *frame, unwind_visitor *visit, void *self);

static inline struct abi_unwind_rule unwind_rule_of_kind(enum abi_unwind_kind kind) {
    return (struct abi_unwind_rule){0, ABI_UNWIND_SAME, ABI_UNWIND_SAME, kind, 0};
}

/* Whether the stack is as a call leaves it. */
static inline bool unwind_rule_is_entry(struct abi_unwind_rule rule) {
    return rule.kind == ABI_UNWIND_REGISTER && rule.cfa_register == ABI_RSP && rule.cfa_offset == 8;
}
