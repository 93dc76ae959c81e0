/* Builds the table of functions from the pieces of code. */
#include "image/demangle.h"
#include "image/go.h"
#include "image/pieces.h"

#include "base/text.h"

#include <inttypes.h>

static bool is_signal_stub(struct image *image, const struct piece *piece) {
    enum { LONGEST_STUB = 16 };
    if (piece->frame)
        return piece->frame->common->is_signal_frame;
    return piece->range.end - piece->range.start <= LONGEST_STUB &&
           image_unwind_rule_at(image, piece->range.start).kind == ABI_UNWIND_SIGNAL;
}

static struct image_function function_of(struct image *image, struct piece *piece, struct address_range *ranges) {
    struct image_function function = {.ranges = ranges,
                                      .range_count = 1,
                                      .names = piece->names,
                                      .name_count = MAX(piece->name_count, 1),
                                      .is_ifunc_resolver = piece->is_ifunc_resolver,
                                      .is_anonymous = piece->name_count == 0,
                                      .is_guessed = piece->is_guessed,
                                      .is_signal_stub = is_signal_stub(image, piece)};
    ranges[0] = piece->range;
    if (function.is_anonymous) {
        const char *name = arena_printf(&image->arena, "sub_%" PRIx64, piece->range.start);
        piece->names[0] = (struct image_name){.symbol = name, .stem = name, .shown = name};
    }
    if (image->facts.is_go)
        go_classify(image, &function);
    if (function.is_signal_stub)
        function.hazard = "it is the signal return stub, which unwinders recognise by its bytes";
    return function;
}

static void build_functions(struct image *image, piece_vector *pieces) {
    struct slot {
        size_t part_count;
        struct image_function *function;
        struct address_range *ranges;
    } *slots = memory_alloc(pieces->count + 1, sizeof(*slots));
    VECTOR_EACH (piece, pieces)
        if (piece->parent)
            slots[piece->parent - pieces->items].part_count++;
    struct image_function *functions = ARENA_ARRAY(&image->arena, struct image_function, pieces->count);
    struct address_range *ranges = ARENA_ARRAY(&image->arena, struct address_range, pieces->count);
    image->functions.items = functions;
    for (size_t i = 0; i < pieces->count; i++) {
        if (pieces->items[i].parent)
            continue;
        slots[i].function = &functions[image->functions.count++];
        slots[i].ranges = ranges;
        *slots[i].function = function_of(image, &pieces->items[i], ranges);
        ranges += 1 + slots[i].part_count;
    }
    image->owners.items = ARENA_ARRAY(&image->arena, struct owned_range, pieces->count);
    VECTOR_EACH (piece, pieces) {
        const struct slot *owner = &slots[(piece->parent ? piece->parent : piece) - pieces->items];
        if (piece->parent)
            owner->ranges[owner->function->range_count++] = piece->range;
        image->owners.items[image->owners.count++] = (struct owned_range){piece->range, owner->function};
    }
    free(slots);
    functions_find_sharing(image, functions, image->functions.count);
}

struct namesake {
    struct image_name *name;
    struct namesake *next;
};

/* Variants of a constructor, and statics of one signature, are no overloads. */
static void show_parameters(struct image *image, const struct namesake *first) {
    bool differ = false;
    for (const struct namesake *each = first; each; each = each->next) {
        each->name->shown = demangle(&image->arena, each->name->symbol, DEMANGLE_OVERLOAD);
        differ |= !string_equals(each->name->shown, first->name->shown);
    }
    for (const struct namesake *each = first; each && !differ; each = each->next)
        each->name->shown = each->name->stem;
}

static void tell_overloads_apart(struct image *image, const piece_vector *pieces) {
    struct map by_stem = {0};
    struct arena arena = {0};
    VECTOR_EACH (piece, pieces) {
        for (struct image_name *name = piece->names; !piece->parent && name < piece->names + piece->name_count;
             name++) {
            if (name->stem == name->symbol || demangle_is_rust(name->symbol))
                continue;
            struct map_entry *entry = map_insert(&by_stem, name->stem, strlen(name->stem));
            entry->value = arena_copy(&arena, &(struct namesake){name, entry->value}, sizeof(struct namesake));
        }
    }
    MAP_EACH (entry, &by_stem)
        if (((const struct namesake *)entry->value)->next)
            show_parameters(image, entry->value);
    map_free(&by_stem);
    arena_free(&arena);
}

void image_set_decoder(struct image *image, image_decoder *decoder) {
    image->decoder = decoder;
}

const struct image_functions *image_functions(struct image *image) {
    if (!image->have.functions) {
        image->have.functions = true;
        piece_vector pieces = {0};
        pieces_collect(image, &pieces);
        pieces_join_cold(image, &pieces);
        tell_overloads_apart(image, &pieces);
        build_functions(image, &pieces);
        VECTOR_FREE(&pieces);
    }
    return &image->functions;
}

bool image_is_stripped(struct image *image) {
    return !image->facts.is_go && image_full_symbols(image)->count == 0;
}

const struct image_function *image_function_at(struct image *image, uint64_t address) {
    image_functions(image);
    const struct owned_range *owner = VECTOR_FIND(&image->owners, address);
    return owner && range_holds(owner->range, address) ? owner->function : NULL;
}
