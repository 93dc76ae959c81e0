/* Structs, unions and enumerations. */
#include "lang/check.h"
#include "lang/parser.h"
#include "lang/script_limits.h"

/* The type that the tag after `keyword` names, which is new if it is unknown or about to be defined.
 * A name that ends in a space has no tag. */
static struct type *parse_tag(struct parser *parser, enum type_kind kind, const char *keyword) {
    struct unit *unit = parser->unit;
    const char *tag = parser_at_name(parser) ? parser_take(parser).text : "";
    struct span span = parser->last;
    bool is_definition = parser_at(parser, "{");
    if (!is_definition && !*tag)
        parser_fail_expecting(parser, "a tag or '{'");
    if (is_definition && strchr(tag, '`'))
        parser_fail(parser, span, "D_SYNTAX", "a declared tag cannot have a backquote");
    if (string_starts_with(tag, "D`") || string_starts_with(tag, "C`"))
        tag += 2;
    const char *name = arena_printf(unit->arena, "%s %s", keyword, tag);
    struct map *tags = &unit_scope(unit)->tags;
    /* A header's own definition may be yet to come. */
    struct type *type =
        is_definition || parser_in_header(parser) ? map_get_string(tags, name) : unit_find_tag(unit, name);
    if (type && is_definition && !type->is_incomplete) {
        parser_fail(parser, span, "D_DECL_TYPERED", "%s is already defined", name);
    } else if (type) {
        return type;
    }
    type = type_new(&unit->types, kind, name, 0);
    type->is_incomplete = true;
    if (*tag)
        map_put_string(tags, name, type);
    return type;
}

/* After the colon. */
static void parse_bit_width(struct parser *parser, struct member *member) {
    int64_t width = 0;
    struct span span;
    bool is_constant = parse_constant(parser, &width, &span);
    if (!is_constant || width < 0 || (width == 0 && *member->name))
        parser_fail(parser, span, "D_DECL_BFCONST", "a bit-field's width is a positive constant");
    else if (!type_is(member->type, TYPE_INTEGER))
        parser_fail(parser, span, "D_DECL_BFTYPE", "a bit-field has an integer type");
    else if ((uint64_t)width > type_size(member->type) * 8)
        parser_fail(parser, span, "D_DECL_BFSIZE", "%s has only %lu bits",
                    type_name(&parser->unit->types, member->type), type_size(member->type) * 8);
    member->is_bit_field = true;
    member->bit_width = (uint32_t)width;
}

/* member: declarator [":" constant] */
static void parse_member(struct parser *parser, struct type *record, const struct specifiers *specifiers) {
    struct declarator declarator = parse_declarator(parser, specifiers, true);
    struct member member = {.name = declarator.name ? declarator.name : "", .type = declarator.type};
    if (declarator.is_associative)
        parser_fail(parser, declarator.span, "D_DECL_DYNOBJ", "a member cannot be an associative array");
    parser_require_size(parser, member.type, declarator.span);
    if (parser_accept(parser, ":"))
        parse_bit_width(parser, &member);
    else if (!declarator.name && !(specifiers->names_tag && member.type == specifiers->type))
        parser_fail_expecting(parser, "a member's name");
    parse_attributes(parser, &declarator.attributes);
    member.alignment = declarator.attributes.alignment;
    struct member earlier;
    if (declarator.name && type_find_member(&parser->unit->types, record, member.name, &earlier))
        parser_fail(parser, declarator.span, "D_UNKNOWN", "there is already a member '%s'", member.name);
    parser_require_room(parser, record->members.count, "members");
    /* `struct tag { ... };` in a struct only declares the tag. */
    bool is_anonymous = type_is_record(member.type) && string_ends_with(member.type->real->name, " ");
    if (!parser->lexer.failed && (declarator.name || member.is_bit_field || is_anonymous))
        VECTOR_PUSH_IN(parser->unit->arena, &record->members, member);
}

