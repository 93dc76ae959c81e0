/* base/file.h: whole files in and out. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"

/* Appends the file, which may be a pipe or lie in /proc, to `contents`. More than `limit` bytes is EFBIG. */
bool file_read(const char *path, size_t limit, struct text *contents, struct error *err);
bool file_read_descriptor(int descriptor, size_t limit, struct text *contents, struct error *err);
bool file_write_all(int descriptor, const void *bytes, size_t size, struct error *err);
/* The file has its old contents or all of the new, whatever happens. A device or a pipe is simply written to. */
bool file_replace(const char *path, const void *bytes, size_t size, struct error *err);
/* Whether both paths lead to one regular file. */
bool file_is_same(const char *a, const char *b);
/* A new, private folder in $TMPDIR or /tmp, or NULL. */
const char *file_make_temporary_folder(struct arena *arena, struct error *err);
/* As rm -r, but it says nothing. */
void file_remove_tree(const char *path);
/* As mkdir -p. */
bool file_make_folders(const char *path, unsigned mode, struct error *err);
