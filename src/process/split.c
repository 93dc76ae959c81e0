/* process/split.c: a command line to words, by a shell's quoting rules. */
#include "process/launch.h"

#include "base/text.h"

#include <string.h>

static const char blanks[] = " \t\n";

/* Each reader takes the text after its opening character, and returns the text after what it read, or NULL. */
static const char *read_single_quoted(const char *next, struct text *word) {
    const char *end = strchr(next, '\'');
    if (!end)
        return NULL;
    text_append(word, next, (size_t)(end - next));
    return end + 1;
}

static const char *read_escaped(const char *next, struct text *word) {
    if (*next == '\0') {
        text_append_char(word, '\\');
        return next;
    }
    if (*next != '\n')
        text_append_char(word, *next);
    return next + 1;
}

static const char *read_double_quoted(const char *next, struct text *word) {
    while (*next != '"') {
        if (*next == '\0')
            return NULL;
        if (*next == '\\' && next[1] && strchr("\"\\$`\n", next[1]))
            next = read_escaped(next + 1, word);
        else
            text_append_char(word, *next++);
    }
    return next + 1;
}

static const char *read_word(const char *command, const char *operators, const char *next, struct text *word,
                             struct error *err) {
    while (next && *next && !strchr(blanks, *next)) {
        char character = *next++;
        size_t column = (size_t)(next - command);
        if (strchr(operators, character)) {
            error_set(err, "the '%c' at column %zu of the command needs a shell, and dowse runs none", character,
                      column);
            error_remedy(err, "quote it, or run a shell and follow its children: -x follow -c \"sh -c '...'\"");
            return NULL;
        }
        if (character == '\'')
            next = read_single_quoted(next, word);
        else if (character == '"')
            next = read_double_quoted(next, word);
        else if (character == '\\')
            next = read_escaped(next, word);
        else
            text_append_char(word, character);
        if (!next) {
            error_set(err, "the quote at column %zu of the command is never closed", column);
            error_remedy(err, "add the closing %c, or give the command as it stands after --", character);
        }
    }
    return next;
}

static const char *skip_blanks(const char *next) {
    for (next += strspn(next, blanks); string_starts_with(next, "\\\n"); next += strspn(next, blanks))
        next += 2;
    return next;
}

static char **split(struct arena *arena, const char *command, const char *operators, struct error *err) {
    VECTOR(char *) words = {0};
    for (const char *next = skip_blanks(command); *next; next = skip_blanks(next)) {
        struct text word = {0};
        next = read_word(command, operators, next, &word, err);
        VECTOR_PUSH_IN(arena, &words, arena_strdup(arena, text_string(&word)));
        text_free(&word);
        if (!next)
            return NULL;
    }
    if (words.count == 0) {
        error_set(err, "the command is empty");
        error_remedy(err, "name a program, as in -c 'ls -l'");
        return NULL;
    }
    VECTOR_PUSH_IN(arena, &words, NULL);
    return words.items;
}

char **launch_split(struct arena *arena, const char *command, struct error *err) {
    return split(arena, command, "|&;<>()`", err);
}

char **launch_split_words(struct arena *arena, const char *words, struct error *err) {
    return split(arena, words, "", err);
}
