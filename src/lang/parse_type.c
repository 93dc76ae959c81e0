/* Declaration specifiers: the words before a declarator, with the GNU C that system headers add to them. */
#include "lang/parser.h"

enum word_role {
    WORD_RESERVED, /* has no place in a declaration */
    WORD_IGNORED,
    WORD_CONST,
    WORD_ATTRIBUTE,
    WORD_STORAGE,
    WORD_MODIFIER,
    WORD_BASE,
    WORD_DEFINITION,
};

enum modifier { MODIFIER_SIGNED, MODIFIER_UNSIGNED, MODIFIER_SHORT, MODIFIER_LONG, MODIFIER_COMPLEX, MODIFIER_COUNT };

enum base {
    BASE_NONE,
    BASE_VOID,
    BASE_CHAR,
    BASE_INT,
    BASE_FLOAT,
    BASE_DOUBLE,
    BASE_BOOL,
    BASE_STRING,
    BASE_INT128,
    BASE_STRUCT,
    BASE_UNION,
    BASE_ENUM,
    BASE_NAMED
};

struct word {
    const char *text;
    enum word_role role;
    int meaning;
    bool is_also_name; /* one of D's own, which C code may use for a member or a parameter */
};

static const struct word words[] = {
    {"void", WORD_BASE, BASE_VOID, false},
    {"char", WORD_BASE, BASE_CHAR, false},
    {"int", WORD_BASE, BASE_INT, false},
    {"float", WORD_BASE, BASE_FLOAT, false},
    {"double", WORD_BASE, BASE_DOUBLE, false},
    {"_Bool", WORD_BASE, BASE_BOOL, false},
    {"string", WORD_BASE, BASE_STRING, true},
    {"__int128", WORD_BASE, BASE_INT128, false},
    {"struct", WORD_BASE, BASE_STRUCT, false},
    {"union", WORD_BASE, BASE_UNION, false},
    {"enum", WORD_BASE, BASE_ENUM, false},
    {"signed", WORD_MODIFIER, MODIFIER_SIGNED, false},
    {"__signed__", WORD_MODIFIER, MODIFIER_SIGNED, false},
    {"unsigned", WORD_MODIFIER, MODIFIER_UNSIGNED, false},
    {"short", WORD_MODIFIER, MODIFIER_SHORT, false},
    {"long", WORD_MODIFIER, MODIFIER_LONG, false},
    {"_Complex", WORD_MODIFIER, MODIFIER_COMPLEX, false},
    {"typedef", WORD_STORAGE, STORAGE_TYPEDEF, false},
    {"extern", WORD_STORAGE, STORAGE_EXTERN, false},
    {"static", WORD_STORAGE, STORAGE_STATIC, false},
    {"auto", WORD_STORAGE, STORAGE_AUTO, false},
    {"register", WORD_STORAGE, STORAGE_REGISTER, false},
    {"self", WORD_STORAGE, STORAGE_SELF, true},
    {"this", WORD_STORAGE, STORAGE_THIS, true},
    {"const", WORD_CONST, 0, false},
    {"__const", WORD_CONST, 0, false},
    {"volatile", WORD_IGNORED, 0, false},
    {"__volatile__", WORD_IGNORED, 0, false},
    {"restrict", WORD_IGNORED, 0, false},
    {"__restrict", WORD_IGNORED, 0, false},
    {"__restrict__", WORD_IGNORED, 0, false},
    {"userland", WORD_IGNORED, 0, true},
    {"inline", WORD_IGNORED, 0, false},
    {"__inline", WORD_IGNORED, 0, false},
    {"__inline__", WORD_IGNORED, 0, false},
    {"__extension__", WORD_IGNORED, 0, true},
    {"__thread", WORD_IGNORED, 0, false},
    {"_Atomic", WORD_IGNORED, 0, false},
    {"_Noreturn", WORD_IGNORED, 0, false},
    {"__attribute__", WORD_ATTRIBUTE, 0, false},
    {"translator", WORD_DEFINITION, 0, true},
    {"provider", WORD_DEFINITION, 0, true},
    {"_Static_assert", WORD_DEFINITION, 0, false},
    {"if", WORD_RESERVED, 0, false},
    {"else", WORD_RESERVED, 0, false},
    {"for", WORD_RESERVED, 0, false},
    {"while", WORD_RESERVED, 0, false},
    {"do", WORD_RESERVED, 0, false},
    {"switch", WORD_RESERVED, 0, false},
    {"case", WORD_RESERVED, 0, false},
    {"default", WORD_RESERVED, 0, false},
    {"break", WORD_RESERVED, 0, false},
    {"continue", WORD_RESERVED, 0, false},
    {"goto", WORD_RESERVED, 0, false},
    {"return", WORD_RESERVED, 0, false},
    {"sizeof", WORD_RESERVED, 0, false},
};

