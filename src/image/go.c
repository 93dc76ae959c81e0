#include "image/go.h"

#include "base/text.h"

#define MAGIC_GO_1_18 0xfffffff0U
#define MAGIC_GO_1_20 0xfffffff1U

enum { FLAG_OUTERMOST = 1, FLAG_SWITCHES_STACK = 2, FLAG_ASSEMBLY = 4 };

/* The header's words, after its first eight bytes. */
enum { FUNCTION_COUNT, FILE_COUNT, TEXT_START, NAMES, UNITS, FILES, VALUE_TABLES, FUNCTIONS, HEADER_WORDS };

/* Within a function's record. Go 1.20 put a line number before the flags. */
enum { RECORD_NAME = 4, RECORD_STACK_SIZES = 16, RECORD_FLAGS_1_18 = 37, RECORD_FLAGS_1_20 = 41 };

static uint64_t field_at(struct cursor base, uint64_t offset, size_t size) {
    struct cursor field = cursor_at(base, offset);
    return cursor_unsigned(&field, size);
}

static uint64_t header_word(struct cursor table, uint64_t index) {
    return field_at(table, 8 + index * 8, 8);
}

static bool is_table(struct cursor table) {
    const uint64_t shape = 0x08010000; /* two zeroes, 1-byte instruction steps, 8-byte pointers */
    uint64_t magic = field_at(table, 0, 4);
    return (magic == MAGIC_GO_1_18 || magic == MAGIC_GO_1_20) && field_at(table, 4, 4) == shape &&
           header_word(table, NAMES) >= 8 + HEADER_WORDS * 8 && header_word(table, NAMES) < header_word(table, UNITS) &&
           header_word(table, FUNCTIONS) < cursor_left(&table);
}

static uint64_t find_table(struct image *image) {
    uint64_t address = image_section(image, ".gopclntab").start;
    address = address ? address : image_section(image, ".data.rel.ro.gopclntab").start;
    address = address ? address : image_symbol(image, "runtime.pclntab");
    if (address)
        return address;
    /* A C linker merges the table into this section. */
    struct address_range data = image_section(image, ".data.rel.ro");
    for (struct cursor rest = elf_loaded(&image->file, data.start); data.start < data.end && cursor_left(&rest);) {
        if (is_table(rest))
            return data.start;
        cursor_take(&rest, 8);
        data.start += 8;
    }
    return 0;
}

/* The table is a run of pairs: the change in the value, zigzag coded, then for how many bytes it holds. */
void go_visit_rules(const struct go_function *function, unwind_visitor *visit, void *self) {
    struct cursor table = function->stack_sizes;
    struct address_range range = {0, function->range.start};
    uint32_t size = UINT32_MAX;
    for (uint32_t change; range.end < function->range.end && (change = (uint32_t)cursor_uleb(&table));) {
        size += change & 1 ? ~(change >> 1) : change >> 1;
        uint64_t end = range.end + (uint32_t)cursor_uleb(&table);
        range = (struct address_range){range.end, MIN(end, function->range.end)};
        struct abi_unwind_rule rule = {(int32_t)(size + 8), size ? -16 : ABI_UNWIND_SAME, ABI_UNWIND_SAME,
                                       ABI_UNWIND_REGISTER, ABI_RSP};
        if (function->flags & FLAG_OUTERMOST)
            rule = unwind_rule_of_kind(ABI_UNWIND_END);
        else if (function->flags & FLAG_SWITCHES_STACK)
            rule = unwind_rule_of_kind(ABI_UNWIND_UNKNOWN);
        if (!visit(self, range, rule))
            return;
    }
}

static bool note_end(void *end, struct address_range range, struct abi_unwind_rule rule) {
    (void)rule;
    *(uint64_t *)end = range.end;
    return true;
}

