#include "image/objc.h"

#include "base/map.h"
#include "base/text.h"
#include "image/private.h"

#include <ctype.h>

/* Byte offsets in the runtime's structures. */
enum {
    MODULE_VERSION = 8,
    MODULE_SIZE = 32,
    MODULE_SYMBOLS = 24,
    SYMBOLS_COUNTS = 16,
    SYMBOLS_DEFINITIONS = 24,
    CLASS_METACLASS = 0,
    CLASS_SUPERCLASS = 8,
    CLASS_NAME = 16,
    CLASS_METHODS = 56,
    CATEGORY_NAME = 0,
    CATEGORY_CLASS_NAME = 8,
    CATEGORY_INSTANCE_METHODS = 16,
    CATEGORY_CLASS_METHODS = 24,
    LIST_COUNT = 8,
    LIST_METHODS = 16,
    METHOD_TYPES = 8,
    METHOD_CODE = 16,
    METHOD_SIZE = 24,
};

struct objc_reader {
    struct image *image;
    struct map seen; /* addresses of the tables already read, so that damage cannot multiply the work */
    VECTOR(struct objc_method) methods;
    address_vector roots;
};

static bool is_first_visit(struct objc_reader *reader, uint64_t address) {
    struct map_entry *entry = map_insert(&reader->seen, &address, sizeof(address));
    bool is_first = address && !entry->value;
    entry->value = reader;
    return is_first;
}

static const char *string_at(struct image *image, uint64_t pointer_address) {
    uint64_t address = image_pointer(image, pointer_address);
    return address ? image_string(image, address) : NULL;
}

/* In the file, a class has at most one list: the runtime chains on the others. */
static void read_methods(struct objc_reader *reader, uint64_t pointer_address, const char *owner, char sign) {
    struct image *image = reader->image;
    uint64_t list = image_pointer(image, pointer_address);
    struct cursor header = elf_loaded(&image->file, list + LIST_COUNT);
    uint64_t count = cursor_unsigned(&header, 4);
    if (!is_first_visit(reader, list) || !image_bytes(image, list + LIST_METHODS, count * METHOD_SIZE))
        return;
    for (uint64_t method = list + LIST_METHODS; count > 0; count--, method += METHOD_SIZE) {
        const char *selector = string_at(image, method);
        const char *types = string_at(image, method + METHOD_TYPES);
        uint64_t code = image_pointer(image, method + METHOD_CODE);
        if (selector && types && image_is_code(image, code))
            VECTOR_PUSH_IN(&image->arena, &reader->methods,
                           {code, owner, arena_printf(&image->arena, "%c%s", sign, selector), types});
    }
}

static void read_class(struct objc_reader *reader, uint64_t class) {
    const char *name = string_at(reader->image, class + CLASS_NAME);
    if (!name)
        return;
    if (!image_pointer(reader->image, class + CLASS_SUPERCLASS))
        VECTOR_PUSH_IN(&reader->image->arena, &reader->roots, class);
    read_methods(reader, class + CLASS_METHODS, name, '-');
    read_methods(reader, image_pointer(reader->image, class + CLASS_METACLASS) + CLASS_METHODS, name, '+');
}

static void read_category(struct objc_reader *reader, uint64_t category) {
    const char *name = string_at(reader->image, category + CATEGORY_NAME);
    const char *class_name = string_at(reader->image, category + CATEGORY_CLASS_NAME);
    if (!name || !class_name)
        return;
    const char *owner = arena_printf(&reader->image->arena, "%s(%s)", class_name, name);
    read_methods(reader, category + CATEGORY_INSTANCE_METHODS, owner, '-');
    read_methods(reader, category + CATEGORY_CLASS_METHODS, owner, '+');
}

static void read_module(struct objc_reader *reader, uint64_t module) {
    uint64_t symbols = image_pointer(reader->image, module + MODULE_SYMBOLS);
    struct cursor counts = elf_loaded(&reader->image->file, symbols + SYMBOLS_COUNTS);
    uint64_t classes = cursor_unsigned(&counts, 2);
    uint64_t all = classes + cursor_unsigned(&counts, 2);
    if (!is_first_visit(reader, symbols) || !image_bytes(reader->image, symbols + SYMBOLS_DEFINITIONS, all * 8))
        return;
    for (uint64_t i = 0; i < all; i++) {
        uint64_t definition = image_pointer(reader->image, symbols + SYMBOLS_DEFINITIONS + i * 8);
        if (is_first_visit(reader, definition))
            (i < classes ? read_class : read_category)(reader, definition);
    }
}