/* The specifiers read so far. */
struct reading {
    struct specifiers specifiers;
    enum base base;
    int modifiers[MODIFIER_COUNT];
    bool has_modifier, is_const;
};

static const struct word *word_named(const char *text) {
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (words[i].text[0] == text[0] && string_equals(words[i].text, text))
            return &words[i];
    return NULL;
}

bool word_is_reserved(const char *word) {
    const struct word *found = word_named(word);
    return found && !found->is_also_name;
}

bool word_starts_declaration(const char *word) {
    const struct word *found = word_named(word);
    return found && found->role != WORD_RESERVED;
}

bool parser_at_type(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    if (token->kind != TOKEN_NAME)
        return false;
    const struct word *word = word_named(token->text);
    if (!word)
        return unit_find_type(parser->unit, token->text) != NULL;
    if (word->role == WORD_STORAGE)
        return !word->is_also_name;
    return word->role != WORD_RESERVED && word->role != WORD_DEFINITION && !parser_at(parser, "__extension__");
}

static uint64_t parse_alignment(struct parser *parser) {
    enum { DEFAULT_ALIGNMENT = 16, LARGEST_ALIGNMENT = 1 << 16 };
    if (!parser_accept(parser, "("))
        return DEFAULT_ALIGNMENT;
    int64_t value = 0;
    struct span span = parser->last;
    if (parser_accept(parser, "__alignof__") || parser_accept(parser, "_Alignof")) {
        parser_expect(parser, "(");
        value = (int64_t)parse_type_name(parser)->real->alignment;
        parser_expect(parser, ")");
    } else {
        parse_constant(parser, &value, &span);
    }
    parser_expect(parser, ")");
    if (value > 0 && value <= LARGEST_ALIGNMENT && (value & (value - 1)) == 0)
        return (uint64_t)value;
    parser_fail(parser, span, "D_SYNTAX", "an alignment is a power of two, up to %d", LARGEST_ALIGNMENT);
    return 1;
}

static uint64_t parse_mode(struct parser *parser) {
    static const char *const modes[] = {"__QI__", "__HI__", "__SI__", "__DI__"};
    parser_expect(parser, "(");
    const char *mode = parser_take(parser).text;
    parser_expect(parser, ")");
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (string_equals(mode, modes[i]))
            return UINT64_C(1) << i;
    return string_equals(mode, "__word__") || string_equals(mode, "__pointer__") ? sizeof(uint64_t) : 0;
}

static void parse_attribute(struct parser *parser, struct attributes *attributes) {
    if (parser_accept(parser, "packed") || parser_accept(parser, "__packed__"))
        attributes->is_packed = true;
    else if (parser_accept(parser, "aligned") || parser_accept(parser, "__aligned__"))
        attributes->alignment = parse_alignment(parser);
    else if (parser_accept(parser, "__mode__"))
        attributes->mode_size = parse_mode(parser);
    else
        parser_skip_brackets(parser); /* or one token, if it is no bracket */
}

