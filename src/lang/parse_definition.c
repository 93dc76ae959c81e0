/* Inlines, translators and providers. Each is checked where it stands, so none can use itself. */
#include "lang/check.h"
#include "lang/parser.h"

#include <ctype.h>

enum { PROBE_ARGUMENT_LIMIT = 12 }; /* what a static probe's site can carry */

/* Reads and checks an expression that sees `parameters`. Returns NULL after an error. */
static struct node *parse_value(struct parser *parser, const struct parameter *parameters, size_t count) {
    const struct syntax *syntax = parse_assignment(parser);
    parser_expect(parser, ";");
    if (parser->lexer.failed)
        return NULL;
    struct checker checker = {.unit = parser->unit, .parameters = parameters, .parameter_count = count};
    size_t errors = parser->unit->diagnostics.error_count;
    struct node *value = check_expression(&checker, syntax);
    parser->lexer.failed = node_is_unknown(value) || parser->unit->diagnostics.error_count > errors;
    return parser->lexer.failed ? NULL : value;
}

static const struct parameter *parameter_named(const parameter_vector *parameters, const char *name) {
    VECTOR_EACH (parameter, parameters)
        if (name && parameter->name && string_equals(parameter->name, name))
            return parameter;
    return NULL;
}

static void require_distinct_names(struct parser *parser, const parameter_vector *parameters) {
    VECTOR_EACH (parameter, parameters)
        if (parameter->name && parameter_named(parameters, parameter->name) != parameter)
            parser_fail(parser, parameter->span, "D_DECL_PROTO_FORM", "there is already a parameter '%s'",
                        parameter->name);
}

/* `inline int LIMIT = 5000000000;` means that number, as it does in DTrace. */
static struct node *inline_value(struct unit *unit, struct node *value, struct type *type) {
    if (node_is_integer_constant(value) && type_is_int(type) && type_wrap(type, value->value) != value->value)
        return value;
    const struct node *translation = node_translation(value);
    if (translation && type_is(value->type, TYPE_DYNAMIC)) {
        bool fits = type_is(type, TYPE_POINTER) && type_equals(type->real->target, translation->translator->output);
        return fits ? value : NULL;
    }
    return convert_implicitly(unit, value, type);
}

/* inline: "inline" specifiers declarator "=" assignment ";" */
void parse_inline(struct parser *parser) {
    struct unit *unit = parser->unit;
    struct specifiers specifiers = parse_specifiers(parser);
    struct declarator declarator = parse_declarator(parser, &specifiers, true);
    if (specifiers.storage != STORAGE_NONE)
        parser_fail(parser, specifiers.span, "D_DECL_BADCLASS", "an inline has no storage class");
    if (!declarator.name) {
        parser_fail_expecting(parser, "a name");
        return;
    }
    if (type_is(declarator.type, TYPE_ARRAY))
        parser_fail(parser, declarator.span, "D_DECL_ARRNULL", "an inline array has parameters, not a size");
    parser_require_size(parser, declarator.type, declarator.span);
    require_distinct_names(parser, &declarator.keys);
    VECTOR_EACH (parameter, &declarator.keys) {
        parser_require_size(parser, parameter->type, parameter->span);
        parameter->index = unit->parameter_count++;
    }
    parser_expect(parser, "=");
    struct node *value = parse_value(parser, declarator.keys.items, declarator.keys.count);
    if (!value || !parser_claim_name(parser, declarator.name, declarator.span))
        return;
    struct node *converted = inline_value(unit, value, declarator.type);
    if (!converted) {
        parser_fail(parser, value->span, "D_OP_INCOMPAT", "'%s' is declared as %s, but this is %s", declarator.name,
                    type_name(&unit->types, declarator.type), node_describe(unit, value));
        return;
    }
    struct symbol *symbol = unit_add_symbol(unit, declarator.name, SYMBOL_INLINE, declarator.type);
    symbol->value = converted;
    symbol->parameters = declarator.keys;
}

/* name "=" assignment ";" */
static void parse_translated_member(struct parser *parser, struct translator *translator) {
    struct unit *unit = parser->unit;
    struct token name = parser_expect_name(parser, "a member's name");
    parser_require_room(parser, translator->members.count, "members");
    struct member member = {.type = unit->types.unknown};
    if (!type_find_member(&unit->types, translator->output, name.text, &member))
        parser_fail(parser, name.span, "D_XLATE_MEMB", "%s has no member '%s'",
                    type_name(&unit->types, translator->output), name.text);
    parser_expect(parser, "=");
    struct node *value = parse_value(parser, &translator->input, 1);
    if (!value)
        return;
    bool is_text =
        type_is(member.type, TYPE_ARRAY) && type_holds_text(member.type) && !type_equals(member.type, value->type);
    struct node *converted = convert_implicitly(unit, value, is_text ? unit->types.string : member.type);
    if (converted)
        VECTOR_PUSH_IN(unit->arena, &translator->members, {member, converted});
    else
        parser_fail(parser, value->span, "D_XLATE_INCOMPAT", "'%s' is %s, but this is %s", name.text,
                    type_name(&unit->types, member.type), node_describe(unit, value));
}