/* Modules have no section of their own. Each starts with the ABI's version and its own size. */
static void find_modules(struct objc_reader *reader, const struct image_segment *segment) {
    static const uint64_t start[] = {MODULE_VERSION, MODULE_SIZE};
    for (uint64_t offset = -segment->address % 8; offset + MODULE_SIZE <= segment->file_size; offset += 8)
        if (memcmp(segment->bytes + offset, start, sizeof(start)) == 0)
            read_module(reader, segment->address + offset);
}

static bool has_objc(struct image *image) {
    const struct elf_symbols *table = &image->file.dynamic_symbols;
    VECTOR_EACH (symbol, table)
        if (string_equals(elf_symbol_name(table, symbol), "__objc_exec_class"))
            return true;
    if (image->file.symbols.count)
        return image_symbol(image, "__objc_exec_class") != 0;
    /* Linked statically and stripped, the runtime still has its messages. */
    static const char message[] = "doesn't match runtime";
    return !elf_dynamic(&image->file, DT_NEEDED) &&
           memmem(image->file.bytes, image->file.size, message, strlen(message));
}

const struct objc_methods *image_objc_methods(struct image *image) {
    if (image->objc)
        return image->objc;
    struct objc_reader reader = {.image = image};
    bool wanted = has_objc(image);
    for (size_t i = 0; wanted && i < image->facts.segment_count; i++)
        if (image->facts.segments[i].writable)
            find_modules(&reader, &image->facts.segments[i]);
    map_free(&reader.seen);
    VECTOR_SORT_BY_ADDRESS(&reader.methods);
    image->objc = ARENA_NEW(&image->arena, struct objc_methods);
    *image->objc =
        (struct objc_methods){reader.methods.items, reader.methods.count, reader.roots.items, reader.roots.count};
    return image->objc;
}

const struct objc_method *image_objc_method_at(struct image *image, uint64_t address) {
    const struct objc_method *method = VECTOR_FIND(image_objc_methods(image), address);
    return method && method->address == address ? method : NULL;
}

struct layout {
    uint64_t size, alignment;
};

enum { NESTING_LIMIT = 32, LARGEST_IN_REGISTERS = 16 };

static struct layout read_type(const char **next, int depth);

static uint64_t read_number(const char **next) {
    uint64_t number = 0;
    for (; isdigit((unsigned char)**next); ++*next)
        number = MIN(number * 10 + (uint64_t)(**next - '0'), UINT16_MAX);
    return number;
}

/* {name=members} or (name=members). A bit-field is `b`, its position in bits, its type and its width. */
static struct layout read_members(const char **next, char closer, int depth) {
    struct layout whole = {0, 1};
    *next += strcspn(*next, (char[]){'=', closer, '\0'});
    for (*next += **next == '='; **next && **next != closer;) {
        bool is_bits = **next == 'b';
        *next += is_bits;
        uint64_t bits = is_bits ? read_number(next) : 0;
        struct layout member = read_type(next, depth + 1);
        uint64_t offset = closer == '}' ? align_up(whole.size, member.alignment) : 0;
        uint64_t end = is_bits ? (bits + read_number(next) + 7) / 8 : offset + member.size;
        whole = (struct layout){MAX(whole.size, end), MAX(whole.alignment, member.alignment)};
    }
    *next += **next == closer;
    return (struct layout){align_up(whole.size, whole.alignment), whole.alignment};
}

static struct layout scalar_layout(char code) {
    static const char *const codes_by_size[] = {"cCB", "sS", "iIf", "", "DtT"};
    for (size_t i = 0; i < COUNT_OF(codes_by_size); i++)
        if (strchr(codes_by_size[i], code))
            return (struct layout){1U << i, 1U << i};
    return (struct layout){8, 8};
}

static struct layout read_type(const char **next, int depth) {
    *next += depth > NESTING_LIMIT ? strlen(*next) : strspn(*next, "rnNoORV|");
    char code = **next;
    *next += code != '\0';
    if (code == '{' || code == '(')
        return read_members(next, code == '{' ? '}' : ')', depth);
    if (code == '^')
        read_type(next, depth + 1);
    if (code != '[' && code != 'j')
        return scalar_layout(code);
    uint64_t count = code == 'j' ? 2 : read_number(next); /* `j` is a complex number */
    struct layout element = read_type(next, depth + 1);
    *next += code == '[' && **next == ']';
    return (struct layout){count * element.size, element.alignment};
}

bool objc_returns_in_memory(const char *types) {
    types += strspn(types, "rnNoORV|");
    return (types[0] == '{' || types[0] == '(') && read_type(&types, 0).size > LARGEST_IN_REGISTERS;
}
