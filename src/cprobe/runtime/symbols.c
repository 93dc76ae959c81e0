/* Modules, symbols and functions, from the table that dowse made; and which functions are instrumented.
 * An id is the module's, then an index. A function's id is that of its first symbol. */
#include "cprobe/runtime/runtime.h"

#include <string.h>

static const char *text_at(uint32_t offset) {
    return (const char *)runtime.symbols + offset;
}

static const struct table_module *module_of(ap_ModuleIdT id) {
    static const struct table_module none;
    const struct table_module *modules = (const struct table_module *)(runtime.symbols + 1);
    return id - 1 < runtime.symbols->module_count ? &modules[id - 1] : &none;
}

const struct table_symbol *symbol_of(ap_SymbolIdT id) {
    const struct table_module *module = module_of((ap_ModuleIdT)(id >> 32));
    const struct table_symbol *symbols = (const struct table_symbol *)(module_of(1) + runtime.symbols->module_count);
    return (uint32_t)id < module->symbol_count ? &symbols[module->first_symbol + (uint32_t)id] : NULL;
}

ap_ModuleIdT ap_ApplicationModuleId(void) {
    return 1;
}

ap_ModuleIdT ap_ModuleNameToId(ModuleNameT name) {
    floats_keep(local.thread);
    if (!name || strcmp(name, "a.out") == 0)
        return name ? ap_ApplicationModuleId() : ap_NoModuleId;
    name = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    size_t length = strlen(name);
    for (ap_ModuleIdT id = 1; id <= runtime.symbols->module_count; id++) {
        const char *own = ap_ModuleName(id);
        if (strncmp(own, name, length) == 0 && (own[length] == '\0' || own[length] == '.'))
            return id;
    }
    return ap_NoModuleId;
}

ap_NameT ap_ModuleName(ap_ModuleIdT module) {
    return module_of(module)->name ? text_at(module_of(module)->name) : "(no module)";
}

void ap_IterateThroughModules(ap_BooleanT (*visit)(ap_ModuleIdT module, void *data), void *data) {
    for (ap_ModuleIdT id = 1; id <= runtime.symbols->module_count && visit(id, data);)
        id++;
}

static bool is_from_file(const struct table_symbol *symbol, const char *file) {
    if (!file || !*file)
        return !file || !symbol->file;
    return symbol->file && strcmp(basename(text_at(symbol->file)), basename(file)) == 0;
}

ap_SymbolIdT symbol_find(ap_ModuleIdT module, const char *name, const char *file, ap_SymbolKindT kind,
                         ap_SymbolIdT after) {
    floats_keep(local.thread);
    size_t length = strlen(name);
    length -= length > 2 && strcmp(name + length - 2, "()") == 0 ? 2 : 0;
    const struct table_symbol *symbol;
    for (ap_SymbolIdT id = after ? after + 1 : (uint64_t)module << 32; (symbol = symbol_of(id)); id++) {
        const char *own = text_at(symbol->name);
        if (strncmp(own, name, length) == 0 && !own[length] && is_from_file(symbol, file) &&
            (kind == ap_AnySymbol || kind == ap_SymbolKind(id)))
            return id;
    }
    return ap_NoSymbolId;
}

ap_SymbolIdT ap_SymbolNameToId(ap_ModuleIdT module, SymbolNameT name, FileNameT file, ap_SymbolKindT kind) {
    ap_SymbolIdT found = ap_NoSymbolId;
    for (ap_ModuleIdT id = 1; name && !found && id <= runtime.symbols->module_count; id++)
        if (!module || module == id)
            found = symbol_find(id, name, file, kind, ap_NoSymbolId);
    return found;
}

ap_SymbolIdT ap_AddressToSymbol(ap_AddressT address) {
    for (uint64_t module = 1; module <= runtime.symbols->module_count; module++) {
        const struct table_symbol *symbols = symbol_of(module << 32);
        for (uint32_t i = 0, count = ap_NumberOfSymbols((ap_ModuleIdT)module); i < count; i++)
            if (address - symbols[i].address < (symbols[i].size ?: 1))
                return module << 32 | i;
    }
    return ap_NoSymbolId;
}

ap_Uint32 ap_NumberOfSymbols(ap_ModuleIdT module) {
    return module_of(module)->symbol_count;
}

ap_SymbolIdT ap_SymbolIndexToSymbolId(ap_Uint32 index, ap_ModuleIdT module) {
    return index < ap_NumberOfSymbols(module) ? (uint64_t)module << 32 | index : ap_NoSymbolId;
}