static void check_translator_types(struct parser *parser, const struct translator *translator, struct span span) {
    struct types *types = &parser->unit->types;
    if (!type_is_record(translator->output) || translator->output->real->is_incomplete)
        parser_fail(parser, span, "D_XLATE_SOU", "a translator makes a struct or union that is already defined");
    parser_require_room(parser, parser->unit->translators.count, "translators");
    VECTOR_EACH (earlier, &parser->unit->translators)
        if ((*earlier)->output->real == translator->output->real &&
            type_equals((*earlier)->input.type, translator->input.type) &&
            string_equals(type_name(types, (*earlier)->input.type), type_name(types, translator->input.type)))
            parser_fail(parser, span, "D_XLATE_REDECL", "there is already a translator from %s to %s",
                        type_name(types, translator->input.type), type_name(types, translator->output));
    parser_require_size(parser, translator->input.type, translator->input.span);
}

/* translator: "translator" type "<" specifiers declarator ">" "{" {name "=" assignment ";"} "}" ";" */
void parse_translator(struct parser *parser) {
    struct unit *unit = parser->unit;
    struct translator *translator = ARENA_NEW(unit->arena, struct translator);
    struct span span = parser_peek(parser)->span;
    translator->output = parse_type_name(parser);
    span = span_join(span, parser->last);
    parser_expect(parser, "<");
    struct specifiers specifiers = parse_specifiers(parser);
    struct declarator input = parse_declarator(parser, &specifiers, true);
    if (!input.name || input.is_associative)
        parser_fail_expecting(parser, "a name for the input");
    translator->input = (struct parameter){input.name, input.type, input.span, unit->parameter_count++};
    parser_expect(parser, ">");
    check_translator_types(parser, translator, span);
    parser_expect(parser, "{");
    while (!parser_closes(parser, "}"))
        parse_translated_member(parser, translator);
    parser_expect(parser, ";");
    VECTOR_PUSH_IN(unit->arena, &unit->translators, translator);
}

static parameter_vector parse_probe_parameters(struct parser *parser) {
    parser_expect(parser, "(");
    parameter_vector parameters = parse_parameters(parser, ")", false);
    if (parameters.count > PROBE_ARGUMENT_LIMIT)
        parser_fail(parser, parameters.items[PROBE_ARGUMENT_LIMIT].span, "D_PROV_PRARGLEN",
                    "a probe has at most %d arguments", PROBE_ARGUMENT_LIMIT);
    return parameters;
}

/* A translated argument names the argument that it is made from; without a name it is the one in the same place. */
static void match_translated(struct parser *parser, const struct probe_declaration *probe,
                             struct parameter *translated) {
    struct unit *unit = parser->unit;
    size_t place = (size_t)(translated - probe->translated.items);
    const struct parameter *source = parameter_named(&probe->arguments, translated->name);
    if (!translated->name && place < probe->arguments.count)
        source = &probe->arguments.items[place];
    if (!source) {
        parser_fail(parser, translated->span, "D_DECL_PROTO_FORM", "this names none of the probe's arguments");
        return;
    }
    translated->index = source->index;
    struct node *value = node_new(unit, NODE_ARGUMENT, source->type, source->span, NULL, 0);
    if (!convert_implicitly(unit, value, translated->type) && !translator_find(unit, value, translated->type))
        diagnostics_warn(&unit->diagnostics, translated->span, "a script needs a translator from %s to %s to use this",
                         type_name(&unit->types, source->type), type_name(&unit->types, translated->type));
}

/* probe: "probe" name "(" parameters ")" [":" "(" parameters ")"] ";" */
static void parse_probe(struct parser *parser, struct provider_declaration *provider) {
    parser_expect(parser, "probe");
    if (parser_peek(parser)->kind != TOKEN_NAME)
        parser_fail_expecting(parser, "a probe's name");
    struct token name = parser_take(parser);
    if (strchr(name.text, '`'))
        parser_fail(parser, name.span, "D_PROV_BADNAME", "a probe's name cannot have a backquote");
    parser_require_room(parser, provider->probes.count, "probes in a provider");
    VECTOR_EACH (earlier, &provider->probes)
        if (string_equals(earlier->name, name.text))
            parser_fail(parser, name.span, "D_PROV_PRDUP", "%s already has a probe '%s'", provider->name, name.text);
    struct probe_declaration probe = {
        .name = name.text, .span = name.span, .arguments = parse_probe_parameters(parser)};
    require_distinct_names(parser, &probe.arguments);
    for (size_t i = 0; i < probe.arguments.count; i++)
        probe.arguments.items[i].index = i;
    probe.is_translated = parser_accept(parser, ":");
    if (probe.is_translated)
        probe.translated = parse_probe_parameters(parser);
    VECTOR_EACH (translated, &probe.translated)
        match_translated(parser, &probe, translated);
    parser_expect(parser, ";");
    VECTOR_PUSH_IN(parser->unit->arena, &provider->probes, probe);
}

/* provider: "provider" name "{" {probe} "}" */
void parse_provider(struct parser *parser) {
    struct unit *unit = parser->unit;
    struct token name = parser_expect_name(parser, "a provider's name");
    if (parser->lexer.failed)
        return;
    if (strchr(name.text, '`') || isdigit((unsigned char)name.text[strlen(name.text) - 1]))
        parser_fail(parser, name.span, "D_PROV_BADNAME",
                    "a provider's name has no backquote, and does not end in a digit, since a pid follows it");
    parser_require_room(parser, unit->providers.count, "providers");
    size_t index = 0;
    while (index < unit->providers.count && !string_equals(unit->providers.items[index].name, name.text))
        index++;
    if (index == unit->providers.count)
        VECTOR_PUSH_IN(unit->arena, &unit->providers, {.name = name.text, .span = name.span});
    struct provider_declaration provider = unit->providers.items[index];
    parser_expect(parser, "{");
    while (!parser_closes(parser, "}"))
        parse_probe(parser, &provider);
    unit->providers.items[index] = provider;
}
