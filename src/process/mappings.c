#include "process/mappings.h"

#include "process/proc.h"
#include "process/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define LOWEST_ADDRESS UINT64_C(0x10000)
#define HIGHEST_ADDRESS UINT64_C(0x7ffffffff000)
#define JUMP_REACH ((UINT64_C(1) << 31) - PAGE_BYTES)
#define STACK_ROOM (UINT64_C(1) << 30)

/* The kernel escapes newlines, and nothing else. */
static void unescape_newlines(char *path) {
    for (char *escape = strstr(path, "\\012"); escape; escape = strstr(escape, "\\012")) {
        *escape = '\n';
        memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
    }
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static struct mapping parse_line(struct arena *arena, char *next) {
    struct mapping mapping = {0};
    mapping.start = strtoull(next, &next, 16);
    mapping.end = strtoull(next + 1, &next, 16);
    mapping.readable = next[1] == 'r';
    mapping.writable = next[2] == 'w';
    mapping.executable = next[3] == 'x';
    mapping.shared = next[4] == 's';
    mapping.offset = strtoull(next + 5, &next, 16);
    unsigned major = (unsigned)strtoul(next, &next, 16);
    unsigned minor = (unsigned)strtoul(next + 1, &next, 16);
    mapping.device = makedev(major, minor);
    mapping.inode = strtoull(next, &next, 10);
    next += strspn(next, " ");
    unescape_newlines(next);
    mapping.deleted = proc_cut_deleted(next);
    mapping.path = *next ? arena_strdup(arena, next) : "";
    return mapping;
}

bool mappings_read(pid_t tid, struct arena *arena, mapping_vector *mappings) {
    struct text text = {0};
    bool ok = proc_read(tid, "maps", &text);
    *mappings = (mapping_vector){0};
    char *rest = ok ? text.bytes : NULL;
    for (char *line = strsep(&rest, "\n"); line && *line; line = strsep(&rest, "\n")) {
        struct mapping mapping = parse_line(arena, line);
        /* The file is read in pieces, between which a running process may merge mappings. */
        while (mappings->count > 0 && mappings->items[mappings->count - 1].end > mapping.start)
            mappings->count--;
        VECTOR_PUSH_IN(arena, mappings, mapping);
    }
    text_free(&text);
    return ok;
}

bool process_mappings(const struct process *process, struct arena *arena, mapping_vector *mappings, struct error *err) {
    if (mappings_read(process->pid, arena, mappings) && mappings->count > 0)
        return true;
    pid_t tid = proc_live_thread(process->pid);
    if (tid && !mappings_read(tid, arena, mappings))
        return refusal_explain(tid, errno, "reading its memory map", err);
    return mappings->count > 0 || refusal_ended(err);
}

const struct mapping *mapping_at(const mapping_vector *mappings, uint64_t address) {
    size_t low = 0, high = mappings->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (address >= mappings->items[middle].end)
            low = middle + 1;
        else if (address < mappings->items[middle].start)
            high = middle;
        else
            return &mappings->items[middle];
    }
    return NULL;
}

/* The heap grows up from the bottom of a gap, so only the top of a gap is ever taken: the nearest one below the code,
 * or else the farthest one above it. */
uint64_t mapping_find_gap(const mapping_vector *mappings, uint64_t start, uint64_t end, uint64_t size) {
    size = align_up(size, PAGE_BYTES);
    uint64_t lowest = MAX(LOWEST_ADDRESS, end > JUMP_REACH ? end - JUMP_REACH : 0);
    uint64_t highest = MIN(HIGHEST_ADDRESS, start + JUMP_REACH);
    uint64_t below = 0, above = 0;
    for (size_t i = 0; i <= mappings->count; i++) {
        uint64_t bottom = MAX(lowest, i > 0 ? mappings->items[i - 1].end : 0);
        uint64_t top = i < mappings->count ? mappings->items[i].start : HIGHEST_ADDRESS;
        if (i < mappings->count && string_equals(mappings->items[i].path, "[stack]"))
            top -= MIN(top, STACK_ROOM);
        top = align_down(MIN(top, highest), PAGE_BYTES);
        if (top <= bottom || top - bottom < size)
            continue;
        if (top <= start)
            below = top - size;
        else
            above = top - size;
    }
    return below ? below : above;
}