/* members: "{" {specifiers member {"," member} ";"} "}" */
static void parse_members(struct parser *parser, struct type *record) {
    parser_expect(parser, "{");
    if (parser_at(parser, "}") && !parser_in_header(parser))
        parser_fail_expecting(parser, "a member");
    while (!parser_closes(parser, "}")) {
        if (parser_accept(parser, ";"))
            continue;
        struct specifiers specifiers = parse_specifiers(parser);
        if (specifiers.storage != STORAGE_NONE)
            parser_fail(parser, specifiers.span, "D_SYNTAX", "a member has no storage class");
        do
            parse_member(parser, record, &specifiers);
        while (parser_accept(parser, ","));
        parser_expect(parser, ";");
    }
}

/* record: tag | [tag] members */
struct type *parse_record(struct parser *parser, enum type_kind kind) {
    struct attributes attributes = {0};
    struct span span = parser->last;
    parse_attributes(parser, &attributes);
    struct type *record = parse_tag(parser, kind, kind == TYPE_STRUCT ? "struct" : "union");
    if (!parser_at(parser, "{"))
        return record;
    struct type body = {.kind = kind, .name = record->name, .real = &body};
    parse_members(parser, &body);
    parse_attributes(parser, &attributes);
    if (!record->is_incomplete)
        parser_fail(parser, span, "D_DECL_TYPERED", "%s is defined again inside itself", record->name);
    if (parser->lexer.failed)
        return record;
    record->members = body.members;
    type_lay_out(record, attributes.is_packed, attributes.alignment);
    if (record->size > TYPE_SIZE_LIMIT || record->depth > NESTING_LIMIT)
        parser_fail(parser, span, "D_LIMIT", "this type exceeds the limits of %d MiB and %d levels",
                    TYPE_SIZE_LIMIT >> 20, NESTING_LIMIT);
    return record;
}

/* enumerator: name ["=" constant]. Returns its value. */
static int64_t parse_enumerator(struct parser *parser, struct type *enumeration, int64_t value) {
    struct unit *unit = parser->unit;
    struct token name = parser_expect_name(parser, "an enumerator");
    struct span span = name.span;
    parse_attributes(parser, &(struct attributes){0});
    if (parser_accept(parser, "=") && !parse_constant(parser, &value, &span))
        parser_fail(parser, span, "D_DECL_ENCONST", "an enumerator's value is an integer constant");
    struct type *type = enumeration;
    if (value < INT32_MIN || value > INT32_MAX) { /* GNU C allows it */
        if (!parser_in_header(parser))
            parser_fail(parser, span, "D_DECL_ENOFLOW", "an enumerator must fit in an int");
        type = value > 0 && value <= UINT32_MAX ? unit->types.unsigned_integers[RANK_INT] : unit->types.int64;
        enumeration->size = enumeration->alignment = MAX(enumeration->size, type_size(type));
    }
    const struct symbol *earlier = map_get_string(&unit_scope(unit)->symbols, name.text);
    if (earlier && earlier->type == enumeration)
        parser_fail(parser, name.span, "D_UNKNOWN", "this enumeration already has '%s'", name.text);
    if (strchr(name.text, '`'))
        parser_fail(parser, name.span, "D_DECL_SCOPE", "a declared name cannot have a backquote");
    if (parser_claim_name(parser, name.text, name.span))
        unit_add_symbol(unit, name.text, SYMBOL_INLINE, type)->value = node_constant(unit, type, value, name.span);
    return value;
}

/* enumeration: tag | [tag] "{" enumerator {"," enumerator} [","] "}" */
struct type *parse_enumeration(struct parser *parser) {
    parse_attributes(parser, &(struct attributes){0});
    struct type *type = parse_tag(parser, TYPE_INTEGER, "enum");
    if (type->is_incomplete) {
        type->size = type->alignment = sizeof(int32_t);
        type->is_signed = type->is_enumeration = true;
    }
    if (!parser_accept(parser, "{"))
        return type;
    type->is_incomplete = false;
    uint64_t next = 0;
    do
        next = (uint64_t)parse_enumerator(parser, type, (int64_t)next) + 1;
    while (parser_accept(parser, ",") && !parser_at(parser, "}"));
    parser_expect(parser, "}");
    return type;
}
