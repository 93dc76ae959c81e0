#include "engine/module_file.h"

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

struct module_file *module_file_open(struct image *image) {
    struct module_file *file = memory_alloc(1, sizeof(*file));
    file->image = image;
    file->reader = (struct code_reader){
        .self = file, .instructions = read_instructions, .ifunc_choices = read_ifunc_choices, .steps = read_steps};
    return file;
}

void module_file_close(struct module_file *file) {
    if (file->code)
        code_close(file->code);
    image_close(file->image);
    arena_free(&file->arena);
    free(file);
}

static int frame_is_gone(void *self, uint64_t address) {
    struct abi_unwind_rule rule = image_unwind_rule_at(self, address);
    if (rule.kind == ABI_UNWIND_UNKNOWN || rule.kind == ABI_UNWIND_END)
        return -1;
    return rule.kind == ABI_UNWIND_REGISTER && rule.cfa_register == ABI_RSP && rule.cfa_offset == 8;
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
    file->source = (struct code_source){.segments = segments,
                                        .segment_count = facts->segment_count,
                                        .functions = functions,
                                        .function_count = known->count,
                                        .labels = image_code_labels(file->image),
                                        .fixed = (const struct code_range *)fixed.items,
                                        .fixed_count = fixed.count,
                                        .is_position_dependent = facts->extent.start != 0,
                                        .frame_is_gone = frame_is_gone,
                                        .self = file->image};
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
    return other && !other->hazard && (!other->is_anonymous || other->ranges[0].start % 16 == 0) ? other : NULL;
}
