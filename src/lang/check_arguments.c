/* args[]: a probe's arguments with the types that the script declares for it, or else that its provider gives. */
#include "lang/check.h"
#include "lang/parser.h"

#include <errno.h>

static const char declarations_name[] = "the probe's own declarations";

/* The program's declarations go beside the library's, where they cannot clash with the script's names. Those that
 * clash with an earlier program's are already known, so an error in them matters only if a type then fails to parse. */
static void read_declaration(struct unit *unit, const char *declarations) {
    if (map_get_string(&unit->loaded, declarations))
        return;
    map_put_string(&unit->loaded, declarations, unit);
    struct diagnostics_mark mark = diagnostics_mark(&unit->diagnostics);
    bool was_in_library = unit->in_library;
    unit->in_library = true;
    parse_library(unit, declarations_name, declarations);
    unit->in_library = was_in_library;
    diagnostics_rewind(&unit->diagnostics, mark);
}

/* Blank lines part them, so that one clash does not end the reading of the rest. */
static void read_declarations(struct unit *unit, const char *declarations) {
    for (const char *next = declarations; next && *next; next += strspn(next, "\n")) {
        const char *end = strstr(next, "\n\n");
        size_t length = end ? (size_t)(end - next) : strlen(next);
        read_declaration(unit, arena_strndup(unit->arena, next, length));
        next += length;
    }
}

/* NULL once an error is reported. */
static struct type *argument_type(struct checker *checker, const struct foreign_type *foreign, struct span span) {
    struct unit *unit = checker->unit;
    if (foreign->kind != FOREIGN_TEXT)
        return type_import(&unit->types, foreign);
    struct diagnostics_mark mark = diagnostics_mark(&unit->diagnostics);
    struct type *type = parse_type_text(unit, declarations_name, foreign->name);
    if (!diagnostics_rewind(&unit->diagnostics, mark))
        return type;
    check_fail(checker, span, "D_ARGS_TYPE", "this argument is '%s', a type that is not known", foreign->name);
    diagnostics_hint(&unit->diagnostics, "declare it in the script, or #include its header and use -C");
    return NULL;
}

static const struct foreign_signature *ask_signature(struct checker *checker, struct span span) {
    const struct compile_request *request = checker->unit->request;
    struct error err = {0};
    error_set(&err, "its probes have no types");
    const struct foreign_signature *signature =
        request->signature ? request->signature(request->self, &checker->description->name, &err) : NULL;
    if (signature) {
        read_declarations(checker->unit, signature->declarations);
        return signature;
    }
    const char *tag = err.cause == ENOTUNIQ ? "D_ARGS_MULTI" : "D_ARGS_IDX";
    check_fail(checker, span, tag, "args[] cannot be used with %s: %s", checker->description->text, err.message);
    diagnostics_hint(&checker->unit->diagnostics, "%s", *err.remedy ? err.remedy : "use arg0, arg1 and so on");
    return NULL;
}

static struct node *translate(struct checker *checker, struct node *native, struct type *type) {
    struct unit *unit = checker->unit;
    if (!type || node_is_unknown(native))
        return node_unknown(unit, native->span);
    bool is_same = type_equals(type, native->type);
    const struct translator *translator = is_same ? NULL : translator_find(unit, native, type);
    if (translator)
        return translator_apply(unit, translator, native, type_is(type, TYPE_POINTER), native->span);
    struct node *converted = convert_implicitly(unit, native, type);
    return converted ? converted
                     : check_fail(checker, native->span, "D_ARGS_XLATOR", "there is no translator from %s to %s",
                                  node_describe(unit, native), type_name(&unit->types, type));
}

/* As in C, a parameter that is declared as an array or a function is a pointer. */
static struct type *as_parameter(struct types *types, struct type *type) {
    if (type_is(type, TYPE_FUNCTION))
        return type_pointer(types, type);
    return type_has_target(type) && !type_is(type, TYPE_POINTER) ? type_pointer(types, type->real->target) : type;
}

