#include "lang/source.h"

#include "base/tool.h"

/* For what is wrong with a script as a whole. */
static void report(struct unit *unit, const struct script *script, const char *message, const char *remedy) {
    text_printf(unit->diagnostics.errors, "%s: error: %s%s%s\n", script->name, message, *remedy ? "; " : "", remedy);
    unit->diagnostics.error_count++;
}

static bool starts_with_bytes(const struct script *script, const char *bytes) {
    return script->length >= strlen(bytes) && memcmp(script->text, bytes, strlen(bytes)) == 0;
}

static bool is_text(const struct script *script, struct error *err) {
    if (script->length > SCRIPT_SIZE_LIMIT)
        return error_set(err, "the script is larger than the limit, %d MiB", SCRIPT_SIZE_LIMIT >> 20);
    if (starts_with_bytes(script, "\xff\xfe") || starts_with_bytes(script, "\xfe\xff")) {
        error_set(err, "the script is saved as UTF-16 or UTF-32");
        return error_remedy(err, "save it as UTF-8");
    }
    if (script->length && memchr(script->text, '\0', script->length)) {
        error_set(err, "the script has NUL bytes, so it is a binary file or saved as UTF-16");
        return error_remedy(err, "give a text file, saved as UTF-8");
    }
    return true;
}

char *source_clean(struct unit *unit, const struct script *script) {
    struct error err = {0};
    if (!is_text(script, &err)) {
        report(unit, script, err.message, err.remedy);
        return NULL;
    }
    char *clean = arena_alloc(unit->arena, script->length + 1);
    char *next = clean;
    for (size_t i = starts_with_bytes(script, "\xef\xbb\xbf") ? 3 : 0; i < script->length; i++) {
        if (script->text[i] != '\r')
            *next++ = script->text[i];
        else if (i + 1 == script->length || script->text[i + 1] != '\n')
            *next++ = '\n';
    }
    return clean;
}

static string_vector cpp_command(struct unit *unit, const struct script *script) {
    static const char *const fixed[] = {"-x", "c", "-Ulinux", "-Uunix", "-D__SUNW_D=1", "-D__SUNW_D_64=1", "-iquote"};
    struct arena *arena = unit->arena;
    string_vector words = {0};
    const char *chosen = getenv("CPP");
    char *rest = arena_strdup(arena, chosen ? chosen : "");
    for (const char *word; (word = strsep(&rest, " \t"));)
        if (*word)
            VECTOR_PUSH_IN(arena, &words, word);
    if (words.count == 0)
        VECTOR_PUSH_IN(arena, &words, "cpp");
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        VECTOR_PUSH_IN(arena, &words, fixed[i]);
    int folder_length = (int)(path_basename(script->name) - script->name);
    VECTOR_PUSH_IN(arena, &words, arena_printf(arena, "%.*s.", folder_length, script->name));
    VECTOR_EACH (argument, &unit->request->cpp_arguments)
        VECTOR_PUSH_IN(arena, &words, *argument);
    VECTOR_PUSH_IN(arena, &words, "-");
    VECTOR_PUSH_IN(arena, &words, NULL);
    return words;
}

/* The script under its own name, and without the #! line that cpp would refuse. */
static struct text cpp_input(const char *name, const char *text) {
    struct text contents = {0};
    text_append_string(&contents, "#line 1 \"");
    for (; *name; name++)
        text_printf(&contents, strchr("\"\\\n", *name) ? "\\%03o" : "%c", (unsigned char)*name);
    text_append_string(&contents, "\"\n");
    text_append_string(&contents, string_starts_with(text, "#!") ? strchrnul(text, '\n') : text);
    text_append_char(&contents, '\n');
    return contents;
}

static const char *preprocess(struct unit *unit, const struct script *script, const char *text) {
    struct error err = {0};
    struct text input = cpp_input(script->name, text);
    struct text output = {0};
    struct text said = {0};
    struct tool cpp = {"the C preprocessor", "install the package cpp, or name another in $CPP",
                       cpp_command(unit, script), &input, SCRIPT_SIZE_LIMIT};
    bool ok = tool_run(&cpp, &output, &said, &err);
    /* What cpp said is passed on: with the error if it failed, else as a warning. */
    if (said.length && ok)
        diagnostics_pass_on(&unit->diagnostics, said.bytes);
    else
        text_append(unit->diagnostics.errors, said.bytes, said.length);
    text_free(&said);
    text_free(&input);
    const char *result = ok ? arena_strdup(unit->arena, text_string(&output)) : NULL;
    text_free(&output);
    if (!ok)
        report(unit, script, err.message, err.remedy);
    return result;
}

const char *source_prepare(struct unit *unit, const struct script *script) {
    const char *text = source_clean(unit, script);
    bool wants_cpp = script->origin == SCRIPT_FILE && unit->request->options->cpp;
    return text && wants_cpp ? preprocess(unit, script, text) : text;
}
