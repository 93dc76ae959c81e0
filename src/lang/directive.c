/* Lines that start with #: pragmas, the preprocessor's line markers, and the #! line. */
#include "base/stability.h"
#include "lang/lexer.h"
#include "lang/library.h"

#include <ctype.h>

struct directive {
    struct lexer *lexer;
    struct span span;
    const struct token *words; /* those that are left */
    size_t count;
};

typedef VECTOR(struct token) token_vector;

static bool starts_comment(const char *text) {
    return text[0] == '/' && (text[1] == '*' || text[1] == '/');
}

/* Words are strings, or else anything between blanks. A comment ends them; a backslash continues the line. */
static token_vector read_words(struct lexer *lexer) {
    token_vector words = {0};
    while (!lexer->failed) {
        lexer->next += strspn(lexer->next, " \t\f\v");
        const char *start = lexer->next;
        if (string_starts_with(start, "\\\n")) {
            lexer->line_start = lexer->next += 2;
            lexer->line++;
            continue;
        }
        if (!*start || *start == '\n' || starts_comment(start))
            break;
        struct token word = {.kind = TOKEN_NAME, .text = ""};
        if (*start == '"') {
            lexer_read_string(lexer, &word);
        } else {
            while (*lexer->next && !isspace((unsigned char)*lexer->next) && !string_starts_with(lexer->next, "/*") &&
                   !string_starts_with(lexer->next, "\\\n"))
                lexer->next++;
            word.text = arena_strndup(lexer->unit->arena, start, (size_t)(lexer->next - start));
        }
        word.span = lexer_span(lexer, start);
        VECTOR_PUSH_IN(lexer->unit->arena, &words, word);
    }
    return words;
}

static bool accept(struct directive *directive, const char *word) {
    if (directive->count == 0 || directive->words->kind != TOKEN_NAME || !string_equals(directive->words->text, word))
        return false;
    directive->words++;
    directive->count--;
    return true;
}

static bool expect_form(struct directive *directive, bool is_well_formed, const char *form) {
    if (!is_well_formed)
        lexer_fail(directive->lexer, directive->span, "D_PRAGMA_MALFORM", "this directive's form is: %s", form);
    return is_well_formed;
}

static void run_line(struct directive *directive) {
    struct lexer *lexer = directive->lexer;
    const struct token *words = directive->words;
    bool is_well_formed = directive->count > 0 && isdigit((unsigned char)words[0].text[0]) &&
                          (directive->count == 1 || words[1].kind == TOKEN_STRING);
    if (!expect_form(directive, is_well_formed, "#line NUMBER \"FILE\""))
        return;
    lexer->line = (uint32_t)strtoul(words[0].text, NULL, 10) - 1;
    if (directive->count > 1)
        lexer->file = words[1].text;
    if (directive->count > 2 && string_equals(words[2].text, "1"))
        lexer->include_depth++;
    if (directive->count > 2 && string_equals(words[2].text, "2") && lexer->include_depth > 0)
        lexer->include_depth--;
}

static void run_error(struct directive *directive) {
    struct text message = {0};
    for (size_t i = 0; i < directive->count; i++)
        text_printf(&message, " %s", directive->words[i].text);
    lexer_fail(directive->lexer, directive->span, "D_PRAGERR", "#error:%s", text_string(&message));
    text_free(&message);
}

static void run_option(struct directive *directive) {
    if (!expect_form(directive, directive->count == 1 && directive->words->kind == TOKEN_NAME,
                     "#pragma D option NAME[=VALUE]"))
        return;
    struct unit *unit = directive->lexer->unit;
    char *value = arena_strdup(unit->arena, directive->words->text);
    const char *name = strsep(&value, "=");
    struct options overruled = *unit->request->options;
    struct options *options = unit->request->options;
    VECTOR_EACH (fixed, &unit->request->fixed_options)
        if (string_equals(*fixed, name))
            options = &overruled;
    struct error err = {0};
    if (!options_set_in_script(options, name, value, &err) &&
        lexer_fail(directive->lexer, directive->words->span, "D_PRAGMA_OPTSET", "%s", err.message) && *err.remedy)
        diagnostics_hint(&unit->diagnostics, "%s", err.remedy);
}

static void note_subject(struct directive *directive, const struct token *word) {
    struct unit *unit = directive->lexer->unit;
    if (!string_equals(word->text, "translator"))
        VECTOR_PUSH_IN(unit->arena, &unit->pragma_subjects, {word->text, word->span});
}

static void note_provider_attributes(struct directive *directive) {
    struct unit *unit = directive->lexer->unit;
    const struct token *words = directive->words;
    if (stability_part_named(words[3].text) == STABILITY_PARTS)
        lexer_fail(directive->lexer, words[3].span, "D_PRAGMA_INVAL",
                   "a provider's parts are provider, module, function, name and args");
    else
        VECTOR_PUSH_IN(unit->arena, &unit->provider_attributes, {words[2].text, words[3].text, words[0].text});
}

