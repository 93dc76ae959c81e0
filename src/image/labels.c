/* What a patch must stay clear of: addresses that control reaches unseen, and code that others recognise. */
#include "image/frames.h"

#include <dwarf.h>

static void add_label(struct image *image, uint64_t address) {
    if (image_is_code(image, address))
        VECTOR_PUSH(&image->labels, address);
}

/* An LSDA starts with a table of call sites: start, length, landing pad and action. */
static void add_landing_pads(struct image *image, const struct frame *frame) {
    struct cursor table = elf_loaded(&image->file, frame->handlers);
    uint64_t bias = frame->handlers - (uintptr_t)table.next;
    uint8_t base_encoding = cursor_byte(&table);
    uint64_t base =
        base_encoding == DW_EH_PE_omit ? frame->range.start : frame_read_pointer(&table, base_encoding, bias);
    if (cursor_byte(&table) != DW_EH_PE_omit)
        cursor_uleb(&table); /* where the types are */
    uint8_t encoding = cursor_byte(&table) & 0x0f;
    struct cursor sites = cursor_split(&table, cursor_uleb(&table));
    while (cursor_left(&sites)) {
        frame_read_pointer(&sites, encoding, 0);
        frame_read_pointer(&sites, encoding, 0);
        uint64_t pad = frame_read_pointer(&sites, encoding, 0);
        cursor_uleb(&sites);
        if (pad)
            add_label(image, base + pad);
    }
}

struct rseq_section {
    struct address_range range;
    uint64_t abort;
};

/* Reads the next `struct rseq_cs` of `table`, which it shortens. */
static bool next_rseq_section(struct image *image, struct address_range *table, struct rseq_section *section) {
    enum { START = 8, LENGTH = 16, ABORT = 24, SIZE = 32 };
    if (table->start + SIZE > table->end || !image_bytes(image, table->start, SIZE))
        return false;
    uint64_t start = image_pointer(image, table->start + START);
    section->range = (struct address_range){start, start + image_pointer(image, table->start + LENGTH)};
    section->abort = image_pointer(image, table->start + ABORT);
    table->start += SIZE;
    return true;
}

const address_vector *image_code_labels(struct image *image) {
    if (image->have.labels)
        return &image->labels;
    image->have.labels = true;
    image_functions(image);
    VECTOR_EACH (symbol, &image->inner_symbols)
        add_label(image, symbol->address);
    VECTOR_EACH (frame, image_frames(image))
        if (frame->handlers)
            add_landing_pads(image, frame);
    VECTOR_EACH (relocation, image_relocations(image))
        add_label(image, relocation->target);
    struct address_range table = image_section(image, "__rseq_cs");
    for (struct rseq_section section; next_rseq_section(image, &table, &section);)
        add_label(image, section.abort);
    addresses_sort(&image->labels);
    return &image->labels;
}

/* `mov $15, %eax` or `%rax`, then `syscall`. Unwinders know a signal frame by these very bytes. */
static void find_signal_stubs(struct image *image, const struct image_segment *segment) {
    static const uint8_t ending[] = {0x0f, 0, 0, 0, 0x0f, 0x05};
    static const uint8_t long_move[] = {0x48, 0xc7, 0xc0};
    for (size_t offset = sizeof(long_move); offset < segment->file_size; offset++) {
        const uint8_t *found = memmem(segment->bytes + offset, segment->file_size - offset, ending, sizeof(ending));
        if (!found)
            return;
        offset = (size_t)(found - segment->bytes);
        uint64_t address = segment->address + offset;
        bool is_long = memcmp(found - sizeof(long_move), long_move, sizeof(long_move)) == 0;
        if (is_long || found[-1] == 0xb8)
            VECTOR_PUSH_IN(&image->arena, &image->signal_stubs,
                           {address - (is_long ? sizeof(long_move) : 1), address + sizeof(ending)});
    }
}

const range_vector *image_signal_stubs(struct image *image) {
    if (!image->have.signal_stubs) {
        image->have.signal_stubs = true;
        for (size_t i = 0; i < image->facts.segment_count; i++)
            if (image->facts.segments[i].executable)
                find_signal_stubs(image, &image->facts.segments[i]);
    }
    return &image->signal_stubs;
}

static void merge_overlaps(range_vector *ranges) {
    VECTOR_SORT_BY_ADDRESS(ranges);
    size_t count = 0;
    VECTOR_EACH (range, ranges) {
        if (count && range->start <= ranges->items[count - 1].end)
            ranges->items[count - 1].end = MAX(ranges->items[count - 1].end, range->end);
        else if (range->end > range->start)
            ranges->items[count++] = *range;
    }
    ranges->count = count;
}

struct image_ranges image_fixed_code(struct image *image) {
    range_vector *fixed = &image->fixed;
    if (!image->have.fixed) {
        image->have.fixed = true;
        VECTOR_EACH (stub, image_signal_stubs(image))
            VECTOR_PUSH_IN(&image->arena, fixed, *stub);
        VECTOR_EACH (relocation, image_relocations(image))
            if (image_is_code(image, relocation->address))
                VECTOR_PUSH_IN(&image->arena, fixed, {relocation->address, relocation->address + sizeof(uint64_t)});
        VECTOR_EACH (frame, image_frames(image))
            if (frame->common->is_signal_frame)
                VECTOR_PUSH_IN(&image->arena, fixed, frame->range);
        struct address_range table = image_section(image, "__rseq_cs");
        for (struct rseq_section section; next_rseq_section(image, &table, &section);) {
            VECTOR_PUSH_IN(&image->arena, fixed, section.range);
            /* The kernel checks a signature before the abort handler. */
            VECTOR_PUSH_IN(&image->arena, fixed, {section.abort - 4, section.abort});
        }
        merge_overlaps(fixed);
    }
    return (struct image_ranges){fixed->items, fixed->count};
}
