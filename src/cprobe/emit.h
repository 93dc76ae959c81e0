/* cprobe/emit.h: writes C for parsed probes. The user's tokens keep their lines, so the compiler's errors point into
 * the .apc file. A probe's data becomes a struct, and each action a function. */
#pragma once

#include "base/foreign_type.h"
#include "base/map.h"
#include "cprobe/syntax.h"

struct emitted_variable {
    const char *name, *type;
    int32_t place;
};

struct apc_emitter {
    struct arena *arena;
    struct text *out;
    struct image *program;
    struct error *err;
    const struct apc_token *last;    /* the user's token that the output stands after, or NULL */
    const struct apc_probe *probe;   /* whose code is being written */
    const struct apc_action *action; /* NULL in a function or an initialiser */
    string_vector locals;
    VECTOR(struct emitted_variable) variables; /* of `probe` */
    uint32_t depth;
    struct map structs;      /* the program's, by their foreign_type: their names here */
    struct text definitions; /* of those, not yet written */
    const struct foreign_type *incomplete[16];
};

/* emit_code.c */
void emit_place(struct apc_emitter *emitter, const struct apc_token *token);
void emit_verbatim(struct apc_emitter *emitter, struct apc_span span);
/* Statements or an expression, with probes' variables, `$` names, log, new and delete rewritten. */
bool emit_code(struct apc_emitter *emitter, struct apc_span span);
/* Hides the probes' variables that a list of declarators, or of parameters, names. */
void emit_note_locals(struct apc_emitter *emitter, struct apc_span declarators);

/* emit_types.c: the C type of a `$` name in the present action. `name` is empty for `$return`. */
const char *emit_variable_type(struct apc_emitter *emitter, const char *name);
