/* provider/function_names.h: which names of a module's functions a description's function field stands for.
 * A name always stands for the same code, whatever description found it: every static, overload and symbol version
 * that bears it, and for an IFUNC all that its resolver may choose. As in DTrace, a pattern that matches several
 * aliases of one function gets only the best of them, so that it counts each call once. */
#pragma once

#include "provider/common.h"

typedef VECTOR(struct probed_name) probed_name_vector;

/* Sets each one's `name.function`, `functions` and `refusal`. They live in the query's arena. */
probed_name_vector function_names_match(const struct provider_query *query);
