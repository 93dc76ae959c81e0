/* cli/words.h: reads the command line of a subcommand, whose options have long names. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* In a table that ends with a NULL name. */
struct word_option {
    const char *name; /* without its dashes */
    int id;           /* a letter here is also its short form */
    bool takes_value;
};

/* Ids for options with no letter start here. */
enum { WORD_OPERAND = 1, WORD_LONG_ONLY = 256 };

/* Called for each option, and with WORD_OPERAND for each other word. `value` is NULL if it takes none. */
typedef bool word_taker(void *self, int id, const char *value, struct error *err);

/* With `command`, the words from `--` or the first operand on are a command, which is stored there, or else NULL. */
bool words_parse(char **argv, const struct word_option *options, word_taker *take, void *self, char ***command,
                 struct error *err);

/* In these `option` is for the error. A time is a decimal number and a unit; with none it is in seconds. */
bool words_read_time(const char *option, const char *value, uint64_t *nanoseconds, struct error *err);
bool words_read_count(const char *option, const char *value, uint64_t greatest, uint64_t *count, struct error *err);
/* Stores the place of `value` among the choices. */
bool words_read_choice(const char *option, const char *value, const char *const *choices, size_t count, int *choice,
                       struct error *err);