ap_NameT ap_SymbolName(ap_SymbolIdT symbol) {
    return symbol_of(symbol) ? text_at(symbol_of(symbol)->name) : "(no symbol)";
}

FileNameT ap_SymbolFileName(ap_SymbolIdT symbol) {
    return symbol_of(symbol) && symbol_of(symbol)->file ? text_at(symbol_of(symbol)->file) : ap_NoName;
}

ap_AddressT ap_SymbolAddress(ap_SymbolIdT symbol) {
    return symbol_of(symbol) ? symbol_of(symbol)->address : 0;
}

ap_Uint64 ap_SymbolSize(ap_SymbolIdT symbol) {
    return symbol_of(symbol) ? symbol_of(symbol)->size : 0;
}

ap_SymbolKindT ap_SymbolKind(ap_SymbolIdT symbol) {
    return symbol_of(symbol) && symbol_of(symbol)->function != NO_FUNCTION ? ap_FunctionSymbol : ap_DataSymbol;
}

ap_ModuleIdT ap_SymbolToModule(ap_SymbolIdT symbol) {
    return symbol_of(symbol) ? (ap_ModuleIdT)(symbol >> 32) : ap_NoModuleId;
}

/* An IFUNC, such as memcpy, stands for the function that its resolver chooses. */
ap_FunctionIdT ap_SymbolToFunction(ap_SymbolIdT symbol) {
    const struct table_symbol *entry = symbol_of(symbol);
    if (entry && entry->is_ifunc && runtime.control) {
        symbol = ap_AddressToSymbol(((ap_AddressT(*)(void))entry->address)());
        entry = symbol_of(symbol);
    }
    return entry ? ap_FunctionIndexToFunctionId(entry->function, ap_SymbolToModule(symbol)) : ap_NoFunctionId;
}

ap_Uint32 ap_NumberOfFunctions(ap_ModuleIdT module) {
    return module_of(module)->function_count;
}

ap_FunctionIdT ap_FunctionIndexToFunctionId(ap_Uint32 index, ap_ModuleIdT module) {
    return index < ap_NumberOfFunctions(module) ? (uint64_t)module << 32 | index : ap_NoFunctionId;
}

ap_Uint32 ap_FunctionIndex(ap_FunctionIdT function) {
    return (uint32_t)function;
}

ap_SymbolIdT ap_FunctionToSymbol(ap_FunctionIdT function) {
    return ap_FunctionIndexToFunctionId((uint32_t)function, (ap_ModuleIdT)(function >> 32));
}

ap_ModuleIdT ap_FunctionToModule(ap_FunctionIdT function) {
    return ap_SymbolToModule(function);
}

static uint32_t *slot_of(ap_FunctionIdT function) {
    uint32_t first = module_of((ap_ModuleIdT)(function >> 32))->first_symbol;
    return runtime.slots && ap_FunctionToSymbol(function) ? &runtime.slots[first + (uint32_t)function] : NULL;
}

ap_ProbeVectorIndexT ap_FunctionToProbeVectorIndex(ap_FunctionIdT function) {
    return slot_of(function) ? (ap_ProbeVectorIndexT)*slot_of(function) - 1 : ap_NoProbeVectorIndex;
}

ap_ProbeVectorIndexT ap_InstrumentFunction(ap_FunctionIdT function) {
    uint32_t *slot = slot_of(function);
    if (!slot || *slot)
        return ap_FunctionToProbeVectorIndex(function);
    if (!runtime.may_instrument || runtime.slot_count == SITE_LIMIT / 2) {
        floats_keep(local.thread);
        ap_Error(ap_ErrorSev, "cannot instrument %s: %s", ap_SymbolName(function),
                 runtime.may_instrument ? "too many functions are" : "do so in the on_entry of a program probe");
        return ap_NoProbeVectorIndex;
    }
    struct control_site *site = &runtime.control->sites[runtime.slot_count];
    site->function = function;
    site->slot = runtime.slot_count;
    site->wants_exits = runtime.open_types_need_exits;
    *slot = runtime.control->slot_count = ++runtime.slot_count;
    return (ap_ProbeVectorIndexT)site->slot;
}

ap_ProbeVectorIndexT ap_InstrumentSymbolByName(SymbolNameT name, ModuleNameT module, FileNameT file) {
    ap_ModuleIdT id = ap_ModuleNameToId(module);
    if (module && !id)
        return ap_NoProbeVectorIndex;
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
