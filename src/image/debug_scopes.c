/* The tree of functions and inlined calls in each unit. */
#include "image/debug_private.h"

#include "base/text.h"
#include "image/demangle.h"

static void name_scope(struct image *image, struct scope *scope) {
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(&scope->die, DW_AT_linkage_name, &attribute));
    if (!symbol)
        symbol = dwarf_formstring(dwarf_attr_integrate(&scope->die, DW_AT_MIPS_linkage_name, &attribute));
    const char *plain = dwarf_diename(&scope->die);
    scope->public.name = plain ? plain : "";
    scope->public.symbol = symbol ? symbol : scope->public.name;
    if (!symbol)
        return;
    struct map_entry *known = map_insert(&image->debug_info->names, (const void *)&symbol, sizeof(symbol));
    if (!known->value)
        known->value = (void *)demangle(&image->arena, symbol, DEMANGLE_NAME);
    if (known->value != symbol || !plain) /* else it is an assembler name, such as glibc's `__GI_strlen` */
        scope->public.name = known->value;
}

/* NULL if it has no code, as when the linker discarded it. */
static struct scope *add_scope(struct image *image, struct unit *unit, Dwarf_Die *die, const struct scope *caller) {
    range_vector ranges = {0};
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start && start < end && image_is_code(image, start))
            VECTOR_PUSH_IN(&image->arena, &ranges, {start, end});
    if (ranges.count == 0 && !(caller && dwarf_hasattr(die, DW_AT_entry_pc)))
        return NULL;
    struct scope *scope = ARENA_NEW(&image->arena, struct scope);
    *scope = (struct scope){.die = *die, .unit = unit, .index = unit->scopes.count};
    scope->public.ranges = ranges.items;
    scope->public.range_count = ranges.count;
    scope->public.caller = caller ? &caller->public : NULL;
    name_scope(image, scope);
    VECTOR_PUSH_IN(&image->arena, &unit->scopes, scope);
    for (size_t i = 0; !caller && i < ranges.count; i++)
        VECTOR_PUSH_IN(&image->arena, &unit->functions, {ranges.items[i], scope});
    return scope;
}

/* Classes are searched only within functions, where gcc puts the code of lambdas, and in Rust. */
static bool may_hold_code(int tag, bool within_function, struct unit *unit) {
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type)
        return within_function || dwarf_srclang(&unit->contents) == DW_LANG_Rust;
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
           tag == DW_TAG_catch_block;
}

struct walk {
    const struct scope *around;
    bool within_function;
    int depth;
};

static void read_children(struct image *image, struct unit *unit, Dwarf_Die *parent, struct walk walk) {
    if (walk.depth++ > DEBUG_DEPTH_LIMIT)
        return;
    DIE_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(child);
        if (tag == DW_TAG_subprogram || (tag == DW_TAG_inlined_subroutine && walk.around)) {
            struct scope *scope = add_scope(image, unit, child, tag == DW_TAG_subprogram ? NULL : walk.around);
            const struct scope *around = scope || tag == DW_TAG_subprogram ? scope : walk.around;
            read_children(image, unit, child, (struct walk){around, true, walk.depth});
            if (scope)
                scope->end = unit->scopes.count;
        } else if (may_hold_code(tag, walk.within_function, unit)) {
            read_children(image, unit, child, walk);
        }
    }
}

static void read_scopes(struct image *image, struct unit *unit) {
    if (unit->has_scopes)
        return;
    unit->has_scopes = true;
    read_children(image, unit, &unit->contents, (struct walk){0});
    VECTOR_SORT_BY_ADDRESS(&unit->functions);
}

bool debug_scope_holds(const struct debug_scope *scope, uint64_t address) {
    for (size_t i = 0; i < scope->range_count; i++)
        if (range_holds(scope->ranges[i], address))
            return true;
    return false;
}

const struct debug_scope *debug_scope_at(struct image *image, uint64_t address) {
    struct unit *unit = debug_unit_at(image, address);
    if (!unit)
        return NULL;
    read_scopes(image, unit);
    const struct scope_range *function = VECTOR_FIND(&unit->functions, address);
    if (!function || !range_holds(function->range, address))
        return NULL;
    const struct scope *found = function->scope;
    for (size_t i = found->index + 1; i < found->end;) {
        const struct scope *inner = unit->scopes.items[i];
        bool holds = debug_scope_holds(&inner->public, address);
        found = holds ? inner : found;
        i = holds ? i + 1 : inner->end;
    }
    return &found->public;
}

/* gcc splits a function into a test and `f.part.0`, and may inline the part again. It records that as a call from the
 * function's own declaration. */
static bool is_rejoined_part(struct scope *call) {
    return string_equals(call->public.symbol, call->public.caller->symbol) &&
           die_number(&call->die, DW_AT_call_line, 0) == die_number(&call->die, DW_AT_decl_line, 0) &&
           die_number(&call->die, DW_AT_call_column, 0) == die_number(&call->die, DW_AT_decl_column, 0);
}

static void add_calls(struct image *image, struct unit *unit, scope_vector *calls) {
    read_scopes(image, unit);
    VECTOR_EACH (scope, &unit->scopes)
        if ((*scope)->public.caller && !is_rejoined_part(*scope))
            VECTOR_PUSH(calls, &(*scope)->public);
}

void debug_inlined_calls(struct image *image, uint64_t address, scope_vector *calls) {
    struct unit *only = address ? debug_unit_at(image, address) : NULL;
    VECTOR_EACH (unit, &image_debug_info(image)->units)
        if (!address || *unit == only)
            add_calls(image, *unit, calls);
}

struct source_position debug_call_position(const struct debug_scope *call) {
    Dwarf_Die die = ((const struct scope *)call)->die;
    return (struct source_position){die_file(&die, DW_AT_call_file), (uint32_t)die_number(&die, DW_AT_call_line, 0)};
}
