/* Makes the table of symbols (cprobe/table.h) that probes use in the program, and again when a log is formatted. */
#include "cprobe/run.h"
#include "image/demangle.h"

enum { LATER_MODULES = 4096 };

/* Of one module. */
struct table_builder {
    struct arena arena;
    const struct module *module;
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
    struct table_symbol *own = function ? &builder->symbols.items[function - image_functions(image)->items] : NULL;
    if (own && string_equals(function->names[0].symbol, entry->name))
        own->file = file;
    if (entry->is_data)
        VECTOR_PUSH(&builder->symbols, {entry->address + builder->module->bias, entry->size,
                                        add_name(builder, demangle(&builder->arena, entry->name, DEMANGLE_NAME)), file,
                                        NO_FUNCTION, false});
}

static void add_symbols(struct table_builder *builder) {
    const struct module *module = builder->module;
    const struct image_functions *functions = image_functions(module->file->image);
    for (size_t i = 0; i < functions->count; i++)
        add_function_name(builder, functions, i, functions->items[i].names[0].stem,
                          functions->items[i].names[0].is_ifunc);
    for (size_t i = 0; i < functions->count; i++) {
        for (uint32_t j = 0; j < functions->items[i].name_count; j++) {
            const struct image_name *name = &functions->items[i].names[j];
            if (j > 0)
                add_function_name(builder, functions, i, name->stem, name->is_ifunc);
            if (!string_equals(name->stem, name->symbol))
                add_function_name(builder, functions, i, name->symbol, name->is_ifunc);
        }
    }
    image_each_symbol(module->file->image, add_entry, builder);
}

static void add_module(struct text *bytes, const struct module *module) {
    struct table_builder builder = {.module = module};
    add_name(&builder, module_name(module));
    add_symbols(&builder);
    size_t symbols_size = builder.symbols.count * sizeof(struct table_symbol), start = bytes->length;
    uint32_t names_at = (uint32_t)(start + symbols_size);
    VECTOR_EACH (symbol, &builder.symbols) {
        symbol->name += names_at;
        symbol->file += symbol->file ? names_at : 0;
    }
    text_append(bytes, builder.symbols.items, symbols_size);
    text_append(bytes, builder.names.bytes, builder.names.length);
    text_repeat(bytes, '\0', align_up(builder.names.length, sizeof(struct table_symbol)) - builder.names.length);
    struct symbol_table *table = (struct symbol_table *)bytes->bytes;
    uint32_t first = (uint32_t)((start - table_head_size(table)) / sizeof(struct table_symbol));
    ((struct table_module *)(table + 1))[table->module_count++] = (struct table_module){
        names_at, first, (uint32_t)builder.symbols.count, (uint32_t)image_functions(module->file->image)->count};
    table->symbol_count = first + (uint32_t)builder.symbols.count;
    table->size = (uint32_t)bytes->length;
    VECTOR_FREE(&builder.symbols);
    text_free(&builder.names);
    arena_free(&builder.arena);
}

bool symbol_table_publish(struct probe_run *run, struct error *err) {
    struct text *bytes = &run->symbols;
    size_t old_size = bytes->length;
    if (old_size == 0) {
        struct symbol_table empty = {.module_room = (uint32_t)run->modules.count + LATER_MODULES};
        text_append(bytes, &empty, sizeof(empty));
        text_repeat(bytes, '\0', table_head_size(&empty) - sizeof(empty));
    }
    const struct symbol_table old_head = *run_table(run);
    size_t head_size = table_head_size(run_table(run)), start = bytes->length;
    if (run->modules.count > run_table(run)->module_room)
        return error_set(err, "it has loaded more than %d libraries", LATER_MODULES);
    while (run_table(run)->module_count < run->modules.count && bytes->length <= SYMBOLS_LIMIT)
        add_module(bytes, &run->modules.items[run_table(run)->module_count]);
    if (bytes->length > SYMBOLS_LIMIT)
        return error_set(err, "its symbols take more than %d MiB", SYMBOLS_LIMIT >> 20);
    if (bytes->length == start)
        return true;
    /* At the start, the probes may ask for a slot for each function, and for names that are still to be loaded. */
    uint64_t slots = old_size ? 0 : TYPE_LIMIT;
    for (uint32_t id = 1; !old_size && id <= run_table(run)->module_count; id++)
        slots += table_module(run_table(run), id)->function_count;
    const uint64_t sizes[CONTROL_ARRAYS] = {
        [CONTROL_SITES] = slots * sizeof(struct control_site), [CONTROL_SYMBOLS] = bytes->length};
    if (!control_make_room(run, sizes, err)) {
        text_truncate(bytes, old_size);
        if (old_size)
            *(struct symbol_table *)bytes->bytes = old_head;
        return false;
    }
    /* Probes may be reading it, so the count of modules goes last. */
    struct symbol_table *shared = (struct symbol_table *)run->control->symbols, head = *run_table(run);
    memcpy(run->control->symbols + start, bytes->bytes + start, bytes->length - start);
    memcpy(shared + 1, run_table(run) + 1, head_size - sizeof(head));
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *shared = head;
    return old_size ? log_file_add_symbols(run, old_size, old_head.module_count, err) : log_file_add_names(run, err);
}
