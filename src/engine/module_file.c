#include "engine/module_file.h"

#include "image/debug_info.h"

#include <string.h>

_Static_assert(sizeof(struct code_range) == sizeof(struct address_range), "the decoder reads the image's ranges");

static void read_instructions(void *self, const struct image_function *function, address_vector *starts) {
    code_instructions(module_file_code(self), module_file_index(self, function), starts);
}

static void read_ifunc_choices(void *self, const struct image_function *resolver, address_vector *entries) {
    code_ifunc_choices(module_file_code(self), module_file_index(self, resolver), entries);
}

static void read_steps(void *self, const struct image_function *function, flow_step_vector *steps) {
    code_steps(module_file_code(self), module_file_index(self, function), steps);
}

static bool result_is_read(void *self, uint64_t entry, bool is_float, address_vector *heirs) {
    return code_result_is_read(module_file_code(self), entry, is_float, heirs);
}

struct module_file *module_file_open(struct image *image) {
    struct module_file *file = memory_alloc(1, sizeof(*file));
    file->image = image;
    image_set_decoder(image, code_decode_step);
    file->reader = (struct code_reader){.self = file,
                                        .instructions = read_instructions,
                                        .ifunc_choices = read_ifunc_choices,
                                        .steps = read_steps,
                                        .result_is_read = result_is_read};
    return file;
}

void module_file_close(struct module_file *file) {
    if (file->code)
        code_close(file->code);
    image_close(file->image);
    VECTOR_FREE(&file->known.unasked);
    arena_free(&file->arena);
    free(file);
}

static int frame_is_gone(void *self, uint64_t address) {
    struct abi_unwind_rule rule = image_unwind_rule_at(((struct module_file *)self)->image, address);
    if (rule.kind == ABI_UNWIND_UNKNOWN || rule.kind == ABI_UNWIND_END)
        return -1;
    return rule.kind == ABI_UNWIND_REGISTER && rule.cfa_register == ABI_RSP && rule.cfa_offset == 8;
}

static const char *known_untouchable(void *self, uint64_t address) {
    struct module_file *file = self;
    return known_ranges_reason(&file->known, file->image, address);
}

static const char *name_of(void *self, uint64_t address) {
    struct image *image = ((struct module_file *)self)->image;
    const struct image_function *function = image_function_at(image, address);
    const char *imported = function ? NULL : image_lazy_symbol(image, address);
    if (!function && !imported)
        function = image_function_at(image, image_ifunc_resolver(image, address));
    return function ? function->names[0].shown : imported;
}

static uint64_t pointer_at(void *self, uint64_t address) {
    return image_pointer(((struct module_file *)self)->image, address);
}

static const struct code_pointer *relocations(void *self, size_t *count) {
    return (const struct code_pointer *)image_relocated_words(((struct module_file *)self)->image, count);
}

/* Every run patches glibc, and would pay for searching it. libglvnd copies its stubs only to put them back. */
static bool is_known_harmless(struct image *image) {
    const char *name = image_facts(image)->name;
    return string_equals(name, "libc.so.6") || string_starts_with(name, "ld-linux") ||
           image_section(image, "wtext").start;
}

static void read_statements(void *self, uint64_t start, uint64_t end, address_vector *starts) {
    debug_statements_within(((struct module_file *)self)->image, (struct address_range){start, end}, starts);
}

struct code *module_file_code(struct module_file *file) {
    if (file->code)
        return file->code;
    const struct image_facts *facts = image_facts(file->image);
    struct code_segment *segments = ARENA_ARRAY(&file->arena, struct code_segment, facts->segment_count);
    for (size_t i = 0; i < facts->segment_count; i++) {
        const struct image_segment *segment = &facts->segments[i];
        segments[i] = (struct code_segment){segment->address, segment->file_size, segment->bytes, segment->executable};
    }
    const struct image_functions *known = image_functions(file->image);
    struct code_function *functions = ARENA_ARRAY(&file->arena, struct code_function, known->count);
    for (size_t i = 0; i < known->count; i++)
        functions[i] = (struct code_function){.ranges = (const struct code_range *)known->items[i].ranges,
                                              .range_count = known->items[i].range_count,
                                              .is_go = known->items[i].is_go};
    struct image_ranges fixed = image_fixed_code(file->image);
    struct address_range offset_table = image_section(file->image, ".got");
    file->source = (struct code_source){.segments = segments,
                                        .segment_count = facts->segment_count,
                                        .functions = functions,
                                        .function_count = known->count,
                                        .labels = image_code_labels(file->image),
                                        .fixed = (const struct code_range *)fixed.items,
                                        .fixed_count = fixed.count,
                                        .is_position_dependent = facts->extent.start != 0,
                                        .frame_is_gone = frame_is_gone,
                                        .statements = read_statements,
                                        .known_untouchable = is_known_harmless(file->image) ? NULL : known_untouchable,
                                        .name_of = name_of,
                                        .pointer_at = pointer_at,
                                        .relocations = relocations,
                                        .offset_table = {offset_table.start, offset_table.end},
                                        .self = file};
    file->code = code_open(&file->source);
    return file->code;
}

size_t module_file_index(struct module_file *file, const struct image_function *function) {
    return (size_t)(function - image_functions(file->image)->items);
}

const struct image_function *module_file_function(struct module_file *file, size_t index) {
    return &image_functions(file->image)->items[index];
}

bool module_file_mentions(struct module_file *file, const char *text) {
    const struct image_facts *facts = image_facts(file->image);
    for (size_t i = facts->segment_count; i-- > 0;)
        if (memmem(facts->segments[i].bytes, facts->segments[i].file_size, text, strlen(text)))
            return true;
    return false;
}

/* Nameless and unaligned, it is more likely a cold part on its way back. */
const struct image_function *module_file_intruder(const struct module_file *file, uint64_t jump) {
    const struct image_function *other = image_function_at(file->image, jump);
    return other && !other->hazard && !other->is_guessed && (!other->is_anonymous || other->ranges[0].start % 16 == 0)
               ? other
               : NULL;
}