/* {"__attribute__" "(" "(" ... ")" ")" | "__asm__" "(" ... ")"} */
void parse_attributes(struct parser *parser, struct attributes *attributes) {
    parser_enter(parser);
    for (;;) {
        if (parser_accept(parser, "__asm__") || parser_accept(parser, "__asm")) {
            parser_skip_brackets(parser);
        } else if (parser_accept(parser, "__attribute__")) {
            parser_expect(parser, "(");
            parser_expect(parser, "(");
            while (!parser_closes(parser, ")"))
                parse_attribute(parser, attributes);
            parser_expect(parser, ")");
        } else {
            break;
        }
    }
    parser_leave(parser);
}

static void check_modifiers(struct parser *parser, const struct reading *reading) {
    const int *has = reading->modifiers;
    enum base base = reading->base;
    bool has_sign = has[MODIFIER_SIGNED] || has[MODIFIER_UNSIGNED];
    bool has_length = has[MODIFIER_SHORT] || has[MODIFIER_LONG];
    bool is_integer = base == BASE_NONE || base == BASE_INT || base == BASE_CHAR || base == BASE_INT128;
    struct span span = span_join(reading->specifiers.span, parser->last);
    if (has[MODIFIER_SIGNED] + has[MODIFIER_UNSIGNED] > 1 || has[MODIFIER_SHORT] > 1 || has[MODIFIER_LONG] > 2)
        parser_fail(parser, span, "D_DECL_COMBO", "this type gives its sign or its length twice");
    else if (has[MODIFIER_SHORT] && has[MODIFIER_LONG])
        parser_fail(parser, span, "D_UNKNOWN", "a type cannot be both short and long");
    else if (base == BASE_CHAR && has_length)
        parser_fail(parser, span, "D_DECL_CHARATTR", "char cannot be short or long");
    else if (base == BASE_VOID && reading->has_modifier)
        parser_fail(parser, span, "D_DECL_VOIDATTR", "void has no sign and no length");
    else if (has_sign && !is_integer)
        parser_fail(parser, span, "D_DECL_SIGNINT", "only an integer type can be signed or unsigned");
    else if (has_length && !is_integer && (base != BASE_DOUBLE || has[MODIFIER_LONG] != 1))
        parser_fail(parser, span, "D_DECL_LONGINT", "only int can be short or long, and double long");
}

static void read_base(struct parser *parser, struct reading *reading, enum base base) {
    if (reading->base != BASE_NONE &&
        parser_fail(parser, parser->last, "D_DECL_COMBO", "a declaration has only one type") &&
        reading->specifiers.names_tag)
        diagnostics_hint(&parser->unit->diagnostics, "is a ';' missing before this?");
    reading->base = base;
    check_modifiers(parser, reading);
    reading->specifiers.names_tag = base == BASE_STRUCT || base == BASE_UNION || base == BASE_ENUM;
    if (base == BASE_ENUM)
        reading->specifiers.type = parse_enumeration(parser);
    else if (reading->specifiers.names_tag)
        reading->specifiers.type = parse_record(parser, base == BASE_STRUCT ? TYPE_STRUCT : TYPE_UNION);
}

static void read_word(struct parser *parser, struct reading *reading, const struct word *word) {
    if (word->role == WORD_ATTRIBUTE) {
        parse_attributes(parser, &reading->specifiers.attributes);
        return;
    }
    parser_take(parser);
    reading->is_const |= word->role == WORD_CONST;
    if (word->role == WORD_STORAGE) {
        if (reading->specifiers.storage != STORAGE_NONE)
            parser_fail(parser, parser->last, "D_DECL_CLASS", "a declaration has only one storage class");
        reading->specifiers.storage = (enum storage)word->meaning;
    } else if (word->role == WORD_MODIFIER) {
        reading->has_modifier = true;
        reading->modifiers[word->meaning]++;
        check_modifiers(parser, reading);
    } else if (word->role == WORD_BASE) {
        read_base(parser, reading, (enum base)word->meaning);
    }
}

