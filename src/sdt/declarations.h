/* sdt/declarations.h: picks, from a provider file and its headers, the declarations that must travel with a probe. */
#pragma once

#include "lang/unit.h"

/* The types, inlines and translators that `type_names` lead to, in their order, with a blank line after each. */
const char *declarations_needed(struct unit *unit, const string_vector *type_names);
