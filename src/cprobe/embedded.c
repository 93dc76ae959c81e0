#include "cprobe/embedded.h"

#include "base/file.h"
#include "cprobe/shared.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define EMBED(name, path)                                                                                              \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ": .incbin \"" path "\"\n" #name       \
            "_end: .byte 0\n.popsection")
#define EMBED_OWN(name, path)                                                                                          \
    EMBED(name, path);                                                                                                 \
    extern const char name[] __attribute__((visibility("hidden")))

EMBED(embedded_header, PROJECT_ROOT "/include/aprobe.h");
EMBED(embedded_selection, PROJECT_ROOT "/src/cprobe/predefined/selection.apc");
EMBED_OWN(embedded_trace, PROJECT_ROOT "/src/cprobe/predefined/trace.apc");
EMBED_OWN(embedded_profile, PROJECT_ROOT "/src/cprobe/predefined/profile.apc");
EMBED_OWN(embedded_coverage, PROJECT_ROOT "/src/cprobe/predefined/coverage.apc");
EMBED_OWN(embedded_library, RUNTIME_LIBRARY);
extern const char embedded_library_end[] __attribute__((visibility("hidden")));

const char *embedded_probe(const char *name) {
    if (string_equals(name, "trace"))
        return embedded_trace;
    if (string_equals(name, "profile"))
        return embedded_profile;
    return string_equals(name, "coverage") ? embedded_coverage : NULL;
}

bool memory_file_open(struct memory_file *file, const char *name, const void *bytes, size_t size, struct error *err) {
    file->descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file->descriptor < 0)
        return error_from_errno(err, errno, "memfd_create");
    snprintf(file->path, sizeof(file->path), "/proc/%d/fd/%d", getpid(), file->descriptor);
    return file_write_all(file->descriptor, bytes, size, err);
}

void memory_file_close(struct memory_file *file) {
    if (file->path[0])
        close(file->descriptor);
    file->path[0] = '\0';
}

bool embedded_runtime(struct memory_file *file, const char *control, struct error *err) {
    _Static_assert(sizeof(CONTROL_PATH_MARK) >= sizeof(file->path), "a path fits in its place");
    size_t size = (uintptr_t)embedded_library_end - (uintptr_t)embedded_library;
    const char *mark = memmem(embedded_library, size, CONTROL_PATH_MARK, sizeof(CONTROL_PATH_MARK));
    if (!memory_file_open(file, "dowse-probes", embedded_library, size, err))
        return false;
    return !control || pwrite(file->descriptor, control, strlen(control) + 1, mark - embedded_library) > 0 ||
           error_from_errno(err, errno, "cannot prepare the run-time library");
}
