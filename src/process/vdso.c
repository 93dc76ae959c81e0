#include "process/vdso.h"

#include "base/text.h"

#include <dwarf.h>
#include <elf.h>
#include <stddef.h>
#include <string.h>

enum { SIZE_LIMIT = 64 << 10, OPERATION_MASK = 0xc0, RELATIVE = DW_EH_PE_pcrel | DW_EH_PE_sdata4 };

struct copy {
    uint8_t *bytes;
    size_t size;
};

/* The forms that .eh_frame_hdr and .eh_frame take in a vDSO. */
static const uint8_t INDEX_FORM[] = {1, RELATIVE, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4};
static const uint8_t COMMON_FORM[] = {0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, RELATIVE};

struct index_header {
    uint8_t form[sizeof(INDEX_FORM)];
    int32_t frames, count;
};

struct index_entry {
    int32_t function, description; /* from the header */
};

struct __attribute__((packed)) description {
    uint32_t length, back_to_common;
    int32_t function; /* from this field */
    uint32_t function_size;
    uint8_t extra_size;
};

static bool take(const struct copy *copy, uint64_t offset, void *bytes, size_t size) {
    if (offset > copy->size || size > copy->size - offset)
        return false;
    memcpy(bytes, copy->bytes + offset, size);
    return true;
}

static bool holds(const struct copy *copy, uint64_t offset, const void *bytes, size_t size) {
    return offset <= copy->size && size <= copy->size - offset && memcmp(copy->bytes + offset, bytes, size) == 0;
}

/* Empty if there is none. */
static Elf64_Shdr find_section(const struct copy *copy, const char *name) {
    Elf64_Ehdr header;
    Elf64_Shdr names, section;
    if (!take(copy, 0, &header, sizeof(header)) ||
        !take(copy, header.e_shoff + header.e_shstrndx * sizeof(names), &names, sizeof(names)))
        return (Elf64_Shdr){0};
    for (size_t i = 0; i < header.e_shnum; i++)
        if (take(copy, header.e_shoff + i * sizeof(section), &section, sizeof(section)) &&
            holds(copy, names.sh_offset + section.sh_name, name, strlen(name) + 1))
            return section;
    return (Elf64_Shdr){0};
}

static uint64_t find_room(const struct copy *copy, size_t size) {
    Elf64_Shdr list = find_section(copy, ".altinstructions"), code = find_section(copy, ".altinstr_replacement");
    bool is_enough = code.sh_offset == list.sh_offset + list.sh_size && list.sh_size + code.sh_size >= size;
    return is_enough && (list.sh_flags & code.sh_flags & SHF_ALLOC) ? list.sh_offset : 0;
}

/* -1 for one that a vDSO has no use for. */
static int count_numbers_after(uint8_t operation) {
    switch (operation & OPERATION_MASK ?: operation) {
    case DW_CFA_nop:
    case DW_CFA_restore:
    case DW_CFA_remember_state:
    case DW_CFA_restore_state:
        return 0;
    case DW_CFA_offset:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_register:
        return 1;
    case DW_CFA_def_cfa:
        return 2;
    default:
        return -1;
    }
}

/* How far into their function the rules reach; UINT64_MAX if they are not understood. */
static uint64_t reach_of(const uint8_t *rules, const uint8_t *end) {
    uint64_t reach = 0;
    while (rules < end) {
        uint8_t operation = *rules++;
        int numbers = count_numbers_after(operation);
        if ((operation & OPERATION_MASK) == DW_CFA_advance_loc) {
            reach += operation & ~OPERATION_MASK;
        } else if (operation == DW_CFA_advance_loc1 || operation == DW_CFA_advance_loc2) {
            for (int i = 0; i <= operation - DW_CFA_advance_loc1 && rules < end; i++)
                reach += (uint64_t)*rules++ << 8 * i;
        } else if (numbers < 0) {
            return UINT64_MAX;
        }
        while (numbers > 0 && rules < end)
            numbers -= *rules++ < 0x80;
    }
    return reach;
}

/* A copy, for the offset `to`, of the description at `from`, which goes on to cover the code at `room`. */
static bool extend_description(const struct copy *copy, uint64_t from, uint64_t to, uint64_t room,
                               const struct vdso_code *code, struct text *extended) {
    struct description head;
    if (!take(copy, from, &head, sizeof(head)) || head.extra_size != 0)
        return false;
    uint64_t start = from + sizeof(head), end = from + sizeof(head.length) + head.length;
    uint64_t function = from + offsetof(struct description, function) + (uint64_t)head.function;
    if (end < start || end > copy->size || function + head.function_size > room ||
        !holds(copy, from + 2 * sizeof(head.length) - head.back_to_common, COMMON_FORM, sizeof(COMMON_FORM)))
        return false;
    uint64_t reach = reach_of(copy->bytes + start, copy->bytes + end), distance = room - function - reach;
    if (reach > head.function_size)
        return false;
    text_append(extended, copy->bytes + from, end - from);
    text_append(extended, (uint8_t[]){DW_CFA_advance_loc2, (uint8_t)distance, (uint8_t)(distance >> 8)}, 3);
    text_append(extended, code->rules, code->rules_size);
    while (extended->length % sizeof(head.length))
        text_append(extended, &(uint8_t){DW_CFA_nop}, 1);
    head.length = (uint32_t)(extended->length - sizeof(head.length));
    head.back_to_common += (uint32_t)(to - from);
    head.function -= (int32_t)(to - from);
    head.function_size = (uint32_t)(room + code->size - function);
    memcpy(extended->bytes, &head, sizeof(head));
    return true;
}

/* The index cannot grow, so its last entry comes to describe the code too. That write is the last, and is one word. */
static uint64_t add_code(const struct process *process, uint64_t base, const struct copy *copy,
                         const struct vdso_code *code, uint64_t spare, size_t size) {
    uint64_t room = find_room(copy, code->size), index = find_section(copy, ".eh_frame_hdr").sh_offset;
    struct index_header header;
    struct index_entry last;
    if (!room || !holds(copy, index, INDEX_FORM, sizeof(INDEX_FORM)) || !take(copy, index, &header, sizeof(header)) ||
        header.count <= 0)
        return 0;
    uint64_t entry = index + sizeof(header) + (uint64_t)(header.count - 1) * sizeof(last);
    if (!take(copy, entry, &last, sizeof(last)))
        return 0;
    uint64_t from = index + (uint64_t)last.description;
    if (from == spare)
        return holds(copy, room, code->bytes, code->size) ? base + room : 0;
    last.description = (int32_t)(spare - index);
    struct text extended = {0};
    bool ok = extend_description(copy, from, spare, room, code, &extended) && extended.length <= size &&
              process_write(process, base + room, code->bytes, code->size) &&
              process_write(process, base + spare, extended.bytes, extended.length) &&
              process_write(process, base + entry + offsetof(struct index_entry, description), &last.description,
                            sizeof(last.description));
    text_free(&extended);
    return ok ? base + room : 0;
}

uint64_t vdso_add_code(const struct process *process, const struct mapping *vdso, const struct vdso_code *code,
                       uint64_t spare, size_t size) {
    struct copy copy = {.size = MIN(vdso->end - vdso->start, (uint64_t)SIZE_LIMIT)};
    copy.bytes = memory_resize(NULL, copy.size, 1);
    uint64_t address = process_read(process, vdso->start, copy.bytes, copy.size)
                           ? add_code(process, vdso->start, &copy, code, spare - vdso->start, size)
                           : 0;
    free(copy.bytes);
    return address;
}
