/* Gives a `$` name the type that the program's DWARF has for it. A struct is defined anew, member by member at its
 * offset, under a name of its own. */
#include "cprobe/emit.h"
#include "cprobe/table.h"
#include "cprobe/variables.h"

#include <ctype.h>
#include <inttypes.h>

enum { DEEPEST_TYPE = 12 };

static const char *spell(struct apc_emitter *emitter, const struct foreign_type *type, int depth);

static bool is_identifier(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return *name && !isdigit((unsigned char)*name);
}

static void add_members(struct apc_emitter *emitter, const struct foreign_type *type, uint64_t bits, int depth,
                        struct text *body) {
    for (size_t i = 0; i < type->member_count && depth < DEEPEST_TYPE; i++) {
        const struct foreign_member *member = &type->members[i];
        uint64_t offset = bits + member->bit_offset;
        if (!*member->name)
            add_members(emitter, member->type, offset, depth + 1, body);
        const char *spelt = is_identifier(member->name) ? spell(emitter, member->type, depth + 1) : NULL;
        if (!spelt)
            continue;
        text_printf(body, "struct __attribute__((packed)) { char ap_before_%zu[%" PRIu64 "]; ", body->length,
                    offset / 8);
        if (offset % 8)
            text_printf(body, "char : %u; ", (unsigned)(offset % 8));
        text_printf(body, member->bit_width ? "%s %s : %u; }; " : "%s %s; }; ", spelt, member->name, member->bit_width);
    }
}

static const char *spell_struct(struct apc_emitter *emitter, const struct foreign_type *type, int depth) {
    uintptr_t key = (uintptr_t)type;
    char *name = map_get(&emitter->structs, &key, sizeof(key));
    if (name)
        return name;
    name = arena_printf(emitter->arena, "union ap_program_type_%zu", emitter->structs.entries.count);
    map_put(&emitter->structs, &key, sizeof(key), name);
    struct text body = {0};
    emitter->incomplete[depth] = type;
    add_members(emitter, type, 0, depth, &body);
    emitter->incomplete[depth] = NULL;
    text_printf(&emitter->definitions, "%s { char ap_bytes[%" PRIu64 "]; %s}; ", name, type->size, text_string(&body));
    text_free(&body);
    return name;
}

/* A struct that is still being defined, as when one that it points to holds it, can only be pointed to. */
static bool is_incomplete(const struct apc_emitter *emitter, const struct foreign_type *type) {
    for (size_t i = 0; i < COUNT_OF(emitter->incomplete); i++)
        if (emitter->incomplete[i] == type)
            return true;
    return false;
}

/* NULL if C has no such type. */
static const char *spell(struct apc_emitter *emitter, const struct foreign_type *type, int depth) {
    static const char *const integers[][2] = {[1] = {"unsigned char", "char"},
                                              [2] = {"unsigned short", "short"},
                                              [4] = {"unsigned", "int"},
                                              [8] = {"unsigned long", "long"}};
    if (!type || depth >= DEEPEST_TYPE)
        return NULL;
    if (type->kind == FOREIGN_INTEGER)
        return type->size < COUNT_OF(integers) ? integers[type->size][type->is_signed] : NULL;
    if (type->kind == FOREIGN_FLOAT)
        return type->size == sizeof(float) ? "float" : type->size == sizeof(double) ? "double" : NULL;
    if (type->kind == FOREIGN_STRUCT || type->kind == FOREIGN_UNION)
        return is_incomplete(emitter, type) ? NULL : spell_struct(emitter, type, depth);
    const char *target = is_incomplete(emitter, type->target) && type->target && type->kind == FOREIGN_POINTER
                             ? spell_struct(emitter, type->target, depth)
                             : spell(emitter, type->target, depth + 1);
    if (type->kind == FOREIGN_POINTER)
        return arena_printf(emitter->arena, "%s *", target ?: "void");
    if (type->kind != FOREIGN_ARRAY || !type->target || !target || !type->target->size)
        return NULL;
    return arena_printf(emitter->arena, "__typeof__(%s[%" PRIu64 "])", target, type->size / type->target->size);
}

static const char *unquote(struct apc_emitter *emitter, const struct apc_token *quoted) {
    const char *name = arena_strndup(emitter->arena, quoted->text + 1, MAX(strlen(quoted->text), 2) - 2);
    return arena_strndup(emitter->arena, name, table_name_length(name));
}

static bool has_name(const struct image_function *function, const char *wanted) {
    for (const struct image_name *name = function->names; name < function->names + function->name_count; name++)
        if (table_name_fits(name->shown, wanted, strlen(wanted)) || string_equals(name->symbol, wanted))
            return true;
    return false;
}

struct file_search {
    uint64_t address;
    const char *file;
};

static void note_file(void *self, const struct image_symbol_entry *symbol) {
    struct file_search *search = self;
    if (symbol->address == search->address && symbol->file)
        search->file = symbol->file;
}

static bool is_from(struct apc_emitter *emitter, const struct image_function *function, const struct apc_token *file) {
    struct file_search search = {function->ranges[0].start, NULL};
    image_each_symbol(emitter->program, note_file, &search);
    if (file->kind != APC_STRING)
        return !search.file;
    return search.file && string_equals(path_basename(search.file), path_basename(unquote(emitter, file)));
}

static bool any_file(void *self, const char *path) {
    (void)self;
    (void)path;
    return true;
}

static bool is_line(void *self, uint32_t line) {
    return line == *(const uint32_t *)self;
}

static uint64_t address_of(struct image *image, const struct image_function *function, int32_t place) {
    uint64_t address = function->ranges[0].start;
    line_start_vector starts = {0};
    if (place > 0)
        debug_line_starts(image, &(struct line_filter){any_file, is_line, &place}, &starts);
    VECTOR_EACH (start, &starts)
        if (image_function_at(image, start->address) == function && !(start->scope && start->scope->caller))
            address = start->address;
    VECTOR_FREE(&starts);
    return address;
}

static const char *type_in(struct apc_emitter *emitter, const struct image_function *function, const char *name) {
    struct image *image = emitter->program;
    uint64_t address = address_of(image, function, emitter->action ? emitter->action->place : ap_AtEntry);
    const struct foreign_type *type = variable_find(image, function, address, name).type;
    bool is_array = type && type->kind == FOREIGN_ARRAY;
    const char *spelt = spell(emitter, is_array ? type->target : type, 0);
    /* A struct or an array is located by its address. */
    if (spelt && (is_array || type->kind == FOREIGN_STRUCT || type->kind == FOREIGN_UNION))
        return arena_printf(emitter->arena, "%s *", spelt);
    return spelt ?: "long";
}

/* Where overloads or statics disagree it is `long`, which holds any integer or pointer. */
const char *emit_variable_type(struct apc_emitter *emitter, const char *name) {
    const struct apc_target *target = &emitter->probe->target;
    const char *module = target->module ? unquote(emitter, target->module) : "a.out", *type = NULL;
    if (!emitter->program || !target->function ||
        !(string_equals(module, "a.out") || module_name_fits(image_facts(emitter->program)->name, module)))
        return "long";
    const char *wanted = unquote(emitter, target->function);
    VECTOR_EACH (function, image_functions(emitter->program)) {
        if (!has_name(function, wanted) || (target->file && !is_from(emitter, function, target->file)))
            continue;
        const char *own = type_in(emitter, function, name);
        if (type && !string_equals(type, own))
            return "long";
        type = own;
    }
    return type ?: "long";
}
