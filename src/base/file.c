#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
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
    return error_from_errno(err, EFBIG, "the limit is %zu bytes", limit);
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
