/* From checked `provider` declarations to what C and the notes need of each probe. */
#include "sdt/declarations.h"
#include "sdt/sdt.h"

#include <ctype.h>

static const char *integer_in_c(const struct type *type) {
    static const char *const names[2][4] = {{"unsigned char", "unsigned short", "unsigned int", "unsigned long"},
                                            {"signed char", "short", "int", "long"}};
    return names[type->is_signed][__builtin_ctzll(type->size)];
}

static const char *unqualified_name(const struct type *type) {
    const char *name = type->name ? type->name : "";
    return string_starts_with(name, "const ") ? name + strlen("const ") : name;
}

/* The qualifiers follow the type, since builds put `const` before each "char *" and "void *" with sed. The program
 * need not have the provider file's typedefs, so a pointer to one takes any pointer. */
static const char *pointer_in_c(struct unit *unit, const struct type *type) {
    const char *target = type_is(type, TYPE_STRING) ? "char" : unqualified_name(type->real->target);
    bool has_tag = (string_starts_with(target, "struct ") || string_starts_with(target, "union ")) &&
                   !string_ends_with(target, " ");
    return arena_printf(unit->arena, "%s const volatile *", has_tag || string_equals(target, "char") ? target : "void");
}

static struct sdt_argument argument_in_c(struct unit *unit, const struct parameter *parameter) {
    const struct type *type = parameter->type->real;
    const char *size = arena_printf(unit->arena, "%s%d", type->is_signed ? "-" : "", (int)type->size);
    if (type->kind == TYPE_FUNCTION || (type->target && type_is(type->target, TYPE_FUNCTION)))
        return (struct sdt_argument){"unsigned long", "(unsigned long)", "8", false};
    if (type->target)
        return (struct sdt_argument){pointer_in_c(unit, type), "", "8", true};
    if (type->kind == TYPE_FLOAT && type->size <= sizeof(double))
        return type->size == sizeof(float) ? (struct sdt_argument){"float", "", "4f", false}
                                           : (struct sdt_argument){"double", "", "8f", false};
    if (type->kind == TYPE_INTEGER) {
        const char *c_type = integer_in_c(type);
        const char *cast = type->is_enumeration ? arena_printf(unit->arena, "(%s)", c_type) : "";
        return (struct sdt_argument){c_type, type->is_boolean ? "!!" : cast, size, type->size == sizeof(void *)};
    }
    diagnostics_error(&unit->diagnostics, parameter->span, "D_DECL_PROTO_TYPE", "a probe cannot carry a %s by value",
                      type_name(&unit->types, parameter->type));
    diagnostics_hint(&unit->diagnostics, "pass a pointer to it");
    return (struct sdt_argument){0};
}

/* A pointer to an array, or to a struct with no tag, has no name that would parse. */
static const char *type_in_note(struct unit *unit, const struct type *type) {
    const char *name = type_name(&unit->types, type);
    if (string_equals(name, "enum "))
        return "int";
    return strstr(name, "] *") || strstr(name, "  ") ? "void *" : name;
}

static void add_attributes(struct unit *unit, const char *provider, string_vector *signature) {
    size_t count = signature->count;
    VECTOR_EACH (pragma, &unit->provider_attributes) {
        if (!string_equals(pragma->provider, provider))
            continue;
        if (signature->count == count)
            VECTOR_PUSH_IN(unit->arena, signature, "");
        VECTOR_PUSH_IN(unit->arena, signature, pragma->part);
        VECTOR_PUSH_IN(unit->arena, signature, pragma->attributes);
    }
}

/* Provider, name and declarations; then for each of args[] its place among the operands and its two types; then, after
 * an empty string, each part of the provider that has stability attributes, and those. */
static string_vector signature_of(struct unit *unit, const char *provider, const struct probe_declaration *probe) {
    string_vector fields = {0};
    const parameter_vector *shown = probe->is_translated ? &probe->translated : &probe->arguments;
    VECTOR_EACH (parameter, shown) {
        VECTOR_PUSH_IN(unit->arena, &fields, arena_printf(unit->arena, "%zu", parameter->index));
        VECTOR_PUSH_IN(unit->arena, &fields, type_in_note(unit, probe->arguments.items[parameter->index].type));
        VECTOR_PUSH_IN(unit->arena, &fields, probe->is_translated ? type_in_note(unit, parameter->type) : "");
    }
    string_vector signature = {0};
    VECTOR_PUSH_IN(unit->arena, &signature, provider);
    VECTOR_PUSH_IN(unit->arena, &signature, probe->name);
    VECTOR_PUSH_IN(unit->arena, &signature, declarations_needed(unit, &fields));
    VECTOR_EACH (field, &fields)
        VECTOR_PUSH_IN(unit->arena, &signature, *field);
    add_attributes(unit, provider, &signature);
    return signature;
}

/* myApp and start__word give MYAPP_START_WORD. */
static const char *macro_name(struct arena *arena, const char *provider, const char *name) {
    char *macro = arena_printf(arena, "%s_%s", provider, name);
    for (char *out = macro + strlen(provider) + 1; (*out = *name); out++)
        name += string_starts_with(name, "__") ? 2 : 1;
    for (char *letter = macro; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return macro;
}

static bool claim_macro(struct unit *unit, struct map *macros, const char *macro, struct probe_declaration *probe) {
    struct map_entry *entry = map_insert(macros, macro, strlen(macro));
    const struct probe_declaration *earlier = entry->value;
    entry->value = probe;
    if (earlier)
        diagnostics_error(&unit->diagnostics, probe->span, "D_PROV_PRDUP", "the probe '%s' already has the macro %s",
                          earlier->name, macro);
    return !earlier;
}

static struct sdt_probe probe_in_c(struct unit *unit, const char *provider, const struct probe_declaration *declared) {
    struct sdt_probe probe = {.provider = provider,
                              .name = declared->name,
                              .macro = macro_name(unit->arena, provider, declared->name),
                              .signature = signature_of(unit, provider, declared)};
    VECTOR_EACH (parameter, &declared->arguments)
        VECTOR_PUSH_IN(unit->arena, &probe.arguments, argument_in_c(unit, parameter));
    return probe;
}

static void gather_probes(struct unit *unit, sdt_probe_vector *probes) {
    struct map macros = {0};
    VECTOR_EACH (provider, &unit->providers) {
        VECTOR_EACH (declared, &provider->probes) {
            struct sdt_probe probe = probe_in_c(unit, provider->name, declared);
            if (claim_macro(unit, &macros, probe.macro, declared))
                claim_macro(unit, &macros, arena_printf(unit->arena, "%s_ENABLED", probe.macro), declared);
            VECTOR_PUSH_IN(unit->arena, probes, probe);
        }
    }
    map_free(&macros);
}

bool sdt_read_probes(struct arena *arena, struct compile_request *request, sdt_probe_vector *probes,
                     struct text *diagnostics) {
    /* Clauses are checked and then ignored: configure scripts try -G on `BEGIN {}`. */
    request->draft = request->only_checks = request->has_target = request->keeps_definitions = true;
    request->options->empty = true;
    struct unit unit;
    bool ok = unit_open(&unit, arena, request, diagnostics);
    if (ok)
        gather_probes(&unit, probes);
    ok = ok && unit.diagnostics.error_count == 0;
    unit_close(&unit);
    return ok;
}