/* After the type, `self` is still a storage class in `int self x`, but a name in `void *self` and `int self;`. */
static bool is_followed_by_declarator(const struct parser *parser) {
    const char *next = parser->lexer.next + strspn(parser->lexer.next, " \t\n");
    return name_length(next) > 0 || *next == '*';
}

static bool read_specifier(struct parser *parser, struct reading *reading) {
    const struct token *token = parser_peek(parser);
    if (token->kind != TOKEN_NAME)
        return false;
    bool has_type = reading->base != BASE_NONE || reading->has_modifier;
    const struct word *word = word_named(token->text);
    if (word) {
        if (word->role == WORD_RESERVED || word->role == WORD_DEFINITION ||
            (word->is_also_name && has_type && !is_followed_by_declarator(parser)))
            return false;
        read_word(parser, reading, word);
        return true;
    }
    bool only_complex = reading->base == BASE_NONE && reading->modifiers[MODIFIER_COMPLEX];
    struct type *named = has_type && !only_complex ? NULL : unit_find_type(parser->unit, token->text);
    if (!named)
        return false;
    parser_take(parser);
    reading->base = BASE_NAMED;
    reading->specifiers.type = named;
    return true;
}

static struct type *integer_of(struct types *types, const struct reading *reading) {
    const int *has = reading->modifiers;
    size_t rank =
        reading->base == BASE_CHAR ? RANK_CHAR : RANK_INT - MIN(has[MODIFIER_SHORT], 1) + MIN(has[MODIFIER_LONG], 2);
    return has[MODIFIER_UNSIGNED] ? types->unsigned_integers[rank] : types->signed_integers[rank];
}

static struct type *type_of(struct types *types, const struct reading *reading) {
    switch (reading->base) {
    case BASE_NONE:
    case BASE_CHAR:
    case BASE_INT:
        return integer_of(types, reading);
    case BASE_VOID:
        return types->nothing;
    case BASE_FLOAT:
        return types->floats[0];
    case BASE_DOUBLE:
        return types->floats[reading->modifiers[MODIFIER_LONG] ? 2 : 1];
    case BASE_BOOL:
        return types->boolean;
    case BASE_STRING:
        return types->string;
    case BASE_INT128: { /* D cannot compute with it, but a struct that has one keeps its layout */
        struct type *halves = type_array(types, types->uint64, 2);
        halves->alignment = halves->size;
        return halves;
    }
    default:
        return reading->specifiers.type;
    }
}

static void fail_without_type(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    if (!parser_at_name(parser))
        parser_fail_expecting(parser, "a type");
    else if (parser_fail(parser, token->span, "D_SYNTAX", "unknown type '%s'", token->text))
        diagnostics_hint(&parser->unit->diagnostics, "declare it, or #include its header and use -C");
}

/* specifiers: {storage | qualifier | modifier | base | attribute}
 * With no type among them, as in `self x;`, the type is int. */
struct specifiers parse_specifiers(struct parser *parser) {
    struct types *types = &parser->unit->types;
    struct reading reading = {.specifiers.span = parser_peek(parser)->span};
    parser_enter(parser);
    size_t count = 0;
    while (read_specifier(parser, &reading))
        count++;
    parser_leave(parser);
    bool is_implicit = reading.base == BASE_NONE && !reading.has_modifier;
    if (count == 0 || (is_implicit && parser_at_name(parser) && is_followed_by_declarator(parser)))
        fail_without_type(parser);
    struct type *type = type_of(types, &reading);
    if (reading.modifiers[MODIFIER_COMPLEX])
        type = type_array(types, type, 2);
    if (reading.is_const && type->name)
        type = type_alias(types, arena_printf(types->arena, "const %s", type->name), type);
    reading.specifiers.type = type;
    reading.specifiers.span = span_join(reading.specifiers.span, parser->last);
    return reading.specifiers;
}