/* Only a provider's attributes are kept. Others, and version bindings, are checked and have no further effect. */
static void run_attributes(struct directive *directive) {
    const struct token *words = directive->words;
    if (!expect_form(directive, directive->count >= 2, "#pragma D attributes NAME/DATA/CLASS IDENTIFIER"))
        return;
    if (!stability_parse(words[0].text, &(struct stability){0}))
        lexer_fail(directive->lexer, words[0].span, "D_PRAGMA_INVAL",
                   "these are not stability attributes, such as Evolving/Evolving/Common");
    else if (!string_equals(words[1].text, "provider"))
        note_subject(directive, &words[1]);
    else if (expect_form(directive, directive->count >= 4, "#pragma D attributes NAME/DATA/CLASS provider NAME PART"))
        note_provider_attributes(directive);
}

static void run_binding(struct directive *directive) {
    const struct token *words = directive->words;
    if (!expect_form(directive, directive->count >= 2 && words[0].kind == TOKEN_STRING,
                     "#pragma D binding \"VERSION\" IDENTIFIER"))
        return;
    if (!isdigit((unsigned char)words[0].text[0]) || words[0].text[strspn(words[0].text, "0123456789.")])
        lexer_fail(directive->lexer, words[0].span, "D_PRAGMA_INVAL", "this is not a version, such as \"1.0\"");
    else
        note_subject(directive, &words[1]);
}

static void run_depends_on(struct directive *directive) {
    if (!expect_form(directive, directive->count >= 2, "#pragma D depends_on library|provider|module NAME"))
        return;
    struct lexer *lexer = directive->lexer;
    const struct token *name = &directive->words[1];
    size_t errors = lexer->unit->diagnostics.error_count;
    if (accept(directive, "library")) {
        if (!library_require(lexer->unit, name->text) &&
            lexer_fail(lexer, name->span, "D_PRAGMA_DEPEND", "cannot load the library %s", name->text) &&
            lexer->unit->diagnostics.error_count == errors + 1)
            diagnostics_hint(&lexer->unit->diagnostics, "name its folder with -L");
    } else if (accept(directive, "module")) {
        lexer_fail(lexer, name->span, "D_PRAGMA_DEPEND", "dowse does not read the types of kernel modules");
    } else if (!accept(directive, "provider")) { /* a provider is known only once there are processes to look in */
        lexer_fail(lexer, directive->words->span, "D_PRAGMA_INVAL", "expected library, provider or module");
    }
}

static void run_d_pragma(struct directive *directive) {
    static const struct {
        const char *name;
        void (*run)(struct directive *directive);
    } pragmas[] = {{"option", run_option},         {"attributes", run_attributes}, {"binding", run_binding},
                   {"depends_on", run_depends_on}, {"error", run_error},           {"line", run_line}};
    if (directive->count == 0 || accept(directive, "ident"))
        return;
    struct suggestions suggestions = {.wanted = directive->words->text};
    for (size_t i = 0; i < COUNT_OF(pragmas); i++) {
        if (accept(directive, pragmas[i].name)) {
            pragmas[i].run(directive);
            return;
        }
        suggestions_offer(&suggestions, pragmas[i].name);
    }
    if (lexer_fail(directive->lexer, directive->words->span, "D_PRAGMA_INVAL", "unknown D pragma '%s'",
                   directive->words->text))
        diagnostics_suggest(&directive->lexer->unit->diagnostics, &suggestions);
}

void lexer_run_directive(struct lexer *lexer) {
    const char *start = lexer->next++;
    if (*lexer->next == '!') {
        lexer->next = strchrnul(start, '\n');
        return;
    }
    token_vector words = read_words(lexer);
    struct directive directive = {lexer, lexer_span(lexer, start), words.items, words.count};
    struct diagnostics *diagnostics = &lexer->unit->diagnostics;
    bool is_pragma = accept(&directive, "pragma");
    if (lexer->failed || directive.count == 0 || accept(&directive, "ident"))
        return;
    if (is_pragma && accept(&directive, "D"))
        run_d_pragma(&directive);
    else if (isdigit((unsigned char)directive.words->text[0]) || accept(&directive, "line"))
        run_line(&directive);
    else if (accept(&directive, "error"))
        run_error(&directive);
    else if (is_pragma && string_starts_with(directive.words->text, "pack"))
        diagnostics_warn(diagnostics, directive.span, "#pragma pack is ignored; use __attribute__((packed))");
    else if (!is_pragma &&
             lexer_fail(lexer, directive.span, "D_PRAGCTL_INVAL", "D has no directive #%s", directive.words->text))
        diagnostics_hint(diagnostics, "-C runs the C preprocessor first; a comment starts with // or /*");
}
