#include "consume/symbols.h"

#include "base/text.h"

#include <inttypes.h>

static const char *describe(struct arena *arena, const struct address_name *name, uint64_t address,
                            enum ir_symbol_style style) {
    if (!name->module)
        return name->function ? name->function : arena_printf(arena, "0x%" PRIx64, address);
    if (style == IR_SYMBOL_MODULE)
        return name->module;
    if (!name->function)
        return arena_printf(arena, "%s`0x%" PRIx64, name->module, address);
    if (name->is_inlined)
        return arena_printf(arena, "%s`%s [inlined]", name->module, name->function);
    if (style == IR_SYMBOL_FUNCTION || address <= name->function_start)
        return arena_printf(arena, "%s`%s", name->module, name->function);
    return arena_printf(arena, "%s`%s+0x%" PRIx64, name->module, name->function, address - name->function_start);
}

const struct symbol *symbols_name(struct symbols *symbols, uint64_t space, uint64_t address,
                                  enum ir_symbol_style style) {
    uint64_t key[] = {space, address, style};
    struct map_entry *known = map_insert(&symbols->addresses, key, sizeof(key));
    if (known->value)
        return known->value;
    struct address_space *found = trace_address_space(symbols->names, space);
    struct address_name name = found ? address_space_name(found, address) : (struct address_name){0};
    struct symbol symbol = {describe(&symbols->arena, &name, address, style), {space, address}};
    struct map_entry *alike = map_insert(&symbols->texts[style], symbol.text, strlen(symbol.text));
    if (!alike->value)
        alike->value = arena_copy(&symbols->arena, &symbol, sizeof(symbol));
    known->value = alike->value;
    return known->value;
}

/* The frames at one address. The last has no text. */
static const struct stack_frame *name_frame(struct symbols *symbols, uint32_t space, const struct trace_frame *frame) {
    uint64_t key[] = {space, frame->address, frame->is_return_address};
    struct map_entry *known = map_insert(&symbols->frames, key, sizeof(key));
    if (known->value)
        return known->value;
    struct address_name names[ADDRESS_INLINE_LIMIT] = {0};
    struct address_space *found = trace_address_space(symbols->names, space);
    size_t count = found ? address_space_frames(found, frame->address - frame->is_return_address, names) : 1;
    struct stack_frame *frames = ARENA_ARRAY(&symbols->arena, struct stack_frame, count + 1);
    for (size_t i = 0; i < count; i++) {
        const char *text = describe(&symbols->arena, &names[i], frame->address, IR_SYMBOL_ADDRESS);
        frames[i] = (struct stack_frame){text, frame->address, names[i]};
    }
    known->value = frames;
    return frames;
}

const struct named_stack *symbols_stack(struct symbols *symbols, uint64_t id) {
    struct map_entry *known = map_insert(&symbols->stacks, &id, sizeof(id));
    if (known->value)
        return known->value;
    struct named_stack *named = ARENA_NEW(&symbols->arena, struct named_stack);
    known->value = named;
    struct trace_stack stack;
    if (!symbols->names->stack(symbols->names->self, id, &stack)) {
        named->cut_short = id != 0;
        return named;
    }
    named->cut_short = stack.cut_short;
    for (size_t i = 0; i < MIN(stack.count, (size_t)TRACE_STACK_LIMIT); i++)
        for (const struct stack_frame *at = name_frame(symbols, stack.address_space, &stack.frames[i]); at->text; at++)
            VECTOR_PUSH_IN(&symbols->arena, &named->frames, at);
    return named;
}

static void append_place(struct text *places, struct address_space *space, const struct trace_frame *frame) {
    uint64_t bias = 0;
    const struct image *image =
        space ? address_space_image(space, frame->address - frame->is_return_address, &bias) : NULL;
    uint64_t place[] = {(uintptr_t)image | frame->is_return_address, frame->address - (image ? bias : 0)};
    text_append(places, (const char *)place, sizeof(place));
    /* Generated code in two processes may have one address. */
    const char *function = space && !image ? address_space_name(space, frame->address).function : NULL;
    if (function)
        text_append(places, function, strlen(function) + 1);
}

const uint64_t *symbols_first_stack(struct symbols *symbols, uint64_t id) {
    struct map_entry *known = map_insert(&symbols->first_stacks, &id, sizeof(id));
    if (known->value)
        return known->value;
    known->value = arena_copy(&symbols->arena, &id, sizeof(id));
    struct trace_stack stack;
    if (!symbols->names->stack(symbols->names->self, id, &stack))
        return known->value;
    struct text places = {0};
    struct address_space *space = trace_address_space(symbols->names, stack.address_space);
    text_append_char(&places, stack.cut_short);
    for (size_t i = 0; i < MIN(stack.count, (size_t)TRACE_STACK_LIMIT); i++)
        append_place(&places, space, &stack.frames[i]);
    struct map_entry *alike = map_insert(&symbols->stacks_by_place, places.bytes, places.length);
    text_free(&places);
    return known->value = alike->value = alike->value ?: known->value;
}

const struct probe_name *symbols_probe(const struct symbols *symbols, uint32_t id) {
    static const struct probe_name unknown = {.fields = {"?", "?", "?", "?"}};
    const struct probe_name *name = symbols->names->probe(symbols->names->self, id);
    return name ? name : &unknown;
}

void symbols_free(struct symbols *symbols) {
    map_free(&symbols->addresses);
    for (size_t i = 0; i < COUNT_OF(symbols->texts); i++)
        map_free(&symbols->texts[i]);
    map_free(&symbols->frames);
    map_free(&symbols->stacks);
    map_free(&symbols->first_stacks);
    map_free(&symbols->stacks_by_place);
    arena_free(&symbols->arena);
}
