/* cli/flags.h: reads a dtrace(1) command line into a session that is ready to open. */
#pragma once

#include "session/session.h"

enum command_mode { MODE_TRACE, MODE_LIST, MODE_HEADER, MODE_OBJECT, MODE_VERSION, MODE_HELP };

struct flags {
    enum command_mode mode;
    bool compile_only;      /* -e */
    bool shows_code;        /* -S */
    bool verbose;           /* -v */
    bool is_32_bit;         /* -32 */
    const char *build_flag; /* NULL, or one that only -h and -G accept */
    string_vector objects;  /* the operands of -G */
    const char *output_path;
    bool is_misused; /* the error was in the usage, not in a file or a value */
    struct session session;
    string_vector environment; /* of the launched commands */
    struct arena arena;
};

/* `argv` outlives the flags, which need freeing even after a failure. */
bool flags_parse(struct flags *flags, int argc, char **argv, struct error *err);
void flags_free(struct flags *flags);
