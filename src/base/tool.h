/* base/tool.h: runs another program, such as the C preprocessor, to its end. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

struct tool {
    const char *title;     /* for errors: "the C preprocessor" */
    const char *remedy;    /* for when it cannot be started */
    string_vector command; /* ends with NULL */
    const struct text *input;
    size_t output_limit;
};

/* Appends its standard output to `output`, and its standard error to `messages`. Fails unless it exits with 0. */
bool tool_run(const struct tool *tool, struct text *output, struct text *messages, struct error *err);
