/* cprobe/embedded.h: the files that dowse carries inside itself, and handing files to a process. */
#pragma once

#include "base/error.h"

extern const char embedded_header[] __attribute__((visibility("hidden")));
extern const char embedded_selection[] __attribute__((visibility("hidden")));

/* The source of a predefined probe, or NULL. */
const char *embedded_probe(const char *name);

/* A file in memory, by a path that this user's processes can open for as long as it stays open here. */
struct memory_file {
    int descriptor;
    char path[40];
};

bool memory_file_open(struct memory_file *file, const char *name, const void *bytes, size_t size, struct error *err);
void memory_file_close(struct memory_file *file);
/* The run-time library, which will look for its control file at `control`, unless that is NULL. */
bool embedded_runtime(struct memory_file *file, const char *control, struct error *err);
