/* args[]: a probe's arguments with the types that its provider gives them. */
#include "lang/check.h"
#include "lang/parser.h"

#include <errno.h>

static const char declarations_name[] = "the probe's own declarations";

/* The program's declarations go beside the library's, where they cannot clash with the script's names. Those that
 * clash with an earlier program's are already known, so an error in them matters only if a type then fails to parse. */
static void read_declarations(struct unit *unit, const char *declarations) {
    if (!declarations || map_get_string(&unit->loaded, declarations))
        return;
    map_put_string(&unit->loaded, declarations, unit);
    struct diagnostics_mark mark = diagnostics_mark(&unit->diagnostics);
    bool was_in_library = unit->in_library;
    unit->in_library = true;
    parse_library(unit, declarations_name, declarations);
    unit->in_library = was_in_library;
    diagnostics_rewind(&unit->diagnostics, mark);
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

static struct node *translate(struct checker *checker, struct node *native, const struct foreign_type *translated) {
    struct unit *unit = checker->unit;
    struct type *type = argument_type(checker, translated, native->span);
    if (!type)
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

static struct node *native_argument(struct checker *checker, const struct foreign_argument *argument,
                                    struct span span) {
    struct unit *unit = checker->unit;
    struct type *type = argument_type(checker, argument->native, span);
    if (!type)
        return node_unknown(unit, span);
    bool is_string = type_is(type, TYPE_STRING);
    if (is_string || type_is(type, TYPE_ARRAY) || type_is(type, TYPE_FUNCTION)) {
        if (argument->native->kind == FOREIGN_TEXT) /* as in C, such a parameter is a pointer */
            type = type_pointer(&unit->types, type_has_target(type) ? type->real->target : type);
    }
    bool is_by_address = argument->native->kind == FOREIGN_STRUCT || argument->native->kind == FOREIGN_UNION;
    if (is_by_address)
        type = type_pointer(&unit->types, type);
    if (!type_is_scalar(type) && !(type_is(type, TYPE_FLOAT) && type_size(type) <= sizeof(uint64_t)))
        return check_fail(checker, span, "D_ARGS_TYPE",
                          "this argument is a %s passed by value, which dowse cannot read",
                          argument->native->name ? argument->native->name : "struct");
    struct node *node = node_new(unit, NODE_ARGUMENT, type, span, NULL, 0);
    node->value = argument->index;
    if (is_by_address)
        return check_dereference(checker, node, span);
    return is_string ? convert_implicitly(unit, node, unit->types.string) : node;
}

struct node *check_typed_argument(struct checker *checker, int64_t index, struct span span) {
    struct unit *unit = checker->unit;
    if (!checker->description)
        return check_fail(checker, span, "D_ARGS_NONE", "args[] has a meaning only in a clause");
    checker->met_args = true;
    if (unit->request->draft) {
        unit->has_unknowns = true;
        return node_unknown(unit, span);
    }
    const struct foreign_signature *signature = ask_signature(checker, span);
    if (!signature)
        return node_unknown(unit, span);
    if (index < 0 || (uint64_t)index >= signature->count)
        return check_fail(checker, span, "D_ARGS_IDX", "%s has %zu argument%s", checker->description->text,
                          signature->count, signature->count == 1 ? "" : "s");
    const struct foreign_argument *argument = &signature->arguments[index];
    struct node *native = native_argument(checker, argument, span);
    return argument->translated && !node_is_unknown(native) ? translate(checker, native, argument->translated) : native;
}
