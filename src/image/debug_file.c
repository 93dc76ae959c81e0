/* Finds the symbols and DWARF that were stripped from a file. A candidate counts only if it is from the same build. */
#include "image/private.h"

#include "base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <lzma.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEBUG_FOLDER "/usr/lib/debug"

enum { MINI_DEBUG_LIMIT = 1 << 28, UNPACK_STEP = 1 << 16 };

int open_under_root(int root, const char *path, int more_flags) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | more_flags;
    if (root < 0)
        return open(path, flags);
    struct open_how how = {.flags = (uint64_t)flags, .resolve = RESOLVE_IN_ROOT};
    int descriptor = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    if (descriptor < 0 && (errno == ENOSYS || errno == EPERM))
        return openat(root, path + strspn(path, "/"), flags);
    return descriptor;
}

static bool is_same_build(const struct image *image, const struct elf_file *candidate, uint32_t checksum) {
    size_t size = image->facts.build_id_size;
    if (size == 0)
        return lzma_crc32(candidate->bytes, candidate->size, 0) == checksum;
    return cursor_left(&candidate->build_id) == size && !memcmp(candidate->build_id.next, image->facts.build_id, size);
}

/* Takes over the descriptor, which may be -1. */
static bool try_candidate(struct image *image, int descriptor, const char *path, uint32_t checksum) {
    if (descriptor < 0)
        return false;
    struct error ignored;
    bool is_elf = elf_file_map(&image->debug_file, descriptor, &ignored);
    close(descriptor);
    if (is_elf && is_same_build(image, &image->debug_file, checksum))
        return true;
    if (is_elf)
        notice(image->notices, "%s is from another build of %s, and is ignored", path, image->facts.name);
    elf_file_close(&image->debug_file);
    return false;
}

static bool find_by_build_id(struct image *image) {
    if (image->facts.build_id_size < 2)
        return false;
    struct text path = {0};
    text_append_string(&path, DEBUG_FOLDER "/.build-id/");
    for (size_t i = 0; i < image->facts.build_id_size; i++)
        text_printf(&path, i == 0 ? "%02x/" : "%02x", image->facts.build_id[i]);
    text_append_string(&path, ".debug");
    int descriptor = open_under_root(image->root, path.bytes, 0);
    if (descriptor < 0 && image->root >= 0) /* a container's symbols may be installed on the host */
        descriptor = open_under_root(-1, path.bytes, 0);
    bool found = try_candidate(image, descriptor, path.bytes, 0);
    text_free(&path);
    return found;
}

static bool find_by_link(struct image *image) {
    struct cursor link = elf_section_contents(&image->file, elf_section(&image->file, ".gnu_debuglink"));
    const char *name = cursor_string(&link);
    cursor_take(&link, 3 - strlen(name) % 4);
    uint32_t checksum = (uint32_t)cursor_unsigned(&link, 4);
    if (link.failed || strchr(name, '/'))
        return false;
    static const struct { const char *before, *after; } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    const char *own = image->facts.path;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *path = arena_printf(&image->arena, "%s%.*s%s%s", places[i].before, (int)(path_basename(own) - own),
                                        own, places[i].after, name);
        if (!string_equals(path, own) && try_candidate(image, open_under_root(image->root, path, 0), path, checksum))
            return true;
    }
    return false;
}

/* The library is loaded only now: it brings curl, which would cost every start several milliseconds. */
static bool find_by_debuginfod(struct image *image) {
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !servers[strspn(servers, " ")] || !image->facts.build_id || image->facts.path[0] != '/')
        return false;
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library) {
        notice(image->notices, "DEBUGINFOD_URLS is set, but libdebuginfod.so.1 is not installed");
        return false;
    }
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const uint8_t *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    bool found = false;
    if (client) {
        char *path = NULL;
        int descriptor = find(client, image->facts.build_id, (int)image->facts.build_id_size, &path);
        found = try_candidate(image, descriptor, path, 0);
        free(path);
        end(client);
    }
    dlclose(library);
    return found;
}

const struct elf_file *image_debug_file(struct image *image) {
    if (!image->have.debug_file) {
        image->have.debug_file = true;
        if (find_by_build_id(image))
            image->debug_file_is_installed = true;
        else if (!find_by_link(image))
            image->debug_file_is_installed = find_by_debuginfod(image);
    }
    return &image->debug_file;
}

/* MiniDebugInfo is a small ELF file, packed with xz, that holds the symbols which .dynsym lacks. */
static void unpack_mini_debug_file(struct image *image) {
    struct cursor packed = elf_section_contents(&image->file, elf_section(&image->file, ".gnu_debugdata"));
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!cursor_left(&packed) || lzma_stream_decoder(&stream, MINI_DEBUG_LIMIT, 0) != LZMA_OK)
        return;
    stream.next_in = packed.next;
    stream.avail_in = cursor_left(&packed);
    struct text unpacked = {0};
    lzma_ret status = LZMA_OK;
    while (status == LZMA_OK && unpacked.length < MINI_DEBUG_LIMIT) {
        stream.next_out = (uint8_t *)text_extend(&unpacked, UNPACK_STEP);
        stream.avail_out = UNPACK_STEP;
        status = lzma_code(&stream, LZMA_FINISH);
        text_truncate(&unpacked, stream.total_out);
    }
    lzma_end(&stream);
    struct error ignored;
    if (status == LZMA_STREAM_END)
        elf_file_adopt(&image->mini_debug_file, unpacked.bytes, unpacked.length, &ignored);
    else
        text_free(&unpacked);
}

const struct elf_symbols *image_full_symbols(struct image *image) {
    if (image->file.symbols.count)
        return &image->file.symbols;
    if (image_debug_file(image)->symbols.count)
        return &image->debug_file.symbols;
    if (!image->have.mini_debug_file) {
        image->have.mini_debug_file = true;
        unpack_mini_debug_file(image);
    }
    return &image->mini_debug_file.symbols;
}
