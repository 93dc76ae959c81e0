#include "base/probe_name.h"

#include <fnmatch.h>
#include <string.h>

bool probe_field_is_pattern(const char *pattern) {
    return pattern[0] == '\0' || strpbrk(pattern, "*?[\\") != NULL;
}

bool probe_field_matches(const char *pattern, const char *field) {
    if (pattern[0] == '\0' || strcmp(pattern, field) == 0)
        return true;
    return probe_field_is_pattern(pattern) && fnmatch(pattern, field, 0) == 0;
}

const char *probe_field_unquoted(struct arena *arena, const char *pattern) {
    char *text = arena_strdup(arena, pattern);
    char *next = text;
    for (; *pattern; pattern++)
        *next++ = *(pattern += pattern[0] == '\\' && pattern[1]);
    *next = '\0';
    return text;
}

bool probe_name_matches(const struct probe_name *description, const struct probe_name *name) {
    for (int field = 0; field < PROBE_FIELDS; field++)
        if (!probe_field_matches(description->fields[field], name->fields[field]))
            return false;
    return true;
}