/* On overlayfs and btrfs, stat() and the memory map name one file differently: map it too, to compare like with like.
 */
static bool maps_alike(int file, const struct mapping *mapping) {
    void *page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE, file, 0);
    if (page == MAP_FAILED)
        return false;
    struct arena arena = {0};
    mapping_vector ours;
    mappings_read(getpid(), &arena, &ours);
    const struct mapping *same = mapping_at(&ours, (uintptr_t)page);
    bool alike = same && same->device == mapping->device && same->inode == mapping->inode;
    arena_free(&arena);
    munmap(page, PAGE_BYTES);
    return alike;
}

/* The process chooses the path, so nothing but a regular file is really opened. Notes a denial in `*denied`. */
static int open_if_mapped(int folder, const char *path, const struct mapping *mapping, bool *denied) {
    int handle = openat(folder, path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    struct stat facts;
    int file = -1;
    if (fstat(handle, &facts) == 0 && S_ISREG(facts.st_mode)) {
        char again[32];
        snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);
        file = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        *denied |= file < 0 && errno == EACCES && facts.st_ino == mapping->inode;
    }
    close(handle);
    if (file < 0 || (facts.st_dev == mapping->device && facts.st_ino == mapping->inode) || maps_alike(file, mapping))
        return file;
    close(file);
    return -1;
}

/* A memfd or a deleted file may still be open in the process. */
static int open_through_descriptors(pid_t tid, const struct mapping *mapping, bool *denied) {
    pid_vector numbers = {0};
    proc_list_numbers(proc_path(tid, "fd").text, &numbers);
    int file = -1;
    for (size_t i = 0; i < numbers.count && file < 0; i++) {
        char path[64];
        struct stat facts;
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, numbers.items[i]);
        if (stat(path, &facts) == 0 && facts.st_ino == mapping->inode)
            file = open_if_mapped(AT_FDCWD, path, mapping, denied);
    }
    VECTOR_FREE(&numbers);
    return file;
}

static int open_through_proc(pid_t tid, const struct mapping *mapping, bool *denied) {
    char range[64];
    snprintf(range, sizeof(range), "map_files/%lx-%lx", mapping->start, mapping->end);
    int file = open_if_mapped(AT_FDCWD, proc_path(tid, range).text, mapping, denied);
    if (file < 0)
        file = open_if_mapped(AT_FDCWD, proc_path(tid, "exe").text, mapping, denied);
    return file < 0 ? open_through_descriptors(tid, mapping, denied) : file;
}

int process_open_mapped_file(const struct process *process, const struct mapping *mapping, struct error *err) {
    if (mapping->inode == 0 || mapping->path[0] != '/') {
        error_set(err, "no file is mapped at %#lx", mapping->start);
        return -1;
    }
    bool denied = false;
    int file = open_if_mapped(process->root, mapping->path + 1, mapping, &denied);
    if (file < 0) /* the map of a process in a chroot has paths from our own root */
        file = open_if_mapped(AT_FDCWD, mapping->path, mapping, &denied);
    if (file < 0)
        file = open_through_proc(proc_live_thread(process->pid), mapping, &denied);
    if (file >= 0)
        return file;
    if (denied)
        error_from_errno(err, EACCES, "cannot open %s", mapping->path);
    else
        error_set(err, "%s was deleted, replaced or hidden after the process loaded it", mapping->path);
    err->cause = denied ? EACCES : ENOENT;
    error_remedy(err, denied ? "run dowse as root" : "restart the program, or run dowse as root");
    return -1;
}
