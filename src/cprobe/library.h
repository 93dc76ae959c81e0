/* cprobe/library.h: a probe library, ready to be loaded. It is a copy in memory, so building it again while it runs
 * does no harm, and attaching twice starts afresh. */
#pragma once

#include "base/text.h"
#include "cprobe/cprobe.h"
#include "cprobe/embedded.h"
#include "image/image.h"

enum { LARGEST_PROBE_FILE = 1 << 28 };

struct probe_library {
    const char *path; /* as it was found, or the name of a predefined probe */
    struct memory_file file;
    const char *origin; /* an absolute path, or the name of a predefined probe */
    uint64_t hash;      /* of the file at `origin` */
    char **argv;
    int argc;
};

bool library_is_source(const char *path);
/* Reads it, without compiling or loading anything. */
bool library_identify(struct probe_library *library, struct arena *arena, const struct cprobe_library *given,
                      struct error *err);
/* Fills `file`. A source is compiled first, for `program` unless that is NULL. */
bool library_open(struct probe_library *library, struct image *program, struct error *err);

/* compile.c */
struct image *compile_open_program(const char *path, struct error *err);
/* The bytes of the library for one .apc file; or for `text`, unless that is NULL, which `path` then names.
 */
bool compile_source(const char *path, const char *text, struct image *program, struct text *library, struct error *err);
