/* Makes the table of symbols (cprobe/shared.h) that probes use in the program, and again when a log is formatted. */
#include "cprobe/run.h"
#include "image/demangle.h"

struct table_builder {
    struct arena *arena;
    const struct module *module;
    size_t first; /* the module's first symbol */
    VECTOR(struct table_module) modules;
    VECTOR(struct table_symbol) symbols;
    struct text names; /* offsets count from here until the end */
    const char *last_file;
    uint32_t last_file_name;
};

static uint32_t add_name(struct table_builder *builder, const char *name) {
    uint32_t offset = (uint32_t)builder->names.length;
    text_append(&builder->names, name, strcspn(name, "@"));
    text_append_char(&builder->names, '\0');
    return offset;
}

static void add_function_name(struct table_builder *builder, const struct image_functions *functions, size_t index,
                              const char *name, bool is_ifunc) {
    const struct address_range *range = &functions->items[index].ranges[0];
    VECTOR_PUSH(&builder->symbols, {range->start + builder->module->bias, range->end - range->start,
                                    add_name(builder, name), 0, (uint32_t)index, is_ifunc});
}

static void add_entry(void *self, const struct image_symbol_entry *entry) {
    struct table_builder *builder = self;
    struct image *image = builder->module->file->image;
    if (entry->file && entry->file != builder->last_file) {
        builder->last_file = entry->file;
        builder->last_file_name = add_name(builder, entry->file);
    }
    uint32_t file = entry->file ? builder->last_file_name : 0;
    const struct image_function *function = entry->is_data || !file ? NULL : image_function_at(image, entry->address);
    struct table_symbol *own =
        function ? &builder->symbols.items[builder->first + (size_t)(function - image_functions(image)->items)] : NULL;
    if (own && string_equals(function->names[0].symbol, entry->name))
        own->file = file;
    if (entry->is_data)
        VECTOR_PUSH(&builder->symbols, {entry->address + builder->module->bias, entry->size,
                                        add_name(builder, demangle(builder->arena, entry->name, DEMANGLE_NAME)), file,
                                        NO_FUNCTION, false});
}

static void add_module(struct table_builder *builder, const struct module *module) {
    const struct image_functions *functions = image_functions(module->file->image);
    builder->module = module;
    builder->first = builder->symbols.count;
    for (size_t i = 0; i < functions->count; i++)
        add_function_name(builder, functions, i, functions->items[i].names[0].shown,
                          functions->items[i].names[0].is_ifunc);
    for (size_t i = 0; i < functions->count; i++) {
        for (uint32_t j = 0; j < functions->items[i].name_count; j++) {
            const struct image_name *name = &functions->items[i].names[j];
            if (j > 0)
                add_function_name(builder, functions, i, name->shown, name->is_ifunc);
            if (!string_equals(name->shown, name->symbol))
                add_function_name(builder, functions, i, name->symbol, name->is_ifunc);
        }
    }
    image_each_symbol(module->file->image, add_entry, builder);
    VECTOR_PUSH(&builder->modules, {add_name(builder, module_name(module)), (uint32_t)builder->first,
                                    (uint32_t)(builder->symbols.count - builder->first), (uint32_t)functions->count});
}

bool symbol_table_publish(struct probe_run *run, struct error *err) {
    struct table_builder builder = {.arena = &run->arena};
    add_name(&builder, "");
    VECTOR_EACH (module, &run->modules)
        add_module(&builder, module);
    size_t modules_size = builder.modules.count * sizeof(struct table_module);
    size_t symbols_size = builder.symbols.count * sizeof(struct table_symbol);
    uint32_t names_at = (uint32_t)(sizeof(struct symbol_table) + modules_size + symbols_size);
    struct symbol_table table = {names_at + (uint32_t)builder.names.length, (uint32_t)builder.modules.count,
                                 (uint32_t)builder.symbols.count, 0};
    VECTOR_EACH (module, &builder.modules)
        module->name += names_at;
    VECTOR_EACH (symbol, &builder.symbols) {
        symbol->name += names_at;
        symbol->file += symbol->file ? names_at : 0;
    }
    text_append(&run->symbols, &table, sizeof(table));
    text_append(&run->symbols, builder.modules.items, modules_size);
    text_append(&run->symbols, builder.symbols.items, symbols_size);
    text_append(&run->symbols, builder.names.bytes, builder.names.length);
    VECTOR_FREE(&builder.modules);
    VECTOR_FREE(&builder.symbols);
    text_free(&builder.names);
    if (run->symbols.length > SYMBOLS_LIMIT)
        return error_set(err, "its symbols take more than %d MiB", SYMBOLS_LIMIT >> 20);
    memcpy(run->control->symbols, run->symbols.bytes, run->symbols.length);
    return true;
}
