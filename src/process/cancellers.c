#include "process/cancellers.h"

#include "base/text.h"
#include "process/proc.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { SEGMENT_LIMIT = 64, DYNAMIC_LIMIT = 1024, NAMES_LIMIT = 256 << 20 };

struct names {
    char *bytes;
    size_t size;
};

/* A linker may keep one name as the end of another. */
static bool has_name(const struct names *names, const char *name) {
    return names->size && memmem(names->bytes, names->size, name, strlen(name) + 1);
}

static struct names read_names(int file, uint64_t offset, uint64_t size) {
    if (size == 0 || size > NAMES_LIMIT)
        return (struct names){0};
    char *bytes = memory_resize(NULL, size, 1);
    return (struct names){bytes, pread(file, bytes, size, (off_t)offset) == (ssize_t)size ? size : 0};
}

static bool is_elf(const Elf64_Ehdr *header) {
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64;
}

/* From memory, since the file may be gone. `start` is where the module's ELF header would be. */
static struct names dynamic_names(const struct process *process, uint64_t start) {
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENT_LIMIT];
    Elf64_Dyn entries[DYNAMIC_LIMIT];
    if (!process_read(process, start, &header, sizeof(header)) || !is_elf(&header) || header.e_phnum > SEGMENT_LIMIT ||
        !process_read(process, start + header.e_phoff, segments, header.e_phnum * sizeof(*segments)))
        return (struct names){0};
    uint64_t bias = 0, address = 0, size = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        size_t count = MIN(segment->p_memsz / sizeof(*entries), COUNT_OF(entries));
        if (segment->p_type == PT_LOAD && segment->p_offset == 0)
            bias = start - segment->p_vaddr;
        if (segment->p_type != PT_DYNAMIC ||
            !process_read(process, bias + segment->p_vaddr, entries, count * sizeof(*entries)))
            continue;
        for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
            address = entries[i].d_tag == DT_STRTAB ? entries[i].d_un.d_ptr : address;
            size = entries[i].d_tag == DT_STRSZ ? entries[i].d_un.d_val : size;
        }
    }
    /* The loader has added the bias, unless the segment is read-only. */
    return read_names(process->memory, address < start ? address + bias : address, size);
}

static bool is_named(const struct mapping *mapping, const char *prefix) {
    return string_starts_with(path_basename(mapping->path), prefix);
}

static bool is_glibc(const struct mapping *mapping) {
    return is_named(mapping, "libc.so.6") || is_named(mapping, "libc-2.");
}

static bool imports_may_unwind(const struct process *process, const mapping_vector *mappings) {
    bool cancels = false, is_asynchronous = false;
    VECTOR_EACH (mapping, mappings) {
        if (mapping->offset != 0 || mapping->inode == 0 || mapping->shared || !mapping->readable ||
            string_starts_with(mapping->path, "/dev/") || is_named(mapping, "libpthread"))
            continue;
        struct names names = dynamic_names(process, mapping->start);
        if (is_glibc(mapping)) {
            is_asynchronous |= !has_name(&names, "GLIBC_2.41");
        } else {
            cancels |= has_name(&names, "pthread_cancel");
            is_asynchronous |= has_name(&names, "pthread_setcanceltype");
        }
        free(names.bytes);
    }
    return cancels && is_asynchronous;
}

static Elf64_Shdr section_of(int file, const Elf64_Ehdr *header, size_t index) {
    Elf64_Shdr section;
    off_t offset = (off_t)(header->e_shoff + index * sizeof(section));
    return pread(file, &section, sizeof(section), offset) == sizeof(section) ? section : (Elf64_Shdr){0};
}

static bool section_has_name(int file, Elf64_Shdr section, const char *name) {
    struct names names = read_names(file, section.sh_offset, section.sh_size);
    bool has_it = has_name(&names, name);
    free(names.bytes);
    return has_it;
}

/* Only glibc's start-up files leave that note. Without its symbols, such a program may contain anything. */
static bool static_program_may_unwind(int file) {
    Elf64_Ehdr header;
    if (pread(file, &header, sizeof(header), 0) != sizeof(header) || !is_elf(&header) || header.e_shnum == 0)
        return true;
    if (!section_has_name(file, section_of(file, &header, header.e_shstrndx), ".note.ABI-tag"))
        return false;
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section = section_of(file, &header, i);
        if (section.sh_type == SHT_SYMTAB)
            return section_has_name(file, section_of(file, &header, section.sh_link), "pthread_cancel");
    }
    return true;
}

bool cancellers_may_unwind(const struct process *process, const mapping_vector *mappings) {
    pid_vector tids = {0};
    proc_list_threads(process->pid, &tids);
    bool is_alone = tids.count == 1;
    VECTOR_FREE(&tids);
    if (is_alone)
        return false;
    VECTOR_EACH (mapping, mappings)
        if (is_glibc(mapping))
            return imports_may_unwind(process, mappings);
    int file = open(proc_path(proc_live_thread(process->pid), "exe").text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    bool may_unwind = static_program_may_unwind(file);
    close(file);
    return may_unwind;
}
