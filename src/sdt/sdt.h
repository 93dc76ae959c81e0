/* sdt/sdt.h: builds static probes from provider files: the header of -h and the object of -G.
 * Equal inputs give equal bytes, and no input is ever changed. */
#pragma once

#include "lang/unit.h"

struct sdt_argument {
    const char *c_type;  /* needs no declaration from the provider file */
    const char *convert; /* goes before the value, where plain assignment to `c_type` would not do */
    const char *size;    /* as a note spells it: "-4", "8f" */
    bool may_be_address;
};

struct sdt_probe {
    const char *provider, *name; /* as written */
    const char *macro;
    VECTOR(struct sdt_argument) arguments;
    string_vector signature; /* the strings of its note in `.note.dowse` */
};

typedef VECTOR(struct sdt_probe) sdt_probe_vector;

/* Reads the request's provider files. On failure `diagnostics` has the errors. */
bool sdt_read_probes(struct arena *arena, struct compile_request *request, sdt_probe_vector *probes,
                     struct text *diagnostics);
void sdt_write_header(const sdt_probe_vector *probes, struct text *header);

struct sdt_object_request {
    const sdt_probe_vector *probes;
    string_vector compiler; /* the words of $CC and $CFLAGS */
    string_vector inputs;   /* objects and archives, which may call __dtrace_provider___name */
    const struct notices *notices;
};

/* What the compiler says goes to `messages`. */
bool sdt_make_object(const struct sdt_object_request *request, struct text *object, struct text *messages,
                     struct error *err);
/* Whether `sdt_make_object` made this file. */
bool sdt_is_own_object(const char *path);
