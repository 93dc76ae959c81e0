/* The choice goes by words: a definition is needed if it provides a name that something needed mentions. */
#include "sdt/declarations.h"

#include "lang/lexer.h"

static void want_words(struct map *wanted, const char *text) {
    while (*text) {
        size_t length = name_length(text);
        if (length)
            map_put(wanted, text, length, wanted);
        text += MAX(length, 1);
    }
}

static bool is_tag_keyword(const char *word) {
    return string_equals(word, "struct") || string_equals(word, "union") || string_equals(word, "enum");
}

/* A translator is wanted for either of its types. */
static bool is_wanted(const struct definition *definition, const struct map *wanted) {
    const char *const *words = definition->words.items;
    VECTOR_EACH (name, &definition->names)
        if (map_get_string(wanted, *name))
            return true;
    bool is_in_heading = string_equals(words[0], "translator");
    for (size_t i = 1; i + 1 < definition->words.count; i++) {
        bool is_tag = is_tag_keyword(words[i - 1]) && string_equals(words[i + 1], "{");
        is_in_heading &= !string_equals(words[i], "{");
        if ((is_tag || is_in_heading) && map_get_string(wanted, words[i]))
            return true;
    }
    return false;
}

static void write_definition(struct text *text, const struct definition *definition) {
    if (definition->is_in_header) /* C allows more than D does */
        text_append_string(text, "# 1 \"header\" 1\n");
    VECTOR_EACH (word, &definition->words)
        text_printf(text, "%s ", *word);
    text_append_string(text, "\n\n");
}

const char *declarations_needed(struct unit *unit, const string_vector *type_names) {
    struct map wanted = {0};
    bool *is_needed = memory_alloc(unit->definitions.count + 1, sizeof(bool));
    VECTOR_EACH (name, type_names)
        want_words(&wanted, *name);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t i = unit->definitions.count; i-- > 0;) {
            if (is_needed[i] || !is_wanted(&unit->definitions.items[i], &wanted))
                continue;
            is_needed[i] = has_grown = true;
            VECTOR_EACH (word, &unit->definitions.items[i].words)
                want_words(&wanted, *word);
        }
    }
    struct text text = {0};
    for (size_t i = 0; i < unit->definitions.count; i++)
        if (is_needed[i])
            write_definition(&text, &unit->definitions.items[i]);
    const char *result = arena_strdup(unit->arena, text_string(&text));
    text_free(&text);
    free(is_needed);
    map_free(&wanted);
    return result;
}