static struct go_function read_function(struct cursor table, uint64_t text, uint64_t index) {
    struct cursor functions = cursor_at(table, header_word(table, FUNCTIONS));
    struct cursor record = cursor_at(functions, field_at(functions, index * 8 + 4, 4));
    struct cursor name = cursor_at(table, header_word(table, NAMES) + field_at(record, RECORD_NAME, 4));
    uint64_t stack_sizes = field_at(record, RECORD_STACK_SIZES, 4);
    bool is_1_18 = field_at(table, 0, 4) == MAGIC_GO_1_18;
    struct go_function function = {
        .range = {text + field_at(functions, index * 8, 4), text + field_at(functions, index * 8 + 8, 4)},
        .name = cursor_string(&name),
        .stack_sizes = cursor_at(table, header_word(table, VALUE_TABLES) + stack_sizes),
        .flags = (uint8_t)field_at(record, is_1_18 ? RECORD_FLAGS_1_18 : RECORD_FLAGS_1_20, 1),
    };
    uint64_t end = function.range.start; /* without the padding */
    if (stack_sizes)
        go_visit_rules(&function, note_end, &end);
    function.range.end = end;
    return function;
}

const struct go_table *image_go_table(struct image *image) {
    if (image->go)
        return image->go;
    struct go_table *go = image->go = ARENA_NEW(&image->arena, struct go_table);
    uint64_t address = image->facts.is_go ? find_table(image) : 0;
    struct cursor table = elf_loaded(&image->file, address);
    uint64_t count = header_word(table, FUNCTION_COUNT);
    if (!address || !is_table(table) || count > cursor_left(&table) / 8)
        return go;
    uint64_t text = image_pointer(image, address + 8 + (uint64_t)TEXT_START * 8);
    text = text ? text : image_symbol(image, "runtime.text");
    text = text ? text : image_section(image, ".text").start;
    struct go_function *items = ARENA_ARRAY(&image->arena, struct go_function, count);
    go->items = items;
    for (uint64_t i = 0, end = 0; i < count; i++) {
        struct go_function function = read_function(table, text, i);
        if (function.range.start >= end && function.range.end > function.range.start &&
            image_is_code(image, function.range.start) && image_is_code(image, function.range.end - 1)) {
            items[go->count++] = function;
            end = function.range.end;
        }
    }
    return go;
}

const struct go_function *image_go_function_at(struct image *image, uint64_t address) {
    const struct go_table *go = image_go_table(image);
    const struct go_function *function = VECTOR_FIND(go, address);
    return function && range_holds(function->range, address) ? function : NULL;
}

/* The prologue compares rsp, or r12 for a large frame, with one of the two stack limits of the goroutine in r14. */
static bool checks_its_stack(const struct image *image, struct address_range range) {
    size_t size = MIN(range.end - range.start, 24);
    const uint8_t *code = image_bytes(image, range.start, size);
    for (size_t i = 0; code && i + 4 <= size; i++)
        if ((code[i] | 4) == 0x4d && code[i + 1] == 0x3b && code[i + 2] == 0x66 && (code[i + 3] | 8) == 0x18)
            return true;
    return false;
}

static bool belongs_to_runtime(const char *name) {
    static const char *const prefixes[] = {"runtime.", "runtime/internal/", "runtime/cgo.", "internal/runtime/",
                                           "syscall."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (string_starts_with(name, prefixes[i]))
            return true;
    return false;
}

void go_classify(struct image *image, struct image_function *function) {
    uint64_t entry = function->ranges[0].start;
    const struct go_function *go = image_go_function_at(image, entry);
    if (!go) {
        if (image_go_table(image)->count == 0 && !image_frame_at(image, entry)) {
            function->is_go = true;
            function->hazard = "its Go function table is not understood; build it with Go 1.18 or later";
        }
        return;
    }
    function->is_go = true;
    if ((go->flags & FLAG_ASSEMBLY) || string_ends_with(function->names[0].symbol, ".abi0"))
        function->hazard = "it is Go assembly, which may run with no goroutine or spare stack";
    else if (belongs_to_runtime(go->name) && !checks_its_stack(image, go->range))
        function->hazard = "it is a nosplit function of the Go runtime, which may run with no spare stack";
}
