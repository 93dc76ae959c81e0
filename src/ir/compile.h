/* ir/compile.h: D scripts in, a program or diagnostics out. It is the compiler's one entry point.
 *
 * The command line compiles one request twice, in one arena: as a draft before any process is touched, and then,
 * with `target` and `signature` filled in, for real. The preprocessor runs only the first time. */
#pragma once

#include "base/foreign_type.h"
#include "base/options.h"
#include "base/text.h"
#include "ir/ir.h"
#include "lang/script.h"

/* On failure returns NULL. Errors, and the warnings that the draft did not already give, are appended to
 * `diagnostics` as whole lines for stderr. `arena` owns the program, which also points into the request. */
struct ir_program *compile(struct arena *arena, struct compile_request *request, struct text *diagnostics);

/* Lists the program's clauses, as -S shows them. */
void ir_print(const struct ir_program *program, struct text *out);
