/* Trace Symbol: writes the instrument that records the calls of some functions and methods. */
#include "recording/instrument.h"

#include <ctype.h>
#include <string.h>

/* libgcc calls _Unwind_SetIP before each landing pad, with the frame's stack pointer in the context's 19th word.
 * Another unwinder has something else there, which the range rules out. */
static const char unwinding[] = "\n/* Calls that an exception or a longjmp leaves never return. */\n"
                                "pid$target::_Unwind_SetIP:entry\n"
                                "/((uintptr_t *)arg0)[18] - uregs[R_SP] < 0x4000000/\n"
                                "{\n    calls_unwind(((uintptr_t *)arg0)[18]);\n}\n\n"
                                "pid$target:libc:__sigsetjmp:entry\n"
                                "{\n    self->landing[arg0] = uregs[R_SP] + 8;\n}\n\n"
                                "pid$target:libc:siglongjmp:entry,\npid$target:libc:__longjmp_chk:entry\n"
                                "/self->landing[arg0]/\n"
                                "{\n    calls_unwind(self->landing[arg0]);\n}\n";

/* The runtime answers a message to nil with this function. */
static const char nil_messages[] = "\npid$target:libobjc:nil_method:entry\n{\n    calls_enter(\"nil\", 0, arg1);\n}\n\n"
                                   "pid$target:libobjc:nil_method:return\n{\n    calls_return(0);\n}\n";

/* Whatever would end a field or a description, or start a macro, matches as any character. */
static const char *as_pattern(struct arena *arena, const char *start, size_t length, const char *also) {
    char *pattern = arena_strndup(arena, start, length);
    for (char *next = pattern; *next; next++)
        if ((unsigned char)*next <= ' ' || strchr(",{};\"'$/\\#\x7f", *next) || strchr(also, *next))
            *next = '?';
    return pattern;
}

/* The same for a function, whose name must match no other: each such character is quoted instead. */
static const char *as_function(struct arena *arena, const char *name) {
    char *quoted = arena_alloc(arena, 2 * strlen(name) + 1);
    for (char *next = quoted; *name; name++) {
        if (strchr(" ,{};\"'$/\\#()<>", *name))
            *next++ = '\\';
        *next++ = (char)((unsigned char)*name < ' ' || *name == '\x7f' ? '?' : *name);
    }
    return quoted;
}

static bool is_method(const char *symbol) {
    return symbol[0] && strchr("-+*", symbol[0]) && symbol[1] == '[';
}

static const char *method_probes(struct arena *arena, const char *symbol, struct error *err) {
    const char *owner = symbol + 2 + strspn(symbol + 2, " ");
    size_t owner_length = strcspn(owner, " ]");
    const char *selector = owner + owner_length + strspn(owner + owner_length, " ");
    size_t selector_length = strcspn(selector, " ]");
    if (!owner_length || !selector_length || !string_ends_with(symbol, "]")) {
        error_set(err, "'%s' is not a method", symbol);
        error_remedy(err, "the form is '-[Class selector]', such as '-[Word *]' or '+[NSString string*]'");
        return NULL;
    }
    return arena_printf(arena, "objc$target:%s:%c%s", as_pattern(arena, owner, owner_length, ":"),
                        symbol[0] == '*' ? '?' : symbol[0], as_pattern(arena, selector, selector_length, ":"));
}

/* A colon on its own ends the module. Those of C++ come in pairs, or within brackets. */
static const char *module_end(const char *symbol) {
    const char *end = symbol + strcspn(symbol, ":`(<[{");
    return *end == '`' || (*end == ':' && end[1] != ':') ? end : NULL;
}

const char *instrument_symbol_probes(struct arena *arena, const char *symbol, struct error *err) {
    if (is_method(symbol))
        return method_probes(arena, symbol, err);
    const char *end = module_end(symbol);
    const char *function = end ? end + 1 : symbol;
    if (!*function || module_end(function)) {
        error_set(err, "'%s' is not a symbol", symbol);
        error_remedy(err, "give a function, module:function or '-[Class selector]'; * matches any text");
        return NULL;
    }
    return arena_printf(arena, "pid$target:%s:%s", as_pattern(arena, symbol, end ? (size_t)(end - symbol) : 0, ":"),
                        as_function(arena, function));
}

