#include "image/frames.h"

#include "base/map.h"

#include <dwarf.h>

struct frame_reader {
    struct image *image;
    struct cursor section;
    uint64_t bias;
    bool is_debug_frame;
    struct map commons; /* by offset */
    VECTOR(struct frame) frames;
};

static uint64_t read_encoded(struct cursor *cursor, uint8_t format) {
    switch (format) {
    case DW_EH_PE_uleb128:
        return cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_sleb(cursor);
    case DW_EH_PE_udata2:
        return cursor_unsigned(cursor, 2);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_unsigned(cursor, 2);
    case DW_EH_PE_udata4:
        return cursor_unsigned(cursor, 4);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_unsigned(cursor, 4);
    default:
        return cursor_unsigned(cursor, 8);
    }
}

uint64_t frame_read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t bias) {
    if (encoding == DW_EH_PE_omit)
        return 0;
    uint64_t here = (uintptr_t)cursor->next + bias;
    uint64_t value = read_encoded(cursor, encoding & 0x0f);
    return value && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

/* Splits off one entry, and reads the field that tells a CIE from an FDE. */
static struct cursor take_entry(struct cursor *entries, bool is_debug_frame, uint64_t *id) {
    uint64_t length = cursor_unsigned(entries, 4);
    bool is_long = length == UINT32_MAX;
    struct cursor entry = cursor_split(entries, is_long ? cursor_unsigned(entries, 8) : length);
    *id = cursor_unsigned(&entry, is_long && is_debug_frame ? 8 : 4);
    return entry;
}

static void read_augmentation(struct frame_common *common, const char *letters, struct cursor data) {
    for (; *letters; letters++) {
        if (*letters == 'R')
            common->address_encoding = cursor_byte(&data);
        else if (*letters == 'L')
            common->handlers_encoding = cursor_byte(&data);
        else if (*letters == 'P')
            frame_read_pointer(&data, cursor_byte(&data), 0);
        else if (*letters == 'S')
            common->is_signal_frame = true;
    }
}

static struct frame_common *read_common(struct frame_reader *reader, uint64_t offset) {
    struct cursor rest = cursor_at(reader->section, offset);
    uint64_t id;
    struct cursor entry = take_entry(&rest, reader->is_debug_frame, &id);
    uint8_t version = cursor_byte(&entry);
    const char *augmentation = cursor_string(&entry);
    if (version >= 4)
        cursor_take(&entry, 2); /* the sizes of an address and a segment */
    struct frame_common common = {.handlers_encoding = DW_EH_PE_omit, .has_augmentation = augmentation[0] == 'z'};
    common.code_alignment = cursor_uleb(&entry);
    common.data_alignment = cursor_sleb(&entry);
    cursor_uleb(&entry); /* the column of the return address, which the ABI fixes */
    if (common.has_augmentation)
        read_augmentation(&common, augmentation, cursor_split(&entry, cursor_uleb(&entry)));
    common.program = entry;
    if (entry.failed || (augmentation[0] && !common.has_augmentation))
        return NULL;
    return arena_copy(&reader->image->arena, &common, sizeof(common));
}

static void read_frame(struct frame_reader *reader, struct cursor entry, uint64_t common_offset) {
    struct map_entry *known = map_insert(&reader->commons, &common_offset, sizeof(common_offset));
    if (!known->value)
        known->value = read_common(reader, common_offset);
    const struct frame_common *common = known->value;
    if (!common)
        return;
    struct frame frame = {.common = common};
    frame.range.start = frame_read_pointer(&entry, common->address_encoding, reader->bias);
    frame.range.end = frame.range.start + read_encoded(&entry, common->address_encoding & 0x0f);
    if (common->has_augmentation) {
        struct cursor data = cursor_split(&entry, cursor_uleb(&entry));
        frame.handlers = frame_read_pointer(&data, common->handlers_encoding, reader->bias);
    }
    frame.program = entry;
    if (reader->frames.count)
        frame.previous = reader->frames.items[reader->frames.count - 1].range.start;
    if (!entry.failed && frame.range.start && frame.range.end > frame.range.start &&
        image_is_code(reader->image, frame.range.start) && image_is_code(reader->image, frame.range.end - 1))
        VECTOR_PUSH(&reader->frames, frame);
}

static void read_section(struct frame_reader *reader, struct cursor section, uint64_t address, bool is_debug_frame) {
    reader->section = section;
    reader->bias = address - (uintptr_t)section.next;
    reader->is_debug_frame = is_debug_frame;
    while (cursor_left(&section)) {
        uint64_t id;
        struct cursor entry = take_entry(&section, is_debug_frame, &id);
        if (entry.failed)
            break; /* as at the terminator, which is an empty entry */
        if (is_debug_frame && id != UINT32_MAX && id != UINT64_MAX)
            read_frame(reader, entry, id);
        else if (!is_debug_frame && id != 0)
            read_frame(reader, entry, (uint64_t)(entry.next - reader->section.next) - 4 - id);
    }
    map_free(&reader->commons);
}

static void read_eh_frame(struct frame_reader *reader) {
    const struct elf_file *file = &reader->image->file;
    const Elf64_Shdr *section = elf_section(file, ".eh_frame");
    const Elf64_Phdr *index = elf_segment(file, PT_GNU_EH_FRAME);
    if (section) {
        read_section(reader, elf_section_contents(file, section), section->sh_addr, false);
    } else if (index) {
        struct cursor header = elf_loaded(file, index->p_vaddr);
        uint64_t bias = index->p_vaddr - (uintptr_t)header.next;
        uint8_t encoding = (uint8_t)(cursor_unsigned(&header, 4) >> 8);
        uint64_t address = frame_read_pointer(&header, encoding, bias);
        read_section(reader, elf_loaded(file, address), address, false);
    }
}

const struct frame_table *image_frames(struct image *image) {
    if (image->frames)
        return image->frames;
    struct frame_reader reader = {.image = image};
    read_eh_frame(&reader);
    const Elf64_Shdr *debug_frame = elf_section(&image->file, ".debug_frame");
    if (debug_frame && !(debug_frame->sh_flags & SHF_COMPRESSED) && !image->facts.is_go)
        read_section(&reader, elf_section_contents(&image->file, debug_frame), 0, true);
    VECTOR_SORT_BY_ADDRESS(&reader.frames);
    struct frame *kept = ARENA_ARRAY(&image->arena, struct frame, reader.frames.count);
    size_t count = 0;
    VECTOR_EACH (frame, &reader.frames)
        if (count == 0 || frame->range.start >= kept[count - 1].range.end)
            kept[count++] = *frame;
    VECTOR_FREE(&reader.frames);
    image->frames = ARENA_NEW(&image->arena, struct frame_table);
    *image->frames = (struct frame_table){kept, count};
    return image->frames;
}

const struct frame *image_frame_at(struct image *image, uint64_t address) {
    const struct frame_table *frames = image_frames(image);
    const struct frame *frame = VECTOR_FIND(frames, address);
    return frame && range_holds(frame->range, address) ? frame : NULL;
}
