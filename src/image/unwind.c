/* Merges every source of unwind rules: DWARF frames, Go's tables, and signal return stubs that have neither. */
#include "image/frames.h"
#include "image/go.h"

struct flattener {
    struct image *image;
    uint64_t end; /* of the last range */
};

static bool rules_equal(struct abi_unwind_rule a, struct abi_unwind_rule b) {
    return a.kind == b.kind && a.cfa_register == b.cfa_register && a.cfa_offset == b.cfa_offset &&
           a.rbp_offset == b.rbp_offset && a.rbx_offset == b.rbx_offset;
}

static void add_row(struct image *image, uint64_t address, struct abi_unwind_rule rule) {
    if (image->rows.count && rules_equal(image->rows.items[image->rows.count - 1].rule, rule))
        return;
    VECTOR_PUSH(&image->rows, {(uint32_t)(address - image->facts.extent.start), rule});
}

/* glibc's loader starts with a few instructions that have no table. Nothing lies above them. */
static void add_gap(struct image *image, struct address_range gap) {
    enum { START_CODE_SIZE = 80 };
    uint64_t entry = image->facts.entry;
    if (entry != gap.start)
        add_row(image, gap.start, unwind_rule_of_kind(ABI_UNWIND_UNKNOWN));
    if (!range_holds(gap, entry))
        return;
    bool is_short = gap.end - entry <= START_CODE_SIZE;
    add_row(image, entry, unwind_rule_of_kind(is_short ? ABI_UNWIND_END : ABI_UNWIND_UNKNOWN));
}

static bool add_range(void *self, struct address_range range, struct abi_unwind_rule rule) {
    struct flattener *flattener = self;
    struct image *image = flattener->image;
    if (range.end <= flattener->end || range.end - image->facts.extent.start > UINT32_MAX)
        return true;
    if (range.start > flattener->end)
        add_gap(image, (struct address_range){flattener->end, range.start});
    add_row(image, MAX(range.start, flattener->end), rule);
    flattener->end = range.end;
    return true;
}

/* A walker looks up the byte before a return address, so the rule starts there. */
static struct address_range stub_range(struct address_range stub) {
    return (struct address_range){stub.start - 1, stub.end};
}

static void flatten(struct image *image) {
    struct flattener flattener = {image, image->facts.extent.start};
    const struct frame_table *frames = image_frames(image);
    const struct go_table *go = image_go_table(image);
    const range_vector *stubs = image_signal_stubs(image);
    for (size_t frame = 0, function = 0, stub = 0;;) {
        uint64_t next_frame = frame < frames->count ? frames->items[frame].range.start : UINT64_MAX;
        uint64_t next_function = function < go->count ? go->items[function].range.start : UINT64_MAX;
        if (stub < stubs->count && stubs->items[stub].start <= MIN(next_frame, next_function))
            add_range(&flattener, stub_range(stubs->items[stub++]), unwind_rule_of_kind(ABI_UNWIND_SIGNAL));
        else if (next_frame < next_function)
            frame_visit_rules(&frames->items[frame++], add_range, &flattener);
        else if (function < go->count)
            go_visit_rules(&go->items[function++], add_range, &flattener);
        else
            break;
    }
    add_row(image, flattener.end, unwind_rule_of_kind(ABI_UNWIND_UNKNOWN));
}

struct image_unwind_rows image_unwind_rows(struct image *image) {
    if (!image->have.rows) {
        image->have.rows = true;
        flatten(image);
    }
    return (struct image_unwind_rows){image->rows.items, image->rows.count};
}

struct rule_search {
    uint64_t address;
    struct abi_unwind_rule rule;
};

static bool keep_rule(void *self, struct address_range range, struct abi_unwind_rule rule) {
    struct rule_search *search = self;
    if (range_holds(range, search->address))
        search->rule = rule;
    return range.end <= search->address;
}

struct abi_unwind_rule image_unwind_rule_at(struct image *image, uint64_t address) {
    struct rule_search search = {address, unwind_rule_of_kind(ABI_UNWIND_UNKNOWN)};
    const struct go_function *function = image_go_function_at(image, address);
    const struct frame *frame = function ? NULL : image_frame_at(image, address);
    if (frame) {
        frame_visit_rules(frame, keep_rule, &search);
        return search.rule;
    }
    if (function)
        go_visit_rules(function, keep_rule, &search);
    VECTOR_EACH (stub, image_signal_stubs(image))
        keep_rule(&search, stub_range(*stub), unwind_rule_of_kind(ABI_UNWIND_SIGNAL));
    return search.rule;
}
