#include "process/spare.h"

#include "base/text.h"
#include "process/mappings.h"
#include "process/sequel.h"
#include "process/stub.h"

#include <elf.h>
#include <string.h>

enum { SEGMENT_LIMIT = 64 };

/* The mapping that holds the ELF header of the file that `code` is a part of. */
static const struct mapping *find_start(const mapping_vector *mappings, const struct mapping *code) {
    for (size_t i = (size_t)(code - mappings->items) + 1; i-- > 0;) {
        const struct mapping *mapping = &mappings->items[i];
        if (mapping->inode == code->inode && mapping->device == code->device && mapping->offset == 0)
            return mapping;
    }
    return NULL;
}

/* How many bytes at the end of the mapping belong to no segment. */
static uint64_t unused_tail(const struct process *process, const struct mapping *start, const struct mapping *code) {
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENT_LIMIT];
    if (!process_read(process, start->start, &header, sizeof(header)) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > SEGMENT_LIMIT ||
        !process_read(process, start->start + header.e_phoff, segments, header.e_phnum * sizeof(*segments)))
        return 0;
    uint64_t size = code->end - code->start;
    if (code->inode == 0) { /* the vDSO is mapped whole, and debuggers read its section headers, which come last */
        uint64_t used = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
        return header.e_shoff != 0 && used < size ? MIN(size - used, (uint64_t)PAGE_BYTES) : 0;
    }
    for (size_t i = 0; i < header.e_phnum; i++) {
        const Elf64_Phdr *segment = &segments[i];
        uint64_t tail = code->offset + size - (segment->p_offset + segment->p_memsz);
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && tail < PAGE_BYTES)
            return tail;
    }
    return 0;
}

static bool has_mark(const struct process *process, uint64_t address, const char *mark) {
    char bytes[STUB_SHORT_SIZE];
    return process_read(process, address, bytes, sizeof(bytes)) && memmem(bytes, sizeof(bytes), mark, strlen(mark) + 1);
}

static bool is_any_stub_running(const struct hold *hold, const mapping_vector *mappings) {
    address_vector frames = {0}, exits = {0};
    hold_signal_frames(hold, mappings, &frames);
    bool is_running = hold_detours(hold, mappings, &frames, &exits);
    VECTOR_FREE(&exits);
    VECTOR_FREE(&frames);
    return is_running;
}

static uint64_t room_in(const struct process *process, const mapping_vector *mappings, const struct mapping *code) {
    if (!code->executable || !code->readable || code->writable || code->shared)
        return 0;
    const struct mapping *start = find_start(mappings, code);
    return start ? unused_tail(process, start, code) : 0;
}

static uint64_t find_in(const struct process *process, const mapping_vector *mappings, const struct mapping *code,
                        bool unmarked) {
    uint64_t tail = room_in(process, mappings, code);
    for (uint64_t back = STUB_SHORT_SIZE; back <= tail; back += STUB_SHORT_SIZE)
        if (!has_mark(process, code->end - back, SEQUEL_MARK) &&
            (!unmarked || !has_mark(process, code->end - back, STUB_MARK)))
            return code->end - back;
    return 0;
}

static uint64_t find_first(const struct process *process, const mapping_vector *mappings, bool unmarked) {
    uint64_t address = 0;
    VECTOR_EACH (mapping, mappings)
        if (!address && mapping->inode != 0)
            address = find_in(process, mappings, mapping, unmarked);
    VECTOR_EACH (mapping, mappings)
        if (!address && string_equals(mapping->path, "[vdso]"))
            address = find_in(process, mappings, mapping, unmarked);
    return address;
}

uint64_t spare_find(const struct hold *hold, const mapping_vector *mappings) {
    uint64_t address = find_first(hold->process, mappings, false);
    if (address && has_mark(hold->process, address, STUB_MARK) && is_any_stub_running(hold, mappings))
        return find_first(hold->process, mappings, true);
    return address;
}

/* The place that other stubs come to last, in a tail that has room for one of them too. */
static uint64_t last_place_in(const struct process *process, const mapping_vector *mappings,
                              const struct mapping *code) {
    uint64_t places = code ? room_in(process, mappings, code) / STUB_SHORT_SIZE : 0;
    uint64_t address = places > 1 ? code->end - places * STUB_SHORT_SIZE : 0;
    return address && !has_mark(process, address, STUB_MARK) ? address : 0;
}

uint64_t spare_find_lasting(const struct process *process, const mapping_vector *mappings, uint64_t pc) {
    uint64_t address = 0;
    VECTOR_EACH (mapping, mappings)
        if (string_equals(mapping->path, "[vdso]"))
            address = last_place_in(process, mappings, mapping);
    address = address ?: last_place_in(process, mappings, mapping_at(mappings, pc));
    VECTOR_EACH (mapping, mappings) /* the executable, the loader or the C library */
        if (!address &&
            (mapping->inode == mappings->items->inode || string_starts_with(path_basename(mapping->path), "ld-") ||
             string_starts_with(path_basename(mapping->path), "libc.so")))
            address = last_place_in(process, mappings, mapping);
    return address;
}
