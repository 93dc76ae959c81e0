/* cprobe/table.h: the table of symbols, which dowse makes and which probes use, in the program and at format time.
 * It is this header, the modules, then each module's symbols and names. It grows by whole modules, and nothing in it
 * moves. Module 1 is the application. An id is a module's, then an index; a function's is that of its first symbol. */
#pragma once

#include <aprobe.h>
#include <stdbool.h>
#include <string.h>

struct symbol_table {
    uint32_t size, module_count;
    uint32_t symbol_count; /* no `first_symbol` reaches beyond it */
    uint32_t module_room;
};

/* Its first `function_count` symbols are its functions, by address. */
struct table_module {
    uint32_t name, first_symbol, symbol_count, function_count;
};

enum { NO_FUNCTION = INT32_MAX };

struct table_symbol {
    uint64_t address, size;
    uint32_t name, file; /* from the table's start; `file` is 0 unless it is a static */
    uint32_t function;   /* or NO_FUNCTION */
    uint32_t is_ifunc;
};

static inline const char *table_text(const struct symbol_table *table, uint32_t offset) {
    return (const char *)table + offset;
}

/* Where the symbols start. */
static inline size_t table_head_size(const struct symbol_table *table) {
    return sizeof(*table) + table->module_room * sizeof(struct table_module);
}

static inline const struct table_module *table_module(const struct symbol_table *table, ap_ModuleIdT id) {
    static const struct table_module none;
    return id - 1 < table->module_count ? (const struct table_module *)(table + 1) + id - 1 : &none;
}

static inline const struct table_symbol *table_symbol(const struct symbol_table *table, ap_SymbolIdT id) {
    const struct table_module *module = table_module(table, (ap_ModuleIdT)(id >> 32));
    const struct table_symbol *symbols = (const struct table_symbol *)((const char *)table + table_head_size(table));
    return (uint32_t)id < module->symbol_count ? &symbols[module->first_symbol + (uint32_t)id] : NULL;
}

static inline const char *table_base_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* A name may leave out the endings: "libc" stands for "libc.so.6". */
static inline bool module_name_fits(const char *own, const char *name) {
    size_t length = strlen(table_base_name(name));
    return strncmp(own, table_base_name(name), length) == 0 && (own[length] == '\0' || own[length] == '.');
}

static inline bool table_module_is_named(const struct symbol_table *table, ap_ModuleIdT id, const char *name) {
    return module_name_fits(table_text(table, table_module(table, id)->name), name);
}

struct symbol_query {
    const char *name;
    const char *file; /* NULL for any, or "" for a symbol that is not static */
    ap_SymbolKindT kind;
};

static inline bool table_is_from(const struct symbol_table *table, const struct table_symbol *symbol,
                                 const char *file) {
    if (!file || !*file)
        return !file || !symbol->file;
    return symbol->file && strcmp(table_base_name(table_text(table, symbol->file)), table_base_name(file)) == 0;
}

/* "write()" is "write", but C++'s "operator()" is a name in full. */
static inline size_t table_name_length(const char *name) {
    size_t length = strlen(name), word = length - strlen("operator()");
    if (length <= 2 || strcmp(name + length - 2, "()") != 0)
        return length;
    bool is_operator = word < length && strcmp(name + word, "operator()") == 0 && (word == 0 || name[word - 1] == ':');
    return is_operator ? length : length - 2;
}

/* A C++ function that returns a std::string has a tag, such as [abi:cxx11], which its source does not show. */
static inline bool table_name_fits(const char *own, const char *wanted, size_t length) {
    return strncmp(own, wanted, length) == 0 &&
           (!own[length] || (strncmp(own + length, "[abi:", strlen("[abi:")) == 0 && !strstr(own + length, "::")));
}

/* The first symbol that fits, from `id` to the end of its module. */
static inline ap_SymbolIdT table_find(const struct symbol_table *table, ap_SymbolIdT id,
                                      const struct symbol_query *query) {
    size_t length = table_name_length(query->name);
    for (const struct table_symbol *symbol; (symbol = table_symbol(table, id)); id++) {
        const char *own = table_text(table, symbol->name);
        if (table_name_fits(own, query->name, length) && table_is_from(table, symbol, query->file) &&
            (query->kind == ap_AnySymbol || (query->kind == ap_DataSymbol) == (symbol->function == NO_FUNCTION)))
            return id;
    }
    return ap_NoSymbolId;
}
