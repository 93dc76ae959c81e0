/* Which functions are instrumented: each has a slot, as has each name that waits for its library to be loaded. */
#include "cprobe/runtime/runtime.h"

/* NULL for a function of a library that was loaded later. */
static uint32_t *slot_of(ap_FunctionIdT function) {
    ap_ModuleIdT module = ap_FunctionToModule(ap_FunctionToSymbol(function));
    if (!module || module > runtime.first_modules)
        return NULL;
    return &runtime.slots[table_module(runtime.symbols, module)->first_symbol + (uint32_t)function];
}

ap_ProbeVectorIndexT ap_FunctionToProbeVectorIndex(ap_FunctionIdT function) {
    const struct control *control = runtime.control;
    if (slot_of(function))
        return (ap_ProbeVectorIndexT)*slot_of(function) - 1;
    for (uint32_t i = runtime.slot_count; control && function && i < control->site_count; i++)
        if (control->sites[i].kind == AT_ENTRY && control->sites[i].function == function)
            return (ap_ProbeVectorIndexT)control->sites[i].slot;
    return ap_NoProbeVectorIndex;
}

static ap_ProbeVectorIndexT add_slot(ap_FunctionIdT function, const char *name) {
    if (!runtime.may_instrument || runtime.slot_count == SITE_LIMIT / 2) {
        floats_keep(local.thread);
        ap_Error(ap_ErrorSev, "cannot instrument %s: %s", name,
                 runtime.may_instrument ? "too many functions are" : "do so in the on_entry of a program probe");
        return ap_NoProbeVectorIndex;
    }
    struct control_site *site = &runtime.control->sites[runtime.slot_count];
    site->function = function;
    site->slot = runtime.slot_count;
    site->wants_exits = runtime.open_types_need_exits;
    runtime.control->slot_count = ++runtime.slot_count;
    return (ap_ProbeVectorIndexT)site->slot;
}

ap_ProbeVectorIndexT ap_InstrumentFunction(ap_FunctionIdT function) {
    ap_ProbeVectorIndexT slot = ap_FunctionToProbeVectorIndex(function);
    if (slot != ap_NoProbeVectorIndex || !ap_FunctionToSymbol(function))
        return slot;
    slot = add_slot(function, ap_SymbolName(function));
    if (slot != ap_NoProbeVectorIndex)
        *slot_of(function) = (uint32_t)slot + 1;
    return slot;
}

static ap_ProbeVectorIndexT instrument_later(const char *name, const char *module, const char *file) {
    struct control *control = runtime.control;
    if (runtime.may_instrument && control->late_count == TYPE_LIMIT) {
        fail("more than %d functions are in libraries that are not loaded", TYPE_LIMIT);
        return ap_NoProbeVectorIndex;
    }
    ap_ProbeVectorIndexT slot = add_slot(ap_NoFunctionId, name);
    if (slot != ap_NoProbeVectorIndex)
        control->late[control->late_count++] = (struct late_function){
            (uint32_t)slot, publish_text(module), publish_text(name), file ? publish_text(file) : 0};
    return slot;
}

ap_ProbeVectorIndexT ap_InstrumentSymbolByName(SymbolNameT name, ModuleNameT module, FileNameT file) {
    ap_ModuleIdT id = ap_ModuleNameToId(module);
    if (name && module && !id)
        return instrument_later(name, module, file);
    return ap_InstrumentFunction(ap_SymbolToFunction(ap_SymbolNameToId(id, name, file, ap_FunctionSymbol)));
}

ap_ProbeVectorIndexT ap_InstrumentLines(ap_FunctionIdT function) {
    ap_ProbeVectorIndexT slot = ap_InstrumentFunction(function);
    if (slot == ap_NoProbeVectorIndex || !runtime.may_instrument)
        return ap_NoProbeVectorIndex;
    runtime.control->sites[slot].wants_lines = true;
    return slot;
}

