/* The API of modules, symbols and functions, over the table that dowse made. */
#include "cprobe/runtime/runtime.h"

static const char *text_at(uint32_t offset) {
    return table_text(runtime.symbols, offset);
}

static const struct table_module *module_of(ap_ModuleIdT id) {
    return table_module(runtime.symbols, id);
}

static const struct table_symbol *symbol_of(ap_SymbolIdT id) {
    return table_symbol(runtime.symbols, id);
}

ap_ModuleIdT ap_ApplicationModuleId(void) {
    return 1;
}

ap_ModuleIdT ap_ModuleNameToId(ModuleNameT name) {
    floats_keep(local.thread);
    if (!name || strcmp(name, "a.out") == 0)
        return name ? ap_ApplicationModuleId() : ap_NoModuleId;
    ap_ModuleIdT found = ap_NoModuleId;
    /* A library that is loaded again, elsewhere, is a newer module of the same name. */
    for (ap_ModuleIdT id = 1; id <= runtime.symbols->module_count; id++)
        if (found ? id > runtime.first_modules && strcmp(ap_ModuleName(id), ap_ModuleName(found)) == 0
                  : table_module_is_named(runtime.symbols, id, name))
            found = id;
    return found;
}

ap_NameT ap_ModuleName(ap_ModuleIdT module) {
    return module_of(module)->name ? text_at(module_of(module)->name) : "(no module)";
}

void ap_IterateThroughModules(ap_BooleanT (*visit)(ap_ModuleIdT module, void *data), void *data) {
    for (ap_ModuleIdT id = 1; id <= runtime.symbols->module_count && visit(id, data);)
        id++;
}

ap_SymbolIdT ap_SymbolNameToId(ap_ModuleIdT module, SymbolNameT name, FileNameT file, ap_SymbolKindT kind) {
    ap_SymbolIdT found = ap_NoSymbolId;
    floats_keep(local.thread);
    for (ap_ModuleIdT id = 1; name && !found && id <= runtime.symbols->module_count; id++)
        if (!module || module == id)
            found = table_find(runtime.symbols, (uint64_t)id << 32, &(struct symbol_query){name, file, kind});
    return found;
}

/* The newest first, since it may lie where one that was unloaded did. */
ap_SymbolIdT ap_AddressToSymbol(ap_AddressT address) {
    for (uint64_t module = runtime.symbols->module_count; module > 0; module--) {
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

/* An IFUNC, such as memcpy, stands for the function that its resolver chooses. A later library's may not be callable.
 */
ap_FunctionIdT ap_SymbolToFunction(ap_SymbolIdT symbol) {
    const struct table_symbol *entry = symbol_of(symbol);
    if (entry && entry->is_ifunc && ap_SymbolToModule(symbol) <= runtime.first_modules) {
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
