#include "image/go.h"

#include "base/text.h"

#include <string.h>

#define MAGIC_GO_1_18 0xfffffff0U
#define MAGIC_GO_1_20 0xfffffff1U

enum { FLAG_OUTERMOST = 1, FLAG_SWITCHES_STACK = 2, FLAG_ASSEMBLY = 4 };

/* The header's words, after its first eight bytes. */
enum { FUNCTION_COUNT, FILE_COUNT, TEXT_START, NAMES, UNITS, FILES, VALUE_TABLES, FUNCTIONS, HEADER_WORDS };

/* Words of the runtime's `moduledata`. */
enum { MODULE_NAMES = 1, MODULE_FIRST_PC = 20, MODULE_TEXT = 22 };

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

enum verdict { UNTOLD, AGREES, DISAGREES };

struct first_growth {
    uint64_t address;
    int32_t size;
};

static bool note_growth(void *self, struct address_range range, struct abi_unwind_rule rule) {
    *(struct first_growth *)self = (struct first_growth){range.start, rule.cfa_offset - 8};
    return rule.kind == ABI_UNWIND_REGISTER && rule.cfa_offset == 8;
}

/* Where the table says that a compiled function's frame first grows, the code must have just made it grow that much. */
static enum verdict check_against_code(const struct image *image, const struct go_function *function) {
    struct first_growth growth = {0};
    if (function->flags == 0)
        go_visit_rules(function, note_growth, &growth);
    if (growth.size <= 0)
        return UNTOLD;
    uint8_t long_sub[] = {0x48, 0x81, 0xec, 0, 0, 0, 0}, push_rbp = 0x55;
    uint8_t short_sub[] = {0x48, 0x83, growth.size == 128 ? 0xc4 : 0xec, (uint8_t)growth.size}; /* or add $-128 */
    memcpy(long_sub + 3, &growth.size, sizeof(growth.size));
    const uint8_t *code = image_bytes(image, growth.address - sizeof(long_sub), sizeof(long_sub));
    bool agrees = code && ((growth.size == 8 && code[6] == push_rbp) || memcmp(code, long_sub, sizeof(long_sub)) == 0 ||
                           (growth.size <= 128 && memcmp(code + 3, short_sub, sizeof(short_sub)) == 0));
    return agrees ? AGREES : DISAGREES;
}

/* By a sample. Each function is checked again before it can be probed. */
static bool fits_code(const struct image *image, struct cursor table, uint64_t text) {
    enum { SAMPLES = 128, AGREEING_FOR_EACH_OTHER = 8 };
    uint64_t count = header_word(table, FUNCTION_COUNT), verdicts[DISAGREES + 1] = {0};
    for (uint64_t i = 0; text && i < count; i += 1 + count / SAMPLES) {
        struct go_function function = read_function(table, text, i);
        verdicts[check_against_code(image, &function)]++;
    }
    return verdicts[AGREES] > AGREEING_FOR_EACH_OTHER * verdicts[DISAGREES];
}

/* 0 unless `module`, whose first word points to the table, is the runtime's description of this file. */
static uint64_t text_of_module(struct image *image, uint64_t module, uint64_t address, struct cursor table) {
    uint64_t text = image_pointer(image, module + 8 * (uint64_t)MODULE_TEXT);
    uint64_t first = text + field_at(table, header_word(table, FUNCTIONS), 4);
    return image_pointer(image, module + 8 * (uint64_t)MODULE_NAMES) == address + header_word(table, NAMES) &&
                   image_pointer(image, module + 8 * (uint64_t)MODULE_FIRST_PC) == first
               ? text
               : 0;
}

static uint64_t text_from_module(struct image *image, uint64_t address, struct cursor table) {
    uint64_t text = 0;
    VECTOR_EACH (relocation, image_relocations(image))
        if (!text && relocation->target == address)
            text = text_of_module(image, relocation->address, address, table);
    for (size_t i = 0; i < image->facts.segment_count; i++) {
        const struct image_segment *data = &image->facts.segments[i];
        for (uint64_t at = -data->address % 8; !text && data->writable && at + 8 <= data->file_size; at += 8)
            if (memcmp(data->bytes + at, &address, sizeof(address)) == 0)
                text = text_of_module(image, data->address + at, address, table);
    }
    return text;
}

/* What the table's addresses count from, or 0. A C linker puts other code before it. From Go 1.26 the table does not
 * say, and only the runtime's data does. */
static uint64_t find_text(struct image *image, uint64_t address, struct cursor table) {
    uint64_t text = image_pointer(image, address + 8 + (uint64_t)TEXT_START * 8);
    text = text ? text : text_from_module(image, address, table);
    text = text ? text : image_symbol(image, "runtime.text");
    return fits_code(image, table, text) ? text : 0;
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
    uint64_t text = find_text(image, address, table);
    if (!text)
        return go;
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
            function->hazard =
                "its Go function table is not understood, or does not fit the code; build it with Go 1.18 or "
                "later, and do not obfuscate it";
        }
        return;
    }
    function->is_go = true;
    if ((go->flags & FLAG_ASSEMBLY) || string_ends_with(function->names[0].symbol, ".abi0"))
        function->hazard = "it is Go assembly, which may run with no goroutine or spare stack";
    else if (check_against_code(image, go) == DISAGREES)
        function->hazard = "its code is not what Go's function table says of it";
    else if (belongs_to_runtime(go->name) && !checks_its_stack(image, go->range))
        function->hazard = "it is a nosplit function of the Go runtime, which may run with no spare stack";
}
