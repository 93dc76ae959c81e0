#include "image/private.h"

#include "base/text.h"

#include <fcntl.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 };

const void *find_by_leading_address(const void *items, size_t count, size_t item_size, uint64_t address) {
    size_t after = address == UINT64_MAX ? count : vector_lower_bound(items, count, item_size, address + 1);
    return after ? (const char *)items + (after - 1) * item_size : NULL;
}

static bool read_segments(struct image *image, struct error *err) {
    const struct elf_file *file = &image->file;
    VECTOR(struct image_segment) segments = {0};
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *load = &file->segments[i];
        if (load->p_type != PT_LOAD || load->p_memsz == 0)
            continue;
        uint64_t offset = load->p_filesz ? load->p_offset : 0;
        if (offset > file->size || load->p_filesz > file->size - offset)
            return error_set(err, "the file is cut short");
        if (load->p_filesz > load->p_memsz || load->p_vaddr + load->p_memsz < load->p_vaddr)
            return error_set(err, "its program headers are damaged");
        VECTOR_PUSH_IN(&image->arena, &segments,
                       {load->p_vaddr, load->p_memsz, load->p_offset, load->p_filesz, file->bytes + offset,
                        (load->p_flags & PF_X) != 0, (load->p_flags & PF_W) != 0});
    }
    if (segments.count == 0)
        return error_set(err, "it is neither a program nor a shared library");
    VECTOR_SORT_BY_ADDRESS(&segments);
    const struct image_segment *last = &segments.items[segments.count - 1];
    image->facts.segments = segments.items;
    image->facts.segment_count = segments.count;
    image->facts.extent.start = align_down(segments.items[0].address, PAGE_BYTES);
    image->facts.extent.end = last->address + last->memory_size;
    return true;
}

static void read_facts(struct image *image, const char *path) {
    const struct elf_file *file = &image->file;
    struct image_facts *facts = &image->facts;
    facts->path = arena_strdup(&image->arena, path);
    uint64_t soname = elf_dynamic(file, DT_SONAME);
    facts->name = soname ? image_string(image, elf_dynamic(file, DT_STRTAB) + soname) : NULL;
    facts->name = path_basename(facts->name && facts->name[0] ? facts->name : facts->path);
    const Elf64_Phdr *interpreter = elf_segment(file, PT_INTERP);
    facts->interpreter = interpreter ? image_string(image, interpreter->p_vaddr) : NULL;
    facts->build_id_size = cursor_left(&file->build_id);
    facts->build_id = facts->build_id_size ? file->build_id.next : NULL;
    facts->is_dynamic_program =
        interpreter && (!soname || file->header->e_type == ET_EXEC || (elf_dynamic(file, DT_FLAGS_1) & DF_1_PIE));
    facts->entry = file->header->e_entry;
    facts->is_go =
        elf_section(file, ".go.buildinfo") || elf_section(file, ".gopclntab") || elf_section(file, ".note.go.buildid");
}

static struct image *finish_opening(struct image *image, bool is_elf, const char *path, struct error *err) {
    if (!is_elf || !read_segments(image, err)) {
        error_wrap(err, "cannot read %s", path);
        image_close(image);
        return NULL;
    }
    read_facts(image, path);
    return image;
}

struct image *image_open(int descriptor, const char *path, int root, const struct notices *notices, struct error *err) {
    struct image *image = memory_alloc(1, sizeof(*image));
    image->root = root < 0 ? -1 : fcntl(root, F_DUPFD_CLOEXEC, 0);
    image->notices = notices;
    bool is_elf = elf_file_map(&image->file, descriptor, err);
    close(descriptor);
    return finish_opening(image, is_elf, path, err);
}

struct image *image_open_memory(const void *bytes, size_t size, const char *name, struct error *err) {
    struct image *image = memory_alloc(1, sizeof(*image));
    image->root = -1;
    void *copy = memcpy(memory_alloc(size + 1, 1), bytes, size);
    return finish_opening(image, elf_file_adopt(&image->file, copy, size, err), name, err);
}

void image_close(struct image *image) {
    if (!image)
        return;
    debug_info_close(image->debug_info);
    elf_file_close(&image->file);
    elf_file_close(&image->debug_file);
    elf_file_close(&image->mini_debug_file);
    map_free(&image->symbols_by_name);
    map_free(&image->functions_by_name);
    VECTOR_FREE(&image->relocations);
    VECTOR_FREE(&image->inner_symbols);
    VECTOR_FREE(&image->labels);
    VECTOR_FREE(&image->rows);
    if (image->root >= 0)
        close(image->root);
    arena_free(&image->arena);
    free(image);
}

