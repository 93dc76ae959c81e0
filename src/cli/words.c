#include "cli/words.h"

#include "base/clock.h"
#include "base/suggest.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const struct word_option *find_long(const struct word_option *options, const char *name, struct error *err) {
    struct suggestions suggestions = {.wanted = name};
    for (; options->name; options++) {
        if (string_equals(options->name, name))
            return options;
        suggestions_offer(&suggestions, options->name);
    }
    error_set(err, "unknown option --%s", name);
    if (suggestions.count)
        error_remedy(err, "did you mean --%s?", suggestions.names[0]);
    return NULL;
}

/* Stores a value that is part of the same word in `value`. */
static const struct word_option *find_option(const struct word_option *options, const char *word, const char **value,
                                             struct error *err) {
    if (word[1] == '-') {
        struct text name = {0};
        text_append(&name, word + 2, strcspn(word + 2, "="));
        *value = word[2 + name.length] ? word + 3 + name.length : NULL;
        const struct word_option *option = find_long(options, name.bytes, err);
        text_free(&name);
        return option;
    }
    *value = word[2] ? word + 2 : NULL;
    for (; options->name; options++) {
        if (options->id != word[1])
            continue;
        if (!*value || options->takes_value)
            return options;
        error_set(err, "cannot read %s: each option is a word of its own", word);
        error_remedy(err, "write -%c -%s", word[1], *value);
        return NULL;
    }
    error_set(err, "unknown option %s", word);
    return NULL;
}

bool words_parse(char **argv, const struct word_option *options, word_taker *take, void *self, char ***command,
                 struct error *err) {
    bool has_options = true;
    for (char **word = argv + 1; *word; word++) {
        if (has_options && string_equals(*word, "--")) {
            has_options = false;
            continue;
        }
        bool is_operand = !has_options || (*word)[0] != '-' || !(*word)[1];
        if (is_operand && command) {
            *command = word;
            return true;
        }
        const char *value = *word;
        const struct word_option operand = {"", WORD_OPERAND, true};
        const struct word_option *option = is_operand ? &operand : find_option(options, *word, &value, err);
        if (!option)
            return false;
        if (value && !option->takes_value)
            return error_set(err, "--%s takes no value", option->name);
        if (!value && option->takes_value && !(value = *++word))
            return error_set(err, "--%s needs a value", option->name);
        if (!take(self, option->id, value, err))
            return false;
    }
    return true;
}

bool words_read_time(const char *option, const char *value, uint64_t *nanoseconds, struct error *err) {
    static const struct {
        const char *suffix;
        uint64_t scale;
    } units[] = {{"", SECOND},  {"ns", 1},          {"us", MICROSECOND}, {"ms", MILLISECOND},
                 {"s", SECOND}, {"m", 60 * SECOND}, {"h", 3600 * SECOND}};
    size_t length = strspn(value, "0123456789.");
    char *end = NULL;
    long double number = strtold(value, &end);
    for (size_t i = 0; length && end == value + length && i < COUNT_OF(units); i++) {
        if (string_equals(end, units[i].suffix) && number * units[i].scale < 1e18L) {
            *nanoseconds = (uint64_t)(number * units[i].scale + 0.5L);
            return true;
        }
    }
    error_set(err, "--%s takes a time, not '%s'", option, value);
    return error_remedy(err, "give a number and ns, us, ms, s, m or h, such as 1.5s");
}

bool words_read_count(const char *option, const char *value, uint64_t greatest, uint64_t *count, struct error *err) {
    char *end = NULL;
    errno = 0;
    *count = strtoull(value, &end, 10);
    return (isdigit((unsigned char)*value) && !*end && !errno && *count >= 1 && *count <= greatest) ||
           error_set(err, "--%s takes a whole number from 1 up, not '%s'", option, value);
}

bool words_read_choice(const char *option, const char *value, const char *const *choices, size_t count, int *choice,
                       struct error *err) {
    for (*choice = 0; *choice < (int)count; ++*choice)
        if (string_equals(value, choices[*choice]))
            return true;
    struct text list = {0};
    for (size_t i = 0; i < count; i++)
        text_printf(&list, "%s%s", i == 0 ? "" : ", ", choices[i]);
    error_set(err, "--%s cannot be '%s'", option, value);
    error_remedy(err, "it is one of %s", list.bytes);
    text_free(&list);
    *choice = 0;
    return false;
}
