/* The functions that the probes ask for, and where they are in each module as it is loaded. */
#include "cprobe/run.h"

static const struct image_function *function_of(const struct probe_run *run, ap_FunctionIdT id) {
    size_t module = (id >> 32) - 1;
    const struct image_functions *functions =
        module < run->modules.count ? image_functions(run->modules.items[module].file->image) : NULL;
    return functions && (uint32_t)id < functions->count ? &functions->items[(uint32_t)id] : NULL;
}

/* Should its library be replaced and loaded again, its symbol finds it there. */
static struct slot read_slot(struct probe_run *run, const struct control_site *asked) {
    struct slot slot = {.function = asked->function,
                        .wants_exits = *(const uint8_t *)&asked->wants_exits != 0,
                        .wants_lines = *(const uint8_t *)&asked->wants_lines != 0};
    const struct image_function *function = function_of(run, slot.function);
    if (!function)
        return slot;
    uint32_t file = table_symbol(run_table(run), slot.function)->file;
    slot.module = module_name(&run->modules.items[(slot.function >> 32) - 1]);
    slot.query = (struct symbol_query){function->names[0].symbol,
                                       file ? arena_strdup(&run->arena, table_text(run_table(run), file)) : NULL,
                                       ap_FunctionSymbol};
    slot.has_met_module = true;
    return slot;
}

bool slots_read(struct probe_run *run, struct error *err) {
    const struct control *control = run->control;
    for (uint32_t i = 0, count = control->slot_count; i < MIN(count, SITE_LIMIT); i++)
        VECTOR_PUSH_IN(&run->arena, &run->slots, read_slot(run, &control->sites[i]));
    for (uint32_t i = 0, count = control->late_count; i < MIN(count, TYPE_LIMIT); i++) {
        struct late_function late = control->late[i];
        if (late.slot >= run->slots.count)
            continue;
        run->slots.items[late.slot].module = control_text(run, late.module);
        run->slots.items[late.slot].query = (struct symbol_query){
            control_text(run, late.function), late.file ? control_text(run, late.file) : NULL, ap_FunctionSymbol};
    }
    for (uint32_t i = 0, count = control->line_count; i < MIN(count, TYPE_LIMIT); i++) {
        uint32_t slot = control->lines[i].slot;
        if (slot < run->slots.count)
            VECTOR_PUSH_IN(&run->arena, &run->slots.items[slot].lines, control->lines[i].line);
    }
    for (uint32_t i = 0, count = control->variable_count; i < MIN(count, VARIABLE_LIMIT); i++)
        VECTOR_PUSH_IN(&run->arena, &run->variables, control_text(run, control->variables[i]));
    VECTOR_EACH (slot, &run->slots) {
        if (!slot->module)
            return error_set(err, "it has damaged the list of functions to probe");
        addresses_sort(&slot->lines);
    }
    return true;
}

static bool is_placed(const placed_slot_vector *placed, size_t first, const struct image_function *function) {
    for (size_t i = first; i < placed->count; i++)
        if (placed->items[i].function == function)
            return true;
    return false;
}

static void place_by_name(struct probe_run *run, uint32_t index, size_t module, struct arena *arena,
                          placed_slot_vector *placed) {
    const struct slot *slot = &run->slots.items[index];
    const struct symbol_table *table = run_table(run);
    const char *library = module_name(&run->modules.items[module]);
    size_t first = placed->count;
    ap_SymbolIdT id = table_find(table, (module + 1) << 32, &slot->query);
    if (!id)
        unprobed_tell(run, "%s has no function %s; it may be inlined, stripped or misspelt", library, slot->query.name);
    for (; id; id = table_find(table, id + 1, &slot->query)) {
        const struct image_function *function =
            function_of(run, (module + 1) << 32 | table_symbol(table, id)->function);
        if (table_symbol(table, id)->is_ifunc)
            unprobed_tell(run, "cannot probe %s in %s, which has yet to choose its code; attach once it is loaded",
                          slot->query.name, library);
        else if (!is_placed(placed, first, function))
            VECTOR_PUSH_IN(arena, placed, {index, module, function});
    }
}

static void place_in_later(struct probe_run *run, size_t module, struct arena *arena, placed_slot_vector *placed) {
    for (uint32_t index = 0; index < run->slots.count; index++) {
        struct slot *slot = &run->slots.items[index];
        if (!table_module_is_named(run_table(run), (ap_ModuleIdT)module + 1, slot->module))
            continue;
        slot->has_met_module = true;
        if (slot->function && run->modules.items[(slot->function >> 32) - 1].file == run->modules.items[module].file)
            VECTOR_PUSH_IN(arena, placed, {index, module, function_of(run, slot->function)});
        else
            place_by_name(run, index, module, arena, placed);
    }
}

void slots_place(struct probe_run *run, struct arena *arena, placed_slot_vector *placed) {
    for (uint32_t index = 0; !run->is_patched && index < run->slots.count; index++) {
        ap_FunctionIdT id = run->slots.items[index].function;
        VECTOR_PUSH_IN(arena, placed, {index, (id >> 32) - 1, function_of(run, id)});
    }
    for (size_t module = 0; run->is_patched && module < run->modules.count; module++)
        if (run->module_states.items[module].state == CALLS_NEW)
            place_in_later(run, module, arena, placed);
}