/* The sites of one line follow each other. */
void ap_IterateThroughLines(void (*visit)(ap_FunctionIdT function, ap_Uint32 line, ap_Uint64 count, void *data),
                            void *data) {
    uint64_t count = 0;
    for (uint32_t i = 0; runtime.control && i < runtime.control->site_count; i++) {
        const struct control_site *site = &runtime.control->sites[i];
        if (site->kind != AT_LINE || site->is_refused)
            continue;
        count += site->count;
        if (site[1].kind == AT_LINE && site[1].slot == site->slot && site[1].line == site->line && !site[1].is_refused)
            continue;
        visit(site->function, site->line, count, data);
        count = 0;
    }
}

static void give_slot(struct ap_Object *object, ap_ProbeVectorIndexT slot) {
    struct control *control = runtime.control;
    if (slot == ap_NoProbeVectorIndex || !object->slots)
        return;
    for (uint32_t i = 0; i < object->slot_count; i++)
        if (object->slots[i] == (uint32_t)slot)
            return;
    object->slots[object->slot_count++] = (uint32_t)slot;
    control->sites[slot].wants_exits |= !object->type->is_momentary;
    for (uint32_t i = 0; i < object->type->line_count; i++) {
        if (control->line_count == TYPE_LIMIT) {
            fail("there are more than %d on_line actions", TYPE_LIMIT);
            return;
        }
        control->lines[control->line_count].slot = (uint32_t)slot;
        control->lines[control->line_count++].line = object->type->lines[i].line;
    }
}

/* A name stands for every function that has it in the first module that has any: overloads, versions and statics. */
static bool instrument_object(struct ap_Object *object) {
    const struct symbol_query query = {object->function, object->file, ap_FunctionSymbol};
    ap_ModuleIdT module = ap_ModuleNameToId(object->module);
    bool is_late = object->module && !module;
    ap_SymbolIdT first = is_late ? ap_NoSymbolId : ap_SymbolNameToId(module, query.name, query.file, query.kind);
    size_t count = is_late;
    for (ap_SymbolIdT id = first; id; id = table_find(runtime.symbols, id + 1, &query))
        count++;
    object->slots = pool_take(runtime.program, count * sizeof(*object->slots));
    if (is_late)
        give_slot(object, instrument_later(object->function, object->module, object->file));
    for (ap_SymbolIdT id = first; id; id = table_find(runtime.symbols, id + 1, &query))
        give_slot(object, ap_InstrumentFunction(ap_SymbolToFunction(id)));
    return object->slot_count > 0 ||
           fail("%s: %s has no function %s%s%s; it may be inlined, stripped or misspelt%s", object->where,
                object->module ?: "the program", object->function, object->file && *object->file ? " from " : "",
                object->file ?: "",
                object->module ? "" : ". If a library that is loaded later has it, add: in \"LIBRARY\"");
}

static bool check_variables(const struct ap_Object *object, const struct control_site *site) {
    const struct ap_ProbeType *type = object->type;
    for (const struct ap_Variable *used = type->variables; used < type->variables + type->variable_count; used++)
        if ((site->kind == AT_ENTRY ? used->place < 0 : used->place == (int32_t)site->line) &&
            !values_check(site, used, object->where))
            return false;
    return true;
}

static bool check_object(struct ap_Object *object) {
    const struct control *control = runtime.control;
    for (const uint32_t *slot = object->slots; slot < object->slots + object->slot_count; slot++) {
        if (control->sites[*slot].is_refused)
            return fail("%s: %s cannot be probed", object->where, object->function);
        for (const struct control_site *site = control->sites; site < control->sites + control->site_count; site++)
            if (site->kind <= AT_LINE && site->slot == *slot && site->function && !check_variables(object, site))
                return false;
    }
    return true;
}

static bool each_object(bool (*visit)(struct ap_Object *object)) {
    EACH_TYPE(type)
    for (struct ap_Object *object = type->objects; object < type->objects + type->object_count; object++)
        if (object->function && !visit(object))
            return false;
    return true;
}

bool objects_instrument(void) {
    runtime.first_modules = runtime.symbols->module_count;
    runtime.slots = pool_take(runtime.program, runtime.symbols->symbol_count * sizeof(*runtime.slots));
    return runtime.slots && each_object(instrument_object);
}

bool objects_check(void) {
    return each_object(check_object);
}
