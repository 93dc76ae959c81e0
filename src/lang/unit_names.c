/* Finds and adds a script's symbols, types and variables. */
#include "lang/library.h"
#include "lang/unit.h"

struct scope *unit_scope(struct unit *unit) {
    return unit->in_library ? &unit->library : &unit->script;
}

/* DTrace keeps a script's types in the module D, and those of C headers in the module C. */
static const char *without_module(const char *name) {
    return (name[0] == 'C' || name[0] == 'D') && name[1] == '`' ? name + 2 : name;
}

struct symbol *unit_find_symbol(struct unit *unit, const char *name) {
    struct symbol *symbol = map_get_string(&unit_scope(unit)->symbols, name);
    if (!symbol)
        symbol = map_get_string(&unit->library.symbols, name);
    if (!symbol && library_load(unit, name))
        symbol = map_get_string(&unit->library.symbols, name);
    return symbol;
}

struct type *unit_find_type(struct unit *unit, const char *name) {
    if (!unit->in_library && map_get_string(&unit->assigned_names, name))
        return NULL;
    const struct symbol *symbol = unit_find_symbol(unit, without_module(name));
    return symbol && symbol->kind == SYMBOL_TYPE ? symbol->type : NULL;
}

struct type *unit_find_tag(struct unit *unit, const char *tag) {
    struct type *type = map_get_string(&unit_scope(unit)->tags, tag);
    if (!type)
        type = map_get_string(&unit->library.tags, tag);
    if (!type && library_load(unit, tag))
        type = map_get_string(&unit->library.tags, tag);
    return type;
}

const struct map *unit_variable_names(const struct unit *unit, enum variable_scope scope) {
    if (scope == SCOPE_GLOBAL)
        return &unit->script.symbols;
    return scope == SCOPE_THREAD ? &unit->thread_variables : &unit->firing_variables;
}

struct variable *unit_find_variable(struct unit *unit, enum variable_scope scope, const char *name) {
    if (scope != SCOPE_GLOBAL)
        return map_get_string(unit_variable_names(unit, scope), name);
    const struct symbol *symbol = map_get_string(&unit_scope(unit)->symbols, name);
    return symbol ? symbol->variable : NULL;
}

struct symbol *unit_add_symbol(struct unit *unit, const char *name, enum symbol_kind kind, struct type *type) {
    struct symbol *symbol = ARENA_NEW(unit->arena, struct symbol);
    *symbol = (struct symbol){.kind = kind, .is_library = unit->in_library, .type = type};
    map_put_string(&unit_scope(unit)->symbols, name, symbol);
    return symbol;
}

struct variable *unit_add_variable(struct unit *unit, enum variable_scope scope, const char *name, struct type *type) {
    struct variable *variable = ARENA_NEW(unit->arena, struct variable);
    if (type_is(type, TYPE_INTEGER) && type_size(type) < sizeof(int64_t) && unit->variables.count < unit->wide_count &&
        unit->is_wide[unit->variables.count])
        type = unit->types.int64;
    *variable = (struct variable){.name = name, .scope = scope, .type = type, .index = unit->variables.count};
    VECTOR_PUSH_IN(unit->arena, &unit->variables, variable);
    if (scope == SCOPE_GLOBAL)
        unit_add_symbol(unit, name, SYMBOL_VARIABLE, type)->variable = variable;
    else
        map_put_string(scope == SCOPE_THREAD ? &unit->thread_variables : &unit->firing_variables, name, variable);
    return variable;
}

void unit_widen_variable(struct unit *unit, struct variable *variable) {
    variable->type = unit->types.int64;
    unit->has_widened = true;
}

const char *scope_prefix(enum variable_scope scope) {
    static const char *const prefixes[] = {[SCOPE_GLOBAL] = "", [SCOPE_THREAD] = "self->", [SCOPE_FIRING] = "this->"};
    return prefixes[scope];
}
