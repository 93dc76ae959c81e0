#include "image/perf_map.h"

#include "base/file.h"
#include "image/private.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_LIMIT = 1 << 30, UNSORTED_LIMIT = 256 };

struct perf_map {
    struct arena arena;
    int root, descriptor;
    const char *path;
    struct text pending; /* a line that is still being written */
    VECTOR(struct perf_symbol) symbols;
    size_t sorted_count; /* the newest few are left in the file's order */
    uint64_t longest;
    bool is_finished;
};

struct perf_map *perf_map_open(int root, pid_t inner_pid) {
    struct perf_map *map = memory_alloc(1, sizeof(*map));
    map->root = root < 0 ? -1 : fcntl(root, F_DUPFD_CLOEXEC, 0);
    map->descriptor = -1;
    map->path = arena_printf(&map->arena, "/tmp/perf-%d.map", inner_pid);
    return map;
}

static void close_descriptors(struct perf_map *map) {
    if (map->root >= 0)
        close(map->root);
    if (map->descriptor >= 0)
        close(map->descriptor);
    map->root = map->descriptor = -1;
    map->is_finished = true;
}

void perf_map_close(struct perf_map *map) {
    if (!map)
        return;
    close_descriptors(map);
    text_free(&map->pending);
    VECTOR_FREE(&map->symbols);
    arena_free(&map->arena);
    free(map);
}

static void add_line(struct perf_map *map, const char *line) {
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t size = strtoull(rest, &rest, 16);
    if (size == 0 || start + size < start || rest[0] != ' ')
        return;
    VECTOR_PUSH(&map->symbols, {{start, start + size}, arena_strdup(&map->arena, rest + 1), map->symbols.count});
    map->longest = MAX(map->longest, size);
}

static void read_new_lines(struct perf_map *map) {
    if (map->is_finished)
        return;
    if (map->descriptor < 0) /* anyone can put a link in /tmp */
        map->descriptor = open_under_root(map->root, map->path, O_NOFOLLOW);
    struct stat status;
    struct error ignored;
    if (map->descriptor < 0 || fstat(map->descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
        !file_read_descriptor(map->descriptor, READ_LIMIT, &map->pending, &ignored) || map->pending.length == 0)
        return;
    char *line = map->pending.bytes;
    char *limit = line + map->pending.length;
    for (char *end; (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
        *end = '\0';
        add_line(map, line);
    }
    memmove(map->pending.bytes, line, (size_t)(limit - line));
    text_truncate(&map->pending, (size_t)(limit - line));
    if (map->symbols.count - map->sorted_count > UNSORTED_LIMIT) {
        VECTOR_SORT_BY_ADDRESS(&map->symbols);
        map->sorted_count = map->symbols.count;
    }
}

bool perf_map_finish(struct perf_map *map) {
    read_new_lines(map);
    close_descriptors(map);
    return map->symbols.count > 0;
}

const struct perf_symbol *perf_map_find(struct perf_map *map, uint64_t address) {
    read_new_lines(map);
    const struct perf_symbol *symbols = map->symbols.items;
    for (size_t i = map->symbols.count; i > map->sorted_count; i--)
        if (range_holds(symbols[i - 1].range, address))
            return &symbols[i - 1];
    const struct perf_symbol *last = find_by_leading_address(symbols, map->sorted_count, sizeof(*symbols), address);
    const struct perf_symbol *best = NULL;
    for (size_t i = last ? (size_t)(last - symbols) + 1 : 0; i > 0; i--) {
        const struct perf_symbol *symbol = &symbols[i - 1];
        if (address - symbol->range.start >= map->longest)
            break;
        if (address < symbol->range.end && (!best || symbol->line > best->line))
            best = symbol;
    }
    return best;
}
