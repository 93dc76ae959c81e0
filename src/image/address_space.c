#include "image/address_space.h"

#include "image/debug_info.h"
#include "image/perf_map.h"
#include "image/private.h"

struct mapping {
    struct address_range range;
    struct image *image;
    uint64_t bias;
};

struct address_space {
    VECTOR(struct mapping)
    mappings; /* oldest first: an unloaded module keeps its names until another takes its place */
    struct perf_map *perf_map;
    struct address_name (*namer)(void *self, uint64_t address);
    void *namer_self;
};

struct address_space *address_space_open(void) {
    return memory_alloc(1, sizeof(struct address_space));
}

void address_space_close(struct address_space *space) {
    if (!space)
        return;
    perf_map_close(space->perf_map);
    VECTOR_FREE(&space->mappings);
    free(space);
}

void address_space_add(struct address_space *space, struct image *image, uint64_t bias) {
    struct address_range extent = image_facts(image)->extent;
    address_space_add_part(space, image, bias, extent.start + bias, extent.end + bias);
}

void address_space_add_part(struct address_space *space, struct image *image, uint64_t bias, uint64_t start,
                            uint64_t end) {
    VECTOR_PUSH(&space->mappings, {{start, end}, image, bias});
}

bool address_space_finish(struct address_space *space) {
    if (space->perf_map && !perf_map_finish(space->perf_map)) {
        perf_map_close(space->perf_map);
        space->perf_map = NULL;
    }
    return !space->perf_map;
}

void address_space_use_perf_map(struct address_space *space, int root, pid_t inner_pid) {
    if (!space->perf_map)
        space->perf_map = perf_map_open(root, inner_pid);
}

void address_space_use_namer(struct address_space *space, struct address_name (*name)(void *self, uint64_t address),
                             void *self) {
    space->namer = name;
    space->namer_self = self;
}

static const struct mapping *mapping_at(const struct address_space *space, uint64_t address) {
    for (size_t i = space->mappings.count; i > 0; i--)
        if (range_holds(space->mappings.items[i - 1].range, address))
            return &space->mappings.items[i - 1];
    return NULL;
}

struct image *address_space_image(const struct address_space *space, uint64_t address, uint64_t *bias) {
    const struct mapping *mapping = mapping_at(space, address);
    *bias = mapping ? mapping->bias : 0;
    return mapping ? mapping->image : NULL;
}

static struct address_name name_generated(struct address_space *space, uint64_t address) {
    if (address == ADDRESS_MARK_KERNEL || address == ADDRESS_MARK_BLOCKED || address == ADDRESS_MARK_DOWSE) {
        const char *mark = address == ADDRESS_MARK_KERNEL  ? "[kernel]"
                           : address == ADDRESS_MARK_DOWSE ? "[dowse]"
                                                           : "[blocked]";
        return (struct address_name){.function = mark, .function_start = address};
    }
    if (space->namer)
        return space->namer(space->namer_self, address);
    const struct perf_symbol *symbol = space->perf_map ? perf_map_find(space->perf_map, address) : NULL;
    if (!symbol)
        return (struct address_name){0};
    return (struct address_name){.module = "[jit]", .function = symbol->name, .function_start = symbol->range.start};
}

/* Assembly outside every function, such as the loader's start, goes by the label before it. */
static const struct label *label_before(struct image *image, uint64_t address) {
    const struct label *label = VECTOR_FIND(&image->inner_symbols, address);
    const struct owned_range *last = VECTOR_FIND(&image->owners, address);
    return label && image_is_code(image, address) && (!last || last->range.end <= label->address) ? label : NULL;
}

struct address_name address_space_name(struct address_space *space, uint64_t address) {
    const struct mapping *mapping = mapping_at(space, address);
    if (!mapping)
        return name_generated(space, address);
    struct address_name name = {.module = image_facts(mapping->image)->name, .module_start = mapping->range.start};
    const struct image_function *function = image_function_at(mapping->image, address - mapping->bias);
    function = function && function->is_guessed ? NULL : function;
    const struct label *label = function ? NULL : label_before(mapping->image, address - mapping->bias);
    const struct image_symbol_entry *variable =
        function || label ? NULL : image_variable_at(mapping->image, address - mapping->bias);
    if (variable) {
        name.function = variable->name;
        name.function_start = variable->address + mapping->bias;
    } else if (label) {
        name.function = label->name;
        name.function_start = label->address + mapping->bias;
    } else if (function) {
        name.function = function->is_folded ? function->sharing->name : function->names[0].shown;
        name.function_start = function->ranges[0].start + mapping->bias;
    }
    return name;
}

size_t address_space_frames(struct address_space *space, uint64_t address,
                            struct address_name frames[ADDRESS_INLINE_LIMIT]) {
    struct address_name outermost = frames[0] = address_space_name(space, address);
    const struct mapping *mapping = mapping_at(space, address);
    if (!mapping)
        return 1;
    struct source_position position = debug_position_at(mapping->image, address - mapping->bias);
    const struct debug_scope *scope = debug_scope_at(mapping->image, address - mapping->bias);
    size_t count = 0;
    for (; scope && scope->caller; scope = scope->caller) {
        if (count < ADDRESS_INLINE_LIMIT - 1) {
            frames[count] = outermost;
            frames[count].function = scope->name;
            frames[count].file = position.file;
            frames[count].line = position.line;
            frames[count++].is_inlined = true;
        }
        position = debug_call_position(scope);
    }
    outermost.file = position.file;
    outermost.line = position.line;
    frames[count] = outermost;
    return count + 1;
}
