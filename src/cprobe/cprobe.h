/* cprobe/cprobe.h: probes written in C: compiling them, running a program under them, and formatting their logs. */
#pragma once

#include "base/error.h"
#include "base/interruption.h"
#include "base/vector.h"

#include <sys/types.h>

struct cprobe_build {
    string_vector inputs;         /* .apc files, and whatever else the compiler takes */
    string_vector compiler_flags; /* -I, -D and the like */
    string_vector linker_flags;
    const char *output;
    const char *program; /* NULL, or the executable whose DWARF gives `$1` and `$name` their types */
};

/* The compiler's own messages go straight to stderr. */
bool cprobe_compile(const struct cprobe_build *build, struct error *err);

struct cprobe_library {
    const char *name;       /* a library, an .apc file, or a predefined probe */
    const char *parameters; /* NULL, or words quoted as for a shell */
};

typedef VECTOR(struct cprobe_library) cprobe_library_vector;

struct cprobe_request {
    cprobe_library_vector libraries;
    char **command; /* NULL to attach */
    pid_t pid;
    const char *log_path; /* NULL for PROGRAM.apd, which is kept only if something was logged */
    uint64_t log_size, log_count;
    const struct notices *notices;
    const struct interruption *interruption;
};

/* `status` is a launched program's, as a shell would give it. */
bool cprobe_run(const struct cprobe_request *request, int *status, struct error *err);

struct cprobe_report {
    const char *path;
    cprobe_library_vector libraries; /* those that have moved, or that take parameters */
    bool shows_time, is_raw;
    const char *recording; /* NULL to print; else a recording to make, with the log as its track */
    const struct notices *notices;
};

bool cprobe_is_log(const char *path);
/* The libraries whose code a report of this log would run, other than the predefined probes. */
bool cprobe_log_formatters(const char *path, struct arena *arena, string_vector *libraries, struct error *err);
/* Format routines print with stdio, so this does too. */
bool cprobe_report(const struct cprobe_report *report, struct error *err);
