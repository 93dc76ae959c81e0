#include "image/pieces.h"

#include "base/text.h"
#include "image/demangle.h"
#include "image/go.h"
#include "image/objc.h"

/* Evidence that code starts at an address: a symbol, or with no name an unwind entry. */
struct mark {
    uint64_t address, size;
    const char *name;
    const struct frame *frame;
    uint32_t source;
    uint8_t type;
    bool is_exported, is_global, is_superseded, is_weak, is_hidden;
};

struct collector {
    struct image *image;
    VECTOR(struct mark) marks;
    range_vector code; /* sorted: the sections that hold functions */
    piece_vector *pieces;
    uint64_t covered; /* the end of the last piece, if its size is known */
};

static void find_code(struct collector *collector) {
    const struct elf_file *file = &collector->image->file;
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        const char *name = elf_section_name(file, section);
        if ((section->sh_flags & SHF_EXECINSTR) && !string_starts_with(name, ".plt") && !string_equals(name, ".iplt") &&
            section->sh_size && image_bytes(collector->image, section->sh_addr, section->sh_size))
            VECTOR_PUSH(&collector->code, {section->sh_addr, section->sh_addr + section->sh_size});
    }
    const struct image_facts *facts = &collector->image->facts;
    for (size_t i = 0; i < facts->segment_count && file->section_count == 0; i++)
        if (facts->segments[i].executable)
            VECTOR_PUSH(&collector->code,
                        {facts->segments[i].address, facts->segments[i].address + facts->segments[i].file_size});
    VECTOR_SORT_BY_ADDRESS(&collector->code);
}

/* The end of the section that holds the address, or 0. */
static uint64_t code_limit(const struct collector *collector, uint64_t address) {
    const struct address_range *section = VECTOR_FIND(&collector->code, address);
    return section && address < section->end ? section->end : 0;
}

/* GNU ld lists the symbols that it has made local last, under a file with no name. Returns that file's number. */
static uint32_t source_of_hidden(const struct elf_symbols *table) {
    uint32_t source = 0;
    bool is_nameless = false;
    VECTOR_EACH (symbol, table) {
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FILE)
            continue;
        source++;
        is_nameless = !elf_symbol_name(table, symbol)[0];
    }
    return is_nameless ? source : UINT32_MAX;
}

static void add_symbols(struct collector *collector, const struct elf_symbols *table, bool is_exported) {
    uint32_t source = 0, hidden_source = source_of_hidden(table);
    VECTOR_EACH (symbol, table) {
        uint8_t type = ELF64_ST_TYPE(symbol->st_info);
        source += type == STT_FILE;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_shndx == SHN_ABS || !code_limit(collector, symbol->st_value))
            continue;
        const char *name = elf_symbol_name(table, symbol);
        const char *version = collector->image->facts.is_go ? NULL : strchr(name, '@');
        if (version)
            name = arena_strndup(&collector->image->arena, name, (size_t)(version - name));
        bool is_global = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
        if (name[0])
            VECTOR_PUSH(&collector->marks,
                        {symbol->st_value, symbol->st_size, name, NULL, is_global ? 0 : source, type, is_exported,
                         is_global, elf_symbol_is_superseded(table, symbol), ELF64_ST_BIND(symbol->st_info) == STB_WEAK,
                         !is_global && source == hidden_source});
    }
}

static uint64_t first_instruction(const struct image *image, const struct frame *frame) {
    enum { FUNCTION_ALIGNMENT = 16 };
    uint64_t start = frame->range.start;
    if (frame->common->is_signal_frame) /* a byte early, for unwinders that step back from a return address */
        return start + 1;
    /* Assembly may open its entry before the long nops that align it. */
    struct cursor code = elf_loaded(&image->file, start);
    uint8_t byte = cursor_byte(&code);
    bool has_prefix = byte == 0x66;
    while (byte == 0x66 || byte == 0x2e)
        byte = cursor_byte(&code);
    bool is_padding = (has_prefix && byte == 0x90) || (byte == 0x0f && cursor_byte(&code) == 0x1f);
    const uint8_t *last = image_bytes(image, align_up(start, FUNCTION_ALIGNMENT) - 1, 1);
    return is_padding && last && (*last == 0 || *last == 0x90) ? align_up(start, FUNCTION_ALIGNMENT) : start;
}