/* One clause for all, so that a probe that two symbols match fires once. */
static void write_clause(struct text *source, const string_vector *probes, const char *name, const char *action) {
    for (size_t i = 0; i < probes->count; i++)
        text_printf(source, "%s\n%s:%s", i ? "," : "", probes->items[i], name);
    if (probes->count)
        text_printf(source, "\n{\n    %s;\n}\n", action);
}

/* A method of a category belongs to the module Class(Category). */
const char *instrument_category_probes(struct arena *arena, const char *probes) {
    const char *selector = strrchr(probes, ':');
    if (!string_starts_with(probes, "objc") || selector[-1] == '*' || selector[-1] == ')')
        return NULL;
    return arena_printf(arena, "%.*s(*)%s", (int)(selector - probes), probes, selector);
}

struct symbol_probes {
    string_vector functions, methods;
};

static bool add_symbol(struct arena *arena, struct symbol_probes *all, const char *symbol, struct error *err) {
    const char *probes = instrument_symbol_probes(arena, symbol, err);
    if (!probes)
        return false;
    string_vector *list = is_method(symbol) ? &all->methods : &all->functions;
    VECTOR_PUSH_IN(arena, list, probes);
    const char *categories = instrument_category_probes(arena, probes);
    if (categories)
        VECTOR_PUSH_IN(arena, list, categories);
    return true;
}

static struct instrument *finish(struct arena *arena, const char *file, struct text *source, const char *const *symbols,
                                 size_t count, struct error *err) {
    text_append_string(source, unwinding);
    struct instrument *instrument = instrument_parse(arena, file, source->bytes, err);
    text_free(source);
    if (!instrument)
        return NULL;
    instrument->origin = INSTRUMENT_SYMBOLS;
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH_IN(arena, &instrument->symbols, arena_strdup(arena, symbols[i]));
    return instrument;
}

static void write_head(struct text *source, const char *const *symbols, size_t count) {
    text_append_string(source, "#pragma instrument name \"Trace Symbol\"\n#pragma instrument category \"Calls\"\n"
                               "#pragma instrument description \"Calls of ");
    for (size_t i = 0; i < count; i++) {
        text_append_string(source, i ? ", " : "");
        for (const char *next = symbols[i]; *next; next++)
            text_append_char(source, (char)((unsigned char)*next < ' ' || strchr("\"\\", *next) ? '?' : *next));
    }
    text_append_string(source, "\"\n");
}

struct instrument *instrument_for_symbols(struct arena *arena, const char *const *symbols, size_t count,
                                          struct error *err) {
    struct symbol_probes probes = {0};
    for (size_t i = 0; i < count; i++)
        if (!add_symbol(arena, &probes, symbols[i], err))
            return NULL;
    bool has_methods = probes.methods.count > 0;
    struct text source = {0};
    write_head(&source, symbols, count);
    text_printf(&source, "#pragma instrument calls calls(%s) -> (pointer result)\n",
                has_methods ? "string class, pointer self, name selector to_nil" : "pointer argument");
    write_clause(&source, &probes.functions, "entry", has_methods ? "calls_enter(\"\", arg0, 0)" : "calls_enter(arg0)");
    write_clause(&source, &probes.functions, "return", "calls_return(arg1)");
    write_clause(&source, &probes.methods, "entry", "calls_enter(objc_classname(arg0), arg0, 0)");
    write_clause(&source, &probes.methods, "return", "calls_return(arg1)");
    if (has_methods)
        text_append_string(&source, nil_messages);
    return finish(arena, "symbols.d", &source, symbols, count, err);
}

struct instrument *instrument_for_under(struct arena *arena, const char *symbol, struct error *err) {
    struct symbol_probes probes = {0};
    if (!add_symbol(arena, &probes, symbol, err))
        return NULL;
    const string_vector *list = probes.methods.count ? &probes.methods : &probes.functions;
    struct text source = {0};
    text_append_string(&source, "#pragma instrument nostacks\n#pragma instrument calls calls()\n");
    write_clause(&source, list, "entry", "calls_enter()");
    write_clause(&source, list, "return", "calls_return()");
    return finish(arena, "under.d", &source, &symbol, 1, err);
}