static struct node *read_argument(struct checker *checker, struct type *type, size_t location, struct span span) {
    struct unit *unit = checker->unit;
    if (!type_is_scalar(type) && !(type_is(type, TYPE_FLOAT) && type_size(type) <= sizeof(uint64_t)))
        return check_fail(checker, span, "D_ARGS_TYPE",
                          "this argument is a %s passed by value, which dowse cannot read",
                          type_name(&unit->types, type));
    struct node *node = node_new(unit, NODE_ARGUMENT, type, span, NULL, 0);
    node->value = (int64_t)location;
    return node;
}

/* An argument whose type was written out, in a provider's declaration. */
static struct node *read_declared(struct checker *checker, struct type *type, size_t location, struct span span) {
    struct node *node = read_argument(checker, as_parameter(&checker->unit->types, type), location, span);
    return type_is(type, TYPE_STRING) ? convert_implicitly(checker->unit, node, type) : node;
}

static struct node *read_foreign(struct checker *checker, const struct foreign_argument *argument, struct span span) {
    struct type *type = argument_type(checker, argument->native, span);
    enum foreign_kind kind = argument->native->kind;
    if (!type)
        return node_unknown(checker->unit, span);
    if (kind == FOREIGN_TEXT)
        return read_declared(checker, type, argument->index, span);
    if (kind != FOREIGN_STRUCT && kind != FOREIGN_UNION)
        return read_argument(checker, type, argument->index, span);
    /* The location of a struct is its address. */
    struct type *pointer = type_pointer(&checker->unit->types, type);
    return check_dereference(checker, read_argument(checker, pointer, argument->index, span), span);
}

static bool require_index(struct checker *checker, int64_t index, size_t count, struct span span) {
    if ((uint64_t)index >= count)
        check_fail(checker, span, "D_ARGS_IDX", "%s has %zu argument%s", checker->description->text, count,
                   count == 1 ? "" : "s");
    return (uint64_t)index < count;
}

/* Whether `described` is the declared name, with a hyphen for two underscores, and then only characters of `suffix`. */
static bool spells_name(const char *described, const char *declared, const char *suffix) {
    while (*declared) {
        bool is_hyphen = string_starts_with(declared, "__");
        if (*described++ != (is_hyphen ? '-' : *declared))
            return false;
        declared += is_hyphen ? 2 : 1;
    }
    return described[strspn(described, suffix)] == '\0';
}

/* The script's own declaration of the one probe that the description names, or NULL. */
static const struct probe_declaration *find_declared(struct unit *unit, const struct probe_name *name) {
    VECTOR_EACH (provider, &unit->providers) {
        if (!spells_name(name->provider, provider->name, "0123456789*"))
            continue;
        VECTOR_EACH (probe, &provider->probes)
            if (spells_name(name->name, probe->name, ""))
                return probe;
    }
    return NULL;
}

static struct node *check_declared(struct checker *checker, const struct probe_declaration *probe, int64_t index,
                                   struct span span) {
    const parameter_vector *seen = probe->is_translated ? &probe->translated : &probe->arguments;
    if (!require_index(checker, index, seen->count, span))
        return node_unknown(checker->unit, span);
    const struct parameter *parameter = &seen->items[index];
    struct node *native = read_declared(checker, probe->arguments.items[parameter->index].type, parameter->index, span);
    return probe->is_translated ? translate(checker, native, parameter->type) : native;
}

struct node *check_typed_argument(struct checker *checker, int64_t index, struct span span) {
    struct unit *unit = checker->unit;
    if (!checker->description)
        return check_fail(checker, span, "D_ARGS_NONE", "args[] has a meaning only in a clause");
    checker->met_args = true;
    const struct probe_declaration *declared = find_declared(unit, &checker->description->name);
    if (declared)
        return check_declared(checker, declared, index, span);
    if (unit->request->draft) {
        unit->has_unknowns = true;
        return node_unknown(unit, span);
    }
    const struct foreign_signature *signature = ask_signature(checker, span);
    if (!signature || !require_index(checker, index, signature->count, span))
        return node_unknown(unit, span);
    const struct foreign_argument *argument = &signature->arguments[index];
    struct node *native = read_foreign(checker, argument, span);
    return argument->translated ? translate(checker, native, argument_type(checker, argument->translated, span))
                                : native;
}