/* glibc's clone and clone3 close their entry just before the system call, since it returns on two stacks, and open
 * another a few bytes on for the child. All of that is one function. x86-64. */
static uint64_t function_end(struct image *image, const struct frame *frame) {
    enum { LONGEST_GAP = 32 };
    uint64_t end = frame->range.end;
    const uint8_t *next = image_bytes(image, end, 2);
    if (!next || next[0] != 0x0f || next[1] != 0x05 || image_frame_at(image, end))
        return end;
    for (uint64_t at = end; at < end + LONGEST_GAP; at++)
        if (image_frame_at(image, at))
            return image_frame_at(image, at)->range.end;
    return end;
}

/* `-[Class selector:]` ranks as exported, which puts it before the compiler's `_i_Class__selector_`. */
static void add_methods(struct collector *collector) {
    struct image *image = collector->image;
    VECTOR_EACH (method, image_objc_methods(image)) {
        const char *name =
            arena_printf(&image->arena, "%c[%s %s]", method->selector[0], method->owner, method->selector + 1);
        if (code_limit(collector, method->address))
            VECTOR_PUSH(&collector->marks,
                        {method->address, 0, name, .type = STT_FUNC, .is_exported = true, .is_global = true});
    }
}

static void add_marks(struct collector *collector) {
    struct image *image = collector->image;
    const struct elf_symbols *symbols = image_full_symbols(image);
    add_symbols(collector, &image->file.dynamic_symbols, true);
    add_symbols(collector, symbols, false);
    add_methods(collector);
    VECTOR_EACH (function, image_go_table(image))
        if (symbols->count == 0 && function->name[0] && code_limit(collector, function->range.start))
            VECTOR_PUSH(&collector->marks, {function->range.start, function->range.end - function->range.start,
                                            function->name, .type = STT_FUNC, .is_global = true});
    VECTOR_EACH (frame, image_frames(image)) {
        uint64_t start = first_instruction(image, frame);
        if (start < frame->range.end && code_limit(collector, start))
            VECTOR_PUSH(&collector->marks, {start, function_end(image, frame) - start, .frame = frame});
    }
}

