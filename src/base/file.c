#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_read_descriptor(int descriptor, size_t limit, struct text *contents, struct error *err) {
    char block[16384];
    for (size_t total = 0; total <= limit;) {
        ssize_t got = read(descriptor, block, sizeof(block));
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return error_from_errno(err, errno, "read");
        if (got > 0) {
            text_append(contents, block, (size_t)got);
            total += (size_t)got;
        }
    }
    error_set(err, "the limit is %zu bytes: %s", limit, strerror(EFBIG));
    err->cause = EFBIG;
    return false;
}

bool file_read(const char *path, size_t limit, struct text *contents, struct error *err) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(err, errno, "cannot open %s", path);
    bool ok = file_read_descriptor(descriptor, limit, contents, err);
    close(descriptor);
    return ok || error_wrap(err, "cannot read %s", path);
}

bool file_write_all(int descriptor, const void *bytes, size_t size, struct error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return error_from_errno(err, errno, "write");
        done += (size_t)MAX(written, 0);
    }
    return true;
}

static bool write_and_close(int descriptor, const void *bytes, size_t size, struct error *err) {
    if (descriptor < 0)
        return error_from_errno(err, errno, "open");
    bool ok = file_write_all(descriptor, bytes, size, err);
    return (close(descriptor) == 0 || error_from_errno(err, errno, "close")) && ok;
}

static bool write_and_rename(const char *path, const void *bytes, size_t size, struct error *err) {
    struct text draft = {0};
    text_printf(&draft, "%s.%d.part", path, getpid());
    int descriptor = open(draft.bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool ok = write_and_close(descriptor, bytes, size, err) &&
              (rename(draft.bytes, path) == 0 || error_from_errno(err, errno, "rename"));
    if (!ok && descriptor >= 0)
        unlink(draft.bytes);
    text_free(&draft);
    return ok;
}

bool file_replace(const char *path, const void *bytes, size_t size, struct error *err) {
    struct stat status;
    char *resolved = realpath(path, NULL);
    bool is_stream = string_equals(path, "/dev/stdout") || string_starts_with(path, "/dev/fd/") ||
                     (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || !resolved));
    bool ok = is_stream ? write_and_close(open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY), bytes, size, err)
                        : write_and_rename(resolved ? resolved : path, bytes, size, err);
    free(resolved);
    return ok || error_wrap(err, "cannot write %s", path);
}

bool file_is_same(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *file_make_temporary_folder(struct arena *arena, struct error *err) {
    const char *chosen = getenv("TMPDIR"), *parent = chosen && *chosen ? chosen : "/tmp";
    const char *folder = mkdtemp(arena_printf(arena, "%s/dowse-XXXXXX", parent));
    if (!folder) {
        error_from_errno(err, errno, "cannot make a folder in %s", parent);
        error_remedy(err, "set TMPDIR to a folder that you may write");
    }
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void file_remove_tree(const char *path) {
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

bool file_make_folders(const char *path, unsigned mode, struct error *err) {
    char *prefix = memory_strdup(path);
    bool ok = true;
    for (size_t end = 1; ok && path[end - 1]; end++) {
        if (path[end] && path[end] != '/')
            continue;
        prefix[end] = '\0';
        ok = mkdir(prefix, mode) == 0 || errno == EEXIST || error_from_errno(err, errno, "cannot make %s", prefix);
        prefix[end] = path[end];
    }
    free(prefix);
    return ok;
}
