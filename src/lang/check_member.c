/* Members of structs and unions, whether they lie in memory or a translator works them out. */
#include "lang/check.h"

const struct translator *translator_find(struct unit *unit, struct node *input, const struct type *type) {
    const struct type *output = type_is(type, TYPE_POINTER) ? type->real->target : type;
    const struct translator *best = NULL;
    int best_fit = 0;
    VECTOR_EACH (each, &unit->translators) {
        const struct translator *translator = *each;
        struct type *wanted = translator->input.type;
        if (!type_equals(translator->output, output) || !convert_implicitly(unit, input, wanted))
            continue;
        int fit = 1 + type_equals(wanted, input->type) +
                  string_equals(type_name(&unit->types, wanted), type_name(&unit->types, input->type));
        if (fit > best_fit) {
            best = translator;
            best_fit = fit;
        }
    }
    return best;
}

struct node *translator_apply(struct unit *unit, const struct translator *translator, struct node *input,
                              bool as_pointer, struct span span) {
    struct type *type = as_pointer ? unit->types.dynamic : translator->output;
    struct node *node =
        NODE_OF(unit, NODE_TRANSLATE, type, span, convert_implicitly(unit, input, translator->input.type));
    node->translator = translator;
    VECTOR_EACH (member, &translator->members) {
        node->depth = MAX(node->depth, member->value->depth + 1);
        node->assigns |= member->value->assigns;
        node->is_destructive |= member->value->is_destructive;
    }
    return node;
}

static struct node *fail_no_member(struct checker *checker, const struct syntax *syntax, struct type *record,
                                   const char *tag) {
    struct node *unknown = check_fail(checker, syntax->span, tag, "%s has no member '%s'",
                                      type_name(&checker->unit->types, record), syntax->text);
    struct suggestions suggestions = {.wanted = syntax->text};
    VECTOR_EACH (member, &record->real->members)
        suggestions_offer(&suggestions, member->name);
    diagnostics_suggest(&checker->unit->diagnostics, &suggestions);
    return unknown;
}

/* Only the member that is asked for is worked out. */
static struct node *select_translated(struct checker *checker, const struct syntax *syntax, const struct node *base) {
    struct unit *unit = checker->unit;
    if (base->kind == NODE_BIND) {
        struct node **operands =
            (struct node **)arena_copy(unit->arena, (void *)base->operands, base->count * sizeof(struct node *));
        struct node *inner = operands[base->count - 1] = select_translated(checker, syntax, operands[base->count - 1]);
        struct node *bind = node_new(unit, NODE_BIND, inner->type, syntax->span, operands, base->count);
        bind->parameter = base->parameter;
        return bind;
    }
    const struct translator *translator = base->translator;
    for (size_t i = translator->members.count; i > 0; i--) {
        const struct translated_member *member = &translator->members.items[i - 1];
        if (string_equals(member->member.name, syntax->text)) {
            struct node *bind =
                NODE_OF(unit, NODE_BIND, member->value->type, syntax->span, base->operands[0], member->value);
            bind->parameter = &translator->input;
            return bind;
        }
    }
    struct member member;
    if (!type_find_member(&unit->types, translator->output, syntax->text, &member))
        return fail_no_member(checker, syntax, translator->output, "D_TYPE_MEMBER");
    return check_fail(checker, syntax->span, "D_XLATE_NOCONV", "the translator to %s gives no value for '%s'",
                      type_name(&unit->types, translator->output), syntax->text);
}

/* A pointer may come from where the struct was only declared, such as another library or the program's own types. */
static struct type *completed(struct unit *unit, struct type *record) {
    struct type *defined = record->real->is_incomplete ? unit_find_tag(unit, record->real->name) : NULL;
    return defined && !record->real->is_kernel ? defined : record;
}

static struct node *fail_not_record(struct checker *checker, const struct syntax *syntax, const struct node *base) {
    bool is_arrow = syntax->kind == SYNTAX_ARROW;
    bool is_pointer = type_is(base->type, TYPE_POINTER) && type_has_target(base->type);
    struct node *unknown = check_fail(checker, syntax->span, is_arrow && !is_pointer ? "D_OP_PTR" : "D_OP_SOU",
                                      "%s needs %sa struct or union, not %s", is_arrow ? "->" : ".",
                                      is_arrow ? "a pointer to " : "", node_describe(checker->unit, base));
    if (type_is_record(is_pointer ? base->type->real->target : base->type))
        diagnostics_hint(&checker->unit->diagnostics, "did you mean '%s'?", is_arrow ? "." : "->");
    return unknown;
}

struct node *check_member(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    struct node *base = check_expression(checker, syntax->children.items[0]);
    if (node_is_unknown(base))
        return base;
    bool is_arrow = syntax->kind == SYNTAX_ARROW;
    if (node_translation(base) && is_arrow == type_is(base->type, TYPE_DYNAMIC))
        return select_translated(checker, syntax, base);
    if (is_arrow)
        base = convert_to_pointer(unit, base);
    struct type *record = is_arrow ? base->type->real->target : base->type;
    if (!record || !type_is_record(record))
        return fail_not_record(checker, syntax, base);
    if (is_arrow)
        record = completed(unit, record);
    if (record->real->is_kernel)
        return check_fail(checker, syntax->span, "D_OP_INCOMPLETE",
                          "dowse does not read the kernel's thread or process here; use curpsinfo and curlwpsinfo, or "
                          "the args[] of an sdt probe");
    if (record->real->is_incomplete)
        return check_fail(checker, syntax->span, "D_OP_INCOMPLETE", "%s is only declared, so its members are not known",
                          record->real->name);
    node_spend(unit, record->real->members.count / 64, syntax->span);
    struct member *member = ARENA_NEW(unit->arena, struct member);
    if (!type_find_member(&unit->types, record, syntax->text, member))
        return fail_no_member(checker, syntax, record, "D_TYPE_MEMBER");
    if (member->is_bit_field && member->bit_offset % 8 + member->bit_width > 64)
        return check_fail(checker, syntax->span, "D_DECL_BFSIZE", "this bit-field spans more than 8 bytes");
    if (is_arrow)
        base = NODE_OF(unit, NODE_DEREFERENCE, record, base->span, base);
    struct node *node = NODE_OF(unit, NODE_MEMBER, member->type, syntax->span, base);
    node->member = member;
    return node;
}

struct node *check_offsetof(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    struct member member;
    if (!type_is_record(syntax->type) || syntax->type->real->is_incomplete)
        return check_fail(checker, syntax->span, "D_OFFSETOF_TYPE", "offsetof needs a struct or union that is defined");
    if (!type_find_member(&unit->types, syntax->type, syntax->text, &member))
        return fail_no_member(checker, syntax, syntax->type, "D_UNKNOWN");
    if (member.is_bit_field)
        return check_fail(checker, syntax->span, "D_OFFSETOF_BITFIELD", "a bit-field has no offset in bytes");
    return node_constant(unit, unit->types.size, (int64_t)(member.bit_offset / 8), syntax->span);
}