/* By address, then the name that a programmer would use first: `free` before `cfree` and `__libc_free`. */
static int compare_marks(const void *left, const void *right) {
    const struct mark *a = left, *b = right;
    if (a->address != b->address)
        return compare_u64(a->address, b->address);
    if (!a->name || !b->name)
        return !a->name - !b->name;
    int order = b->is_exported - a->is_exported;
    order = order ? order : (b->size > 0) - (a->size > 0);
    order = order ? order : compare_u64(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ? order : a->is_superseded - b->is_superseded;
    order = order ? order : b->is_global - a->is_global;
    order = order ? order : compare_u64(strlen(a->name), strlen(b->name));
    return order ? order : strcmp(a->name, b->name);
}

/* All the marks at one address. */
struct mark_group {
    const struct mark *items;
    size_t count;
    const struct frame *frame;
    uint64_t size; /* 0 if none tells */
    bool is_function, is_global, is_ifunc;
};

static struct mark_group gather(const struct mark *first, const struct mark *end) {
    struct mark_group group = {.items = first};
    for (const struct mark *mark = first; mark < end && mark->address == first->address; mark++) {
        group.count++;
        group.frame = mark->frame ? mark->frame : group.frame;
        if (mark->name || group.size == 0)
            group.size = MAX(group.size, mark->size);
        group.is_function |= mark->type != STT_NOTYPE;
        group.is_global |= mark->is_global;
        group.is_ifunc |= mark->type == STT_GNU_IFUNC;
    }
    return group;
}

/* Within another function, only a proper symbol where a call could arrive is a second way in. */
static bool starts_piece(const struct collector *collector, const struct mark_group *group) {
    uint64_t address = group->items[0].address;
    if (address >= collector->covered) /* a bare local label may as well name data */
        return group->is_function || group->is_global || group->size;
    if (!group->is_function || (!group->size && !group->is_global))
        return false;
    struct abi_unwind_rule rule = image_unwind_rule_at(collector->image, address);
    return group->frame || rule.kind == ABI_UNWIND_UNKNOWN || unwind_rule_is_entry(rule);
}

/* In C++, every inline function and template is weak. */
static bool is_secondary(const struct mark *mark, const char *stem) {
    return mark->type != STT_FUNC || !mark->size || mark->is_superseded ||
           ((mark->is_weak || mark->is_hidden) && stem == mark->name);
}

static void name_piece(struct image *image, struct piece *piece, const struct mark_group *group) {
    enum { REPEAT_SEARCH_LIMIT = 64 }; /* a linker that folds equal code can give one address thousands of names */
    piece->names = ARENA_ARRAY(&image->arena, struct image_name, group->count);
    VECTOR_EACH (mark, group) {
        bool wanted = mark->name != NULL;
        for (size_t i = 0; wanted && i < MIN(piece->name_count, REPEAT_SEARCH_LIMIT); i++)
            wanted = !string_equals(piece->names[i].symbol, mark->name);
        const char *stem = wanted ? demangle(&image->arena, mark->name, DEMANGLE_NAME) : NULL;
        if (wanted)
            piece->names[piece->name_count++] =
                (struct image_name){mark->name,
                                    stem,
                                    demangle_plain_method(&image->arena, mark->name, stem),
                                    mark->type == STT_GNU_IFUNC,
                                    !mark->is_global,
                                    is_secondary(mark, stem)};
    }
}

static void add_piece(struct collector *collector, const struct mark_group *group) {
    uint64_t start = group->items[0].address;
    uint64_t limit = code_limit(collector, start);
    const struct frame *around = group->size ? NULL : image_frame_at(collector->image, start);
    uint64_t size = around ? around->range.end - start : group->size;
    /* A piece that starts within another takes over the rest of it. */
    uint64_t known_end = MAX(size ? start + MIN(size, limit - start) : 0, collector->covered);
    collector->covered = known_end > start ? known_end : 0;
    if (collector->pieces->count) {
        struct piece *last = &collector->pieces->items[collector->pieces->count - 1];
        last->range.end = MIN(last->range.end, start);
    }
    struct piece piece = {.range = {start, collector->covered ? MIN(collector->covered, limit) : limit},
                          .frame = group->frame,
                          .source = group->items[0].source,
                          .is_ifunc_resolver = group->is_ifunc};
    name_piece(collector->image, &piece, group);
    VECTOR_PUSH(collector->pieces, piece);
}

void pieces_collect(struct image *image, piece_vector *pieces) {
    struct collector collector = {.image = image, .pieces = pieces};
    find_code(&collector);
    add_marks(&collector);
    VECTOR_SORT(&collector.marks, compare_marks);
    for (size_t i = 0; i < collector.marks.count;) {
        struct mark_group group = gather(&collector.marks.items[i], collector.marks.items + collector.marks.count);
        if (starts_piece(&collector, &group))
            add_piece(&collector, &group);
        else if (group.items[0].name)
            VECTOR_PUSH(&image->inner_symbols, {group.items[0].address, group.items[0].name});
        i += group.count;
    }
    pieces_guess(image, &collector.code, pieces);
    VECTOR_FREE(&collector.marks);
    VECTOR_FREE(&collector.code);
}
