/* image/name_index.c: finds functions by a whole name, so that a script's time grows with its length alone. */
#include "image/private.h"

#include "base/text.h"

#include <ctype.h>

/* The index costs about as much as this many searches without it. */
enum { SEARCHES_BEFORE_INDEX = 16 };

static void add(struct image *image, const char *name, size_t length, const struct image_function *function) {
    struct map_entry *entry = map_insert(&image->functions_by_name, name, length);
    function_vector *bearers = entry->value = entry->value ?: ARENA_ARRAY(&image->arena, function_vector, 1);
    if (bearers->count == 0 || bearers->items[bearers->count - 1] != function)
        VECTOR_PUSH_IN(&image->arena, bearers, function);
}

static void build_index(struct image *image) {
    VECTOR_EACH (function, image_functions(image)) {
        for (const struct image_name *name = function->names; name < function->names + function->name_count; name++) {
            add(image, name->shown, strlen(name->shown), function);
            add(image, name->stem, strlen(name->stem), function);
            for (const char *dot = strchr(name->stem, '.'); dot; dot = strchr(dot + 1, '.'))
                add(image, name->stem, (size_t)(dot - name->stem), function);
        }
    }
}

const function_vector *image_functions_named(struct image *image, const char *name) {
    static const function_vector none;
    if (image->function_searches++ == SEARCHES_BEFORE_INDEX)
        build_index(image);
    return image->function_searches > SEARCHES_BEFORE_INDEX ? map_get_string(&image->functions_by_name, name) ?: &none
                                                            : NULL;
}

static bool mentions(const struct elf_symbols *table, const char *name) {
    return table->count && memmem(table->strings, table->strings_size, name, strlen(name));
}

/* A plain identifier is spelt out in its symbol, even in a mangled one. */
bool image_may_have_function(struct image *image, const char *name) {
    const char *rest = name;
    while (isalnum((unsigned char)*rest) || *rest == '_')
        rest++;
    if (*rest || rest == name || image->facts.is_go || string_starts_with(name, "sub_") ||
        map_get_string(&image->functions_by_name, name))
        return true;
    return mentions(&image->file.dynamic_symbols, name) || mentions(image_full_symbols(image), name);
}
