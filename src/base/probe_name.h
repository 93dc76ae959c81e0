/* base/probe_name.h: the four-part name of a probe, which also serves as a description that matches probes. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

enum probe_field { PROBE_PROVIDER, PROBE_MODULE, PROBE_FUNCTION, PROBE_NAME, PROBE_FIELDS };

/* No field is NULL. In a description an empty field matches anything, and the rest are shell patterns. */
struct probe_name {
    union {
        struct {
            const char *provider, *module, *function, *name;
        };
        const char *fields[PROBE_FIELDS];
    };
};

/* A field also matches its own text, so `operator[]` and `-[A b]` need no quoting. */
bool probe_field_matches(const char *pattern, const char *field);
bool probe_field_is_pattern(const char *pattern);
/* Without the backslash before each character that has one. */
const char *probe_field_unquoted(struct arena *arena, const char *pattern);
bool probe_name_matches(const struct probe_name *description, const struct probe_name *name);