const struct image_facts *image_facts(const struct image *image) {
    return &image->facts;
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t size) {
    struct cursor rest = elf_loaded(&image->file, address);
    return cursor_left(&rest) ? cursor_take(&rest, size) : NULL;
}

const char *image_string(const struct image *image, uint64_t address) {
    struct cursor rest = elf_loaded(&image->file, address);
    const char *string = cursor_string(&rest);
    return rest.failed ? NULL : string;
}

bool image_is_code(const struct image *image, uint64_t address) {
    for (size_t i = 0; i < image->facts.segment_count; i++) {
        const struct image_segment *segment = &image->facts.segments[i];
        if (segment->executable && address - segment->address < segment->file_size)
            return true;
    }
    return false;
}

struct address_range image_section(struct image *image, const char *name) {
    const Elf64_Shdr *section = elf_section(&image->file, name);
    if (!section || !(section->sh_flags & SHF_ALLOC))
        return (struct address_range){0};
    return (struct address_range){section->sh_addr, section->sh_addr + section->sh_size};
}

const uint8_t *image_section_bytes(struct image *image, const char *name, size_t *size) {
    struct cursor contents = elf_section_contents(&image->file, elf_section(&image->file, name));
    *size = cursor_left(&contents);
    return *size ? contents.next : NULL;
}

/* The first definition of the name from `*index` on, which then moves past it. */
static const Elf64_Sym *next_definition(const struct elf_symbols *table, const char *name, size_t *index) {
    size_t length = strlen(name);
    while (*index < table->count) {
        const Elf64_Sym *symbol = &table->items[(*index)++];
        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_FILE)
            continue;
        const char *found = elf_symbol_name(table, symbol);
        if (found[0] == name[0] && strncmp(found, name, length) == 0 && (!found[length] || found[length] == '@'))
            return symbol;
    }
    return NULL;
}

static uint64_t find_symbol(const struct elf_symbols *table, const char *name) {
    uint64_t fallback = 0;
    size_t index = 0;
    for (const Elf64_Sym *symbol; (symbol = next_definition(table, name, &index));) {
        if (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && !elf_symbol_is_superseded(table, symbol))
            return symbol->st_value;
        fallback = fallback ? fallback : symbol->st_value;
    }
    return fallback;
}

/* Indexes the definitions that `find_symbol` prefers, or the others. The first of a name is kept. */
static void index_symbols(struct map *map, const struct elf_symbols *table, bool preferred) {
    for (const Elf64_Sym *symbol = table->items; symbol && symbol < table->items + table->count; symbol++) {
        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_FILE ||
            preferred != (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && !elf_symbol_is_superseded(table, symbol)))
            continue;
        const char *name = elf_symbol_name(table, symbol);
        struct map_entry *entry = map_insert(map, name, strcspn(name, "@"));
        if (!entry->value)
            entry->value = (void *)symbol->st_value;
    }
}

uint64_t image_symbol(struct image *image, const char *name) {
    enum { SEARCHES_BEFORE_INDEX = 32 };
    if (image->symbol_searches == SEARCHES_BEFORE_INDEX) {
        const struct elf_symbols *tables[] = {&image->file.dynamic_symbols, &image->file.symbols};
        for (size_t i = 0; i < 2 * COUNT_OF(tables); i++)
            index_symbols(&image->symbols_by_name, tables[i / 2], i % 2 == 0);
    }
    if (image->symbol_searches++ >= SEARCHES_BEFORE_INDEX && !strchr(name, '@'))
        return (uint64_t)map_get_string(&image->symbols_by_name, name);
    uint64_t address = find_symbol(&image->file.dynamic_symbols, name);
    return address ? address : find_symbol(&image->file.symbols, name);
}

uint64_t image_unique_symbol(struct image *image, const char *name) {
    const struct elf_symbols *tables[] = {&image->file.dynamic_symbols, image_full_symbols(image)};
    uint64_t address = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        size_t index = 0;
        for (const Elf64_Sym *symbol; (symbol = next_definition(tables[i], name, &index));) {
            if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS || (address && address != symbol->st_value))
                return 0;
            address = symbol->st_value;
        }
    }
    return address;
}
